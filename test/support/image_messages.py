"""Camera messages as rosbags builds them, and bags of them."""

from dataclasses import replace

import cv2
import numpy as np
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

TYPES = get_typestore(Stores.ROS2_HUMBLE)
K = (100.0, 0, 31.5, 0, 100.0, 23.5, 0, 0, 1)
# FFmpeg's number for each colour matrix, and its weights of red and blue.
MATRICES = {"bt601": (6, 0.299, 0.114), "bt709": (1, 0.2126, 0.0722), "bt2020": (9, 0.2627, 0.0593)}
_FAMILIES = ("rgb", "bgr", "rgba", "bgra", "mono")
_MOSAICS = ("bayer_rggb", "bayer_bggr", "bayer_gbrg", "bayer_grbg")
RAW_ENCODINGS = (
    *(f"{name}{bits}" for name in _FAMILIES + _MOSAICS for bits in (8, 16)),
    *(f"{bits}UC{channels}" for bits in (8, 16) for channels in (1, 3, 4)),
    *("yuv422", "uyvy", "yuv422_yuy2", "yuyv", "nv12", "nv21", "nv24"),
)


def picture(width=64, height=48):
    """A smooth RGB image whose channels and corners all differ."""
    x, y = np.meshgrid(np.linspace(0, 1, width), np.linspace(0, 1, height))
    return np.stack([160 + 90 * x, 40 + 100 * y, 20 + 30 * x * y], axis=-1).astype(np.uint8)


def mosaic(rgb, pattern):
    """What a sensor with a Bayer `pattern`, such as "rggb", records."""
    samples = np.empty(rgb.shape[:2], np.uint8)
    for index, colour in enumerate(pattern):
        cell = slice(index // 2, None, 2), slice(index % 2, None, 2)
        samples[cell] = rgb[..., "rgb".index(colour)][cell]
    return samples


def yuv(rgb, matrix="bt601", full_range=False):
    """Planes (3, H, W) uint8, by the standards' formulas."""
    _, red, blue = MATRICES[matrix]
    y = rgb @ np.array([red, 1 - red - blue, blue])
    u, v = (rgb[..., 2] - y) / (2 - 2 * blue), (rgb[..., 0] - y) / (2 - 2 * red)
    if not full_range:
        y, u, v = 16 + y * 219 / 255, u * 224 / 255, v * 224 / 255
    return np.stack([y, u + 128, v + 128]).round().clip(0, 255).astype(np.uint8)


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


def raw(rgb, encoding, stamp_ns=0, padding=0):
    """A picture as an Image in any of `RAW_ENCODINGS`. 16-bit samples hold 12 bits."""
    if encoding.startswith("nv"):
        return _planar(rgb, encoding, stamp_ns, padding)
    if encoding.startswith(("yu", "uy")):
        y, u, v = yuv(rgb)
        pairs = [y, np.stack([u[:, ::2], v[:, ::2]], axis=-1).reshape(y.shape)]
        samples = np.dstack(pairs if "yuy" in encoding else pairs[::-1])
    elif encoding.startswith("bayer"):
        samples = mosaic(rgb, encoding[6:10])
    elif encoding.startswith("mono") or encoding.endswith("C1"):
        samples = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    else:
        samples = rgb if encoding.startswith("rgb") else rgb[..., ::-1]
        if "a" in encoding or encoding.endswith("C4"):
            samples = np.dstack([samples, np.full_like(rgb[..., 0], 255)])
    if "16" in encoding:
        samples = samples.astype(np.uint16) << 4 | samples >> 4
    return image(samples, encoding, stamp_ns, padding)


def _planar(rgb, encoding, stamp_ns, padding):
    y, *colour = yuv(rgb)
    stride = 1 if encoding == "nv24" else 2
    pairs = np.dstack(colour[::-1] if encoding == "nv21" else colour)[::stride, ::stride]
    first = image(y, encoding, stamp_ns, padding)
    second = image(pairs, padding=2 * padding // stride)
    return replace(first, data=np.concatenate([first.data, second.data]))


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
