"""`wat3r reconstruct`."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from math import inf
from pathlib import Path
from signal import Signals
from typing import TYPE_CHECKING, Annotated

import typer

from wat3r_core.cli.console import console, progress_bars, stop_requests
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
from wat3r_core.errors import InputError, NothingReconstructedError, StoppedError, Wat3rError
from wat3r_core.settings import Settings
from wat3r_core.workers import read_ahead

if TYPE_CHECKING:
    from wat3r_core.frames import Frame, Sample
    from wat3r_core.readers.recording import Recording
    from wat3r_core.reconstructor import Reconstructor

_MAX_BATCH = 1000
_NO_CALIBRATION = "No calibration: the camera is estimated. Shapes are truer with one."
_NO_SECOND_READING = "The run must start again, which a pipe cannot. Save the video to a file."


def reconstruct(
    sources: Inputs,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write the run to.")],
    model: Annotated[
        str | None, typer.Option(help="wat3r (the default), compact, a hub id, a file or a folder.")
    ] = None,
    calibration: CalibrationFile = None,
    image_topic: ImageTopic = None,
    start: Start = 0,
    end: End = inf,
    device: Annotated[str | None, typer.Option(help="auto, cpu, cuda or cuda:N.")] = None,
    mask: Mask = None,
    refine: Annotated[
        bool, typer.Option("--refine", help="End with a bundle adjustment of the whole run.")
    ] = False,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Turn a recording into a trajectory, a map and a report."""
    settings = settings_from(
        config,
        assignments,
        model=model,
        calibration=calibration,
        device=device,
        mask=mask,
        refine=refine or None,
    )
    reconstruct_recording(sources, out, settings, image_topic, start, end)


def reconstruct_recording(
    sources: Path | Sequence[Path],
    out: Path,
    settings: Settings,
    image_topic: str | None = None,
    start_s: float = 0,
    end_s: float = inf,
) -> None:
    started = time.monotonic()
    from wat3r_core.calibration import WrongLensError
    from wat3r_core.intake import read_mask
    from wat3r_core.outputs.run_folder import REPORT, claim_folder, write_run
    from wat3r_core.readers.calibration_choice import check_calibration_file
    from wat3r_core.readers.recording import Span, open_recording

    # What can be refused quickly comes before torch and the model, which take seconds.
    span = Span(start_s, end_s)
    paths = [sources] if isinstance(sources, Path) else sources
    _check_out(out, paths)
    check_calibration_file(settings)
    if settings.mask:
        read_mask(settings.mask)
    with ExitStack() as reading:
        recording = reading.enter_context(open_recording(sources, image_topic, settings, span))
        folder = claim_folder(out)
        lacking = [] if recording.chosen.source or recording.chosen.warnings else [_NO_CALIBRATION]
        told = [*lacking, *recording.warnings]
        _warn(told)
        with console.status(f"Loading the model {settings.model}"):
            from wat3r_core.models.predictor import load_predictor
            from wat3r_core.reconstructor import Reconstructor

            predictor = load_predictor(settings)
        reconstructor = Reconstructor(predictor, settings, recording.calibration)
        with stop_requests() as signals:
            while isinstance(failure := _feed(recording, reconstructor, signals), WrongLensError):
                if any(path.is_fifo() for path in paths):
                    failure = InputError(f"{failure} {_NO_SECOND_READING}")
                    break
                told.append(failure.warning)
                console.print(f"warning: {failure} The run starts again.")
                reconstructor.close()
                reading.close()
                recording = reading.enter_context(
                    open_recording(paths, image_topic, settings, span)
                )
                reconstructor = Reconstructor(predictor, settings, refuted=failure)

    ended = [f"The run ended early. {failure}"] if failure else []
    result = reconstructor.result(input_warnings=[*ended, *lacking, *recording.warnings])
    result = replace(result, sensors=(*result.sensors, *recording.sensors))
    summary = write_run(folder, result, source=recording.name, seconds=time.monotonic() - started)
    if failure:
        if result.segments:
            console.print(f"The {summary.frames_posed} frames posed so far are saved in {folder}.")
        raise failure
    untold = [warning for warning in result.warnings if warning not in told]
    if not result.segments:
        raise NothingReconstructedError(
            f"Nothing could be reconstructed from {recording.name}. {' '.join(untold)}".strip()
        )
    _warn(untold)
    units = (
        f"Lengths are in metres, from {summary.scale_source}."
        if summary.metric
        else "Units are arbitrary."
    )
    print(
        f"Posed {summary.frames_posed} of {summary.frames_read} frames and mapped "
        f"{len(result.segments[0].cloud.xyz):,} points in {summary.seconds:.0f} s, "
        f"with {result.model} on {result.device}. {units}"
    )
    print(f"Report: {(folder / REPORT).resolve()}")


def _check_out(out: Path, sources: Sequence[Path]) -> None:
    """A bag's own folder is part of the recording, which is never written to."""
    from wat3r_core.readers.containers.names import METADATA
    from wat3r_core.readers.recording import is_bag

    for source in filter(is_bag, sources):
        folder = source if source.is_dir() else source.parent
        is_own = source.is_dir() or (folder / METADATA).exists()
        if is_own and out.resolve() == folder.resolve():
            raise InputError(f"{out} is the bag's own folder. Give --out a folder for the run.")


def _warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        console.print(f"warning: {warning}")


def _feed(
    recording: "Recording", reconstructor: "Reconstructor", signals: Sequence[Signals]
) -> Wat3rError | None:
    """Returns what ended the run early, if anything did, so that its work can still be saved."""
    try:
        with (
            progress_bars() as bars,
            closing(recording.stream()) as stream,
            closing(read_ahead(_batches(stream))) as batches,
        ):
            task = bars.add_task("Reconstructing", total=recording.frame_count)
            for frame, samples in batches:
                for sample in samples:
                    reconstructor.add_sample(sample)
                if frame:
                    reconstructor.add_frame(frame)
                    bars.advance(task)
                if signals:
                    raise StoppedError(signals[0])
            reconstructor.finish()
    except Wat3rError as failure:
        return failure.with_traceback(None)  # which would keep a refuted run's map in memory
    return None


def _batches(
    stream: Iterable["Frame | Sample"],
) -> Iterator[tuple["Frame | None", list["Sample"]]]:
    """Each frame with the samples before it, so that reading ahead reaches the next image."""
    from wat3r_core.frames import Frame

    samples: list[Sample] = []
    for item in stream:
        if isinstance(item, Frame):
            yield item, samples
            samples = []
        elif len(samples) == _MAX_BATCH:
            yield None, samples
            samples = [item]
        else:
            samples.append(item)
