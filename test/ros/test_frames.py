"""The node's manners in a robot's TF tree, over real ROS, with scripted poses."""

import numpy as np
import pytest
from support import ros
from support.ros_script import (
    BASE_FROM_CAMERA,
    COVARIANCE,
    LINK_FROM_OPTICAL,
    PERIOD_NS,
    UNITS_PER_M,
    URDF,
    WALL,
    drifted,
    map_from_base,
    place,
    stamp_of,
)

from wat3r_core.geometry import angle_rad, invert, transform
from wat3r_core.readers.messages import stamp_ns

OWN_ODOM = {("map", "odom"), ("odom", "base_link")}
DETACHED = {("wat3r_map", "wat3r_camera")}


def pose_of(odometry):
    return ros.as_matrix(odometry.pose.pose.position, odometry.pose.pose.orientation)


def frames_of(odometry):
    return odometry.header.frame_id, odometry.child_frame_id


def ekf(robot, child="base_link"):
    """Its stamps fall between the images', and the one after an image comes after it."""

    def publish(index):
        stamp = stamp_of(index) - PERIOD_NS // 2
        robot.move(stamp, ("odom", child, place(5 + 0.1 * index, yaw=3 * index)))

    return publish


def play_with_ekf(robot, indices, child="base_link"):
    publish = ekf(robot, child)
    for index in indices:
        publish(index)
        robot.send(index)
        robot.vehicle.pause(0.05)
    publish(indices[-1] + 1)
    last = stamp_of(indices[-1])
    robot.vehicle.wait(lambda: last in [stamp_ns(t.header) for t in robot.ours()], "the last TF")
    robot.vehicle.wait_until_idle()


def check_tree(robot, indices, root="map"):
    """At each image's stamp the vehicle is where it belongs, and so is the wall that it sees."""
    listener, clouds = robot.listener(), robot.vehicle.heard["wat3r/points"]
    for index in indices:
        assert np.allclose(
            listener.lookup(root, "base_link", stamp_of(index)), map_from_base(index)
        )
        (cloud,) = [each for each in clouds if stamp_ns(each.header) == stamp_of(index)]
        base_from_cloud = listener.lookup("base_link", cloud.header.frame_id, stamp_of(index))
        assert np.allclose(transform(base_from_cloud, ros.read_cloud(cloud)[0]), [2.25, 0, 0.1])


def test_alone_it_owns_odom_and_a_year_old_bag_with_a_slow_network_resolves(scripted, script):
    script.lag = 40
    robot = scripted()
    robot.mount(URDF)
    robot.play(range(45))
    assert robot.links() == OWN_ODOM
    assert robot.vehicle.stamps("wat3r/depth/image") == [stamp_of(i) for i in range(5)]
    check_tree(robot, range(5))

    odometry, odom_from_base = (
        robot.vehicle.heard["wat3r/odometry"],
        drifted(44) @ map_from_base(44),
    )
    assert robot.vehicle.stamps("wat3r/odometry") == [stamp_of(i) for i in range(45)]
    assert frames_of(odometry[-1]) == ("odom", "base_link")
    assert np.allclose(pose_of(odometry[-1]), odom_from_base)
    assert np.allclose(robot.listener().lookup("odom", "base_link", stamp_of(44)), odom_from_base)
    assert np.allclose(odometry[-1].twist.covariance.reshape(6, 6), 2 * COVARIANCE)
    assert (robot.vehicle.status["odom_owner"], robot.vehicle.status["map_frame"]) == (
        "this node",
        "map",
    )


def test_with_an_ekf_and_a_urdf_it_adds_map_to_odom_alone(scripted):
    robot = scripted()
    robot.mount(URDF)
    play_with_ekf(robot, range(6))
    assert robot.links() == {("map", "odom")}
    check_tree(robot, range(6))
    odometry = robot.vehicle.heard["wat3r/odometry"][-1]
    assert frames_of(odometry) == ("map", "base_link")
    assert np.allclose(pose_of(odometry), map_from_base(5))
    assert robot.vehicle.status["odom_owner"] == "another node"


def test_it_gives_way_to_an_ekf_that_starts_later_above_base_footprint(scripted):
    robot = scripted()
    robot.mount(URDF, ("base_footprint", "base_link", place(z=0.3)))
    robot.play(range(3))
    assert robot.links() == {("map", "odom"), ("odom", "base_footprint")}
    check_tree(robot, range(3))
    play_with_ekf(robot, range(4, 8), "base_footprint")
    assert robot.links(since=4) == {("map", "odom")}
    check_tree(robot, range(4, 8))


def test_an_odom_that_has_a_parent_keeps_it(scripted):
    robot = scripted()
    robot.mount(URDF, ("site", "odom", place(30, yaw=10)))
    robot.play(range(3))
    assert robot.links() == {("map", "site"), ("odom", "base_link")}
    check_tree(robot, range(3))


def test_where_another_node_localises_the_map_stays_apart(scripted):
    robot = scripted()
    robot.mount(URDF, ("map", "odom", place(1)))
    play_with_ekf(robot, range(3))
    assert robot.links() == DETACHED
    assert robot.listener().lookup("base_link", "wat3r_camera", stamp_of(1)) is None
    assert "Give world_frame another name" in robot.vehicle.status["warnings"]
    maps = robot.vehicle.wait(lambda: robot.vehicle.heard["wat3r/map"], "the map")
    assert {each.header.frame_id for each in maps} == {"wat3r_map"}


