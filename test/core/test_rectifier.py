from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import binary_erosion
from support.lenses import RealCamera

from wat3r_core.calibration import Calibration
from wat3r_core.camera import Camera
from wat3r_core.errors import InputError
from wat3r_core.rectifier import Rectifier

LENSES = [
    Calibration(641, 481, 500, 520, 330, 235, "plumb_bob", (-0.3, 0.1, 0.002, -0.001, 0)),
    Calibration(640, 360, 415, 415, 319.5, 179.5, "plumb_bob", (0.36, 0.25, 0, 0, 0)),
    Calibration(640, 480, 400, 400, 319.5, 239.5, "plumb_bob", (-0.3, 0, 0, 0, 0)),
    Calibration(640, 480, 500, 500, 415, 170),
    Calibration(
        640, 480, 400, 400, 322, 238, "rational_polynomial", (2, 0.5, 0, 0, 0, 2.3, 1, 0.1)
    ),
    Calibration(720, 540, 347, 347, 360, 271, "equidistant", (-0.04, 0, 0, 0)),
    Calibration(640, 480, 380, 380, 319.5, 239.5, port_index=1.336),
    Calibration(720, 540, 347, 347, 360, 271, "equidistant", (-0.04, 0, 0, 0), 1.336),
]


def source_pixels(rectifier, width, height):
    """Where each output pixel came from: the rectified image of an image of coordinates."""
    return rectifier(Camera(width, height, 1).pixel_grid().astype(np.float32))


@pytest.mark.parametrize("lens", LENSES)
@pytest.mark.parametrize("side", [150, 320, 4096])
def test_each_pixel_shows_the_ray_that_the_camera_claims(lens, side):
    rectifier = Rectifier(lens, *lens.size, side)
    camera = rectifier.camera
    expected = lens.project(camera.rays(camera.pixel_grid())[..., :2])
    found = source_pixels(rectifier, *lens.size)
    assert found.shape[1::-1] == rectifier.size == (camera.width, camera.height)
    np.testing.assert_allclose(found[2:-2, 2:-2], expected[2:-2, 2:-2], atol=0.1)
    assert (expected > -0.5).all() and (expected < np.array(lens.size) - 0.5).all()
    assert max(rectifier.size) <= min(side, max(lens.size))
    assert camera.focal_px <= min(lens.fx, lens.fy) * lens.port_index
    # No fold, and most of what a centred view can hold.
    assert (np.diff(expected[..., 0], axis=1) > 0).all()
    centred_px = 2 * np.minimum((lens.cx, lens.cy), np.subtract(lens.size, (lens.cx, lens.cy)))
    assert (np.ptp(expected, axis=(0, 1)) > 0.8 * centred_px).all()


@pytest.mark.parametrize("lens", [LENSES[0], *LENSES[4:]], ids=lambda lens: lens.model)
def test_straight_lines_come_out_straight(lens):
    real = RealCamera(replace(lens, port_index=1.0), lens.port_index)
    heights = real.rays(real.pixel_grid())[..., 1]
    rectifier = Rectifier(lens, *lens.size, 640)
    for share in (-0.45, -0.2, 0.35):
        slope = share * rectifier.camera.height / rectifier.camera.focal_px
        line = np.exp(-(((heights - slope) * 100) ** 2)).astype(np.float32)
        found = rectifier(line)
        rows = np.arange(len(found)) @ found / found.sum(axis=0)
        assert np.ptp(rows) < 1


@pytest.mark.parametrize("lens", [LENSES[0], *LENSES[4:]], ids=lambda lens: lens.model)
@pytest.mark.parametrize("region", [(0, 240, 640, 240), (400, 30, 200, 150), (280, 200, 360, 280)])
def test_a_region_far_off_the_axis_is_kept_whole_in_a_black_border(lens, region):
    part = lens.cropped(*region)
    rectifier = Rectifier(part, *part.size, 1000)
    camera, filled = rectifier.camera, rectifier.filled
    found = source_pixels(rectifier, *part.size)
    assert not found[~filled].any()
    inner = binary_erosion(filled, iterations=2)
    expected = lens.project(camera.rays(camera.pixel_grid())[inner][:, :2]) - region[:2]
    np.testing.assert_allclose(found[inner], expected, atol=0.1)
    assert (np.ptp(found[filled], axis=0) > 0.97 * np.array(part.size)).all()


def test_an_ideal_camera_passes_unchanged():
    rgb = np.random.default_rng(0).integers(0, 256, (240, 320, 3), np.uint8)
    rectifier = Rectifier(Calibration(320, 240, 250, 250, 159.5, 119.5), 320, 240, 640)
    assert rectifier.camera == Camera(320, 240, pytest.approx(250))
    np.testing.assert_array_equal(rectifier(rgb), rgb)


@pytest.mark.parametrize(
    ("source", "size"),
    [
        ((1920, 1080), (640, 360)),
        ((1280, 720), (640, 360)),
        ((771, 1283), (384, 640)),
        ((99, 7),) * 2,
    ],
)
def test_without_a_calibration_it_shrinks_evenly_about_the_centre(source, size):
    rectifier = Rectifier(None, *source, 640)
    assert (rectifier.camera, rectifier.size) == (None, size)
    small, large = Camera(*size, max(size)), Camera(*source, max(source))
    expected = large.project(small.rays(small.pixel_grid()))
    found = source_pixels(rectifier, *source)
    np.testing.assert_allclose(found[2:-2, 2:-2], expected[2:-2, 2:-2], atol=0.05)


@pytest.mark.parametrize("width", [900, 1200, 1920])
def test_detail_too_fine_for_the_output_fades(width):
    stripes = 128 + 100 * np.sin(np.arange(width) * 2 * np.pi / 2.2)
    rgb = np.tile(stripes.astype(np.uint8)[None, :, None], (60, 1, 3))
    assert Rectifier(None, width, 60, 640)(rgb).std() < 0.3 * rgb.std()


def test_a_calibration_for_another_size_gives_the_same_view():
    full = Rectifier(LENSES[1], 640, 360, 200).camera
    half = Rectifier(LENSES[1], 320, 180, 200).camera
    assert half == Camera(full.width, full.height, pytest.approx(full.focal_px))


def test_an_image_of_another_size_is_refused():
    with pytest.raises(InputError, match="from 64x48 to 32x24"):
        Rectifier(None, 64, 48, 640)(np.zeros((24, 32, 3), np.uint8))
