"""Each reason why nothing comes out is named, and goes when its cause does."""

from dataclasses import replace

import numpy as np
import pytest
from support import ros
from support.ros_script import frame, stamp_of

from wat3r_core import limits
from wat3r_core.results import State, Status
from wat3r_ros import diagnostics, follower


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(diagnostics, "NO_IMAGE_S", 1.0)


def test_silence_names_the_topic_the_others_and_the_remapping_and_is_logged_once(
    script, start_node
):
    vehicle = start_node()
    log = vehicle.listen_to_log()
    vehicle.node.create_publisher(ros.Image, "/a/depth/image", 1)
    vehicle.node.create_publisher(ros.CompressedImage, "/cam/image_raw/compressed", 1)
    message = vehicle.wait_for_message("No image on /image for over 1 s. Nothing publishes it.")
    assert "on offer: /a/depth/image, /cam/image_raw/compressed." in message
    assert "`--ros-args -r image:=/cam/image_raw`" in message
    vehicle.pause(0.5)
    assert log.count(message) == 1 and vehicle.status["level"] == ros.WARN

    vehicle.advertise(ros.Image, "image", ros.BEST_EFFORT, pause_s=0)
    assert "transport" not in vehicle.wait_for_message("has a publisher, from which nothing comes")


def test_a_topic_of_another_type_is_named(script, start_node):
    vehicle = start_node()
    vehicle.node.create_publisher(ros.PointCloud2, "image", 1)
    vehicle.node.create_publisher(ros.Path, "camera_info", 1)
    vehicle.wait_for_message("/image cannot be read. It is a sensor_msgs/msg/PointCloud2, not a")
    assert vehicle.status["level"] == ros.ERROR
    assert "/camera_info is not used. It is a nav_msgs/msg/Path" in vehicle.status["warnings"]


def test_the_package_of_a_type_that_is_not_installed_is_named(script, start_node, monkeypatch):
    installed = follower._installed
    monkeypatch.setattr(
        follower, "_installed", lambda name: None if "Compressed" in name else installed(name)
    )
    vehicle = start_node()
    vehicle.node.create_publisher(ros.CompressedImage, "image/ffmpeg", 1)
    message = vehicle.wait_for_message("/image/ffmpeg cannot be read.")
    assert "sudo apt install ros-$ROS_DISTRO-sensor-msgs" in message


def test_images_that_cannot_be_used_are_named_and_counted(script, start_camera, monkeypatch):
    monkeypatch.setattr(diagnostics, "NO_IMAGE_S", 60.0)
    monkeypatch.setattr(limits, "MAX_MESSAGE_BYTES", 100_000)
    vehicle = start_camera("-r", "image:=/depth")
    camera = vehicle.advertise(ros.Image, "/depth", pause_s=0.2)
    cases = [
        (np.zeros((48, 64), np.float32), "32FC1", "They hold depth (32FC1)"),
        (np.zeros((48, 64), np.uint16), "mono16", "They hold depth (mono16)"),
        (np.zeros((48, 64), np.uint8), "sonar8", "'sonar8'"),
        (np.zeros((2, 40_000), np.uint8), "mono8", "The image is 40000x2, and the limit"),
        (np.zeros((400, 400), np.uint8), "mono8", "or compress them"),
    ]
    for index, (samples, encoding, words) in enumerate(cases):
        camera.publish(ros.image(samples, encoding, stamp_of(index)))
        assert "The images on /depth are unreadable." in vehicle.wait_for_message(words)
        assert vehicle.status["level"] == ros.ERROR
    camera.publish(ros.raw_image(frame(9)))
    vehicle.wait_for_message("Tracking.")
    assert vehicle.status["images_unreadable"] == str(len(cases))


def test_images_that_give_no_pose_are_explained(script, start_camera, monkeypatch, frames):
    monkeypatch.setattr(diagnostics, "NO_IMAGE_S", 60.0)
    script.state = State.INITIALISING
    vehicle = start_camera()
    camera = vehicle.advertise(ros.Image, "image", pause_s=0.2)
    seabed = frames[0].rgb
    water = np.random.default_rng(0).normal((20, 90, 120), 1, seabed.shape).astype(np.uint8)
    for rgb, indices, words, level in [
        (water, [0], "nothing to track: open water", ros.WARN),
        (seabed, [1], "once the camera has moved", ros.OK),
        (seabed, [1, 1, 1], "Their stamps do not advance.", ros.ERROR),
        (seabed[:120], [2, 3, 4], "now 320x120, another shape than this run's 320x240", ros.ERROR),
        (seabed, [5], "once the camera has moved", ros.OK),
    ]:
        script.status = Status(blank=rgb is water)
        for index in indices:
            camera.publish(ros.raw_image(replace(frame(index), rgb=rgb)))
        vehicle.wait_for_message(words)
        assert vehicle.status["level"] == level
