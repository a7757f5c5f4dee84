"""What a vehicle's other sensors read along a dive's true path. No image is rendered."""

from collections.abc import Collection
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
import torch
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation, RotationSpline

from wat3r_core.errors import InputError
from wat3r_core.frames import NS_PER_S, Altitude, Attitude, Odometry, Pressure, Sample, Velocity
from wat3r_core.geometry import invert, rigid, rotate, transform
from wat3r_core.render.dive import Dive
from wat3r_core.render.raycast import Viewpoints, cast

_CAMERA_IN_BASE_M = (0.25, 0.0, -0.05)
_BASE_FROM_LEVEL_CAMERA = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])
_WATER_ABOVE_M = 12.0
_AIR_PA = 101_325.0
_PA_PER_M = 1025 * 9.80665
_DROPOUT_S = 0.8
_DIFFERENCE_S = 1e-3
_BEAM = torch.tensor([[-2e-3, 2e-3, -2e-3, 2e-3], [-2e-3, -2e-3, 2e-3, 2e-3], [1, 1, 1, 1]])
_BEAMS_AT_ONCE = 64


@dataclass(frozen=True)
class Device:
    topic: str
    frame_id: str
    rate_hz: float
    base_from_sensor: np.ndarray


def _mount(position_m: tuple[float, ...], roll_pitch_yaw_deg: tuple[float, ...]) -> np.ndarray:
    rotation = Rotation.from_euler("xyz", roll_pitch_yaw_deg, degrees=True)
    return rigid(rotation.as_matrix(), np.array(position_m))


# The DVL has forward-right-down axes, and the altimeter's beam is its x.
IMU = Device("/imu/data", "imu_link", 50.0, _mount((0.05, 0.02, 0.03), (0, 0, 90)))
PRESSURE = Device("/pressure", "pressure_link", 10.0, _mount((-0.2, 0, 0.08), (0, 0, 0)))
DVL = Device("/dvl/twist", "dvl_link", 8.0, _mount((-0.15, 0.05, -0.15), (180, 0, 0)))
ALTIMETER = Device("/range", "altimeter_link", 7.0, _mount((0.1, -0.08, -0.12), (0, 90, 0)))
ODOMETER = Device("/odometry/filtered", "base_link", 20.0, np.eye(4))

DEVICES = {"imu": IMU, "pressure": PRESSURE, "dvl": DVL, "range": ALTIMETER, "odom": ODOMETER}
# The odometry is made from two of these, so it adds nothing to them.
RAW_KINDS = ("imu", "pressure", "dvl", "range")


@dataclass(frozen=True)
class Faults:
    """Noises are deviations. The other errors have just this size, and a seeded sign or axis."""

    dvl_scale_error: float = 0.01
    dvl_bias_m_s: float = 0.01
    dvl_noise_m_s: float = 0.01
    attitude_noise_deg: float = 0.1
    imu_mount_error_deg: float = 0.3
    heading_drift_deg_s: float = 0.05
    range_noise_m: float = 0.02
    pressure_noise_pa: float = 50.0
    dropout_share: float = 0.06  # of the time, for the DVL and the altimeter

    @classmethod
    def none(cls) -> "Faults":
        return cls(*(0.0 for _ in fields(cls)))


