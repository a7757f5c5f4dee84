"""A real camera's lens, before rectification. Pixel centres are at whole numbers, as in OpenCV."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from wat3r_core.camera import Camera
from wat3r_core.errors import InputError, Wat3rError

# The numbers of coefficients that each model may come with, in OpenCV's order. The rest are zero.
LENS_MODELS = {"plumb_bob": (0, 4, 5), "rational_polynomial": (8,), "equidistant": (4,)}

# Beyond this angle from the axis a pinhole spends most of its pixels on a smeared rim.
MAX_RAY_ANGLE_RAD = np.radians(60)

# Between that of fresh water, 1.333, and that of the sea, 1.339.
WATER_INDEX = 1.336

_FOCAL_RANGE_SIDES = (0.1, 6.0)
_MAX_PIXEL_ASPECT = 2.5
_MAX_SKEW = 2e-3
_CENTRE_RANGE_SIDES = (0.1, 0.9)
_MAX_SIDE_PX = 1 << 20
_MAX_COEFFICIENT = 1e9
_MAX_SOUND_TANGENTIAL = 0.02
# An autofocus moves the picture by less than this share of its width.
_SAME_WITHIN = 0.005
_SAME_AT = np.stack(np.meshgrid(*[np.linspace(0.1, 0.9, 5)] * 2), axis=-1)


class UnfitCalibrationError(InputError):
    """The calibration is well formed, but cannot be that of these images."""


class WrongLensError(Wat3rError):
    """The footage refutes a run's lens, so the run must start again.

    `instead` is the calibration to go by, or the lens to start a new estimate from, or None to
    estimate one from nothing. `warning` tells the user what became of their calibration.
    """

    def __init__(self, warning: str, instead: "Calibration | Camera | None") -> None:
        is_estimate = isinstance(instead, Camera)
        super().__init__("The first estimate of the lens was far off." if is_estimate else warning)
        self.warning, self.instead = warning, instead


@dataclass(frozen=True)
class Calibration:
    """Intrinsics in pixels, for images of `width` by `height`. An implausible one is refused.

    Rays bend at a flat port before they reach the lens. `port_index` is the refractive index
    outside it, relative to that at calibration: 1 if the calibration was made under water.

    The whole sensor vouches for one that `is_region` of it, whose principal point may be anywhere.
    """

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    model: str = "plumb_bob"
    coefficients: tuple[float, ...] = ()
    port_index: float = 1.0
    is_region: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "coefficients", self._all_coefficients())
        if fault := self._implausibility():
            raise UnfitCalibrationError(f"The calibration is implausible: {fault}.")

    @classmethod
    def from_matrix(
        cls,
        width: int,
        height: int,
        matrix: np.ndarray | Sequence[float],
        model: str = "plumb_bob",
        coefficients: np.ndarray | Sequence[float] = (),
    ) -> "Calibration":
        """From K, as (3, 3) or as nine numbers row by row."""
        numbers = np.asarray(matrix, float).ravel().tolist()
        if len(numbers) != 9:
            raise InputError(f"The camera matrix must hold 9 numbers, not {len(numbers)}.")
        fx, skew, cx, below, fy, cy, *last_row = numbers
        if not any(numbers[:6]) or not np.isfinite(numbers).all():
            raise UnfitCalibrationError("Its camera matrix is empty.")
        if below or last_row != [0, 0, 1] or abs(skew) > _MAX_SKEW * abs(fx):
            raise InputError("The camera matrix must have the form [fx 0 cx; 0 fy cy; 0 0 1].")
        return cls(width, height, fx, fy, cx, cy, model, tuple(np.ravel(coefficients)))

    @classmethod
    def from_camera(cls, camera: Camera) -> "Calibration":
        """The same lens in OpenCV's terms. Its fisheye polynomial fits barrel and pincushion."""
        corner_px = camera.centre_px * np.linspace(0.02, 1, 50)[:, None]
        angle = np.arctan(np.linalg.norm(camera.rays(camera.centre_px + corner_px)[:, :2], axis=1))
        radius = np.linalg.norm(corner_px, axis=1) / camera.focal_px
        terms = angle[:, None] ** np.array([3, 5, 7, 9])
        coefficients = np.linalg.lstsq(terms, radius - angle, rcond=None)[0]
        return cls.from_matrix(
            camera.width, camera.height, camera.matrix, "equidistant", coefficients
        )

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def matrix(self) -> np.ndarray:
        """K (3, 3)."""
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], float)

    @property
    def doubt(self) -> str:
        """What suggests that the calibration was a poor fit, if anything does."""
        if self.model == "equidistant":
            return ""
        tangential = max(self.coefficients[2:4], key=abs)
        if abs(tangential) <= _MAX_SOUND_TANGENTIAL:
            return ""
        return (
            f"its tangential distortion, {tangential:.3g}, is far more than a lens has, and its "
            f"principal point is at ({self.cx:.0f}, {self.cy:.0f}) in {self.width}x{self.height}"
        )

    def is_like(self, other: "Calibration") -> bool:
        """Whether both put the same rays in the same places of the picture, whatever its size."""
        if other == self:
            return True
        try:
            other = other.resized(*self.size)
        except InputError:
            return False
        rays = (_SAME_AT * self.size - (self.cx, self.cy)) / (self.fx, self.fy)
        reach = min(self.usable_radius(), other.usable_radius())
        rays *= min(1, reach / np.linalg.norm(rays, axis=-1).max())
        moved_px = np.abs(self.project(rays) - other.project(rays))
        return bool(moved_px.max() < _SAME_WITHIN * self.width)

    def cropped(self, left: int, top: int, width: int, height: int) -> "Calibration":
        if min(left, top, self.width - left - width, self.height - top - height) < 0:
            raise UnfitCalibrationError(
                f"Its region of interest, {width}x{height} at ({left}, {top}), does not lie within "
                f"{self.width}x{self.height} images."
            )
        cx, cy = self.cx - left, self.cy - top
        return replace(self, width=width, height=height, cx=cx, cy=cy, is_region=True)

    def binned(self, x_bin: int, y_bin: int) -> "Calibration":
        """Pixels that are left over at the right and the bottom are lost."""
        return self._scaled(self.width // x_bin, self.height // y_bin, 1 / x_bin, 1 / y_bin)

    def resized(self, width: int, height: int) -> "Calibration":
        """The same lens for the whole picture at another size, which must have the same shape."""
        if (width, height) == self.size:
            return self
        x_scale, y_scale = width / self.width, height / self.height
        if abs(x_scale - y_scale) * min(self.size) > max(1.0, x_scale):
            raise UnfitCalibrationError(
                f"The calibration is for {self.width}x{self.height} images, and these are "
                f"{width}x{height}, another shape. Calibrate the camera in this mode."
            )
        return self.stretched(width, height)

    def stretched(self, width: int, height: int) -> "Calibration":
        return self._scaled(width, height, width / self.width, height / self.height)

    def project(self, xy: np.ndarray) -> np.ndarray:
        """Points (..., 2) at a depth of 1 to the pixels (..., 2) where the lens puts them."""
        xy = xy * self._port_gain((xy**2).sum(axis=-1, keepdims=True))
        x, y = xy[..., 0], xy[..., 1]
        r2 = x * x + y * y
        gain = self._radial_gain(r2)
        u, v = x * gain, y * gain
        if self.model != "equidistant":
            p1, p2 = self.coefficients[2:4]
            u = u + 2 * p1 * x * y + p2 * (r2 + 2 * x * x)
            v = v + 2 * p2 * x * y + p1 * (r2 + 2 * y * y)
        return np.stack([u * self.fx + self.cx, v * self.fy + self.cy], axis=-1)

    def usable_radius(self) -> float:
        """How far from the axis, at a depth of 1, the model holds.

        A polynomial folds back, and no ray passes a port beyond the critical angle.
        """
        radii = np.linspace(0, np.tan(MAX_RAY_ANGLE_RAD), 2000)
        with np.errstate(all="ignore"):
            inside = radii * self._port_gain(radii**2)
            grows = np.diff(inside * self._radial_gain(inside**2)) > 0
        return float(radii[-1] if grows.all() else radii[np.argmin(grows)])

    def _scaled(self, width: int, height: int, x_scale: float, y_scale: float) -> "Calibration":
        return replace(
            self,
            width=width,
            height=height,
            fx=self.fx * x_scale,
            fy=self.fy * y_scale,
            cx=(self.cx + 0.5) * x_scale - 0.5,
            cy=(self.cy + 0.5) * y_scale - 0.5,
        )

    def _port_gain(self, r2: np.ndarray) -> np.ndarray:
        """Snell's law, as the ratio of a ray's slope inside the port to that outside."""
        return self.port_index / np.sqrt(1 - (self.port_index**2 - 1) * r2)

    def _radial_gain(self, r2: np.ndarray) -> np.ndarray:
        polynomial = np.polynomial.polynomial.polyval
        if self.model == "equidistant":
            radius = np.maximum(np.sqrt(r2), 1e-12)
            angle = np.arctan(radius)
            return angle / radius * polynomial(angle**2, (1, *self.coefficients))
        k1, k2, _, _, k3, *denominator = self.coefficients
        return polynomial(r2, (1, k1, k2, k3)) / polynomial(r2, (1, *denominator))

    def _all_coefficients(self) -> tuple[float, ...]:
        if self.model not in LENS_MODELS:
            raise InputError(
                f"The lens model '{self.model}' is not supported. "
                f"Supported: {', '.join(LENS_MODELS)}."
            )
        counts = LENS_MODELS[self.model]
        given, full = tuple(map(float, self.coefficients)), counts[-1]
        if len(given) not in counts and (len(given) < full or any(given[full:])):
            raise InputError(
                f"The lens model '{self.model}' takes {full} coefficients, not {len(given)}."
            )
        return (given + (0.0,) * full)[:full]

    def _implausibility(self) -> str | None:
        if not np.isfinite([self.fx, self.fy, self.cx, self.cy, *self.coefficients]).all():
            return "it holds values that are not numbers"
        images = f"{self.width}x{self.height} images"
        if min(self.size) < 1 or max(self.size) > _MAX_SIDE_PX:
            return f"it is for {images}"
        if self.is_region:
            return None
        shortest, longest = sorted((self.fx, self.fy))
        low, high = (share * max(self.size) for share in _FOCAL_RANGE_SIDES)
        if shortest < low or longest > min(high, _MAX_PIXEL_ASPECT * shortest):
            return f"it has focal lengths of {self.fx:.0f} and {self.fy:.0f} px for {images}"
        low, high = _CENTRE_RANGE_SIDES
        if not (low < self.cx / self.width < high and low < self.cy / self.height < high):
            return f"its principal point is at ({self.cx:.0f}, {self.cy:.0f}) in {images}"
        if abs(largest := max(self.coefficients, key=abs)) > _MAX_COEFFICIENT:
            return f"it has a distortion coefficient of {largest:.3g}"
        half_way = min(self.width / self.fx, self.height / self.fy, 4) / 4
        if self.port_index == 1 and self.usable_radius() < half_way:
            return "its distortion folds the picture over near the centre"
        turns = np.exp(2j * np.pi * np.arange(8) / 8)
        ring = 0.5 * half_way * np.column_stack([turns.real, turns.imag])
        moved = (self.project(ring / self.port_index) - (self.cx, self.cy)) / (self.fx, self.fy)
        if np.linalg.norm(moved - ring, axis=1).max() > 0.25 * half_way:
            return "its distortion tears the picture apart near the centre"
        return None
