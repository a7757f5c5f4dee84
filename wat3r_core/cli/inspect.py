"""`wat3r inspect`."""

from collections.abc import Iterator, Sequence
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wat3r_core.cli.console import PlainConsole, console
from wat3r_core.cli.options import (
    Assignments,
    CalibrationFile,
    Config,
    End,
    ImageTopic,
    Inputs,
    Mask,
    Start,
    settings_from,
)
from wat3r_core.errors import InputError
from wat3r_core.folders import user_path

if TYPE_CHECKING:
    import numpy as np


def inspect(
    sources: Inputs,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one JSON document in place of the text.")
    ] = False,
    save_frame: Annotated[
        Path | None,
        typer.Option(metavar="FILE.png", help="Save the first frame, decoded but not rectified."),
    ] = None,
    calibration: CalibrationFile = None,
    image_topic: ImageTopic = None,
    start: Start = 0,
    end: End = inf,
    mask: Mask = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Show what a recording holds, what a run would use and why, and what looks wrong."""
    from wat3r_core.cli.inspect_text import page
    from wat3r_core.inspection.inspector import inspect_recording
    from wat3r_core.inspection.report import Report
    from wat3r_core.readers.source import Span

    report = Report()
    try:
        settings = settings_from(config, assignments, calibration=calibration, mask=mask)
        if save_frame:
            named = (config, settings.calibration, settings.mask)
            _check_target(save_frame, [*sources, *(user_path(each) for each in named if each)])
        with console.status("Inspecting"):
            report = inspect_recording(sources, image_topic, settings, Span(start, end))
        if save_frame and report.first_picture is not None:
            _save(report.first_picture, save_frame)
    except InputError as error:
        report.error = report.error or str(error)

    if as_json:
        print(report.as_json())
    elif report.recording:
        options = [
            ("--image-topic", image_topic),
            ("--calibration", calibration),
            ("--mask", mask),
            ("--config", config),
            ("--start", start or None),
            ("--end", None if end == inf else end),
            *(("--set", assignment) for assignment in assignments or []),
        ]
        output = PlainConsole(stderr=False)
        for line in page(report, list(_arguments(sources, options)), output.width):
            output.print(line)
    if report.error:
        raise InputError(report.error)


def _arguments(sources: Sequence[Path], options: Sequence[tuple[str, object]]) -> Iterator[str]:
    """The words that name the same input to another command."""
    for source in map(str, sources):
        yield f"./{source}" if source.startswith("-") else source
    for flag, value in options:
        if value is not None:
            yield from (flag, f"{value:.15g}" if isinstance(value, float) else str(value))


def _check_target(target: Path, inputs: Sequence[Path]) -> None:
    """Links count: an image folder may be made of them, and the target may be one."""
    if target.suffix.lower() != ".png":
        raise InputError(f"--save-frame writes PNG, so {target} must end in .png.")
    try:
        for path in inputs:
            files = list(path.iterdir()) if path.is_dir() else [path]
            if path.resolve() in (target.parent.resolve(), target.resolve().parent) or (
                target.exists() and any(file.exists() and file.samefile(target) for file in files)
            ):
                raise InputError(
                    f"--save-frame {target} would change the input {path}. Save it somewhere else."
                )
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error


def _save(rgb: "np.ndarray", target: Path) -> None:
    from PIL import Image

    try:
        Image.fromarray(rgb).save(target, "PNG", compress_level=1)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}.") from error
    console.print(f"Saved the first frame as {target}.")
