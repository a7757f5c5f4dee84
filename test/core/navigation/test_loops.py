"""Revisits close, and look-alikes do not."""

import numpy as np
import pytest
from support.scoring import against_dive, ate
from support.voyages import Voyage, circuit

from wat3r_core.errors import InputError
from wat3r_core.geometry import invert, rotation_vector
from wat3r_core.navigation.loops import LoopFinder
from wat3r_core.render.habitat import TILED_FLOOR, Habitat, Twin
from wat3r_core.render.paths import Vehicle, arc, straight

DOWNWARD = Vehicle(pitch_deg=90, altitude_m=1.5)


def gap_m(run, loop):
    """How far apart the two cameras of a loop truly were."""
    a, b = run.voyage.world_from_camera[[*map(run.voyage.index, loop)], :3, 3]
    return np.linalg.norm(a - b)


def closing_error_m(run):
    """Of the last pose against the first."""
    ours, truth = run.segment.map_from_camera, run.voyage.world_from_camera
    seen, true = ((invert(poses[0]) @ poses[-1])[:3, 3] for poses in (ours, truth))
    return np.linalg.norm(run.world_from_map.scale * seen - true)


@pytest.fixture(scope="module")
def closed():
    return circuit().run()


def test_a_loop_with_sensors_beats_the_sensors_alone(closed):
    assert closed.result.loops
    assert closed.reconstructor.status.loops == len(closed.result.loops)
    assert max(gap_m(closed, loop) for loop in closed.result.loops) < 1.5
    instruments = closed.voyage.instruments
    reckoned = instruments.dead_reckoning(closed.segment.stamps_ns) @ instruments.base_from_camera
    alone = ate(reckoned[:, :3, 3], against_dive(closed.segment, closed.voyage)[1])
    assert closed.ate < min(0.003, alone / 2)
    assert closed.scale_error < 0.02


@pytest.fixture(scope="module")
def camera_only():
    return circuit().run(())


def steps(poses):
    return invert(np.array(poses[:-1])) @ poses[1:]


def test_a_loop_takes_out_the_drift_and_odometry_does_not_jump(camera_only):
    adrift, run = circuit().run((), close_loops=False), camera_only
    assert not adrift.result.loops
    assert closing_error_m(run) < min(0.01, closing_error_m(adrift) / 3)
    smooth = steps([pose.motion.odom_from_body for pose in adrift.poses])
    odometry_jump = np.abs(steps([pose.motion.odom_from_body for pose in run.poses]) - smooth).max()
    map_jump = np.abs(steps([pose.map_from_camera for pose in run.poses]) - smooth).max()
    assert odometry_jump < map_jump / 5


def test_one_second_errors_fit_their_covariance(closed):
    voyage, second = closed.voyage, closed.voyage.rate_hz
    poses = [pose for pose in closed.poses if pose.metric]
    truth = voyage.instruments.world_from_base([pose.stamp_ns for pose in poses])
    squared = []
    for i in range(second, len(poses)):
        before, now = poses[i - second].motion, poses[i].motion
        seen = invert(before.odom_from_body) @ now.odom_from_body
        left = invert(invert(truth[i - second]) @ truth[i]) @ seen
        error = np.r_[left[:3, 3], rotation_vector(left)]
        squared.append(error @ np.linalg.solve(now.velocity_covariance, error))
    assert np.mean(np.array(squared) < 12.59) >= 0.9  # the 95% bound of χ² with 6 degrees
    assert np.median(squared) > 1  # and not by being vast

    drift = invert(invert(truth[0]) @ truth[-1]) @ invert(poses[0].motion.odom_from_body)
    drift_m = (drift @ poses[-1].motion.odom_from_body)[:3, 3]
    assert drift_m @ np.linalg.solve(poses[-1].motion.covariance[:3, :3], drift_m) < 16.3


def test_refining_improves_a_run_and_ends_it(camera_only):
    refined = circuit().run((), refine=True)
    assert refined.ate < min(camera_only.ate, 0.001)
    with pytest.raises(InputError, match="refined"):
        refined.reconstructor.add_frame(refined.voyage.frames[0])


def test_an_exact_copy_of_a_place_is_no_loop(monkeypatch):
    habitat = Habitat(twin=Twin((0.7, 0), (5.2, 0), radius_m=1.9))
    voyage = Voyage(44, [straight(6)], 4, DOWNWARD, habitat)
    assert not voyage.run(()).result.loops

    # The copy is good enough to deceive the eye alone.
    monkeypatch.setattr(LoopFinder, "_is_plausible", lambda *_: True)
    monkeypatch.setattr("wat3r_core.navigation.places.MAX_APART", 100)
    deceived = voyage.run(())
    assert max(gap_m(deceived, loop) for loop in deceived.result.loops) > 3


def test_identical_tiles_close_no_loop_onto_the_wrong_tile():
    legs = [straight(1.6), arc(0.45, 180), straight(1.6), arc(0.45, 180), straight(0.6)]
    run = Voyage(45, legs, 5, DOWNWARD, TILED_FLOOR).run(())
    assert len(run.segment.stamps_ns) == len(run.voyage.frames)
    assert run.ate < 0.003
