"""Subscriptions that take the type and the QoS that a topic's publishers have."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from rclpy.callback_groups import CallbackGroup
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

# After Humble the module was renamed, and callbacks were given each message's sequence number.
IS_AFTER_HUMBLE = find_spec("rclpy.event_handler") is not None
_events = import_module("rclpy.event_handler" if IS_AFTER_HUMBLE else "rclpy.qos_event")


@dataclass(frozen=True)
class Offer:
    message_type: type
    reliable: bool
    latched: bool

    def subscribe(
        self,
        node: Node,
        topic: str,
        receive: Callable[..., None],
        depth: int,
        *,
        on_loss: Callable[[Any], None] | None = None,
        group: CallbackGroup | None = None,
    ) -> Any:
        """`on_loss` gets the middleware's reports of lost messages, if it makes any."""
        reliability, durability = ReliabilityPolicy, DurabilityPolicy
        qos = QoSProfile(
            depth=depth,
            reliability=reliability.RELIABLE if self.reliable else reliability.BEST_EFFORT,
            durability=durability.TRANSIENT_LOCAL if self.latched else durability.VOLATILE,
        )
        # rclpy's default is to warn of each publisher with another QoS, which we go on to match.
        events = _events.SubscriptionEventCallbacks(
            message_lost=on_loss, use_default_callbacks=False
        )
        try:
            return node.create_subscription(
                self.message_type, topic, receive, qos, callback_group=group, event_callbacks=events
            )
        except _events.UnsupportedEventTypeError:
            return self.subscribe(node, topic, receive, depth, group=group)


class Follower:
    """One topic's subscriptions, which `subscribe` makes as its publishers need them.

    `types` names the messages that will do, best first. Where publishers differ in QoS, there is
    one subscription that suits them all. With `each_kind` there is one for each QoS, so that none
    loses its reliability or what it latched, and then a message may come more than once.
    """

    def __init__(
        self,
        node: Node,
        topic: str,
        types: Sequence[str],
        subscribe: Callable[[str, Offer], Any],
        *,
        each_kind: bool = False,
    ) -> None:
        self.topic = topic
        self.subscriptions: dict[Offer, Any] = {}
        self.published_as: set[str] = set()
        self._node, self._types = node, types
        self._subscribe, self._each_kind = subscribe, each_kind

    @property
    def type_fault(self) -> str:
        """Why no publisher's messages can be read, or nothing."""
        if not self.published_as or self._usable_type():
            return ""
        for name in self._types:
            if name in self.published_as:
                package = name.partition("/")[0]
                return (
                    f"It is a {name}, and that package is not installed. Install it (`sudo apt "
                    f"install ros-$ROS_DISTRO-{package.replace('_', '-')}`) and restart the node."
                )
        return f"It is a {min(self.published_as)}, not a {' or '.join(self._types)}."

    def follow(self) -> None:
        """While nothing publishes, the subscriptions stay, for a publisher that comes back."""
        if offers := self._offers():
            self._leave_all_but(offers)
            for offer in offers - self.subscriptions.keys():
                self.subscriptions[offer] = self._subscribe(self.topic, offer)

    def leave(self) -> None:
        self._leave_all_but(set())

    def _leave_all_but(self, kept: set[Offer]) -> None:
        for offer in self.subscriptions.keys() - kept:
            self._node.destroy_subscription(self.subscriptions.pop(offer))

    def _usable_type(self) -> str | None:
        published = (name for name in self._types if name in self.published_as)
        return next(filter(_installed, published), None)

    def _offers(self) -> set[Offer]:
        publishers = self._node.get_publishers_info_by_topic(self.topic)
        self.published_as = {publisher.topic_type for publisher in publishers}
        if not (name := self._usable_type()):
            return set()
        message_type = _installed(name)
        offers = {
            Offer(
                message_type,
                each.qos_profile.reliability == ReliabilityPolicy.RELIABLE,
                each.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL,
            )
            for each in publishers
            if each.topic_type == name
        }
        if self._each_kind:
            return offers
        reliable = all(offer.reliable for offer in offers)
        return {Offer(message_type, reliable, all(offer.latched for offer in offers))}


def is_remapped(node: Node, name: str) -> bool:
    return node.resolve_topic_name(name) != node.resolve_topic_name(name, only_expand=True)


@cache
def _installed(name: str) -> Any:
    """The message's class, or None."""
    package, _, message = name.split("/")
    return getattr(import_module(f"{package}.msg"), message, None) if find_spec(package) else None
