"""The encodings of sensor_msgs/Image."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from wat3r_core.errors import InputError
from wat3r_core.limits import check_image_size
from wat3r_core.readers.samples import Samples


@dataclass(frozen=True)
class _Layout:
    """`multiple` is the width and height of the block of pixels that share their colour."""

    channels: int
    conversion: int | None
    sample_bytes: int = 1
    multiple: tuple[int, int] = (1, 1)


# OpenCV names a Bayer pattern by its second row.
MOSAICS = {
    "bayer_rggb": cv2.COLOR_BayerBG2RGB,
    "bayer_bggr": cv2.COLOR_BayerRG2RGB,
    "bayer_gbrg": cv2.COLOR_BayerGR2RGB,
    "bayer_grbg": cv2.COLOR_BayerGB2RGB,
}
# An encoding's name for any number of bits, with its channels and conversion.
_FAMILIES = {
    "rgb{}": (3, None),
    "rgba{}": (4, cv2.COLOR_RGBA2RGB),
    **dict.fromkeys(("bgr{}", "{}uc3"), (3, cv2.COLOR_BGR2RGB)),
    **dict.fromkeys(("bgra{}", "{}uc4"), (4, cv2.COLOR_BGRA2RGB)),
    **dict.fromkeys(("mono{}", "{}uc1"), (1, cv2.COLOR_GRAY2RGB)),
    **{name + "{}": (1, conversion) for name, conversion in MOSAICS.items()},
}
_PACKED = {
    **{
        name.format(8 * size): _Layout(*family, size)
        for name, family in _FAMILIES.items()
        for size in (1, 2)
    },
    **dict.fromkeys(("yuv422", "uyvy"), _Layout(2, cv2.COLOR_YUV2RGB_UYVY, multiple=(2, 1))),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), _Layout(2, cv2.COLOR_YUV2RGB_YUY2, multiple=(2, 1))),
}
# A plane of brightness, then a plane of colour pairs.
_PLANAR = {
    "nv12": _Layout(1, cv2.COLOR_YUV2RGB_NV12, multiple=(2, 2)),
    "nv21": _Layout(1, cv2.COLOR_YUV2RGB_NV21, multiple=(2, 2)),
    "nv24": _Layout(1, None),
}
# BT.601 at video range, as OpenCV has for the other YUV encodings.
_RGB_FROM_YUV = np.array([[1.164, 0, 1.596], [1.164, -0.392, -0.813], [1.164, 2.017, 0]])
_RGB_FROM_NV24 = np.column_stack([_RGB_FROM_YUV, -_RGB_FROM_YUV @ (16, 128, 128)])


def unpack_raw(message: Any) -> Samples:
    """The samples of an Image, which may be a view of its data."""
    encoding = message.encoding.strip().lower()
    layout = _PACKED.get(encoding) or _PLANAR.get(encoding)
    if layout is None:
        raise InputError(
            f"The image encoding '{message.encoding}' is not supported. "
            "Publish RGB, BGR, mono, Bayer, YUV 4:2:2, NV12, NV21 or NV24."
        )
    width, height = int(message.width), int(message.height)
    check_image_size(width, height)
    if width % layout.multiple[0] or height % layout.multiple[1]:
        raise InputError(f"A {encoding} image cannot be {width}x{height}: its pixels pair up.")
    unpack = _unpack_planar if encoding in _PLANAR else _unpack_packed
    data = np.frombuffer(message.data, np.uint8)
    values = unpack(message, data, layout) if width and height else None
    if values is None:
        raise InputError(
            f"A {width}x{height} {encoding} image with a step of {message.step} "
            f"does not match its {data.size} bytes of data."
        )
    return Samples(values, layout.conversion)


def single_channel(values: np.ndarray, encoding: str) -> Samples:
    """Samples (H, W) that are a mosaic if `encoding` names one, and grey otherwise."""
    return Samples(values, MOSAICS.get(encoding.rstrip("0123456789"), cv2.COLOR_GRAY2RGB))


def _unpack_packed(message: Any, data: np.ndarray, layout: _Layout) -> np.ndarray | None:
    row_bytes = message.width * layout.channels * layout.sample_bytes
    if message.step < row_bytes or data.size != message.step * message.height:
        return None
    values = data.reshape(message.height, message.step)[:, :row_bytes]
    if layout.sample_bytes == 2:
        words = values.view(">u2" if message.is_bigendian else "<u2")
        values = np.require(words, np.uint16, "A")
    return values.reshape(message.height, message.width, layout.channels)


def _unpack_planar(message: Any, data: np.ndarray, layout: _Layout) -> np.ndarray | None:
    """Some drivers give the first plane's pitch as the step, and some the size over the height."""
    width, height = message.width, message.height
    is_subsampled = layout.conversion is not None
    rows = height * 3 // 2 if is_subsampled else height * 3
    pitch, spare = divmod(data.size, rows)
    if spare or pitch < width or message.step not in (pitch, data.size / height):
        return None
    planes = data.reshape(rows, pitch)
    if is_subsampled:
        return planes[:, :width]
    colour = planes[height:].reshape(height, pitch, 2)
    return cv2.transform(cv2.merge([planes[:height, :width], colour[:, :width]]), _RGB_FROM_NV24)
