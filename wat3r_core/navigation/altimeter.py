"""Scale from an altimeter: its range to the seabed, against that of the landmarks there.

Seen from the camera, the direction of the spot that the beam hits does not depend on the scale.
The spot may be out of view by now, so the landmarks of earlier keyframes are searched too.
"""

import numpy as np

from wat3r_core.geometry import interpolate, invert, transform
from wat3r_core.navigation.logs import Log
from wat3r_core.navigation.stations import Station
from wat3r_core.tracking.sparse_map import SparseMap

VIEWS = 12
VIEW_SPACING = 0.15  # in scene depths
MAX_SAMPLES = 8
MAX_SPAN_S = 2.0  # over a longer time, the way between two stations is not known
RECENT_S = 0.2
NEIGHBOURS = 7
MAX_ANGLE_RAD = np.radians(8)
MAX_LOPSIDEDNESS = 0.7
NOISE = 0.03  # of one sample, as a share of its range
NO_SOUNDING = (np.nan, np.nan)


def sound(sparse_map: SparseMap, station: Station, log: Log, delay_s: float) -> tuple[float, float]:
    """The `sounding` of a station, from the samples on the way to it."""
    before, sighting = station.before, station.sighting
    if not (before and before.sighting and sighting) or station.base_from_camera is None:
        return NO_SOUNDING
    span_s = station.time_s - before.time_s
    since_s = station.time_s - (span_s if span_s <= MAX_SPAN_S else RECENT_S)
    first, last = np.searchsorted(log.times_s, np.array([since_s, station.time_s]) + delay_s)
    if first == last:
        return NO_SOUNDING
    rows = np.arange(first, last, (last - first - 1) // MAX_SAMPLES + 1)
    shares = (log.times_s[rows] - delay_s - before.time_s) / span_s
    poses = interpolate(before.sighting.map_from_camera, sighting.map_from_camera, shares)
    spots_m = transform(invert(station.base_from_camera), log.values[rows])

    points = _landmarks(sparse_map, station)
    ratios = [
        np.linalg.norm(spot_m) / distance
        for pose, spot_m in zip(poses, spots_m, strict=True)
        if (distance := _distance(transform(invert(pose), points), spot_m))
    ]
    if not ratios:
        return NO_SOUNDING
    log_depth_m = np.median(np.log(ratios)) + np.log(sighting.keyframe.scene_depth)
    return float(log_depth_m), NOISE / min(len(ratios), 4) ** 0.5


def _landmarks(sparse_map: SparseMap, station: Station) -> np.ndarray:
    """The triangulated landmarks (N, 3) seen on the way to a station."""
    ids: list[np.ndarray] = []
    at: Station | None = station
    last = np.full(3, np.inf)
    for _ in range(20 * VIEWS):
        if not (at and at.sighting) or len(ids) == VIEWS:
            break
        keyframe = at.sighting.keyframe
        if (
            np.linalg.norm(keyframe.map_from_camera[:3, 3] - last)
            > VIEW_SPACING * keyframe.scene_depth
        ):
            ids.append(sparse_map.triangulated(keyframe.tracks).ids)
            last = keyframe.map_from_camera[:3, 3]
        at = at.before
    rays = sparse_map.rays(np.unique(np.concatenate(ids)))
    return rays.origins + rays.directions / rays.inverse_depths[:, None]


def _distance(points: np.ndarray, towards: np.ndarray) -> float | None:
    """How far the surface of `points` (N, 3) is in a direction, if they surround it."""
    if len(points) <= NEIGHBOURS or not towards.any():
        return None
    distances = np.linalg.norm(points, axis=1)
    offsets = points / distances[:, None] - towards / np.linalg.norm(towards)
    angles = np.linalg.norm(offsets, axis=1)
    near = np.argpartition(angles, NEIGHBOURS)[:NEIGHBOURS]
    lopsided = np.linalg.norm(offsets[near].mean(axis=0)) > MAX_LOPSIDEDNESS * angles[near].mean()
    if angles[near].max() > MAX_ANGLE_RAD or lopsided:
        return None
    return float(np.median(distances[near]))
