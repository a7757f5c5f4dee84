import json
import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from support.bags import noise, snapshot
from support.inspections import (
    CALIBRATED,
    CAMERA,
    MOUNTED,
    each,
    inspect_json,
    photo,
    record,
    wat3r,
)
from support.sensor_messages import sounding, twist
from support.shared import ROOT


@pytest.fixture
def bag(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sensors = each("/dvl", twist), each("/ping", lambda t: sounding(t, frame="unknown"))
    return record(tmp_path, CALIBRATED, MOUNTED, each(CAMERA, photo), *sensors).name


def keys(value):
    if isinstance(value, dict):
        return set(value).union(*map(keys, value.values()))
    return set().union(*map(keys, value)) if isinstance(value, list) else set()


def test_the_page_fits_80_columns_and_ends_with_the_run(bag):
    status, out, errors = wat3r("inspect", bag, "--end", 5, "--set", "flat_port=true")
    assert (status, errors) == (0, "")
    assert max(map(len, out.splitlines())) <= 80
    for words in ("50 frames of 80x60 at 10 Hz", "fx 100.00", "index 1.336", "Fix: ", "Possible"):
        assert words in out
    assert out.endswith("wat3r reconstruct dive.mcap --end 5 --set flat_port=true --out run\n")


def test_json_has_the_same_documented_keys_whatever_goes_wrong(bag):
    status, sound, _ = inspect_json(bag)
    assert [sound[key] for key in ("frames", "width", "height", "image_topic")] == [
        60,
        80,
        60,
        CAMERA,
    ]
    page = (ROOT / "docs/inspect.md").read_text()
    assert status == 0 and not {key for key in keys(sound) if f"`{key}`" not in page}
    for words in (
        ["absent.mcap"],
        [bag, "--set", "nonsense=1"],
        [bag, "--start", "nan"],
        [bag, "--image-topic", "/other"],
        [bag, "--calibration", "absent.yaml"],
        [bag, "--mask", "absent.png"],
        [bag, "--save-frame", "absent/frame.png"],
        [bag, "--save-frame", "frame.jpg"],
    ):
        status, found, errors = inspect_json(*words)
        assert (status, found.keys(), errors) == (2, sound.keys(), f"error: {found['error']}\n")


def test_the_saved_frame_is_the_first_and_is_not_rectified(bag, tmp_path):
    (tmp_path / "cameras.txt").write_text("1 SIMPLE_RADIAL 80 60 70 36 30 -0.1\n")
    status, found, _ = inspect_json(bag, "--calibration", "cameras.txt", "--save-frame", "a.png")
    assert (status, found["calibration"]["source"]) == (0, "cameras.txt")
    with Image.open("a.png") as saved:
        assert np.array_equal(saved, noise(0, 80, 60))


@pytest.mark.parametrize(
    "target", ["stills/0.png", "stills/new.png", "mask.png", "soft.png", "hard.png", "linked.png"]
)
def test_a_saved_frame_never_changes_the_input(tmp_path, monkeypatch, target):
    monkeypatch.chdir(tmp_path)
    stills = tmp_path / "stills"
    stills.mkdir()
    for name in ("stills/0.png", "mask.png", "linked.png"):
        Image.fromarray(noise(0, 80, 60)).save(name)
    (stills / "1.png").symlink_to("../linked.png")
    (tmp_path / "soft.png").symlink_to("stills/0.png")
    os.link("stills/0.png", "hard.png")
    before = snapshot(stills), (tmp_path / "mask.png").stat().st_mtime_ns
    status, _, errors = wat3r("inspect", "stills", "--mask", "mask.png", "--save-frame", target)
    assert status == 2 and "would change the input" in errors
    assert (snapshot(stills), (tmp_path / "mask.png").stat().st_mtime_ns) == before


def test_names_stay_text_and_the_suggested_commands_pass_a_shell(tmp_path):
    names = ["/[bold]a b;'$(x)", "/é\x1b[2J\nb"]
    bag = record(tmp_path / "my dive", *(each(name, photo, 1) for name in names))
    status, out, errors = wat3r("inspect", bag)
    assert status == 2 and "\x1b" not in out + errors and names[0] in out and names[0] in errors
    script = 'wat3r() { printf "%s\\0" "$2" "$4"; }\n' + out.partition("Next\n")[2]
    words = subprocess.check_output(["bash", "-c", script], text=True).split("\0")
    assert words == [str(bag), names[0], str(bag), names[1], ""]


def test_torch_is_not_loaded(bag):
    python = [sys.executable, "-X", "importtime", "-c", "from wat3r_core.cli.app import *; main()"]
    ran = subprocess.run([*python, "inspect", bag, "--json"], capture_output=True, text=True)
    assert json.loads(ran.stdout)["frames"] == 60
    assert " numpy\n" in ran.stderr and " torch\n" not in ran.stderr
