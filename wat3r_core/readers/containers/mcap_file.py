"""An MCAP file, as https://mcap.dev/spec describes it."""

import re
import struct
import zlib
from collections import Counter, defaultdict
from io import BytesIO
from pathlib import Path

from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode

from wat3r_core.readers.containers.chunked import ChunkedStore, Head, Kind, Packing
from wat3r_core.readers.containers.store import Channel, Contents, DamageError

_PREFIX = struct.Struct("<BQ")
_MESSAGE = struct.Struct("<H4xQ8x")
_CHUNK = struct.Struct("<16xQII")
_MESSAGE_INDEX = struct.Struct("<HI")
_LENGTH = struct.Struct("<Q")
_FOOTER = struct.Struct("<BQQ8xI8s")
# The summary's CRC runs on into the footer, as far as this.
_FOOTER_CHECKED_BYTES = 25
# The index of a terabyte in chunks of the usual size.
_MAX_SUMMARY_BYTES = 256 << 20
_FIRST_PRIVATE_OPCODE = 0x80
_KINDS = {
    **dict.fromkeys((*Opcode, *range(_FIRST_PRIVATE_OPCODE, 256)), Kind.OTHER),
    **dict.fromkeys((Opcode.SCHEMA, Opcode.CHANNEL), Kind.DESCRIPTION),
    **dict.fromkeys((Opcode.DATA_END, Opcode.FOOTER), Kind.END),
}


class McapStore(ChunkedStore):
    MAGIC = b"\x89MCAP0\r\n"
    # An opcode, and a length that is under 4 GiB and not zero.
    RESUMPTION = re.compile(rb"[\x05\x06](?!\0{4}).{4}\0{4}", re.DOTALL)

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._schemas: dict[int, records.Schema] = {}
        self._awaiting_schema: defaultdict[int, list[records.Channel]] = defaultdict(list)

    def _is_closed(self) -> bool:
        tail = max(self._file.size - len(self.MAGIC), len(self.MAGIC))
        return self._file.read(tail, len(self.MAGIC)) == self.MAGIC

    def _from_index(self) -> Contents | None:
        contents, statistics, offset = Contents(), None, 0
        summary = memoryview(self._summary())
        while offset < len(summary):
            opcode, length = _PREFIX.unpack_from(summary, offset)
            record = summary[offset : offset + _PREFIX.size + length]
            if opcode == Opcode.CHUNK_INDEX:
                chunk = records.ChunkIndex.read(_fields(record))
                times_ns = chunk.message_start_time, chunk.message_end_time
                # A writer may leave out which channels a chunk holds.
                channels = (chunk.message_index_offsets or contents.channels).keys()
                position = chunk.chunk_start_offset
                if chunk.message_index_offsets or any(times_ns):
                    contents.add_block(*times_ns, position, position, channels)
            elif opcode == Opcode.STATISTICS:
                statistics = records.Statistics.read(_fields(record))
            elif _KINDS[opcode] is Kind.DESCRIPTION:
                self._describe(record, contents)
            offset += len(record)
        if statistics is None:
            return None
        contents.counts = Counter(statistics.channel_message_counts)
        indexed = set().union(*{block.channels for block in contents.blocks})
        is_complete = (
            len(contents.blocks) == statistics.chunk_count
            and contents.counts.total() == statistics.message_count
            and (+contents.counts).keys() <= indexed <= contents.channels.keys()
            and all(block.channels for block in contents.blocks)
        )
        return contents if is_complete else None

    def _summary(self) -> bytes:
        end = self._file.size - _FOOTER.size
        footer = self._file.read(max(end, 0), _FOOTER.size)
        opcode, _, start, crc, magic = _FOOTER.unpack(footer)
        if (opcode, magic) != (Opcode.FOOTER, self.MAGIC) or not start:
            return b""
        if not 0 <= end - start <= _MAX_SUMMARY_BYTES:
            raise DamageError
        summary = self._file.read(start, end - start)
        if crc and zlib.crc32(footer[:_FOOTER_CHECKED_BYTES], zlib.crc32(summary)) != crc:
            raise DamageError
        return summary

    def _head(self, data: bytes | memoryview, offset: int) -> Head:
        opcode, length = _PREFIX.unpack_from(data, offset)
        fields, end = offset + _PREFIX.size, _PREFIX.size + length
        if opcode == Opcode.MESSAGE:
            if length < _MESSAGE.size:
                raise DamageError
            channel, time_ns = _MESSAGE.unpack_from(data, fields)
            return Head(Kind.MESSAGE, _PREFIX.size + _MESSAGE.size, end, channel, time_ns)
        if opcode == Opcode.CHUNK:
            size, crc, name_bytes = _CHUNK.unpack_from(data, fields)
            name = fields + _CHUNK.size
            (packed_bytes,) = _LENGTH.unpack_from(data, name + name_bytes)
            body = _PREFIX.size + _CHUNK.size + name_bytes + _LENGTH.size
            if body + packed_bytes != end:
                raise DamageError
            codec = str(data[name : name + name_bytes], "ascii")
            return Head(Kind.CHUNK, body, end, packing=Packing(codec, size, crc))
        if opcode == Opcode.MESSAGE_INDEX:
            channel, _ = _MESSAGE_INDEX.unpack_from(data, fields)
            return Head(Kind.CHUNK_INDEX, _PREFIX.size + _MESSAGE_INDEX.size, end, channel)
        return Head(_KINDS[opcode], _PREFIX.size, end)

    def _describe(self, record: bytes | memoryview, contents: Contents) -> None:
        if record[0] == Opcode.SCHEMA:
            schema = records.Schema.read(_fields(record))
            self._schemas[schema.id] = schema
            for channel in self._awaiting_schema.pop(schema.id, []):
                contents.channels[channel.id] = _described(channel, schema)
            return
        channel = records.Channel.read(_fields(record))
        if not channel.schema_id:
            contents.channels[channel.id] = Channel(channel.topic, "no type")
        elif channel.schema_id in self._schemas:
            contents.channels[channel.id] = _described(channel, self._schemas[channel.schema_id])
        else:
            self._awaiting_schema[channel.schema_id].append(channel)

    def _indexed_times_ns(self, body: bytes) -> list[int]:
        return [time_ns for (time_ns,) in struct.iter_unpack("<Q8x", body)]


def _described(channel: records.Channel, schema: records.Schema) -> Channel:
    """`mcap convert` keeps a ROS 1 bag's messages, and its way to name a type: package/Type."""
    if channel.message_encoding not in ("cdr", "ros1"):
        return Channel(channel.topic, f"{schema.name} as {channel.message_encoding}")
    return Channel(
        channel.topic,
        schema.name.replace("/", "/msg/") if schema.name.count("/") == 1 else schema.name,
        schema.data.decode(errors="replace"),
        is_ros1=channel.message_encoding == "ros1",
    )


def _fields(record: bytes | memoryview) -> ReadDataStream:
    return ReadDataStream(BytesIO(record[_PREFIX.size :]))
