import subprocess
import sys

import numpy as np
import pytest
import torch
import typer
from PIL import Image
from support.seeded import random_images, tiny_network
from typer.testing import CliRunner

from wat3r_core.cli.predict import predict
from wat3r_core.errors import InputError
from wat3r_core.models.checkpoint import save_checkpoint


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    save_checkpoint(tiny_network(), tmp_path / "tiny.safetensors")
    for name, size in {"a.png": (60, 100), "b.jpg": (120, 200), "tall.png": (100, 60)}.items():
        Image.fromarray(random_images(1, *size)[0]).save(name)


def run(*arguments):
    app = typer.Typer()
    app.command()(predict)
    options = ["--model=tiny.safetensors", "--out=out.npz"]
    return CliRunner().invoke(app, [*options, *arguments], catch_exceptions=False)


def test_images_of_one_aspect_give_the_four_arrays_in_the_file_named():
    result = run("a.png", "b.jpg", "--size=140", "--out=new/result")
    assert result.exit_code == 0
    assert "running on the CPU" in result.output
    with np.load("new/result") as arrays:
        assert {name: array.shape for name, array in arrays.items()} == {
            "depth": (2, 84, 140),
            "depth_confidence": (2, 84, 140),
            "camera_from_world": (2, 4, 4),
            "intrinsics": (2, 3, 3),
        }


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("tall.png", "a.png is 100x60 and tall.png is 60x100"),
        ("missing.png", "missing.png"),
        ("--model=a.png", "Cannot read the checkpoint"),
        ("--device=cuda", "--device cpu"),
        ("--precision=half", "must be auto, fp32"),
        ("--size=-1", "must be 0 to"),
        ("--out=.", "is a folder"),
        ("--out=a.png", "would overwrite"),
        ("--out=b.jpg/out.npz", "Cannot write"),
    ],
)
def test_bad_input_is_refused_and_writes_nothing(tmp_path, argument, message):
    with pytest.raises(InputError, match=message):
        run("a.png", argument)
    assert not (tmp_path / "out.npz").exists()


def test_an_answer_that_is_not_finite_is_not_written(tmp_path):
    network = tiny_network()
    torch.nn.init.constant_(network.depth_head.output.bias, 1000)
    save_checkpoint(network, tmp_path / "tiny.safetensors")
    with pytest.raises(InputError, match="not finite"):
        run("a.png")
    assert not (tmp_path / "out.npz").exists()


def test_the_commands_import_torch_late_and_need_only_its_ecosystem():
    script = """
import sys
sys.modules.update(dict.fromkeys(["av", "rosbags", "scipy"]))
from pathlib import Path
from wat3r_core.cli import bench, predict
assert "torch" not in sys.modules
import wat3r_core.models.benchmark
predict.predict([Path("a.png")], Path("out.npz"), "tiny.safetensors")
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
