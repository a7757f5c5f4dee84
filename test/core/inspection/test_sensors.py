import numpy as np
import pytest
from support.dives import CAMERA as PINHOLE
from support.dives import bend
from support.inspections import CALIBRATED, CAMERA, MOUNTED, codes, each, inspect, photo, record
from support.sensor_messages import (
    ZERO_S,
    imu,
    link,
    odometry,
    pose,
    pressure,
    sounding,
    tf,
    twist,
)

from wat3r_core.readers.recording import open_recording
from wat3r_core.render.bag import write_bag
from wat3r_core.render.instruments import DEVICES, Instruments
from wat3r_core.settings import Settings

IMAGES = CALIBRATED + each(CAMERA, photo, 60, 2)


def dive(tmp_path, *topics, **settings):
    return inspect(record(tmp_path, IMAGES, *topics), **settings)


def sensor(topic, message_at, rate_hz=5, **options):
    return each(topic, message_at, 60, rate_hz, **options)


def test_a_rendered_dive_with_instruments_raises_no_alarm(tmp_path):
    truth, views = bend()
    frames, instruments = [view.frame for view in views], Instruments(truth, seed=5)
    write_bag(tmp_path / "bag", frames, PINHOLE, instruments=instruments, kinds=DEVICES)
    report = inspect(tmp_path / "bag")
    assert (codes(report), report.can_be_metric) == ([], True)
    assert {each.kind: each.topic for each in report.sensors if each.used} == {
        kind: device.topic for kind, device in DEVICES.items()
    }


def test_the_sensors_that_are_told_as_used_are_those_that_a_run_reads(tmp_path):
    topics = (
        sensor("/imu/data", lambda t: imu(t, pose())),
        sensor("/imu/data_raw", lambda t: imu(t, pose(), variance=-1)),
        sensor("/cmd_vel", twist),
        sensor("/dvl", twist, rate_hz=0.2),
        sensor("/gps/odom", lambda t: odometry(t, pose(t))),
        sensor("/ping", lambda t: sounding(t, 0)),
    )
    bag = record(tmp_path, IMAGES, MOUNTED, *topics)
    report = inspect(bag)
    with open_recording(bag, settings=Settings()) as recording:
        read = {item.source for item in recording.stream() if hasattr(item, "source")}
    assert {each.topic for each in report.sensors if each.used} == read == {"/imu/data", "/dvl"}
    assert [problem.message for problem in report.problems] == recording.warnings
    assert {each.topic: each.reason for each in report.sensors} == {
        "/imu/data": "It has an orientation.",
        "/imu/data_raw": "/imu/data has an orientation.",
        "/cmd_vel": "It is named as a command or as simulated truth.",
        "/dvl": "It is the only one.",
        "/gps/odom": "It is a DVL's, or is named for depth, GPS or USBL.",
        "/ping": "Its ranges are zero or outside its own limits.",
    }


def test_missing_mounts_are_told_and_the_told_mounts_serve_as_settings(tmp_path):
    report = dive(tmp_path / "bare", sensor("/dvl", twist))
    assert (codes(report), report.can_be_metric) == (["unused_sensor", "sensor_setup"], False)
    assert (
        "dvl_mount" in report.problems[0].message and "camera_mount" in report.problems[1].message
    )

    from_tf = dive(tmp_path / "tf", sensor("/dvl", twist), MOUNTED)
    camera, dvl = from_tf.footage.camera_mount, from_tf.sensors[0].mount
    assert (camera.xyz_m, camera.rpy_deg, dvl.rpy_deg) == ((0.3, 0, 0), (0, 0, 0), (180, 0, 0))
    mounts = {"camera_mount": camera.xyz_m + camera.rpy_deg, "dvl_mount": dvl.xyz_m + dvl.rpy_deg}
    report = dive(tmp_path / "set", sensor("/dvl", twist), **mounts)
    assert (codes(report), report.can_be_metric) == ([], True)
    assert report.sensors[0].mount.source == "dvl_mount"


def test_images_in_a_frame_that_is_not_optical(tmp_path):
    images = each(CAMERA, lambda t: photo(t, frame="camera_link"))
    mounts = [("/tf_static", 0, tf(link("base_link", "camera_link", pose(pitch=30))))]
    report = inspect(record(tmp_path, CALIBRATED, images, mounts, each("/p", pressure)))
    assert codes(report) == ["sensor_setup"] and "not an optical" in report.problems[0].message
    np.testing.assert_allclose(report.footage.camera_mount.rpy_deg, (0, 30, 0))


@pytest.mark.parametrize(
    ("rows", "code", "words"),
    [
        (sensor("/dvl", twist, keep=lambda t: not 15 < t < 21), "sensor_gap", "6.0 s at 15.0 s"),
        (sensor("/dvl", twist, keep=lambda t: t < 20), "sensor_gap", "stops 39.7 s before"),
        (sensor("/dvl", twist, keep=lambda t: t >= 16), "sensor_gap", "starts 16.0 s after"),
        (sensor("/dvl", lambda t: twist(t + 7200)), "sensor_stamps", "off the camera's clock"),
        (sensor("/dvl", lambda t: twist(ZERO_S)), "sensor_stamps", "are zero"),
        (sensor("/dvl", lambda t: twist(t // 0.4 * 0.4)), "sensor_stamps", "repeat a stamp"),
        (sensor("/dvl", lambda t: twist(t - 0.6)), "clock_skew", "600 ms before the images"),
    ],
)
def test_a_fault_of_a_sensors_times(tmp_path, rows, code, words):
    report = dive(tmp_path, MOUNTED, rows)
    assert codes(report) == [code] and report.sensors[0].used
    assert words in report.problems[0].message and report.problems[0].fix


def test_the_offset_that_is_suggested_ends_the_skew(tmp_path):
    late = sensor("/dvl", lambda t: twist(t - 0.6))
    assert dive(tmp_path / "a", MOUNTED, late).problems[0].fix.endswith("dvl_time_offset=0.60")
    assert codes(dive(tmp_path / "b", MOUNTED, late, dvl_time_offset=0.6)) == []


def test_pressure_gives_metres_only_in_the_water_and_with_a_change_of_depth(tmp_path):
    hull = sensor("/hull", lambda t: pressure(t, 101_300 + t))
    report = dive(tmp_path / "hull", MOUNTED, hull)
    assert (codes(report), report.can_be_metric) == (["hull_air"], False)
    for pascals_per_s, is_metric in ((0, False), (200, True)):
        water = sensor("/water", lambda t, rate=pascals_per_s: pressure(t, 2e5 + rate * t))
        report = dive(tmp_path / str(pascals_per_s), MOUNTED, hull, water)
        assert (codes(report), report.can_be_metric) == ([], is_metric)
        assert [each.topic for each in report.sensors if each.used] == ["/water"]


def test_a_sensor_that_is_off_or_misnamed(tmp_path):
    report = dive(tmp_path / "off", MOUNTED, sensor("/dvl", twist), dvl_topic="off")
    assert (codes(report), report.sensors[0].reason) == ([], "dvl_topic is off.")
    report = dive(tmp_path / "absent", sensor("/dvl", twist), dvl_topic="/a50")
    assert "/a50" in report.error and len(report.recording.topics) == 3
