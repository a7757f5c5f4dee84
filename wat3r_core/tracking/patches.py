"""Each landmark's first appearance, which keeps its track from drifting.

Flow compares a frame with one keyframe, under one homography. Its small errors, from relief and
from moving light, would add up from keyframe to keyframe.
"""

from dataclasses import dataclass

import cv2
import numpy as np

SIDE_PX = 13
ITERATIONS = 2
STIFFNESS = 1.0  # of a patch's shape, against the evidence of a look of unit length
MIN_CORRELATION = 0.5
MAX_SHIFT_PX = 2.0
MAX_STRETCH = 1.6

# The (x, y, 1) of a patch's pixels about its centre, (3, SIDE_PX²).
_Y, _X = np.indices((SIDE_PX, SIDE_PX)).reshape(2, -1) - SIDE_PX // 2
_GRID = np.array([_X, _Y, np.ones_like(_X)], np.float32)
_WEIGHTED_GRID = _GRID * np.exp(0.7 - (_GRID[:2] ** 2).sum(axis=0) / (2 * (SIDE_PX / 3) ** 2))
_MOMENTS = (_GRID[:, None] * _WEIGHTED_GRID).reshape(9, -1).T
_PRIOR = np.array([STIFFNESS, STIFFNESS, 1e-4] * 2, np.float32)


@dataclass(frozen=True)
class Patches:
    """`looks` (N, SIDE_PX²), and the affine maps `image_from_patch` (N, 2, 3) into one image."""

    looks: np.ndarray
    image_from_patch: np.ndarray

    @classmethod
    def cut(cls, image: np.ndarray, pixels: np.ndarray) -> "Patches":
        """The squares around `pixels` (N, 2), with zero mean and unit length."""
        places = np.dstack([np.broadcast_to(np.eye(2), (len(pixels), 2, 2)), pixels])
        places = places.astype(np.float32)
        return cls(_looks(image, places), places)

    @property
    def pixels(self) -> np.ndarray:
        return self.image_from_patch[:, :, 2].copy()

    def __getitem__(self, which: np.ndarray) -> "Patches":
        return Patches(self.looks[which], self.image_from_patch[which])

    def __add__(self, other: "Patches") -> "Patches":
        return Patches(
            np.concatenate([self.looks, other.looks]),
            np.concatenate([self.image_from_patch, other.image_from_patch]),
        )

    def carried(self, image: np.ndarray, homography: np.ndarray, near: np.ndarray) -> "Patches":
        """The patches in the next `image`, to which `homography` leads, each `near` (N, 2) a pixel.

        A patch that is not found there, or is stretched far, is cut afresh.
        """
        ends = self.pixels @ homography[:, :2].T + homography[:, 2]
        slopes = homography[:2, :2] - (ends[:, :2] / ends[:, 2:])[..., None] * homography[2, :2]
        shapes = slopes / ends[:, 2, None, None] @ self.image_from_patch[:, :, :2]
        places, correlation = self._aligned(image, np.dstack([shapes, near]).astype(np.float32))

        shift_px = np.linalg.norm(places[:, :, 2] - near, axis=1)
        found = (correlation > MIN_CORRELATION) & (shift_px < MAX_SHIFT_PX)
        stretch = np.linalg.svd(places[:, :, :2], compute_uv=False)
        worn = ~found | (stretch[:, 0] > MAX_STRETCH) | (stretch[:, 1] < 1 / MAX_STRETCH)
        fresh = Patches.cut(image, np.where(found[:, None], places[:, :, 2], near)[worn])
        looks = self.looks.copy()
        looks[worn], places[worn] = fresh.looks, fresh.image_from_patch
        return Patches(looks, places)

    def _aligned(self, image: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`places` (N, 2, 3) after inverse compositional steps, and the correlations (N,) there."""
        squares = self.looks.reshape(-1, SIDE_PX, SIDE_PX)
        dx, dy = (each.reshape(self.looks.shape) for each in np.gradient(squares, axis=(2, 1)))
        xx, xy, yy = ((each @ _MOMENTS).reshape(-1, 3, 3) for each in (dx * dx, dx * dy, dy * dy))
        covariance = np.linalg.inv(np.block([[xx, xy], [xy, yy]]) + np.diag(_PRIOR))
        change = np.zeros((len(places), 6), np.float32)
        for _ in range(ITERATIONS):
            seen = _looks(image, places)
            correlation = np.einsum("np,np->n", seen, self.looks)
            error = seen - correlation[:, None] * self.looks
            gradient = np.hstack([(slope * error) @ _WEIGHTED_GRID.T for slope in (dx, dy)])
            step = -np.einsum("nij,nj->ni", covariance, gradient + _PRIOR * change)
            change += step
            places = places + places[:, :, :2] @ step.reshape(-1, 2, 3)
        return places, correlation


def _looks(image: np.ndarray, image_from_patch: np.ndarray) -> np.ndarray:
    if not len(image_from_patch):
        return np.zeros((0, SIDE_PX**2), np.float32)
    x, y = (image_from_patch[:, axis] @ _GRID for axis in (0, 1))
    looks = cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    looks = looks.astype(np.float32)
    looks -= looks.mean(axis=1, keepdims=True)
    looks /= np.sqrt(np.einsum("np,np->n", looks, looks))[:, None] + 1e-6
    return looks
