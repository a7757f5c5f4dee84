from functools import cache

import numpy as np
import pytest
from support.seabeds import seabed

from benchmarks.navigation import TrueSurface, coverage, frames_until_lost, seconds_until_tracking
from benchmarks.ours import Moment
from wat3r_core.camera import Camera
from wat3r_core.geometry import Sim3, nudge
from wat3r_core.render.dive import Dive
from wat3r_core.render.habitat import BARE
from wat3r_core.render.instruments import Instruments
from wat3r_core.render.paths import Vehicle, arc, plan_path, straight
from wat3r_core.results import Motion, Pose, State

SIGMAS = np.array([0.01, 0.04, 0.002, 0.001, 0.003, 0.01])


def dive(legs, rate_hz, **vehicle):
    path = plan_path(seabed(BARE), legs, rate_hz, Vehicle(**vehicle))
    return Dive(seabed(BARE), Camera(160, 120, 380.0), path, rate_hz)


@cache
def instruments():
    return Instruments(dive([arc(3, 5000)], 1))


def drifting(claimed_sigmas, metric=True):
    """A pose a second, each step off by SIGMAS in the body's axes."""
    stamps_ns = np.arange(500) * 10**9
    truth, random = instruments().world_from_base(stamps_ns), np.random.default_rng(0)
    odom_from_body, poses = np.eye(4), []
    for stamp_ns, step in zip(stamps_ns[1:], np.linalg.inv(truth[:-1]) @ truth[1:], strict=True):
        odom_from_body = nudge(odom_from_body @ step, np.roll(random.normal(0, SIGMAS), 3))
        motion = Motion(odom_from_body, np.eye(6), np.zeros(6), np.diag(claimed_sigmas**2))
        poses.append(Pose(int(stamp_ns), np.eye(4), 0, metric, motion=motion))
    return coverage(poses, instruments())


def test_an_honest_covariance_covers_95_in_100():
    found = drifting(SIGMAS)
    assert found.count == 498
    assert [found.whole, found.position, found.rotation] == pytest.approx([0.95] * 3, abs=0.025)


def test_a_boastful_covariance_shows_in_its_own_part():
    found = drifting(SIGMAS * [1, 1, 1, 0.3, 0.3, 0.3])
    assert found.position > 0.92 and found.rotation < 0.3 and found.whole < 0.4
    assert drifting(SIGMAS, metric=False) is None


def test_the_distance_of_a_map_to_flat_ground_is_its_height():
    surface = TrueSurface(dive([straight(1)], 2, pitch_deg=90))
    xyz = np.random.default_rng(0).uniform([0.1, -0.2, 0.05], [0.7, 0.2, 0.05], (200, 3))
    assert surface.median_distance_m(xyz / 4, Sim3(np.eye(4), 4)) == pytest.approx(0.05, abs=1e-3)
    assert surface.median_distance_m(xyz[:0], Sim3(np.eye(4), 1)) is None


def test_losing_and_finding_are_counted_from_the_ends_of_the_silt():
    states = [State.TRACKING] * 11 + [State.LOST] * 13 + [State.TRACKING] * 5
    moments = [Moment(index * 10**8, state, (), 0) for index, state in enumerate(states)]
    assert frames_until_lost(moments, (1.0, 2.0)) == 2
    assert seconds_until_tracking(moments, 2.0) == pytest.approx(0.4)
    assert frames_until_lost(moments, (0.0, 0.5)) is None
    assert seconds_until_tracking(moments[:24], 2.0) is None
