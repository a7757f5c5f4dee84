"""The camera that the pipeline works with. Pixel centres are at whole numbers, as in OpenCV."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Camera:
    """Square pixels and a centred principal point.

    `radial` is zero for rectified images. Without a calibration it is estimated. A point at radius
    r, in focal lengths, belongs at r / (1 + radial r²) for a barrel lens, whose `radial` is below
    zero. Above zero it belongs at r / √(1 + 2 radial r²), which is exact for a flat port.
    """

    width: int
    height: int
    focal_px: float
    radial: float = 0.0

    @property
    def centre_px(self) -> np.ndarray:
        return np.array([(self.width - 1) / 2, (self.height - 1) / 2])

    @property
    def matrix(self) -> np.ndarray:
        """K (3, 3)."""
        cx, cy = self.centre_px
        return np.array([[self.focal_px, 0, cx], [0, self.focal_px, cy], [0, 0, 1]])

    @property
    def longest_side(self) -> int:
        return max(self.width, self.height)

    @property
    def corner_slope(self) -> float:
        """How far the corners are from the centre, in focal lengths."""
        return float(np.linalg.norm(self.centre_px) / self.focal_px)

    @property
    def bend(self) -> float:
        """The share by which distortion moves the corners outwards."""
        return self.radial * self.corner_slope**2

    def pixel_grid(self) -> np.ndarray:
        """The (x, y) of every pixel, (H, W, 2)."""
        return np.stack(np.meshgrid(np.arange(self.width), np.arange(self.height)), axis=-1)

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """Pixels (..., 2) to points (..., 3) at a depth of 1."""
        xy = (pixels - self.centre_px) / self.focal_px
        if self.radial > 0:
            xy = xy / np.sqrt(1 + 2 * self.radial * _squared_radius(xy))
        elif self.radial:
            xy = xy / np.maximum(1 + self.radial * _squared_radius(xy), 0.05)
        return np.concatenate([xy, np.ones_like(xy[..., :1])], axis=-1)

    def project(self, points: np.ndarray) -> np.ndarray:
        """Points (..., 3) to pixels (..., 2). Points behind the camera land far outside."""
        xy = points[..., :2] / np.maximum(points[..., 2:], 1e-6)
        if self.radial:
            xy = xy * self._gain(_squared_radius(xy))[0]
        return xy * self.focal_px + self.centre_px

    def project_jacobian(self, points: np.ndarray) -> np.ndarray:
        """d pixel / d point (N, 2, 3), for points (N, 3)."""
        inverse_z = 1 / np.maximum(points[:, 2], 1e-6)
        xy = points[:, :2] * inverse_z[:, None]
        jacobian = np.zeros((len(points), 2, 3))
        jacobian[:, 0, 0] = jacobian[:, 1, 1] = 1
        jacobian[:, :, 2] = -xy
        if self.radial:
            gain, growth = self._gain(_squared_radius(xy)[..., None])
            jacobian = (gain * np.eye(2) + 2 * growth * xy[:, :, None] * xy[:, None, :]) @ jacobian
        return jacobian * (self.focal_px * inverse_z)[:, None, None]

    def contains(self, pixels: np.ndarray, border_px: float = 0.0) -> np.ndarray:
        """Which pixels (..., 2) lie at least `border_px` inside the image."""
        x, y = pixels[..., 0], pixels[..., 1]
        right, bottom = self.width - 1 - border_px, self.height - 1 - border_px
        return (x >= border_px) & (x <= right) & (y >= border_px) & (y <= bottom)

    def _gain(self, r2: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How much the lens magnifies rays of squared slope `r2`, and its derivative by that."""
        if self.radial > 0:
            gain = 1 / np.sqrt(np.maximum(1 - 2 * self.radial * r2, 1e-2))
            return gain, self.radial * gain**3
        root = np.sqrt(1 - 4 * self.radial * r2)
        return 2 / (1 + root), 4 * self.radial / (root * (1 + root) ** 2)


def _squared_radius(xy: np.ndarray) -> np.ndarray:
    return xy[..., :1] ** 2 + xy[..., 1:] ** 2
