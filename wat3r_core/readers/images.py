"""Picture files, on disk or in memory, to 8-bit RGB.

Pillow reads the headers, which OpenCV cannot do apart from the pixels. OpenCV reads the pixels:
it is faster, and Pillow drops the low byte of 16-bit colour.
"""

import io
import re
import struct
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import (
    BmpImagePlugin,
    Image,
    JpegImagePlugin,
    PngImagePlugin,
    PpmImagePlugin,
    TiffImagePlugin,
    WebPImagePlugin,
)

from wat3r_core.errors import InputError
from wat3r_core.limits import (
    MAX_IMAGE_PIXELS,
    check_image_size,
    check_message_size,
    image_too_large,
)
from wat3r_core.readers.samples import BitDepth, Samples, sample_places

_EIGHT_BIT_SUFFIXES = (".jpg", ".jpeg", ".bmp", ".webp")
_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_HEADERS: dict[bytes, Callable[[io.BytesIO], Image.Image]] = {
    _JPEG_START: JpegImagePlugin.JpegImageFile,
    b"\x89PNG": PngImagePlugin.PngImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
    b"RIFF": WebPImagePlugin.WebPImageFile,
    **dict.fromkeys((b"P1", b"P2", b"P3", b"P4", b"P5", b"P6"), PpmImagePlugin.PpmImageFile),
}
_SIGNATURE = re.compile(b"|".join(map(re.escape, (*_HEADERS, *_TIFF_STARTS))))
_HEADER_FAULTS = (OSError, ValueError, SyntaxError, LookupError, TypeError, OverflowError)
_DAMAGED = "The data is cut short, damaged or not a picture."
# What libjpeg paints where its data has run out.
_FILL_LEVEL = 128

# Pillow warns of a header past its own limit, which is below ours, and raises at twice that.
if Image.MAX_IMAGE_PIXELS:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_IMAGE_PIXELS)


def read_image(path: Path | str, bit_depth: BitDepth | None = None) -> np.ndarray:
    """The upright picture, (H, W, 3) uint8. The images of a sequence share one `bit_depth`."""
    return _read_samples(Path(path)).rgb(bit_depth or BitDepth())


def sampled_bit_depth(paths: Sequence[Path]) -> BitDepth:
    """The bit depth of a sequence, from files all along it."""
    bit_depth = BitDepth()
    paths = [path for path in paths if path.suffix.lower() not in _EIGHT_BIT_SUFFIXES]
    bit_depth.sample((paths[place] for place in sample_places(len(paths))), _read_samples)
    return bit_depth


def is_picture(data: bytes | memoryview) -> bool:
    """Whether the data starts as a picture file does."""
    return _SIGNATURE.match(data) is not None


def decode_picture(data: bytes, *, upright: bool) -> np.ndarray:
    """A file's bytes to grey (H, W) or BGR (H, W, 3) samples, uint8 or uint16, without alpha."""
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR
    if not upright:
        flags |= cv2.IMREAD_IGNORE_ORIENTATION
    try:
        check_image_size(*_stated_size(data))
        values = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except Image.DecompressionBombError as error:
        raise image_too_large("too large") from error
    except (*_HEADER_FAULTS, struct.error, cv2.error) as error:
        raise InputError(_DAMAGED) from error
    if values is None or (data.startswith(_JPEG_START) and _ran_out(data, values)):
        raise InputError(_DAMAGED)
    if values.dtype not in (np.uint8, np.uint16):
        raise InputError(f"Its samples are {values.dtype}; only 8 and 16 bits are read.")
    return values


def _read_samples(path: Path) -> Samples:
    try:
        check_message_size(path.stat().st_size)
        values = decode_picture(path.read_bytes(), upright=True)
    except OSError as error:
        raise InputError(f"Cannot read the image {path}: {error.strerror}.") from error
    except InputError as error:
        raise type(error)(f"Cannot read the image {path}. {error}") from error
    if values.ndim == 2:
        return Samples(values, cv2.COLOR_GRAY2RGB)
    return Samples(cv2.cvtColor(values, cv2.COLOR_BGR2RGB, dst=values), None)


def _stated_size(data: bytes) -> tuple[int, int]:
    """The width and height in the header."""
    signature = _SIGNATURE.match(data)
    if signature is None:
        raise InputError(_DAMAGED)
    file = io.BytesIO(data)
    if signature[0] in _TIFF_STARTS:
        # The tags alone, as Pillow knows fewer kinds of TIFF than OpenCV.
        tags = TiffImagePlugin.ImageFileDirectory_v2(data[: 16 if b"+" in signature[0] else 8])
        file.seek(tags.next)
        tags.load(file)
        return int(tags[TiffImagePlugin.IMAGEWIDTH]), int(tags[TiffImagePlugin.IMAGELENGTH])
    size = _HEADERS[signature[0]](file).size
    # OpenCV 4 takes a JPEG without an end. The header's thumbnail has an end of its own.
    if signature[0] == _JPEG_START and data.rfind(_JPEG_END) < file.tell():
        raise InputError(_DAMAGED)
    return size


def _ran_out(jpeg: bytes, values: np.ndarray) -> bool:
    """Whether a JPEG that has an end lacks some data before it, as when a USB transfer drops some.

    OpenCV and Pillow both report success. FFmpeg can tell, and is asked if a corner is filled in.
    """
    corners = (values[row, column] for row in (0, -1) for column in (0, -1))
    if not any((corner == _FILL_LEVEL).all() for corner in corners):
        return False
    import av

    decoder = av.CodecContext.create("mjpeg", "r")
    decoder.options = {"err_detect": "explode"}
    try:
        decoder.decode(av.Packet(jpeg))
    except av.FFmpegError:
        return True
    return False
