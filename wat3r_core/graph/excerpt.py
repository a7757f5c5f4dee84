"""A few keyframes and their tracks as a map of their own, to try other lenses on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from wat3r_core.camera import Camera
from wat3r_core.geometry import invert, rigid, rotation_vector
from wat3r_core.tracking.flow import Tracks
from wat3r_core.tracking.sparse_map import Keyframe, SparseMap

MIN_VIEWS = 3


def excerpt(sparse_map: SparseMap, keyframes: Sequence[Keyframe], sightings: int) -> SparseMap:
    """It has about `sightings` at most, of landmarks anchored where it first sees them."""
    tracks = [keyframe.tracks for keyframe in keyframes]
    ids, views = np.unique(np.concatenate([each.ids for each in tracks]), return_counts=True)
    ids, views = ids[views >= MIN_VIEWS], views[views >= MIN_VIEWS]
    ids = ids[:: int(views.sum()) // sightings + 1]

    copy = SparseMap(sparse_map.camera, landmarks=sparse_map.landmarks[ids])
    is_anchored = np.zeros(len(ids), bool)
    for index, (keyframe, seen) in enumerate(zip(keyframes, tracks, strict=True)):
        seen = seen[np.isin(seen.ids, ids)]
        places = np.searchsorted(ids, seen.ids)
        new = ~is_anchored[places]
        is_anchored[places] = True
        depths = sparse_map.rays(seen.ids[new]).depths_from(keyframe.map_from_camera)
        copy.landmarks["anchor"][places[new]] = index
        copy.landmarks["pixel"][places[new]] = seen.pixels[new]
        copy.landmarks["inverse_depth"][places[new]] = 1 / depths
        copy.keyframes.append(replace(keyframe, index=index, _tracks=Tracks(places, seen.pixels)))
    return copy


def through(original: SparseMap, camera: Camera) -> SparseMap:
    """A copy of an excerpt, about as it would have come out with another lens.

    A longer lens makes the scene deeper, and each pan and tilt smaller.
    """
    zoom = camera.focal_px / original.camera.focal_px
    poses = np.array([keyframe.map_from_camera for keyframe in original.keyframes])
    steps = invert(poses[:-1]) @ poses[1:]
    turns = Rotation.from_rotvec(rotation_vector(steps) / (zoom, zoom, 1))
    copy = SparseMap(camera, [replace(original.keyframes[0])], landmarks=original.landmarks.copy())
    copy.landmarks["inverse_depth"] /= zoom
    zoomed_steps = rigid(turns.as_matrix(), steps[:, :3, 3] * (1, 1, zoom))
    for keyframe, step in zip(original.keyframes[1:], zoomed_steps, strict=True):
        map_from_camera = copy.keyframes[-1].map_from_camera @ step
        copy.keyframes.append(replace(keyframe, map_from_camera=map_from_camera))
    return copy


def sliding(original: SparseMap, camera: Camera) -> SparseMap:
    """A copy of an excerpt in which `camera` slides along a wall that it faces, without turning.

    Over flat ground a wrong lens makes a slide pass for a turn, and no adjustment leads back.
    """
    copy = SparseMap(camera, landmarks=original.landmarks.copy())
    copy.landmarks["inverse_depth"] = 1.0
    position, last = np.zeros(3), original.keyframes[0].tracks
    for keyframe in original.keyframes:
        tracks = keyframe.tracks
        _, before, after = np.intersect1d(last.ids, tracks.ids, return_indices=True)
        if len(after):
            moved = camera.rays(last.pixels[before]) - camera.rays(tracks.pixels[after])
            position = position + np.median(moved, axis=0)
        copy.keyframes.append(replace(keyframe, map_from_camera=rigid(np.eye(3), position)))
        last = tracks
    return copy
