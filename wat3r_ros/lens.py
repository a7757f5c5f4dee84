"""The camera's calibration, and whether a newer CameraInfo describes another lens."""

import math
import time

import numpy as np
from sensor_msgs.msg import CameraInfo

from wat3r_core.calibration import Calibration, WrongLensError
from wat3r_core.readers.calibration_choice import (
    ChosenCalibration,
    check_calibration_file,
    choose_calibration,
)
from wat3r_core.settings import Settings

SETTLE_S = 1.0
_REVIEW_INTERVAL_S = 0.25


class Lens:
    """Any thread may call `set_camera_info`. The rest is for one thread at a time."""

    def __init__(self, settings: Settings) -> None:
        check_calibration_file(settings)
        self._settings = settings
        self._announced: tuple[str, CameraInfo] | None = None
        self._question: object = None
        self._answer: Calibration | None = None
        self._candidate: Calibration | None = None
        self._reviewed_s = self._candidate_s = -math.inf
        self._refuted: list[tuple[Calibration | None, tuple[int, int], WrongLensError]] = []

    @property
    def is_known(self) -> bool:
        """Whether there is a file or a CameraInfo, sound or not."""
        return bool(self._settings.calibration or self._announced)

    def set_camera_info(self, topic: str, message: CameraInfo) -> None:
        self._announced = topic, message

    def choose(self, size: tuple[int, int], image_topic: str) -> ChosenCalibration:
        if not (announced := self._announced):
            return choose_calibration(self._settings, size, image_topic)
        return choose_calibration(self._settings, size, image_topic, announced[0], [announced[1]])

    def refute(self, used: Calibration | None, size: tuple[int, int], why: WrongLensError) -> None:
        """Remember it, so that no later run repeats the mistake."""
        self._refuted.append((used, size, why.with_traceback(None)))

    def retry(self) -> None:
        """Give a calibration that was dropped another chance. A port that was found stays."""
        self._refuted = [each for each in self._refuted if isinstance(each[2].instead, Calibration)]

    def refutation(self, used: Calibration | None, size: tuple[int, int]) -> WrongLensError | None:
        """The newest of this lens, which an autofocus may have changed a little since."""
        for lens, its_size, why in reversed(self._refuted):
            if its_size == size and (lens.is_like(used) if lens and used else lens is used):
                return why
        return None

    def supersedes(self, used: Calibration | None, size: tuple[int, int], image_topic: str) -> bool:
        """Whether the CameraInfo is sound for images of `size`, and is not the lens in use.

        A change must hold for a moment, so that a zoom counts once, when it ends.
        """
        now_s = time.monotonic()
        if not self._announced or now_s - self._reviewed_s < _REVIEW_INTERVAL_S:
            return False
        self._reviewed_s = now_s
        newest = self._calibration_of(self._announced[1], size, image_topic)
        if not newest or (used and newest.is_like(used)):
            self._candidate = None
            return False
        if not (self._candidate and newest.is_like(self._candidate)):
            self._candidate, self._candidate_s = newest, now_s
        return not used or now_s - self._candidate_s >= SETTLE_S

    def _calibration_of(
        self, info: CameraInfo, size: tuple[int, int], image_topic: str
    ) -> Calibration | None:
        """Most cameras repeat one CameraInfo with each image, and it is worked out only once."""
        fields = (info.width, info.height, info.binning_x, info.binning_y, info.roi)
        numbers = np.concatenate([info.k, info.p, info.d]).tobytes()
        question = (size, image_topic, info.distortion_model, *fields, numbers)
        if question != self._question:
            self._question, self._answer = question, self.choose(size, image_topic).calibration
        return self._answer
