"""Whether a bag has CameraInfo, and whether that stays as a run first finds it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from wat3r_core.errors import InputError
from wat3r_core.frames import NS_PER_S
from wat3r_core.inspection.bag_sample import STRETCH_NS
from wat3r_core.inspection.camera import CALIBRATION_FIX
from wat3r_core.inspection.report import Problem
from wat3r_core.inspection.wording import duration
from wat3r_core.readers.bag import BagRecording
from wat3r_core.readers.bag_file import BagFile
from wat3r_core.readers.calibration_choice import choose_calibration
from wat3r_core.readers.topics import Topic, choose_camera_info_topic
from wat3r_core.settings import Settings

# At each place, in case two cameras take turns on one topic.
_INFOS = 4


def camera_info_problems(
    recording: BagRecording, settings: Settings, starts_ns: Sequence[int]
) -> list[Problem]:
    bag, camera, used = recording.bag, recording.topic, recording.calibration
    if settings.calibration:
        return []
    if (info := choose_camera_info_topic(bag.topics, camera)) is None:
        message = (
            "The bag has no CameraInfo. An estimated camera is less exact than a calibrated one."
        )
        return (
            []
            if recording.chosen.warnings
            else [Problem("no_calibration", message, CALIBRATION_FIX)]
        )
    height, width, _ = recording.first_picture().shape
    for record_ns, message in _camera_infos(bag, info, starts_ns):
        lens = choose_calibration(settings, (width, height), camera.name, info.name, [message])
        if lens.calibration and not (used and used.is_like(lens.calibration)):
            at_s = (record_ns - bag.start_ns) / NS_PER_S
            first = f"fx {used.fx:.2f}" if used else "an unusable one"
            return [
                Problem(
                    "changing_calibration",
                    f"The CameraInfo on {info.name} has changed by {duration(at_s)}, from {first} "
                    f"to one with fx {lens.calibration.fx:.2f}. A run goes by the first.",
                    "Reconstruct each setting of the lens on its own, with --start and --end.",
                )
            ]
    return []


def _camera_infos(bag: BagFile, info: Topic, starts_ns: Sequence[int]) -> Iterator[tuple[int, Any]]:
    """A few from each start on, up to the end of the last stretch."""
    for start_ns in starts_ns:
        for record in islice(bag.records([info], start_ns, starts_ns[-1] + STRETCH_NS), _INFOS):
            with suppress(InputError):
                yield record.received_ns, bag.message(record)
