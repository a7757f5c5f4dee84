"""Sensors on their way in, over real ROS, to a scripted reconstruction."""

import threading
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from support import ros
from support.ros_script import PERIOD_NS, URDF, place, stamp_of

from wat3r_core.errors import InputError
from wat3r_core.frames import Altitude, Attitude, Odometry, Pressure, Velocity
from wat3r_core.results import SensorReport, State, Status
from wat3r_ros import sensor_topics
from wat3r_ros.conversions import to_header

# isort: split
from geometry_msgs.msg import TwistWithCovarianceStamped
from sensor_msgs.msg import Imu, Range


def header(index, frame="base_link"):
    return to_header(stamp_of(index), frame)


def odometry(index):
    message = ros.Odometry(header=header(index, "odom"), child_frame_id="base_link")
    message.twist.twist.linear.x = 0.4
    return message


def twist(index):
    return TwistWithCovarianceStamped(header=header(index), twist=odometry(index).twist)


@pytest.mark.parametrize("dvl", [twist, odometry])
def test_each_kind_comes_in_from_late_publishers_with_any_qos(scripted, script, dvl):
    robot = scripted("-r", "imu:=/nav/imu", "-p", "pressure_topic:=bar30")
    robot.mount(URDF, ("base_link", "ping", place(z=-0.2, pitch=90)))
    robot.play(range(2))
    senders = {
        "/nav/imu": (lambda i: Imu(header=header(i)), ros.BEST_EFFORT),
        "/bar30": (lambda i: ros.pressure(stamp_of(i)), ros.RELIABLE),
        "/dvl": (dvl, ros.BEST_EFFORT),
        "/range": (lambda i: Range(header=header(i, "/ping"), range=2.0), ros.LATCHED),
        "/odom": (odometry, ros.RELIABLE),
    }
    publishers = {
        robot.vehicle.node.create_publisher(type(build(0)), topic, qos): build
        for topic, (build, qos) in senders.items()
    }
    robot.vehicle.wait(lambda: all(p.get_subscription_count() for p in publishers), "the node")
    robot.vehicle.pause(0.2)
    robot.play(range(2, 8), before=lambda i: [p.publish(b(i)) for p, b in publishers.items()])
    kinds = zip(senders, (Attitude, Pressure, Velocity, Altitude, Odometry), strict=True)
    assert Counter((each.source, type(each)) for each in script.samples) == dict.fromkeys(kinds, 6)
    last = {type(each): each for each in script.samples}
    assert np.allclose(last[Velocity].velocity_m_s, [0.4, 0, 0])
    assert np.allclose(last[Altitude].ground_m, [0, 0, -2.2])


def test_while_tracking_stalls_no_sample_is_lost_and_none_costs_an_image(scripted, script):
    robot = scripted()
    vehicle, released = robot.vehicle, threading.Event()
    robot.mount(URDF)
    imu = vehicle.advertise(Imu, "imu", pause_s=0.2)
    robot.play(range(1))
    script.on_frame = lambda: released.wait(ros.PATIENCE_S)
    stamps = [stamp_of(1) + count * PERIOD_NS // 100 for count in range(1000)]
    try:
        for index in range(10):
            robot.send(1 + index)
            for stamp in stamps[100 * index :][:100]:
                imu.publish(Imu(header=to_header(stamp, "base_link")))
            vehicle.pause(0.1)
    finally:
        released.set()
    robot.play([11])
    assert [sample.stamp_ns for sample in script.samples] == stamps
    assert vehicle.stamps("wat3r/odometry") == [stamp_of(index) for index in range(12)]
    after_frames = [b for a, b in pairwise(script.calls) if a == "add_frame"]
    assert set(after_frames) == {"poll"}, "each frame's deferred work follows it at once"


def test_diagnostics_name_each_sensors_use_or_fault(scripted, script, monkeypatch):
    monkeypatch.setattr(sensor_topics, "SILENT_S", 0.5)
    robot = scripted("-p", "dvl_topic:=/a50", "-p", "odom_topic:=off")
    vehicle = robot.vehicle
    robot.mount(URDF)
    unwanted = vehicle.node.create_publisher(ros.Odometry, "odom", 1)
    vehicle.node.create_publisher(Range, "imu", 1)
    ranges = vehicle.advertise(Range, "range", pause_s=0.1)
    script.status = Status("pressure", 2, (SensorReport("/bar30", "pressure"),))

    def ping(index):
        ranges.publish(Range(header=header(index, "/rangefinder"), range=2.0))

    for index in range(250):
        ping(index)
        robot.send(index)
        vehicle.pause(0.05)
        if "TF does not mount 'rangefinder'" in vehicle.status["range"]:
            break
    status = vehicle.status
    assert (status["metric"], status["scale_source"], status["loops"]) == ("true", "pressure", "2")
    assert (status["pressure"], status["odom"]) == ("/bar30 is used.", "none")
    assert "/a50 is not used. It has been silent" in status["dvl"]
    assert "It is a sensor_msgs/msg/Range, not a sensor_msgs/msg/Imu" in status["imu"]
    assert status["level"] == ros.WARN and "set range_mount" in status["message"]
    assert status["warnings"].count("set range_mount") == 1
    assert not unwanted.get_subscription_count()

    script.state = State.COASTING
    vehicle.wait(lambda: vehicle.status["state"] == "coasting", "the state")
    assert "sensors alone" in vehicle.status["message"]
    vehicle.wait(lambda: "silent" in vehicle.status["range"], "the altimeter to be missed")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("-r", "odom:=/wat3r/odometry"), "own output"),
        (("-p", "dvl_topic:=/wat3r/odometry"), "own output"),
        (("-p", "imu_topic:='my imu'"), "'imu_topic' must be a topic's name"),
    ],
)
def test_a_topic_that_cannot_be_a_sensor_is_refused(scripted, arguments, message):
    with pytest.raises(InputError, match=message):
        scripted(*arguments)
