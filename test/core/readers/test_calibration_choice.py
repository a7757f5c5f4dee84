from dataclasses import replace

import numpy as np
import pytest
from support.image_messages import camera_info
from support.shared import shared_path

from wat3r_core.calibration import WATER_INDEX, Calibration
from wat3r_core.errors import InputError
from wat3r_core.readers.calibration_choice import check_calibration_file, choose_calibration
from wat3r_core.readers.camera_info import calibration_from_message
from wat3r_core.rectifier import Rectifier
from wat3r_core.settings import Settings

LENS = Calibration(64, 48, 100, 100, 31.5, 23.5)
FILE = """image_width: 64
image_height: 48
camera_matrix: {data: [80, 0, 31.5, 0, 80, 23.5, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {data: [0, 0, 0, 0, 0]}
"""


def choose(*infos, size=(64, 48), **settings):
    return choose_calibration(Settings(**settings), size, "/image_raw", "/camera_info", infos)


def saved(tmp_path, text):
    (tmp_path / "camera.yaml").write_text(text)
    return str(tmp_path / "camera.yaml")


def test_a_file_comes_before_camera_info(tmp_path):
    assert choose(camera_info()).calibration == LENS
    chosen = choose(camera_info(), calibration=(file := saved(tmp_path, FILE)))
    assert (chosen.calibration.fx, chosen.source, chosen.warnings) == (80, file, ())


def test_a_tilde_is_home_unless_it_names_no_user(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    saved(tmp_path, FILE)
    assert choose(calibration="~/camera.yaml").calibration.fx == 80
    with pytest.raises(InputError, match=r"~camera\.yaml: No such file"):
        choose(calibration="~camera.yaml")


def test_a_calibration_is_rescaled_to_images_of_its_shape():
    assert choose(camera_info(), size=(128, 96)).calibration == LENS.resized(128, 96)


def test_a_declared_port_is_applied_once(tmp_path):
    assert choose(camera_info(), flat_port=True).calibration.port_index == WATER_INDEX
    file = saved(tmp_path, FILE.replace("plumb_bob", "refractive") + "refractive_index: [1.34]")
    assert choose(calibration=file, flat_port=True).calibration.port_index == 1.34


@pytest.mark.parametrize(
    ("info", "cause"),
    [
        (camera_info(k=[0] * 9, model=""), "matrix is empty"),
        (camera_info(k=[np.nan] * 9), "matrix is empty"),
        (camera_info(k=[1, 0, 0, 0, 1, 0, 0, 0, 1]), "focal lengths of 1 and 1"),
        (camera_info(size=(64, 36)), "another shape"),
        (camera_info(model="double_sphere"), "'double_sphere' is not supported"),
    ],
)
def test_unusable_camera_info_gives_one_warning_and_no_calibration(info, cause):
    chosen = choose(info, info)
    (warning,) = chosen.warnings
    assert chosen.calibration is None
    assert cause in warning and "/camera_info" in warning
    assert choose(info, camera_info()).calibration == LENS


def test_a_file_that_cannot_be_right_is_passed_over(tmp_path):
    for file in (
        saved(tmp_path, FILE.replace("80", "0").replace("31.5", "0").replace("23.5", "0")),
        str(shared_path("footage/pool/bad_calibration.yaml")),
    ):
        check_calibration_file(Settings(calibration=file))
        chosen = choose(calibration=file, size=(640, 360))
        (warning,) = chosen.warnings
        assert chosen.calibration is None
        assert f"{file} is not used" in warning


def test_a_file_that_is_not_understood_is_refused_before_any_image(tmp_path):
    file = saved(tmp_path, FILE.replace("plumb_bob", "double_sphere"))
    with pytest.raises(InputError, match="'double_sphere'"):
        check_calibration_file(Settings(calibration=file))
    with pytest.raises(InputError, match="'double_sphere'"):
        choose(calibration=file)


@pytest.mark.parametrize(("name", "doubts"), [("down_left", 1), ("front_right", 0)])
def test_a_real_poor_fit_is_used_with_a_warning(name, doubts):
    file = shared_path(f"inputs/calibration/subjugator_{name}.yaml")
    chosen = choose(calibration=str(file), size=(1920, 1080) if doubts else (644, 482))
    assert chosen.calibration is not None
    assert ["poor fit" in warning for warning in chosen.warnings] == [True] * doubts


def test_binning_and_a_region_of_interest():
    info = camera_info(binning=2, roi=(8, 4, 40, 48))
    assert calibration_from_message(info) == Calibration(24, 20, 50, 50, 11.5, 9.5)


def test_a_region_may_lie_anywhere_on_the_sensor_but_not_beyond_it():
    corner = choose(camera_info(roi=(48, 36, 12, 16)), size=(16, 12))
    assert (corner.calibration.cx, corner.calibration.cy, corner.warnings) == (-16.5, -12.5, ())
    beyond = choose(camera_info(roi=(56, 36, 12, 16)), size=(16, 12))
    assert beyond.calibration is None and "does not lie within 64x48" in beyond.warnings[0]


def test_a_binned_region_shows_the_same_rays_as_the_whole_image():
    k = [500, 0, 330, 0, 500, 235, 0, 0, 1]
    info = camera_info(k, d=(-0.2, 0.05, 0, 0, 0), size=(640, 480))
    full = calibration_from_message(info)
    region = replace(info.roi, x_offset=100, y_offset=20, width=520, height=400)
    part = calibration_from_message(replace(info, roi=region, binning_x=2, binning_y=2))
    coordinates = np.stack(np.meshgrid(np.arange(640), np.arange(480)), -1).astype(np.float32)
    binned = coordinates[20:420, 100:620].reshape(200, 2, 260, 2, 2).mean(axis=(1, 3))
    rectifier = Rectifier(part, 260, 200, 640)
    expected = full.project(rectifier.camera.rays(rectifier.camera.pixel_grid())[..., :2])
    np.testing.assert_allclose(rectifier(binned)[2:-2, 2:-2], expected[2:-2, 2:-2], atol=0.1)


def test_rectified_images_are_not_undistorted_twice():
    info = camera_info(d=(-0.2, 0, 0, 0, 0))
    assert calibration_from_message(info, "/cam/image_raw").coefficients[0] == -0.2
    rectified = calibration_from_message(info, "/cam/image_rect_color/compressed")
    assert rectified == Calibration(64, 48, 50, 50, 31.5, 23.5)


def test_camera_info_without_a_size_takes_that_of_the_images():
    assert choose(camera_info(size=(0, 0))).calibration == LENS
    assert choose(camera_info(size=(0, 0)), size=(128, 96)).calibration is None
