"""Takes marine snow out of an image. A lit speck is the best corner there is, and it drifts."""

import cv2
import numpy as np

SPECK_PX = 5
SURROUNDINGS_PX = 21
MIN_BRIGHTNESS = 4  # grey levels
CONTRAST = 10  # in the typical deviations of its surroundings

# The typical deviation is the squared mean of roots, which a few other specks hardly raise.
_LEVELS = np.arange(256)
_ROOTS = (15 * np.sqrt(_LEVELS)).round().astype(np.uint8)
_LIMITS = np.clip(CONTRAST * (_LEVELS / 15) ** 2, MIN_BRIGHTNESS, 255).astype(np.uint8)
_DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (SPECK_PX, SPECK_PX))


def without_specks(grey: np.ndarray) -> np.ndarray:
    """`grey` (H, W) uint8, with each lone bright speck painted over from around it."""
    median = cv2.medianBlur(grey, SPECK_PX)
    roots = cv2.blur(cv2.LUT(cv2.absdiff(grey, median), _ROOTS), (SURROUNDINGS_PX,) * 2)
    specks = cv2.subtract(grey, median) > cv2.LUT(roots, _LIMITS)
    covered = cv2.dilate(specks.view(np.uint8), _DISC)
    clear, at = 1 - covered, np.flatnonzero(covered.view(bool))
    total, count = (
        cv2.boxFilter(each, cv2.CV_16U, (2 * SPECK_PX - 1,) * 2, normalize=False).ravel()[at]
        for each in (grey * clear, clear)
    )
    painted = grey.copy()
    painted.flat[at] = np.where(count, total / np.maximum(count, 1) + 0.5, median.flat[at])
    return painted
