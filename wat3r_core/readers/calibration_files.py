"""Calibration files as ROS, OpenCV, Kalibr and COLMAP write them."""

import re
from pathlib import Path
from typing import Any

from wat3r_core.calibration import Calibration
from wat3r_core.errors import InputError
from wat3r_core.text_files import parse_yaml, read_text_file

_COEFFICIENT_KEYS = ("distortion_coefficients", "dist_coeff", "dist_coeffs")
_KALIBR_MODELS = {"radtan": "plumb_bob", "none": "plumb_bob"}
# Our model, how many focal lengths lead the parameters, and how many coefficients end them.
_COLMAP_MODELS = {
    "SIMPLE_PINHOLE": ("plumb_bob", 1, 0),
    "PINHOLE": ("plumb_bob", 2, 0),
    "SIMPLE_RADIAL": ("plumb_bob", 1, 1),
    "RADIAL": ("plumb_bob", 1, 2),
    "OPENCV": ("plumb_bob", 2, 4),
    "FULL_OPENCV": ("rational_polynomial", 2, 8),
    "SIMPLE_RADIAL_FISHEYE": ("equidistant", 1, 1),
    "RADIAL_FISHEYE": ("equidistant", 1, 2),
    "OPENCV_FISHEYE": ("equidistant", 2, 4),
}
_COLMAP_CAMERA = re.compile(r"^\s*\d+\s+[A-Z_]+\s+\d+\s+\d+\s", re.MULTILINE)
_OPENCV_DIRECTIVE = re.compile(r"^%YAML:.*", re.MULTILINE)


def read_calibration(path: Path | str) -> Calibration:
    """The one camera in a file, whose format is recognised by its content."""
    return read_text_file(path, "calibration", _parse)


def _parse(text: str) -> Calibration:
    if _COLMAP_CAMERA.search(text):
        return _from_colmap(text)
    document = parse_yaml(_OPENCV_DIRECTIVE.sub("", text))
    if isinstance(document, dict) and "camera_matrix" in document:
        return _from_ros_or_opencv(document)
    if isinstance(document, dict) and isinstance(document.get("cam0"), dict):
        return _from_kalibr(document)
    raise InputError(
        "It is not ROS camera_info YAML or OpenCV YAML (with 'camera_matrix'), "
        "a Kalibr camchain (with 'cam0') or COLMAP's cameras.txt."
    )


def _from_ros_or_opencv(document: dict[str, Any]) -> Calibration:
    key = next((key for key in _COEFFICIENT_KEYS if key in document), _COEFFICIENT_KEYS[0])
    coefficients = _numbers(document, key)
    if "distortion_model" in document:
        model = _text(document, "distortion_model")
    elif document.get("fisheye_model", "0") != "0":
        model = "equidistant"
    elif len(coefficients) == 4:
        raise InputError(
            "Four coefficients fit two lens models. "
            "Add 'distortion_model: plumb_bob', or 'distortion_model: equidistant' for a fisheye."
        )
    else:
        model = "rational_polynomial" if len(coefficients) > 5 else "plumb_bob"
    width, height = (_pixels(_entry(document, key), key) for key in ("image_width", "image_height"))
    matrix = _numbers(document, "camera_matrix")
    return Calibration.from_matrix(width, height, matrix, model, coefficients)


def _from_kalibr(document: dict[str, Any]) -> Calibration:
    _require_one_camera([name for name in document if re.fullmatch(r"cam\d+", name)])
    camera = document["cam0"]
    if (projection := _text(camera, "camera_model")) != "pinhole":
        raise InputError(f"The camera model '{projection}' is not supported, only 'pinhole'.")
    model = _text(camera, "distortion_model")
    width, height = (_pixels(side, "resolution") for side in _numbers(camera, "resolution", 2))
    fx, fy, cx, cy = _numbers(camera, "intrinsics", 4)
    coefficients = _numbers(camera, "distortion_coeffs")
    return Calibration(
        width, height, fx, fy, cx, cy, _KALIBR_MODELS.get(model, model), coefficients
    )


def _from_colmap(text: str) -> Calibration:
    rows = [words for line in text.splitlines() if (words := line.partition("#")[0].split())]
    _require_one_camera([words[0] for words in rows])
    _, name, width, height, *words = rows[0]
    if name not in _COLMAP_MODELS:
        raise InputError(
            f"The lens model '{name}' is not supported. Supported: {', '.join(_COLMAP_MODELS)}."
        )
    model, focals, count = _COLMAP_MODELS[name]
    values = _numbers({name: words}, name, focals + 2 + count)
    # COLMAP puts the centre of the first pixel at (0.5, 0.5).
    cx, cy = values[focals] - 0.5, values[focals + 1] - 0.5
    coefficients = values[focals + 2 :] + (0.0,) * (4 - count)
    size = _pixels(width, "WIDTH"), _pixels(height, "HEIGHT")
    return Calibration(*size, values[0], values[focals - 1], cx, cy, model, coefficients)


def _require_one_camera(names: list[str]) -> None:
    if len(names) > 1:
        raise InputError(
            f"It holds {len(names)} cameras ({', '.join(names[:8])}). "
            f"Make a copy with only the one that took the images, as {names[0]}."
        )


def _entry(document: dict[str, Any], key: str) -> Any:
    if key not in document:
        raise InputError(f"It has no '{key}'.")
    return document[key]


def _text(document: dict[str, Any], key: str) -> str:
    value = _entry(document, key)
    if not isinstance(value, str):
        raise InputError(f"'{key}' must be a name.")
    return value


def _numbers(document: dict[str, Any], key: str, count: int | None = None) -> tuple[float, ...]:
    """A list of numbers, bare or as the `data` of a matrix."""
    value = _entry(document, key)
    items = value.get("data") if isinstance(value, dict) else value
    if not isinstance(items, list):
        raise InputError(f"'{key}' must hold a list of numbers.")
    if count is not None and len(items) != count:
        raise InputError(f"'{key}' must hold {count} numbers, not {len(items)}.")
    return tuple(_number(item, key) for item in items)


def _number(value: Any, key: str) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        found = repr(value) if isinstance(value, str) else "a list or mapping"
        raise InputError(f"'{key}' holds {found} in place of a number.") from None


def _pixels(value: Any, key: str) -> int:
    number = _number(value, key)
    if not number.is_integer():
        raise InputError(f"'{key}' must be a whole number of pixels, not {value}.")
    return int(number)
