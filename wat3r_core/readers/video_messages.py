"""The messages that carry video: their types, and what their fields add to the packets."""

import re
from typing import Any, Generic, TypeVar

import numpy as np

from wat3r_core.errors import InputError
from wat3r_core.readers.bitstream import is_byte_stream
from wat3r_core.readers.images import is_picture
from wat3r_core.readers.raw_images import single_channel
from wat3r_core.readers.samples import BitDepth

# For bags without definitions. rosbags gives ROS 1's types the same names.
DEFINITIONS = {
    "ffmpeg_image_transport_msgs/msg/FFMPEGPacket": """
        std_msgs/Header header
        int32 width
        int32 height
        string encoding
        uint64 pts
        uint8 flags
        bool is_bigendian
        uint8[] data
    """,
    "foxglove_msgs/msg/CompressedVideo": """
        builtin_interfaces/Time timestamp
        string frame_id
        uint8[] data
        string format
    """,
}
# In ROS 1, the plugin and DepthAI each have a packet of their own. Those bags hold definitions.
VIDEO_TYPES = (
    *DEFINITIONS,
    "ffmpeg_image_transport/msg/FFMPEGPacket",
    "depthai_ros_msgs/msg/FFMPEGPacket",
)

Label = TypeVar("Label")

# A label names the codec, or an encoder such as libx264 or hevc_nvenc.
_KNOWN_CODECS = re.compile(r"[hx]\.?26[45]|hevc|\bavc")
_OTHER_CODECS = re.compile(r"vp[89x]|av1|mpeg[24]|theora")
# ffmpeg_image_transport can store one channel, untouched, as the brightness of a colour video.
_SINGLE_CHANNEL = re.compile(r"[^;]*;(?:nv12|yuv420p|gray);(mono8|bayer_[rgb]{4}8)(?:;|$)")
# H.264's own count of pictures can wrap after this many, and hide a loss.
_SHORTEST_COUNT = 16


def label_of(message: Any) -> str:
    """What any image message calls its content."""
    return (message.format if hasattr(message, "format") else message.encoding).strip()


def is_video(message: Any) -> bool:
    """Whether an image message holds a video packet. Its data counts for more than its label."""
    if hasattr(message, "step"):
        return False
    data, label = memoryview(message.data), label_of(message).lower()
    named = _KNOWN_CODECS.search(label) or _OTHER_CODECS.search(label)
    return is_byte_stream(data) or (bool(named) and not is_picture(data))


class VideoMessages(Generic[Label]):
    """One topic's video messages to pictures. Making one loads FFmpeg."""

    def __init__(self) -> None:
        from wat3r_core.readers.video_frames import FrameConverter
        from wat3r_core.readers.video_packets import PacketDecoder

        self.packets = PacketDecoder[Label]()
        self._converter = FrameConverter()
        self._single_channel: re.Match[str] | None = None
        self._newest_pts = 0
        self._counts_frames = False

    def send(self, message: Any, label: Label) -> None:
        name = label_of(message).lower()
        if _OTHER_CODECS.search(name):
            raise InputError(f"The video codec '{name}' is not supported. Publish H.264 or H.265.")
        self._single_channel = _SINGLE_CHANNEL.match(name)
        if hasattr(message, "pts"):
            self._follow_count(int(message.pts))
        self.packets.send(bytes(message.data), label)

    def receive(self) -> list[tuple[Label, np.ndarray]]:
        """The pictures (H, W, 3) uint8 that are due."""
        return [(label, self._rgb(frame)) for label, frame in self.packets.receive()]

    def _rgb(self, frame: Any) -> np.ndarray:
        if not self._single_channel:
            return self._converter.rgb(frame)
        return single_channel(self._converter.luma(frame), self._single_channel[1]).rgb(BitDepth())

    def _follow_count(self, pts: int) -> None:
        """ffmpeg_image_transport counts frames in `pts`. Other publishers put a time there."""
        step = pts - self._newest_pts
        if self._counts_frames and step > _SHORTEST_COUNT:
            self.packets.restart()
        self._counts_frames |= abs(step) == 1
        if not -_SHORTEST_COUNT <= step <= 0:
            self._newest_pts = pts
