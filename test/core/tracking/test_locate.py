import numpy as np
import pytest
from support.scenes import CAMERA, random_poses

from wat3r_core.geometry import angle_rad, invert, rotate, transform
from wat3r_core.tracking.locate import locate, two_view_starts
from wat3r_core.tracking.sparse_map import Rays

pytestmark = pytest.mark.parametrize("seed", range(10))


def scene(random, spread, relief=1.0, turn=0.05, move=0.15):
    """Rays of one keyframe with depths wrong by `spread`, and where another camera sees them."""
    keyframe = random_poses(random)
    camera = keyframe @ random_poses(random, turn=turn, move=move)
    rays = CAMERA.rays(random.uniform(0, [640, 480], (300, 2)))
    depths = 3 + relief * random.uniform(-1, 1, 300)
    points = transform(invert(camera) @ keyframe, rays * depths[:, None])
    guessed = np.exp(spread * random.standard_normal(300)) / depths
    origins, spreads = np.tile(keyframe[:3, 3], (300, 1)), np.full(300, spread)
    pixels = CAMERA.project(points) + random.normal(0, 0.3, (300, 2))
    return keyframe, camera, Rays(origins, rotate(keyframe, rays), guessed, spreads), pixels


def test_a_third_of_outliers_changes_nothing(seed):
    random = np.random.default_rng(seed)
    keyframe, camera, rays, pixels = scene(random, spread=0.005)
    pixels[:100] += random.uniform(10, 60, (100, 2)) * random.choice([-1, 1], (100, 2))
    located = locate(CAMERA, rays, pixels, keyframe)
    error = invert(camera) @ located.map_from_camera
    assert angle_rad(error) < 0.002
    assert np.linalg.norm(error[:3, 3]) < 0.005
    assert located.inliers[100:].all()
    assert not located.inliers[:100].any()


@pytest.mark.parametrize("relief", [0.0, 1.0])
def test_guessed_depths_still_give_a_wide_step(seed, relief):
    keyframe, camera, rays, pixels = scene(np.random.default_rng(seed), 0.15, relief, 0.2, 0.4)
    starts = two_view_starts(CAMERA, rays, pixels, keyframe)
    located = min((locate(CAMERA, rays, pixels, start) for start in starts), key=lambda x: x.cost)
    error = invert(camera) @ located.map_from_camera
    assert angle_rad(error) < 0.01
    assert np.linalg.norm(error[:3, 3]) < 0.1 * np.linalg.norm((camera - keyframe)[:3, 3])
    assert located.inliers.mean() > 0.95


def test_judges_outvote_a_larger_fish(seed):
    keyframe, camera, rays, pixels = scene(np.random.default_rng(seed), 0.005, 1.0, 0.005, 0.01)
    pixels[:200] += (12, 0)
    judges = np.arange(300) >= 200
    located = locate(CAMERA, rays, pixels, keyframe, judges)
    assert np.array_equal(located.inliers, judges)
    assert np.linalg.norm((invert(camera) @ located.map_from_camera)[:3, 3]) < 0.005
