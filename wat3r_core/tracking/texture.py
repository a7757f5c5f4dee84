"""What an image shows beyond noise: ground, or just open water, fish or a cloud of silt."""

from dataclasses import dataclass

import cv2
import numpy as np

SIDE_PX = 160
MARGIN_PX = 6
MIN_AMPLITUDE = 0.1  # grey levels
NOISE_MARGIN = 1.35
FAINT_MARGIN = 6.0
MIN_GROUND_SHARE = 0.1  # of the image
HALO = 0.3  # of the strongest texture nearby: anything fainter may be that texture's own blur


@dataclass(frozen=True)
class Texture:
    """`where` (h, w) is at a smaller size than the image.

    Ground is one large stretch of texture. Fish are islands of it, and silt is too smooth for any.
    """

    where: np.ndarray
    is_ground: bool
    is_faint: bool

    @classmethod
    def of(cls, levels: np.ndarray, usable: np.ndarray | None = None) -> "Texture":
        halvings = max(int(np.log2(max(levels.shape) / (0.75 * SIDE_PX))), 0)
        amplitude, noise = _amplitude(levels.astype(np.float32), halvings), _noise(levels, halvings)
        where = amplitude > max(NOISE_MARGIN * noise, MIN_AMPLITUDE)
        where &= amplitude > HALO * cv2.dilate(amplitude, np.ones((9, 9), np.uint8))
        if usable is not None:
            where &= cv2.resize(usable.view(np.uint8), where.shape[::-1]) > 0
        _, regions = cv2.connectedComponents(where.view(np.uint8), connectivity=4)
        largest = np.bincount(regions[where], minlength=1).max()
        is_faint = np.sum(amplitude[where] < FAINT_MARGIN * noise) > where.sum() / 2
        return cls(where, bool(largest >= MIN_GROUND_SHARE * where.size), bool(is_faint))


def _noise(levels: np.ndarray, halvings: int) -> float:
    """The amplitude that the sensor's noise alone has, judged in the middle of the image.

    Alternating signs swap an image's finest scales for its coarsest. Only noise has both alike.
    """
    top, left = 3 * np.array(levels.shape) // 10
    middle = levels[top:-top, left:-left].astype(np.float32)
    finest = middle - cv2.blur(middle, (3, 3))
    finest[::2] *= -1
    finest[:, ::2] *= -1
    return float(np.median(_amplitude(finest, halvings)))


def _amplitude(levels: np.ndarray, halvings: int) -> np.ndarray:
    for _ in range(halvings):
        levels = cv2.pyrDown(levels)
    detail = np.pad(levels, MARGIN_PX, "reflect", reflect_type="odd")
    for _ in range(2):
        detail = detail - cv2.GaussianBlur(detail, (0, 0), 1.5)
    inner = slice(MARGIN_PX, -MARGIN_PX)
    return cv2.GaussianBlur(np.abs(detail[inner, inner]), (0, 0), 1.5)
