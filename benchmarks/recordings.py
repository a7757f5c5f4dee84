"""One moving texture in each container, for timing the readers."""

import os
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from wat3r_core.frames import NS_PER_S

BAGS = ("mcap", "sqlite", "ros1")
ENCODINGS = ("rgb8", "bgr8", "jpeg")
IMAGE_TOPIC = "/camera/image"

# Not the renderer's, whose import of torch would swamp the memory that is measured.
_TYPES = get_typestore(Stores.ROS2_HUMBLE)
_WIDTH, _HEIGHT = 640, 480
_RATE_HZ = 10
_START_NS = 1_700_000_000 * NS_PER_S
_DISTINCT_PICTURES = 50
# Other topics' messages for each image, which a reader has to pass over.
_OTHERS = 10
_KEPT_OF_A_CUT_FILE = 0.9


def write_recording(folder: Path, container: str, encoding: str, count: int) -> Path:
    """`container` is video, folder, or one of `BAGS`, which may follow "cut" or "zstd"."""
    if container == "video":
        return _write_video(folder / "dive.mp4", count)
    if container == "folder":
        files = [cv2.imencode(f".{encoding}", picture)[1] for picture in _pictures()]
        for index, data in enumerate(islice(cycle(files), count)):
            data.tofile(folder / f"{index:06}.{encoding}")
        return folder
    state, _, kind = container.rpartition(" ")
    path = _write_bag(folder, kind, state == "zstd", _rows(encoding, count))
    if state == "cut":
        file = max(folder.rglob("*.*"), key=lambda file: file.stat().st_size)
        os.truncate(file, int(_KEPT_OF_A_CUT_FILE * file.stat().st_size))
        (folder / "dive/metadata.yaml").unlink(missing_ok=True)
    return path


def _pictures() -> list[np.ndarray]:
    noise = np.random.default_rng(0).normal(size=(_HEIGHT, _WIDTH + 4 * _DISTINCT_PICTURES, 1))
    grain = cv2.GaussianBlur(noise, (0, 0), 2)[..., None]
    ground = np.clip((1 + 2 * grain) * (130, 120, 60), 0, 255).astype(np.uint8)
    return [ground[:, 4 * n : 4 * n + _WIDTH].copy() for n in range(_DISTINCT_PICTURES)]


def _rows(encoding: str, count: int) -> Iterator[tuple[str, int, Any]]:
    kind, layout = "sensor_msgs/msg/CompressedImage", dict[str, Any](format=encoding)
    if encoding == "jpeg":
        contents = [cv2.imencode(".jpg", picture)[1] for picture in _pictures()]
    else:
        kind, contents = "sensor_msgs/msg/Image", _pictures()
        layout = {"height": _HEIGHT, "width": _WIDTH, "step": 3 * _WIDTH}
        layout |= {"encoding": encoding, "is_bigendian": 0}
    make: dict[str, Any] = _TYPES.types
    other = make["std_msgs/msg/String"](300 * "x")
    for index, content in enumerate(islice(cycle(contents), count)):
        stamp_ns = _START_NS + index * NS_PER_S // _RATE_HZ
        stamp = make["builtin_interfaces/msg/Time"](*divmod(stamp_ns, NS_PER_S))
        head = make["std_msgs/msg/Header"](stamp, "camera")
        yield IMAGE_TOPIC, stamp_ns, make[kind](header=head, data=content.ravel(), **layout)
        for step in range(_OTHERS):
            yield "/other", stamp_ns + 1 + step, other


def _write_bag(
    folder: Path, kind: str, is_packed: bool, rows: Iterator[tuple[str, int, Any]]
) -> Path:
    writer: Any
    if kind == "ros1":
        writer, types = rosbag1.Writer(folder / "dive.bag"), get_typestore(Stores.ROS1_NOETIC)
    else:
        storage = rosbag2.StoragePlugin.MCAP if kind == "mcap" else rosbag2.StoragePlugin.SQLITE3
        writer, types = rosbag2.Writer(folder / "dive", version=8, storage_plugin=storage), _TYPES
        if is_packed:
            writer.set_compression(rosbag2.CompressionMode.FILE, rosbag2.CompressionFormat.ZSTD)
    with writer:
        connections = {}
        for topic, stamp_ns, content in rows:
            name = content.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, name, typestore=types)
            data = _TYPES.serialize_cdr(content, name)
            data = _TYPES.cdr_to_ros1(data, name) if kind == "ros1" else data
            writer.write(connections[topic], stamp_ns, data)
    return Path(writer.path)


def _write_video(path: Path, count: int) -> Path:
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", _RATE_HZ, {"preset": "veryfast"})
        stream.codec_context.width, stream.codec_context.height = _WIDTH, _HEIGHT
        for picture in islice(cycle(_pictures()), count):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "bgr24")))
        container.mux(stream.encode())
    return path
