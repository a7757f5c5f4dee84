"""Frames and instruments to a ROS 2 bag, as their drivers would have recorded them."""

import heapq
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, Final

import cv2
import numpy as np
from rosbags.interfaces import (
    Connection,
    Qos,
    QosDurability,
    QosHistory,
    QosLiveliness,
    QosReliability,
    QosTime,
)
from rosbags.rosbag2 import StoragePlugin, Writer, WriterError

from wat3r_core.camera import Camera
from wat3r_core.errors import InputError
from wat3r_core.frames import Frame
from wat3r_core.render.instruments import RAW_KINDS, Instruments
from wat3r_core.render.messages import (
    CAMERA_FRAME,
    STATIC_TF_TOPIC,
    TYPES,
    Record,
    header,
    instrument_records,
    message,
)

IMAGE_TOPIC = "/camera/image_raw"
CAMERA_INFO_TOPIC = "/camera/camera_info"

# Version 9 writes QoS profiles in a form that Humble cannot parse. Jazzy reads both.
_BAG_VERSION: Final = 8
_JPEG_QUALITY = 95
_LATCHED = Qos(
    history=QosHistory.KEEP_LAST,
    depth=1,
    reliability=QosReliability.RELIABLE,
    durability=QosDurability.TRANSIENT_LOCAL,
    deadline=QosTime(0, 0),
    lifespan=QosTime(0, 0),
    liveliness=QosLiveliness.AUTOMATIC,
    liveliness_lease_duration=QosTime(0, 0),
    avoid_ros_namespace_conventions=False,
)


def write_bag(
    path: Path | str,
    frames: Iterable[Frame],
    camera: Camera,
    *,
    jpeg: bool = False,
    instruments: Instruments | None = None,
    kinds: Collection[str] = RAW_KINDS,
) -> None:
    """Stream `frames` into a new MCAP bag, each with the CameraInfo of a pinhole `camera`.

    `instruments` adds the readings of the `kinds` of sensor, and all mounts on /tf_static.
    """
    if camera.radial:
        raise ValueError("CameraInfo has no division model: give undistorted frames.")
    readings = list(instrument_records(instruments, kinds)) if instruments else []
    images = _camera_records(frames, camera, jpeg)
    try:
        with Writer(path, version=_BAG_VERSION, storage_plugin=StoragePlugin.MCAP) as writer:
            connections: dict[str, Connection] = {}
            for record in heapq.merge(readings, images, key=lambda record: record.stamp_ns):
                topic, kind = record.topic, record.message.__msgtype__
                if topic not in connections:
                    profiles = [_LATCHED] if topic == STATIC_TF_TOPIC else []
                    connections[topic] = writer.add_connection(
                        topic, kind, typestore=TYPES, offered_qos_profiles=profiles
                    )
                data = TYPES.serialize_cdr(record.message, kind)
                writer.write(connections[topic], record.stamp_ns, data)
    except (WriterError, OSError) as error:
        raise InputError(f"Cannot write the bag {path}: {error}") from error


def _camera_records(frames: Iterable[Frame], camera: Camera, jpeg: bool) -> Iterator[Record]:
    topic, to_message = (
        (f"{IMAGE_TOPIC}/compressed", _compressed_image) if jpeg else (IMAGE_TOPIC, _raw_image)
    )
    for frame in frames:
        head = header(frame.stamp_ns, CAMERA_FRAME)
        yield Record(frame.stamp_ns, CAMERA_INFO_TOPIC, _camera_info(head, camera))
        yield Record(frame.stamp_ns, topic, to_message(head, frame.rgb))


def _raw_image(head: Any, rgb: np.ndarray) -> Any:
    height, width, _ = rgb.shape
    return message(
        "sensor_msgs/msg/Image",
        header=head,
        height=height,
        width=width,
        encoding="rgb8",
        is_bigendian=0,
        step=3 * width,
        data=rgb.ravel(),
    )


def _compressed_image(head: Any, rgb: np.ndarray) -> Any:
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    _, data = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])
    return message(
        "sensor_msgs/msg/CompressedImage",
        header=head,
        format="rgb8; jpeg compressed bgr8",
        data=data.ravel(),
    )


def _camera_info(head: Any, camera: Camera) -> Any:
    whole_image = message(
        "sensor_msgs/msg/RegionOfInterest",
        x_offset=0,
        y_offset=0,
        height=0,
        width=0,
        do_rectify=False,
    )
    return message(
        "sensor_msgs/msg/CameraInfo",
        header=head,
        height=camera.height,
        width=camera.width,
        distortion_model="plumb_bob",
        d=np.zeros(5),
        k=camera.matrix.ravel(),
        r=np.eye(3).ravel(),
        p=(camera.matrix @ np.eye(3, 4)).ravel(),
        binning_x=0,
        binning_y=0,
        roi=whole_image,
    )
