"""One file of a bag, which is open only while it is needed."""

from collections import Counter
from collections.abc import Generator, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from heapq import heapify, heappop, heapreplace
from operator import itemgetter

from wat3r_core.readers.containers.compression import ZSTD_MAGIC, unpacked_file
from wat3r_core.readers.containers.mcap_file import McapStore
from wat3r_core.readers.containers.metadata import TopicKey
from wat3r_core.readers.containers.names import PartName
from wat3r_core.readers.containers.ros1_file import Ros1Store
from wat3r_core.readers.containers.sqlite_file import SqliteStore
from wat3r_core.readers.containers.store import (
    DAMAGED,
    Block,
    Channel,
    Contents,
    Fault,
    Message,
    Store,
)

_STORES: dict[str, type[McapStore | SqliteStore | Ros1Store]] = {
    "mcap": McapStore,
    "db3": SqliteStore,
    "bag": Ros1Store,
}
_MAX_OPEN_FILES = 8
# Where more blocks than this overlap in time, some are read again.
_MAX_HELD_BLOCKS = 16

# The record time in nanoseconds, the channel and the serialised message.
Entry = tuple[int, Channel, bytes | memoryview]


@dataclass(frozen=True)
class Query:
    """Messages on `topics`, from `start_ns` up to, but not including, `stop_ns`."""

    topics: Set[TopicKey]
    start_ns: int
    stop_ns: int


@dataclass(frozen=True)
class Shift:
    """What is added to a block's record times: before its message at `index`, and from it on."""

    before_ns: int
    index: int
    after_ns: int


class Shelf:
    """The open parts. Opening one closes those that nobody reads, which frees their copies."""

    def __init__(self) -> None:
        self._open: dict[Part, Store] = {}

    def store(self, part: "Part") -> Store:
        if part not in self._open:
            for other in list(self._open):
                is_crowded = len(self._open) >= _MAX_OPEN_FILES and not other.name.is_packed
                if is_crowded or not other.readers:
                    self._open.pop(other).close()
            self._open[part] = part.open()
        return self._open[part]

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()


