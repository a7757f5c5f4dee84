from dataclasses import replace

import cv2
import numpy as np
import pytest
from support.seabeds import seabed

from wat3r_core.camera import Camera
from wat3r_core.render.dive import Dive, demo_dive
from wat3r_core.render.habitat import BARE, TILED_FLOOR
from wat3r_core.render.paths import Vehicle, arc, plan_path
from wat3r_core.render.seabed import make_seabed

SMALL = Camera(161, 117, 130.0)


def dive(camera=SMALL, habitat=None, **vehicle):
    path = plan_path(seabed(habitat), [arc(3, 30)], 5, Vehicle(**vehicle))
    return Dive(seabed(habitat), camera, path, rate_hz=5)


def carried(camera, pixels, source, target):
    """Where whole `pixels` of the view `source` lie in `target`, and their depth there."""
    points = camera.rays(pixels) * source.depth[pixels[..., 1], pixels[..., 0], None]
    target_from_source = np.linalg.inv(target.world_from_camera) @ source.world_from_camera
    points = points @ target_from_source[:3, :3].T + target_from_source[:3, 3]
    return camera.project(points), points[..., 2]


def test_views_have_the_promised_form():
    views = list(dive())
    assert [view.frame.stamp_ns for view in views] == [i * 200_000_000 for i in range(16)]
    assert (views[3].frame.rgb.shape, views[3].frame.rgb.dtype) == ((117, 161, 3), np.uint8)
    assert views[3].depth.dtype == np.float32
    assert np.array_equal(views[3].depth, dive().depth(3))


def test_a_seed_decides_the_images():
    first = dive()
    same, other = (replace(first, seabed=make_seabed(seed)).view(2).frame.rgb for seed in (0, 1))
    assert np.array_equal(first.view(2).frame.rgb, same)
    assert not np.array_equal(same, other)


@pytest.mark.parametrize("pitch_deg", [0, 40, 90])
@pytest.mark.parametrize("radial", [0, -0.15])
def test_depth_of_a_plane_is_along_the_optical_axis(pitch_deg, radial):
    camera = replace(SMALL, radial=radial)
    view = dive(camera, BARE, pitch_deg=pitch_deg).view(4)
    falling = -(camera.rays(camera.pixel_grid()) @ view.world_from_camera[2, :3])
    expected = view.world_from_camera[2, 3] / falling
    near = (falling > 0) & (expected < 12)
    np.testing.assert_allclose(view.depth[near], expected[near], rtol=1e-4)
    assert np.isposinf(view.depth[falling < 0]).all()


@pytest.mark.parametrize("pitch_deg", [40, 90])
def test_depths_and_poses_agree_between_views(pitch_deg):
    camera = Camera(320, 240, 260.0)
    source, target = (dive(camera, pitch_deg=pitch_deg).view(i) for i in (0, 3))
    pixels, depth = carried(camera, camera.pixel_grid(), source, target)
    found = cv2.remap(target.depth, pixels.astype(np.float32), None, cv2.INTER_LINEAR)
    errors = np.abs(found / depth - 1)[camera.contains(pixels)]
    assert np.median(errors) < 1e-3
    assert np.mean(errors < 0.01) > 0.9


@pytest.mark.parametrize("altitude_m", [1, 4])
def test_optical_flow_follows_the_geometry(altitude_m):
    camera = Camera(640, 480, 500.0)
    views = [dive(camera, altitude_m=altitude_m, speed_m_s=0.2).view(i) for i in (5, 6)]
    before, after = (cv2.cvtColor(view.frame.rgb, cv2.COLOR_RGB2GRAY) for view in views)
    corners = cv2.goodFeaturesToTrack(before, 300, 0.01, 12)
    tracked, _, _ = cv2.calcOpticalFlowPyrLK(before, after, corners, None)
    expected, _ = carried(camera, corners.astype(int), *views)
    assert len(corners) == 300
    assert np.median(np.linalg.norm(tracked - expected, axis=-1)) < 0.3


def test_murk_takes_contrast_and_lamps_light_the_dark():
    def green(**conditions):
        return replace(dive(), **conditions).view(0).frame.rgb[..., 1]

    assert green(visibility_m=2).std() < 0.4 * green().std()
    assert green(sun=0, lamps=1).mean() > 1.2 * green(sun=0, lamps=0).mean()


def test_snow_is_in_the_image_and_not_in_the_depth():
    clear, snowy = (replace(dive(), snow=snow).view(0) for snow in (0, 1))
    assert (snowy.frame.rgb.astype(int) - clear.frame.rgb).max() > 20
    assert np.array_equal(snowy.depth, clear.depth)


def test_the_demo_is_a_hundred_frames_along_six_metres():
    demo = demo_dive()
    steps = np.diff(demo.world_from_camera[:, :3, 3], axis=0)
    assert len(demo) == 100
    assert 6 < np.linalg.norm(steps, axis=1).sum() < 7
    assert np.isfinite(demo.depth(50)).all()


def test_silt_hides_the_seabed_for_its_span_alone():
    clear = dive()
    silted = replace(clear, silt_outs_s=((1.0, 2.0),))
    for index in (3, 12):
        assert np.array_equal(silted.view(index).frame.rgb, clear.view(index).frame.rgb)
    elsewhere = replace(silted, seabed=seabed(BARE))
    for index in (5, 10):
        assert np.array_equal(silted.view(index).frame.rgb, elsewhere.view(index).frame.rgb)
    assert np.abs(silted.view(5).frame.rgb.astype(int) - silted.view(10).frame.rgb).mean() > 4


def test_fish_swim_past_a_still_camera_in_open_water():
    water = dive(altitude_m=30, pitch_deg=0)
    still = replace(water, world_from_camera=water.world_from_camera[[0] * 6], fish=1)
    assert np.isinf(water.depth(0)).all()
    before, after = np.isfinite(still.depth(0)), np.isfinite(still.view(5).depth)
    assert 0.005 < before.mean() < 0.5
    assert (before & after).sum() < 0.5 * before.sum()


def test_floor_tiles_are_alike():
    above = dive(habitat=TILED_FLOOR, pitch_deg=90)
    path = above.world_from_camera[[0, 0, 0]]
    path[:, 0, 3] += np.array([0, 1, 0.5]) * TILED_FLOOR.paving_m
    views = replace(above, world_from_camera=path, caustics=0)
    here, next_tile, halfway = (view.frame.rgb.astype(int) for view in views)
    assert np.abs(next_tile - here).mean() < 0.3 * np.abs(halfway - here).mean()
