"""Which of a bag's topics are the camera and its calibration."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import takewhile

from wat3r_core.errors import InputError
from wat3r_core.readers.messages import IMAGE_TYPES

CAMERA_INFO_TYPE = "sensor_msgs/msg/CameraInfo"
DVL_TYPE = "marine_acoustic_msgs/msg/Dvl"
TF_TYPES = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")

# What image_transport's plugins, and drivers that encode video, add to a camera's topic.
_TRANSPORTS = ("compressed", "ffmpeg", "foxglove", "h264", "h265")
# Streams of one camera that start and stop a moment apart are as full as each other.
_AS_FULL = 0.95
_MAX_LISTED = 30


@dataclass(frozen=True)
class Topic:
    name: str
    message_type: str
    count: int


def is_tf(topic: Topic) -> bool:
    return topic.message_type in TF_TYPES


def is_static_tf(topic: Topic) -> bool:
    return is_tf(topic) and topic.name.endswith("tf_static")


def choose_image_topic(
    topics: Sequence[Topic], wanted: str | None, holds_depth: Callable[[Topic], bool]
) -> Topic:
    """The topic that was asked for, or else the only camera."""
    images = [topic for topic in topics if topic.message_type in IMAGE_TYPES and topic.count]
    depths = [topic for topic in images if holds_depth(topic)]
    pictures = [topic for topic in images if topic not in depths]
    if not pictures:
        raise InputError(_why_no_camera(topics, depths))
    choice = f"Choose one with --image-topic:{listing(pictures)}"
    if wanted is None:
        if len({_camera_name(topic) for topic in pictures}) > 1:
            raise InputError(f"The bag has several cameras. {choice}")
        return _best_stream(pictures)
    name = wanted.strip("/")
    streams = [topic for topic in images if topic.name.strip("/") == name] or [
        topic for topic in images if _camera_name(topic) == name
    ]
    if not streams:
        raise InputError(f"The bag has no images on {wanted}. {choice}")
    if (topic := _best_stream(streams)) in depths:
        raise InputError(f"{topic.name} holds depth, not camera images. {choice}")
    return topic


def choose_camera_info_topic(topics: Sequence[Topic], image: Topic) -> Topic | None:
    """The CameraInfo beside the image topic, or else the nearest that no other camera claims."""
    candidates = [t for t in topics if t.message_type == CAMERA_INFO_TYPE and t.count]
    for topic in candidates:
        if _namespace(topic) == _namespace(image):
            return topic
    others = [
        topic
        for topic in topics
        if topic.message_type in IMAGE_TYPES and _namespace(topic) != _namespace(image)
    ]
    ours = [
        info
        for info in candidates
        if _is_related(info, image)
        and all(_closeness(info, image) > _closeness(info, other) for other in others)
    ]
    return ours[0] if len(ours) == 1 else None


def _best_stream(streams: Sequence[Topic]) -> Topic:
    """Of one camera's fullest streams: raw, or else still pictures, or else video."""
    most = max(topic.count for topic in streams)
    full = (topic for topic in streams if topic.count >= _AS_FULL * most)
    return min(full, key=lambda topic: (IMAGE_TYPES.index(topic.message_type), -topic.count))


def _is_related(info: Topic, image: Topic) -> bool:
    """One namespace holds the other, or they are RealSense's `image` and `info`."""
    ours, theirs = _namespace(image), _namespace(info)
    if ours[-1:] == ["image"] and theirs[-1:] == ["info"]:
        return ours[:-1] == theirs[:-1]
    return _closeness(info, image) == min(len(ours), len(theirs))


def _camera_name(topic: Topic) -> str:
    base, _, last = topic.name.strip("/").rpartition("/")
    is_transport = base and last in _TRANSPORTS and topic.message_type != IMAGE_TYPES[0]
    return base if is_transport else topic.name.strip("/")


def _namespace(topic: Topic) -> list[str]:
    return _camera_name(topic).split("/")[:-1]


def _closeness(first: Topic, second: Topic) -> int:
    """How many leading namespaces they share."""
    pairs = zip(_namespace(first), _namespace(second), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _why_no_camera(topics: Sequence[Topic], depths: Sequence[Topic]) -> str:
    if depths:
        return f"The bag holds only depth, and no camera images:{listing(depths)}"
    if not topics:
        return "The bag is empty."
    return f"The bag has no image topic with messages. It holds:{listing(topics)}"


def listing(topics: Collection[Topic]) -> str:
    lines = [f"\n  {t.name} ({t.message_type}, {t.count} messages)" for t in topics]
    if len(lines) > _MAX_LISTED:
        lines[_MAX_LISTED:] = [f"\n  and {len(lines) - _MAX_LISTED} more"]
    return "".join(lines)
