"""`Robot` on readings that a test hands it, with no middleware between."""

import numpy as np
from support import ros
from support.ros_script import PERIOD_NS, URDF, frame, place, stamp_of, tf_message

from wat3r_core.settings import Settings
from wat3r_ros import robot as robot_module
from wat3r_ros.arrivals import Arrival
from wat3r_ros.robot import Robot
from wat3r_ros.sensor_topics import STATIC_TF, TF, Reading


def tf(stamp, *links, kind=TF):
    return Reading(kind, kind, tf_message(stamp, *links), stamp)


def tilt(stamp, degrees):
    return tf(stamp, ("base_link", "camera_optical", place(pitch=degrees)))


def robot_that_hears(*batches):
    coming = iter(batches)
    return Robot(Settings(), lambda: next(coming, []))


def mount(robot, index):
    message, stamp = ros.raw_image(frame(index), "camera_optical"), stamp_of(index)
    return robot.mounted(frame(index), Arrival.of(message, "", stamp)).base_from_camera


def test_an_image_waits_for_its_joint(monkeypatch):
    monkeypatch.setattr(robot_module, "JOINT_WAIT_S", 60.0)
    robot = robot_that_hears([tilt(stamp_of(0), 0)], [], [tilt(stamp_of(2), 20)])
    assert np.allclose(mount(robot, 1), place(pitch=10))


def test_a_joint_that_does_not_come_is_taken_where_it_was():
    robot = robot_that_hears([tilt(stamp_of(1) - PERIOD_NS // 2, 30)])
    assert np.allclose(mount(robot, 1), place(pitch=30))


def test_a_restart_keeps_mounts_and_forgets_an_estimator_that_has_stopped(monkeypatch):
    arm, ekf = ("base_link", "arm", place(1)), ("odom", "base_link", place(2))
    robot = robot_that_hears([tf(0, URDF, kind=STATIC_TF), tf(stamp_of(0), arm, ekf)])
    robot.samples()
    robot.restart()
    assert robot.lineage("camera_optical") == ["camera_optical", "base_link", "odom"]
    monkeypatch.setattr(robot_module, "SILENT_S", -1.0)
    robot.restart()
    assert robot.lineage("camera_optical") == ["camera_optical", "base_link"]
    assert np.allclose(robot.rig.tree.lookup("base_link", "arm", stamp_of(5)), place(1))
