"""What the command does about a calibration that is missing, absurd or made in air."""

import gc
import json
import os
import signal
import weakref
from dataclasses import replace
from functools import cache
from pathlib import Path

import av
import numpy as np
import pytest
from support.dives import bend
from support.hard import BlindNetwork
from support.lenses import SEA_INDEX, RealCamera, centred, filmed

from wat3r_core.calibration import WATER_INDEX, WrongLensError
from wat3r_core.camera import Camera
from wat3r_core.cli.reconstruct import reconstruct_recording
from wat3r_core.errors import InputError, StoppedError
from wat3r_core.readers.calibration_files import read_calibration
from wat3r_core.reconstructor import Reconstructor
from wat3r_core.render.bag import write_bag
from wat3r_core.settings import Settings

IN_AIR = Camera(320, 240, 190.7)


@cache
def frames():
    dive, _ = bend()
    start = replace(dive, world_from_camera=dive.world_from_camera[:24])
    return filmed(start, RealCamera(centred(320, 240, IN_AIR.focal_px), SEA_INDEX))


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Reconstructs a bag whose CameraInfo is for air, and gives the summary."""
    monkeypatch.setattr("wat3r_core.models.predictor.load_predictor", lambda _: BlindNetwork())
    write_bag(tmp_path / "bag", frames(), IN_AIR)

    def run(out, **settings):
        reconstruct_recording(tmp_path / "bag", tmp_path / out, Settings(**settings))
        return json.loads((tmp_path / out / "summary.json").read_text())

    return run


def test_an_undeclared_port_gives_the_result_of_a_declared_one(run, tmp_path, capsys):
    declared, noticed = run("declared", flat_port=True), run("noticed")
    assert declared["warnings"] == []
    assert len(noticed["warnings"]) == capsys.readouterr().err.count("made in air") == 1
    assert noticed["calibration"]["port_index"] == WATER_INDEX
    assert noticed["frames_read"] == noticed["frames_posed"] == len(frames())
    tracks = [(tmp_path / out / "trajectory.tum").read_text() for out in ("declared", "noticed")]
    assert tracks[0] == tracks[1]
    assert not (tmp_path / "noticed/estimated_camera.yaml").exists()


def test_an_absurd_calibration_gives_one_warning_and_an_estimate_to_keep(run, tmp_path):
    (absurd := tmp_path / "cameras.txt").write_text("1 SIMPLE_PINHOLE 320 240 9000 160 120\n")
    first = run("first", calibration=str(absurd))
    (warning,) = first["warnings"]
    assert "9000" in warning and not first["calibrated"]

    estimate = tmp_path / "first/estimated_camera.yaml"
    assert read_calibration(estimate).fx == pytest.approx(IN_AIR.focal_px * SEA_INDEX, rel=0.1)
    second = run("second", calibration=str(estimate))
    assert (second["calibrated"], second["warnings"]) == (True, [])


@pytest.fixture
def refuting(monkeypatch):
    """Has the first run call a function, and then find its lens wrong. Gives a list of the runs."""
    monkeypatch.setattr("wat3r_core.models.predictor.load_predictor", lambda _: BlindNetwork())
    runs, add_frame = [], Reconstructor.add_frame

    def refuting(before=lambda: None):
        def refute_once(run, frame):
            if not runs:
                runs.append(weakref.ref(run))
                before()
                raise WrongLensError("It is wrong.", None)
            return add_frame(run, frame)

        monkeypatch.setattr(Reconstructor, "add_frame", refute_once)
        return runs

    return refuting


def test_ctrl_c_during_the_trial_that_restarts_a_run_still_stops_it(run, refuting):
    refuting(lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(StoppedError):
        run("out")


def test_the_refuted_run_is_not_kept_in_memory_beside_the_next(run, refuting, monkeypatch):
    runs, kept = refuting(), []
    monkeypatch.setattr(Reconstructor, "finish", lambda _: (gc.collect(), kept.append(runs[0]())))
    run("out")
    assert kept == [None]


def test_a_pipe_is_not_opened_again_in_the_middle_of_its_video(refuting, tmp_path):
    refuting()
    reading, writing = os.pipe()
    with os.fdopen(writing, "wb") as pipe, av.open(pipe, "w", "mpegts") as video:
        stream = video.add_stream("libx264", width=64, height=48)
        picture = av.VideoFrame.from_ndarray(np.zeros((48, 64, 3), np.uint8))
        video.mux([*stream.encode(picture), *stream.encode()])
    with os.fdopen(reading, "rb"), pytest.raises(InputError, match=r"It is wrong\. .* to a file"):
        reconstruct_recording(Path(f"/dev/fd/{reading}"), tmp_path / "out", Settings())
