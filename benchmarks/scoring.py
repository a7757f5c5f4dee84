"""Trajectories against a reference. evo pairs, aligns and measures them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from evo import EvoException
from evo.core import metrics, sync
from evo.core.geometry import GeometryException
from evo.core.trajectory import PoseTrajectory3D
from evo.tools.file_interface import read_tum_trajectory_file
from scipy.spatial.transform import Rotation

from benchmarks.records import Score
from wat3r_core.errors import InputError
from wat3r_core.frames import NS_PER_S
from wat3r_core.geometry import Sim3, angle_rad, invert, rigid, scaled

_SAME_STAMP_NS = 1_000_000
_WRONG_RANGES = 0.05
_WRONG_RAD = np.radians(5)
_IN_SIGHT_RANGES = 1.5
_LOOP_ERROR_RANGES = 0.1


@dataclass(frozen=True)
class Track:
    """Poses in one origin and unit: `stamps_ns` (N,), rising, and `map_from_camera` (N, 4, 4)."""

    stamps_ns: np.ndarray
    map_from_camera: np.ndarray

    @classmethod
    def read_tum(cls, path: Path) -> "Track":
        try:
            read = read_tum_trajectory_file(path)
        except EvoException as error:
            raise InputError(f"Cannot read {path}: {error}") from error
        return cls((read.timestamps * NS_PER_S).round().astype(np.int64), np.stack(read.poses_se3))

    def __len__(self) -> int:
        return len(self.stamps_ns)

    def to_evo(self) -> PoseTrajectory3D:
        poses = list(self.map_from_camera.astype(float))
        return PoseTrajectory3D(poses_se3=poses, timestamps=self.stamps_ns / NS_PER_S)

    def nearest(self, stamp_ns: int) -> np.ndarray:
        return self.map_from_camera[np.abs(self.stamps_ns - stamp_ns).argmin()]


@dataclass(frozen=True)
class Truth:
    """`scene_range` is about how far the camera is from what it sees, in the unit of `track`."""

    track: Track
    scene_range: float


@dataclass(frozen=True)
class Fit:
    """`ate` is the RMSE of position as a share of the reference's length over the same poses."""

    truth_from_map: Sim3
    ate: float
    wrong: int

    @property
    def scale_error(self) -> float:
        return abs(1 / self.truth_from_map.scale - 1)


def fit(track: Track, truth: Truth, *, keep_scale: bool = False) -> Fit | None:
    """The best alignment, or None where the poses are too few or too alike to give one."""
    paired = _paired(track, truth)
    if paired is None:
        return None
    reference, estimate = paired
    turned = _orientation_errors_rad(reference, estimate) > _WRONG_RAD
    try:
        rotation, translation, scale = estimate.align(reference, correct_scale=not keep_scale)
    except GeometryException:
        return None
    error = metrics.APE(metrics.PoseRelation.translation_part)
    error.process_data((reference, estimate))
    return Fit(
        Sim3(rigid(rotation, translation), float(scale)),
        error.get_statistic(metrics.StatisticsType.rmse) / reference.path_length,
        int((turned | (error.error > _WRONG_RANGES * truth.scene_range)).sum()),
    )


def wrong_poses(track: Track, truth: Truth) -> int:
    """How many poses are off by 5% of the range or by 5°, with the track aligned at its best."""
    if fitted := fit(track, truth):
        return fitted.wrong
    paired = _paired(track, truth)
    if paired is None:
        return 0
    # A track that stands still cannot be aligned, and is wrong wherever the camera moved.
    moved = np.linalg.norm(paired[0].positions_xyz - paired[0].positions_xyz[0], axis=1)
    return int((moved > _WRONG_RANGES * truth.scene_range).sum())


def score(
    segments: Sequence[Track],
    claimed: Sequence[Track],
    truth: Truth,
    frames: int,
    seconds: float | None,
) -> Score:
    """The longest of the final `segments`, and the wrong poses among all that were `claimed`."""
    longest = max(segments, key=len, default=None)
    fitted = fit(longest, truth) if longest else None
    wrong = sum(wrong_poses(track, truth) for track in claimed)
    return Score(frames, len(longest or ()), fitted.ate if fitted else None, wrong, seconds)


def is_false_loop(loop: tuple[int, int], segments: Sequence[Track], truth: Truth) -> bool:
    """Whether its ends are out of each other's sight, or were left in the wrong relation."""
    true_step = _step(truth.track, loop)
    if np.linalg.norm(true_step) > _IN_SIGHT_RANGES * truth.scene_range:
        return True
    for segment in segments:
        if np.isin(loop, segment.stamps_ns).all() and (fitted := fit(segment, truth)):
            error = _step(segment, loop, fitted.truth_from_map.scale) - true_step
            return bool(np.linalg.norm(error) > _LOOP_ERROR_RANGES * truth.scene_range)
    return False


def _step(track: Track, stamps_ns: tuple[int, int], scale: float = 1.0) -> np.ndarray:
    """Where (3,) the camera is at the second stamp, as seen from it at the first."""
    map_from_first, map_from_second = map(track.nearest, stamps_ns)
    return scaled(invert(map_from_first) @ map_from_second, scale)[:3, 3]


def _paired(track: Track, truth: Truth) -> tuple[PoseTrajectory3D, PoseTrajectory3D] | None:
    """The reference and the track at the stamps that both have, if there are three or more."""
    try:
        reference, estimate = sync.associate_trajectories(
            truth.track.to_evo(), track.to_evo(), max_diff=_SAME_STAMP_NS / NS_PER_S
        )
    except sync.SyncException:
        return None
    return (reference, estimate) if estimate.num_poses >= 3 else None


def _orientation_errors_rad(reference: PoseTrajectory3D, estimate: PoseTrajectory3D) -> np.ndarray:
    """Aligned by the orientations, since positions along a line leave a rotation open."""
    truth_from_map = (np.stack(reference.poses_se3) @ invert(np.stack(estimate.poses_se3)))[
        :, :3, :3
    ]
    return angle_rad(Rotation.from_matrix(truth_from_map).mean().as_matrix().T @ truth_from_map)
