"""Finds the camera's topics, and subscribes with the type and QoS that their publishers have."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from wat3r_core.readers.messages import stamp_ns

SILENCE_S = 2.0
_QUEUE_DEPTH = 10
_COMPRESSED = "/compressed"
_IMAGE_TYPES = {"sensor_msgs/msg/Image": Image, "sensor_msgs/msg/CompressedImage": CompressedImage}
_INFO_TYPES = {"sensor_msgs/msg/CameraInfo": CameraInfo}


@dataclass(frozen=True)
class Arrival:
    """An image message, not yet decoded. `received_s` is on the monotonic clock."""

    message: Any
    topic: str
    stamp_ns: int
    received_s: float


@dataclass(frozen=True)
class _Offer:
    message_type: type
    reliability: ReliabilityPolicy
    durability: DurabilityPolicy


class _Follower:
    """One topic's subscription, which is made anew when its publishers need another."""

    def __init__(
        self, node: Node, topic: str, types: dict[str, type], receive: Callable[[str, Any], None]
    ) -> None:
        self.topic = topic
        self._node, self._types, self._receive = node, types, receive
        self._subscription: Any = None
        self._offer: _Offer | None = None

    @property
    def subscribed(self) -> bool:
        return self._subscription is not None

    def follow(self) -> None:
        offer = self._current_offer()
        if offer is None or offer == self._offer:
            return
        self.leave()
        qos = QoSProfile(
            depth=_QUEUE_DEPTH, reliability=offer.reliability, durability=offer.durability
        )
        self._offer = offer
        self._subscription = self._node.create_subscription(
            offer.message_type, self.topic, lambda message: self._receive(self.topic, message), qos
        )

    def leave(self) -> None:
        if self.subscribed:
            self._node.destroy_subscription(self._subscription)
        self._subscription = self._offer = None

    def _current_offer(self) -> _Offer | None:
        """The most that all publishers give. Large images get lost unless they come reliably."""
        publishers = self._node.get_publishers_info_by_topic(self.topic)
        names = {publisher.topic_type for publisher in publishers}
        name = next((name for name in self._types if name in names), None)
        if name is None:
            return None
        profiles = [each.qos_profile for each in publishers if each.topic_type == name]
        reliable = all(qos.reliability == ReliabilityPolicy.RELIABLE for qos in profiles)
        latched = all(qos.durability == DurabilityPolicy.TRANSIENT_LOCAL for qos in profiles)
        return _Offer(
            self._types[name],
            ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
            DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
        )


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
        self._images = [_Follower(node, name, _IMAGE_TYPES, self._receive) for name in names]
        self._infos = []
        if on_camera_info:
            self._infos = [
                _Follower(node, name, _INFO_TYPES, lambda _, message: on_camera_info(message))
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
                found = follower.subscribed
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
        for arrival in self._stamped(Arrival(message, topic, stamp, now_s)):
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
    if named != node.resolve_topic_name("camera_info", only_expand=True):
        return [named]
    sibling = image.removesuffix(_COMPRESSED).rpartition("/")[0] + "/camera_info"
    return list(dict.fromkeys([sibling, named]))
