"""Inspects videos and image folders."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wat3r_core.frames import NS_PER_S
from wat3r_core.inspection import gaps
from wat3r_core.inspection.camera import inspect_camera
from wat3r_core.inspection.file_sample import FileSample
from wat3r_core.inspection.report import Contents, Report
from wat3r_core.inspection.wording import counted
from wat3r_core.readers.folder import FolderRecording
from wat3r_core.readers.recording import open_recording
from wat3r_core.readers.source import WHOLE, Recording, Span
from wat3r_core.settings import Settings

# Packets are counted by reading the whole file.
_MAX_COUNTED_BYTES = 1 << 30


def inspect_files(
    report: Report, paths: Sequence[Path], image_topic: str | None, settings: Settings, span: Span
) -> None:
    footage = report.footage
    with open_recording(paths, image_topic, settings, span) as recording:
        footage.frames = recording.frame_count
        (_inspect_folders if paths[0].is_dir() else _inspect_videos)(report, paths, recording)
        report.can_be_metric = False
        report.scale_reason = "Units are arbitrary. Only a bag holds the sensors that give metres."
        check = inspect_camera(report, recording, settings)

    sample = FileSample(paths, span, check)
    first_s = sample.read_start()
    rate_hz = gaps.rate_hz(first_s)
    if footage.stamps == "video":
        footage.rate_hz = footage.rate_hz or rate_hz
    if rate_hz and recording.duration_s:
        end_s = min(span.end_s, recording.duration_s)
        if footage.frames is None:
            footage.frames = round((end_s - span.start_s) * rate_hz)
        if len(first_s) == check.per_stretch:
            sample.read_on(first_s[-1] + 0.5 / rate_hz, end_s, rate_hz)
    report.problems += [*sample.problems, *check.problems]
    report.checked.append(f"The rest comes from a sample: {counted(check.count, 'decoded frame')}.")


def _inspect_folders(report: Report, folders: Sequence[Path], recording: Recording) -> None:
    files = [file for folder in folders for file in FolderRecording(folder).files]
    suffixes = Counter(file.suffix.lower().lstrip(".") for file in files)
    size_bytes = sum(file.stat().st_size for file in files if file.exists())
    report.recording = Contents(
        recording.name, "Image folder", tuple(map(str, folders)), size_bytes
    )
    report.footage.encoding = ", ".join(suffix for suffix, _ in suffixes.most_common())
    report.footage.frames = int(_within(recording.span, np.arange(len(files))).sum())
    report.footage.stamps = "index"
    report.checked.append("The count is of the files' names.")


def _inspect_videos(report: Report, videos: Sequence[Path], recording: Recording) -> None:
    from wat3r_core.inspection.video import survey_video

    footage, span = report.footage, recording.span
    size_bytes = sum(video.stat().st_size for video in videos)
    is_counted = size_bytes <= _MAX_COUNTED_BYTES
    surveys = [survey_video(video, is_counted) for video in videos]
    container = " and ".join(dict.fromkeys(survey.container for survey in surveys))
    report.recording = Contents(
        recording.name, container, tuple(map(str, videos)), size_bytes, recording.duration_s
    )
    footage.encoding = ", ".join(dict.fromkeys(survey.encoding for survey in surveys))
    footage.stamps = "video"
    if not is_counted:
        report.checked.append(
            "The video is large: its count is stated or estimated, and gaps are not looked for."
        )
        return
    report.checked.append("The count and gaps come from every packet of the video.")
    if span == WHOLE:
        footage.frames = sum(survey.frames or 0 for survey in surveys)
    for video, survey in zip(videos, surveys, strict=True):
        if (times_s := survey.times_s) is None:
            continue
        if len(videos) == 1:
            times_s = times_s[_within(span, times_s)]
            footage.frames = len(times_s)
        footage.rate_hz = footage.rate_hz or gaps.rate_hz(times_s)
        report.problems += gaps.image_gaps(video.name, times_s, "Keep to one side with --start.")


def _within(span: Span, times_s: np.ndarray) -> np.ndarray:
    times_ns = (times_s * NS_PER_S).round()
    return (times_ns >= span.start_ns) & (times_ns < span.end_ns)
