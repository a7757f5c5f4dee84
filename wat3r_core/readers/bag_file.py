"""The topics and messages of a ROS 1 or ROS 2 bag, or of several that make up one dive."""

from array import array
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from heapq import heapify, heappop, heapreplace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from wat3r_core.errors import InputError
from wat3r_core.frames import NS_PER_S
from wat3r_core.readers.bag_types import deserialise
from wat3r_core.readers.containers.compression import ZSTD_MAGIC, unpack_message
from wat3r_core.readers.containers.metadata import TopicKey
from wat3r_core.readers.containers.names import Paths, named_inputs
from wat3r_core.readers.containers.part import Entry, Part, Query, Shelf
from wat3r_core.readers.containers.series import Source, find_series
from wat3r_core.readers.containers.store import CUT, DamageError
from wat3r_core.readers.record_pace import AS_RECORDED, Pace
from wat3r_core.readers.source import NEVER_NS
from wat3r_core.readers.topics import CAMERA_INFO_TYPE, Topic, is_static_tf

# How many of a topic's first messages are looked at to judge it.
_PROBED_MESSAGES = 8
_MAX_NAMED_PARTS = 8
# A latched message that is older than this when the others begin has kept an old time.
_MAX_LATCHED_LEAD_NS = 60 * NS_PER_S


@dataclass(frozen=True)
class Record:
    """A message as it is stored, when the recorder received it, and its type's definition."""

    topic: Topic
    received_ns: int
    data: bytes | memoryview
    definition: str = ""
    is_ros1: bool = False


@contextmanager
def open_bag(paths: Paths) -> Iterator["BagFile"]:
    """Each path is a bag's folder or one of its files."""
    with closing(Shelf()) as shelf:
        with _reading():
            bag = BagFile(named_inputs(paths), shelf)
        yield bag


