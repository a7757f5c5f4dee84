"""Cameras of any QoS, and their CameraInfo, over real ROS, with scripted poses."""

import json
from dataclasses import replace

import numpy as np
import pytest
from support import ros
from support.ros_script import CAMERA, frame, stamp_of

from wat3r_ros import lens, run

KINDS = [ros.RELIABLE, ros.BEST_EFFORT, ros.LATCHED, ros.LATCHED_BEST_EFFORT]


def send(vehicle, script, publisher, indices):
    """Returns once the last image has been tracked."""
    for index in indices:
        publisher.publish(ros.raw_image(frame(index)))
        vehicle.pause(0.02)
    vehicle.wait(lambda: stamp_of(indices[-1]) in script.stamps(), "the last image")


def test_a_publisher_is_replaced_by_one_of_each_other_kind_and_type(script, start_camera):
    vehicle = start_camera()
    for turn, qos in enumerate([*KINDS, ros.RELIABLE]):
        publisher = vehicle.advertise(ros.Image, "image", qos, pause_s=0.3)
        send(vehicle, script, publisher, range(3 * turn, 3 * turn + 3))
        vehicle.node.destroy_publisher(publisher)
    # One DDS participant cannot know a topic by two types.
    other = ros.rclpy.Context()
    other.init(args=[], initialize_logging=False)
    driver = ros.rclpy.create_node("driver", context=other)
    try:
        publisher = driver.create_publisher(ros.CompressedImage, "image", ros.LATCHED)
        publisher.publish(ros.jpeg_image(frame(15)))
        vehicle.wait(lambda: stamp_of(15) in script.stamps(), "the JPEG")
    finally:
        driver.destroy_node()
        other.shutdown()
    assert script.stamps() == [stamp_of(index) for index in range(16)]


def test_all_kinds_at_once_give_each_image_once_and_in_order(script, start_camera):
    vehicle = start_camera()
    publishers = [vehicle.advertise(ros.Image, "image", qos, pause_s=0.2) for qos in KINDS]
    for index in range(12):
        publishers[index % 4].publish(ros.raw_image(frame(index)))
        vehicle.pause(0.03)
    vehicle.wait(lambda: stamp_of(11) in script.stamps(), "the last image")
    vehicle.wait_until_idle()
    assert script.stamps() == [stamp_of(index) for index in range(12)]
    assert vehicle.status["images_received"] == "12"


def test_what_was_latched_comes_though_a_volatile_publisher_is_beside_it(script, start_node):
    vehicle = start_node()
    for kind, topic, message in (
        (ros.CameraInfo, "camera_info", ros.camera_info(CAMERA)),
        (ros.Image, "image", ros.raw_image(frame(0))),
    ):
        vehicle.advertise(kind, topic, ros.BEST_EFFORT, pause_s=0)
        vehicle.node.create_publisher(kind, topic, ros.LATCHED).publish(message)
    vehicle.wait(script.stamps, "the latched image")
    assert [each.fx for each in script.calibrations] == [CAMERA.focal_px]


@pytest.fixture
def uncalibrated(script, start_node, monkeypatch, tmp_path):
    """A vehicle, its camera and its CameraInfo publisher, in a run that began without one."""
    monkeypatch.setattr(run, "CAMERA_INFO_WAIT_S", 0.1)
    vehicle = start_node("-p", f"out:={tmp_path / 'out'}")
    camera = vehicle.advertise(ros.Image, "image", pause_s=0.2)
    send(vehicle, script, camera, range(3))
    return (
        vehicle,
        camera,
        vehicle.node.create_publisher(ros.CameraInfo, "camera_info", ros.LATCHED),
    )


def test_a_late_camera_info_restarts_a_young_run_which_is_saved(script, uncalibrated, tmp_path):
    vehicle, camera, info = uncalibrated
    empty = ros.camera_info(CAMERA)
    empty.k = np.zeros(9)
    info.publish(empty)
    vehicle.pause(0.6)
    assert vehicle.status["run"] == "1" and "No CameraInfo" in vehicle.status["warnings"]

    info.publish(ros.camera_info(CAMERA))
    vehicle.wait(lambda: vehicle.status["run"] == "2", "a new run")
    send(vehicle, script, camera, range(3, 6))
    vehicle.wait_until_idle()
    assert script.calibrations[0] is None and script.calibrations[1].fx == CAMERA.focal_px
    assert vehicle.status["calibrated"] == "true" and "CameraInfo" not in vehicle.status["warnings"]
    assert vehicle.call("wat3r/save").message.endswith("run-2")
    assert json.loads((tmp_path / "out/summary.json").read_text())["frames_read"] == 3


