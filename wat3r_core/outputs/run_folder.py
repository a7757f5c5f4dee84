"""The folder that a run is written to."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import BinaryIO

from wat3r_core.errors import InputError, Wat3rError
from wat3r_core.outputs.formats import write_calibration, write_ply, write_tum
from wat3r_core.outputs.report import render_report
from wat3r_core.outputs.summary import SEGMENTS_FOLDER, Summary, summarise
from wat3r_core.results import Reconstruction

TRAJECTORY = "trajectory.tum"
MAP = "map.ply"
SUMMARY = "summary.json"
REPORT = "report.html"
ESTIMATED_CAMERA = "estimated_camera.yaml"


def claim_folder(path: Path | str) -> Path:
    """Create the folder before the work starts, so that a run is never lost for want of one."""
    folder = Path(path)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        names = [TRAJECTORY, MAP, SUMMARY, REPORT, ESTIMATED_CAMERA, SEGMENTS_FOLDER]
        if _records_a_failure(folder / SUMMARY):
            names.remove(SUMMARY)
        if earlier := [name for name in names if (folder / name).exists()]:
            raise InputError(
                f"{folder} holds an earlier run ({', '.join(earlier)}), which is never "
                "overwritten. Choose another folder, or remove that one."
            )
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"Cannot use {folder} as the output folder: {error.strerror}. Choose another."
        ) from error
    return folder


def write_run(
    folder: Path, reconstruction: Reconstruction, *, source: str, seconds: float
) -> Summary:
    """Write the run into a claimed folder, in place of an earlier call's files.

    A reconstruction without segments writes only the summary, and never displaces a saved map.
    """
    summary = summarise(reconstruction, source, seconds)
    if not reconstruction.segments and (folder / MAP).exists():
        return summary
    try:
        for segment, part in zip(reconstruction.segments, summary.per_segment, strict=True):
            with _replacing(folder / part.folder / TRAJECTORY) as file:
                write_tum(file, segment)
            with _replacing(folder / part.folder / MAP) as file:
                write_ply(file, segment)
        _remove_segments_from(folder, max(summary.segments, 1))
        if reconstruction.calibration and not reconstruction.calibrated:
            with _replacing(folder / ESTIMATED_CAMERA) as file:
                write_calibration(file, reconstruction.calibration)
        with _replacing(folder / SUMMARY) as file:
            text = json.dumps(asdict(summary), indent=2, default=lambda number: number.item())
            file.write(f"{text}\n".encode())
        if reconstruction.segments:
            with _replacing(folder / REPORT) as file:
                file.write(render_report(reconstruction, summary).encode(errors="replace"))
    except OSError as error:
        raise Wat3rError(f"Cannot write the run to {folder}: {error.strerror}.") from error
    return summary


def _records_a_failure(summary: Path) -> bool:
    """Whether it is the summary of a run that gave nothing, which a new try may replace."""
    try:
        return bool(json.loads(summary.read_bytes())["per_segment"] == [])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return False


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole and on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _remove_segments_from(folder: Path, index: int) -> None:
    """Remove what an earlier call wrote for segments that no longer exist, and nothing else."""
    while (stale := folder / SEGMENTS_FOLDER / str(index)).is_dir():
        for name in (TRAJECTORY, MAP):
            (stale / name).unlink(missing_ok=True)
        with suppress(OSError):
            stale.rmdir()
            stale.parent.rmdir()
        index += 1
