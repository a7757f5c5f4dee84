import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.scenes import random_poses

from wat3r_core.geometry import invert, nudge, rotation_vector
from wat3r_core.navigation.odometer import Odometer, Step


@pytest.mark.parametrize("seed", range(3))
def test_the_covariance_is_that_of_many_noisy_walks(seed):
    random = np.random.default_rng(seed)
    sigmas = random.uniform(0.001, 0.004, 6)
    odometer, walks = Odometer(np.eye(4)), np.tile(np.eye(4), (4000, 1, 1))
    scale_errors = random.normal(0, 0.02, (4000, 1))
    for index, step in enumerate(random_poses(random, 20, turn=0.3, move=0.5)):
        stretch = np.r_[0, 0, 0, step[:3, 3] @ step[:3, :3]]
        lasting = np.c_[0.02 * stretch, np.zeros((6, 3))]
        motion = odometer.advance(index, Step(step, np.diag(sigmas**2), lasting=lasting))
        walks = nudge(walks @ step, random.normal(0, sigmas, (4000, 6)) + scale_errors * stretch)
    left = invert(motion.odom_from_body) @ walks
    errors = np.c_[left[:, :3, 3], rotation_vector(left)]
    whitened = errors @ np.linalg.cholesky(np.linalg.inv(motion.covariance))
    assert_allclose(np.cov(whitened.T), np.eye(6), atol=0.1)


def test_velocity_is_in_the_bodys_axes():
    odometer, twist = Odometer(random_poses(np.random.default_rng(0))), np.r_[0, 0, 0.3, 0.5, 0, 0]
    for index in range(200):
        motion = odometer.advance(index / 100, Step(nudge(np.eye(4), twist / 100), np.eye(6) / 100))
    assert_allclose(motion.velocity, [0.5, 0, 0, 0, 0, 0.3], atol=2e-3)
    assert_allclose(motion.velocity_covariance, np.eye(6), atol=0.02)
