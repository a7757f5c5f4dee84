"""What a bag holds, whether or not a run could use it."""

from contextlib import suppress
from pathlib import Path

from wat3r_core.errors import InputError
from wat3r_core.frames import NS_PER_S
from wat3r_core.inspection.report import Contents, ImageTopic, TopicEntry
from wat3r_core.readers.bag_file import BagFile
from wat3r_core.readers.containers.names import PartName, part_name
from wat3r_core.readers.messages import IMAGE_TYPES, describe_encoding, is_depth
from wat3r_core.readers.topics import Topic, choose_image_topic, is_static_tf

_CONTAINERS = {"bag": "ROS 1 bag", "mcap": "ROS 2 bag (MCAP)", "db3": "ROS 2 bag (SQLite)"}
_MAX_QUICKLY_UNPACKED_BYTES = 32 << 20


def contents(path: Path, bag: BagFile) -> Contents:
    duration_s = (bag.end_ns - bag.start_ns) / NS_PER_S
    containers = (
        _CONTAINERS[name.container] + (", zstd-compressed" if name.is_packed else "")
        for name in _names(bag)
    )
    return Contents(
        name=path.resolve().name,
        container=" and ".join(dict.fromkeys(containers)),
        parts=tuple(map(str, bag.parts)),
        size_bytes=_size_bytes(bag),
        duration_s=duration_s,
        messages=sum(topic.count for topic in bag.topics),
        topics=tuple(
            TopicEntry(topic.name, topic.message_type, topic.count, _rate_hz(topic, duration_s))
            for topic in bag.topics
        ),
    )


def is_slow_to_open(bag: BagFile) -> bool:
    """A file that is compressed whole must be unpacked whole, for any message in it."""
    packed = sum(name.is_packed for name in _names(bag))
    return packed > 1 and _size_bytes(bag) > _MAX_QUICKLY_UNPACKED_BYTES


def image_topics(bag: BagFile, wanted: str | None) -> list[ImageTopic]:
    """Each topic of an image type, and why a run takes it or not."""
    topics = [topic for topic in bag.topics if topic.message_type in IMAGE_TYPES]
    firsts = {topic: message for topic in topics for _, message in bag.probe(topic, 1)}
    depths = {topic for topic, message in firsts.items() if is_depth(message, topic.name)}
    cameras = [topic for topic in topics if topic.count and topic not in depths]
    chosen = None
    with suppress(InputError):
        chosen = choose_image_topic(bag.topics, wanted, depths.__contains__)

    def reason(topic: Topic) -> str:
        if topic not in cameras:
            return "It holds depth." if topic.count else "It has no messages."
        if wanted:
            return f"--image-topic {'names it' if topic == chosen else 'does not name it'}."
        if chosen is None:
            return "It is one of several cameras."
        if topic != chosen:
            return "It is the same camera, with fewer or more compressed images."
        if len(cameras) > 1:
            return "It is the least compressed of the only camera's fullest streams."
        return "It is the only camera."

    return [
        ImageTopic(
            topic.name,
            describe_encoding(firsts[topic]) if topic in firsts else None,
            is_camera=topic in cameras,
            used=topic == chosen,
            reason=reason(topic),
        )
        for topic in topics
    ]


def _names(bag: BagFile) -> list[PartName]:
    return [name for part in bag.parts if (name := part_name(part))]


def _size_bytes(bag: BagFile) -> int:
    return sum(part.stat().st_size for part in bag.parts)


def _rate_hz(topic: Topic, duration_s: float) -> float | None:
    """The mean over the whole bag."""
    has_rate = topic.count > 1 and duration_s > 0 and not is_static_tf(topic)
    return (topic.count - 1) / duration_s if has_rate else None
