"""Finds the camera's topics, and hands on each image once."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from rclpy.clock import ROSClock
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from wat3r_core.readers.messages import stamp_ns
from wat3r_ros.follower import Follower, is_remapped

SILENCE_S = 2.0
_QUEUE_DEPTH = 10
_BOOT_NS = time.time_ns() - time.monotonic_ns()
_COMPRESSED = "/compressed"
_IMAGE_TYPES = {"sensor_msgs/msg/Image": Image, "sensor_msgs/msg/CompressedImage": CompressedImage}
_INFO_TYPES = {"sensor_msgs/msg/CameraInfo": CameraInfo}


@dataclass(frozen=True)
class Arrival:
    """An image message, not yet decoded.

    `received_s` is on the monotonic clock, and `received_ns` on that of `receipt_ns`.
    """

    message: Any
    topic: str
    stamp_ns: int
    received_s: float
    received_ns: int


def receipt_ns(node: Node) -> int:
    """Now, on a clock that nobody sets: a bag's or a simulator's, or else a steady one."""
    clock = node.get_clock()
    if isinstance(clock, ROSClock) and clock.ros_time_is_active:
        return clock.now().nanoseconds
    return _BOOT_NS + time.monotonic_ns()


class CameraTopics:
    """Hands on each image once: from `image`, or from its compressed copy while that is silent."""

    def __init__(
        self,
        node: Node,
        on_image: Callable[[Arrival], None],
        on_camera_info: Callable[[CameraInfo], None] | None,
    ) -> None:
        self.newest: Arrival | None = None
        self.received = 0
        self.unstamped = False
        self._at_zero: Arrival | None = None
        self._node, self._on_image = node, on_image
        self._first_heard_s = -math.inf

        image = node.resolve_topic_name("image")
        names = [image] if image.endswith(_COMPRESSED) else [image, image + _COMPRESSED]
        self._images = [
            Follower(node, name, _IMAGE_TYPES, self._receive, _QUEUE_DEPTH) for name in names
        ]
        self._infos = []
        if on_camera_info:
            self._infos = [
                Follower(
                    node, name, _INFO_TYPES, lambda _, info: on_camera_info(info), _QUEUE_DEPTH
                )
                for name in _camera_info_topics(node, image)
            ]

    @property
    def image_topics(self) -> list[str]:
        return [follower.topic for follower in self._images]

    @property
    def camera_info_topics(self) -> list[str]:
        return [follower.topic for follower in self._infos]

    def refresh(self) -> None:
        """Catch up with publishers that came or changed. Call it often."""
        found = False
        for follower in self._infos:
            if found:
                follower.leave()
            else:
                follower.follow()
                found = follower.subscription is not None
        first, *copies = self._images
        first.follow()
        for follower in copies:
            if self._first_is_live():
                follower.leave()
            else:
                follower.follow()

    def on_offer(self) -> list[str]:
        """The image topics that others publish."""
        own = self._node.resolve_topic_name("~/depth/image")
        return sorted(
            topic
            for topic, types in self._node.get_topic_names_and_types()
            if topic != own and _IMAGE_TYPES.keys() & types and self._node.count_publishers(topic)
        )

    def _first_is_live(self) -> bool:
        return time.monotonic() - self._first_heard_s < SILENCE_S

    def _receive(self, topic: str, message: Any) -> None:
        now_s, stamp = time.monotonic(), stamp_ns(message.header)
        if topic == self._images[0].topic:
            self._first_heard_s = now_s
        elif self._first_is_live():
            return
        newest = self.newest
        if (
            newest
            and topic != newest.topic
            and 0 < stamp <= newest.stamp_ns
            and now_s - newest.received_s < SILENCE_S
        ):
            return  # The other topic brought this image already.
        for arrival in self._stamped(Arrival(message, topic, stamp, now_s, receipt_ns(self._node))):
            self.received += 1
            self.newest = arrival
            self._on_image(arrival)

    def _stamped(self, arrival: Arrival) -> list[Arrival]:
        """A stamp of zero is a simulation's start, unless the next is zero too. So it waits."""
        before, self._at_zero = self._at_zero, None if arrival.stamp_ns else arrival
        waited = [before] if before and not self.unstamped else []
        self.unstamped = bool(before and self._at_zero)
        if self.unstamped:
            return [replace(arrival, stamp_ns=self._node.get_clock().now().nanoseconds)]
        return [*waited, arrival] if arrival.stamp_ns else []


def _camera_info_topics(node: Node, image: str) -> list[str]:
    """In order of preference. A remapped `camera_info` is the user's choice, and the only one."""
    named = node.resolve_topic_name("camera_info")
    if is_remapped(node, "camera_info"):
        return [named]
    sibling = image.removesuffix(_COMPRESSED).rpartition("/")[0] + "/camera_info"
    return list(dict.fromkeys([sibling, named]))
