"""Which way is up, for pictures of a map in which gravity is unknown."""

import numpy as np

_SAMPLE_POINTS = 3000
_TRIAL_PLANES = 200


def find_seabed_from_map(xyz: np.ndarray, map_from_camera: np.ndarray) -> np.ndarray:
    """A rotation (3, 3) that lays the main plane of `xyz` (N, 3) flat.

    z points to the side that the cameras (M, 4, 4) are on, and x along the map's length, the way
    that they travel. With no plane to be found, up is that of the first image.
    """
    rng = np.random.default_rng(0)
    track = map_from_camera[:, :3, 3]
    sample = xyz[rng.choice(len(xyz), min(len(xyz), _SAMPLE_POINTS), replace=False)].astype(float)
    on_plane = _points_on_main_plane(sample, rng)
    if on_plane is None:
        right, down, forward = map_from_camera[0, :3, :3].T
        return np.stack([right, forward, -down])
    centre = on_plane.mean(axis=0)
    along, _, up = np.linalg.svd(on_plane - centre, full_matrices=False)[2]
    if np.median((track - centre) @ up) < 0:
        up = -up
    if (track[-1] - track[0]) @ along < 0:
        along = -along
    return np.stack([along, np.cross(up, along), up])


def _points_on_main_plane(points: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """By least median of distances, which needs no threshold and so no unit."""
    if len(points) < 3:
        return None
    a, b, c = points[rng.integers(len(points), size=(3, _TRIAL_PLANES))]
    normals = np.cross(b - a, c - a)
    lengths = np.linalg.norm(normals, axis=1)
    spans_plane = lengths > 0
    if not spans_plane.any():
        return None
    normals = normals[spans_plane] / lengths[spans_plane, None]
    distances = np.abs(normals @ points.T - (normals * a[spans_plane]).sum(axis=1, keepdims=True))
    best = distances[np.argmin(np.median(distances, axis=1))]
    return points[best <= max(3 * np.median(best), np.partition(best, 2)[2])]
