import numpy as np
import pytest
from support import ros

from wat3r_core.camera import Camera
from wat3r_core.geometry import nudge
from wat3r_core.readers.camera_info import calibration_from_message
from wat3r_core.readers.messages import stamp_ns
from wat3r_core.results import Cloud, Motion
from wat3r_core.sensors import watermark
from wat3r_ros import conversions

HEADER = conversions.to_header(1_700_000_000_123_456_789, "map")


def sent(message):
    """The message as a subscriber gets it."""
    from rclpy.serialization import deserialize_message, serialize_message

    return deserialize_message(serialize_message(message), type(message))


def test_a_stamp_keeps_every_nanosecond():
    assert stamp_ns(sent(HEADER)) == 1_700_000_000_123_456_789


@pytest.mark.parametrize("seed", range(5))
def test_tf_odometry_and_path_carry_the_pose(seed):
    pose = nudge(np.eye(4), np.random.default_rng(seed).normal(0, 2, 6))
    tf = sent(conversions.to_transform(HEADER, "camera", pose))
    odometry = sent(conversions.to_odometry(HEADER, "camera", pose, None))
    (step,) = sent(conversions.to_path(HEADER, [7], pose[None])).poses
    assert np.allclose(ros.as_matrix(tf.transform.translation, tf.transform.rotation), pose)
    for each in (odometry.pose.pose, step.pose):
        assert np.allclose(ros.as_matrix(each.position, each.orientation), pose)
    assert tf.child_frame_id == odometry.child_frame_id == "camera"
    assert (stamp_ns(step.header), step.header.frame_id) == (7, "map")


def test_odometry_without_a_motion_has_no_weight_in_a_filter():
    odometry = sent(conversions.to_odometry(HEADER, "camera", np.eye(4), None))
    for covariance in (odometry.pose.covariance, odometry.twist.covariance):
        assert np.linalg.eigvalsh(covariance.reshape(6, 6)).min() >= 1e6


def test_the_poses_covariance_is_in_the_parents_axes_and_the_twists_in_the_childs():
    heading_north = nudge(np.eye(4), np.array([0, 0, np.pi / 2, 1, 2, 3]))
    variances = np.diag([1.0, 2, 3, 4, 5, 6])
    motion = Motion(np.eye(4), variances, np.arange(6), 10 * variances)
    odometry = sent(conversions.to_odometry(HEADER, "base_link", heading_north, motion))
    assert np.allclose(odometry.pose.covariance.reshape(6, 6), np.diag([2, 1, 3, 5, 4, 6]))
    assert np.allclose(odometry.twist.covariance.reshape(6, 6), 10 * variances)
    twist = odometry.twist.twist
    assert [getattr(v, axis) for v in (twist.linear, twist.angular) for axis in "xyz"] == [
        *range(6)
    ]


def test_our_quaternions_are_told_from_unit_ones_after_the_wire():
    for step in np.random.default_rng(0).normal(0, 2, (200, 6)):
        message = conversions.to_transform(HEADER, "camera", nudge(np.eye(4), step))
        ours = sent(message).transform.rotation
        assert watermark.is_ours(ours)
        xyzw = np.array([ours.x, ours.y, ours.z, ours.w])
        for theirs in (xyzw / np.linalg.norm(xyzw), xyzw.astype(np.float32), xyzw.round(6)):
            ours.x, ours.y, ours.z, ours.w = theirs.tolist()
            assert not watermark.is_ours(ours)


def test_depth_keeps_its_unknowns_and_its_rows():
    depth = np.arange(12, dtype=np.float32).reshape(3, 4).T
    depth[1, 2] = np.nan
    image = sent(conversions.to_depth_image(HEADER, depth))
    np.testing.assert_array_equal(ros.read_depth(image), depth)


def test_camera_info_describes_the_camera_in_k_and_p():
    camera = Camera(320, 240, 250.0)
    info = sent(conversions.to_camera_info(HEADER, camera))
    for topic in ("image_raw", "image_rect"):
        calibration = calibration_from_message(info, topic)
        assert calibration.size == (320, 240) and not any(calibration.coefficients)
        assert np.array_equal(calibration.matrix, camera.matrix)


@pytest.mark.parametrize("count", [0, 1, 500])
def test_a_cloud_keeps_positions_and_colours(count):
    random = np.random.default_rng(count)
    xyz = random.standard_normal((count, 3), np.float32)
    rgb = random.integers(0, 256, (count, 3), np.uint8)
    message = sent(conversions.to_point_cloud(HEADER, Cloud(xyz, rgb)))
    found_xyz, found_rgb = ros.read_cloud(message)
    assert np.array_equal(found_xyz, xyz) and np.array_equal(found_rgb, rgb)
    assert message.row_step == len(message.data)
    assert np.isfinite(np.frombuffer(message.data, "<f4")).all()


def test_red_is_packed_as_pcl_packs_it():
    red = Cloud(np.zeros((1, 3), np.float32), np.array([[255, 0, 0]], np.uint8))
    message = conversions.to_point_cloud(HEADER, red)
    assert int.from_bytes(message.data[12:], "little") == 0xFF0000
