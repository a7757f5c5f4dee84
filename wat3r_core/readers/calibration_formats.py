"""The layouts of ROS's, OpenCV's and Kalibr's calibrations."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace
from typing import Any
from xml.etree import ElementTree

import numpy as np

from wat3r_core.calibration import LENS_MODELS, WATER_INDEX, Calibration, UnfitCalibrationError
from wat3r_core.errors import InputError
from wat3r_core.readers.camera_info import (
    Size,
    calibration_from_message,
    calibration_without_size,
    lens_model,
)

Document = dict[str, Any]

# Keys are compared in lower case and without underscores. The first spelling is the usual one.
_MATRIX_KEYS = ("camera_matrix",)
_COEFFICIENT_KEYS = ("distortion_coefficients", "dist_coeffs", "dist_coeff", "distortion_coeffs")
_SIZE_KEYS = ("image_size", "camera_resolution")
# A lens that was calibrated in air, behind a flat port.
_PORT_MODELS = {"refractive": "plumb_bob", "equirefractive": "equidistant"}
_WATER_INDICES = (1.2, 1.5)
_INI_HEADINGS = re.compile(
    r"^[ \t]*(\[[^\]\n]*\]|width|height|camera matrix|distortion|rectification|projection)[ \t]*$",
    re.MULTILINE,
)


@dataclass(frozen=True)
class StoredCamera:
    """One camera of a file. `calibration` interprets it, given the images' size if it is known."""

    name: str
    calibration: Callable[[Size | None], Calibration]
    topic: str = ""

    @property
    def label(self) -> str:
        return f"{self.name} ({self.topic})" if self.topic else self.name or "one without a name"

    def lists(self, image_topic: str) -> bool:
        """Whether that is its topic, or a transport of it such as /compressed."""
        ours, theirs = self.topic.strip("/"), image_topic.strip("/")
        return bool(ours) and ours in (theirs, theirs.rpartition("/")[0])


def from_document(document: Document) -> list[StoredCamera]:
    """The cameras of a YAML, JSON or XML file, or none if it has no known layout."""
    if _key(document, *_MATRIX_KEYS):
        name = document.get("camera_name")
        return [StoredCamera(name if isinstance(name, str) else "", partial(_ros, document))]
    if _key(document, "k") and _key(document, "distortion_model"):
        return [StoredCamera("", partial(_echoed_message, document))]
    return [
        StoredCamera(name, partial(_kalibr, camera), _optional_text(camera, "rostopic"))
        for name, camera in document.items()
        if re.fullmatch(r"cam\d+", name) and isinstance(camera, dict)
    ]


def opencv_xml_document(text: str) -> Document:
    """FileStorage's XML in the form of its YAML."""
    try:
        root = ElementTree.fromstring(text.strip())
    except ElementTree.ParseError as error:
        raise InputError(f"Its XML is malformed: {error}.") from error
    document: Document = {}
    for element in root:
        words = element.findtext("data", element.text or "").split()
        document[element.tag] = words[0].strip('"') if len(words) == 1 else words
    return document


def is_ros_ini(text: str) -> bool:
    return "[image]" in _INI_HEADINGS.findall(text)


def from_ros_ini(text: str) -> list[StoredCamera]:
    """The `ost.txt` of ROS's calibrator: headings, each followed by its numbers."""
    _, *pieces = _INI_HEADINGS.split(re.sub(r"[#;].*", "", text))
    cameras, name = [], ""
    entries: dict[str, list[str]] = {}
    for heading, body in zip(pieces[::2], pieces[1::2], strict=True):
        entries[heading] = body.split()
        if heading.startswith("["):
            name = heading.strip("[]")
        elif heading == "distortion":
            if len(entries["distortion"]) == 4:
                raise InputError("It does not name its lens model. Use the ost.yaml beside it.")
            document = {
                "image_size": entries.get("width", []) + entries.get("height", []),
                "camera_matrix": entries.pop("camera matrix", []),
                "distortion_coefficients": entries["distortion"],
            }
            cameras.append(StoredCamera(name, partial(_ros, document)))
    if not cameras:
        raise InputError("It has no 'distortion'.")
    return cameras


def numbers(document: Document, key: str, count: int | None = None) -> tuple[float, ...]:
    """A list of numbers: bare, in rows, or as the `data` of a matrix."""
    value = _entry(document, key)
    items = value.get("data") if isinstance(value, dict) else value
    if not isinstance(items, list):
        raise InputError(f"'{key}' must hold a list of numbers.")
    if len(items) <= 16 and all(isinstance(row, list) for row in items):
        items = [item for row in items for item in row]
    if count is not None and len(items) != count:
        raise InputError(f"'{key}' must hold {count} numbers, not {len(items)}.")
    return tuple(_number(item, key) for item in items)


def pixels(value: Any, key: str) -> int:
    number = _number(value, key)
    if not number.is_integer():
        raise InputError(f"'{key}' must be a whole number of pixels, not {value}.")
    return int(number)


