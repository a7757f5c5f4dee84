from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.scenes import CAMERA, exact_map, random_poses

from wat3r_core.geometry import Sim3
from wat3r_core.graph.bundle import Bundle
from wat3r_core.graph.lens import LensPrior
from wat3r_core.graph.priors import ModelErrors, WindowPrior

pytestmark = pytest.mark.parametrize("seed", range(5))


def poses(sparse_map):
    return np.array([keyframe.map_from_camera for keyframe in sparse_map.keyframes])


def disturb(random, keyframes, size):
    for keyframe in keyframes:
        keyframe.map_from_camera = keyframe.map_from_camera @ random_poses(
            random, turn=size, move=size
        )


def test_tracks_restore_poses_and_depths_despite_outliers(seed):
    random = np.random.default_rng(seed)
    sparse_map = exact_map(random)
    truth, true_landmarks = poses(sparse_map), sparse_map.landmarks.copy()
    held, free = sparse_map.keyframes[:2], sparse_map.keyframes[2:]
    disturb(random, free, 0.003)
    sparse_map.landmarks["inverse_depth"][:400] *= random.uniform(0.97, 1.03, 400)
    free[-1].tracks.pixels[:10] += 30

    Bundle(sparse_map, free, held, [], {}, ModelErrors()).adjust(30)
    assert_allclose(poses(sparse_map), truth, atol=1e-3)
    ids = sparse_map.triangulated(free[0].tracks).ids
    ratio = sparse_map.landmarks["inverse_depth"][ids] / true_landmarks["inverse_depth"][ids]
    assert len(ids) > 100
    assert np.median(np.abs(ratio - 1)) < 1e-3
    assert not len(sparse_map.triangulated(sparse_map.anchored_in(free[-1])))


def test_tracks_correct_a_lens(seed):
    sparse_map = exact_map(np.random.default_rng(seed), replace(CAMERA, radial=-0.2))
    sparse_map.camera = replace(CAMERA, focal_px=560.0)
    first, *free = sparse_map.keyframes
    Bundle(sparse_map, free, [first], [], {}, ModelErrors(), LensPrior.around(560)).adjust(40)
    assert sparse_map.camera.focal_px == pytest.approx(500, rel=0.02)
    assert sparse_map.camera.radial == pytest.approx(-0.2, abs=0.01)


def test_without_tracks_a_window_places_the_keyframes(seed):
    random = np.random.default_rng(seed)
    sparse_map = exact_map(random, each=0)
    truth, keyframes = poses(sparse_map), sparse_map.keyframes
    map_from_window = Sim3(random_poses(random), 3.0)
    start = map_from_window @ Sim3(random_poses(random, turn=0.02, move=0.02), 1.1)
    window = WindowPrior(keyframes, map_from_window.inverse().apply(truth), start, None)
    disturb(random, keyframes[3:], 0.05)

    Bundle(sparse_map, keyframes[3:], keyframes[:3], [window], {}, ModelErrors()).adjust(30)
    assert_allclose(poses(sparse_map), truth, atol=1e-4)
    assert window.map_from_window.scale == pytest.approx(3.0, rel=1e-4)
