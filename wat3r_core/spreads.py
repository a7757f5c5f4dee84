"""How widely measurements lie."""

import numpy as np


def scatter(values: np.ndarray) -> float:
    """The standard deviation of `values` (N,), by their median deviation, so outliers aside."""
    return 1.48 * float(np.median(np.abs(values - np.median(values))))


def narrowest_variance(pixels: np.ndarray) -> float:
    """Of `pixels` (N, 2), in the direction in which they spread least."""
    return float(np.linalg.eigvalsh(np.cov(pixels.T))[0])
