"""Frames to a ROS 2 bag, as a camera driver would have recorded them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Final

import cv2
import numpy as np
from rosbags.rosbag2 import StoragePlugin, Writer, WriterError
from rosbags.typesys import Stores, get_typestore

from wat3r_core.camera import Camera
from wat3r_core.errors import InputError
from wat3r_core.frames import NS_PER_S, Frame

IMAGE_TOPIC = "/camera/image_raw"
CAMERA_INFO_TOPIC = "/camera/camera_info"
FRAME_ID = "camera_optical"

# Version 9 writes QoS profiles in a form that Humble cannot parse. Jazzy reads both.
_BAG_VERSION: Final = 8
_JPEG_QUALITY = 95
_TYPES = get_typestore(Stores.ROS2_HUMBLE)


def write_bag(
    path: Path | str, frames: Iterable[Frame], camera: Camera, *, jpeg: bool = False
) -> None:
    """Stream `frames` into a new MCAP bag, each with the CameraInfo of a pinhole `camera`."""
    if camera.radial:
        raise ValueError("CameraInfo has no division model: give undistorted frames.")
    topic, kind, to_message = (
        (f"{IMAGE_TOPIC}/compressed", "CompressedImage", _compressed_image)
        if jpeg
        else (IMAGE_TOPIC, "Image", _raw_image)
    )
    try:
        with Writer(path, version=_BAG_VERSION, storage_plugin=StoragePlugin.MCAP) as writer:
            connections = [
                writer.add_connection(name, f"sensor_msgs/msg/{type_name}", typestore=_TYPES)
                for name, type_name in ((CAMERA_INFO_TOPIC, "CameraInfo"), (topic, kind))
            ]
            for frame in frames:
                header = _header(frame.stamp_ns)
                messages = _camera_info(header, camera), to_message(header, frame.rgb)
                for connection, message in zip(connections, messages, strict=True):
                    data = _TYPES.serialize_cdr(message, connection.msgtype)
                    writer.write(connection, frame.stamp_ns, data)
    except (WriterError, OSError) as error:
        raise InputError(f"Cannot write the bag {path}: {error}") from error


def _message(name: str, **fields: Any) -> Any:
    return _TYPES.types[name](**fields)


def _header(stamp_ns: int) -> Any:
    sec, nanosec = divmod(stamp_ns, NS_PER_S)
    stamp = _message("builtin_interfaces/msg/Time", sec=sec, nanosec=nanosec)
    return _message("std_msgs/msg/Header", stamp=stamp, frame_id=FRAME_ID)


def _raw_image(header: Any, rgb: np.ndarray) -> Any:
    height, width, _ = rgb.shape
    return _message(
        "sensor_msgs/msg/Image",
        header=header,
        height=height,
        width=width,
        encoding="rgb8",
        is_bigendian=0,
        step=3 * width,
        data=rgb.ravel(),
    )


def _compressed_image(header: Any, rgb: np.ndarray) -> Any:
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    _, data = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])
    return _message(
        "sensor_msgs/msg/CompressedImage",
        header=header,
        format="rgb8; jpeg compressed bgr8",
        data=data.ravel(),
    )


def _camera_info(header: Any, camera: Camera) -> Any:
    whole_image = _message(
        "sensor_msgs/msg/RegionOfInterest",
        x_offset=0,
        y_offset=0,
        height=0,
        width=0,
        do_rectify=False,
    )
    return _message(
        "sensor_msgs/msg/CameraInfo",
        header=header,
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
