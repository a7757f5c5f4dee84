"""What goes into a reconstruction."""

from dataclasses import dataclass

import numpy as np

NS_PER_S = 1_000_000_000


@dataclass(frozen=True)
class Frame:
    """One image, `rgb` (H, W, 3) uint8, and the time of its capture."""

    stamp_ns: int
    rgb: np.ndarray
