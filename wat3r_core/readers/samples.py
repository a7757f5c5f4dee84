"""A sensor's samples to 8-bit RGB, at the brightness that the sensor's bit depth implies."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

import cv2
import numpy as np

from wat3r_core.errors import InputError
from wat3r_core.limits import TooLargeError

_SENSOR_BITS = (10, 12, 14, 16)
# The depth is judged on about this many rows and columns, less the brightest few pixels.
_GRID_SIDE = 64
_HOT_PIXELS = 3
# The most that brightness falls from one image to the next, unless highlights would clip.
_FADE = 1.05
# A rise of this many bits is believed once this many images in a row show it.
_LEAP_BITS, _LEAP_IMAGES = 4, 3
# With fewer levels than this, an image's low bits may be zero by chance.
_MIN_LEVELS = 8
# Makes OpenCV's rounding drop the low bits, as a camera's 8-bit mode does.
_ROUND_DOWN = -0.499

T = TypeVar("T")


@dataclass(frozen=True)
class Samples:
    """`values` (H, W) or (H, W, C), uint8 or uint16, and OpenCV's code to make RGB of them."""

    values: np.ndarray
    conversion: int | None

    def rgb(self, bit_depth: "BitDepth") -> np.ndarray:
        """The picture (H, W, 3) uint8, in memory of its own."""
        values = bit_depth.to_8_bits(self.values)
        if self.conversion is not None:
            return cv2.cvtColor(values, self.conversion)
        return values if values.flags.owndata else values.copy()


class BitDepth:
    """How many bits of a camera's 16-bit samples are in use, which no message or file states.

    It is the fewest that hold the images so far, so brightness does not follow the highlights.
    If a later image needs more, brightness fades down: a sudden step would break the tracks.
    A torn image that seems to need far more does not darken those after it.
    """

    def __init__(self) -> None:
        self._bits = _SENSOR_BITS[0]
        self._unused_low_bits: int | None = None
        self._white: float | None = None
        self._leaps = 0

    def sample(self, sources: Iterable[T], read: Callable[[T], Samples]) -> None:
        """Looks at images ahead of their turn. It stops as soon as no more can be learnt."""
        for source in sources:
            try:
                values = read(source).values
            except TooLargeError:
                return
            except InputError:
                continue
            if values.dtype == np.uint8:
                return
            self._learn(values)
            if self._bits == _SENSOR_BITS[-1]:
                return

    def to_8_bits(self, values: np.ndarray) -> np.ndarray:
        if values.dtype == np.uint8:
            return values
        peak = self._learn(values)
        full = float(1 << self._bits)
        self._white = min(full, max(_FADE * (self._white or full), peak + 1))
        return cv2.convertScaleAbs(values, alpha=256 / self._white, beta=_ROUND_DOWN)

    def _learn(self, values: np.ndarray) -> int:
        """Returns the image's brightest level, or a bound on it if the depth is settled."""
        grid = _grid(values)
        if self._unused_low_bits is None and len(np.unique(grid)) >= _MIN_LEVELS:
            used = int(np.bitwise_or.reduce(grid, axis=None))
            self._unused_low_bits = (used & -used).bit_length() - 1
        peak = int(grid.max())
        if peak >= min(self._white or 0, 1 << self._bits):
            hot = min(_HOT_PIXELS, len(grid) // 16)
            peak = int(np.partition(grid.max(axis=1), -1 - hot)[-1 - hot])
        bits = _bits_for(peak, self._unused_low_bits or 0)
        self._leaps = self._leaps + 1 if self._white and bits >= self._bits + _LEAP_BITS else 0
        if not 0 < self._leaps < _LEAP_IMAGES:
            self._bits, self._leaps = max(self._bits, bits), 0
        return peak


def sample_places(count: int) -> list[int]:
    """Which of a recording's images to look at ahead: few enough to add little to its reading."""
    wanted = min(max(count // 16, 6), 16, count)
    return np.linspace(0, count - 1, wanted, dtype=int).tolist()


def _grid(values: np.ndarray) -> np.ndarray:
    """Pixels (N, C) from all over the image, without alpha.

    Odd strides meet every colour of a mosaic. The first row is left out, as some cameras write
    counters there.
    """
    height, width = values.shape[:2]
    rows, columns = height // _GRID_SIDE | 1, width // _GRID_SIDE | 1
    colours = np.atleast_3d(values)[min(rows, height - 1) :: rows, ::columns, :3]
    return colours.reshape(-1, colours.shape[2])


def _bits_for(peak: int, unused_low_bits: int) -> int:
    """Unused low bits show samples that were shifted up: at least 8 real bits lie above them."""
    needed = max(peak.bit_length(), unused_low_bits + 8)
    if unused_low_bits >= 4 and needed > 12:
        return 16
    return next(bits for bits in _SENSOR_BITS if bits >= needed)
