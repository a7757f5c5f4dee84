from dataclasses import replace

import cv2
import numpy as np
import pytest
from support.lenses import RealCamera

from wat3r_core.calibration import Calibration
from wat3r_core.camera import Camera
from wat3r_core.errors import InputError

LENS = {"width": 640, "height": 480, "fx": 500, "fy": 510, "cx": 330, "cy": 235}


@pytest.mark.parametrize(
    ("model", "count"), [("plumb_bob", 5), ("rational_polynomial", 8), ("equidistant", 4)]
)
def test_projects_as_opencv_does(model, count):
    rng = np.random.default_rng(count)
    for _ in range(10):
        d, xy = rng.normal(0, 0.03, count), rng.uniform(-0.6, 0.6, (1, 50, 2))
        lens = Calibration(**LENS, model=model, coefficients=tuple(d))
        project = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints
        points = np.dstack([xy, np.ones((1, 50))])
        expected = project(points, np.zeros(3), np.zeros(3), lens.matrix, d)[0]
        np.testing.assert_allclose(lens.project(xy[0]), expected.reshape(-1, 2), atol=1e-6)


def test_equal_lenses_compare_equal_however_they_are_given():
    lens = Calibration(**LENS)
    assert lens == Calibration.from_matrix(640, 480, lens.matrix, "plumb_bob", np.zeros(8))
    assert lens != Calibration(**LENS, coefficients=(0.1, 0, 0, 0))


def test_resizing_keeps_the_centre_of_the_picture():
    half = Calibration(640, 480, 500, 500, 319.5, 239.5).resized(320, 240)
    assert half == Calibration(320, 240, 250, 250, 159.5, 119.5)
    assert Calibration(1920, 1080, 1000, 1000, 960, 540).resized(854, 480).size == (854, 480)


def test_another_shape_is_refused():
    with pytest.raises(InputError, match=r"640x480.*640x360"):
        Calibration(**LENS).resized(640, 360)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model": "double_sphere"}, "'double_sphere' is not supported"),
        ({"coefficients": (0.1,) * 8}, "5 coefficients, not 8"),
        ({"model": "equidistant"}, "4 coefficients, not 0"),
        ({"fx": float("nan")}, "not numbers"),
        ({"fx": 1, "fy": 1}, "focal lengths"),
        ({"fx": 6000, "fy": 6000}, "focal lengths"),
        ({"fx": 2000}, "focal lengths"),
        ({"cx": 0}, "principal point"),
        ({"width": 0}, "0x480"),
        ({"coefficients": (-5, -250, 0, 0, 0)}, "folds"),
        ({"coefficients": (1e308, 0, 0, 0, 0)}, "coefficient of 1e"),
        ({"coefficients": (500, 0, 0, 0, 0)}, "tears"),
        ({"coefficients": (0, 0, 30, 0, 0)}, "tears"),
    ],
)
def test_an_absurd_calibration_is_refused_with_its_cause(change, cause):
    with pytest.raises(InputError, match=cause):
        Calibration(**{**LENS, **change})


@pytest.mark.parametrize(
    "matrix", [Calibration(**LENS).matrix.T, [500, 40, 320, 0, 500, 240, 0, 0, 1]]
)
def test_a_transposed_or_skewed_matrix_is_refused(matrix):
    with pytest.raises(InputError, match="must have the form"):
        Calibration.from_matrix(640, 480, matrix)


@pytest.mark.parametrize("index", [1.339, 1 / 1.339])
def test_a_port_bends_rays_by_snells_law(index):
    in_air = Calibration(**LENS, model="equidistant", coefficients=(-0.04, 0.01, 0, 0))
    pixels = np.random.default_rng(0).uniform((120, 90), (520, 390), (50, 2))
    rays = RealCamera(in_air, index).rays(pixels)
    found = replace(in_air, port_index=index).project(rays[:, :2])
    np.testing.assert_allclose(found, pixels, atol=1e-4)


@pytest.mark.parametrize("radial", [-0.4, -0.1, 0, 0.39])
def test_an_estimated_camera_becomes_a_calibration_of_the_same_rays(radial):
    camera = Camera(640, 480, 450, radial)
    pixels = camera.pixel_grid()[::20, ::20]
    found = Calibration.from_camera(camera).project(camera.rays(pixels)[..., :2])
    np.testing.assert_allclose(found, pixels, atol=0.1)
