"""Loss in transport: the evidence on its own, and a camera in another process."""

import os
import re
import select
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from support import ros
from support.ros_script import CAMERA, frame, stamp_of
from support.shared import ROOT

from wat3r_ros import diagnostics, image_topic, transport
from wat3r_ros.arrivals import Arrival
from wat3r_ros.transport import LossWatch

LARGE = 1 << 20
RANDOM = np.random.default_rng(0)
AT_30_HZ = np.arange(150) / 30
HALF_OF_THEM = AT_30_HZ[RANDOM.random(150) < 0.5]
# A link so slow that a large image is out of the publisher's queue before it has all been sent.
SLOW_LINK = """<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <participant profile_name="slow" is_default_profile="true"><rtps>
    <throughputController>
      <bytesPerPeriod>70000</bytesPerPeriod><periodMillisecs>20</periodMillisecs>
    </throughputController>
  </rtps></participant>
</profiles>"""


def watch_of(times_s, size_bytes=LARGE, reliable=False, is_reported=False):
    watch = LossWatch(is_reported=is_reported)
    for at_s in times_s:
        arrival = Arrival("", "", round(at_s * 1e9), at_s, 0, 0)
        watch.note_arrival(arrival, size_bytes, reliable=reliable)
    return watch


def test_holes_in_the_stamps_show_a_loss_until_it_ends():
    watch = watch_of(HALF_OF_THEM)
    assert 0.3 < watch.lost_share(5.0) < 0.6
    assert not watch.lost_share(10.0)


@pytest.mark.parametrize(
    "times_s",
    [
        AT_30_HZ[::30],
        AT_30_HZ[np.arange(150) % 3 > 0],
        AT_30_HZ + RANDOM.uniform(0, 0.015, 150),
        np.delete(AT_30_HZ, range(30, 90)),
    ],
    ids=["slow", "throttled", "jittery", "paused"],
)
def test_a_cameras_own_pace_is_no_loss(times_s):
    assert not watch_of(times_s).lost_share(5.0)


def test_holes_count_only_where_transport_is_the_likely_cause():
    stalled = watch_of(HALF_OF_THEM)
    stalled.note_stall()
    others = [{"size_bytes": 1000}, {"reliable": True}, {"is_reported": True}]
    for watch in (stalled, *(watch_of(HALF_OF_THEM, **other) for other in others)):
        assert not watch.lost_share(5.0)


def test_one_burst_or_a_rare_loss_gives_no_warning():
    burst, rare = (watch_of(AT_30_HZ, is_reported=True) for _ in range(2))
    burst.note_loss(100, 0.0)
    for at_s in range(4):
        rare.note_loss(1, at_s)
    assert not burst.lost_share(5.0) and not rare.lost_share(5.0)


@pytest.fixture
def remote_camera(tmp_path):
    """Starts `support.ros_camera`, and returns a function that has it send some images."""
    children = []

    def start(vehicle, reliability, slow_link=False):
        (tmp_path / "slow.xml").write_text(SLOW_LINK)
        slow = {
            "FASTRTPS_DEFAULT_PROFILES_FILE": str(tmp_path / "slow.xml"),
            "RMW_FASTRTPS_PUBLICATION_MODE": "ASYNCHRONOUS",
        }
        child = subprocess.Popen(
            [sys.executable, ROOT / "test/support/ros_camera.py", reliability],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | (slow if slow_link else {}),
            text=True,
        )
        children.append(child)

        def send(*width_height_count_rate):
            print(*width_height_count_rate, file=child.stdin, flush=True)
            vehicle.wait(lambda: select.select([child.stdout], [], [], 0)[0], "the camera")
            assert child.stdout.readline() == "sent\n"

        return send

    yield start
    for child in children:
        child.communicate(timeout=ros.PATIENCE_S)


needs_reports = pytest.mark.skipif(
    not image_topic.losses_are_reported(), reason="needs Fast DDS, after Humble"
)


