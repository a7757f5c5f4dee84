"""A ROS 1 bag, in the format 2.0 of https://wiki.ros.org/Bags/Format/2.0."""

import re
import struct
from collections import Counter

from rosbags.rosbag1.reader import RecordType, normalize
from rosbags.typesys.msg import normalize_msgtype

from wat3r_core.errors import InputError
from wat3r_core.frames import NS_PER_S
from wat3r_core.readers.containers.chunked import (
    HEAD_BYTES,
    ChunkedStore,
    Head,
    Kind,
    Packing,
)
from wat3r_core.readers.containers.store import Channel, Contents, DamageError

_UINT32 = struct.Struct("<I")
_PAIR = struct.Struct("<II")
# The head of a message, most of which is always the same: as C++ orders it, and as Python does.
_OP, _CONN, _TIME = b"\4\0\0\0op=\2", b"\x09\0\0\0conn=", b"\x0d\0\0\0time="
_LENGTH = b"\x26\0\0\0"
_USUAL_HEADS = (
    (struct.Struct("<13sI17s3I"), _LENGTH + _CONN, _OP + _TIME),
    (struct.Struct("<21sI9s3I"), _LENGTH + _OP + _CONN, _TIME),
)
# The index of a terabyte in chunks of the usual size.
_MAX_INDEX_BYTES = 256 << 20
_KINDS = {
    RecordType.BAGHEADER: Kind.OTHER,
    RecordType.CONNECTION: Kind.DESCRIPTION,
    RecordType.CHUNK_INFO: Kind.OTHER,
}

Fields = dict[bytes, bytes]


class Ros1Store(ChunkedStore):
    MAGIC = b"#ROSBAG V2.0\n"
    # The length of a chunk's header, and its first field. Writers differ in the fields' order.
    RESUMPTION = re.compile(rb"[\x28\x29]\0{3}.\0{3}(op=\x05|compression=|size=)", re.DOTALL)

    def _is_closed(self) -> bool:
        """Only a sound index shows that, and then nothing is scanned."""
        return False

    def _from_index(self) -> Contents | None:
        header, _, _ = _record(self._file.read(len(self.MAGIC), HEAD_BYTES), 0)
        if header.get(b"encryptor", b"") not in (b"", b"rosbag/NoEncryptor"):
            raise InputError("The bag is encrypted. Run `rosbag decrypt` on a copy.")
        start = _number(header[b"index_pos"])
        if not (start and 0 <= self._file.size - start <= _MAX_INDEX_BYTES):
            return None
        index = memoryview(self._file.read(start, self._file.size - start))
        contents, offset, chunks = Contents(), 0, 0
        while offset < len(index):
            fields, body, end = _record(index, offset)
            if offset + end > len(index):
                return None
            if _number(fields[b"op"]) == RecordType.CONNECTION:
                self._describe(index[offset : offset + end], contents)
            else:
                counts = Counter(dict(_PAIR.iter_unpack(index[offset + body : offset + end])))
                times_ns = _time_ns(fields[b"start_time"]), _time_ns(fields[b"end_time"])
                position, chunks = _number(fields[b"chunk_pos"]), chunks + 1
                if not all(counts.values()) or len(counts) != _number(fields[b"count"]):
                    return None
                if counts:
                    contents.counts.update(counts)
                    contents.add_block(*times_ns, position, position, counts.keys())
            offset += end
        is_complete = (
            chunks == _number(header[b"chunk_count"])
            and contents.counts.keys() <= contents.channels.keys()
        )
        return contents if is_complete else None

    def _head(self, data: bytes | memoryview, offset: int) -> Head:
        for layout, usual_before, usual_between in _USUAL_HEADS:
            before, channel, between, s, ns, size = layout.unpack_from(data, offset)
            if before == usual_before and between == usual_between:
                end = layout.size + size
                return Head(Kind.MESSAGE, layout.size, end, channel, s * NS_PER_S + ns)
        fields, body, end = _record(data, offset)
        opcode = _number(fields[b"op"])
        if opcode == RecordType.MSGDATA:
            return Head(
                Kind.MESSAGE, body, end, _number(fields[b"conn"]), _time_ns(fields[b"time"])
            )
        if opcode == RecordType.IDXDATA:
            return Head(Kind.CHUNK_INDEX, body, end, _number(fields[b"conn"]))
        if opcode == RecordType.CHUNK:
            codec = fields[b"compression"].decode()
            packing = Packing("" if codec == "none" else codec, _number(fields[b"size"]))
            # The recorder fills in a chunk's sizes last. Until then, it runs past the file's end.
            return Head(Kind.CHUNK, body, end if end > body else self._file.size, packing=packing)
        return Head(_KINDS[RecordType(opcode)], body, end)

    def _describe(self, record: bytes | memoryview, contents: Contents) -> None:
        header, body, end = _record(record, 0)
        connection = _fields(bytes(record[body:end]))
        contents.channels[_number(header[b"conn"])] = Channel(
            normalize(header[b"topic"].decode() or "/"),
            normalize_msgtype(connection[b"type"].decode()),
            connection[b"message_definition"].decode(errors="replace"),
            is_ros1=True,
        )

    def _indexed_times_ns(self, body: bytes) -> list[int]:
        return [s * NS_PER_S + ns for s, ns in struct.iter_unpack("<II4x", body)]


def _record(data: bytes | memoryview, offset: int) -> tuple[Fields, int, int]:
    """A record's header, and where its body begins and ends, counted from `offset`."""
    (header_bytes,) = _UINT32.unpack_from(data, offset)
    header, body = offset + _UINT32.size, header_bytes + 2 * _UINT32.size
    (body_bytes,) = _UINT32.unpack_from(data, header + header_bytes)
    return _fields(bytes(data[header : header + header_bytes])), body, body + body_bytes


def _fields(header: bytes) -> Fields:
    fields, offset = {}, 0
    while offset < len(header):
        start = offset + _UINT32.size
        offset = start + _UINT32.unpack_from(header, offset)[0]
        name, equals, value = header[start:offset].partition(b"=")
        if not equals or offset > len(header):
            raise DamageError
        fields[name] = value
    return fields


def _number(value: bytes) -> int:
    return int.from_bytes(value, "little")


def _time_ns(value: bytes) -> int:
    seconds, nanoseconds = _PAIR.unpack(value)
    return int(seconds * NS_PER_S + nanoseconds)