def test_a_camera_mounted_by_its_setting_gets_a_frame_of_our_own(scripted):
    robot = scripted("-p", "camera_mount:='0.25 0 0.1 0 0 0'")
    robot.mount(("base_link", "camera_optical", place(9)))
    robot.play(range(3))
    assert robot.links() == OWN_ODOM | {("base_link", "wat3r_camera_metric")}
    check_tree(robot, range(3))


def test_a_wall_ahead_is_at_plus_x_though_the_images_name_a_frame_that_is_not_optical(scripted):
    robot = scripted()
    robot.label = "/camera_link"
    robot.mount(("base_link", "camera_link", place(0.25, 0, 0.1)))
    pressure = robot.vehicle.advertise(ros.FluidPressure, "pressure", pause_s=0.1)
    robot.play(range(3), before=lambda index: pressure.publish(ros.pressure(stamp_of(index))))
    check_tree(robot, range(3))
    assert "'camera_link', which is not an optical frame" in robot.vehicle.status["warnings"]


def test_a_urdf_frame_as_camera_frame_gets_no_second_parent(scripted, script):
    script.metric = False
    robot = scripted("-p", "camera_frame:=camera_optical")
    robot.mount(URDF)
    robot.play(range(2))
    assert robot.links() == {("wat3r_map", "camera_optical_detached")}
    assert "part of the robot's TF tree" in robot.vehicle.status["warnings"]


def test_base_link_stays_level_while_the_camera_tilts(scripted, script):
    def tilt(index):
        return place(0.25, 0, 0.1, pitch=4.5 * index)

    script.map_from_camera = lambda index: map_from_base(0) @ tilt(index) @ LINK_FROM_OPTICAL
    robot = scripted()
    robot.mount(("tilt", "camera_optical", LINK_FROM_OPTICAL))

    def joint(index):
        """Half a period to either side of the image."""
        for half in (-1, 1):
            stamp = stamp_of(index) + half * PERIOD_NS // 2
            robot.move(stamp, ("base_link", "tilt", tilt(index + half / 2)))

    robot.play(range(11), before=joint)
    listener = robot.listener()
    for index in range(11):
        error = invert(map_from_base(0)) @ listener.lookup("map", "base_link", stamp_of(index))
        assert np.degrees(angle_rad(error)) < 0.01
    assert robot.vehicle.heard["wat3r/points"][-1].header.frame_id == "camera_optical"


def test_unscaled_poses_stay_apart_before_metres_and_after_a_break(scripted, script):
    script.metric, script.lag = False, 2
    robot = scripted("-p", "live_map_interval:=0.1")
    heard, maps = robot.vehicle.heard, robot.vehicle.heard["wat3r/map"]

    def wait_for_map(frame):
        robot.vehicle.wait(lambda: maps and heard["wat3r/path"], "the first path and map")
        robot.vehicle.wait(lambda: maps[-1].width and maps[-1].header.frame_id == frame, "the map")
        robot.vehicle.wait(lambda: heard["wat3r/path"][-1].header.frame_id == frame, "the path")
        return ros.read_cloud(maps[-1])[0]

    robot.mount(URDF)
    robot.play(range(4))
    assert robot.links() == DETACHED and robot.vehicle.status["odom_owner"] == "nobody"
    assert frames_of(heard["wat3r/odometry"][-1]) == ("wat3r_map", "wat3r_camera")
    assert heard["wat3r/odometry"][-1].twist.twist.linear.x == 0.5
    wall_m = transform(map_from_base(0) @ BASE_FROM_CAMERA, WALL.xyz)
    assert np.allclose(wait_for_map("wat3r_map"), UNITS_PER_M * wall_m)

    script.metric = True
    robot.play(range(4, 8))
    assert robot.links(since=4) == OWN_ODOM
    assert np.allclose(wait_for_map("map"), wall_m)

    script.metric, script.segment = False, 1
    robot.play(range(8, 12))
    assert robot.links(since=8) == DETACHED
    script.metric = True
    robot.play(range(12, 16))

    listener = robot.listener()
    clouds = {stamp_ns(each.header): each.header.frame_id for each in heard["wat3r/points"]}
    assert clouds == {
        stamp_of(index): "camera_optical" if index % 8 >= 4 else "wat3r_camera"
        for index in (0, 1, 4, 5, 8, 9, 12, 13)
    }, "no depth in metres goes out against an unscaled pose, nor the reverse"
    assert all(listener.lookup("map", "wat3r_camera", stamp_of(i)) is None for i in range(16))
    check_tree(robot, [4, 5, 12, 13])


@pytest.mark.parametrize("with_ekf", [False, True])
def test_our_own_tf_and_odometry_from_a_bag_are_ignored(scripted, script, with_ekf):
    robot = scripted()
    vehicle = robot.vehicle
    robot.mount(URDF)
    odom = vehicle.advertise(ros.Odometry, "odom", pause_s=0.1)

    def play(indices):
        play_with_ekf(robot, indices) if with_ekf else robot.play(indices)

    play(range(4))
    links, recorded = robot.links(), ros.TFMessage(transforms=robot.ours())
    assert vehicle.call("wat3r/reset").success
    play(range(4, 5))
    robot.replay(recorded)
    for message in list(vehicle.heard["wat3r/odometry"]):
        odom.publish(message)
    robot.move(stamp_of(4), ("wat3r_map", "wat3r_camera", np.eye(4)))
    play(range(5, 9))
    assert robot.links(since=5) == links == ({("map", "odom")} if with_ekf else OWN_ODOM)
    assert not script.samples and vehicle.status["warnings"] == ""
    check_tree(robot, range(5, 9))
