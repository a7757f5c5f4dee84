import cv2
import numpy as np
import pytest
from support.shared import shared_path

from wat3r_core.calibration import Calibration
from wat3r_core.errors import InputError
from wat3r_core.readers.calibration_files import read_calibration

LENS = Calibration(640, 480, 500, 510, 330, 235, "plumb_bob", (-0.2, 0.05, 0.001, 0, 0))
ROS = """image_width: 640
image_height: 480
camera_matrix: {rows: 3, cols: 3, data: [500, 0, 330, 0, 510, 235, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [-0.2, 0.05, 1e-3, 0., 0]}
"""
KALIBR = """cam0:
  camera_model: pinhole
  intrinsics: [500, 510, 330, 235]
  distortion_model: radtan
  distortion_coeffs: [-0.2, 0.05, 0.001, 0]
  resolution: [640, 480]
"""
COLMAP = "# Camera list\n1 OPENCV 640 480 500 510 330.5 235.5 -0.2 0.05 0.001 0\n"


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "camera").write_bytes(text.encode(encoding))
    return read_calibration(tmp_path / "camera")


@pytest.mark.parametrize("text", [ROS, KALIBR, COLMAP], ids=["ros", "kalibr", "colmap"])
def test_each_format_gives_the_same_lens_also_from_windows(tmp_path, text):
    assert read(tmp_path, text) == LENS
    assert read(tmp_path, text.replace("\n", "\r\n"), "utf-8-sig") == LENS


def test_reads_what_opencv_writes(tmp_path):
    storage = cv2.FileStorage(str(tmp_path / "a.yml"), cv2.FILE_STORAGE_WRITE)
    storage.write("image_width", 640)
    storage.write("image_height", 480)
    storage.write("camera_matrix", LENS.matrix)
    storage.write("distortion_coefficients", np.array([LENS.coefficients]))
    storage.release()
    assert read_calibration(tmp_path / "a.yml") == LENS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not ROS camera_info"),
        ("a: [", "Cannot use"),
        ("[" * 5000, "Cannot use"),
        ("#" * (2 << 20), "over 1 MiB"),
        (ROS.replace("image_width", "width"), "no 'image_width'"),
        (ROS.replace("640", "640.5"), "whole number"),
        (ROS.replace("500,", "500,5,"), "9 numbers, not 10"),
        (ROS.replace("510", "fy"), "'fy' in place of a number"),
        (ROS.replace("distortion_model", "note").replace(", 0., 0]", ", 0]"), "two lens models"),
        (KALIBR.replace("pinhole", "omni"), "'omni' is not supported"),
        (COLMAP.replace("OPENCV", "FOV"), "'FOV' is not supported"),
        (COLMAP.replace(" 0\n", "\n"), "8 numbers, not 7"),
        (COLMAP + COLMAP, "2 cameras"),
        (ROS + ROS, "'image_width' is given more than once"),
    ],
    ids=range(14),
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_edited_files_give_a_lens_or_an_input_error(tmp_path):
    rng, refused = np.random.default_rng(0), 0
    for text in (ROS, KALIBR, COLMAP) * 100:
        start = rng.integers(len(text))
        edit = rng.choice(list("[]{}:,-#\n e9"))
        try:
            assert read(tmp_path, text[:start] + edit + text[start + rng.integers(9) :]).fx > 0
        except InputError:
            refused += 1
    assert refused > 150


@pytest.mark.parametrize(
    ("name", "model", "fx", "cx", "k1"),
    [
        ("ntnu_equidistant_f347.yaml", "equidistant", 346.69, 360.53, -0.0379),
        ("ntnu_equidistant_f460.yaml", "equidistant", 460.12, 357.88, 0.0482),
        ("subjugator_front_right.yaml", "plumb_bob", 486.12, 337.23, -0.3470),
        ("subjugator_down_left.yaml", "plumb_bob", 2009.07, 622.70, -0.5784),
        ("cameras.txt", "plumb_bob", 2971.71, 1415.5, -0.1642),
        ("opencv_left_intrinsics.yml", "plumb_bob", 535.92, 342.28, -0.2664),
    ],
)
def test_real_files(name, model, fx, cx, k1):
    lens = read_calibration(shared_path(f"inputs/calibration/{name}"))
    found = lens.model, round(lens.fx, 2), round(lens.cx, 2), round(lens.coefficients[0], 4)
    assert found == (model, fx, cx, k1)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("inputs/calibration/ntnu_equirefractive.yaml", "'equirefractive'"),
        ("inputs/calibration/ntnu_refractive.yaml", "'refractive'"),
        ("inputs/calibration/kalibr_camchain.yaml", "cam0, cam1"),
        ("footage/pool/bad_calibration.yaml", "image_width"),
    ],
)
def test_real_files_that_are_refused(name, cause):
    with pytest.raises(InputError, match=cause):
        read_calibration(shared_path(name))


def test_the_absurd_pool_calibration_is_refused_with_its_size_too(tmp_path):
    text = shared_path("footage/pool/bad_calibration.yaml").read_text()
    with pytest.raises(InputError, match=r"implausible.*12572"):
        read(tmp_path, f"{text}\nimage_width: 1280\nimage_height: 720\n")
