import cv2
import numpy as np
import pytest
from support.dives import bend, silt

from wat3r_core.tracking import flow
from wat3r_core.tracking.flow import NO_TRACKS, Band, TrackingImage


def moved(rgb, degrees, zoom, shift):
    homography = np.r_[cv2.getRotationMatrix2D((160, 120), degrees, zoom), [[0, 0, 1]]]
    homography[:2, 2] += shift
    return cv2.warpPerspective(rgb, homography, (320, 240), flags=cv2.INTER_CUBIC), homography


def follow(source, corners, target, band):
    return flow.follow(source.details(band), corners, target.details(band), np.eye(3), corners)


@pytest.mark.parametrize("band", Band)
def test_flow_is_exact_under_a_moving_lamp(band):
    rgb = bend()[1][0].frame.rgb
    after, homography = moved(rgb, 0, 1, (3.3, -2.6))
    after = (after * np.linspace(0.4, 1, 320)[:, None]).astype(np.uint8)
    source = TrackingImage(rgb)
    corners = flow.detect(source, NO_TRACKS.pixels)
    pixels, found = follow(source, corners, TrackingImage(after), band)
    error = np.linalg.norm(pixels - flow.warp_pixels(homography, corners), axis=1)[found]
    assert len(found) > 0.7 * len(corners)
    assert np.median(error) < 0.1


def test_descriptors_find_a_far_turned_view():
    rgb = bend()[1][0].frame.rgb
    after, homography = moved(rgb, 40, 1.2, (70, 10))
    matched = flow.match_images(TrackingImage(rgb), TrackingImage(after), Band.BROAD)
    probe = np.array([[100, 100], [150, 140]])
    assert np.abs(flow.warp_pixels(matched, probe) - flow.warp_pixels(homography, probe)).max() < 1


def test_new_corners_keep_clear_of_old_ones():
    image = TrackingImage(bend()[1][0].frame.rgb)
    old = flow.detect(image, NO_TRACKS.pixels)[::2]
    new = flow.detect(image, old)
    assert 0 < len(new) <= flow.CORNERS - len(old)
    assert np.linalg.norm(new[:, None] - old, axis=2).min() > 5


def test_marine_snow_gets_no_corners():
    rgb = bend()[1][0].frame.rgb.copy()
    rgb[:100] = silt(1).rgb[:100] // 3
    specks = np.array([(x, y) for x in range(30, 300, 40) for y in (25, 65)])
    for speck in specks.tolist():
        cv2.circle(rgb, speck, 1, (255, 255, 255), -1)
    corners = flow.detect(TrackingImage(rgb), NO_TRACKS.pixels)
    assert len(corners) > 200
    assert np.linalg.norm(corners[:, None] - specks, axis=2).min() > 4


@pytest.mark.parametrize("band", Band)
def test_noise_is_not_followed(band):
    source, target = (TrackingImage(silt(stamp_ns).rgb) for stamp_ns in (1, 2))
    corners = flow.detect(source, NO_TRACKS.pixels)
    assert len(follow(source, corners, target, band)[1]) < 10
    assert flow.match_images(source, target, band) is None
