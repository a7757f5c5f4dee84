import cv2
import numpy as np
from support.dives import bend

from wat3r_core.geometry import invert
from wat3r_core.mapping import sharpen

TILT = np.exp(np.linspace(-0.2, 0.2, 320, dtype=np.float32))


def error(depth, truth):
    return np.median(np.abs(depth / truth - 1))


def test_landmarks_take_out_a_smooth_error_and_snow_is_ignored():
    truth, random = bend()[1][6].depth, np.random.default_rng(0)
    x, y = random.integers(0, [320, 240], (300, 2)).T
    measured = truth[y, x] * np.where(np.arange(300) < 40, 0.2, 1)
    assert error(sharpen.fit_to_landmarks(3 * truth * TILT, np.c_[x, y], measured), truth) < 0.01


def test_neighbours_sharpen_a_blurred_and_tilted_depth():
    dive, views = bend()
    view = views[6]
    neighbours = [
        sharpen.Neighbour(
            sharpen.contrast_pyramid(other.frame.rgb),
            invert(other.world_from_camera) @ view.world_from_camera,
        )
        for other in (views[2], views[4], views[9])
    ]
    prior = cv2.GaussianBlur(view.depth, (0, 0), 8) * TILT
    pyramid = sharpen.contrast_pyramid(view.frame.rgb)
    assert error(prior, view.depth) > 0.08
    assert (
        error(sharpen.match_neighbours(dive.camera, pyramid, prior, neighbours), view.depth) < 0.015
    )


def test_depth_stays_where_there_is_no_texture():
    dive, views = bend()
    blank = sharpen.contrast_pyramid(np.full((240, 320, 3), 90, np.uint8))
    step = invert(views[3].world_from_camera) @ views[0].world_from_camera
    depth = sharpen.match_neighbours(
        dive.camera, blank, views[0].depth, [sharpen.Neighbour(blank, step)]
    )
    np.testing.assert_allclose(depth, views[0].depth, rtol=1e-3)
