"""What every container gives: a table of blocks, and the messages in each."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Set
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from wat3r_core.limits import MAX_MESSAGE_BYTES

CUT = "is cut short, as by a power loss"
DAMAGED = "is damaged"
TOO_LARGE = f"has a message or chunk over the limit of {MAX_MESSAGE_BYTES >> 20} MiB"

# Messages that their file does not keep in chunks are read in blocks of about this size.
_BLOCK_BYTES = 1 << 20
_BLOCK_MESSAGES = 4096

# The record time in nanoseconds, the channel's number and the serialised message.
Message = tuple[int, int, bytes | memoryview]


class DamageError(Exception):
    """Bytes that cannot be what they should be. `cause` completes "The file ..."."""

    def __init__(self, cause: str = DAMAGED) -> None:
        super().__init__(cause)
        self.cause = cause


@dataclass(frozen=True)
class Channel:
    """`definition` is the message type's, as .msg or IDL text. It is empty if the file has none.

    `is_ros1` tells how messages are serialised: an MCAP file may hold either kind.
    """

    topic: str
    message_type: str
    definition: str = ""
    is_ros1: bool = False


class Block(NamedTuple):
    """Messages that are read together. `first` and `last` place them, in the container's terms."""

    start_ns: int
    end_ns: int
    first: int
    last: int
    channels: frozenset[int]


@dataclass(frozen=True)
class Fault:
    """Messages are lost from about `at_ns` on. It is None if nothing comes before them."""

    cause: str
    at_ns: int | None


@dataclass
class Contents:
    """What a file holds, filled in as it is surveyed."""

    channels: dict[int, Channel] = field(default_factory=dict)
    counts: Counter[int] = field(default_factory=Counter)
    blocks: list[Block] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)

    def add_block(
        self, start_ns: int, end_ns: int, first: int, last: int, channels: Set[int]
    ) -> None:
        self.blocks.append(Block(start_ns, end_ns, first, last, _shared(frozenset(channels))))

    def add_fault(self, cause: str) -> None:
        """After the blocks so far."""
        self.faults.append(Fault(cause, self.blocks[-1].end_ns if self.blocks else None))


class Gatherer:
    """Counts single messages into `contents`, and makes blocks of those that follow each other."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._times_ns: list[int] = []
        self._channels: list[int] = []
        self._first = self._last = self._bytes = 0

    def add(self, place: int, time_ns: int, channel: int, size_bytes: int) -> None:
        is_full = self._bytes >= _BLOCK_BYTES or len(self._times_ns) >= _BLOCK_MESSAGES
        if is_full and place != self._last:
            self.end_block()
        if not self._times_ns:
            self._first = place
        self._last = place
        self._bytes += size_bytes
        self._times_ns.append(time_ns)
        self._channels.append(channel)

    def end_block(self) -> None:
        if times_ns := self._times_ns:
            self._contents.counts.update(self._channels)
            self._contents.add_block(
                min(times_ns), max(times_ns), self._first, self._last, set(self._channels)
            )
        self._times_ns, self._channels, self._bytes = [], [], 0


class Store(ABC):
    """One open file. It is never written to."""

    @abstractmethod
    def survey(self) -> Contents:
        """From the file's index where that is sound, or else from the file itself."""

    @abstractmethod
    def read(self, block: Block, channels: Set[int]) -> tuple[list[Message], list[Fault]]:
        """The block's messages on `channels`, in the file's order, and what was lost of it."""

    def times_ns(self, block: Block, channels: Set[int]) -> list[tuple[int, int]]:
        """The time and channel of what `read` gives. Where there is an index, no data is read."""
        return [(time_ns, channel) for time_ns, channel, _ in self.read(block, channels)[0]]

    @abstractmethod
    def close(self) -> None: ...


@lru_cache(maxsize=1024)
def _shared(channels: frozenset[int]) -> frozenset[int]:
    """Most blocks hold the same channels, and so can hold the same set."""
    return channels
