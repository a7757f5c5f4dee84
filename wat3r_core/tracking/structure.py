"""Coarse shapes in an image: what is left to see when the water is too murky for corners."""

import cv2
import numpy as np

THUMBNAIL_PX = 64
MIN_AMPLITUDE = 0.3  # grey levels


def coarse_structure(rgb: np.ndarray) -> np.ndarray:
    """A small grey image without the sensor's noise, and without the glow of lamps and water."""
    height, width = rgb.shape[:2]
    shrink = THUMBNAIL_PX / max(height, width)
    size = max(round(width * shrink), 1), max(round(height * shrink), 1)
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
    detail = cv2.GaussianBlur(cv2.resize(grey, size, interpolation=cv2.INTER_AREA), (0, 0), 0.7)
    for _ in range(2):  # one pass would leave the curvature of a lamp's beam
        detail = detail - cv2.GaussianBlur(detail, (0, 0), 2.5)
    return detail


def holds_structure(rgb: np.ndarray) -> bool:
    """Whether a fifth of the image or more shows something."""
    return bool(np.percentile(np.abs(coarse_structure(rgb)), 85) > MIN_AMPLITUDE)
