"""The door of the pipeline: frames leave it rectified, of one size and in time order."""

from collections import Counter
from dataclasses import replace

import cv2

from wat3r_core.calibration import Calibration
from wat3r_core.errors import InputError
from wat3r_core.frames import Frame
from wat3r_core.graph.lens import guessed_camera
from wat3r_core.rectifier import Rectifier

MIN_SIDE_PX = 48


class Intake:
    """Takes its size from the `first` frame."""

    def __init__(self, first: Frame, calibration: Calibration | None, longest_side: int) -> None:
        self._height, self._width = first.rgb.shape[:2]
        self._rectify = Rectifier(calibration, self._width, self._height, longest_side)
        if min(self._rectify.size) < MIN_SIDE_PX:
            raise InputError(
                f"Images of {self._width}×{self._height} are too small or too narrow to track. "
                f"At the setting image_size, each side must keep {MIN_SIDE_PX} pixels."
            )
        self.camera = self._rectify.camera or guessed_camera(*self._rectify.size)
        self._last_ns: int | None = None
        self._dropped: Counter[str] = Counter()

    @property
    def warnings(self) -> list[str]:
        return [f"Dropped {count} frame(s) {why}." for why, count in self._dropped.items()]

    def admit(self, frame: Frame) -> Frame | None:
        rgb, (height, width) = frame.rgb, frame.rgb.shape[:2]
        if self._last_ns is not None and frame.stamp_ns <= self._last_ns:
            self._dropped["whose stamp was not later than the one before"] += 1
            return None
        if (height, width) != (self._height, self._width):
            if abs(width * self._height / (height * self._width) - 1) > 0.01:
                self._dropped[f"of another shape than the first, {self._width}×{self._height}"] += 1
                return None
            rgb = cv2.resize(rgb, (self._width, self._height), interpolation=cv2.INTER_AREA)
        self._last_ns = frame.stamp_ns
        return replace(frame, rgb=self._rectify(rgb))
