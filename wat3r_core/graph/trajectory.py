"""A pose for every frame, kept relative to its keyframe so that corrections reach it."""

from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from wat3r_core.geometry import interpolate, scaled
from wat3r_core.graph.keyframe_graph import FREE_KEYFRAMES
from wat3r_core.tracking.flow import NO_TRACKS
from wat3r_core.tracking.locate import locate
from wat3r_core.tracking.matching import MIN_INLIER_SHARE
from wat3r_core.tracking.sparse_map import Keyframe, Sighting, SparseMap
from wat3r_core.tracking.tracker import Tracked

MAX_UNSETTLED = 300


@dataclass(frozen=True)
class Path:
    """`stamps_ns` (N,) and `map_from_camera` (N, 4, 4), of which `interpolated` were filled in."""

    stamps_ns: np.ndarray
    map_from_camera: np.ndarray
    interpolated: int


class Trajectory:
    """Untracked frames that show something get a pose if posed ones lie within `max_gap_ns`."""

    def __init__(self, sparse_map: SparseMap, max_gap_ns: int) -> None:
        self._map, self._max_gap_ns = sparse_map, max_gap_ns
        self._settled: list[Sighting] = []
        self._unsettled: deque[Sighting] = deque()
        self._untracked_ns: list[int] = []

    def add(self, stamp_ns: int, tracked: Tracked) -> None:
        if tracked.keyframe:
            self._unsettled.append(Sighting(stamp_ns, tracked.keyframe, np.eye(4), NO_TRACKS))
        elif tracked.sighting:
            self._unsettled.append(tracked.sighting)
        elif not tracked.blank:
            self._untracked_ns.append(stamp_ns)

        # One frame at a time, or two to catch up, so that no call takes long.
        for _ in range(2):
            if self._unsettled and (
                len(self._unsettled) > MAX_UNSETTLED
                or self._unsettled[0].keyframe.index < len(self._map.keyframes) - FREE_KEYFRAMES
            ):
                self._settle_oldest()

    def settle(self) -> None:
        while self._unsettled:
            self._settle_oldest()

    def paths(self, only: int | None = None) -> dict[int, Path]:
        """The path of each segment, or `only` that one."""
        by_segment: dict[int, list[Sighting]] = {}
        for sighting in [*self._settled, *self._unsettled]:
            if only in (None, sighting.keyframe.segment):
                by_segment.setdefault(sighting.keyframe.segment, []).append(sighting)
        return {segment: self._path(sightings) for segment, sightings in by_segment.items()}

    def _settle_oldest(self) -> None:
        """Pose the frame again, now that later keyframes have triangulated what it saw."""
        sighting = self._unsettled.popleft()
        tracks, keyframe = sighting.tracks, sighting.keyframe
        if len(tracks):
            rays = self._map.rays(tracks.ids)
            located = locate(self._map.camera, rays, tracks.pixels, sighting.map_from_camera)
            if located.inliers.mean() > MIN_INLIER_SHARE:
                relative = keyframe.to_relative(located.map_from_camera)
                sighting = replace(sighting, keyframe_from_camera=relative)
        self._settled.append(replace(sighting, tracks=NO_TRACKS))

    def _path(self, sightings: list[Sighting]) -> Path:
        keyframes: list[Keyframe] = [sighting.keyframe for sighting in sightings]
        stamps_ns = np.array([sighting.stamp_ns for sighting in sightings], np.int64)
        map_from_camera = np.array([keyframe.map_from_camera for keyframe in keyframes]) @ scaled(
            np.array([sighting.keyframe_from_camera for sighting in sightings]),
            np.array([keyframe.scene_depth for keyframe in keyframes]),
        )

        untracked_ns = np.array(self._untracked_ns, np.int64)
        filled_ns = untracked_ns[(untracked_ns > stamps_ns[0]) & (untracked_ns < stamps_ns[-1])]
        before = np.searchsorted(stamps_ns, filled_ns) - 1
        gaps_ns = np.diff(stamps_ns)[before]
        short = gaps_ns <= self._max_gap_ns
        if not short.any():
            return Path(stamps_ns, map_from_camera, 0)
        filled_ns, before = filled_ns[short], before[short]
        share = (filled_ns - stamps_ns[before]) / gaps_ns[short]
        filled = interpolate(map_from_camera[before], map_from_camera[before + 1], share)
        return Path(
            np.insert(stamps_ns, before + 1, filled_ns),
            np.insert(map_from_camera, before + 1, filled, axis=0),
            len(filled),
        )
