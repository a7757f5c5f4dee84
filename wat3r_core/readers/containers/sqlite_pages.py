"""The messages in a damaged SQLite file, from its pages: https://sqlite.org/fileformat.html.

SQLite reaches rows through a tree whose branches are written after their leaves. A cut that takes
a branch hides rows that are whole, so here each page is asked what it is.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from wat3r_core.readers.containers.file_bytes import FileBytes
from wat3r_core.readers.containers.store import CUT, DamageError

MAGIC = b"SQLite format 3\0"

# The page size, the bytes reserved in each page, the change counter, the numbers of pages and of
# free pages, and the change at which the number of pages was written.
_HEADER = struct.Struct(">16xH2xB3xII4xI52xI")
_USUAL_PAGE_BYTES = 4096
_TABLE_LEAF = 13
_LEAF = struct.Struct(">3xH3x")
_LINK = struct.Struct(">I")
# The serial types of integers, and their sizes. 8 and 9 stand for the values 0 and 1.
_INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8, 8: 0, 9: 0}
_FIRST_BLOB_TYPE = 12


class Row(NamedTuple):
    """Of the `size` bytes of its data, `start` is in the leaf and the rest from `next_page` on."""

    id: int
    topic_id: int
    time_ns: int
    size: int
    start: bytes
    next_page: int


class Pages:
    """`count` pages are there in full. The file `is_whole` if its header lists just those."""

    def __init__(self, file: FileBytes) -> None:
        header = file.read(0, _HEADER.size).ljust(_HEADER.size, b"\0")
        size, reserved, change, listed, free, listed_at = _HEADER.unpack(header)
        size = 65536 if size == 1 else size
        self.size = size if size >= 512 and size.bit_count() == 1 else _USUAL_PAGE_BYTES
        self._file, self._usable = file, self.size - reserved
        # A sound file may end in one page of zeros, from a black image. More are deleted rows.
        is_zero_filled = not free and file.size - file.written_size >= 2 * self.size
        self.count = (file.written_size if is_zero_filled else file.size) // self.size
        self.is_whole = self.count * self.size == file.size > 0 and (
            listed == self.count or change != listed_at
        )

    def rows(self, number: int) -> Iterator[Row]:
        """Those of the `messages` table, which no other table's rows resemble."""
        if self._file.read((number - 1) * self.size, 1)[0] != _TABLE_LEAF:
            return
        page = self._page(number)
        with suppress(struct.error):
            (cells,) = _LEAF.unpack_from(page)
            for offset in struct.unpack_from(f">{cells}H", page, _LEAF.size):
                with suppress(IndexError, KeyError, struct.error):
                    if row := self._row(page, offset):
                        yield row

    def data(self, row: Row) -> bytes:
        pieces, missing, number = [row.start], row.size - len(row.start), row.next_page
        while missing > 0:
            page = self._page(number)
            pieces.append(page[_LINK.size : _LINK.size + missing])
            missing -= len(pieces[-1])
            (number,) = _LINK.unpack_from(page)
        if number:
            raise DamageError
        return b"".join(pieces)

    def _page(self, number: int) -> bytes:
        if number > self.count and not self.is_whole:
            raise DamageError(CUT)
        if not 1 <= number <= self.count:
            raise DamageError
        return self._file.read((number - 1) * self.size, self._usable)

    def _row(self, page: bytes, offset: int) -> Row | None:
        payload_bytes, offset = _varint(page, offset)
        row_id, payload = _varint(page, offset)
        header_bytes, id_type, topic_type, time_type = page[payload : payload + 4].ljust(4, b"\0")
        data_type, offset = _varint(page, payload + 4)
        size, is_text = divmod(data_type - _FIRST_BLOB_TYPE, 2)
        if id_type or is_text or size < 0 or offset != payload + header_bytes:
            return None
        topic_id, offset = _integer(page, offset, topic_type)
        time_ns, offset = _integer(page, offset, time_type)
        if offset - payload + size != payload_bytes or size > self._file.size:
            return None
        end = payload + self._bytes_in_leaf(payload_bytes)
        if end > len(page):
            return None
        next_page = _LINK.unpack_from(page, end)[0] if end - offset < size else 0
        return Row(row_id, topic_id, time_ns, size, page[offset:end], next_page)

    def _bytes_in_leaf(self, payload_bytes: int) -> int:
        most, least = self._usable - 35, (self._usable - 12) * 32 // 255 - 23
        if payload_bytes <= most:
            return payload_bytes
        fitted = least + (payload_bytes - least) % (self._usable - _LINK.size)
        return fitted if fitted <= most else least


def _varint(page: bytes, offset: int) -> tuple[int, int]:
    """The value, and the offset after it."""
    value = 0
    for index in range(offset, offset + 8):
        value = value << 7 | page[index] & 0x7F
        if page[index] < 0x80:
            return value, index + 1
    return value << 8 | page[offset + 8], offset + 9


def _integer(page: bytes, offset: int, serial_type: int) -> tuple[int, int]:
    end = offset + _INTEGER_BYTES[serial_type]
    return int.from_bytes(page[offset:end], "big", signed=True) + (serial_type == 9), end
