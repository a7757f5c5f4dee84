import errno
import json
import os
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.small_runs import reconstruction, segment

from wat3r_core.errors import InputError, Wat3rError
from wat3r_core.outputs.run_folder import claim_folder, write_run
from wat3r_core.results import SensorReport

MAIN_FILES = {"trajectory.tum", "map.ply", "summary.json", "report.html"}


def write(folder, *segments):
    write_run(folder, reconstruction(*segments), source="dive.mp4", seconds=1.5)
    return json.loads((folder / "summary.json").read_text())


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_the_trajectory_and_the_map_read_back(tmp_path):
    part = segment()
    write(tmp_path, part)
    rows = np.loadtxt(tmp_path / "trajectory.tum", str, skiprows=1)
    assert [int(stamp.replace(".", "")) for stamp in rows[:, 0]] == part.stamps_ns.tolist()
    np.testing.assert_allclose(rows[:, 1:4].astype(float), part.map_from_camera[:, :3, 3])
    rotations = Rotation.from_quat(rows[:, 4:].astype(float)).as_matrix()
    np.testing.assert_allclose(rotations, part.map_from_camera[:, :3, :3], atol=1e-8)

    header, _, body = (tmp_path / "map.ply").read_bytes().partition(b"end_header\n")
    assert b"binary_little_endian" in header and b"element vertex 300\n" in header
    vertices = np.frombuffer(body, "3<f4, 3u1")
    np.testing.assert_array_equal(vertices["f0"], part.cloud.xyz)
    np.testing.assert_array_equal(vertices["f1"], part.cloud.rgb)
    assert all(b"arbitrary" in data for data in contents(tmp_path).values())


def test_the_summary_counts_the_longest_segment_and_lists_the_others(tmp_path):
    summary = write(tmp_path, segment(5), segment(3))
    expected = {
        "format_version": 1,
        "source": "dive.mp4",
        "frames_read": 12,
        "frames_posed": 5,
        "keyframes": 3,
        "segments": 2,
        "loops": 0,
        "metric": False,
        "scale_source": "none",
        "model": "compact",
        "device": "cpu",
        "seconds": 1.5,
        "warnings": [],
        "camera": {"width": 32, "height": 24, "focal_px": 30.0, "radial": 0.0},
    }
    assert {key: summary[key] for key in expected} == expected
    for part, poses in zip(summary["per_segment"], (5, 3), strict=True):
        lines = np.loadtxt(tmp_path / part["folder"] / "trajectory.tum")
        assert part["frames_posed"] == len(lines) == poses


def test_saving_again_leaves_no_stale_segment(tmp_path):
    write(tmp_path, segment(5), segment(3), segment(2))
    write(tmp_path, segment(9))
    assert {path.name for path in tmp_path.iterdir()} == MAIN_FILES


def test_no_segments_give_only_a_summary_and_never_displace_a_map(tmp_path):
    assert write(tmp_path)["frames_posed"] == 0
    assert set(contents(tmp_path)) == {"summary.json"}
    write(tmp_path, segment())
    saved = contents(tmp_path)
    write(tmp_path)
    assert contents(tmp_path) == saved


def test_a_full_disk_leaves_the_last_save_whole(tmp_path, monkeypatch):
    write(tmp_path, segment(5))
    saved = contents(tmp_path)

    def full_disk(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(Wat3rError, match="No space left"):
        write(tmp_path, segment(9))
    assert contents(tmp_path) == saved


def test_a_folder_can_be_claimed_until_it_holds_a_run(tmp_path):
    folder = claim_folder(tmp_path / "runs" / "dive")
    (folder / "notes.txt").touch()
    write(claim_folder(folder), segment())
    with pytest.raises(InputError, match="earlier run"):
        claim_folder(folder)
    with pytest.raises(InputError, match="output folder"):
        claim_folder(folder / "notes.txt")


@pytest.mark.parametrize("metric_index", [0, 1])
def test_each_segments_files_state_its_own_units(tmp_path, metric_index):
    parts = [segment(5), segment(3)]
    parts[metric_index] = replace(parts[metric_index], scale_source="dvl", level=True)
    run = reconstruction(*parts, loops=((1, 2),), sensors=(SensorReport("/dvl", "dvl"),))
    write_run(tmp_path, run, source="dive", seconds=1)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["loops"] == 1
    assert summary["sensors"] == [{"source": "/dvl", "kind": "dvl", "fault": ""}]
    for index, part in enumerate(summary["per_segment"]):
        expected = (
            (True, "dvl", "metres") if index == metric_index else (False, "none", "arbitrary")
        )
        for said in [part] if index else [part, summary]:
            assert (said["metric"], said["scale_source"], said["units"]) == expected
        for name in ("trajectory.tum", "map.ply"):
            content = (tmp_path / part["folder"] / name).read_bytes()
            assert f"units are {expected[2]}".encode() in content
            assert (b"z is up" in content) == part["level"] == expected[0]
