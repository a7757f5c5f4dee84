import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.scenes import random_poses

from wat3r_core import geometry
from wat3r_core.geometry import Sim3, invert, transform

pytestmark = pytest.mark.parametrize("seed", range(10))


def test_inverse_undoes_a_transform(seed):
    random = np.random.default_rng(seed)
    poses, points = random_poses(random, 5), random.standard_normal((5, 3))
    assert_allclose(transform(invert(poses), transform(poses, points)), points, atol=1e-12)
    assert_allclose(transform(poses[0], points)[0], transform(poses, points)[0], atol=1e-12)


def test_similarities_compose_and_invert(seed):
    random = np.random.default_rng(seed)
    a, b = (Sim3(random_poses(random), random.uniform(0.1, 10)) for _ in range(2))
    poses = random_poses(random, 4)
    assert_allclose((a @ b).apply(poses), a.apply(b.apply(poses)), atol=1e-10)
    assert_allclose(a.inverse().apply(a.apply(poses)), poses, atol=1e-10)
    gaps = [np.linalg.norm(p[0, :3, 3] - p[1, :3, 3]) for p in (a.apply(poses), poses)]
    assert gaps[0] / gaps[1] == pytest.approx(a.scale)


def test_interpolation_is_even(seed):
    a, b = random_poses(np.random.default_rng(seed), 2)
    quarter = geometry.interpolate(a, b, 0.25)
    assert_allclose(geometry.interpolate(a, b, 1.0), b, atol=1e-12)
    assert_allclose(quarter[:3, 3], 0.75 * a[:3, 3] + 0.25 * b[:3, 3], atol=1e-12)
    whole = geometry.angle_rad(invert(a) @ b)
    assert geometry.angle_rad(invert(a) @ quarter) == pytest.approx(whole / 4)


def test_cross_matrix(seed):
    a, b = np.random.default_rng(seed).standard_normal((2, 7, 3))
    assert_allclose(geometry.rotate(geometry.cross_matrix(a), b), np.cross(a, b), atol=1e-12)


def test_straightening_restores_a_rotation(seed):
    random = np.random.default_rng(seed)
    pose = random_poses(random)
    mended = geometry.straightened(pose + random.normal(0, 1e-4, (4, 4)))
    assert_allclose(mended @ invert(mended), np.eye(4), atol=1e-12)
    assert_allclose(mended, pose, atol=1e-3)