class Part:
    """`faults` grows as the part is surveyed and read. `readers` counts the readings under way."""

    def __init__(self, name: PartName, shelf: Shelf) -> None:
        self.name = name
        self.faults: dict[Fault, None] = {}
        self.readers = 0
        self._shelf = shelf
        self._unpacking_fault: str | None = None
        self._shifts: dict[Block, Shift] = {}

    @property
    def blocks(self) -> Sequence[Block]:
        """In the order of writing."""
        return self._contents.blocks

    @cached_property
    def counts(self) -> Counter[TopicKey]:
        counts: Counter[TopicKey] = Counter()
        for number, channel in self._contents.channels.items():
            counts[channel.topic, channel.message_type] += self._contents.counts[number]
        return counts

    @cached_property
    def times_ns(self) -> tuple[int, int] | None:
        """Of the first message and the last, if there are any."""
        if not (blocks := self._contents.blocks):
            return None
        return min(block.start_ns for block in blocks), max(block.end_ns for block in blocks)

    def open(self) -> Store:
        """An unpacked copy loses its name once it is open, so a killed run leaves none behind."""
        kind = _STORES[self.name.container]
        if not self.name.is_packed:
            return kind(self.name.path)
        with unpacked_file(self.name.path, kind.MAGIC) as (copy, self._unpacking_fault):
            return kind(copy)

    def written(self, block: Block) -> list[tuple[int, int]]:
        """The time and channel of each of a block's messages, in the order of writing."""
        return [(time_ns, channel) for time_ns, channel, _ in self._read(block, block.channels)]

    def retime(self, shifts: Sequence[Shift]) -> None:
        """Add to the record times, by one of `shifts` for each block. Call it once."""
        blocks, new_ends_ns = self._contents.blocks, {}
        for number, (block, shift) in enumerate(zip(blocks, shifts, strict=True)):
            times_ns = [block.start_ns + shift.after_ns, block.end_ns + shift.after_ns]
            if shift.index:
                self._shifts[block] = shift
                times_ns = [time_ns for time_ns, _ in self.written(block)]
            blocks[number] = block._replace(start_ns=min(times_ns), end_ns=max(times_ns))
            self._shifts[blocks[number]], new_ends_ns[block.end_ns] = shift, max(times_ns)
        self.faults = {
            replace(fault, at_ns=new_ends_ns.get(fault.at_ns or 0, fault.at_ns)): None
            for fault in self.faults
        }
        vars(self).pop("times_ns", None)

    def entries(self, query: Query) -> Generator[Entry, None, None]:
        """In time order."""
        channels, blocks = self._selection(query)
        # Each block's next message, by time. A block that has not been read is at index -1.
        heap = [(block.start_ns, number, -1) for number, block in enumerate(blocks)]
        heapify(heap)
        held: dict[int, list[Message]] = {}
        self.readers += 1
        try:
            while heap:
                _, number, index = heap[0]
                if number not in held:
                    if len(held) == _MAX_HELD_BLOCKS:
                        held.popitem()
                    held[number] = self._messages(blocks[number], channels.keys(), query)
                messages = held[number]
                if index + 1 < len(messages):
                    heapreplace(heap, (messages[index + 1][0], number, index + 1))
                else:
                    del held[heappop(heap)[1]]
                if 0 <= index < len(messages):
                    time_ns, channel, data = messages[index]
                    yield time_ns, channels[channel], data
        finally:
            self.readers -= 1

    def arrivals(self, query: Query) -> Iterator[tuple[int, Channel]]:
        """The time and channel of each of the `entries`, in no order."""
        channels, blocks = self._selection(query)
        for block in blocks:
            for time_ns, number in self._times_ns(block, channels.keys()):
                if query.start_ns <= time_ns < query.stop_ns:
                    yield time_ns, channels[number]

    def _selection(self, query: Query) -> tuple[dict[int, Channel], list[Block]]:
        channels = {
            number: channel
            for number, channel in self._contents.channels.items()
            if (channel.topic, channel.message_type) in query.topics
        }
        blocks = [
            block
            for block in self._contents.blocks
            if block.end_ns >= query.start_ns
            and block.start_ns < query.stop_ns
            and not block.channels.isdisjoint(channels)
        ]
        return channels, blocks

    @cached_property
    def _contents(self) -> Contents:
        if not self.name.path.stat().st_size:
            contents = Contents(faults=[Fault("is empty", None)])
        else:
            contents = self._shelf.store(self).survey()
        if not contents.blocks and self._is_foreign():
            contents.faults = [Fault("is not in the format that its name says", None)]
        if self._unpacking_fault and not contents.faults:
            contents.add_fault(self._unpacking_fault)
        if contents.counts.keys() - contents.channels.keys():
            contents.faults.append(Fault(DAMAGED, None))
        self.faults |= dict.fromkeys(contents.faults)
        return contents

    def _is_foreign(self) -> bool:
        """Zeros are no other format: a power loss leaves those."""
        magic = ZSTD_MAGIC if self.name.is_packed else _STORES[self.name.container].MAGIC
        with self.name.path.open("rb") as file:
            return not magic.startswith(file.read(len(magic)).rstrip(b"\0"))

    def _messages(self, block: Block, channels: Set[int], query: Query) -> list[Message]:
        messages = self._read(block, channels)
        wanted = (each for each in messages if query.start_ns <= each[0] < query.stop_ns)
        return sorted(wanted, key=itemgetter(0))

    def _times_ns(self, block: Block, channels: Set[int]) -> list[tuple[int, int]]:
        shift = self._shifts.get(block, Shift(0, 0, 0))
        if shift.index:
            return [each for each in self.written(block) if each[1] in channels]
        listed = self._shelf.store(self).times_ns(block, channels)
        return [(time_ns + shift.after_ns, channel) for time_ns, channel in listed]

    def _read(self, block: Block, channels: Set[int]) -> list[Message]:
        shift = self._shifts.get(block)
        needed = block.channels if shift and shift.index else channels
        messages, faults = self._shelf.store(self).read(block, needed)
        if shift:
            faults = [replace(fault, at_ns=block.start_ns) for fault in faults]
            messages = [
                (
                    time_ns + (shift.before_ns if index < shift.index else shift.after_ns),
                    channel,
                    data,
                )
                for index, (time_ns, channel, data) in enumerate(messages)
                if channel in channels
            ]
        self.faults |= dict.fromkeys(faults)
        return messages
