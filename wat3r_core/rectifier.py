"""From a real camera's images to those of an ideal pinhole, at the size that tracking uses."""

from collections.abc import Callable

import cv2
import numpy as np

from wat3r_core.calibration import Calibration
from wat3r_core.camera import Camera
from wat3r_core.errors import InputError

_TOLERANCE_PX = 1e-3
# Where a centred rectangle holds less of the picture than this, a blank border costs less.
_MIN_CENTRED_SHARE = 0.4


class Rectifier:
    """Undistorts and shrinks images of `width` by `height` to at most `longest_side`.

    `camera` describes the result, and `size` is its (width, height). Without a calibration the
    images only shrink, evenly about their centre and `shrink` times, and `camera` is None.

    A picture that lies far off the axis is padded with black. `filled` (size[1], size[0]) is then
    True where the result shows the picture. Otherwise it is None.
    """

    def __init__(
        self, calibration: Calibration | None, width: int, height: int, longest_side: int
    ) -> None:
        self._source_size = (width, height)
        # Any ideal lens gives the same resampling, so one stands in for a missing calibration.
        side = max(width, height)
        ideal = Camera(width, height, side)
        self.filled: np.ndarray | None = None
        if calibration is None:
            camera = _fit(np.array([width, height]) / (2 * side), side, min(longest_side, side))
            source_px = ideal.project(camera.rays(camera.pixel_grid()))
            shrink = side / camera.focal_px
        else:
            lens = calibration.resized(width, height)
            focals_px = lens.port_index * np.array([lens.fx, lens.fy])
            if np.prod(2 * _centred_px(lens)) >= _MIN_CENTRED_SHARE * width * height:
                camera = _fit(_widest_view(lens), focals_px.min(), min(longest_side, side))
                source_px = lens.project(camera.rays(camera.pixel_grid())[..., :2])
            else:
                camera = _fit(_whole_view(lens), focals_px.min(), longest_side)
                source_px, self.filled = _sightings(lens, camera.rays(camera.pixel_grid())[..., :2])
            shrink = np.sqrt(focals_px.prod()) / camera.focal_px
        self.shrink = float(shrink)
        self.size = (camera.width, camera.height)
        self.camera = None if calibration is None else camera

        # Halving is many times faster than area averaging at an arbitrary ratio. A small blur then
        # covers the remaining ratio, which is below 2.
        self._halvings = int(np.log2(min(shrink, width, height)) + 1e-6)
        remaining = shrink / 2**self._halvings
        self._blur_px = 0.6 * np.sqrt(max(remaining**2 - 1, 0))
        halved_px = (source_px + 0.5) / 2**self._halvings - 0.5
        self._is_identity = np.allclose(halved_px, camera.pixel_grid(), 0, _TOLERANCE_PX)
        self._map_x, self._map_y = (halved_px[..., axis].astype(np.float32) for axis in (0, 1))

    def __call__(self, rgb: np.ndarray) -> np.ndarray:
        """(height, width, 3) to (size[1], size[0], 3). The result may be `rgb` itself."""
        if rgb.shape[1::-1] != self._source_size:
            raise InputError(
                "The image size changed from {}x{} to {}x{}.".format(
                    *self._source_size, *rgb.shape[1::-1]
                )
            )
        for _ in range(self._halvings):
            height, width = rgb.shape[0] // 2, rgb.shape[1] // 2
            even = rgb[: 2 * height, : 2 * width]
            rgb = cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA)
        if self._is_identity and rgb.shape[1::-1] == self.size:
            return rgb
        if self._blur_px > 0.3:
            rgb = cv2.GaussianBlur(rgb, (3, 3), self._blur_px, borderType=cv2.BORDER_REPLICATE)
        rgb = cv2.remap(
            rgb, self._map_x, self._map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )
        return rgb if self.filled is None else cv2.copyTo(rgb, self.filled.view(np.uint8))


def _fit(half_view: np.ndarray, max_focal_px: float, longest_side: int) -> Camera:
    """The largest camera whose image stays within ±`half_view` (2,), at a depth of 1."""
    focal_px = min(max_focal_px, longest_side / (2 * half_view.max()))
    width, height = np.maximum(2 * half_view * focal_px + 10 * _TOLERANCE_PX, 1).astype(int)
    return Camera(int(width), int(height), float(focal_px))


def _widest_view(lens: Calibration) -> np.ndarray:
    """Half the sides (2,), at a depth of 1, of a large centred rectangle that the lens fills."""
    radius = lens.usable_radius()
    along = np.linspace(-1, 1, 65)
    edge = np.stack([along, np.ones_like(along)], axis=-1)
    outline = np.concatenate([edge, -edge, edge[:, ::-1], -edge[:, ::-1]])

    def is_filled(half_view: np.ndarray) -> bool:
        if np.linalg.norm(half_view) > radius:
            return False
        return bool(_is_inside(lens, lens.project(outline * half_view)).all())

    shape = _centred_px(lens) / (lens.fx, lens.fy)
    half_view = np.zeros(2)
    for direction in (shape / np.linalg.norm(shape), np.array([1, 0]), np.array([0, 1])):
        half_view = _grow(half_view, radius * direction, is_filled)
    return half_view


def _whole_view(lens: Calibration) -> np.ndarray:
    """Half the sides (2,), at a depth of 1, of a centred rectangle around all that it sees."""
    half_view = np.full(2, lens.usable_radius())
    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, 301)] * 2), axis=-1)
    for _ in range(2):  # the second grid is finer
        rays = grid * half_view * 1.05
        half_view = np.abs(rays[_sightings(lens, rays)[1]]).max(axis=0, initial=1e-6)
    return half_view


def _sightings(lens: Calibration, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pixels (..., 2) of rays (..., 2) at a depth of 1, and which (...) are in the picture."""
    holds = np.linalg.norm(rays, axis=-1) <= lens.usable_radius()
    pixels = lens.project(rays * holds[..., None])
    return pixels, holds & _is_inside(lens, pixels)


def _is_inside(lens: Calibration, pixels: np.ndarray) -> np.ndarray:
    return ((pixels >= -0.5) & (pixels <= np.array(lens.size) - 0.5)).all(axis=-1)


def _centred_px(lens: Calibration) -> np.ndarray:
    """How far (2,) the picture reaches to both sides of the principal point."""
    centre = np.array([lens.cx, lens.cy]) + 0.5
    return np.maximum(np.minimum(centre, lens.size - centre), 0)


def _grow(start: np.ndarray, step: np.ndarray, holds: Callable[[np.ndarray], bool]) -> np.ndarray:
    """The farthest point from `start` towards `start + step` that `holds`, by bisection."""
    for _ in range(40):
        step = step / 2
        if holds(start + step):
            start = start + step
    return start
