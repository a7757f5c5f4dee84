"""Coarse shapes in an image: what is left to see when the water is too murky for corners."""

import cv2
import numpy as np

from wat3r_core.tracking.flow import grey_levels

THUMBNAIL_PX = 64
MARGIN_PX = 10
MIN_AMPLITUDE = 0.3  # grey levels


def coarse_structure(rgb: np.ndarray) -> np.ndarray:
    """A small grey image without noise, specks of marine snow, or the glow of lamps and water."""
    height, width = rgb.shape[:2]
    shrink = THUMBNAIL_PX / max(height, width)
    size = max(round(width * shrink), 1), max(round(height * shrink), 1)
    grey = cv2.resize(grey_levels(rgb), (3 * size[0], 3 * size[1]), interpolation=cv2.INTER_AREA)
    grey = cv2.resize(cv2.medianBlur(grey, 5), size, interpolation=cv2.INTER_AREA)
    # Continued by its slope, so that a smooth glow does not show as a ridge along the border.
    detail = cv2.GaussianBlur(np.pad(grey, MARGIN_PX, "reflect", reflect_type="odd"), (0, 0), 0.7)
    for _ in range(2):  # one pass would leave the curvature of a lamp's beam
        detail = detail - cv2.GaussianBlur(detail, (0, 0), 2.5)
    return detail[MARGIN_PX:-MARGIN_PX, MARGIN_PX:-MARGIN_PX]


def structured_pixels(rgb: np.ndarray) -> np.ndarray:
    """Which pixels (H, W) have coarse shapes around them."""
    amplitude = cv2.GaussianBlur(np.abs(coarse_structure(rgb)), (0, 0), 1.5)
    return cv2.resize(amplitude, rgb.shape[1::-1], interpolation=cv2.INTER_LINEAR) > MIN_AMPLITUDE
