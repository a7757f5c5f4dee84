"""A ROS 2 bag's SQLite file."""

from collections.abc import Iterator, Set
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import apsw

from wat3r_core.limits import MAX_MESSAGE_BYTES
from wat3r_core.readers.containers.file_bytes import FileBytes
from wat3r_core.readers.containers.sqlite_connection import JOURNAL, LOG, connect, has_beside
from wat3r_core.readers.containers.sqlite_pages import MAGIC, Pages
from wat3r_core.readers.containers.store import (
    CUT,
    DAMAGED,
    TOO_LARGE,
    Block,
    Channel,
    Contents,
    DamageError,
    Fault,
    Gatherer,
    Message,
    Store,
)

_MALFORMED = (DamageError, apsw.Error, UnicodeDecodeError)
# Neither length() nor typeof() reads a blob.
_ROWS = """
    SELECT id, timestamp, topic_id, length(data),
        typeof(timestamp) = 'integer' AND typeof(topic_id) = 'integer' AND typeof(data) = 'blob'
    FROM messages WHERE id > ? ORDER BY id
"""
_BLOCK = "SELECT id, timestamp, topic_id, length(data) FROM messages WHERE id BETWEEN ? AND ?"
_DEFINITIONS = "SELECT topic_type, encoded_message_definition FROM message_definitions"
_BEFORE_ANY_ID = -1


class SqliteStore(Store):
    """A block is the rows with ids from `first` to `last`.

    In a damaged file it is the rows in some pages, whose numbers are negated to tell them from ids.
    """

    MAGIC = MAGIC

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = FileBytes(path)
        self._pages = Pages(self._file)
        self._database = connect(path, self._pages.count * self._pages.size)

    def survey(self) -> Contents:
        is_whole = has_beside(self._path, LOG) or self._pages.is_whole
        if is_whole:
            contents = Contents(self._channels())
            with suppress(*_MALFORMED):
                self._survey_rows(contents, _BEFORE_ANY_ID)
                if has_beside(self._path, LOG) or has_beside(self._path, JOURNAL):
                    contents.add_fault(CUT)
                return contents
        contents = Contents(self._channels())
        with suppress(*_MALFORMED):
            last_id = self._survey_pages(contents)
            if has_beside(self._path, LOG):
                self._survey_rows(contents, last_id)
        contents.add_fault(DAMAGED if is_whole else CUT)
        return contents

    def read(self, block: Block, channels: Set[int]) -> tuple[list[Message], list[Fault]]:
        messages: list[Message] = []
        faults = []
        for time_ns, channel, size, row in self._rows(block):
            if channel not in channels:
                continue
            try:
                if size > MAX_MESSAGE_BYTES:
                    raise DamageError(TOO_LARGE)
                data = self._pages.data(row) if block.first < 0 else self._data(row)
                messages.append((time_ns, channel, data))
            except _MALFORMED as error:
                faults.append(Fault(getattr(error, "cause", DAMAGED), time_ns))
        return messages, faults

    def times_ns(self, block: Block, channels: Set[int]) -> list[tuple[int, int]]:
        return [(ns, channel) for ns, channel, _, _ in self._rows(block) if channel in channels]

    def close(self) -> None:
        self._database.close(force=True)
        self._file.close()

    def _rows(self, block: Block) -> Iterator[tuple[int, int, int, Any]]:
        """Each row's time, topic and size, and what its data is read by."""
        if block.first < 0:
            for number in range(-block.first, -block.last + 1):
                for row in self._pages.rows(number):
                    yield row.time_ns, row.topic_id, row.size, row
        else:
            for row_id, *described in self._readable(_BLOCK, block.first, block.last):
                yield (*described, row_id)

    def _data(self, row_id: int) -> bytes:
        with closing(self._database.blob_open("main", "messages", "data", row_id, False)) as blob:
            return blob.read()

    def _readable(self, query: str, *values: int) -> list[tuple[Any, ...]]:
        """The rows before any damage. A table that is not there has none."""
        rows: list[tuple[Any, ...]] = []
        with suppress(*_MALFORMED):
            rows.extend(self._database.execute(query, values))
        return rows

    def _channels(self) -> dict[int, Channel]:
        definitions = {kind: str(text or "") for kind, text in self._readable(_DEFINITIONS)}
        return {
            number: Channel(str(name), str(kind), definitions.get(kind, ""))
            for number, name, kind in self._readable("SELECT id, name, type FROM topics")
        }

    def _survey_rows(self, contents: Contents, after_id: int) -> None:
        rows = Gatherer(contents)
        try:
            for row_id, time_ns, topic_id, size, is_sound in self._database.execute(
                _ROWS, (after_id,)
            ):
                if not is_sound or row_id <= after_id:
                    raise DamageError
                rows.add(row_id, time_ns, topic_id, size)
                after_id = row_id
        finally:
            rows.end_block()

    def _survey_pages(self, contents: Contents) -> int:
        """Returns the last row's id."""
        rows, last_id = Gatherer(contents), 0
        for number in range(2, self._pages.count + 1):
            found = list(self._pages.rows(number))
            if found and found[0].id > last_id + 1:
                rows.end_block()
                contents.add_fault(DAMAGED)
            for row in found:
                rows.add(-number, row.time_ns, row.topic_id, row.size)
                last_id = max(last_id, row.id)
        rows.end_block()
        return last_id
