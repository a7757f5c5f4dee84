"""ROS messages to arrays. They are read by their fields, so rclpy's and rosbags' both work."""

from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any, Generic, TypeVar

import cv2
import numpy as np

from wat3r_core.errors import InputError
from wat3r_core.readers.images import BitDepth, decode_picture
from wat3r_core.readers.video_messages import VIDEO_TYPES, label_of
from wat3r_core.sensors.clocks import stamp_ns

__all__ = ["ImageDecoder", "is_depth", "stamp_ns"]

IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage", *VIDEO_TYPES)

Label = TypeVar("Label")

# Samples per pixel, and OpenCV's conversion to RGB. OpenCV names a Bayer pattern by its second row.
_LAYOUTS = {
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    "mono": (1, cv2.COLOR_GRAY2RGB),
    "bayer_rggb": (1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr": (1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg": (1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg": (1, cv2.COLOR_BayerGB2RGB),
}
# Bytes per sample, then the layout.
_ENCODINGS = {
    **{f"{name}{8 * size}": (size, *_LAYOUTS[name]) for name in _LAYOUTS for size in (1, 2)},
    **dict.fromkeys(("yuv422", "uyvy"), (1, 2, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), (1, 2, cv2.COLOR_YUV2RGB_YUY2)),
    "8uc1": (1, *_LAYOUTS["mono"]),
    "8uc3": (1, *_LAYOUTS["bgr"]),
    "8uc4": (1, *_LAYOUTS["bgra"]),
}
_DEPTH_ENCODINGS = ("16uc1", "32fc1", "64fc1")
_VIDEO_CODECS = ("h264", "h265", "hevc", "av1", "vp9")


class ImageDecoder(Generic[Label]):
    """Decodes one camera's messages, in the order in which they were published.

    `skipped` counts the video packets passed over in waiting for a keyframe.
    """

    def __init__(self) -> None:
        self.skipped = 0
        self._bit_depth = BitDepth()

    def decode(self, message: Any, label: Label) -> list[tuple[Label, np.ndarray]]:
        """The pictures (H, W, 3) uint8 that are due, each with the `label` of its own message.

        A video packet may give none, or an earlier packet's. A bad message raises InputError,
        which is a `TooLargeError` if it is past a limit.
        """
        return [(label, self._still(message))]

    def flush(self) -> list[tuple[Label, np.ndarray]]:
        """The pictures that a video still holds back at its end."""
        return []

    def lost(self) -> None:
        """Messages went missing: a video goes on from its next keyframe."""

    def sample(self, messages: Iterable[Any]) -> None:
        """Settles the bit depth before decoding, from messages spread over a recording.

        Only the first is drawn unless they hold 16-bit samples, so pass a lazy iterable.
        """

    def _still(self, message: Any) -> np.ndarray:
        if is_depth(message):
            raise InputError(f"The image holds depth ({_encoding(message)}), not a picture.")
        unpack = _unpack_compressed if hasattr(message, "format") else _unpack_raw
        samples, conversion = unpack(message)
        samples = self._bit_depth.to_8_bits(samples)
        return samples.copy() if conversion is None else cv2.cvtColor(samples, conversion)


def header_of(message: Any) -> Any:
    """An image message's `stamp` and `frame_id`. Foxglove's video has them without a header."""
    if hasattr(message, "header"):
        return message.header
    return SimpleNamespace(stamp=message.timestamp, frame_id=message.frame_id)


def describe_encoding(message: Any) -> str:
    """The encoding as the publisher names it."""
    return label_of(message).strip() or "unnamed"


def is_depth(message: Any, topic: str = "") -> bool:
    """Whether an image holds ranges. Some drivers label those mono16: then the topic tells."""
    encoding = _encoding(message)
    return (
        encoding in _DEPTH_ENCODINGS
        or "compressedDepth" in getattr(message, "format", "")
        or (encoding == "mono16" and "depth" in topic.lower())
    )


def _encoding(message: Any) -> str:
    """A compressed image's format starts with it, as in 'rgb8; jpeg compressed bgr8'."""
    label = message.format if hasattr(message, "format") else message.encoding
    return label.partition(";")[0].strip().lower()


def _unpack_raw(message: Any) -> tuple[np.ndarray, int | None]:
    if _encoding(message) not in _ENCODINGS:
        raise InputError(
            f"The image encoding '{message.encoding}' is not supported. "
            "Publish RGB, BGR, mono, Bayer or YUV 4:2:2."
        )
    sample_bytes, channels, conversion = _ENCODINGS[_encoding(message)]
    width, height, step = int(message.width), int(message.height), int(message.step)
    data = np.frombuffer(message.data, np.uint8)
    row_bytes = width * channels * sample_bytes
    if not (width and height) or step < row_bytes or data.size != step * height:
        raise InputError(
            f"A {width}x{height} {message.encoding} image with a step of {step} "
            f"does not match its {data.size} bytes of data."
        )
    if channels == 2 and width % 2:
        raise InputError(f"A {message.encoding} image cannot be {width}x{height}: pixels pair up.")
    samples = data.reshape(height, step)[:, :row_bytes]
    if sample_bytes == 2:
        samples = np.ascontiguousarray(samples).view(">u2" if message.is_bigendian else "<u2")
    return samples.reshape(height, width, channels), conversion


def _unpack_compressed(message: Any) -> tuple[np.ndarray, int | None]:
    encoding = _encoding(message)
    if encoding in _VIDEO_CODECS:
        raise InputError(
            f"Video in messages ('{message.format}') is not supported: use JPEG or PNG."
        )
    samples = decode_picture(bytes(message.data), upright=False)
    if samples.ndim == 2:
        is_mosaic = encoding.startswith("bayer") and encoding in _ENCODINGS
        return samples, _ENCODINGS[encoding if is_mosaic else "mono8"][2]
    # image_transport names the order that it gave to OpenCV's encoder, which assumes BGR.
    return samples, cv2.COLOR_BGR2RGB if "compressed rgb" in message.format else None
