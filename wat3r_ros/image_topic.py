"""One topic of images: each message once and in order, whatever its publishers' QoS."""

import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from rclpy.node import Node
from rclpy.utilities import get_rmw_implementation_identifier
from sensor_msgs.msg import Image

from wat3r_core.readers.messages import IMAGE_TYPES
from wat3r_ros.arrivals import Arrival, Encoded, receipt_ns
from wat3r_ros.follower import IS_AFTER_HUMBLE, Follower, Offer
from wat3r_ros.transport import LossWatch

SILENCE_S = 2.0
_RAW_DEPTH = 10
# Compressed messages are small, and a video cannot do without any.
_COMPRESSED_DEPTH = 200
_REMEMBERED = 2 * _COMPRESSED_DEPTH
_COPY_WAIT_S = 0.5
_STALL_S = 0.3
_LONG_STALL_S = 2.0


def losses_are_reported() -> bool:
    """Whether the middleware is known to report images that it lost, even if all are."""
    return IS_AFTER_HUMBLE and "fastrtps" in get_rmw_implementation_identifier()


@dataclass(frozen=True)
class _Delivery:
    """`sequence` is the publisher's count of its messages, where the middleware gives it."""

    offer: Offer
    arrival: Arrival
    message: Any
    sequence: int | None


class ImageTopic:
    """A reliable publisher beside a best-effort one is heard by two subscriptions. The best-effort
    copy of its message waits for the reliable one, so as not to overtake one that is being resent.
    """

    def __init__(self, node: Node, name: str, on_message: Callable[[Encoded], None]) -> None:
        self.name = name
        self.follower = Follower(node, name, IMAGE_TYPES, self._subscribe, each_kind=True)
        self.lost_share = 0.0
        self._node, self._on_message = node, on_message
        self._losses = LossWatch(is_reported=losses_are_reported())
        self._heard_s = self._reliably_heard_s = self._attended_s = -math.inf
        self._passed: dict[int, tuple[Offer, float]] = {}
        self._waiting: deque[_Delivery] = deque()
        self._number = 0
        self._sequence: int | None = None
        self._may_have_missed = self._reliably_lost = False

    @property
    def is_live(self) -> bool:
        return time.monotonic() - self._heard_s < SILENCE_S

    @property
    def is_best_effort(self) -> bool:
        """Whether a best-effort publisher is there to blame for what is missing."""
        is_there = any(not offer.reliable for offer in self.follower.subscriptions)
        return is_there and not self._reliably_lost

    @property
    def may_lose_unseen(self) -> bool:
        """Whether all its images could be lost with no report of it."""
        return self.is_best_effort and not losses_are_reported()

    def refresh(self, *, wanted: bool) -> None:
        """Call it often."""
        now_s = self._attend()
        if wanted:
            self.follower.follow()
        else:
            self.follower.leave()
        while self._waiting and now_s - self._waiting[0].arrival.received_s > _COPY_WAIT_S:
            self._pass(self._waiting.popleft())
        self.lost_share = self._losses.lost_share(now_s)

    def _subscribe(self, topic: str, offer: Offer) -> Any:
        def receive(message: Any, info: dict[str, Any]) -> None:
            arrival = Arrival.of(message, topic, receipt_ns(self._node))
            sequence = info.get("publication_sequence_number")
            self._receive(_Delivery(offer, arrival, message, sequence))

        if offer.reliable:
            self._reliably_heard_s = time.monotonic()
        return offer.subscribe(
            self._node,
            topic,
            receive if IS_AFTER_HUMBLE else partial(receive, info={}),
            _RAW_DEPTH if offer.message_type is Image else _COMPRESSED_DEPTH,
            on_loss=partial(self._note_loss, offer),
        )

    def _note_loss(self, offer: Offer, event: Any) -> None:
        if offer.reliable:
            self._reliably_heard_s = time.monotonic()
        if not self._is_second_best(offer):
            self._may_have_missed, self._reliably_lost = True, offer.reliable
            self._losses.note_loss(event.total_count_change, time.monotonic())

    def _receive(self, delivery: _Delivery) -> None:
        self._heard_s = self._attend()
        if self._is_second_best(delivery.offer):
            self._waiting.append(delivery)
            return
        if delivery.offer.reliable:
            self._reliably_heard_s = self._heard_s
        while self._waiting and self._waiting[0].arrival.stamp_ns < delivery.arrival.stamp_ns:
            self._pass(self._waiting.popleft())
        self._pass(delivery)

    def _is_second_best(self, offer: Offer) -> bool:
        return (
            not offer.reliable
            and time.monotonic() - self._reliably_heard_s < SILENCE_S
            and any(each.reliable for each in self.follower.subscriptions)
        )

    def _pass(self, delivery: _Delivery) -> None:
        offer, arrival = delivery.offer, delivery.arrival
        if self._is_copy(offer, arrival):
            return
        if delivery.sequence is not None:
            self._may_have_missed = delivery.sequence - 1 != self._sequence
        self._number += 1 + self._may_have_missed
        self._sequence, self._may_have_missed = delivery.sequence, False
        self._losses.note_arrival(arrival, len(delivery.message.data), reliable=offer.reliable)
        self._on_message(Encoded(arrival, delivery.message, self._number))

    def _is_copy(self, offer: Offer, arrival: Arrival) -> bool:
        """Whether another subscription has just brought it. Later, it is a bag played again."""
        first, first_s = self._passed.get(arrival.fingerprint, (offer, -math.inf))
        if first != offer and arrival.received_s - first_s < SILENCE_S:
            return True
        self._passed[arrival.fingerprint] = offer, arrival.received_s
        if len(self._passed) > _REMEMBERED:
            del self._passed[next(iter(self._passed))]
        return False

    def _attend(self) -> float:
        """The time now. If the executor has been away, the middleware's queue may have run over."""
        now_s = time.monotonic()
        away_s, self._attended_s = now_s - self._attended_s, now_s
        if away_s > _STALL_S:
            self._losses.note_stall()
        self._may_have_missed |= away_s > _LONG_STALL_S
        return now_s
