import bz2
import struct
import tracemalloc

import lz4.frame
import pytest
import zstandard
from mcap.writer import IndexType, Writer
from support.bags import ROS1, ROS2, dive, indices, read, write_part

from wat3r_core.errors import InputError
from wat3r_core.readers.bag_file import open_bag
from wat3r_core.readers.containers import chunked, compression
from wat3r_core.readers.containers.store import DamageError
from wat3r_core.readers.recording import Span


@pytest.fixture
def unpackings(monkeypatch):
    calls = []
    monkeypatch.setattr(
        chunked, "unpack", lambda *args: calls.append(args[0]) or compression.unpack(*args)
    )
    return calls


def field(name, content, value):
    """`content` with the last header field of that name overwritten."""
    start = content.rindex(name + b"=") + len(name) + 1
    return content[:start] + value + content[start + len(value) :]


@pytest.mark.parametrize("packing", ["", " lz4", " bz2"])
def test_a_ros1_bag_as_a_killed_recorder_leaves_it(tmp_path, packing):
    """The header points at no index, and the last chunk's sizes are still zero."""
    content = write_part(tmp_path / "dive", dive(10), f"bag{packing}").read_bytes()
    chunk = content.rindex(b"op=\x05")
    content = field(b"index_pos", content[: content.index(b"op=\x04", chunk) - 8], bytes(8))
    (active := tmp_path / "killed.bag.active").write_bytes(field(b"size", content, bytes(8)))
    frames, recording = read(active)
    assert (found := indices(frames)) == list(range(len(found))) and len(found) >= 9
    assert "power loss" in recording.warnings[0]


@pytest.mark.parametrize(
    "options",
    [
        {"index_types": IndexType.NONE},
        {"index_types": IndexType.CHUNK},
        {"use_statistics": False},
        {"repeat_channels": False, "repeat_schemas": False},
    ],
)
def test_an_mcap_may_leave_out_parts_of_its_summary(tmp_path, options):
    with (tmp_path / "dive.mcap").open("wb") as file:
        writer = Writer(file, 20_000, **options)
        writer.start("ros2")
        schema = writer.register_schema("sensor_msgs/msg/Image", "ros2msg", b"")
        channel = writer.register_channel("/image", "cdr", schema)
        for _, ns, message in dive(9)[1:]:
            writer.add_message(channel, ns, ROS2.serialize_cdr(message, message.__msgtype__), ns)
        writer.finish()
    frames, recording = read(tmp_path / "dive.mcap")
    assert (indices(frames), recording.warnings) == (list(range(9)), [])


@pytest.mark.parametrize("encoding", ["ros1", "cdr"])
def test_an_mcap_may_hold_ros1_messages_or_name_types_as_ros1_does(tmp_path, encoding):
    types, version = (ROS1, 1) if encoding == "ros1" else (ROS2, 2)
    with (tmp_path / "dive.mcap").open("wb") as file:
        writer, channels = Writer(file), {}
        writer.start(f"ros{version}")
        for topic, ns, message in dive(4):
            kind = message.__msgtype__
            if topic not in channels:
                text = types.generate_msgdef(kind, ros_version=version)[0].encode()
                schema = writer.register_schema(kind.replace("/msg", ""), f"ros{version}msg", text)
                channels[topic] = writer.register_channel(topic, encoding, schema)
            data = ROS2.serialize_cdr(message, kind)
            data = ROS2.cdr_to_ros1(data, kind) if encoding == "ros1" else data
            writer.add_message(channels[topic], ns, data, ns)
        writer.finish()
    frames, recording = read(tmp_path / "dive.mcap")
    assert (indices(frames), recording.warnings) == (list(range(4)), [])
    assert recording.calibration.fx == 100


@pytest.mark.parametrize("channel_at", [5, 12])
def test_a_cut_mcap_keeps_a_topic_that_is_described_chunks_before_it_begins(tmp_path, channel_at):
    with (path := tmp_path / "dive.mcap").open("wb") as file:
        writer = Writer(file, 20_000)
        writer.start("ros2")
        log = writer.register_channel("/log", "json", 0)
        for index, (_, ns, message) in enumerate(dive(30)[1:]):
            writer.add_message(log, ns, bytes(9000), ns)
            if index == 5:
                schema = writer.register_schema("sensor_msgs/msg/Image", "ros2msg", b"")
            if index == channel_at:
                camera = writer.register_channel("/image", "cdr", schema)
            if index >= 12:
                writer.add_message(camera, ns, ROS2.serialize_cdr(message, message.__msgtype__), ns)
    frames, recording = read(path)
    assert indices(frames)[:16] == list(range(12, 28))
    assert len(recording.warnings) == 1 and "power loss" in recording.warnings[0]


def test_a_cut_does_not_hide_that_a_topic_is_lost(tmp_path):
    with (path := tmp_path / "dive.mcap").open("wb") as file:
        writer = Writer(file, 1)
        writer.start("ros2")
        for channel in (writer.register_channel("/log", "json", 0), 77):
            writer.add_message(channel, 1, b"{}", 1)
    with open_bag(path) as bag:
        cut, lost = bag.losses
    assert "power loss" in cut and "Messages are lost" in lost


@pytest.mark.parametrize("container", ["mcap zstd", "bag lz4"])
def test_opening_and_seeking_unpack_few_chunks_even_of_a_cut_file(tmp_path, container, unpackings):
    file = write_part(tmp_path / "dive", dive(400, 8, 6), container, chunk_bytes=800)
    for is_cut in (False, True):
        if is_cut:
            file.write_bytes(file.read_bytes()[: file.stat().st_size * 3 // 4])
        unpackings.clear()
        with open_bag(file) as bag:
            assert bag.topics[1].count > 300 and len(unpackings) <= (3 if is_cut else 0)
        assert indices(read(file, span=Span(25, 25.2))[0]) == [250, 251]
        assert len(unpackings) < 45


@pytest.mark.parametrize(
    ("codec", "pack"),
    [("zstd", zstandard.compress), ("lz4", lz4.frame.compress), ("bz2", bz2.compress)],
)
def test_memory_goes_by_the_smaller_of_a_length_and_the_content(codec, pack):
    bomb, small = pack(bytes(32 << 20)), pack(b"small")
    tracemalloc.start()
    with pytest.raises(DamageError):
        compression.unpack(codec, bomb, 1000)
    assert compression.unpack(codec, small, 1 << 30) == b"small"
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 24 << 20


def test_a_chunk_or_message_past_the_limit_is_refused_unread(tmp_path, unpackings):
    file = write_part(tmp_path / "dive", dive(1), "mcap zstd")
    content = bytearray(file.read_bytes())
    struct.pack_into("<Q", content, content.index(b"zstd") - 16, 5 << 30)
    file.write_bytes(content)
    with pytest.raises(InputError, match="over the limit of 1024 MiB"):
        read(file)
    assert not unpackings
    with pytest.raises(DamageError, match="over the limit"):
        compression.unpack_message(compression.ZSTD_MAGIC + b"\xe0" + struct.pack("<Q", 5 << 30))


def test_a_full_disk_is_refused_with_the_way_out(tmp_path, monkeypatch):
    monkeypatch.setattr(compression, "_SPARE_DISK_BYTES", 1 << 60)
    with pytest.raises(InputError, match="TMPDIR"):
        read(write_part(tmp_path / "dive", dive(1), "db3.zstd"))
