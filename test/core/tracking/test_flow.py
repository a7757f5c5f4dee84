import cv2
import numpy as np
from support.dives import bend, silt

from wat3r_core.tracking import flow
from wat3r_core.tracking.flow import NO_TRACKS, TrackingImage


def moved(rgb, degrees, zoom, shift):
    homography = np.r_[cv2.getRotationMatrix2D((160, 120), degrees, zoom), [[0, 0, 1]]]
    homography[:2, 2] += shift
    return cv2.warpPerspective(rgb, homography, (320, 240), flags=cv2.INTER_CUBIC), homography


def test_flow_is_exact_under_a_moving_lamp():
    rgb = bend()[1][0].frame.rgb
    after, homography = moved(rgb, 0, 1, (6.3, -4.6))
    after = (after * np.linspace(0.4, 1, 320)[:, None]).astype(np.uint8)
    source = TrackingImage(rgb)
    corners = flow.detect(source, NO_TRACKS.pixels)
    pixels, found = flow.follow(source, corners, TrackingImage(after), np.eye(3), corners)
    error = np.linalg.norm(pixels - flow.warp_pixels(homography, corners), axis=1)[found]
    assert len(found) > 0.7 * len(corners)
    assert np.median(error) < 0.1


def test_descriptors_find_a_far_turned_view():
    rgb = bend()[1][0].frame.rgb
    after, homography = moved(rgb, 40, 1.2, (70, 10))
    matched = flow.match_images(TrackingImage(rgb), TrackingImage(after))
    probe = np.array([[100, 100], [150, 140]])
    assert np.abs(flow.warp_pixels(matched, probe) - flow.warp_pixels(homography, probe)).max() < 1


def test_new_corners_keep_clear_of_old_ones():
    image = TrackingImage(bend()[1][0].frame.rgb)
    old = flow.detect(image, NO_TRACKS.pixels)[::2]
    new = flow.detect(image, old)
    assert 0 < len(new) <= flow.CORNERS - len(old)
    assert np.linalg.norm(new[:, None] - old, axis=2).min() > 5


def test_noise_is_not_followed():
    source, target = (TrackingImage(silt(stamp_ns).rgb) for stamp_ns in (1, 2))
    corners = flow.detect(source, NO_TRACKS.pixels)
    assert len(flow.follow(source, corners, target, np.eye(3), corners)[1]) < 10
    assert flow.match_images(source, target) is None
