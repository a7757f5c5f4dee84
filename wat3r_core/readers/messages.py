"""ROS messages to pictures. They are read by their fields, so rclpy's and rosbags' both work."""

import re
from collections.abc import Iterable
from itertools import takewhile
from types import SimpleNamespace
from typing import Any, Generic, TypeVar

import cv2
import numpy as np

from wat3r_core.limits import check_message_size
from wat3r_core.readers.images import decode_picture
from wat3r_core.readers.raw_images import single_channel, unpack_raw
from wat3r_core.readers.samples import BitDepth, Samples
from wat3r_core.readers.video_messages import VIDEO_TYPES, VideoMessages, is_video, label_of
from wat3r_core.sensors.clocks import stamp_ns

__all__ = ["IMAGE_TYPES", "ImageDecoder", "describe_encoding", "header_of", "is_depth", "stamp_ns"]

IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage", *VIDEO_TYPES)

Label = TypeVar("Label")

_DEPTH_TOPIC = re.compile(r"depth|disparity|distance")
_CAMERA_TOPIC = re.compile(r"mono|gr[ae]y|infra|left|right|image_raw")


class ImageDecoder(Generic[Label]):
    """Decodes one camera's messages, in the order in which they were published.

    It cannot tell 16-bit depth from a picture. Ask `is_depth`, which also goes by the topic.
    """

    def __init__(self) -> None:
        self._bit_depth = BitDepth()
        self._video: VideoMessages[Label] | None = None

    @property
    def skipped(self) -> int:
        """How many video packets were passed over in waiting for a keyframe."""
        return self._video.packets.skipped if self._video else 0

    def decode(self, message: Any, label: Label) -> list[tuple[Label, np.ndarray]]:
        """The pictures (H, W, 3) uint8 that are due, each with the `label` of its own message.

        A video packet may give none, or an earlier packet's. A bad message raises InputError,
        which is a `TooLargeError` if it is past a limit.
        """
        check_message_size(len(message.data))
        if not is_video(message):
            return [(label, _unpack(message).rgb(self._bit_depth))]
        self._video = self._video or VideoMessages()
        self._video.send(message, label)
        return self._video.receive()

    def flush(self) -> list[tuple[Label, np.ndarray]]:
        """The pictures that a video still holds back at its end."""
        self.lost()
        return self._video.receive() if self._video else []

    def lost(self) -> None:
        """Messages went missing: a video goes on from its next keyframe."""
        if self._video:
            self._video.packets.restart()

    def sample(self, messages: Iterable[Any]) -> None:
        """Settles the bit depth before decoding, from messages spread over a recording.

        Only the first is drawn unless they hold 16-bit samples, so pass a lazy iterable.
        """
        stills = takewhile(lambda message: not is_video(message), messages)
        self._bit_depth.sample(stills, _unpack)


def header_of(message: Any) -> Any:
    """An image message's `stamp` and `frame_id`. Foxglove's video has them without a header."""
    if hasattr(message, "header"):
        return message.header
    return SimpleNamespace(stamp=message.timestamp, frame_id=message.frame_id)


def describe_encoding(message: Any) -> str:
    """The encoding as the publisher names it."""
    return label_of(message) or "unnamed"


def is_depth(message: Any, topic: str = "") -> bool:
    """Whether an image holds ranges.

    Those are 16UC1 by custom and pictures are mono16, but drivers use each for the other. The
    topic's name then tells.
    """
    encoding, topic = _encoding(message), topic.lower()
    if encoding in ("32fc1", "64fc1") or "compressedDepth" in label_of(message):
        return True
    if _DEPTH_TOPIC.search(topic):
        return encoding in ("16uc1", "mono16")
    return encoding == "16uc1" and not _CAMERA_TOPIC.search(topic)


def _encoding(message: Any) -> str:
    """A compressed image's format starts with it, as in 'rgb8; jpeg compressed bgr8'."""
    return label_of(message).partition(";")[0].strip().lower()


def _unpack(message: Any) -> Samples:
    return unpack_raw(message) if hasattr(message, "step") else _unpack_compressed(message)


def _unpack_compressed(message: Any) -> Samples:
    """image_transport ends a format with the encoding that it gave to OpenCV, if it converted."""
    values = decode_picture(bytes(message.data), upright=False)
    label, original = label_of(message).lower(), _encoding(message)
    converted = label.partition("compressed")[2].strip()
    if values.ndim == 2:
        return single_channel(values, converted or original)
    # OpenCV took what it was given for BGR. A TIFF is never converted.
    if (converted or (original if "tiff" in label else "")).startswith("rgb"):
        return Samples(values, None)
    return Samples(cv2.cvtColor(values, cv2.COLOR_BGR2RGB, dst=values), None)
