"""Sensor messages to samples. They are read by their fields, so rclpy's and rosbags' both work."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from wat3r_core.frames import Altitude, Attitude, Odometry, Pressure, Sample, Velocity
from wat3r_core.geometry import invert, rotate, transform
from wat3r_core.sensors.mounts import FLIP, Z_DOWN_SUFFIXES
from wat3r_core.sensors.transforms import frame_name, placement, rotation, vector

_GRAVITY_M_S2 = 9.81
# Two directions agree if the cosine between them is above this.
_AGREEMENT = 0.8
# A gauge reads a little below zero at the surface. The deepest trench gives 110 MPa.
_PRESSURE_LIMITS_PA = (-20e3, 120e6)
_MAX_SPEED_M_S = 10.0
_MAX_RANGE_M = 1000.0
_LOST_VARIANCE_M2_S2 = 1.0
_WATER_TRACK = 2
_BEAMS_FOR_A_FIX = 3


class UnusableError(Exception):
    """A message that gives no sample. The text says why, of the sensor."""


class Reader(ABC):
    """Reads one topic. `note` tells the user of something odd that does not stop it."""

    def __init__(self, topic: str) -> None:
        self.topic = topic
        self.note = ""

    def frame_id(self, message: Any) -> str:
        """The frame whose mount `read` needs."""
        return str(getattr(message, "child_frame_id", message.header.frame_id))

    @abstractmethod
    def read(self, message: Any, stamp_ns: int, base_from_sensor: np.ndarray) -> list[Sample]:
        """Raises UnusableError if there is nothing in it."""


def imu_orientation(message: Any) -> np.ndarray | None:
    """`world_from_imu` (3, 3), if the IMU estimates one."""
    return None if message.orientation_covariance[0] == -1 else rotation(message.orientation)


class ImuReader(Reader):
    def __init__(self, topic: str) -> None:
        super().__init__(topic)
        # The z of the accelerometer's up in the orientation's world, averaged to outlast jolts.
        self._up = 1.0
        self._weighed = 0
        self._is_first = True

    def read(self, message: Any, stamp_ns: int, base_from_sensor: np.ndarray) -> list[Sample]:
        world_from_imu = imu_orientation(message)
        if world_from_imu is None:
            raise UnusableError("It gives no orientation. Use the output of an attitude filter.")
        force = vector(message.linear_acceleration)
        size = float(np.linalg.norm(force))
        if message.linear_acceleration_covariance[0] != -1 and abs(size / _GRAVITY_M_S2 - 1) < 0.2:
            self._weighed = min(self._weighed + 1, 50)
            self._up += (world_from_imu[2] @ force / size - self._up) / self._weighed
        world_from_base = world_from_imu @ base_from_sensor[:3, :3].T
        if self._up > _AGREEMENT:
            if self._is_first and world_from_base[2, 2] < -_AGREEMENT:
                raise UnusableError(
                    "It has the vehicle upside down from the start. Check imu_mount, and that its "
                    "orientation is in a frame with z up (ENU)."
                )
            self._is_first = False
            return [Attitude(stamp_ns, self.topic, world_from_base)]
        # A vehicle that seems upright in a world with z down has a wrong mount or a wrong sign.
        if self._up < -_AGREEMENT and world_from_base[2, 2] < 0:
            self.note = "Its accelerometer shows that its orientation has z down (NED): converted."
            return [Attitude(stamp_ns, self.topic, FLIP[:3, :3] @ world_from_base)]
        raise UnusableError(
            "Its orientation and its accelerometer disagree on which way is up. "
            "If its axes are forward-right-down, give imu_mount a roll of 180."
        )


class PressureReader(Reader):
    def read(self, message: Any, stamp_ns: int, base_from_sensor: np.ndarray) -> list[Sample]:
        pascals = float(message.fluid_pressure)
        if not _PRESSURE_LIMITS_PA[0] <= pascals <= _PRESSURE_LIMITS_PA[1]:
            raise UnusableError(f"It reads {pascals:g} Pa, which no water gives.")
        return [Pressure(stamp_ns, self.topic, pascals, base_from_sensor[:3, 3])]


class DvlReader(Reader):
    """Drivers fill flags and covariances with constants if they have none. So either one marks a
    reading as bad only on a topic where it has marked another as good.
    """

    def __init__(self, topic: str) -> None:
        super().__init__(topic)
        self._flags_lock = self._gives_variance = False

    def frame_id(self, message: Any) -> str:
        return super().frame_id(message) or str(message.header.frame_id)

    def read(self, message: Any, stamp_ns: int, base_from_sensor: np.ndarray) -> list[Sample]:
        if not hasattr(message, "velocity_mode"):
            twist = getattr(message.twist, "twist", message.twist)
            variance = getattr(message.twist, "covariance", [0.0])[0]
            return [self._velocity(vector(twist.linear), variance, stamp_ns, base_from_sensor)]
        if message.velocity_mode == _WATER_TRACK:
            raise UnusableError("It tracks the water, and not the ground.")
        if not self._has_lock(message):
            raise UnusableError("It reports no bottom lock.")
        # In this message, -1 stands for an unknown variance.
        variance = max(message.velocity_covar[0], 0.0)
        samples = [self._velocity(vector(message.velocity), variance, stamp_ns, base_from_sensor)]
        if base_from_sensor[2, 2] > 0:
            self.note = (
                "Its mount has z up, and a Dvl message has z along the beams. "
                "If it looks down, give dvl_mount a roll of 180."
            )
        elif 0 < message.altitude < _MAX_RANGE_M:
            ground_m = transform(base_from_sensor, np.array([0, 0, message.altitude]))
            samples.append(Altitude(stamp_ns, f"{self.topic} (altitude)", ground_m))
        return samples

    def _has_lock(self, message: Any) -> bool:
        if message.beam_velocities_valid:
            self._flags_lock = True
            return not 0 < message.num_good_beams < _BEAMS_FOR_A_FIX
        return not self._flags_lock and message.num_good_beams >= _BEAMS_FOR_A_FIX

    def _velocity(
        self, velocity_m_s: np.ndarray, variance: float, stamp_ns: int, base_from_dvl: np.ndarray
    ) -> Sample:
        self._gives_variance |= bool(0 < variance < _LOST_VARIANCE_M2_S2)
        if self._gives_variance and not 0 <= variance < _LOST_VARIANCE_M2_S2:
            raise UnusableError("Its covariance marks its velocities as bad.")
        # Without a lock, drivers send exact zeros, NaN or a sentinel such as -32.768.
        if not 0 < np.abs(velocity_m_s).max() < _MAX_SPEED_M_S:
            raise UnusableError("Its velocities are zero or absurd, as without bottom lock.")
        in_base = rotate(base_from_dvl, velocity_m_s)
        return Velocity(stamp_ns, self.topic, in_base, base_from_dvl[:3, 3])


class RangeReader(Reader):
    def read(self, message: Any, stamp_ns: int, base_from_sensor: np.ndarray) -> list[Sample]:
        # Limits of zero were never filled in. A reading at a limit stands for no echo.
        nearest_m = message.min_range if message.min_range > 0 else 0
        farthest_m = message.max_range if 0 < message.max_range < _MAX_RANGE_M else _MAX_RANGE_M
        if not nearest_m < message.range < farthest_m:
            raise UnusableError("Its ranges are zero or outside its own limits.")
        if base_from_sensor[2, 0] > -0.1:
            self.note = (
                "Its beam, the x of its frame, does not point down. "
                "If it is an altimeter, give range_mount a pitch of 90."
            )
        ground_m = transform(base_from_sensor, np.array([message.range, 0, 0], float))
        return [Altitude(stamp_ns, self.topic, ground_m)]


class OdometryReader(Reader):
    def __init__(self, topic: str) -> None:
        super().__init__(topic)
        self._starts_inverted: bool | None = None

    def read(self, message: Any, stamp_ns: int, base_from_sensor: np.ndarray) -> list[Sample]:
        odom_from_child = placement(message.pose.pose.position, message.pose.pose.orientation)
        if odom_from_child is None:
            raise UnusableError("Its poses are not filled in, or not finite.")
        odom_from_base = odom_from_child @ invert(base_from_sensor)
        if self._starts_inverted is None:
            self._starts_inverted = bool(odom_from_base[2, 2] < -_AGREEMENT)
        named_z_down = frame_name(message.header.frame_id).lower().endswith(Z_DOWN_SUFFIXES)
        if not (named_z_down or self._starts_inverted):
            return [Odometry(stamp_ns, self.topic, odom_from_base)]
        if not self._starts_inverted and odom_from_base[2, 2] > _AGREEMENT:
            raise UnusableError(
                f"In '{message.header.frame_id}', whose z is down, the vehicle is upside down. "
                "If the child frame is forward-right-down, give odom_mount a roll of 180."
            )
        if not named_z_down:
            self.note = "The vehicle starts upside down in it, so its z is taken to be down (NED)."
        return [Odometry(stamp_ns, self.topic, FLIP @ odom_from_base)]


READERS: dict[str, type[Reader]] = {
    "imu": ImuReader,
    "pressure": PressureReader,
    "dvl": DvlReader,
    "range": RangeReader,
    "odom": OdometryReader,
}
