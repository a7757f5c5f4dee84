"""A ROS 2 bag's metadata.yaml. The parts themselves say more, so a bad one is passed over."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from wat3r_core.errors import InputError
from wat3r_core.readers.containers.names import METADATA, PartName, part_name
from wat3r_core.text_files import parse_yaml, read_text_file

# A topic's name and its message type.
TopicKey = tuple[str, str]

_ROOT = "rosbag2_bagfile_information"


@dataclass(frozen=True)
class Metadata:
    parts: tuple[PartName, ...]
    counts: Counter[TopicKey]
    start_ns: int
    end_ns: int


def read_metadata(folder: Path) -> Metadata | None:
    try:
        bag = read_text_file(folder / METADATA, "metadata", parse_yaml)[_ROOT]
        names = (part_name(folder / Path(file).name) for file in bag["relative_file_paths"])
        counts: Counter[TopicKey] = Counter()
        for entry in bag["topics_with_message_count"]:
            topic = entry["topic_metadata"]
            counts[str(topic["name"]), str(topic["type"])] += int(entry["message_count"])
        start_ns = int(bag["starting_time"]["nanoseconds_since_epoch"])
        end_ns = start_ns + int(bag["duration"]["nanoseconds"])
        if counts.total() != int(bag["message_count"]):
            return None
        return Metadata(tuple(filter(None, names)), counts, start_ns, end_ns)
    except (InputError, LookupError, TypeError, ValueError, OverflowError):
        return None
