import numpy as np
import pytest
from support.sensor_messages import dvl, imu, odometry, plain_twist, pose, pressure, sounding, twist

from wat3r_core.errors import InputError
from wat3r_core.readers.sensor_topics import choose_sensor_topics
from wat3r_core.readers.topics import Topic
from wat3r_core.sensors.watermark import QUATERNION_LENGTH
from wat3r_core.settings import Settings

MOVING = odometry(0, pose(1), (0.5, 0, 0))
MAVROS = {
    "/mavros/imu/data_raw": imu(0, pose(), variance=-1.0),
    "/mavros/imu/data": imu(0, pose()),
    "/camera/imu": imu(0, pose()),
    "/mavros/imu/static_pressure": pressure(0),
    "/mavros/imu/diff_pressure": pressure(0),
    "/mavros/global_position/local": MOVING,
    "/mavros/odometry/in": MOVING,
    "/mavros/local_position/odom": MOVING,
    "/mavros/local_position/velocity_body": plain_twist(0, frame="base_link"),
    "/mavros/local_position/velocity_body_cov": twist(0, frame="base_link"),
    "/mavros/global_position/raw/gps_vel": plain_twist(0, frame="map"),
    "/mavros/setpoint_velocity/cmd_vel": plain_twist(0, frame="base_link"),
    "/mavros/wind_estimation": twist(0, frame=""),
    "/front_sonar": sounding(0),
    "/mavros/rangefinder/rangefinder": sounding(0),
}


def choose(messages, **settings):
    topics = [Topic(name, message.__msgtype__, 9) for name, message in messages.items()]
    return choose_sensor_topics(topics, Settings(**settings), lambda t: [messages[t.name]])


def chosen(messages, **settings):
    return {topic.name: kind for kind, topic in choose(messages, **settings).kinds}


def test_a_mavros_bag():
    assert chosen(MAVROS) == {
        "/mavros/imu/data": "imu",
        "/mavros/imu/static_pressure": "pressure",
        "/mavros/imu/diff_pressure": "pressure",
        "/mavros/rangefinder/rangefinder": "range",
        "/mavros/local_position/odom": "odom",
    }
    others = {report.source: report.fault for report in choose(MAVROS).passed_over}
    assert others.keys() == {
        "/mavros/imu/data_raw",
        "/camera/imu",
        "/mavros/odometry/in",
        "/front_sonar",
    }
    assert "imu_topic" in others["/camera/imu"]


@pytest.mark.parametrize(
    ("name", "message", "kind"),
    [
        ("/a", dvl(0), "dvl"),
        ("/velocity", twist(0, frame="sensor"), "dvl"),
        ("/dvl/vel", plain_twist(0), "dvl"),
        ("/dvl/odom", MOVING, "dvl"),
        ("/odom", odometry(0, pose(1), (0.5, 0, 0), child="dvl_link"), "dvl"),
        ("/speed", odometry(0, velocity=(0.5, 0, 0)), "dvl"),
        ("/dvl/position", odometry(0, pose(1), child="dvl"), "odom"),
        ("/odometry/filtered_dvl", odometry(0, velocity=(0.5, 0, 0)), "odom"),
        ("/odom", odometry(0), "odom"),
        ("/rov/odometry", MOVING, "odom"),
        ("/cmd_vel", plain_twist(0), None),
        ("/rov/velocity_setpoint", twist(0), None),
        ("/dvl/water_track", twist(0), None),
        ("/ground_truth/odom", MOVING, None),
        ("/depth/odometry", MOVING, None),
        ("/wat3r/odometry", MOVING, None),
        ("/fleet/rov/wat3r/odometry", MOVING, None),
        ("/renamed/odometry", odometry(0, pose(1), frame="wat3r_map"), None),
    ],
)
def test_what_a_lone_topic_is(name, message, kind):
    assert chosen({name: message}).get(name) == kind


def test_our_own_odometry_under_any_name_is_ignored():
    ours = odometry(0, pose(1))
    ours.pose.pose.orientation.w = np.float64(QUATERNION_LENGTH)
    assert chosen({"/filtered": ours, "/odom": MOVING}) == {"/odom": "odom"}


def test_settings_choose_and_switch_off():
    off = {"pressure_topic": False, "range_topic": "OFF", "imu_topic": "camera/imu"}
    assert chosen(MAVROS, dvl_topic="/mavros/local_position/odom", **off) == {
        "/camera/imu": "imu",
        "/mavros/local_position/odom": "dvl",
        "/mavros/odometry/in": "odom",
    }


@pytest.mark.parametrize("name", ["/imu", "/front_sonar"])
def test_a_named_topic_that_is_absent_or_of_another_type(name):
    with pytest.raises(InputError, match=rf"(?s){name}\. Set imu_topic.*/mavros/imu/data "):
        choose(MAVROS, imu_topic=name)
