"""The map: points that stay with their keyframe, and so follow every correction of its pose."""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from wat3r_core.camera import Camera
from wat3r_core.geometry import invert, scaled, transform
from wat3r_core.results import Cloud
from wat3r_core.tracking.sparse_map import Keyframe

SAME_SURFACE = 0.2  # in log depth
NEARER = 0.8  # a view takes over a surface from this share of the earlier view's depth

# `pixel` is in the tracked image, so that a better estimate of the lens reaches the map too.
# `depth` is in units of the keyframe's scene depth.
POINT = np.dtype([("pixel", np.float32, 2), ("depth", np.float32), ("rgb", np.uint8, 3)])


@dataclass(frozen=True)
class Placement:
    """Where a keyframe was at one moment."""

    segment: int
    map_from_camera: np.ndarray
    scene_depth: float

    @classmethod
    def of(cls, keyframe: Keyframe) -> "Placement":
        return cls(keyframe.segment, keyframe.map_from_camera, keyframe.scene_depth)

    def from_other(self, other: "Placement") -> np.ndarray:
        """`this_from_other`, in units of this keyframe's scene depth."""
        return scaled(invert(self.map_from_camera) @ other.map_from_camera, 1 / self.scene_depth)


class PointMap:
    """Each piece of seabed belongs to one keyframe: the first to see it, or a much nearer one.

    So a surface is stored once, however long it stays in view. One thread adds while another reads.
    """

    def __init__(self, max_points: int) -> None:
        self.density = 1.0
        self._max_points = max_points
        self._patches: dict[int, np.ndarray] = {}
        self._random = np.random.default_rng(0)

    def add(
        self,
        index: int,
        points: np.ndarray,
        static: np.ndarray,
        grid_camera: Camera,
        camera: Camera,
        placements: Mapping[int, Placement],
    ) -> None:
        """Add the `static` (H, W) ones of the POINTs (H, W) that `grid_camera` sees in a keyframe.

        It shares its surfaces out with the keyframes in `placements`, whose lens is `camera`.
        """
        here = placements[index]
        covered = np.zeros(static.shape, bool)
        for other, there in placements.items():
            if other not in self._patches or there.segment != here.segment:
                continue
            patch, ratio = self._patches[other], there.scene_depth / here.scene_depth
            here_from_there = here.from_other(there)
            glimpse = transform(here_from_there, _positions(patch[:200], camera) * ratio)
            if not grid_camera.contains(grid_camera.project(glimpse)).any():
                continue
            positions = transform(here_from_there, _positions(patch, camera) * ratio)
            pixels = grid_camera.project(positions)
            inside = np.flatnonzero(grid_camera.contains(pixels) & (positions[:, 2] > 0))
            x, y = pixels[inside].round().astype(int).T
            depth = positions[inside, 2]
            same = static[y, x] & (np.abs(np.log(depth / points["depth"][y, x])) < SAME_SURFACE)
            outdone = same & (depth < NEARER * patch["depth"][inside] * ratio)
            covered[y[same & ~outdone], x[same & ~outdone]] = True
            if outdone.any():
                self._patches[other] = np.delete(patch, inside[outdone])

        # Shuffled, so that any first part of a patch is an even sample of it.
        fresh = points[static & ~_without_pinholes(covered, self.density)]
        self._patches[index] = fresh[_share(self._random.permutation(len(fresh)), self.density)]
        while sum(map(len, self._patches.values())) > self._max_points:
            self.density *= 0.8
            self._patches = {i: _share(patch, 0.8).copy() for i, patch in self._patches.items()}

    def cloud(
        self, placements: Mapping[int, Placement], camera: Camera, max_points: int | None
    ) -> Cloud:
        """The points of the keyframes in `placements`, evenly thinned to `max_points`."""
        patches = self._patches.copy()
        owned = {index: patches[index] for index in placements if index in patches}
        total = sum(map(len, owned.values()))
        share = 1.0 if max_points is None else min(max_points / max(total, 1), 1.0)
        owned = {index: _share(patch, share) for index, patch in owned.items()}
        count, end = sum(map(len, owned.values())), 0
        cloud = Cloud(np.empty((count, 3), np.float32), np.empty((count, 3), np.uint8))
        for index, patch in owned.items():
            rows, place = slice(end, end := end + len(patch)), placements[index]
            positions = _positions(patch, camera) * place.scene_depth
            cloud.xyz[rows], cloud.rgb[rows] = (
                transform(place.map_from_camera, positions),
                patch["rgb"],
            )
        return cloud


def _positions(patch: np.ndarray, camera: Camera) -> np.ndarray:
    return camera.rays(patch["pixel"]) * patch["depth"][:, None]


def _share(patch: np.ndarray, share: float) -> np.ndarray:
    return patch[: int(len(patch) * share)]


def _without_pinholes(covered: np.ndarray, density: float) -> np.ndarray:
    """Close the gaps that resampling and thinning leave between projected points."""
    size = 2 * round(1 / density**0.5) + 1
    kernel = np.ones((size, size), np.uint8)
    return cv2.morphologyEx(covered.view(np.uint8), cv2.MORPH_CLOSE, kernel).view(bool)
