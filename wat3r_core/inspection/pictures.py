"""Sampled pictures, as the intake of a run would pass them on."""

from collections import defaultdict

import cv2
import numpy as np

from wat3r_core.calibration import Calibration
from wat3r_core.frames import Frame
from wat3r_core.inspection.report import Problem
from wat3r_core.inspection.wording import duration
from wat3r_core.intake import Intake
from wat3r_core.settings import Settings

STRETCHES = 6
_PIXELS_PER_STRETCH = 20_000_000
_MAX_PICTURES_PER_STRETCH = 20

# In grey levels. A picture's darkest and brightest half percent do not count.
_BLACK, _WHITE, _MIN_CONTRAST = 8, 250, 3
_FIXES = {
    "black": "Check the lamps and the exposure, or leave that time out with --start or --end.",
    "blank": "Check the camera's driver, or leave that time out with --start or --end.",
    "saturated": "Shorten the exposure, or dim the lamps. Nothing can be tracked in white.",
}


class PictureCheck:
    """Raises InputError if a run would refuse images like `first` (H, W, 3), or the mask."""

    def __init__(
        self, first: np.ndarray, calibration: Calibration | None, settings: Settings
    ) -> None:
        self.intake = Intake(Frame(0, first), calibration, settings.image_size, settings.mask)
        self.count = 0
        self._shape = height, width = first.shape[:2]
        affordable = max(_PIXELS_PER_STRETCH // (width * height), 2)
        self.per_stretch = min(affordable, _MAX_PICTURES_PER_STRETCH)
        self._flawed_s: dict[str, list[float]] = defaultdict(list)
        self._size_change: Problem | None = None

    @property
    def problems(self) -> list[Problem]:
        flaws = [
            Problem(
                f"{flaw}_frames",
                f"{len(times_s)} of {self.count} sampled frames are {flaw}, the first at "
                f"{duration(times_s[0])}.",
                _FIXES[flaw],
            )
            for flaw, times_s in self._flawed_s.items()
        ]
        return [self._size_change, *flaws] if self._size_change else flaws

    def add(self, rgb: np.ndarray, elapsed_s: float) -> None:
        self.count += 1
        admitted = self.intake.admit(Frame(self.count, rgb))
        if rgb.shape[:2] != self._shape and not self._size_change:
            fate = "scales those to the first size" if admitted else "drops those of another shape"
            self._size_change = Problem(
                "size_change",
                "The image size has changed from {}x{} to {}x{} by {}. A run {}.".format(
                    *self._shape[::-1], *rgb.shape[1::-1], duration(elapsed_s), fate
                ),
                "Reconstruct each size on its own, with --start and --end.",
            )
        if admitted and (flaw := self._flaw(admitted.rgb)):
            self._flawed_s[flaw].append(elapsed_s)

    def _flaw(self, rgb: np.ndarray) -> str | None:
        levels, mask = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), self.intake.mask
        low, middle, high = np.percentile(levels if mask is None else levels[mask], (0.5, 50, 99.5))
        if high < _BLACK:
            return "black"
        if middle >= _WHITE:
            return "saturated"
        return "blank" if high - low < _MIN_CONTRAST else None
