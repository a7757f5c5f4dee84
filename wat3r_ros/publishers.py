"""What the node publishes. A message is built only if someone listens, or the topic is latched."""

import math
import time
from collections.abc import Callable

import numpy as np
from nav_msgs.msg import Path
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo, Image, PointCloud2

from wat3r_core.geometry import evenly_spaced
from wat3r_core.results import Cloud, DepthFrame, Segment, Update
from wat3r_core.settings import Settings
from wat3r_ros import conversions
from wat3r_ros.image_clock import ImageClock
from wat3r_ros.pose_publishers import Placed, PosePublishers, offer
from wat3r_ros.robot import Robot

MAX_PATH_POSES = 1000
PATH_INTERVAL_S = 1.0
_MAX_TIME_SHARE = 0.1
_NO_POINTS = Cloud(np.empty((0, 3), np.float32), np.empty((0, 3), np.uint8))


class _Refresher:
    """Runs a costly job when it is `stale`, but leaves most of the thread's time to tracking."""

    def __init__(self, interval_s: float) -> None:
        self.stale = False
        self._interval_s = interval_s
        self._due_s = -math.inf

    def run(self, job: Callable[[], bool]) -> None:
        """`job` says whether it could be done."""
        start_s = time.monotonic()
        if self.stale and start_s >= self._due_s:
            self.stale = not job()
            spent_s = time.monotonic() - start_s
            self._due_s = start_s + max(self._interval_s, spent_s / _MAX_TIME_SHARE)


class Publishers:
    """Calls come from one thread at a time."""

    def __init__(self, node: Node, settings: Settings, robot: Robot) -> None:
        self.poses = PosePublishers(node, settings, robot)
        self._settings = settings
        self._path_refresher = _Refresher(PATH_INTERVAL_S)
        self._map_refresher = _Refresher(settings.live_map_interval)

        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._path = node.create_publisher(Path, "~/path", 1)
        self._depth = node.create_publisher(Image, "~/depth/image", settings.window)
        self._depth_info = node.create_publisher(CameraInfo, "~/depth/camera_info", settings.window)
        self._points = node.create_publisher(PointCloud2, "~/points", settings.window)
        self._map = node.create_publisher(PointCloud2, "~/map", latched)

    def publish(self, update: Update, clock: ImageClock) -> None:
        """Poses go first, so that TF resolves at a depth's stamp when the depth arrives."""
        before = self.poses.newest
        self.poses.send_ready_tf()
        poses = [*update.poses, *(frame.pose for frame in update.depths)]
        for pose in sorted(poses, key=lambda pose: pose.stamp_ns):
            self.poses.publish(pose, clock.image_ns(pose.stamp_ns))
        for frame in update.depths:
            # After a merge or a rescaling, the TF sent for this stamp has another origin and unit.
            placed = self.poses.placed.get(frame.pose.stamp_ns)
            if placed and placed.matches(frame.pose):
                self._publish_depth(frame, placed)
        self._path_refresher.stale |= bool(poses)
        self._map_refresher.stale |= bool(update.depths)
        newest = self.poses.newest
        if (
            before
            and newest
            and not (newest.matches(before) and newest.map_frame == before.map_frame)
        ):
            self._withdraw(before)
            self._map_refresher.stale = True

    def map_has_moved(self) -> None:
        self._map_refresher.stale = self._path_refresher.stale = True

    def refresh(self, current_segment: Callable[[int], Segment | None], clock: ImageClock) -> None:
        """Publish the path and the map where they have changed and are due."""
        if not (newest := self.poses.newest):
            return
        if self._path.get_subscription_count():
            self._path_refresher.run(lambda: self._publish_path(current_segment(0), newest, clock))
        max_points = self._settings.live_map_points
        self._map_refresher.run(lambda: self._publish_map(current_segment(max_points), newest))

    def restart(self) -> None:
        """Forget the run. Its stamps may come again, as they do when a bag loops."""
        if self.poses.newest:
            self._withdraw(self.poses.newest)
        self.poses.restart()

    def _withdraw(self, last: Placed) -> None:
        header = last.header(last.map_frame)
        self._path.publish(Path(header=header))
        self._map.publish(conversions.to_point_cloud(header, _NO_POINTS))

    def _publish_depth(self, frame: DepthFrame, placed: Placed) -> None:
        header = placed.header(placed.camera_frame)
        offer(self._depth_info, lambda: conversions.to_camera_info(header, frame.camera))
        offer(self._depth, lambda: conversions.to_depth_image(header, frame.depth))
        offer(self._points, lambda: conversions.to_point_cloud(header, frame.cloud))

    def _publish_path(self, segment: Segment | None, newest: Placed, clock: ImageClock) -> bool:
        if not (segment and _fits(segment, newest)):
            return False
        kept = evenly_spaced(len(segment.stamps_ns), MAX_PATH_POSES)
        stamps_ns = [clock.image_ns(run_ns) for run_ns in segment.stamps_ns[kept].tolist()]
        header = newest.header(newest.map_frame)
        self._path.publish(conversions.to_path(header, stamps_ns, segment.map_from_camera[kept]))
        return True

    def _publish_map(self, segment: Segment | None, newest: Placed) -> bool:
        if not (segment and _fits(segment, newest)):
            return False
        header = newest.header(newest.map_frame)
        self._map.publish(conversions.to_point_cloud(header, segment.cloud))
        return True


def _fits(segment: Segment, newest: Placed) -> bool:
    """A segment becomes metric between two poses, and TF follows with the next."""
    return len(segment.stamps_ns) > 0 and segment.metric == newest.metric
