import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.scenes import random_poses

from wat3r_core.geometry import Sim3, angle_rad, invert, nudge
from wat3r_core.graph.join import align
from wat3r_core.graph.verify import poses_agree

pytestmark = pytest.mark.parametrize("seed", range(10))
MOTIONS = {"straight line": [0, 0, 0, 0, 0, 0.1], "turn on the spot": [0, 0.2, 0, 0, 0, 0]}


def window(seed, motion):
    random = np.random.default_rng(seed)
    truth = Sim3(random_poses(random), random.uniform(0.2, 5))
    return truth, nudge(random_poses(random), np.arange(5)[:, None] * MOTIONS[motion])


@pytest.mark.parametrize("motion", MOTIONS)
def test_degenerate_paths_are_joined_exactly(seed, motion):
    truth, predicted = window(seed, motion)
    fit = align(truth.apply(predicted), predicted, truth.scale * np.array([1, 1, 7]))
    assert_allclose(fit.map_from_window.motion, truth.motion, atol=1e-9)
    assert fit.map_from_window.scale == pytest.approx(truth.scale)
    assert poses_agree(fit)


def test_one_wild_pose_is_outvoted_and_noticed(seed):
    truth, predicted = window(seed, "straight line")
    in_map = truth.apply(predicted)
    predicted[2] = nudge(predicted[2], np.array([0.8, 0, 0, 1, 0, 0]))
    fit = align(in_map, predicted, [truth.scale])
    assert angle_rad(invert(truth.motion) @ fit.map_from_window.motion) < 0.002
    assert not poses_agree(fit)
