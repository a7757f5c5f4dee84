"""A subscription that takes the type and the QoS that a topic's publishers have."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from rclpy.callback_groups import CallbackGroup
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy


@dataclass(frozen=True)
class _Offer:
    message_type: type
    reliability: ReliabilityPolicy
    durability: DurabilityPolicy


class Follower:
    """One topic's subscription, which is made anew when its publishers need another.

    `types` are the messages that will do, by name. `published_as` has the names on offer.
    """

    def __init__(
        self,
        node: Node,
        topic: str,
        types: Mapping[str, type],
        receive: Callable[[str, Any], None],
        depth: int,
        group: CallbackGroup | None = None,
    ) -> None:
        self.topic, self.types = topic, types
        self.subscription: Any = None
        self.published_as: set[str] = set()
        self._node, self._receive, self._depth, self._group = node, receive, depth, group
        self._offer: _Offer | None = None

    def follow(self) -> None:
        offer = self._current_offer()
        if offer is None or offer == self._offer:
            return
        self.leave()
        self._offer = offer
        self.subscription = self._node.create_subscription(
            offer.message_type,
            self.topic,
            lambda message: self._receive(self.topic, message),
            QoSProfile(
                depth=self._depth, reliability=offer.reliability, durability=offer.durability
            ),
            callback_group=self._group,
        )

    def leave(self) -> None:
        if self.subscription:
            self._node.destroy_subscription(self.subscription)
        self.subscription = self._offer = None

    def _current_offer(self) -> _Offer | None:
        """The most that all publishers give. Large images get lost unless they come reliably."""
        publishers = self._node.get_publishers_info_by_topic(self.topic)
        self.published_as = {publisher.topic_type for publisher in publishers}
        name = next((name for name in self.types if name in self.published_as), None)
        if name is None:
            return None
        profiles = [each.qos_profile for each in publishers if each.topic_type == name]
        reliable = all(qos.reliability == ReliabilityPolicy.RELIABLE for qos in profiles)
        latched = all(qos.durability == DurabilityPolicy.TRANSIENT_LOCAL for qos in profiles)
        return _Offer(
            self.types[name],
            ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
            DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
        )


def is_remapped(node: Node, name: str) -> bool:
    return node.resolve_topic_name(name) != node.resolve_topic_name(name, only_expand=True)
