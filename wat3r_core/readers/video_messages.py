"""The messages that carry video: their types, and the names that they give to codecs."""

import re
from typing import Any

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

# A label names the codec, or an encoder such as libx264 or hevc_nvenc.
_CODECS = {
    "h264": re.compile(r"[hx]\.?264|\bavc"),
    "hevc": re.compile(r"[hx]\.?265|hevc"),
    "vp8": re.compile(r"vp8|libvpx$"),
    "vp9": re.compile(r"vp9"),
    "av1": re.compile(r"av1|rav1e"),
}


def label_of(message: Any) -> str:
    """What any image message calls its content."""
    return message.format if hasattr(message, "format") else message.encoding


def codec_of(message: Any) -> str | None:
    """FFmpeg's name for the video codec of an image message, or None for a still picture."""
    label = label_of(message).strip().lower()
    return next((codec for codec, names in _CODECS.items() if names.search(label)), None)
