"""COLMAP's `cameras.txt` and `cameras.bin`."""

import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from wat3r_core.calibration import Calibration
from wat3r_core.errors import InputError
from wat3r_core.readers.calibration_formats import StoredCamera, numbers, pixels
from wat3r_core.readers.camera_info import Size


@dataclass(frozen=True)
class _Model:
    """Its parameters are `focals` focal lengths, the centre, and then `coefficients` more."""

    number: int
    ours: str
    focals: int
    coefficients: int

    @property
    def parameters(self) -> int:
        return self.focals + 2 + self.coefficients


_MODELS = {
    "SIMPLE_PINHOLE": _Model(0, "plumb_bob", 1, 0),
    "PINHOLE": _Model(1, "plumb_bob", 2, 0),
    "SIMPLE_RADIAL": _Model(2, "plumb_bob", 1, 1),
    "RADIAL": _Model(3, "plumb_bob", 1, 2),
    "OPENCV": _Model(4, "plumb_bob", 2, 4),
    "OPENCV_FISHEYE": _Model(5, "equidistant", 2, 4),
    "FULL_OPENCV": _Model(6, "rational_polynomial", 2, 8),
    "SIMPLE_RADIAL_FISHEYE": _Model(8, "equidistant", 1, 1),
    "RADIAL_FISHEYE": _Model(9, "equidistant", 1, 2),
    "SIMPLE_FISHEYE": _Model(14, "equidistant", 1, 0),
    "FISHEYE": _Model(15, "equidistant", 2, 0),
}
_NAMES = {
    **{model.number: name for name, model in _MODELS.items()},
    **{7: "FOV", 10: "THIN_PRISM_FISHEYE", 11: "RAD_TAN_THIN_PRISM_FISHEYE"},
}
_CAMERA_LINE = re.compile(r"^[ \t]*\d+[ \t]+[A-Z_]+[ \t]+\d+[ \t]+\d+\s", re.MULTILINE)
_COUNT, _HEAD = struct.Struct("<Q"), struct.Struct("<IiQQ")


def is_text_model(text: str) -> bool:
    return bool(_CAMERA_LINE.search(text))


def from_text(text: str) -> list[StoredCamera]:
    cameras = []
    for number, line in enumerate(text.splitlines(), 1):
        if not (words := line.partition("#")[0].split()):
            continue
        if len(words) < 4:
            raise InputError(f"Line {number} is not 'CAMERA_ID MODEL WIDTH HEIGHT PARAMS'.")
        size = pixels(words[2], "WIDTH"), pixels(words[3], "HEIGHT")
        cameras.append(StoredCamera(words[0], partial(_calibration, words[1], size, words[4:])))
    return cameras


def from_binary(data: bytes) -> list[StoredCamera]:
    cameras, at = [], _COUNT.size
    try:
        for _ in range(_COUNT.unpack_from(data)[0]):
            camera_id, number, width, height = _HEAD.unpack_from(data, at)
            name = _NAMES.get(number, f"number {number}")
            count = _model(name).parameters
            values = struct.unpack_from(f"<{count}d", data, at + _HEAD.size)
            at += _HEAD.size + 8 * count
            read = partial(_calibration, name, (width, height), values)
            cameras.append(StoredCamera(str(camera_id), read))
    except struct.error as error:
        raise InputError("It is cut short, or is not COLMAP's cameras.bin.") from error
    if not cameras or at != len(data):
        raise InputError("It is not COLMAP's cameras.bin, or holds no camera.")
    return cameras


def _model(name: str) -> _Model:
    if name not in _MODELS:
        raise InputError(
            f"The lens model '{name}' is not supported. Supported: {', '.join(_MODELS)}."
        )
    return _MODELS[name]


def _calibration(
    name: str, size: Size, parameters: Sequence[str | float], _: Size | None
) -> Calibration:
    model = _model(name)
    values = numbers({name: list(parameters)}, name, model.parameters)
    fx, fy = values[0], values[model.focals - 1]
    cx, cy, *coefficients = values[model.focals :]
    coefficients += [0.0] * (4 - model.coefficients)
    # COLMAP puts the centre of the first pixel at (0.5, 0.5).
    return Calibration(*size, fx, fy, cx - 0.5, cy - 0.5, model.ours, tuple(coefficients))
