"""Which of a bag's sensors a run would use, where they sit, and whether they give metres."""

import warnings

import numpy as np
from scipy.spatial.transform import Rotation

from wat3r_core.geometry import invert
from wat3r_core.inspection.bag_sample import BagSample
from wat3r_core.inspection.clocks import SYNC_FIX, sensor_clock_problems
from wat3r_core.inspection.report import Mount, Problem, Report, Sensor
from wat3r_core.navigation.logs import GRAVITY_M_S2, HULL_AIR_M
from wat3r_core.readers.topics import Topic
from wat3r_core.sensors.clocks import stamp_ns
from wat3r_core.sensors.mounts import LINK_FROM_OPTICAL, Mounts
from wat3r_core.sensors.readings import READERS
from wat3r_core.sensors.transforms import frame_name
from wat3r_core.settings import Settings

# Less of a change in depth gives no scale, and a hull's air changes less as it warms.
_MIN_DIVE_M = 0.2
_SCALE_SOURCES = {
    "dvl": "the DVL, once the vehicle travels",
    "odom": "the odometry, once the vehicle travels",
    "range": "the altimeter, if the camera sees the ground under its beam",
    "pressure": "the change of depth",
}
_HULL_AIR = "It stays near {:.0f} kPa in the sample, as the air in a hull does."
_UNUSED_FIX = "Mend that, or set {}_topic to another topic or to off."


def inspect_sensors(report: Report, sample: BagSample, settings: Settings) -> None:
    depths_m = {
        log.source: log.values[:, 0] for log in sample.logbook.logs() if log.kind == "pressure"
    }
    in_air = [name for name, metres in depths_m.items() if _is_air(metres)]
    faults = {(each.kind, each.source): each.fault for each in sample.sensors.reports}
    fixes = {}
    choice = sample.sensors.choice
    for kind, topic in choice.kinds:
        if fault := faults.get((kind, topic.name)):
            fixes[f"{topic.name} is not used. {fault}"] = _UNUSED_FIX.format(kind)
        elif kind == "pressure" and topic.name in in_air:
            fault = _HULL_AIR.format(_kilopascals(depths_m[topic.name], settings))
        elif sample.base_from_camera is None:
            fault = "The camera's mount is unknown."
        else:
            report.problems += sensor_clock_problems(
                kind, topic.name, sample.heard[topic], _camera_latency_s(report), settings
            )
        reason = fault or choice.reasons[kind, topic]
        placed = _placement(kind, topic, sample, settings)
        report.sensors.append(Sensor(kind, topic.name, not fault, reason, *placed))
    report.sensors += _passed_over(sample)

    for warning in sample.sensors.warnings:
        if warning in sample.sensors.rig.clock_warnings:
            report.problems.append(Problem("sensor_stamps", warning, SYNC_FIX))
        elif warning in fixes:
            report.problems.append(Problem("unused_sensor", warning, fixes[warning]))
        else:
            report.problems.append(Problem("sensor_setup", warning))
    if in_air and len(in_air) == len(depths_m):
        report.problems.append(
            Problem(
                "hull_air",
                f"{in_air[0]} may measure the air in the hull. A run uses it only once it has "
                "followed a change of depth.",
                "Record the sensor that is in the water, as a FluidPressure in pascals.",
            )
        )
    dives = any(np.ptp(metres) >= _MIN_DIVE_M for metres in depths_m.values())
    report.can_be_metric, report.scale_reason = _scale(report.sensors, dives)


def camera_mount(sample: BagSample, settings: Settings) -> Mount | None:
    if sample.base_from_camera is None:
        return None
    return _mount("camera", sample.base_from_camera @ invert(LINK_FROM_OPTICAL), settings, "tf")


def _camera_latency_s(report: Report) -> float | None:
    return report.footage.latency_s if report.footage.stamps == "header" else 0.0


def _is_air(depths_m: np.ndarray) -> bool:
    low_m, high_m = HULL_AIR_M
    return bool(
        low_m < depths_m.min() <= depths_m.max() < high_m and np.ptp(depths_m) < _MIN_DIVE_M
    )


def _kilopascals(depths_m: np.ndarray, settings: Settings) -> float:
    return float(depths_m.mean()) * settings.water_density * GRAVITY_M_S2 / 1000


def _passed_over(sample: BagSample) -> list[Sensor]:
    """Each topic once. Odometry has the type of two kinds, and is told as the likelier."""
    choice = sample.sensors.choice
    chosen = {topic for _, topic in choice.kinds}
    rivals = {each.source: each.kind for each in choice.passed_over}
    sensors = {
        topic: Sensor(kind, topic.name, False, reason)
        for (kind, topic), reason in choice.reasons.items()
        if topic not in chosen and rivals.get(topic.name, kind) == kind
    }
    return list(sensors.values())


def _placement(
    kind: str, topic: Topic, sample: BagSample, settings: Settings
) -> tuple[str | None, Mount | None]:
    """The frame that its messages name, and its mount."""
    if (message := sample.heard[topic].last) is None:
        return None, None
    frame_id = READERS[kind](topic.name).frame_id(message)
    mounts = Mounts(settings, sample.sensors.rig.tree)
    placed = mounts.base_from_sensor(kind, frame_id, stamp_ns(message.header))
    if placed is None:
        return frame_id, None
    is_base = frame_name(frame_id) == frame_name(settings.base_frame)
    return frame_id, _mount(kind, placed, settings, "base_frame" if is_base else "tf")


def _mount(kind: str, base_from_sensor: np.ndarray, settings: Settings, source: str) -> Mount:
    """From its setting if there is one, and else from `source`."""
    if given := settings.mount(kind):
        return Mount(f"{kind}_mount", given[:3], given[3:])
    with warnings.catch_warnings():
        # Looking straight down is a gimbal lock. The angles that come back are still right.
        warnings.simplefilter("ignore", UserWarning)
        angles_deg = Rotation.from_matrix(base_from_sensor[:3, :3]).as_euler("xyz", degrees=True)
    xyz_m, rpy_deg = (
        tuple(round(float(value), 4) + 0.0 for value in each)
        for each in (base_from_sensor[:3, 3], angles_deg)
    )
    return Mount(source, xyz_m, rpy_deg)


def _scale(sensors: list[Sensor], dives: bool) -> tuple[bool, str]:
    used = {sensor.kind for sensor in sensors if sensor.used}
    sources = [
        source
        for kind, source in _SCALE_SOURCES.items()
        if kind in used and (dives or kind != "pressure")
    ]
    if sources:
        return True, f"Lengths can come from {'; from '.join(sources)}."
    if "pressure" in used:
        return False, f"Pressure alone needs a change of depth of {_MIN_DIVE_M} m. None is sampled."
    if any(sensor.kind in _SCALE_SOURCES for sensor in sensors):
        return False, "Units are arbitrary, as no sensor that measures a length is used."
    return False, "Units are arbitrary without a DVL, odometry, an altimeter or pressure."