class BagFile:
    """`parts` are its files, and `start_ns` and `end_ns` its first and last record times.

    What a recorder stores once, /tf_static and CameraInfo, also comes from earlier parts that lie
    beside the named ones.
    """

    def __init__(self, paths: Sequence[Path], shelf: Shelf) -> None:
        self._pace = AS_RECORDED
        self._series = find_series(paths, shelf)
        self._parts = [part for series in self._series for part in series.parts]
        self.parts = tuple(part.name.path for part in self._parts)
        if len({part.name.is_ros1 for part in self._parts}) > 1:
            raise InputError(
                "ROS 1 and ROS 2 bags cannot be parts of one dive. Convert the ones of one kind "
                "with `rosbags-convert`."
            )
        own = [source for series in self._series for source in series.sources]
        self._sources: list[tuple[Source, set[TopicKey]]] = [(s, set(s.counts)) for s in own]
        times_ns = [time_ns for source in own for time_ns in source.times_ns or ()]
        self.start_ns, self.end_ns = min(times_ns, default=0), max(times_ns, default=0)
        if self.losses and not any(source.counts.total() for source in own):
            raise InputError(f"Cannot read the bag {paths[0]}. {' '.join(self.losses)}")
        self._borrow_latched()
        self.topics = [Topic(*key, count) for key, count in sorted(self._counts().items())]
        running = [t for t in self.topics if not (is_static_tf(t) or t.count == 1)]
        if self.end_ns - self.start_ns > _MAX_LATCHED_LEAD_NS and len(running) < len(self.topics):
            with closing(self.records(running)) as records:
                first_ns = next((record.received_ns for record in records), self.start_ns)
            if first_ns - self.start_ns > _MAX_LATCHED_LEAD_NS:
                self.start_ns = first_ns

    def set_pace(self, pace: Pace) -> None:
        """From here on, all times are given and taken as `pace` maps them. Call it once."""
        self._pace = pace
        self.start_ns, self.end_ns = pace.to_dive(self.start_ns), pace.to_dive(self.end_ns)

    @property
    def losses(self) -> list[str]:
        """Reading may find more. A sentence that is here stays as it is."""
        missing = [
            f"The bag {series.name} lacks {_some(series.missing)}. The rest is used."
            for series in self._series
            if series.missing
        ]
        return [*missing, *(loss for part in self._parts for loss in self._losses_of(part))]

    def has_loss_between(self, earlier_ns: int, later_ns: int) -> bool:
        """Whether messages are known to be missing between two records that have been read."""
        earlier_ns, later_ns = self._pace.to_record(earlier_ns), self._pace.to_record(later_ns)
        return any(earlier_ns <= at_ns < later_ns for at_ns in self._gaps_ns) or any(
            earlier_ns <= fault.at_ns < later_ns
            for part in self._parts
            for fault in part.faults
            if fault.at_ns is not None
        )

    def records(
        self, topics: Iterable[Topic], start_ns: int | None = None, stop_ns: int | None = None
    ) -> Generator[Record, None, None]:
        """In the order of arrival, from `start_ns` up to, but not including, `stop_ns`."""
        wanted = {(topic.name, topic.message_type): topic for topic in topics}
        window_ns = (
            -NEVER_NS if start_ns is None else self._pace.to_record(start_ns),
            NEVER_NS if stop_ns is None else self._pace.to_record(stop_ns),
        )
        readings = [
            (source.times_ns[0], source.entries(Query(keys, *window_ns)))
            for source, offered in self._sources
            if source.times_ns and (keys := offered & wanted.keys())
        ]
        with _reading(), ExitStack() as opened:
            # Python 3.10 would keep those that are left early, and their files, until it collects.
            for _, entries in readings:
                opened.callback(entries.close)
            for received_ns, channel, data in _merged(readings):
                topic = wanted[channel.topic, channel.message_type]
                received_ns = self._pace.to_dive(received_ns)
                yield Record(topic, received_ns, data, channel.definition, channel.is_ros1)

    def record_times_ns(
        self, topics: Iterable[Topic], start_ns: int, stop_ns: int
    ) -> dict[Topic, np.ndarray]:
        """The rising times (N,) of each topic's `records`, from the files' indexes."""
        wanted = {(topic.name, topic.message_type): topic for topic in topics}
        query = Query(wanted.keys(), self._pace.to_record(start_ns), self._pace.to_record(stop_ns))
        times_ns = {key: array("q") for key in wanted}
        with _reading():
            for source in (source for series in self._series for source in series.sources):
                for time_ns, channel in source.arrivals(query):
                    time_ns = self._pace.to_dive(time_ns)
                    times_ns[channel.topic, channel.message_type].append(min(time_ns, NEVER_NS))
        return {topic: np.sort(times_ns[key]) for key, topic in wanted.items()}

    def message(self, record: Record) -> Any:
        data, topic = record.data, record.topic
        try:
            if not record.is_ros1 and data[: len(ZSTD_MAGIC)] == ZSTD_MAGIC:
                data = unpack_message(data)
            return deserialise(data, topic.message_type, record.definition, record.is_ros1)
        except DamageError as error:
            raise InputError(f"The topic {topic.name} {error.cause}.") from error
        except InputError as error:
            raise InputError(f"A message on {topic.name} is malformed: {error}") from error

    def probe(
        self, topic: Topic, limit: int | None = _PROBED_MESSAGES, start_ns: int | None = None
    ) -> Iterator[tuple[int, Any]]:
        """The record time and message of the first few. Faults are left for the full pass."""
        count = topic.count if limit is None else min(limit, topic.count)
        for record in islice(self.records([topic], start_ns), count):
            try:
                message = self.message(record)
            except InputError:
                continue
            yield record.received_ns, message

    @cached_property
    def _gaps_ns(self) -> list[int]:
        return [at_ns for series in self._series for at_ns in series.gaps_ns]

    def _counts(self) -> Counter[TopicKey]:
        counts: Counter[TopicKey] = Counter()
        for source, offered in self._sources:
            counts.update({key: source.counts[key] for key in offered})
        return counts

    def _borrow_latched(self) -> None:
        counts = self._counts()
        for series in self._series:
            with suppress(OSError):
                for part in series.earlier_parts():
                    latched = {
                        (name, kind)
                        for (name, kind), count in part.counts.items()
                        if count
                        and (
                            is_static_tf(Topic(name, kind, count))
                            or (kind == CAMERA_INFO_TYPE and not counts[name, kind])
                        )
                    }
                    self._sources.append((part, latched))

    def _losses_of(self, part: Part) -> Iterator[str]:
        """One sentence for each cause."""
        firsts_ns: dict[str, int | None] = {}
        for fault in part.faults:
            firsts_ns.setdefault(fault.cause, fault.at_ns)
        for cause, at_ns in firsts_ns.items():
            said = f"The file {part.name.path.name} {cause}."
            if not (part.times_ns and part.counts.total()):
                yield f"{said} No message in it can be read."
            elif at_ns is None:
                yield f"{said} Messages are lost, and the rest is used."
            elif cause == CUT:
                yield f"{said} It is used up to {self._elapsed(at_ns)}, and anything later is lost."
            else:
                yield f"{said} Messages are lost, as at {self._elapsed(at_ns)}. The rest is used."

    def _elapsed(self, time_ns: int) -> str:
        return (
            f"{(self._pace.to_dive(time_ns) - self.start_ns) / NS_PER_S:.1f} s into the recording"
        )


def _merged(readings: Sequence[tuple[int, Iterator[Entry]]]) -> Iterator[Entry]:
    """Like heapq.merge, but a reading, which is given with its first time, begins only then."""
    heap: list[tuple[int, int, Entry | None]] = [
        (start_ns, index, None) for index, (start_ns, _) in enumerate(readings)
    ]
    heapify(heap)
    while heap:
        _, index, entry = heap[0]
        if entry:
            yield entry
        if entry := next(readings[index][1], None):
            heapreplace(heap, (entry[0], index, entry))
        else:
            heappop(heap)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or 'the bag'}: {error.strerror}.") from error


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MAX_NAMED_PARTS
    return ", ".join(names[:_MAX_NAMED_PARTS]) + (f" and {more} more" if more > 0 else "")
