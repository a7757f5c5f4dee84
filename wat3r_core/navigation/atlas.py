"""All the stations of a run, and where they put its keyframes."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wat3r_core.geometry import interpolate, invert, scaled
from wat3r_core.navigation.stations import Part, Station
from wat3r_core.tracking.sparse_map import Keyframe

SEARCHED = 64  # stations of other segments may lie between two of one


@dataclass(frozen=True)
class Placed:
    """N keyframes in the coordinates of their `parts`. One that has none keeps the tracker's."""

    parts: list[Part | None]
    map_from_camera: np.ndarray
    scene_depths: np.ndarray


class Atlas:
    def __init__(self) -> None:
        self.last: Station | None = None
        self._seen: list[Station] = []

    @property
    def parts(self) -> list[Part]:
        return list(dict.fromkeys(station.part for station in self._seen))

    def add(self, station: Station) -> None:
        self.last = station
        station.part.stations.append(station)
        if station.sighting:
            self._seen.append(station)

    def last_in(self, segment: int) -> Station | None:
        return _first_in(segment, self._seen[: -SEARCHED - 1 : -1])

    def after(self, station: Station) -> Station | None:
        """The next that saw anything."""
        at = bisect_right(self._seen, station.stamp_ns, key=lambda each: each.stamp_ns)
        return self._seen[at] if at < len(self._seen) else None

    def place(self, keyframes: Sequence[Keyframe]) -> Placed:
        """Each keyframe follows the stations on either side of it, the nearer one more."""
        count = len(keyframes)
        parts: list[Part | None] = []
        own = np.array([keyframe.map_from_camera for keyframe in keyframes]).reshape(-1, 4, 4)
        placed, visual = np.tile(np.eye(4), (2, 2, count, 1, 1))
        scales, shares = np.ones((2, count)), np.zeros(count)
        for i, keyframe in enumerate(keyframes):
            around = self._around(keyframe)
            parts.append(around[0].part if around else None)
            for side, station in enumerate(around):
                assert station.sighting
                placed[side, i], visual[side, i] = (
                    station.map_from_camera,
                    station.sighting.map_from_camera,
                )
                scales[side, i] = station.depth / station.sighting.keyframe.scene_depth
            if around and around[0] is not around[1]:
                start_ns, end_ns = (station.stamp_ns for station in around)
                shares[i] = (keyframe.stamp_ns - start_ns) / (end_ns - start_ns)
        by_before, by_after = placed @ scaled(invert(visual) @ own, scales)
        scale = (1 - shares) * scales[0] + shares * scales[1]
        depths = scale * [keyframe.scene_depth for keyframe in keyframes]
        return Placed(parts, interpolate(by_before, by_after, shares), depths)

    def _around(self, keyframe: Keyframe) -> tuple[Station, ...]:
        """The two stations of its segment beside it, the one twice, or none."""
        at = bisect_right(self._seen, keyframe.stamp_ns, key=lambda station: station.stamp_ns)
        before = _first_in(keyframe.segment, self._seen[max(at - SEARCHED, 0) : at][::-1])
        after = _first_in(keyframe.segment, self._seen[at : at + SEARCHED])
        if before and after and before.part is after.part:
            return before, after
        return (only, only) if (only := before or after) else ()


def _first_in(segment: int, stations: Sequence[Station]) -> Station | None:
    for station in stations:
        if station.sighting and station.sighting.keyframe.segment == segment:
            return station
    return None