class Instruments:
    """Each sensor has its own rate, phase and mount, and reads the same whichever others are on.

    The base is level apart from sway. Between frames it moves along a spline through them.
    """

    def __init__(self, dive: Dive, seed: int = 0, faults: Faults | None = None) -> None:
        if len(dive) < 2:
            raise InputError("instruments need a dive of at least two frames")
        self.dive, self.seed, self.faults = dive, seed, faults or Faults()
        self.base_from_camera = _camera_mount(dive.world_from_camera)
        world_from_base = dive.world_from_camera @ invert(self.base_from_camera)
        times_s = np.arange(len(dive)) / dive.rate_hz
        self._position = CubicSpline(times_s, world_from_base[:, :3, 3])
        self._rotation = RotationSpline(times_s, Rotation.from_matrix(world_from_base[:, :3, :3]))

    def world_from_base(self, stamps_ns: np.ndarray) -> np.ndarray:
        """The truth (N, 4, 4) at `stamps_ns` (N,)."""
        times_s = np.asarray(stamps_ns) / NS_PER_S
        return rigid(self._rotation(times_s).as_matrix(), self._position(times_s))

    def samples(self, kinds: Collection[str] = RAW_KINDS) -> list[Sample]:
        """What the `kinds` of sensor read, in time order. The kinds are the keys of `DEVICES`."""
        if unknown := sorted(set(kinds) - set(DEVICES)):
            raise InputError(f"no instrument is called {unknown[0]}: choose from {list(DEVICES)}")
        read = {
            "imu": self._attitudes,
            "pressure": self._pressures,
            "dvl": self._velocities,
            "range": self._altitudes,
            "odom": self._odometry,
        }
        samples = (sample for kind in DEVICES if kind in kinds for sample in read[kind]())
        return sorted(samples, key=lambda sample: sample.stamp_ns)

    def ticks_ns(self, device: Device) -> np.ndarray:
        """When `device` takes a reading (N,), whether or not it drops out."""
        period_ns = round(NS_PER_S / device.rate_hz)
        phase_ns = self._random(device, "phase").integers(period_ns)
        return np.arange(phase_ns, self.dive.stamp_ns(-1), period_ns)

    def dead_reckoning(self, stamps_ns: np.ndarray) -> np.ndarray:
        """`odom_from_base` (N, 4, 4) from the DVL and the IMU alone, which starts at the origin."""
        imu_ns, level_from_base = self._imu
        dvl_ns, velocity_m_s = self._dvl
        held_m_s = _resampled(imu_ns, dvl_ns, velocity_m_s)
        times_s = imu_ns / NS_PER_S
        dvl_m = cumulative_trapezoid(rotate(level_from_base, held_m_s), times_s, axis=0, initial=0)
        base_m = dvl_m - rotate(level_from_base, DVL.base_from_sensor[None, :3, 3])
        nearest = np.interp(stamps_ns, imu_ns, np.arange(len(imu_ns))).round().astype(int)
        return rigid(level_from_base[nearest], _resampled(stamps_ns, imu_ns, base_m - base_m[0]))

    @cached_property
    def _imu(self) -> tuple[np.ndarray, np.ndarray]:
        """Stamps (N,) and `level_from_base` (N, 3, 3), whose heading starts anywhere."""
        random, faults, stamps_ns = self._random(IMU), self.faults, self.ticks_ns(IMU)
        drift_deg_s = random.choice([-1, 1]) * faults.heading_drift_deg_s
        heading_deg = random.uniform(0, 360) + drift_deg_s * stamps_ns / NS_PER_S
        error_deg = faults.imu_mount_error_deg * _direction(random)
        error_deg = error_deg + random.normal(0, faults.attitude_noise_deg, (len(stamps_ns), 3))
        level_from_base = (
            Rotation.from_rotvec(np.outer(heading_deg, [0, 0, 1]), degrees=True)
            * self._rotation(stamps_ns / NS_PER_S)
            * Rotation.from_rotvec(error_deg, degrees=True)
        )
        return stamps_ns, level_from_base.as_matrix()

    @cached_property
    def _dvl(self) -> tuple[np.ndarray, np.ndarray]:
        """Stamps (N,) and velocities (N, 3) in the base's axes."""
        random, faults, stamps_ns = self._random(DVL), self.faults, self._locked_ns(DVL)
        before, after = (
            self._places(DVL, stamps_ns + sign * _DIFFERENCE_S * NS_PER_S) for sign in (-0.5, 0.5)
        )
        true_m_s = rotate(invert(self.world_from_base(stamps_ns)), (after - before) / _DIFFERENCE_S)
        gain = 1 + random.choice([-1, 1]) * faults.dvl_scale_error
        bias_m_s = faults.dvl_bias_m_s * _direction(random)
        return stamps_ns, random.normal(gain * true_m_s + bias_m_s, faults.dvl_noise_m_s)

    def _attitudes(self) -> list[Sample]:
        return [Attitude(int(t), IMU.topic, turn) for t, turn in zip(*self._imu, strict=True)]

    def _velocities(self) -> list[Sample]:
        lever_m = DVL.base_from_sensor[:3, 3]
        return [Velocity(int(t), DVL.topic, v, lever_m) for t, v in zip(*self._dvl, strict=True)]

    def _pressures(self) -> list[Sample]:
        stamps_ns, lever_m = self.ticks_ns(PRESSURE), PRESSURE.base_from_sensor[:3, 3]
        surface_m = self.dive.world_from_camera[:, 2, 3].max() + _WATER_ABOVE_M
        true_pa = _AIR_PA + _PA_PER_M * (surface_m - self._places(PRESSURE, stamps_ns)[:, 2])
        read_pa = self._random(PRESSURE).normal(true_pa, self.faults.pressure_noise_pa)
        return [
            Pressure(int(t), PRESSURE.topic, float(pascals), lever_m)
            for t, pascals in zip(stamps_ns, read_pa, strict=True)
        ]

    def _altitudes(self) -> list[Sample]:
        stamps_ns, mount = self._locked_ns(ALTIMETER), ALTIMETER.base_from_sensor
        true_m = self._ranges_m(self.world_from_base(stamps_ns) @ mount)
        read_m = self._random(ALTIMETER).normal(true_m, self.faults.range_noise_m)
        return [
            Altitude(int(t), ALTIMETER.topic, transform(mount, np.array([range_m, 0, 0])))
            for t, range_m in zip(stamps_ns, read_m, strict=True)
            if np.isfinite(range_m)
        ]

    def _odometry(self) -> list[Sample]:
        stamps_ns = self.ticks_ns(ODOMETER)
        poses = zip(stamps_ns, self.dead_reckoning(stamps_ns), strict=True)
        return [Odometry(int(t), ODOMETER.topic, odom_from_base) for t, odom_from_base in poses]

    def _ranges_m(self, world_from_sensor: np.ndarray) -> np.ndarray:
        """The first echo (N,) along each sensor's x, from a camera of four pixels that looks so."""
        world_from_beam = torch.tensor(world_from_sensor[..., [1, 2, 0, 3]], dtype=torch.float32)
        ranges_m = []
        for poses in world_from_beam.split(_BEAMS_AT_ONCE):
            rays = _BEAM.view(3, 2, 2).expand(len(poses), -1, -1, -1)
            hits = cast(self.dive.seabed, Viewpoints(poses, rays, torch.ones(len(poses))))
            ranges_m.append(hits.depth_m.amin((1, 2)))
        return torch.cat(ranges_m).double().numpy()

    def _places(self, device: Device, stamps_ns: np.ndarray) -> np.ndarray:
        return (self.world_from_base(stamps_ns) @ device.base_from_sensor)[:, :3, 3]

    def _locked_ns(self, device: Device) -> np.ndarray:
        """The ticks at which an acoustic sensor has the bottom. It has it at the start."""
        stamps_ns = self.ticks_ns(device)
        spells = (stamps_ns / NS_PER_S / _DROPOUT_S).astype(int)
        draws = self._random(device, "dropouts").random(spells.max(initial=0) + 1)
        return stamps_ns[(draws[spells] >= self.faults.dropout_share) | (spells == 0)]

    def _random(self, device: Device, purpose: str = "errors") -> np.random.Generator:
        return np.random.default_rng([self.seed, *f"{device.topic} {purpose}".encode()])


def _camera_mount(world_from_camera: np.ndarray) -> np.ndarray:
    """`base_from_camera`, pitched down as the camera is on average, to a whole degree."""
    down_in_camera = -world_from_camera[:, 2, :3].mean(0)
    pitch_deg = np.degrees(np.arctan2(down_in_camera[2], down_in_camera[1])).round()
    base_from_housing = _mount(_CAMERA_IN_BASE_M, (0, pitch_deg, 0))
    return base_from_housing @ rigid(_BASE_FROM_LEVEL_CAMERA, np.zeros(3))


def _direction(random: np.random.Generator) -> np.ndarray:
    vector = random.standard_normal(3)
    return vector / np.linalg.norm(vector)


def _resampled(wanted_ns: np.ndarray, stamps_ns: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.stack([np.interp(wanted_ns, stamps_ns, column) for column in values.T], axis=1)
