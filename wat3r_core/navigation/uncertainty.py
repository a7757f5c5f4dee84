"""How far a pose from vision may be off. Covariances are (6, 6), in the order of a `nudge`.

The factors here were fitted on rendered dives; the benchmark's covariance case checks them.
"""

import numpy as np

from wat3r_core.camera import Camera
from wat3r_core.geometry import cross_matrix
from wat3r_core.graph.priors import ModelErrors
from wat3r_core.tracking.sparse_map import Sighting, SparseMap

MIN_LANDMARKS = 20
MIN_NOISE_PX = 0.03
# Tracks err together, and more so in a noisy image. So a pose is worse than their count says: by
# this factor at a noise of one pixel, times the fourth root of the noise.
CORRELATION = 2.2
UNTRIANGULATED = 0.3  # the error of a step that rests on guessed depths, as a share of its length
UNSCALED_SIGMA = 0.01  # how far the unit of a map with no metres wanders
KEYFRAME_DRIFT = (5e-5, 5e-5, 2e-3)  # of rotation, position and scale, however good the tracks


def resection(camera: Camera, points: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """The covariance of a camera that sees `points` (N, 3), in its own frame, at `pixels`."""
    by_point = camera.project_jacobian(points)
    jacobian = np.concatenate([by_point @ cross_matrix(points), -by_point], axis=2).reshape(-1, 6)
    noise_px = max(1.48 * np.median(np.abs(camera.project(points) - pixels)), MIN_NOISE_PX)
    return np.linalg.inv(jacobian.T @ jacobian / (CORRELATION * noise_px**1.25) ** 2 + np.eye(6))


def of_sighting(sparse_map: SparseMap, sighting: Sighting) -> np.ndarray:
    """Against its keyframe's landmarks, in scene depths."""
    tracks, unit = sparse_map.triangulated(sighting.tracks), sighting.keyframe.scene_depth
    guessed = len(tracks) < MIN_LANDMARKS
    tracks = sighting.tracks if guessed else tracks
    rays = sparse_map.rays(tracks.ids)
    points = rays.seen_from(sighting.map_from_camera)[0] / (unit * rays.inverse_depths[:, None])
    covariance = resection(sparse_map.camera, points, tracks.pixels)
    step = np.linalg.norm(sighting.keyframe_from_camera[:3, 3])
    return covariance + guessed * (UNTRIANGULATED * step) ** 2 * np.eye(6)


def of_network_step(errors: ModelErrors) -> np.ndarray:
    return np.diag(np.repeat([errors.rotation_rad, errors.position], 3) ** 2)


def drift(covariance: np.ndarray) -> np.ndarray:
    """The variances (3,) of rotation, position and scale that a keyframe of this quality adds."""
    rotation, position = covariance.diagonal().reshape(2, 3).mean(axis=1)
    return np.array([rotation, position, 9 * position]) + np.square(KEYFRAME_DRIFT)
