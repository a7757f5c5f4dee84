"""Calibration files as ROS, OpenCV, Kalibr and COLMAP write them."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wat3r_core.calibration import Calibration
from wat3r_core.errors import InputError
from wat3r_core.readers import calibration_formats as formats
from wat3r_core.readers import colmap_cameras
from wat3r_core.readers.calibration_formats import StoredCamera
from wat3r_core.readers.camera_info import Size
from wat3r_core.text_files import blamed_on, parse_yaml, read_small_file, read_text_file

_KIND = "calibration"
# What OpenCV writes and no parser takes: its YAML's first line, and comments in its JSON.
_OPENCV_LINES = re.compile(r"^(%YAML:|[ \t]*//).*", re.MULTILINE)
_MAX_LISTED = 8


def read_calibration(
    path: Path | str, image_size: Size | None = None, camera: str = "", image_topic: str = ""
) -> Calibration:
    """A file's one camera, or else the one named `camera`, or the one that lists `image_topic`.

    `image_size` stands in for a size that the file leaves out.
    """
    cameras = read_cameras(path)
    with blamed_on(path, _KIND):
        return _choose(cameras, camera, image_topic).calibration(image_size)


def read_cameras(path: Path | str) -> list[StoredCamera]:
    """At least one. A text file's format is recognised by its content."""
    if Path(path).suffix.lower() == ".bin":
        return read_small_file(path, _KIND, colmap_cameras.from_binary)
    return read_text_file(path, _KIND, _parse)


def _parse(text: str) -> list[StoredCamera]:
    if colmap_cameras.is_text_model(text):
        return colmap_cameras.from_text(text)
    if formats.is_ros_ini(text):
        return formats.from_ros_ini(text)
    document: Any
    if text.lstrip().startswith("<"):
        document = formats.opencv_xml_document(text)
    else:
        document = parse_yaml(_OPENCV_LINES.sub("", text))
    if isinstance(document, dict) and (cameras := formats.from_document(document)):
        return cameras
    raise InputError(
        "It is not a ROS or OpenCV calibration (with 'camera_matrix'), a CameraInfo message, "
        "a Kalibr camchain (with 'cam0') or COLMAP's cameras."
    )


def _choose(cameras: Sequence[StoredCamera], name: str, image_topic: str) -> StoredCamera:
    if name:
        found = [camera for camera in cameras if name in (camera.name, camera.topic)]
    elif len(cameras) > 1:
        found = [camera for camera in cameras if camera.lists(image_topic)]
    else:
        found = list(cameras)
    if len(found) == 1:
        return found[0]
    labels = [camera.label for camera in cameras[:_MAX_LISTED]]
    listed = ", ".join(labels + ["and more"] * (len(cameras) > _MAX_LISTED))
    if name and not found:
        raise InputError(f"It has no camera '{name}' (calibration_camera). It holds: {listed}.")
    raise InputError(
        f"It holds {len(cameras)} cameras: {listed}. "
        "Name the one that took the images in the setting calibration_camera."
    )
