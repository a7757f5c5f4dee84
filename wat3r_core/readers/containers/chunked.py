"""What MCAP and ROS 1 files share: a log of records, most of them in chunks, and a last index."""

import re
import struct
import zlib
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Set
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import ClassVar, NamedTuple

from mcap.exceptions import McapError

from wat3r_core.limits import MAX_MESSAGE_BYTES
from wat3r_core.readers.containers.compression import unpack
from wat3r_core.readers.containers.file_bytes import FileBytes
from wat3r_core.readers.containers.store import (
    CUT,
    DAMAGED,
    TOO_LARGE,
    Block,
    Contents,
    DamageError,
    Fault,
    Gatherer,
    Message,
    Store,
)

# What parsing raises on bytes that are not what they should be.
MALFORMED = (DamageError, McapError, struct.error, KeyError, ValueError)
# Enough for any record's head, also with a long topic name in it.
HEAD_BYTES = 1024
# A chunk is closed by the message that fills it.
_MAX_CHUNK_BYTES = MAX_MESSAGE_BYTES + (64 << 20)
_MAX_DESCRIPTION_BYTES = 16 << 20
# What is left of a cut chunk has no length to check against.
_MAX_CUT_CHUNK_BYTES = 256 << 20

# A longer record counts only if another follows it: a damaged length would leap over sound ones.
_TRUSTED_BYTES = 64 << 10


class Kind(Enum):
    MESSAGE = auto()
    CHUNK = auto()
    CHUNK_INDEX = auto()
    DESCRIPTION = auto()
    OTHER = auto()
    END = auto()


class Packing(NamedTuple):
    """A chunk's codec, which is empty for none, and its unpacked size and CRC, or 0 if unknown."""

    codec: str = ""
    size: int = 0
    crc: int = 0


class Head(NamedTuple):
    """A record's kind, and where its body begins and ends, counted from the record's start."""

    kind: Kind
    body: int
    end: int
    channel: int = 0
    time_ns: int = 0
    packing: Packing = Packing()


