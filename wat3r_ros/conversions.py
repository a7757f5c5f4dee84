"""Results as ROS messages."""

import array
from collections.abc import Sequence

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, Pose, PoseStamped, Quaternion, TransformStamped, Twist, Vector3
from nav_msgs.msg import Odometry, Path
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, Image, PointCloud2, PointField
from std_msgs.msg import Header

from wat3r_core.camera import Camera
from wat3r_core.frames import NS_PER_S
from wat3r_core.results import Cloud, Motion
from wat3r_core.sensors.watermark import QUATERNION_LENGTH

# A filter reads a variance of zero as certainty. This one gives the measurement no weight.
UNKNOWN_VARIANCE = 1e9
_UNKNOWN_COVARIANCE = (UNKNOWN_VARIANCE * np.eye(6)).ravel()

_POINT = np.dtype([("xyz", "<f4", 3), ("bgr", "u1", 3), ("alpha", "u1")])
_POINT_FIELDS = ("x", "y", "z", "rgb")


def to_header(stamp_ns: int, frame: str) -> Header:
    sec, nanosec = divmod(int(stamp_ns), NS_PER_S)
    return Header(stamp=Time(sec=sec, nanosec=nanosec), frame_id=frame)


def to_transform(header: Header, child: str, parent_from_child: np.ndarray) -> TransformStamped:
    (pose,) = _to_poses(parent_from_child[None])
    message = TransformStamped(header=header, child_frame_id=child)
    message.transform.translation = Vector3(x=pose.position.x, y=pose.position.y, z=pose.position.z)
    message.transform.rotation = pose.orientation
    return message


def to_odometry(
    header: Header, child: str, parent_from_child: np.ndarray, motion: Motion | None
) -> Odometry:
    """The child is the body of `motion`. Without one, nothing in the message can be fused.

    The message has the pose's covariance in the parent's axes, and the twist's in the child's.
    """
    message = Odometry(header=header, child_frame_id=child)
    (message.pose.pose,) = _to_poses(parent_from_child[None])
    if motion is None:
        message.pose.covariance = message.twist.covariance = _UNKNOWN_COVARIANCE
        return message
    turn = np.kron(np.eye(2), parent_from_child[:3, :3])
    message.pose.covariance = (turn @ motion.covariance @ turn.T).ravel()
    linear, angular = (
        Vector3(x=x, y=y, z=z) for x, y, z in motion.velocity.astype(float).reshape(2, 3).tolist()
    )
    message.twist.twist = Twist(linear=linear, angular=angular)
    message.twist.covariance = motion.velocity_covariance.astype(float).ravel()
    return message


def to_path(header: Header, stamps_ns: Sequence[int], map_from_camera: np.ndarray) -> Path:
    """From `stamps_ns` (N,) and `map_from_camera` (N, 4, 4), N > 0."""
    poses = [
        PoseStamped(header=to_header(stamp_ns, header.frame_id), pose=pose)
        for stamp_ns, pose in zip(stamps_ns, _to_poses(map_from_camera), strict=True)
    ]
    return Path(header=header, poses=poses)


def to_depth_image(header: Header, depth: np.ndarray) -> Image:
    height, width = depth.shape
    message = Image(header=header, height=height, width=width, encoding="32FC1", step=4 * width)
    message.data = to_bytes(depth.astype("<f4"))
    return message


def to_camera_info(header: Header, camera: Camera) -> CameraInfo:
    """For an undistorted `camera`."""
    return CameraInfo(
        header=header,
        width=int(camera.width),
        height=int(camera.height),
        distortion_model="plumb_bob",
        d=[0.0] * 5,
        k=camera.matrix.ravel(),
        r=np.eye(3).ravel(),
        p=(camera.matrix @ np.eye(3, 4)).ravel(),
    )


def to_point_cloud(header: Header, cloud: Cloud) -> PointCloud2:
    """PCL's layout: `rgb` is 0xAARRGGBB, little-endian, in a field that is labelled a float.

    Alpha stays zero: at 255 many colours spell a NaN, and readers that skip NaNs drop them.
    """
    points = np.zeros(len(cloud.xyz), _POINT)
    points["xyz"], points["bgr"] = cloud.xyz, cloud.rgb[:, ::-1]
    message = PointCloud2(
        header=header,
        height=1,
        width=len(points),
        fields=[
            PointField(name=name, offset=4 * index, datatype=PointField.FLOAT32, count=1)
            for index, name in enumerate(_POINT_FIELDS)
        ],
        point_step=points.itemsize,
        row_step=points.nbytes,
        is_dense=True,
    )
    message.data = to_bytes(points)
    return message


def _to_poses(parent_from_child: np.ndarray) -> list[Pose]:
    positions = parent_from_child[:, :3, 3].astype(float).tolist()
    rotations = Rotation.from_matrix(parent_from_child[:, :3, :3].astype(float))
    quaternions = (QUATERNION_LENGTH * rotations.as_quat()).tolist()
    return [
        Pose(position=Point(x=x, y=y, z=z), orientation=Quaternion(x=qx, y=qy, z=qz, w=qw))
        for (x, y, z), (qx, qy, qz, qw) in zip(positions, quaternions, strict=True)
    ]


def to_bytes(values: np.ndarray) -> array.array:
    """The one type that a message takes without visiting each byte in Python."""
    return array.array("B", values.tobytes())