def test_a_late_camera_info_leaves_an_old_run_its_map(script, uncalibrated, monkeypatch):
    vehicle, camera, info = uncalibrated
    monkeypatch.setattr(run, "YOUNG_S", 0.0)
    info.publish(ros.camera_info(CAMERA))
    vehicle.wait(lambda: "Call ~/reset" in vehicle.status["warnings"], "the advice")
    assert vehicle.status["run"] == "1"
    assert vehicle.call("wat3r/reset").success
    send(vehicle, script, camera, [3])
    assert script.calibrations[1].fx == CAMERA.focal_px


def test_only_another_lens_that_stays_starts_a_new_run(script, start_camera, monkeypatch):
    monkeypatch.setattr(lens, "SETTLE_S", 0.5)
    vehicle = start_camera()
    camera = vehicle.advertise(ros.Image, "image", pause_s=0.2)
    info = vehicle.advertise(ros.CameraInfo, "camera_info", pause_s=0.2)
    send(vehicle, script, camera, [0])
    refocused, zoomed = replace(CAMERA, focal_px=50.2), replace(CAMERA, focal_px=70.0)
    doubled = replace(CAMERA, width=128, height=96, focal_px=100.0)
    for other, seconds in ((zoomed, 0.2), (refocused, 1.0), (doubled, 1.0)):
        info.publish(ros.camera_info(other))
        vehicle.pause(seconds)
    assert vehicle.status["run"] == "1"

    info.publish(ros.camera_info(zoomed))
    vehicle.wait(lambda: vehicle.status["run"] == "2", "a new run")
    send(vehicle, script, camera, [1])
    assert [each.fx for each in script.calibrations] == [50, 70]


def test_images_that_fill_the_memory_wait_no_longer_for_a_camera_info(
    script, start_node, monkeypatch
):
    monkeypatch.setattr(run, "CAMERA_INFO_WAIT_S", 1000.0)
    monkeypatch.setattr(run, "MAX_HELD_BYTES", 3 * frame(0).rgb.nbytes)
    vehicle = start_node()
    send(vehicle, script, vehicle.advertise(ros.Image, "image", pause_s=0.2), range(4))
    assert len(script.stamps()) == 4


def test_a_kalibr_camera_is_chosen_by_its_topic_and_put_behind_the_flat_port(
    script, start_node, tmp_path
):
    cameras = {
        f"cam{number}": {
            "camera_model": "pinhole",
            "intrinsics": [focal, focal, 31.5, 23.5],
            "distortion_model": "equidistant",
            "distortion_coeffs": [0.0] * 4,
            "resolution": [64, 48],
            "rostopic": f"/cam{number}/image",
        }
        for number, focal in enumerate([50.0, 60.0])
    }
    file = tmp_path / "camchain.yaml"
    file.write_text(json.dumps(cameras))
    settings = ("-p", f"calibration:={file}", "-p", "flat_port:=true")
    vehicle = start_node("-r", "image:=/cam1/image", *settings)
    send(vehicle, script, vehicle.advertise(ros.Image, "/cam1/image", pause_s=0.2), [0])
    (calibration,) = script.calibrations
    assert (calibration.fx, calibration.model) == (60, "equidistant")
    assert calibration.port_index == pytest.approx(1.33, abs=0.01)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"k": np.zeros(9)}, "is not used"),
        ({"k": np.full(9, np.nan)}, "is not used"),
        ({"distortion_model": "double_sphere"}, "'double_sphere'"),
    ],
)
def test_an_unusable_camera_info_gives_one_warning(script, start_node, fields, reason):
    vehicle, info = start_node(), ros.camera_info(CAMERA)
    for name, value in fields.items():
        setattr(info, name, value)
    vehicle.node.create_publisher(ros.CameraInfo, "camera_info", ros.LATCHED).publish(info)
    send(vehicle, script, vehicle.advertise(ros.Image, "image", pause_s=0.2), [0])
    vehicle.wait_until_idle()
    assert script.calibrations == [None]
    warnings = vehicle.status["warnings"]
    assert warnings.count("CameraInfo on /camera_info") == 1 and reason in warnings
