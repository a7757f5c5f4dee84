"""The door of the pipeline: frames leave it rectified, of one size and in time order."""

from collections import Counter
from dataclasses import replace

import cv2
import numpy as np

from wat3r_core.calibration import Calibration
from wat3r_core.camera import Camera
from wat3r_core.errors import InputError
from wat3r_core.folders import user_path
from wat3r_core.frames import Frame
from wat3r_core.graph.lens import guessed_camera
from wat3r_core.readers.images import read_image
from wat3r_core.rectifier import Rectifier

MIN_SIDE_PX = 48
SHAPE_TOLERANCE = 0.01
BLACK_SHARE = 1 / 16  # of a mask's brightest value
MIN_USABLE_SHARE = 0.05


def read_mask(file: str) -> np.ndarray:
    """Which pixels (H, W) of a mask file are not black."""
    try:
        levels = read_image(user_path(file)).max(axis=2)
    except InputError as error:
        raise InputError(f"The setting 'mask' must name an image. {error}") from error
    return _checked(levels > BLACK_SHARE * levels.max(), file)


def is_same_shape(size: tuple[int, int], other: tuple[int, int]) -> bool:
    """Whether images of one (width, height) can be scaled to the other."""
    return abs(size[0] * other[1] / (size[1] * other[0]) - 1) <= SHAPE_TOLERANCE


class Intake:
    """Takes its size from the `first` frame.

    `mask` (H, W) is True at the usable pixels of an admitted frame, or None if all are.
    """

    def __init__(
        self, first: Frame, calibration: Calibration | None, longest_side: int, mask_file: str = ""
    ) -> None:
        self._height, self._width = first.rgb.shape[:2]
        self._rectify = Rectifier(calibration, self._width, self._height, longest_side)
        filled = self._rectify.filled
        kept = self._rectify.size if filled is None else cv2.boundingRect(filled.view(np.uint8))[2:]
        if min(kept) < MIN_SIDE_PX:
            raise InputError(
                f"Images of {self._width}×{self._height} are too small or too narrow to track. "
                f"At the setting image_size, each side must keep {MIN_SIDE_PX} pixels."
            )
        self.camera = self._rectify.camera or guessed_camera(*self._rectify.size)
        self.mask = self._rectified_mask(mask_file) if mask_file else filled
        self._last_ns: int | None = None
        self._dropped: Counter[str] = Counter()

    @property
    def warnings(self) -> list[str]:
        return [f"Dropped {count} frame(s) {why}." for why, count in self._dropped.items()]

    def admit(self, frame: Frame) -> Frame | None:
        rgb = frame.rgb
        if self._last_ns is not None and frame.stamp_ns <= self._last_ns:
            self._dropped["whose stamp was not later than the one before"] += 1
            return None
        if rgb.shape[:2] != (self._height, self._width):
            if not self._has_our_shape(rgb):
                self._dropped[f"of another shape than the first, {self._width}×{self._height}"] += 1
                return None
            rgb = cv2.resize(rgb, (self._width, self._height), interpolation=cv2.INTER_AREA)
        self._last_ns = frame.stamp_ns
        return replace(frame, rgb=self._rectify(rgb))

    def at_full_size(self, estimated: Camera) -> Camera:
        """The lens of the original images, given that of the admitted ones."""
        focal_px = estimated.focal_px * self._rectify.shrink
        return Camera(self._width, self._height, focal_px, estimated.radial)

    def _has_our_shape(self, image: np.ndarray) -> bool:
        return is_same_shape((image.shape[1], image.shape[0]), (self._width, self._height))

    def _rectified_mask(self, file: str) -> np.ndarray:
        """A pixel is usable only if nothing black is blended into it."""
        usable = read_mask(file)
        if not self._has_our_shape(usable):
            raise InputError(
                f"The mask {file} is {usable.shape[1]}×{usable.shape[0]}, but the images are "
                f"{self._width}×{self._height}. Draw it over one of the camera's own images."
            )
        size = self._width, self._height
        ignored = cv2.resize((~usable).astype(np.float32), size, interpolation=cv2.INTER_AREA)
        usable, filled = self._rectify(ignored) == 0, self._rectify.filled
        if filled is None:
            return _checked(usable, file)
        _checked(usable[filled], file)
        return usable & filled


def _checked(usable: np.ndarray, file: str) -> np.ndarray:
    if usable.mean() < MIN_USABLE_SHARE:
        raise InputError(
            f"The mask {file} leaves almost nothing of the image. "
            "Paint black what is to be ignored, and the rest white."
        )
    return usable
