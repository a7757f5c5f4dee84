"""What keeps a run's readable images from being tracked."""

import math
import time

import cv2

from wat3r_core.tracking.flow import TrackingImage
from wat3r_ros.arrivals import Picture

_IN_A_ROW = 3
_SAME_SHAPE_WITHIN = 0.01
_LOOK_INTERVAL_S = 1.0


class FootageWatch:
    """`longest_side` is that of the images which the tracker sees."""

    def __init__(self, longest_side: int) -> None:
        self.newest: Picture | None = None
        self._longest_side = longest_side
        self._first_size: tuple[int, int] | None = None
        self._stale = self._misshapen = 0
        self._looked_s, self._was_blank = -math.inf, False

    @property
    def fault(self) -> str:
        """Why the last few images were all dropped, or nothing."""
        if not (self.newest and self._first_size):
            return ""
        if self._misshapen >= _IN_A_ROW:
            return (
                "They are now {}x{}, another shape than this run's {}x{}. Call ~/reset to start a "
                "run with them.".format(*self.newest.size, *self._first_size)
            )
        if self._stale >= _IN_A_ROW:
            return (
                "Their stamps do not advance. Have the driver stamp each image with its time, "
                "and with use_sim_time, publish /clock."
            )
        return ""

    def note(self, picture: Picture, *, is_late: bool) -> None:
        self.newest, self._first_size = picture, self._first_size or picture.size
        (width, height), (first_width, first_height) = picture.size, self._first_size
        fits = abs(width * first_height / (height * first_width) - 1) <= _SAME_SHAPE_WITHIN
        self._misshapen = 0 if fits else self._misshapen + 1
        self._stale = self._stale + 1 if is_late else 0

    def is_blank(self) -> bool:
        """Whether a recent image shows no ground. It takes milliseconds, so ask only when lost."""
        if self.newest and time.monotonic() - self._looked_s > _LOOK_INTERVAL_S:
            shrink = min(self._longest_side / max(self.newest.size), 1)
            width, height = (max(round(side * shrink), 1) for side in self.newest.size)
            rgb = cv2.resize(self.newest.rgb, (width, height), interpolation=cv2.INTER_AREA)
            self._looked_s = time.monotonic()
            self._was_blank = not TrackingImage(rgb).texture.is_ground
        return self._was_blank
