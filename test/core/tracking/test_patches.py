import cv2
import numpy as np
import pytest
from support.dives import bend

from wat3r_core.tracking import flow
from wat3r_core.tracking.flow import NO_TRACKS, Band, TrackingImage
from wat3r_core.tracking.patches import Patches


@pytest.mark.parametrize("seed", range(3))
def test_errors_of_flow_do_not_add_up(seed):
    """Each step is told to the patches with a bias, and without its change of shape."""
    random, rgb = np.random.default_rng(seed), bend()[1][10 * seed].frame.rgb
    first = TrackingImage(rgb)
    corners = flow.detect(first, NO_TRACKS.pixels)
    corners = corners[np.abs(corners - (160, 120)).max(axis=1) < 60]
    patches, truth, warp = Patches.cut(first.details(Band.FINE), corners), corners, np.eye(3)
    step = np.r_[cv2.getRotationMatrix2D((160, 120), random.uniform(-2, 2), 1.02), [[0, 0, 1]]]
    for _ in range(10):
        warp = step @ warp
        image = TrackingImage(cv2.warpPerspective(rgb, warp, (320, 240), flags=cv2.INTER_CUBIC))
        before, truth = truth, flow.warp_pixels(warp, corners)
        near = patches.pixels + truth - before + 0.3
        patches = patches.carried(image.details(Band.FINE), np.eye(3), near)
    assert np.median(np.linalg.norm(patches.pixels - truth, axis=1)) < 0.1


def test_a_patch_that_is_gone_is_cut_afresh_where_flow_put_it():
    before, after = np.random.default_rng(0).integers(0, 255, (2, 60, 60), np.uint8)
    near = np.array([[31.0, 29.0]], np.float32)
    carried = Patches.cut(before, near).carried(after, np.eye(3), near)
    assert np.array_equal(carried.pixels, near)
    assert np.allclose(carried.looks, Patches.cut(after, near).looks)
