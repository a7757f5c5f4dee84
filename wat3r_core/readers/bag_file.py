"""The topics and messages of a ROS 1 or ROS 2 bag."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from rosbags.highlevel import AnyReader, AnyReaderError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from wat3r_core.errors import InputError
from wat3r_core.readers.topics import DVL_TYPE, Topic

# How many of a topic's first messages are looked at to judge it.
_PROBED_MESSAGES = 8
_DVL_FIELDS = """
std_msgs/Header header
uint8 velocity_mode
uint8 dvl_type
geometry_msgs/Vector3 velocity
float64[9] velocity_covar
float64 altitude
float64 course_gnd
float64 speed_gnd
uint8 num_good_beams
float32 sound_speed
bool beam_ranges_valid
bool beam_velocities_valid
geometry_msgs/Vector3[4] beam_unit_vec
float64[4] range
float32[4] range_covar
float32[4] beam_quality
float32[4] beam_velocity
float32[4] beam_velocity_covar
"""
DVL_DEFINITION = get_types_from_msg(_DVL_FIELDS, DVL_TYPE)


@dataclass(frozen=True)
class Record:
    """A message as it is stored, and the time at which the recorder received it."""

    topic: Topic
    received_ns: int
    data: bytes


class BagFile:
    """`parts` is the bag itself, or the files of one without metadata."""

    def __init__(self, path: Path, parts: Sequence[Path], resources: ExitStack) -> None:
        self._name = path.resolve().name
        # Humble's SQLite bags carry no type definitions, and other bags may lack some.
        humble = get_typestore(Stores.ROS2_HUMBLE)
        try:
            self._reader = resources.enter_context(AnyReader(parts, default_typestore=humble))
        except Exception as error:  # See `records`.
            raise InputError(
                f"Cannot read the bag {path}: {str(error).rstrip('.')}. If its recording was cut "
                "off, repair a copy with `mcap recover`, `ros2 bag reindex` or `rosbag reindex`."
            ) from error
        counts: Counter[tuple[str, str]] = Counter()
        for connection in self._reader.connections:
            counts[connection.topic, connection.msgtype] += connection.msgcount
        self.topics = [Topic(name, kind, count) for (name, kind), count in sorted(counts.items())]

        store, usual = self._reader.typestore, {**humble.fielddefs, **DVL_DEFINITION}
        missing = usual.keys() - store.fielddefs.keys()
        if any(topic.message_type in missing for topic in self.topics):
            store.register({name: usual[name] for name in missing})

    def records(self, topics: Iterable[Topic]) -> Iterator[Record]:
        """In the order of arrival."""
        wanted = {(topic.name, topic.message_type): topic for topic in topics}
        connections = [c for c in self._reader.connections if (c.topic, c.msgtype) in wanted]
        if not connections:
            return
        try:
            for connection, received_ns, data in self._reader.messages(connections):
                yield Record(wanted[connection.topic, connection.msgtype], received_ns, data)
        # On a damaged file, rosbags lets errors of SQLite, struct and each decompressor through.
        except Exception as error:
            raise InputError(f"The bag {self._name} is damaged: {error}") from error

    def message(self, record: Record) -> Any:
        try:
            return self._reader.deserialize(record.data, record.topic.message_type)
        except (AnyReaderError, KeyError) as error:
            raise InputError(f"A message on {record.topic.name} is malformed: {error}") from error

    def probe(
        self, topic: Topic, limit: int | None = _PROBED_MESSAGES
    ) -> Iterator[tuple[int, Any]]:
        """The record time and message of the first few. Faults are left for the full pass."""
        with suppress(InputError):
            for record in islice(self.records([topic]), limit):
                with suppress(InputError):
                    yield record.received_ns, self.message(record)
