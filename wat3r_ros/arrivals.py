"""An image on its way from a topic to the tracker."""

import time
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from rclpy.clock import ROSClock
from rclpy.node import Node

from wat3r_core.readers.messages import header_of, stamp_ns

_BOOT_NS = time.time_ns() - time.monotonic_ns()
_FINGERPRINT_BYTES = 4096


@dataclass(frozen=True)
class Arrival:
    """When and where a message came. Copies of a message have the same `fingerprint`.

    `received_s` is on the monotonic clock, and `received_ns` on that of `receipt_ns`.
    """

    topic: str
    frame_id: str
    stamp_ns: int
    received_s: float
    received_ns: int
    fingerprint: int

    @classmethod
    def of(cls, message: Any, topic: str, received_ns: int) -> "Arrival":
        header, data = header_of(message), np.frombuffer(message.data, np.uint8)
        stamp, spread = stamp_ns(header), data[:: len(data) // _FINGERPRINT_BYTES + 1]
        fingerprint = hash((stamp, zlib.crc32(spread.tobytes())))
        return cls(topic, header.frame_id, stamp, time.monotonic(), received_ns, fingerprint)


@dataclass(frozen=True)
class Encoded:
    """A message as it came. `number` is one more than the last, unless some went missing."""

    arrival: Arrival
    message: Any
    number: int


@dataclass(frozen=True)
class Picture:
    """`rgb` is (H, W, 3) uint8."""

    arrival: Arrival
    rgb: np.ndarray

    @property
    def size(self) -> tuple[int, int]:
        return self.rgb.shape[1], self.rgb.shape[0]


@dataclass(frozen=True)
class Unreadable:
    reason: str


def receipt_ns(node: Node) -> int:
    """Now, on a clock that nobody sets: a bag's or a simulator's, or else a steady one."""
    clock = node.get_clock()
    if isinstance(clock, ROSClock) and clock.ros_time_is_active:
        return clock.now().nanoseconds
    return _BOOT_NS + time.monotonic_ns()
