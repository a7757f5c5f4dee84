"""Inspects a bag, a video or an image folder."""

from collections.abc import Sequence
from pathlib import Path

from wat3r_core.errors import InputError
from wat3r_core.inspection.report import Report
from wat3r_core.readers.calibration_choice import check_calibration_file
from wat3r_core.readers.containers.names import named_inputs
from wat3r_core.readers.recording import is_bag
from wat3r_core.readers.source import Span
from wat3r_core.settings import Settings


def inspect_recording(
    paths: Sequence[Path], image_topic: str | None, settings: Settings, span: Span
) -> Report:
    """What a run with these arguments would use. What would stop it is the report's `error`."""
    report = Report()
    try:
        check_calibration_file(settings)
        paths = named_inputs(paths)
        if all(map(is_bag, paths)):
            from wat3r_core.inspection.bag import inspect_bag as inspect
        else:
            from wat3r_core.inspection.files import inspect_files as inspect
        inspect(report, paths, image_topic or None, settings, span)
    except InputError as error:
        report.error = str(error)
    except OSError as error:
        report.error = f"Cannot read {error.filename or paths[0]}: {error.strerror}."
    return report
