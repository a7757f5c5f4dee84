"""Sensor and TF messages as rosbags builds them. Times are seconds into a dive."""

from dataclasses import replace

import numpy as np
from rosbags.typesys import Stores, get_typestore
from scipy.spatial.transform import Rotation

from wat3r_core.frames import Frame
from wat3r_core.geometry import rigid
from wat3r_core.readers.bag_types import DVL_DEFINITION
from wat3r_core.sensors.rig import Rig
from wat3r_core.settings import Settings

TYPES = get_typestore(Stores.ROS2_HUMBLE)
TYPES.register(DVL_DEFINITION)
START_NS = 1_700_000_000 * 10**9
ZERO_S = -START_NS / 1e9
RGB = np.zeros((4, 4, 3), np.uint8)


def ns(seconds):
    return START_NS + round(seconds * 1e9)


def pose(x=0, y=0, z=0, roll=0, pitch=0, yaw=0):
    turn = Rotation.from_euler("xyz", (roll, pitch, yaw), degrees=True)
    return rigid(turn.as_matrix(), np.array([x, y, z], float))


OPTICAL = pose(roll=-90, yaw=-90)
FRD = pose(roll=180)


def make(kind, *fields):
    return TYPES.types[kind.replace("/", "/msg/")](*fields)


def header(seconds, frame):
    return make(
        "std_msgs/Header", make("builtin_interfaces/Time", *divmod(ns(seconds), 10**9)), frame
    )


def xyz(values=(0, 0, 0), kind="Vector3"):
    return make(f"geometry_msgs/{kind}", *map(float, values))


def quaternion(turn):
    """From a transform, or from four numbers as they are."""
    xyzw = Rotation.from_matrix(turn[:3, :3]).as_quat() if np.ndim(turn) == 2 else turn
    return xyz(xyzw, "Quaternion")


def link(parent, child, parent_from_child, seconds=0):
    turn, shift = quaternion(parent_from_child), xyz(parent_from_child[:3, 3])
    placed = make("geometry_msgs/Transform", shift, turn)
    return make("geometry_msgs/TransformStamped", header(seconds, parent), child, placed)


def tf(*links):
    return make("tf2_msgs/TFMessage", list(links))


def imu(seconds, turn, force=(0, 0, 0), frame="base_link", variance=0.0):
    blank, covariance = np.zeros(9), np.eye(3).ravel() * variance
    fields = quaternion(turn), covariance, xyz(), blank, xyz(force), blank
    return make("sensor_msgs/Imu", header(seconds, frame), *fields)


def pressure(seconds, pascals=2e5, frame="base_link"):
    return make("sensor_msgs/FluidPressure", header(seconds, frame), float(pascals), 0.0)


def sounding(seconds, range_m=2.0, frame="altimeter", limits=(0.3, 30.0)):
    return make("sensor_msgs/Range", header(seconds, frame), 0, 0.1, *limits, float(range_m))


def twist(seconds, velocity=(0.5, 0, 0), frame="dvl", variance=0.0):
    motion = make("geometry_msgs/Twist", xyz(velocity), xyz())
    uncertain = make("geometry_msgs/TwistWithCovariance", motion, np.diag([variance] * 6).ravel())
    return make("geometry_msgs/TwistWithCovarianceStamped", header(seconds, frame), uncertain)


def plain_twist(seconds, velocity=(0.5, 0, 0), frame="dvl"):
    motion = twist(seconds, velocity).twist.twist
    return make("geometry_msgs/TwistStamped", header(seconds, frame), motion)


def odometry(seconds, placed=None, velocity=(0, 0, 0), frame="odom", child="base_link"):
    placed = pose() if placed is None else placed
    where = make("geometry_msgs/Pose", xyz(placed[:3, 3], "Point"), quaternion(placed))
    uncertain = make("geometry_msgs/PoseWithCovariance", where, -np.eye(6).ravel())
    motion = twist(seconds, velocity).twist
    return make("nav_msgs/Odometry", header(seconds, frame), child, uncertain, motion)


def dvl(seconds, velocity=(0.5, 0, 0), frame="dvl", **changes):
    ping = (1, 0, xyz(velocity), -np.ones(9), 2.5, 0.0, 0.0, 4, 1500.0, True, True)
    beams = ([xyz()] * 4, np.zeros(4), *[np.zeros(4, np.float32)] * 4)
    return replace(
        make("marine_acoustic_msgs/Dvl", header(seconds, frame), *ping, *beams), **changes
    )


MOUNTS = tf(
    link("base_link", "camera_optical", pose(0.3) @ OPTICAL),
    link("base_link", "dvl", pose(-0.2, 0, -0.1, roll=180)),
    link("base_link", "altimeter", pose(0.1, 0, -0.1, pitch=90)),
)


def new_rig(mounts=MOUNTS, **settings):
    rig = Rig(Settings(**settings))
    rig.add_tf(mounts, static=True)
    return rig


def show(rig, seconds, frame="camera_optical", received_s=None):
    """Gives the rig an image, and returns its `base_from_camera`."""
    received_ns = ns(seconds if received_s is None else received_s)
    return rig.mounted(Frame(ns(seconds), RGB), frame, received_ns).base_from_camera


def hear(rig, kind, message_at, count=30, start_s=0.0):
    """The samples of `message_at(seconds)` at 10 Hz, each just after an image."""
    samples = []
    for seconds in np.round(start_s + np.arange(count) / 10, 6).tolist():
        show(rig, seconds)
        samples += rig.samples(kind, f"/{kind}", message_at(seconds), ns(seconds))
    return samples


def times_s(samples):
    return [round((sample.stamp_ns - START_NS) / 1e9, 3) for sample in samples]
