"""Trajectories and depth against a reference."""

import numpy as np
from scipy.spatial.transform import Rotation

from wat3r_core.geometry import Sim3, rigid


def align(positions, reference):
    """The Sim3 reference-from-estimate that fits positions (N, 3) best."""
    ours, theirs = positions - positions.mean(0), reference - reference.mean(0)
    u, singular, vt = np.linalg.svd(theirs.T @ ours)
    signs = np.array([1, 1, np.linalg.det(u @ vt)])
    rotation, scale = u * signs @ vt, singular @ signs / (ours**2).sum()
    return Sim3(rigid(rotation, reference.mean(0) - scale * rotation @ positions.mean(0)), scale)


def moved(similarity, points):
    return similarity.scale * points @ similarity.motion[:3, :3].T + similarity.motion[:3, 3]


def ate(positions, reference):
    """The RMSE of positions (N, 3) after a Sim(3) alignment, as a share of the path's length."""
    error = moved(align(positions, reference), positions) - reference
    length = np.linalg.norm(np.diff(reference, axis=0), axis=1).sum()
    return np.sqrt((error**2).sum(1).mean()) / length


def read_tum(path):
    """Stamps in seconds (N,), and poses (N, 4, 4)."""
    rows = np.loadtxt(path, ndmin=2)
    return rows[:, 0], rigid(Rotation.from_quat(rows[:, 4:]).as_matrix(), rows[:, 1:4])


def paired(stamps_s, poses, reference_s, reference):
    """Our poses and the reference's, at the stamps that both have."""
    nearest = np.abs(reference_s[:, None] - stamps_s).argmin(axis=1)
    both = np.abs(stamps_s[nearest] - reference_s) < 1e-3
    return poses[nearest[both]], reference[both]


def against_dive(segment, dive):
    """A segment's positions, and the true ones."""
    indices = np.round(segment.stamps_ns / 1e9 * dive.rate_hz).astype(int)
    return segment.map_from_camera[:, :3, 3], dive.world_from_camera[indices, :3, 3]
