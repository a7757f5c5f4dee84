"""Real dives with `compact`, against COLMAP."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from support.dives import reconstruct, reconstruct_checked
from support.hard import BlindNetwork
from support.reef import depth_errors
from support.scoring import align, ate, paired, read_tum
from support.shared import shared_path

from wat3r_core.calibration import WATER_INDEX
from wat3r_core.geometry import angle_rad, invert
from wat3r_core.models.predictor import load_predictor
from wat3r_core.readers.calibration_files import read_calibration
from wat3r_core.readers.recording import open_recording
from wat3r_core.settings import Settings


@pytest.mark.parametrize(("calibrated", "max_ate"), [(True, 0.005), (False, 0.02)])
def test_the_reef(calibrated, max_ate):
    reef = shared_path("footage/reef")
    calibration = read_calibration(reef / "camera.yaml") if calibrated else None
    predictor = load_predictor(Settings(model="compact"))
    with open_recording(reef / "clip.mp4") as recording:
        result, updates = reconstruct(recording.frames(), predictor, calibration)

    (segment,) = result.segments
    assert len(segment.stamps_ns) == 211
    reference = read_tum(reef / "colmap.tum")
    poses = paired(segment.stamps_ns / 1e9, segment.map_from_camera, *reference)
    ours, theirs = (each[:, :3, 3] for each in poses)
    # The clip skips a frame before its last, at 7.040 s. The reference has that one at 7.007 s.
    assert len(ours) == 70
    assert ate(ours, theirs) <= max_ate

    depths = [depth for update in updates for depth in update.depths]
    errors = depth_errors(reef, depths, align(ours, theirs).scale)
    depth_error = np.median(np.nan_to_num(errors, nan=np.inf))
    print(f"ATE {ate(ours, theirs):.2%}, depth error {depth_error:.1%}")
    assert depth_error <= 0.06


def test_the_pool():
    """At a small size, since the network would take most of the time and the tracks decide."""
    pool = shared_path("footage/pool")
    predictor = load_predictor(Settings(model="compact", network_size=196))
    with open_recording(pool / "images") as recording:
        result, _ = reconstruct(
            recording.frames(), predictor, read_calibration(pool / "camera.yaml")
        )

    segment = result.segments[0]
    stamps_s, reference = read_tum(pool / "colmap.tum")
    poses = paired(segment.stamps_ns / 1e9, segment.map_from_camera, stamps_s, reference)
    ours, theirs = (each[:, :3, 3] for each in poses)
    print(f"{len(ours)} posed, ATE {ate(ours, theirs):.2%}, {len(result.loops)} loops")
    assert len(ours) >= 0.95 * 220
    assert ate(ours, theirs) <= 0.02

    length = np.linalg.norm(np.diff(theirs, axis=0), axis=1).sum()
    for loop in result.loops:
        old, new = (reference[np.abs(stamps_s - stamp_ns / 1e9).argmin()] for stamp_ns in loop)
        assert np.linalg.norm(old[:3, 3] - new[:3, 3]) < 0.05 * length
        assert angle_rad(invert(old) @ new) < np.radians(45)


def test_the_pool_gives_its_focal_length_with_no_calibration():
    pool = shared_path("footage/pool")
    predictor = load_predictor(Settings(model="compact", network_size=196))
    with open_recording(pool / "images") as recording:
        result = reconstruct_checked(list(recording.frames()), predictor, None)
    print(f"focal length {result.calibration.fx:.1f} px")
    assert result.calibration.fx == pytest.approx(read_calibration(pool / "camera.yaml").fx, 0.05)


def test_a_port_that_a_calibration_lacks_is_found_in_real_footage():
    pool = shared_path("footage/pool")
    under_water = read_calibration(pool / "camera.yaml")
    with open_recording(pool / "images") as recording:
        frames = list(islice(recording.frames(), 40))
    in_air = replace(under_water, port_index=1 / WATER_INDEX)
    assert reconstruct_checked(frames, BlindNetwork(), in_air).calibration == under_water
