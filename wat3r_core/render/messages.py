"""The instruments' readings as their drivers would send them, each in its own frame."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from rosbags.typesys import Stores, get_typestore
from scipy.spatial.transform import Rotation

from wat3r_core.frames import NS_PER_S, Altitude, Attitude, Odometry, Pressure, Sample, Velocity
from wat3r_core.geometry import invert, rotate, transform
from wat3r_core.render.instruments import ALTIMETER, DEVICES, DVL, IMU, ODOMETER, Instruments

TYPES = get_typestore(Stores.ROS2_HUMBLE)
CAMERA_FRAME = "camera_optical"
STATIC_TF_TOPIC = "/tf_static"

_SPIKE_SHARE = 0.01
_RANGE_LIMITS_M = (0.3, 30.0)
_BEAM_WIDTH_RAD = 0.05
_FRAME_IDS = {device.topic: device.frame_id for device in DEVICES.values()}


@dataclass(frozen=True)
class Record:
    stamp_ns: int
    topic: str
    message: Any


def message(name: str, **fields: Any) -> Any:
    return TYPES.types[name](**fields)


def header(stamp_ns: int, frame_id: str) -> Any:
    sec, nanosec = divmod(stamp_ns, NS_PER_S)
    stamp = message("builtin_interfaces/msg/Time", sec=sec, nanosec=nanosec)
    return message("std_msgs/msg/Header", stamp=stamp, frame_id=frame_id)


def instrument_records(instruments: Instruments, kinds: Collection[str]) -> Iterator[Record]:
    """The mounts, then the readings in time order, with the faults that a raw stream has.

    The altimeter sends a zero when it has no echo. One in a hundred ranges, velocities and
    pressures is a spike. Covariances are zero, as many drivers leave them.
    """
    yield Record(0, STATIC_TF_TOPIC, _mounts(instruments, kinds))
    random = np.random.default_rng(instruments.seed)
    samples = [
        _spike(sample) if random.random() < _SPIKE_SHARE else sample
        for sample in instruments.samples(kinds)
    ]
    if "range" in kinds:
        heard_ns = [sample.stamp_ns for sample in samples if isinstance(sample, Altitude)]
        silent_ns = np.setdiff1d(instruments.ticks_ns(ALTIMETER), heard_ns).tolist()
        at_sensor_m = ALTIMETER.base_from_sensor[:3, 3]
        samples += [Altitude(stamp_ns, ALTIMETER.topic, at_sensor_m) for stamp_ns in silent_ns]
    for sample in sorted(samples, key=lambda sample: sample.stamp_ns):
        yield Record(sample.stamp_ns, sample.source, _reading(sample))


def _spike(sample: Sample) -> Sample:
    match sample:
        case Pressure():
            return replace(sample, pascals=12 * sample.pascals)
        case Velocity():
            return replace(sample, velocity_m_s=sample.velocity_m_s + np.array([2.5, -1.5, 1.0]))
        case Altitude():
            return replace(sample, ground_m=sample.ground_m - np.array([0, 0, 9.0]))
    return sample


def _reading(sample: Sample) -> Any:
    head = header(sample.stamp_ns, _FRAME_IDS[sample.source])
    match sample:
        case Attitude():
            not_measured = np.array([-1.0, *np.zeros(8)])
            return message(
                "sensor_msgs/msg/Imu",
                header=head,
                orientation=_quaternion(sample.level_from_base @ IMU.base_from_sensor[:3, :3]),
                orientation_covariance=np.zeros(9),
                angular_velocity=_xyz(np.zeros(3)),
                angular_velocity_covariance=not_measured,
                linear_acceleration=_xyz(np.zeros(3)),
                linear_acceleration_covariance=not_measured,
            )
        case Pressure():
            kind = "sensor_msgs/msg/FluidPressure"
            return message(kind, header=head, fluid_pressure=sample.pascals, variance=0.0)
        case Velocity():
            twist = _twist(rotate(invert(DVL.base_from_sensor), sample.velocity_m_s))
            return message("geometry_msgs/msg/TwistWithCovarianceStamped", header=head, twist=twist)
        case Altitude():
            range_m = transform(invert(ALTIMETER.base_from_sensor), sample.ground_m)[0]
            return message(
                "sensor_msgs/msg/Range",
                header=head,
                radiation_type=0,
                field_of_view=_BEAM_WIDTH_RAD,
                min_range=_RANGE_LIMITS_M[0],
                max_range=_RANGE_LIMITS_M[1],
                range=round(range_m, 4),
            )
        case Odometry():
            pose = message(
                "geometry_msgs/msg/Pose",
                position=_xyz(sample.odom_from_base[:3, 3], "Point"),
                orientation=_quaternion(sample.odom_from_base),
            )
            return message(
                "nav_msgs/msg/Odometry",
                header=header(sample.stamp_ns, "odom"),
                child_frame_id=head.frame_id,
                pose=_uncertain("Pose", pose=pose),
                twist=_twist(np.zeros(3)),
            )
    raise TypeError(f"No message holds a {type(sample).__name__}.")


def _mounts(instruments: Instruments, kinds: Collection[str]) -> Any:
    devices = [DEVICES[kind] for kind in kinds if DEVICES[kind] is not ODOMETER]
    mounts = {device.frame_id: device.base_from_sensor for device in devices}
    transforms = [
        message(
            "geometry_msgs/msg/TransformStamped",
            header=header(0, ODOMETER.frame_id),
            child_frame_id=frame_id,
            transform=message(
                "geometry_msgs/msg/Transform",
                translation=_xyz(base_from_sensor[:3, 3]),
                rotation=_quaternion(base_from_sensor),
            ),
        )
        for frame_id, base_from_sensor in {
            CAMERA_FRAME: instruments.base_from_camera,
            **mounts,
        }.items()
    ]
    return message("tf2_msgs/msg/TFMessage", transforms=transforms)


def _twist(linear_m_s: np.ndarray) -> Any:
    twist = message("geometry_msgs/msg/Twist", linear=_xyz(linear_m_s), angular=_xyz(np.zeros(3)))
    return _uncertain("Twist", twist=twist)


def _uncertain(kind: str, **value: Any) -> Any:
    return message(f"geometry_msgs/msg/{kind}WithCovariance", **value, covariance=np.zeros(36))


def _xyz(vector: np.ndarray, kind: str = "Vector3") -> Any:
    x, y, z = vector.tolist()
    return message(f"geometry_msgs/msg/{kind}", x=x, y=y, z=z)


def _quaternion(a_from_b: np.ndarray) -> Any:
    x, y, z, w = Rotation.from_matrix(a_from_b[:3, :3]).as_quat().tolist()
    return message("geometry_msgs/msg/Quaternion", x=x, y=y, z=z, w=w)
