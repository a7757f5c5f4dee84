"""Camera messages as rosbags builds them, and bags of them."""

import cv2
import numpy as np
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

TYPES = get_typestore(Stores.ROS2_HUMBLE)
K = (100.0, 0, 31.5, 0, 100.0, 23.5, 0, 0, 1)


def picture(width=64, height=48):
    """A smooth RGB image whose channels and corners all differ."""
    x, y = np.meshgrid(np.linspace(0, 1, width), np.linspace(0, 1, height))
    return np.stack([160 + 90 * x, 40 + 100 * y, 20 + 30 * x * y], axis=-1).astype(np.uint8)


def encoded(rgb, suffix=".png"):
    return cv2.imencode(suffix, rgb[..., ::-1] if rgb.ndim == 3 else rgb)[1].tobytes()


def difference(first, second):
    return np.abs(first.astype(float) - second).mean()


def header(stamp_ns=0):
    stamp = TYPES.types["builtin_interfaces/msg/Time"](*divmod(stamp_ns, 10**9))
    return TYPES.types["std_msgs/msg/Header"](stamp, "camera")


def image(samples, encoding="rgb8", stamp_ns=0, padding=0):
    height, width = samples.shape[:2]
    rows = np.frombuffer(samples.tobytes(), np.uint8).reshape(height, -1)
    rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=255)
    big_endian = int(samples.dtype.byteorder == ">")
    return TYPES.types["sensor_msgs/msg/Image"](
        header(stamp_ns), height, width, encoding, big_endian, rows.shape[1], rows.ravel()
    )


def compressed(data, label="jpeg", stamp_ns=0):
    kind = TYPES.types["sensor_msgs/msg/CompressedImage"]
    return kind(header(stamp_ns), label, np.frombuffer(data, np.uint8))


def camera_info(k=K, model="plumb_bob", d=(0,) * 5, size=(64, 48), binning=0, roi=(0, 0, 0, 0)):
    """`roi` is x, y, height, width. P has half the focal length of K."""
    k = np.array(k, float)
    p = (k.reshape(3, 3) * (0.5, 0.5, 1)) @ np.eye(3, 4)
    region = TYPES.types["sensor_msgs/msg/RegionOfInterest"](*roi, False)
    lens = (model, np.array(d, float), k, np.eye(3).ravel(), p.ravel())
    kind = TYPES.types["sensor_msgs/msg/CameraInfo"]
    return kind(header(), size[1], size[0], *lens, binning, binning, region)


def record(path, rows, storage=StoragePlugin.MCAP):
    """A ROS 2 bag of (topic, record time, message) rows."""
    with Writer(path, version=8, storage_plugin=storage) as writer:
        connections = {}
        for topic, record_ns, message in rows:
            kind = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=TYPES)
            writer.write(connections[topic], record_ns, TYPES.serialize_cdr(message, kind))
    return path
