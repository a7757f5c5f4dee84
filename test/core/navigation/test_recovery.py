"""Silt: coasting through it, getting lost in it, and finding the map again."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from support.dives import silt
from support.scoring import against_dive, ate
from support.voyages import Voyage, changed, circuit

from wat3r_core.frames import Velocity
from wat3r_core.geometry import invert
from wat3r_core.render.paths import arc, straight
from wat3r_core.results import State

SILT_S = (4.0, 9.0)


@cache
def silted():
    return Voyage(46, [straight(2.5), arc(2.5, 50), straight(2)], silt_outs_s=(SILT_S,))


def states(run, start_s, end_s):
    frames = zip(run.voyage.frames, run.updates, strict=False)
    return {update.state for frame, update in frames if start_s <= frame.stamp_ns / 1e9 <= end_s}


def blinded(voyage, start_s, end_s):
    return [
        replace(frame, rgb=silt(frame.stamp_ns).rgb)
        if start_s <= frame.stamp_ns / 1e9 <= end_s
        else frame
        for frame in voyage.frames
    ]


@pytest.mark.parametrize("live", [False, True])
def test_sensors_bridge_silt(live):
    voyage = silted()
    run = voyage.run(live=live)
    assert len(run.segment.stamps_ns) == len(voyage.frames)
    assert run.segment.coasted >= 5 * voyage.rate_hz
    assert run.ate < 0.005
    assert states(run, *SILT_S) == {State.COASTING}
    assert len(run.poses) == len(voyage.frames)
    if not live:
        assert states(run, SILT_S[1] + 2, 99) == {State.TRACKING}

    motions = [pose.motion for pose in run.poses if pose.metric]
    odometry = np.array([motion.odom_from_body for motion in motions])
    steps_m = np.linalg.norm((invert(odometry[:-1]) @ odometry[1:])[:, :3, 3], axis=1)
    assert np.abs(steps_m * voyage.rate_hz - 0.5).max() < 0.15
    spreads = {p.stamp_ns / 1e9: np.trace(p.motion.covariance[:3, :3]) for p in run.poses}
    assert spreads[SILT_S[1]] > 4 * spreads[SILT_S[0] - 0.4]


def test_without_sensors_silt_is_lost_and_nothing_is_invented():
    voyage = silted()
    run = voyage.run(())
    assert states(run, SILT_S[0] + 3 / voyage.rate_hz, SILT_S[1]) == {State.LOST}
    assert states(run, SILT_S[1] + 2, 99) == {State.TRACKING}
    given_ns = [pose.stamp_ns for pose in run.poses]
    kept_ns = [stamp for segment in run.result.segments for stamp in segment.stamps_ns]
    assert not [each for each in given_ns + kept_ns if SILT_S[0] < each / 1e9 < SILT_S[1]]
    assert len(run.result.segments) == 2
    assert run.poses[0].segment != run.poses[-1].segment
    assert all(ate(*against_dive(segment, voyage)) < 0.005 for segment in run.result.segments)


def test_tracks_on_something_in_the_silt_do_not_outweigh_the_sensors():
    voyage = circuit()
    frames = blinded(voyage, 5, 9)[:65]
    for place, elsewhere in zip(range(30, 35), voyage.frames[75:70:-1], strict=True):
        frames[place] = replace(frames[place], rgb=elsewhere.rgb)
    run = voyage.run(frames=frames)
    assert len(run.segment.stamps_ns) == len(frames)
    assert run.ate < 0.005
    assert not any("dropped" in warning for warning in run.result.warnings)


def test_a_dvl_that_is_lost_too_does_not_bridge_for_long():
    voyage = circuit()
    gone = changed(Velocity, lambda each: None if each.stamp_ns < 13e9 else each, after_s=5)
    run = voyage.run(("imu", "dvl"), gone, blinded(voyage, 5, 13)[:95])
    assert states(run, 5, 7) == {State.COASTING}
    assert states(run, 10, 13) == {State.LOST}
    assert len(run.result.segments) == 2
    spreads_m = [
        np.trace(pose.motion.covariance[:3, :3]) ** 0.5 for pose in run.poses if pose.metric
    ]
    assert run.poses[-1].metric
    assert spreads_m[-1] > 2


def test_a_segment_that_no_sensor_is_left_to_measure_gets_no_metres():
    voyage = circuit()
    gone = changed(Velocity, lambda _: None, after_s=7)
    run = voyage.run(("imu", "dvl"), gone, blinded(voyage, 5, 7)[:75])
    assert sorted(segment.metric for segment in run.result.segments) == [False, True]
    assert not any(pose.metric for pose in run.poses if pose.stamp_ns > 12e9)


@pytest.mark.parametrize("kinds", [(), ("range",)])
def test_a_new_segment_merges_when_it_meets_the_old_one(kinds):
    voyage = circuit()
    run = voyage.run(kinds, frames=blinded(voyage, 7, 12))
    assert run.result.loops
    assert run.segment.metric == bool(kinds)
    assert len(run.segment.stamps_ns) >= len(voyage.frames) - 6 * voyage.rate_hz
    assert run.ate < 0.005
    assert len({pose.segment for pose in run.poses}) == 2
    assert run.poses[-1].segment == run.poses[0].segment


def test_a_vehicle_that_comes_out_of_silt_over_mapped_ground_is_relocalised():
    voyage = circuit()
    frames = blinded(voyage, 6, 19.5)
    run = voyage.run((), frames=frames)
    assert run.segment.stamps_ns[-1] == frames[-1].stamp_ns
    assert run.ate < 0.005
