"""What sampled header stamps say, against the record time and against each other."""

from statistics import median

import numpy as np

from wat3r_core.frames import NS_PER_S
from wat3r_core.inspection.bag_sample import BagSample, Heard
from wat3r_core.inspection.report import Problem
from wat3r_core.inspection.wording import duration
from wat3r_core.readers.topics import Topic
from wat3r_core.sensors.clocks import TOLERANCE_NS
from wat3r_core.settings import Settings

SYNC_FIX = (
    "Stamp each message with its time of capture, and keep the computers' clocks together with "
    "chrony or PTP."
)
_TOLERANCE_S = TOLERANCE_NS / NS_PER_S
# A run estimates a smaller offset between the camera and a sensor.
_MAX_ESTIMATED_S = 0.3
_NOTABLE_SHARE = 0.1
_MIN_STEPS = 20
# Steps between images count as whole periods if they are this near to such.
_PERIOD_SLACK = 0.2


def latency_s(heard: Heard) -> float | None:
    """Record time less header stamp, as it usually is at the start."""
    return next(iter(_latencies_s(heard).values()), None)


def camera_clock_problems(sample: BagSample, camera: Topic, start_ns: int) -> list[Problem]:
    """`start_ns` is the bag's."""
    heard = sample.heard[camera]
    problems = [Problem("image_stamps", warning, SYNC_FIX) for warning in sample.stamps.warnings]
    if not problems and (skew := _skew(camera.name, _latencies_s(heard), start_ns)):
        problems.append(Problem("clock_skew", skew, SYNC_FIX))
    if sample.late:
        late = (
            f"{sample.late} of {heard.count} sampled images have a stamp no later than the one "
            "before. A run drops them."
        )
        problems.append(Problem("image_stamps", late, f"Let one node publish on {camera.name}."))
    if sample.stamps.uses_headers and (share := _missing_share(heard)) > _NOTABLE_SHARE:
        problems.append(
            Problem(
                "dropped_frames",
                f"By the sampled stamps, about {share:.0%} of the camera's frames are missing.",
                "Record on the camera's own computer, or record compressed images.",
            )
        )
    return problems


def sensor_clock_problems(
    kind: str, name: str, heard: Heard, camera_latency_s: float | None, settings: Settings
) -> list[Problem]:
    """What a run does not notice for itself."""
    problems = []
    stamps_ns = [ns for pairs in heard.stretches.values() for ns, _ in pairs if ns]
    if (repeated := len(stamps_ns) - len(set(stamps_ns))) > _NOTABLE_SHARE * len(stamps_ns):
        message = (
            f"{repeated} of {len(stamps_ns)} sampled messages on {name} repeat a stamp. "
            "A run drops them."
        )
        problems.append(Problem("sensor_stamps", message, "Stamp each reading with its own time."))
    own_s = latency_s(heard)
    is_set = settings.time_offset_s(kind) or settings.camera_time_offset
    if own_s is None or camera_latency_s is None or is_set or problems:
        return problems
    if _MAX_ESTIMATED_S < abs(offset_s := own_s - camera_latency_s) <= _TOLERANCE_S:
        problems.append(
            Problem(
                "clock_skew",
                f"Of messages that arrive together, those on {name} are stamped "
                f"{duration(abs(offset_s))} {'before' if offset_s > 0 else 'after'} the images. "
                "A run takes both stamps as true.",
                "That is right if one of them only travels slowly. If their clocks differ, add "
                f"--set {kind}_time_offset={offset_s:.2f}",
            )
        )
    return problems


def _latencies_s(heard: Heard) -> dict[int, float]:
    """By the start of each stretch. Stamps of zero say nothing."""
    return {
        start_ns: median(delays_ns) / NS_PER_S
        for start_ns, pairs in heard.stretches.items()
        if (delays_ns := [record_ns - header_ns for header_ns, record_ns in pairs if header_ns])
    }


def _skew(name: str, latencies_s: dict[int, float], start_ns: int) -> str | None:
    first_s = next(iter(latencies_s.values()), 0)
    for at_ns, later_s in latencies_s.items():
        if abs(later_s - first_s) > _TOLERANCE_S:
            return (
                f"By {duration((at_ns - start_ns) / NS_PER_S)}, the header stamps on {name} have "
                f"moved by {first_s - later_s:+.1f} s against the record time. A clock has stepped "
                "or drifted, or images have queued up."
            )
    if abs(first_s) <= _TOLERANCE_S:
        return None
    return (
        f"The header stamps on {name} are {duration(abs(first_s))} "
        f"{'behind' if first_s > 0 else 'ahead of'} the record time. A run goes by the headers."
    )


def _missing_share(heard: Heard) -> float:
    """Of a camera with a fixed rate. A long gap counts as a few frames: it is told on its own."""
    stamps_ns = (np.unique([ns for ns, _ in pairs if ns]) for pairs in heard.stretches.values())
    steps_ns = np.concatenate([[], *map(np.diff, stamps_ns)])
    if len(steps_ns) < _MIN_STEPS:
        return 0.0
    periods = steps_ns / np.percentile(steps_ns, 20)
    whole = periods.round()
    if (np.abs(periods - whole) > _PERIOD_SLACK * np.sqrt(whole)).mean() > _NOTABLE_SHARE:
        return 0.0
    return float(1 - len(whole) / whole.clip(1, 4).sum())
