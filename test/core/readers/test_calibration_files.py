import json
from dataclasses import replace

import cv2
import numpy as np
import pycolmap
import pytest
from support.shared import shared_path

from wat3r_core.calibration import WATER_INDEX, Calibration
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
INI = """# oST version 5.0 parameters
[image]
width
640
height
480
[narrow_stereo]
camera matrix
500 0 330
0 510 235
0 0 1
distortion
-0.2 0.05 0.001 0 0
rectification
1 0 0
0 1 0
0 0 1
"""
ECHO = """header:
  frame_id: camera
height: 960
width: 1280
distortion_model: plumb_bob
d: [-0.2, 0.05, 0.001, 0.0, 0.0]
k: [1000.0, 0.0, 660.5, 0.0, 1020.0, 470.5, 0.0, 0.0, 1.0]
binning_x: 2
binning_y: 2
roi: {x_offset: 0, y_offset: 0, height: 0, width: 0, do_rectify: false}
---
"""
JSON = json.dumps(
    {
        "imageSize": LENS.size,
        "cameraMatrix": LENS.matrix.tolist(),
        "distCoeffs": [LENS.coefficients],
    },
    indent="\t",
)
FORMATS = {"ros": ROS, "kalibr": KALIBR, "colmap": COLMAP, "ini": INI, "echo": ECHO, "json": JSON}


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "camera").write_bytes(text.encode(encoding))
    return read_calibration(tmp_path / "camera")


@pytest.mark.parametrize("text", FORMATS.values(), ids=FORMATS)
def test_each_format_gives_the_same_lens_also_from_windows(tmp_path, text):
    assert read(tmp_path, text) == LENS
    assert read(tmp_path, text.replace("\n", "\r\n"), "utf-8-sig") == LENS
    assert read(tmp_path, text.replace(": ", ":\xa0")) == LENS


@pytest.mark.parametrize("name", ["a.yml", "a.xml", "a.json"])
def test_reads_what_opencv_writes(tmp_path, name):
    storage = cv2.FileStorage(str(tmp_path / name), cv2.FILE_STORAGE_WRITE)
    storage.write("image_width", 640)
    storage.write("image_height", 480)
    storage.writeComment("flags: +fix_k4 +fix_k5")
    storage.write("camera_matrix", LENS.matrix)
    storage.write("distortion_coefficients", np.array([LENS.coefficients]))
    storage.release()
    assert read_calibration(tmp_path / name) == LENS


def test_the_ros_calibrators_other_key_names_the_lens_model(tmp_path):
    text = ROS.replace("distortion_model", "camera_model")
    fisheye = text.replace("plumb_bob", "equidistant").replace(", 0., 0]", ", 0]")
    assert read(tmp_path, fisheye).model == "equidistant"
    assert read(tmp_path, text.replace("plumb_bob", "GoPro HERO10")) == LENS


@pytest.mark.parametrize("name", ["cameras.txt", "cameras.bin"])
def test_colmaps_cameras_project_as_colmap_does(tmp_path, name):
    names = "SIMPLE_PINHOLE PINHOLE SIMPLE_RADIAL RADIAL OPENCV FULL_OPENCV OPENCV_FISHEYE"
    names += " SIMPLE_RADIAL_FISHEYE RADIAL_FISHEYE SIMPLE_FISHEYE FISHEYE"
    rng, model = np.random.default_rng(0), pycolmap.Reconstruction()
    for number, kind in enumerate(names.split(), 1):
        camera = pycolmap.Camera.create_from_model_name(number, kind, 500.0, 640, 480)
        camera.params = camera.params + rng.normal(0, 0.02, len(camera.params))
        model.add_camera(camera)
    (model.write_text if name.endswith("txt") else model.write_binary)(tmp_path)
    points = np.column_stack([rng.uniform(-0.5, 0.5, (20, 2)), np.ones(20)])
    for number, camera in model.cameras.items():
        ours = read_calibration(tmp_path / name, camera=str(number)).project(points[:, :2])
        np.testing.assert_allclose(ours + 0.5, camera.img_from_cam(points), atol=1e-6)


def test_a_file_with_no_size_is_only_for_images_centred_on_its_principal_point(tmp_path):
    (path := tmp_path / "a.yaml").write_text(ROS.split("\n", 2)[2])
    assert read_calibration(path, (640, 480)) == LENS
    with pytest.raises(InputError, match=r"states no image size.*1280x960"):
        read_calibration(path, (1280, 960))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a ROS or OpenCV"),
        (KALIBR.replace("  ", "\t"), "Line 2 .* not tabs"),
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
        (INI.replace("0.001 0 0", "0.001 0"), "Use the ost.yaml"),
    ],
    ids=range(15),
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_edited_files_give_a_lens_or_an_input_error(tmp_path):
    rng, refused = np.random.default_rng(0), 0
    for text in list(FORMATS.values()) * 50:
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
        ("inputs/calibration/kalibr_camchain.yaml", "cam0 .*cam1 .*calibration_camera"),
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


def test_real_files_with_a_flat_port():
    pinhole = read_calibration(shared_path("inputs/calibration/ntnu_refractive.yaml"))
    assert pinhole == Calibration(720, 540, 250, 250, 360, 270, port_index=1.3313)
    fisheye = read_calibration(shared_path("inputs/calibration/ntnu_equirefractive.yaml"))
    assert (fisheye.model, round(fisheye.fx, 2)) == ("equidistant", 346.93)
    assert fisheye.port_index == WATER_INDEX


def test_a_real_lens_behind_our_port_is_the_same_lens_calibrated_under_water():
    in_air, under_water = (
        read_calibration(shared_path(f"inputs/calibration/ntnu_equidistant_f{focal}.yaml"))
        for focal in (347, 460)
    )
    xy = np.linspace(0, (0.5, 0.35), 20)
    ours, theirs = (
        lens.project(xy) - (lens.cx, lens.cy)
        for lens in (replace(in_air, port_index=WATER_INDEX), under_water)
    )
    np.testing.assert_allclose(ours, theirs, rtol=0.01, atol=1e-6)


@pytest.mark.parametrize(
    ("choice", "fx"),
    [
        ({"camera": "cam0"}, 461.34),
        ({"camera": "cam1", "image_topic": "/cam0/image_raw"}, 459.68),
        ({"image_topic": "/cam1/image_raw"}, 459.68),
        ({"image_topic": "cam0/image_raw/compressed"}, 461.34),
    ],
)
def test_a_real_camchain_is_chosen_from_by_name_or_topic(choice, fx):
    lens = read_calibration(shared_path("inputs/calibration/kalibr_camchain.yaml"), **choice)
    assert (lens.model, round(lens.fx, 2)) == ("equidistant", fx)
