"""What the node publishes. A message is built only if someone listens, or the topic is latched."""

import math
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import numpy as np
from nav_msgs.msg import Odometry, Path
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from tf2_msgs.msg import TFMessage

from wat3r_core.geometry import evenly_spaced
from wat3r_core.results import Cloud, DepthFrame, Pose, Segment, Update
from wat3r_core.settings import Settings
from wat3r_ros import conversions

MAX_PATH_POSES = 1000
PATH_INTERVAL_S = 1.0
_MAX_TIME_SHARE = 0.1
_REMEMBERED_STAMPS = 20_000
_NO_POINTS = Cloud(np.empty((0, 3), np.float32), np.empty((0, 3), np.uint8))


class _Refresher:
    """Runs a costly job when it is `stale`, but leaves most of the thread's time to tracking."""

    def __init__(self, interval_s: float) -> None:
        self.stale = False
        self._interval_s = interval_s
        self._due_s = -math.inf

    def run(self, job: Callable[[], None]) -> None:
        start_s = time.monotonic()
        if self.stale and start_s >= self._due_s:
            job()
            spent_s = time.monotonic() - start_s
            self.stale = False
            self._due_s = start_s + max(self._interval_s, spent_s / _MAX_TIME_SHARE)


class Publishers:
    """Calls come from one thread at a time."""

    def __init__(self, node: Node, settings: Settings) -> None:
        self.newest: Pose | None = None
        self._settings = settings
        self._segment_by_stamp: OrderedDict[int, int] = OrderedDict()
        self._path_refresher = _Refresher(PATH_INTERVAL_S)
        self._map_refresher = _Refresher(settings.live_map_interval)

        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._tf = node.create_publisher(TFMessage, "/tf", 100) if settings.publish_tf else None
        self._odometry = node.create_publisher(Odometry, "~/odometry", 100)
        self._path = node.create_publisher(Path, "~/path", 1)
        self._depth = node.create_publisher(Image, "~/depth/image", settings.window)
        self._depth_info = node.create_publisher(CameraInfo, "~/depth/camera_info", settings.window)
        self._points = node.create_publisher(PointCloud2, "~/points", settings.window)
        self._map = node.create_publisher(PointCloud2, "~/map", latched)

    def publish(self, update: Update) -> None:
        """Poses go first, so that TF resolves at a depth's stamp when the depth arrives."""
        poses = [*update.poses, *(frame.pose for frame in update.depths)]
        for pose in sorted(poses, key=lambda pose: pose.stamp_ns):
            if pose.stamp_ns not in self._segment_by_stamp:
                self._publish_pose(pose)
        for frame in update.depths:
            # After a merge, the TF already sent for this stamp has another origin and unit.
            if self._segment_by_stamp.get(frame.pose.stamp_ns) == frame.pose.segment:
                self._publish_depth(frame)
        self._path_refresher.stale |= bool(poses)
        self._map_refresher.stale |= bool(update.depths)

    def refresh(self, current_segment: Callable[[int], Segment | None]) -> None:
        """Publish the path and the map where they have changed and are due."""
        if self._path.get_subscription_count():
            self._path_refresher.run(lambda: self._publish_path(current_segment(0)))
        max_points = self._settings.live_map_points
        self._map_refresher.run(lambda: self._publish_map(current_segment(max_points)))

    def restart(self) -> None:
        """Forget the run. Its stamps may come again, as they do when a bag loops."""
        self._withdraw_segment()
        self.newest = None
        self._segment_by_stamp.clear()

    def _withdraw_segment(self) -> None:
        if self.newest:
            header = conversions.to_header(self.newest.stamp_ns, self._settings.map_frame)
            self._path.publish(Path(header=header))
            self._map.publish(conversions.to_point_cloud(header, _NO_POINTS))

    def _publish_pose(self, pose: Pose) -> None:
        self._segment_by_stamp[pose.stamp_ns] = pose.segment
        if len(self._segment_by_stamp) > _REMEMBERED_STAMPS:
            self._segment_by_stamp.popitem(last=False)
        header = conversions.to_header(pose.stamp_ns, self._settings.map_frame)
        fields = header, self._settings.camera_frame, pose.map_from_camera
        if self._tf:
            _offer(self._tf, lambda: TFMessage(transforms=[conversions.to_transform(*fields)]))

        # TF sorts what comes late into its history. Odometry must go forward in time.
        if self.newest is None or pose.stamp_ns > self.newest.stamp_ns:
            if self.newest and pose.segment != self.newest.segment:
                self._withdraw_segment()
            self.newest = pose
            _offer(self._odometry, lambda: conversions.to_odometry(*fields))

    def _publish_depth(self, frame: DepthFrame) -> None:
        header = conversions.to_header(frame.pose.stamp_ns, self._settings.camera_frame)
        _offer(self._depth_info, lambda: conversions.to_camera_info(header, frame.camera))
        _offer(self._depth, lambda: conversions.to_depth_image(header, frame.depth))
        _offer(self._points, lambda: conversions.to_point_cloud(header, frame.cloud))

    def _publish_path(self, segment: Segment | None) -> None:
        if segment and (count := len(segment.stamps_ns)):
            kept = evenly_spaced(count, MAX_PATH_POSES)
            header = conversions.to_header(segment.stamps_ns[-1], self._settings.map_frame)
            self._path.publish(
                conversions.to_path(header, segment.stamps_ns[kept], segment.map_from_camera[kept])
            )

    def _publish_map(self, segment: Segment | None) -> None:
        if segment and len(segment.stamps_ns):
            header = conversions.to_header(segment.stamps_ns[-1], self._settings.map_frame)
            self._map.publish(conversions.to_point_cloud(header, segment.cloud))


def _offer(publisher: Publisher, build: Callable[[], Any]) -> None:
    if publisher.get_subscription_count():
        publisher.publish(build())