def _ros(document: Document, image_size: Size | None) -> Calibration:
    matrix = np.array(numbers(document, _MATRIX_KEYS[0]))
    key = _key(document, *_COEFFICIENT_KEYS) or _COEFFICIENT_KEYS[0]
    coefficients = np.array(numbers(document, key))
    named = _ros_model(document, len(coefficients))
    model = _PORT_MODELS.get(named, named)
    if size := _stated_size(document):
        calibration = Calibration.from_matrix(*size, matrix, model, coefficients)
    elif image_size:
        calibration = calibration_without_size(image_size, matrix, model, coefficients)
    else:
        raise UnfitCalibrationError("It has no 'image_width' and 'image_height'.")
    if named in _PORT_MODELS:
        return replace(calibration, port_index=_water_index(document))
    return calibration


def _ros_model(document: Document, coefficients: int) -> str:
    if _key(document, "distortion_model"):
        return lens_model(_text(document, "distortion_model"))
    # Some releases of ROS's calibrator use this key. Elsewhere it may hold the camera's make.
    if (model := document.get("camera_model")) in tuple(LENS_MODELS):
        return str(model)
    if _key(document, "fisheye_model"):
        if _text(document, "fisheye_model").lower() not in ("0", "false"):
            return "equidistant"
    elif coefficients == 4:
        raise InputError(
            "Four coefficients fit two lens models. "
            "Add 'distortion_model: plumb_bob', or 'distortion_model: equidistant' for a fisheye."
        )
    return "rational_polynomial" if coefficients > 5 else "plumb_bob"


def _stated_size(document: Document) -> Size | None:
    if key := _key(document, *_SIZE_KEYS):
        return _size(document, key)
    if _key(document, "image_width", "image_height"):
        return _whole(document, "image_width"), _whole(document, "image_height")
    if _key(document, "width", "height"):
        return _whole(document, "width"), _whole(document, "height")
    return None


def _water_index(document: Document) -> float:
    """The file's own, unless that is a placeholder such as 1."""
    key = "refractive_index"
    stated = numbers(document, key)[:1] if _key(document, key) else ()
    low, high = _WATER_INDICES
    return stated[0] if stated and low < stated[0] < high else WATER_INDEX


def _echoed_message(document: Document, image_size: Size | None) -> Calibration:
    """What `ros2 topic echo --once` or `rostopic echo -n 1` prints of a CameraInfo."""
    roi = document.get("roi")

    def whole_numbers(source: Any, *keys: str) -> dict[str, int]:
        given = source if isinstance(source, dict) else {}
        return {key: _whole(given, key) if _key(given, key) else 0 for key in keys}

    message = SimpleNamespace(
        k=numbers(document, "k"),
        d=numbers(document, "d"),
        distortion_model=_text(document, "distortion_model"),
        roi=SimpleNamespace(**whole_numbers(roi, "x_offset", "y_offset", "width", "height")),
        **whole_numbers(document, "width", "height", "binning_x", "binning_y"),
    )
    return calibration_from_message(message, image_size=image_size)


def _kalibr(camera: Document, _: Size | None) -> Calibration:
    if (projection := _text(camera, "camera_model")).lower() != "pinhole":
        raise InputError(f"The camera model '{projection}' is not supported, only 'pinhole'.")
    model = lens_model(_text(camera, "distortion_model"))
    fx, fy, cx, cy = numbers(camera, "intrinsics", 4)
    coefficients = numbers(camera, "distortion_coeffs")
    return Calibration(*_size(camera, "resolution"), fx, fy, cx, cy, model, coefficients)


def _key(document: Document, *spellings: str) -> str | None:
    """The document's own key for the first of `spellings` that it has."""

    def plain(key: str) -> str:
        return key.lower().replace("_", "")

    for spelling in spellings:
        found = [key for key in document if plain(key) == plain(spelling)]
        if len(found) > 1:
            raise InputError(f"'{spelling}' is given more than once. Keep one.")
        if found:
            return found[0]
    return None


def _entry(document: Document, key: str) -> Any:
    if not (found := _key(document, key)):
        raise InputError(f"It has no '{key}'.")
    return document[found]


def _text(document: Document, key: str) -> str:
    value = _entry(document, key)
    if not isinstance(value, str):
        raise InputError(f"'{key}' must be a name.")
    return value


def _optional_text(document: Document, key: str) -> str:
    return _text(document, key) if _key(document, key) else ""


def _whole(document: Document, key: str) -> int:
    return pixels(_entry(document, key), key)


def _size(document: Document, key: str) -> Size:
    width, height = (pixels(side, key) for side in numbers(document, key, 2))
    return width, height


def _number(value: Any, key: str) -> float:
    try:
        # YAML, and so OpenCV, writes what is not a number with a leading dot.
        return float("nan" if value in (".nan", ".NaN", ".Nan") else value)
    except (TypeError, ValueError):
        found = repr(value) if isinstance(value, str) else "a list or mapping"
        raise InputError(f"'{key}' holds {found} in place of a number.") from None
