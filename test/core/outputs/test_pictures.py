import numpy as np
import pytest
from support.small_runs import segment

from wat3r_core.outputs.pictures import (
    BACKGROUND_RGB,
    TRACK_RGB,
    View,
    draw_depth,
    draw_map,
    look_at_seabed,
)
from wat3r_core.results import Cloud

TRACK = np.array([[0.0, 0, 2], [8, 0, 2]])


@pytest.mark.parametrize("order", [1, -1])
def test_the_nearer_surface_hides_the_other_and_the_track_is_on_top(order):
    floor = segment(points=20_000).cloud.xyz
    xyz = np.vstack([floor, floor + np.float32([0, 0, 1])])
    rgb = np.repeat(np.uint8([[0, 0, 255], [255, 0, 0]]), len(floor), axis=0)
    view = View.framing(look_at_seabed(np.eye(3), 90, 0), xyz, TRACK, (300, 200))
    drawn = draw_map(view, Cloud(xyz[::order], rgb[::order]), TRACK)
    middle = view.height // 2
    patch = drawn[middle + 8 : middle + 25, 50:250].mean(axis=(0, 1))
    assert patch[0] > 200 and patch[2] < 20
    assert tuple(drawn[middle, 150]) == TRACK_RGB
    assert tuple(drawn[0, 0]) == BACKGROUND_RGB


def test_views_are_upright_and_not_mirrored():
    np.testing.assert_allclose(look_at_seabed(np.eye(3), 90, 0), np.diag([1, -1, -1]), atol=1e-9)
    np.testing.assert_allclose(look_at_seabed(np.eye(3), 0, 0)[1], (0, 0, -1), atol=1e-9)
    assert np.linalg.det(look_at_seabed(np.eye(3), 35, -20)) == pytest.approx(1)


def test_strays_do_not_shrink_the_map():
    xyz = segment(points=1000).cloud.xyz
    xyz[:20] *= 1000
    view = View.framing(look_at_seabed(np.eye(3), 90, 0), xyz, TRACK, (300, 300))
    assert 8 * view.px_per_unit > 120


def test_near_is_bright_and_unknown_is_background():
    near, far, unknown = draw_depth(np.float32([[1, 4, np.nan]]), 1, 4)[0].astype(int)
    assert near.sum() > 2 * far.sum() and tuple(unknown) == BACKGROUND_RGB
