"""One list of (topic, record time, message) rows, stored as each kind of recorder stores it."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import zstandard
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from support.image_messages import camera_info, image

from wat3r_core.readers.recording import open_recording
from wat3r_core.readers.video_messages import DEFINITIONS

START_NS = 1_700_000_000 * 10**9
PERIOD_NS = 10**8
ROS2 = get_typestore(Stores.ROS2_HUMBLE)
ROS1 = get_typestore(Stores.ROS1_NOETIC)
ROS1.register(
    get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage")
)
for store in (ROS1, ROS2):
    for name, fields in DEFINITIONS.items():
        store.register(get_types_from_msg(fields, name))

# A container is a file's suffix, then how its content is compressed.
CONTAINERS = (
    "mcap",
    "mcap zstd",
    "mcap lz4",
    "mcap unchunked",
    "mcap messages",
    "mcap.zstd",
    "db3",
    "db3 messages",
    "db3.zstd",
    "bag",
    "bag bz2",
    "bag lz4",
)


def noise(index, width=64, height=48):
    """A picture that is unlike any other, and has no zero in it."""
    return np.random.default_rng(index).integers(1, 256, (height, width, 3), np.uint8)


def stamp(index):
    return START_NS + index * PERIOD_NS


def dive(count, width=64, height=48):
    """One CameraInfo, then pictures at 10 Hz."""
    images = (image(noise(n, width, height), stamp_ns=stamp(n)) for n in range(count))
    rows = [("/cam/image", stamp(n), message) for n, message in enumerate(images)]
    return [("/cam/camera_info", START_NS, camera_info()), *rows]


def read(paths, **options):
    with open_recording(paths, **options) as recording:
        return list(recording.frames()), recording


def indices(frames):
    """Which of a `dive`'s pictures these are. Each must be exact."""
    found = [(frame.stamp_ns - START_NS) // PERIOD_NS for frame in frames]
    for index, frame in zip(found, frames, strict=True):
        assert frame.stamp_ns == stamp(index)
        assert np.array_equal(frame.rgb, noise(index, *frame.rgb.shape[1::-1]))
    return found


def snapshot(folder):
    """Equal only while nothing in the folder is touched."""
    files = {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in folder.iterdir()}
    return files, folder.stat().st_mtime_ns


def write_part(stem, rows, container="mcap", chunk_bytes=30_000, types=ROS2):
    """One file, named `stem` and the container's suffix."""
    suffix, _, packing = container.partition(" ")
    plain = stem.with_name(f"{stem.name}.{suffix.removesuffix('.zstd')}")
    plain.parent.mkdir(parents=True, exist_ok=True)
    writer = {".mcap": _write_mcap, ".db3": _write_sqlite, ".bag": _write_ros1}[plain.suffix]
    writer(plain, rows, packing, chunk_bytes, types)
    if not suffix.endswith(".zstd"):
        return plain
    packed = plain.with_name(f"{plain.name}.zstd")
    with plain.open("rb") as source, packed.open("wb") as target:
        zstandard.ZstdCompressor(level=1).copy_stream(source, target)
    plain.unlink()
    return packed


def write_split(folder, rows, container="mcap", per_part=5, metadata=True):
    """A folder of numbered parts. Returns them."""
    parts = [
        write_part(folder / f"dive_{number}", rows[start : start + per_part], container)
        for number, start in enumerate(range(0, len(rows), per_part))
    ]
    if metadata and not container.startswith("bag"):
        _write_metadata(folder, parts, rows)
    return parts


def _write_metadata(folder, parts, rows):
    keys = [(topic, message.__msgtype__) for topic, _, message in rows]
    times_ns = [record_ns for _, record_ns, _ in rows]
    topics = "".join(
        f"    - {{topic_metadata: {{name: {name}, type: {kind}}}, "
        f"message_count: {keys.count((name, kind))}}}\n"
        for name, kind in dict.fromkeys(keys)
    )
    (folder / "metadata.yaml").write_text(
        "rosbag2_bagfile_information:\n"
        f"  relative_file_paths: [{', '.join(part.name for part in parts)}]\n"
        f"  starting_time: {{nanoseconds_since_epoch: {min(times_ns)}}}\n"
        f"  duration: {{nanoseconds: {max(times_ns) - min(times_ns)}}}\n"
        f"  message_count: {len(rows)}\n"
        f"  topics_with_message_count:\n{topics}"
    )


def _serialised(message, packing, types):
    data = bytes(types.serialize_cdr(message, message.__msgtype__))
    return zstandard.compress(data) if packing == "messages" else data


def _write_mcap(path, rows, packing, chunk_bytes, types):
    compression = getattr(CompressionType, packing.upper(), CompressionType.NONE)
    with path.open("wb") as file:
        writer = McapWriter(file, chunk_bytes, compression, use_chunking=packing != "unchunked")
        writer.start("ros2")
        channels = {}
        for topic, record_ns, message in rows:
            if topic not in channels:
                text, _ = types.generate_msgdef(message.__msgtype__, ros_version=2)
                schema = writer.register_schema(message.__msgtype__, "ros2msg", text.encode())
                channels[topic] = writer.register_channel(topic, "cdr", schema)
            data = _serialised(message, packing, types)
            writer.add_message(channels[topic], record_ns, data, record_ns)
        writer.finish()


def _write_sqlite(path, rows, packing, _, types):
    with tempfile.TemporaryDirectory() as scratch:
        with rosbag2.Writer(Path(scratch, "dive"), version=8) as writer:
            connections = {}
            for topic, record_ns, message in rows:
                if topic not in connections:
                    kind = message.__msgtype__
                    connections[topic] = writer.add_connection(topic, kind, typestore=types)
                writer.write(connections[topic], record_ns, _serialised(message, packing, types))
        shutil.move(Path(scratch, "dive", "dive.db3"), path)


def _write_ros1(path, rows, packing, chunk_bytes, types):
    writer = rosbag1.Writer(path)
    writer.chunk_threshold = chunk_bytes
    if packing:
        writer.set_compression(writer.CompressionFormat[packing.upper()])
    with writer:
        connections = {}
        for topic, record_ns, message in rows:
            kind = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=ROS1)
            data = types.cdr_to_ros1(types.serialize_cdr(message, kind), kind)
            writer.write(connections[topic], record_ns, data)
