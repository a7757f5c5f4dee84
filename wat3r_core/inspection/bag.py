"""Inspects a ROS 1 or ROS 2 bag."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wat3r_core.frames import NS_PER_S
from wat3r_core.inspection import gaps
from wat3r_core.inspection.bag_contents import contents, image_topics, is_slow_to_open
from wat3r_core.inspection.bag_sample import STRETCH_NS, BagSample
from wat3r_core.inspection.camera import inspect_camera
from wat3r_core.inspection.camera_info import camera_info_problems
from wat3r_core.inspection.clocks import camera_clock_problems, latency_s
from wat3r_core.inspection.pictures import STRETCHES, PictureCheck
from wat3r_core.inspection.report import Problem, Report
from wat3r_core.inspection.sensors import camera_mount, inspect_sensors
from wat3r_core.inspection.wording import counted
from wat3r_core.navigation.logs import MAX_GAP_S
from wat3r_core.readers.bag import BagRecording
from wat3r_core.readers.bag_file import BagFile, open_bag
from wat3r_core.readers.messages import header_of
from wat3r_core.readers.source import NEVER_NS, Span
from wat3r_core.settings import Settings

# An altimeter or a DVL misses a few echoes on any dive.
_MIN_SENSOR_GAP_S = 2.0
_LOSS_FIX = "A run needs no repair. If this is a copy, compare it with the original."
_GAP_FIX = "Check the camera's link and the recorder's disk, or keep to one side with --start."


def inspect_bag(
    report: Report, paths: Sequence[Path], image_topic: str | None, settings: Settings, span: Span
) -> None:
    with open_bag(paths) as bag:
        try:
            report.recording = contents(paths[0], bag)
            report.cameras = image_topics(bag, image_topic)
            recording = BagRecording(paths[0], bag, image_topic, settings)
            recording.select(span)
            report.footage.image_topic = recording.topic.name
            report.footage.frames = recording.frame_count
            report.footage.encoding = next(each.encoding for each in report.cameras if each.used)
            recording.calibrate(settings)
            _inspect_stream(report, recording, settings)
        finally:
            report.problems[:0] = [Problem("damaged", loss, _LOSS_FIX) for loss in bag.losses]


def _inspect_stream(report: Report, recording: BagRecording, settings: Settings) -> None:
    check = inspect_camera(report, recording, settings)
    bag, camera, footage = recording.bag, recording.topic, report.footage
    start_ns = bag.start_ns + recording.span.start_ns
    stop_ns = min(bag.start_ns + recording.span.end_ns, bag.end_ns + 1)
    if is_slow := is_slow_to_open(bag):
        first_ns = next((each.received_ns for each in bag.records([camera], start_ns)), start_ns)
        window_ns = first_ns, min(first_ns + STRETCHES * STRETCH_NS, stop_ns)
    else:
        images_ns = bag.record_times_ns([camera], start_ns, stop_ns)[camera]
        window_ns = (int(images_ns[0]), int(images_ns[-1]) + 1) if len(images_ns) else (0, 1)
    sample = BagSample(recording, settings, window_ns, check)
    starts_ns = _stretch_starts_ns(*window_ns)
    sample.read(starts_ns)

    heard = sample.heard[camera]
    footage.stamps = "header" if sample.stamps.uses_headers else "record"
    footage.latency_s = latency_s(heard)
    footage.frame_id = header_of(heard.last).frame_id if heard.last else None
    footage.camera_mount = camera_mount(sample, settings)
    report.problems += camera_info_problems(recording, settings, starts_ns)
    report.problems += camera_clock_problems(sample, camera, bag.start_ns)
    report.problems += [*_unreadable(sample.faults, check), *check.problems]
    inspect_sensors(report, sample, settings)

    if is_slow:
        stamped_ns = [ns for pairs in heard.stretches.values() for _, ns in pairs]
        footage.rate_hz = gaps.rate_hz(_elapsed_s(bag, np.array(stamped_ns)))
        report.checked.append(
            "Its files are compressed whole, and slow to unpack. So only the start is sampled, "
            "counts come from the metadata, and gaps are not looked for."
        )
    else:
        images_s = _elapsed_s(bag, images_ns)
        footage.frames, footage.rate_hz = len(images_s), gaps.rate_hz(images_s)
        report.problems += _image_gaps(recording, images_s, (stop_ns - bag.start_ns) / NS_PER_S)
        report.problems += _sensor_gaps(report, bag, sample, window_ns)
        report.checked.append("Counts and gaps come from the record time of every message.")
    report.checked.append(
        f"The rest comes from a sample: the stamps of {counted(heard.count, 'image')}, the sensors "
        f"beside them, and {counted(check.count, 'decoded frame')}."
    )


def _stretch_starts_ns(start_ns: int, stop_ns: int) -> list[int]:
    """The last stretch ends at `stop_ns`. In a short time, they leave nothing out."""
    room_ns = stop_ns - start_ns
    count = min(-(-room_ns // STRETCH_NS), STRETCHES)
    return [start_ns + (room_ns - STRETCH_NS) * step // max(count - 1, 1) for step in range(count)]


def _elapsed_s(bag: BagFile, times_ns: np.ndarray) -> np.ndarray:
    return (times_ns - min(bag.start_ns, NEVER_NS)) / NS_PER_S


def _unreadable(faults: list[str], check: PictureCheck) -> list[Problem]:
    if not faults:
        return []
    message = (
        f"{len(faults)} of {len(faults) + check.count} sampled frames do not decode. A run drops "
        f"them. The first: {faults[0]}"
    )
    return [Problem("unreadable_frames", message, "Check the camera's driver and its link.")]


def _image_gaps(recording: BagRecording, images_s: np.ndarray, end_s: float) -> list[Problem]:
    name, start_s = recording.topic.name, recording.span.start_s
    problems = gaps.image_gaps(name, images_s, _GAP_FIX)
    if short := gaps.shortfall(name, images_s, start_s, end_s, "the recording does"):
        fix = (
            "A run covers only the time with images. If more were meant, check the camera's driver."
        )
        problems.append(Problem("image_gap", short, fix))
    return problems


def _sensor_gaps(
    report: Report, bag: BagFile, sample: BagSample, window_ns: tuple[int, int]
) -> list[Problem]:
    used = {(sensor.kind, sensor.topic) for sensor in report.sensors if sensor.used}
    kinds = {
        topic: kind for kind, topic in sample.sensors.choice.kinds if (kind, topic.name) in used
    }
    start_s, end_s = _elapsed_s(bag, np.array(window_ns))
    fix = "A run goes on without it for that time. Check its driver and its link."
    problems = []
    for topic, times_ns in bag.record_times_ns(kinds, *window_ns).items():
        times_s = _elapsed_s(bag, times_ns)
        found = (
            gaps.gaps(topic.name, times_s, max(MAX_GAP_S[kinds[topic]], _MIN_SENSOR_GAP_S)),
            gaps.shortfall(topic.name, times_s, start_s, end_s, "the images do"),
        )
        problems += [Problem("sensor_gap", message, fix) for message in found if message]
    return problems
