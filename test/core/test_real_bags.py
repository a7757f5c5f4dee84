"""Bags that other people's software wrote, through the commands."""

import numpy as np
import pytest
from PIL import Image
from support.inspections import inspect_json, wat3r
from support.shared import shared_path

SPOT = {"frontleft": (640, 480), "hand_color": (640, 480), "hand_mono": (224, 171)}
SPOT_DEPTH = "/spot/depth/frontleft/image"
REALSENSE_COLOUR = "/device_0/sensor_1/Color_0/image/data"
REALSENSE_DEPTH = "/device_0/sensor_0/Depth_0/image/data"
LOGS = {"/parameter_events": 0}
# Parts, messages, and each topic's count if it is known.
WITHOUT_IMAGES = {
    "ros2_split": (5, 6074, dict.fromkeys(3 * letter for letter in "ABCDEFGH")),
    "ros2_no_metadata": (3, 3177, {"/chatter": 3177}),
    "file_compression": (4, 775, {"/topic": 383, "/rosout": 392, **LOGS}),
    "message_compression": (4, 1127, {"/topic": 369, "/rosout": 758, **LOGS}),
}


def bag(name):
    return shared_path(f"inputs/bags/{name}")


def counts(document):
    return {topic["name"]: topic["count"] for topic in document["recording"]["topics"]}


def reconstruct(tmp_path, name, *words):
    run = tmp_path / "run"
    status, out, errors = wat3r(
        "reconstruct", bag(name), "--out", run, "--model", "compact", *words
    )
    assert out == "" and "Traceback" not in errors
    return status, errors


@pytest.mark.parametrize("name", WITHOUT_IMAGES)
def test_a_bag_without_images_is_listed_and_refused(tmp_path, name):
    parts, messages, topics = WITHOUT_IMAGES[name]
    status, found, errors = inspect_json(bag(name))
    assert (status, found["image_topic"], found["frames"], found["problems"]) == (2, None, None, [])
    assert (len(found["recording"]["parts"]), found["recording"]["messages"]) == (parts, messages)
    assert counts(found).keys() == topics.keys()
    assert all(count in (None, counts(found)[topic]) for topic, count in topics.items())
    assert "no image topic" in errors and all(topic in errors for topic in topics)
    assert reconstruct(tmp_path, name) == (2, errors)
    status, out, _ = wat3r("inspect", bag(name))
    assert status == 2 and f"{messages:,} messages" in out and all(topic in out for topic in topics)


@pytest.mark.parametrize("name", ["spot_raw.bag", "spot_compressed.bag"])
def test_spot_has_three_cameras_to_choose_from_and_depth_is_none_of_them(tmp_path, name):
    status, found, errors = inspect_json(bag(name))
    assert (status, list(counts(found).values())) == (2, [1] * 4)
    assert [each["is_camera"] for each in found["cameras"]] == [True, True, True, False]
    assert "--image-topic" in errors and all(camera in errors for camera in SPOT)
    assert SPOT_DEPTH not in errors
    assert reconstruct(tmp_path, name) == (2, errors)
    status, found, errors = inspect_json(bag(name), "--image-topic", SPOT_DEPTH)
    assert (status, found["image_topic"]) == (2, None) and "holds depth" in errors


@pytest.mark.parametrize("camera", SPOT)
def test_spots_compressed_frames_are_its_raw_ones(tmp_path, camera):
    topic, pictures = f"/spot/camera/{camera}/image", []
    for name, suffix in (("spot_raw.bag", ""), ("spot_compressed.bag", "/compressed")):
        saved = tmp_path / f"{name}.png"
        status, found, _ = inspect_json(bag(name), "--image-topic", topic, "--save-frame", saved)
        assert (status, found["image_topic"], found["frames"]) == (0, topic + suffix, 1)
        assert (found["width"], found["height"], found["calibration"]) == (*SPOT[camera], None)
        with Image.open(saved) as picture:
            assert picture.size == SPOT[camera]
            pictures.append(np.array(picture, float))
    raw, compressed = pictures
    assert np.abs(raw - compressed).mean() < 5.5
    if camera == "hand_color":
        assert np.abs(raw - compressed[..., ::-1]).mean() > 7


def test_a_bag_of_depth_alone_says_so(tmp_path):
    status, found, errors = inspect_json(bag("spot_compressed_depth.bag"))
    assert (status, counts(found)) == (2, {f"{SPOT_DEPTH}/compressedDepth": 1})
    assert "only depth, and no camera images" in errors
    assert reconstruct(tmp_path, "spot_compressed_depth.bag") == (2, errors)


def test_realsense_gives_its_colour_camera_with_that_cameras_calibration():
    status, found, _ = inspect_json(bag("realsense.bag"))
    assert (status, found["image_topic"], len(counts(found))) == (0, REALSENSE_COLOUR, 70)
    assert (found["frames"], found["width"], found["height"]) == (1, 640, 480)
    assert counts(found)[REALSENSE_DEPTH] == 2
    assert found["calibration"]["fx"] == pytest.approx(613.20, abs=0.005)
    assert not any(found["calibration"]["coefficients"])
    status, _, errors = inspect_json(bag("realsense.bag"), "--image-topic", REALSENSE_DEPTH)
    assert status == 2 and "holds depth" in errors


@pytest.mark.parametrize(
    "words",
    [["realsense.bag"], ["spot_compressed.bag", "--image-topic", "/spot/camera/hand_mono/image"]],
)
def test_one_frame_is_sound_input_that_gives_no_map(tmp_path, words):
    status, errors = reconstruct(tmp_path, *words)
    assert status == 1 and "Nothing could be reconstructed" in errors
