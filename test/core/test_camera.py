import numpy as np
import pytest
from numpy.testing import assert_allclose

from wat3r_core.camera import Camera

pytestmark = pytest.mark.parametrize("radial", [-0.4, 0.0, 0.3])


def test_projection_undoes_rays(radial):
    camera, random = Camera(640, 360, 420.0, radial), np.random.default_rng(0)
    pixels = random.uniform(0, [639, 359], (200, 2))
    points = camera.rays(pixels) * random.uniform(0.1, 50, (200, 1))
    assert_allclose(camera.project(points), pixels, atol=1e-9)
    assert_allclose(camera.project(np.array([0, 0, 2.0])), [319.5, 179.5])


def test_jacobian_matches_differences(radial):
    camera, random = Camera(640, 360, 420.0, radial), np.random.default_rng(1)
    points = camera.rays(random.uniform(0, [639, 359], (50, 2))) * random.uniform(1, 5, (50, 1))
    moved = [camera.project(points + d) - camera.project(points - d) for d in 1e-6 * np.eye(3)]
    assert_allclose(camera.project_jacobian(points), np.stack(moved, -1) / 2e-6, atol=1e-4)


def test_points_behind_are_not_in_the_image(radial):
    camera = Camera(640, 360, 420.0, radial)
    assert not camera.contains(camera.project(np.array([[0.1, 0.1, -1.0], [-1, 0.2, -3]]))).any()
