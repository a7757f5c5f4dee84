"""Picture files, on disk or in memory, to 8-bit RGB."""

import io
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from wat3r_core.errors import InputError

_JPEG_START = b"\xff\xd8"
_SENSOR_BITS = (10, 12, 14, 16)


class BitDepth:
    """How many bits of a camera's 16-bit samples are in use, judged by the brightest so far.

    The estimate only grows, so the brightness of a sequence does not follow its highlights.
    """

    def __init__(self) -> None:
        self._brightest = 0

    def to_8_bits(self, samples: np.ndarray) -> np.ndarray:
        if samples.dtype == np.uint8:
            return samples
        self._brightest = max(self._brightest, int(samples.max()))
        bits = next(bits for bits in _SENSOR_BITS if self._brightest < 1 << bits)
        return (samples >> (bits - 8)).astype(np.uint8)


def read_image(path: Path | str, bit_depth: BitDepth | None = None) -> np.ndarray:
    """The upright picture, (H, W, 3) uint8. The images of a sequence share one `bit_depth`."""
    try:
        samples = decode_picture(Path(path).read_bytes(), upright=True)
    except OSError as error:
        raise InputError(f"Cannot read the image {path}: {error.strerror}.") from error
    except InputError as error:
        raise InputError(f"Cannot read the image {path}. {error}") from error
    samples = (bit_depth or BitDepth()).to_8_bits(samples)
    return cv2.cvtColor(samples, cv2.COLOR_GRAY2RGB) if samples.ndim == 2 else samples


def decode_picture(data: bytes, *, upright: bool) -> np.ndarray:
    """A file's bytes to grey (H, W) or RGB (H, W, 3) samples, uint8 or uint16, without alpha.

    Pillow reads JPEG, because OpenCV 4 fills a cut one with grey and reports success. OpenCV reads
    the rest, because Pillow drops the low byte of 16-bit colour.
    """
    try:
        if data.startswith(_JPEG_START):
            return _decode_jpeg(data, upright)
        return _decode_other(data, upright)
    except (OSError, ValueError, SyntaxError, cv2.error, Image.DecompressionBombError) as error:
        raise InputError("The data is cut short, damaged or not a picture.") from error


def _decode_jpeg(data: bytes, upright: bool) -> np.ndarray:
    picture: Image.Image = Image.open(io.BytesIO(data), formats=["JPEG"])
    if upright:
        picture = ImageOps.exif_transpose(picture)
    return np.array(picture if picture.mode in ("L", "RGB") else picture.convert("RGB"))


def _decode_other(data: bytes, upright: bool) -> np.ndarray:
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR
    if not upright:
        flags |= cv2.IMREAD_IGNORE_ORIENTATION
    samples = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if samples is None:
        raise ValueError("no decoder accepts the data")
    if samples.dtype not in (np.uint8, np.uint16):
        raise InputError(f"Its samples are {samples.dtype}; only 8 and 16 bits are read.")
    return samples if samples.ndim == 2 else cv2.cvtColor(samples, cv2.COLOR_BGR2RGB)