class ChunkedStore(Store):
    """A block is the records that begin from `first` to `last`: one chunk, or single messages."""

    MAGIC: ClassVar[bytes]
    # Matches where a chunk or a message may begin, to go on from after damage.
    RESUMPTION: ClassVar[re.Pattern[bytes]]

    def __init__(self, path: Path) -> None:
        self._file = FileBytes(path)
        # Where the chunks are that a scan has counted by their index alone.
        self._spared: list[int] = []

    def survey(self) -> Contents:
        with suppress(*MALFORMED):
            if contents := self._from_index():
                return contents
        contents = self._scan()
        self._describe_from_spared(contents)
        return contents

    def read(self, block: Block, channels: Set[int]) -> tuple[list[Message], list[Fault]]:
        messages: list[Message] = []
        position = block.first
        try:
            while position <= block.last:
                head = self._head_at(position)
                if head.kind is Kind.MESSAGE:
                    if head.channel in channels:
                        data = self._body(position, head, MAX_MESSAGE_BYTES)
                        messages.append((head.time_ns, head.channel, data))
                elif block.first == block.last:
                    for inner, record in self._unchunked(position, head, channels):
                        if inner.kind is Kind.MESSAGE:
                            messages.append((inner.time_ns, inner.channel, record[inner.body :]))
                position += head.end
        except DamageError as error:
            return messages, [Fault(error.cause, messages[-1][0] if messages else block.start_ns)]
        return messages, []

    def times_ns(self, block: Block, channels: Set[int]) -> list[tuple[int, int]]:
        listed: list[tuple[int, int]] = []
        awaited = set(block.channels & channels)
        with suppress(*MALFORMED):
            position = block.first + self._head_at(block.first).end
            while awaited and (head := self._head_at(position)).kind is Kind.CHUNK_INDEX:
                if head.channel in awaited:
                    index = self._body(position, head, _MAX_CHUNK_BYTES)
                    listed += [(ns, head.channel) for ns in self._indexed_times_ns(index)]
                    awaited.remove(head.channel)
                position += head.end
        return super().times_ns(block, channels) if awaited else listed

    def close(self) -> None:
        self._file.close()

    @abstractmethod
    def _is_closed(self) -> bool:
        """Whether the file ends as its writer ends it."""

    @abstractmethod
    def _from_index(self) -> Contents | None:
        """None if the file has no index, or one that leaves something out."""

    @abstractmethod
    def _head(self, data: bytes | memoryview, offset: int) -> Head:
        """Of the record at `offset`."""

    @abstractmethod
    def _describe(self, record: bytes | memoryview, contents: Contents) -> None:
        """Take in a record of the kind DESCRIPTION."""

    @abstractmethod
    def _indexed_times_ns(self, body: bytes) -> list[int]:
        """Of the messages that a record of the kind CHUNK_INDEX lists."""

    def _head_at(self, position: int) -> Head:
        try:
            return self._head(self._file.read(position, HEAD_BYTES), 0)
        except MALFORMED as error:
            raise DamageError from error

    def _body(self, position: int, head: Head, limit_bytes: int) -> bytes:
        if position + head.end > self._file.size:
            raise DamageError
        if head.end - head.body > limit_bytes:
            raise DamageError(TOO_LARGE)
        return self._file.read(position + head.body, head.end - head.body)

    def _unchunked(
        self, position: int, head: Head, channels: Set[int] | None = None
    ) -> Iterator[tuple[Head, memoryview]]:
        """A chunk's records, or those on `channels`. If the file ends in it, the whole ones."""
        is_cut = position + head.end > self._file.written_size
        view = memoryview(self._unpacked(position, head, is_cut))
        # Damage that reaches a head may begin in the record before, so each waits for the next.
        offset, size, waiting = 0, len(view), None
        while offset < size:
            try:
                inner = self._head(view, offset)
                if (end := offset + inner.end) > size:
                    raise DamageError
            except MALFORMED as error:
                if is_cut:
                    break
                raise DamageError from error
            if waiting:
                yield waiting
            is_wanted = channels is None or inner.channel in channels
            waiting, offset = (inner, view[offset:end]) if is_wanted else None, end
        if waiting:
            yield waiting

    def _unpacked(self, position: int, head: Head, is_cut: bool) -> bytes:
        if head.kind is not Kind.CHUNK:
            raise DamageError
        codec, size, crc = head.packing
        if is_cut:
            written = self._file.written_size - position - head.body
            data = self._file.read(position + head.body, min(written, _MAX_CUT_CHUNK_BYTES))
            return unpack(codec, data, _MAX_CUT_CHUNK_BYTES) if codec else data
        if size > _MAX_CHUNK_BYTES:
            raise DamageError(TOO_LARGE)
        if head.end - head.body > (2 * size + HEAD_BYTES if codec else size):
            raise DamageError
        data = self._body(position, head, _MAX_CHUNK_BYTES)
        data = unpack(codec, data, size) if codec else data
        if len(data) != size or (crc and zlib.crc32(data) != crc):
            raise DamageError
        return data

    def _scan(self) -> Contents:
        """Walks the records' heads, and finds its way again after damage."""
        contents = Contents()
        loose = Gatherer(contents)
        position: int | None = len(self.MAGIC)
        while position is not None and position < self._file.written_size:
            is_chunk = False
            try:
                head = self._head_at(position)
                is_chunk = head.kind is Kind.CHUNK
                if head.kind is Kind.END and self._is_closed():
                    loose.end_block()
                    return contents
                position = self._scan_record(position, head, contents, loose)
            except MALFORMED as error:
                loose.end_block()
                cause = error.cause if isinstance(error, DamageError) else DAMAGED
                # The messages within a broken chunk have been counted.
                channels = set() if is_chunk else contents.channels.keys()
                position = self._resumption(position + 1, channels)
                if position is not None or cause != DAMAGED:
                    contents.add_fault(cause)
        loose.end_block()
        contents.add_fault(DAMAGED if self._is_closed() else CUT)
        return contents

    def _scan_record(self, position: int, head: Head, contents: Contents, loose: Gatherer) -> int:
        """Returns where the next record begins."""
        end = position + head.end
        if head.kind is Kind.CHUNK:
            loose.end_block()
            if after := self._scan_chunk_index(position, end, contents):
                return after
            self._scan_chunk(position, head, contents)
        if end > self._file.written_size:
            raise DamageError
        if (
            head.kind is not Kind.CHUNK
            and head.end > _TRUSTED_BYTES
            and end < self._file.written_size
        ):
            self._head_at(end)
        if head.kind is Kind.MESSAGE:
            loose.add(position, head.time_ns, head.channel, head.end)
        elif head.kind is Kind.DESCRIPTION:
            record = self._body(position, head._replace(body=0), _MAX_DESCRIPTION_BYTES)
            self._describe(record, contents)
        return end

    def _scan_chunk_index(self, chunk: int, position: int, contents: Contents) -> int | None:
        """Spares unpacking a chunk if all of its index follows it, with no channel that is new."""
        times_ns: list[int] = []
        counts: Counter[int] = Counter()
        try:
            while (head := self._head_at(position)).kind is Kind.CHUNK_INDEX:
                listed_ns = self._indexed_times_ns(self._body(position, head, _MAX_CHUNK_BYTES))
                times_ns += listed_ns
                counts[head.channel] += len(listed_ns)
                position += head.end
        except MALFORMED:
            return None
        if not (times_ns and head.kind is Kind.CHUNK and counts.keys() <= contents.channels.keys()):
            return None
        contents.counts += counts
        self._spared.append(chunk)
        contents.add_block(min(times_ns), max(times_ns), chunk, chunk, counts.keys())
        return position

    def _scan_chunk(self, position: int, head: Head, contents: Contents) -> None:
        messages = Gatherer(contents)
        try:
            for inner, record in self._unchunked(position, head):
                if inner.kind is Kind.MESSAGE:
                    messages.add(position, inner.time_ns, inner.channel, inner.end)
                elif inner.kind is Kind.DESCRIPTION:
                    self._describe(record, contents)
        finally:
            messages.end_block()

    def _describe_from_spared(self, contents: Contents) -> None:
        """A writer may describe a channel many chunks before its first message."""
        while self._spared and contents.counts.keys() - contents.channels.keys():
            position = self._spared.pop()
            with suppress(*MALFORMED):
                for inner, record in self._unchunked(position, self._head_at(position)):
                    if inner.kind is Kind.DESCRIPTION:
                        self._describe(record, contents)

    def _resumption(self, start: int, channels: Set[int]) -> int | None:
        """The next chunk, or the first of two messages in a row on `channels`."""
        for position in self._file.find(self.RESUMPTION, start, self._file.written_size):
            with suppress(DamageError):
                head = self._head_at(position)
                if head.kind is Kind.CHUNK or all(
                    each.kind is Kind.MESSAGE and each.channel in channels
                    for each in (head, self._head_at(position + head.end))
                ):
                    return position
        return None
