import cv2
import pytest
from support.dives import render, silt

from wat3r_core.camera import Camera
from wat3r_core.render.paths import straight
from wat3r_core.tracking.flow import TrackingImage


def is_ground(rgb, quality):
    jpeg = cv2.imencode(".jpg", rgb, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return TrackingImage(cv2.imdecode(jpeg, cv2.IMREAD_COLOR)).texture.is_ground


@pytest.mark.parametrize("quality", [95, 80, 60])
def test_compression_turns_neither_silt_into_ground_nor_dim_ground_into_silt(quality):
    _, clouds = render(25, [straight(0.5)], 2, silt_outs_s=((0, 9),))
    _, dim = render(25, [straight(0.5)], 2, visibility_m=3)
    assert not is_ground(silt(0).rgb, quality)
    assert not is_ground(clouds[1].frame.rgb, quality)
    assert is_ground(dim[1].frame.rgb, quality)


@pytest.mark.parametrize("width", [320, 480, 640])
def test_a_cloud_is_no_ground_at_any_size(width):
    camera = Camera(width, width * 3 // 4, 0.8 * width)
    _, clouds = render(25, [straight(1.5)], 1, camera=camera, silt_outs_s=((0, 9),))
    assert not any(TrackingImage(view.frame.rgb).texture.is_ground for view in clouds)
