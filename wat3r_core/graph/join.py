"""Placing a window in the map, by a robust similarity."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from wat3r_core.geometry import Sim3, angle_rad, invert, rigid, rotate


@dataclass(frozen=True)
class Fit:
    """A similarity, and what it leaves: typical errors, and how far the cameras are spread.

    `position_error` and `motion` are in the window's unit.
    """

    map_from_window: Sim3
    rotation_error_rad: float
    position_error: float
    motion: float


def align(
    map_from_camera: np.ndarray,
    window_from_camera: np.ndarray,
    depth_scales: Sequence[float],
) -> Fit:
    """Fit the poses (N, 4, 4) that a window shares with the map.

    The rotation comes from the orientations, as centres on a straight line leave it open. The scale
    comes from depth, as centres in a turn on the spot leave that open: `depth_scales` holds one or
    more estimates of it.
    """
    turns = Rotation.from_matrix((map_from_camera @ invert(window_from_camera))[:, :3, :3])
    rotation = turns.mean()
    for _ in range(4):
        away = (turns * rotation.inv()).magnitude()
        rotation = turns.mean(weights=1 / np.maximum(away, np.radians(2)) ** 2)

    scale = float(np.exp(np.median(np.log(depth_scales))))
    centres, predicted = map_from_camera[:, :3, 3], window_from_camera[:, :3, 3]
    offsets = centres - scale * rotate(rotation.as_matrix(), predicted)
    map_from_window = Sim3(rigid(rotation.as_matrix(), np.median(offsets, axis=0)), scale)

    left = invert(map_from_camera) @ map_from_window.apply(window_from_camera)
    return Fit(
        map_from_window,
        _rms(angle_rad(left)),
        _rms(np.linalg.norm(left[:, :3, 3], axis=1)) / scale,
        _rms(np.linalg.norm(centres - centres.mean(axis=0), axis=1)) / scale,
    )


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))
