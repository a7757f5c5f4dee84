"""What goes into a reconstruction: frames, and the samples of a vehicle's other sensors.

`base` is the vehicle's body: x forward, y left and z up (REP 103). All stamps are on one clock.
"""

from dataclasses import dataclass

import numpy as np

NS_PER_S = 1_000_000_000


@dataclass(frozen=True)
class Frame:
    """One image, `rgb` (H, W, 3) uint8, and the time of its capture.

    `base_from_camera` (4, 4) places its optical frame at that time. Sensors are no use without it.
    """

    stamp_ns: int
    rgb: np.ndarray
    base_from_camera: np.ndarray | None = None


@dataclass(frozen=True)
class Sample:
    """`source` names the sensor to the user, as its topic does."""

    stamp_ns: int
    source: str


@dataclass(frozen=True)
class Attitude(Sample):
    """The rotation `level_from_base` (3, 3) into a frame whose z is up. Its heading may drift."""

    level_from_base: np.ndarray


@dataclass(frozen=True)
class Velocity(Sample):
    """A DVL's own velocity over the ground (3,) and its position (3,), both in the base's axes."""

    velocity_m_s: np.ndarray
    position_m: np.ndarray


@dataclass(frozen=True)
class Altitude(Sample):
    """Where an altimeter's beam meets the ground, (3,) in the base's frame."""

    ground_m: np.ndarray


@dataclass(frozen=True)
class Pressure(Sample):
    """An absolute or a gauge reading, at `position_m` (3,) in the base's frame."""

    pascals: float
    position_m: np.ndarray


@dataclass(frozen=True)
class Odometry(Sample):
    """Another estimator's `odom_from_base` (4, 4), in metres with z up."""

    odom_from_base: np.ndarray
