"""After the dive: one bundle adjustment over all the keyframes of a part, and across its loops."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from wat3r_core.graph.bundle import Bundle
from wat3r_core.graph.lens import LensPrior
from wat3r_core.graph.priors import ModelErrors
from wat3r_core.mapping.point_map import Placement
from wat3r_core.navigation.handover import NO_LINK
from wat3r_core.navigation.stations import Link, Part
from wat3r_core.tracking.flow import Tracks
from wat3r_core.tracking.sparse_map import SparseMap

ITERATIONS = 12
OBSERVATIONS_PER_GB = 250_000
MIN_OBSERVATIONS = 40  # of each keyframe
GAIN = 0.5  # what is left of the errors of a step between stations


def max_keyframes(memory_gb: float) -> int:
    return round(memory_gb * OBSERVATIONS_PER_GB / MIN_OBSERVATIONS)


def refine(
    sparse_map: SparseMap,
    part: Part,
    placements: Mapping[int, Placement],
    memory_gb: float,
    *,
    free_lens: bool,
) -> None:
    """Move the part's keyframes, which lie at `placements`, and measure its links anew.

    The landmarks are left behind, so the sparse map cannot be tracked against afterwards.
    """
    indices = sorted(placements)
    budget = memory_gb * OBSERVATIONS_PER_GB
    copy = _thinned_copy(sparse_map, indices, placements, part.loops, budget)
    first, *free = copy.keyframes
    lens = LensPrior.around(copy.camera.focal_px, copy.camera.radial) if free_lens else None
    Bundle(copy, free, [first], [], {}, ModelErrors(), lens).adjust(ITERATIONS)

    sparse_map.camera = copy.camera
    for index, adjusted in zip(indices, copy.keyframes, strict=True):
        keyframe = sparse_map.keyframes[index]
        keyframe.map_from_camera, keyframe.scene_depth = (
            adjusted.map_from_camera,
            adjusted.scene_depth,
        )
    part.loops = [Link.tracked(loop.a, loop.b, loop.sigmas) for loop in part.loops]
    for station in part.stations:
        if station.drift != NO_LINK:
            station.drift = tuple(np.multiply(GAIN, station.drift).tolist())


def _thinned_copy(
    sparse_map: SparseMap,
    indices: Sequence[int],
    placements: Mapping[int, Placement],
    loops: Sequence[Link],
    budget: float,
) -> SparseMap:
    """The keyframes in the part's coordinates, with about `budget` sightings of their landmarks."""
    keyframes = [sparse_map.keyframes[index] for index in indices]
    revisited: dict[int, list[Tracks]] = {}
    for loop in loops:
        if loop.tracks and loop.b.sighting:
            revisited.setdefault(loop.b.sighting.keyframe.index, []).append(loop.tracks)
    stride = int(sum(len(sparse_map.triangulated(each.tracks)) for each in keyframes) / budget) + 1
    tracks = []
    for keyframe in keyframes:
        seen = sparse_map.triangulated(sum(revisited.get(keyframe.index, []), keyframe.tracks))
        tracks.append(seen[seen.ids % stride == 0])

    ids = np.unique(np.concatenate([each.ids for each in tracks]))
    landmarks = sparse_map.landmarks[ids]
    landmarks["anchor"] = np.searchsorted(indices, landmarks["anchor"])
    growth = np.array([placements[each.index].scene_depth / each.scene_depth for each in keyframes])
    landmarks["inverse_depth"] /= growth[landmarks["anchor"]]
    copy = SparseMap(sparse_map.camera, landmarks=landmarks)
    for index, (keyframe, seen) in enumerate(zip(keyframes, tracks, strict=True)):
        place = placements[keyframe.index]
        moved = replace(
            keyframe,
            index=index,
            map_from_camera=place.map_from_camera,
            scene_depth=place.scene_depth,
        )
        moved.tracks = Tracks(np.searchsorted(ids, seen.ids), seen.pixels)
        copy.keyframes.append(moved)
    return copy
