"""CameraInfo messages to calibrations. rclpy's and rosbags' are read alike, by their fields."""

from typing import Any

import numpy as np

from wat3r_core.calibration import Calibration, UnfitCalibrationError

Size = tuple[int, int]

_LENS_ALIASES = {
    **dict.fromkeys(("", "none", "radtan", "brown conrady"), "plumb_bob"),
    **dict.fromkeys(("fisheye", "equi", "kannala brandt4"), "equidistant"),
}
# A calibration that states no size is for these images only if its centre is about theirs.
_CENTRAL_SIDES = (0.4, 0.6)


def calibration_from_message(
    camera_info: Any, image_topic: str = "", image_size: Size | None = None
) -> Calibration:
    """The calibration of the images as published, after binning and the region of interest.

    Images on an `image_rect*` topic are undistorted already, and P describes them in place of K.
    `image_size` stands in for a size that the message leaves out.
    """
    matrix = _array(camera_info, "k")
    model, coefficients = lens_model(camera_info.distortion_model), _array(camera_info, "d")
    if is_rectified(image_topic) and (projection := _array(camera_info, "p")).any():
        matrix, model, coefficients = projection.reshape(3, 4)[:, :3], "plumb_bob", np.zeros(0)
    size = int(camera_info.width), int(camera_info.height)
    if not any(size) and image_size:
        return calibration_without_size(image_size, matrix, model, coefficients)

    calibration = Calibration.from_matrix(*size, matrix, model, coefficients)
    if (roi := camera_info.roi).width and roi.height:
        calibration = calibration.cropped(roi.x_offset, roi.y_offset, roi.width, roi.height)
    return calibration.binned(max(camera_info.binning_x, 1), max(camera_info.binning_y, 1))


def calibration_without_size(
    image_size: Size, matrix: np.ndarray, model: str, coefficients: np.ndarray
) -> Calibration:
    calibration = Calibration.from_matrix(*image_size, matrix, model, coefficients)
    low, high = _CENTRAL_SIDES
    centre = calibration.cx, calibration.cy
    if not all(low < at / side < high for at, side in zip(centre, image_size, strict=True)):
        raise UnfitCalibrationError(
            "It states no image size, and its principal point, ({:.0f}, {:.0f}), is not near the "
            "centre of these {}x{} images. State the size that it was made for.".format(
                *centre, *image_size
            )
        )
    return calibration


def lens_model(name: str) -> str:
    """Our name for a model that drivers and tools spell in several ways."""
    plain = name.strip().lower()
    return _LENS_ALIASES.get(plain, plain)


def is_rectified(image_topic: str) -> bool:
    return "image_rect" in image_topic


def _array(camera_info: Any, name: str) -> np.ndarray:
    """ROS 1 spells these fields in capitals."""
    field = name if hasattr(camera_info, name) else name.upper()
    return np.asarray(getattr(camera_info, field), float)
