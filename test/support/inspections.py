"""Small dives to inspect, and the command line to do it with."""

import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from itertools import chain
from unittest.mock import patch

import pytest
from support.bags import noise, write_part
from support.image_messages import camera_info, image
from support.sensor_messages import MOUNTS, TYPES, header, ns

from wat3r_core.cli.app import main
from wat3r_core.inspection.inspector import inspect_recording
from wat3r_core.readers.source import WHOLE
from wat3r_core.settings import Settings

CAMERA, INFO = "/cam/image", "/cam/camera_info"
CALIBRATED = [(INFO, 0, camera_info(k=(100, 0, 39.5, 0, 100, 29.5, 0, 0, 1), size=(80, 60)))]
MOUNTED = [("/tf_static", 0, MOUNTS)]


def wat3r(*words):
    """The status, the output and the errors of a command line."""
    with (
        patch.object(sys, "argv", ["wat3r", *map(str, words)]),
        patch.dict("os.environ", COLUMNS="80"),
        redirect_stdout(io.StringIO()) as out,
        redirect_stderr(io.StringIO()) as errors,
        pytest.raises(SystemExit) as ended,
    ):
        main()
    return ended.value.code, out.getvalue(), errors.getvalue()


def inspect_json(*words):
    """The status, the document and the errors. NaN is not JSON."""
    status, out, errors = wat3r("inspect", *words, "--json")
    return status, json.loads(out, parse_constant=pytest.fail), errors


def photo(seconds, rgb=None, frame="camera_optical"):
    return replace(image(noise(0, 80, 60) if rgb is None else rgb), header=header(seconds, frame))


def each(topic, message_at, end_s=6, rate_hz=10, keep=lambda _: True):
    """Rows of a topic, seconds and a message."""
    times_s = (tick / rate_hz for tick in range(round(end_s * rate_hz)))
    return [(topic, seconds, message_at(seconds)) for seconds in times_s if keep(seconds)]


def record(folder, *topics, container="mcap"):
    rows = [(topic, ns(seconds), message) for topic, seconds, message in chain(*topics)]
    return write_part(folder / "dive", sorted(rows, key=lambda row: row[1]), container, types=TYPES)


def inspect(*paths, image_topic=None, span=WHOLE, **settings):
    return inspect_recording(paths, image_topic, Settings(**settings), span)


def codes(report):
    assert report.error is None
    return [problem.code for problem in report.problems]
