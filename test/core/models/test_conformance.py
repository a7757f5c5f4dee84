"""Our network against the authors' outputs, through the loader that a user's checkpoint takes.

These run on the GPU where there is one.
"""

import numpy as np
import pytest
import torch
import typer
from PIL import Image
from support.seeded import FIXTURES, PASS_MARK, as_batch, relative_error, write_seeded_checkpoint
from typer.testing import CliRunner

from wat3r_core.cli.predict import predict
from wat3r_core.errors import InputError
from wat3r_core.frames import Frame
from wat3r_core.models.decoding import activate_points, decode
from wat3r_core.models.devices import choose_device
from wat3r_core.models.loading import load_network
from wat3r_core.models.precision import Deviation, inference
from wat3r_core.models.predictor import NetworkPredictor, load_predictor
from wat3r_core.settings import Settings

LANDSCAPE = "landscape_3x70x98"
PORTRAIT = "portrait_1x112x84"
CAMERAS = ("camera_from_world", "intrinsics")
MAPS = ("depth", "depth_confidence")
DEVICE = choose_device("auto")


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    path = tmp_path_factory.mktemp("seeded") / "model.safetensors"
    try:
        write_seeded_checkpoint(path)
        yield path
    finally:
        path.unlink(missing_ok=True)


@pytest.fixture(scope="module")
def network(checkpoint):
    return load_network(str(checkpoint), points=True).to(DEVICE)


def theirs(case):
    with np.load(FIXTURES / f"wat3r_{case}.npz") as arrays:
        return dict(arrays)


def assert_conforms(found, expected, cameras, maps):
    step = int(expected["step"])
    errors = {name: relative_error(found[name], expected[name]) for name in cameras}
    for name in maps:
        errors[name] = relative_error(found[name][:, ::step, ::step], expected[name])
    print(f"largest error: {max(errors.values()):.1e}")
    assert all(error < PASS_MARK for error in errors.values()), errors


@pytest.mark.parametrize("case", [LANDSCAPE, PORTRAIT, "full_2x294x518", "square_1x518x518"])
def test_every_output_equals_the_authors(network, case):
    expected = theirs(case)
    with inference("fp32", DEVICE):
        output = network(as_batch(expected["images"]).to(DEVICE), points=True)
    size = expected["images"].shape[1:3]
    points, point_confidence = activate_points(output.raw_points[0].cpu())
    found = {
        **vars(decode(output.pose_encodings[-1, 0], output.raw_depth[0], size)),
        "pose_encodings": output.pose_encodings[:, 0].cpu(),
        "points": points,
        "point_confidence": point_confidence,
    }
    assert_conforms(
        found, expected, (*CAMERAS, "pose_encodings"), (*MAPS, "points", "point_confidence")
    )


def test_a_window_that_has_slid_equals_the_authors(checkpoint):
    expected = theirs(LANDSCAPE)
    settings = Settings(model=str(checkpoint.parent), precision="fp32", network_size=98)
    predictor = load_predictor(settings, allow_cpu=True)
    first, second, third = predictor.encode([Frame(0, rgb) for rgb in expected["images"]])
    predictor.predict([second, first], [0])

    found = predictor.predict([first, second, third], [2, 0])

    expected.update({name: expected[name][[2, 0]] for name in MAPS})
    assert_conforms(vars(found), expected, CAMERAS, MAPS)


@pytest.mark.parametrize("case", [LANDSCAPE, PORTRAIT])
def test_the_predict_command_equals_the_authors(checkpoint, tmp_path, case):
    expected = theirs(case)
    paths = [str(tmp_path / f"{index}.png") for index in range(len(expected["images"]))]
    for path, rgb in zip(paths, expected["images"], strict=True):
        Image.fromarray(rgb).save(path)
    app = typer.Typer()
    app.command()(predict)
    out, size = tmp_path / "out.npz", max(expected["images"].shape[1:3])
    options = [f"--out={out}", f"--model={checkpoint}", f"--size={size}", "--precision=fp32"]

    assert CliRunner().invoke(app, paths + options, catch_exceptions=False).exit_code == 0

    with np.load(out) as found:
        assert_conforms(found, expected, CAMERAS, MAPS)


@pytest.mark.skipif(DEVICE.type != "cuda", reason="needs a GPU")
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_reduced_precision_is_near_float32_on_a_gpu(checkpoint, precision):
    frames = [Frame(0, rgb) for rgb in theirs("full_2x294x518")["images"]]

    def predict_at(precision):
        predictor = NetworkPredictor(load_network(str(checkpoint)), "seeded", DEVICE, precision)
        return predictor.predict(predictor.encode(frames), [0, 1])

    deviation = Deviation.between(predict_at(precision), predict_at("fp32"))
    print(precision, deviation)
    assert 0 < deviation.depth < 0.02
    assert deviation.rotation_deg < 1


def test_a_large_file_is_not_run_on_a_cpu_unasked(checkpoint, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match="--device cpu"):
        load_predictor(Settings(model=str(checkpoint)))
