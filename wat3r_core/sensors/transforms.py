"""A TF tree that needs no ROS."""

from bisect import bisect_left
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from wat3r_core.frames import NS_PER_S
from wat3r_core.geometry import interpolate, invert, rigid
from wat3r_core.sensors import clocks

HISTORY_NS = 30 * NS_PER_S
MAX_HISTORY = 6000
# A transform this much older than its frame's newest means that time has started again.
_RESTART_NS = 2 * NS_PER_S


def frame_name(frame_id: str) -> str:
    """ROS 1 drivers often write a leading slash, which TF ignores."""
    return frame_id.strip().lstrip("/")


def vector(message: Any) -> np.ndarray:
    return np.array([message.x, message.y, message.z], float)


def rotation(quaternion: Any) -> np.ndarray | None:
    """The matrix (3, 3), or None if the quaternion is nowhere near a unit one."""
    xyzw = np.array([quaternion.x, quaternion.y, quaternion.z, quaternion.w], float)
    if not (np.abs(xyzw) < 2).all() or not 0.25 < xyzw @ xyzw < 4:
        return None
    return Rotation.from_quat(xyzw).as_matrix()


def placement(position: Any, quaternion: Any) -> np.ndarray | None:
    """The transform (4, 4), or None if the numbers make none."""
    turn, shift = rotation(quaternion), vector(position)
    return rigid(turn, shift) if turn is not None and np.isfinite(shift).all() else None


@dataclass
class _Link:
    """A frame's place in its parent, in time order."""

    parent: str
    static: bool
    stamps_ns: list[int] = field(default_factory=list)
    parent_from_child: list[np.ndarray] = field(default_factory=list)

    def insert(self, stamp_ns: int, parent_from_child: np.ndarray) -> None:
        stamps_ns = self.stamps_ns
        if self.static or (stamps_ns and stamp_ns < stamps_ns[-1] - _RESTART_NS):
            del stamps_ns[:], self.parent_from_child[:]
        index = bisect_left(stamps_ns, stamp_ns)
        place = slice(index, index + (stamps_ns[index : index + 1] == [stamp_ns]))
        stamps_ns[place], self.parent_from_child[place] = [stamp_ns], [parent_from_child]
        # One from before the history stays, for a joint that is published only when it moves.
        expired = bisect_left(stamps_ns, stamps_ns[-1] - HISTORY_NS) - 1
        surplus = max(expired, len(stamps_ns) - MAX_HISTORY, 0)
        del stamps_ns[:surplus], self.parent_from_child[:surplus]

    def at(self, stamp_ns: int) -> np.ndarray:
        after = min(bisect_left(self.stamps_ns, stamp_ns), len(self.stamps_ns) - 1)
        if after == 0 or self.stamps_ns[after] <= stamp_ns:
            return self.parent_from_child[after]
        start_ns, end_ns = self.stamps_ns[after - 1 : after + 1]
        start, end = self.parent_from_child[after - 1 : after + 1]
        return interpolate(start, end, (stamp_ns - start_ns) / (end_ns - start_ns))


class TransformTree:
    """A lookup never waits: outside a link's history, its nearest transform holds."""

    def __init__(self) -> None:
        self._links: dict[str, _Link] = {}

    @property
    def frames(self) -> set[str]:
        return {*self._links, *(link.parent for link in self._links.values())}

    def add(self, stamped: Any, static: bool, stamp_ns: int | None = None) -> None:
        """Take in a TransformStamped, at its own stamp unless another is given.

        One that is malformed, closes a cycle or takes a static frame from its parent is ignored.
        """
        parent, child = frame_name(stamped.header.frame_id), frame_name(stamped.child_frame_id)
        parent_from_child = placement(stamped.transform.translation, stamped.transform.rotation)
        if parent_from_child is None or not (parent and child) or child in self._lineage(parent):
            return
        link = self._links.get(child)
        if link and link.static and not static and link.parent != parent:
            return
        if link is None or (link.parent, link.static) != (parent, static):
            link = self._links[child] = _Link(parent, static)
        own_ns = clocks.stamp_ns(stamped.header)
        link.insert(own_ns if stamp_ns is None else stamp_ns, parent_from_child)

    def parent(self, frame: str) -> str | None:
        link = self._links.get(frame_name(frame))
        return link.parent if link else None

    def lookup(self, target: str, source: str, stamp_ns: int) -> np.ndarray | None:
        """`target_from_source` (4, 4), or None if nothing connects the two."""
        up, down = self._lineage(frame_name(source)), self._lineage(frame_name(target))
        if up[-1] != down[-1]:
            return None
        while up and down and up[-1] == down[-1]:
            del up[-1], down[-1]
        shared_from_source = self._chain(up, stamp_ns)
        if not down:
            return shared_from_source
        return invert(self._chain(down, stamp_ns)) @ shared_from_source

    def carries(self, body: str, frame: str) -> bool:
        """Whether `frame` hangs from `body` or from a frame fixed to it, and not from the world."""
        body = frame_name(body)
        while (link := self._links.get(body)) and link.static:
            body = link.parent
        return body in self._lineage(frame_name(frame))

    def _lineage(self, frame: str) -> list[str]:
        """The frame, its parent, and so on to the root."""
        frames = [frame]
        while link := self._links.get(frames[-1]):
            frames.append(link.parent)
        return frames

    def _chain(self, lineage: list[str], stamp_ns: int) -> np.ndarray:
        top_from_first = np.eye(4)
        for frame in lineage:
            top_from_first = self._links[frame].at(stamp_ns) @ top_from_first
        return top_from_first