@needs_reports
def test_a_warning_with_the_fix_comes_though_no_image_does_and_clears(
    script, start_camera, remote_camera, monkeypatch
):
    monkeypatch.setattr(transport, "WINDOW_S", 1.5)
    vehicle = start_camera()
    log = vehicle.listen_to_log()
    send = remote_camera(vehicle, "BEST_EFFORT", slow_link=True)
    send(1920, 1080, 20, 20)
    message = vehicle.wait_for_message("100% of the images on /image are being lost in transport.")
    assert (vehicle.status["level"], vehicle.status["images_received"]) == (ros.WARN, "0")
    assert "Make the publisher reliable." in message
    assert Path(re.search(r"PROFILES_FILE='?(.*\.xml)", message)[1]).is_file()

    send(64, 48, 50, 20)
    vehicle.wait(lambda: vehicle.status["message"] == "Tracking.", "the end of the warning")
    assert sum("lost in transport" in line for line in log) == 1


@needs_reports
def test_a_compressed_copy_stands_in_for_a_topic_that_loses_images(
    script, start_camera, remote_camera
):
    vehicle = start_camera()
    copy = vehicle.advertise(ros.CompressedImage, "image/compressed", pause_s=0)
    send = remote_camera(vehicle, "BEST_EFFORT", slow_link=True)
    send(1920, 1080, 20, 20)
    vehicle.wait_for_message("lost in transport")
    copy.publish(ros.jpeg_image(frame(0)))
    vehicle.wait(script.stamps, "the copy")
    send(64, 48, 10, 20)
    copy.publish(ros.jpeg_image(frame(1)))
    vehicle.wait(lambda: vehicle.status["message"] == "Tracking.", "the end of the warning")
    vehicle.wait(lambda: len(script.stamps()) > 1, "the next copy")
    assert script.stamps() == [stamp_of(0), stamp_of(1)]


def test_a_reliable_publisher_beside_a_best_effort_one_keeps_its_large_images(
    script, start_camera, remote_camera
):
    vehicle = start_camera()
    vehicle.advertise(ros.Image, "image", ros.BEST_EFFORT, pause_s=0)
    send = remote_camera(vehicle, "RELIABLE")
    send(1920, 1080, 5, 10)
    vehicle.wait(lambda: len(script.stamps()) == 5, "all the images")
    vehicle.wait_until_idle()
    assert vehicle.status["images_received"] == "5"


@pytest.mark.parametrize("is_reported", [True, False])
def test_a_busy_node_and_a_fast_camera_info_are_not_blamed_on_transport(
    script, start_camera, monkeypatch, is_reported
):
    monkeypatch.setattr(image_topic, "losses_are_reported", lambda: is_reported)
    vehicle = start_camera()
    info = vehicle.advertise(ros.CameraInfo, "camera_info", ros.BEST_EFFORT, pause_s=0)
    camera = vehicle.advertise(ros.Image, "image", ros.BEST_EFFORT, pause_s=0.2)
    samples = np.zeros((240, 320), np.uint8)
    for index in range(80):
        for _ in range(3):
            info.publish(ros.camera_info(CAMERA))
        camera.publish(ros.image(samples, "mono8", stamp_of(index)))
        if index % 20 == 19:
            time.sleep(0.35)  # The executor has stood still for 20 images, and its queue holds 10.
            vehicle.pause(0.15)
    vehicle.wait_until_idle()
    assert int(vehicle.status["images_received"]) < 80
    assert not any("transport" in each.status[0].message for each in vehicle.heard["/diagnostics"])


def test_without_reports_camera_info_with_no_images_points_to_transport(
    script, start_node, monkeypatch
):
    monkeypatch.setattr(image_topic, "losses_are_reported", lambda: False)
    monkeypatch.setattr(diagnostics, "NO_IMAGE_S", 0.5)
    vehicle = start_node()
    vehicle.advertise(ros.Image, "image", ros.BEST_EFFORT, pause_s=0)
    info = vehicle.advertise(ros.CameraInfo, "camera_info", pause_s=0)
    assert "transport" not in vehicle.wait_for_message("from which nothing comes")
    vehicle.node.create_timer(0.1, lambda: info.publish(ros.camera_info(CAMERA)))
    assert "fastdds-large-images.xml" in vehicle.wait_for_message("Its CameraInfo does come")
