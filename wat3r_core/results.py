"""What comes out of a reconstruction. Lengths are in the map's own, arbitrary unit."""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from wat3r_core.camera import Camera


class State(str, Enum):
    INITIALISING = "initialising"
    TRACKING = "tracking"
    NETWORK_ONLY = "network-only"
    LOST = "lost"


@dataclass(frozen=True)
class Cloud:
    """Points `xyz` (N, 3) float32 with colours `rgb` (N, 3) uint8."""

    xyz: np.ndarray
    rgb: np.ndarray


@dataclass(frozen=True)
class Pose:
    """The camera's optical frame at one image. Poses of different segments are unrelated."""

    stamp_ns: int
    map_from_camera: np.ndarray
    segment: int


@dataclass(frozen=True)
class DepthFrame:
    """A keyframe as the undistorted `camera` sees it.

    `depth` (H, W) float32 is along the optical axis, and NaN where unknown. `rgb` is (H, W, 3).
    `cloud` holds the pixels that passed the static mask, in the camera's optical frame.
    """

    pose: Pose
    camera: Camera
    depth: np.ndarray
    rgb: np.ndarray
    cloud: Cloud


@dataclass(frozen=True)
class Update:
    """What became known since the last update. Poses are in time order."""

    state: State
    poses: tuple[Pose, ...] = ()
    depths: tuple[DepthFrame, ...] = ()


@dataclass(frozen=True)
class Segment:
    """An unbroken part of a dive: `stamps_ns` (N,) int64, `map_from_camera` (N, 4, 4), its map."""

    stamps_ns: np.ndarray
    map_from_camera: np.ndarray
    cloud: Cloud


@dataclass(frozen=True)
class Reconstruction:
    """A whole run, after all corrections. `segments` has the longest first, and may be empty."""

    segments: tuple[Segment, ...]
    frames_read: int
    keyframes: int
    depth_samples: tuple[DepthFrame, ...]
    camera: Camera | None
    calibrated: bool
    model: str
    device: str
    warnings: tuple[str, ...]
