"""Whether a topic's images are lost between the publisher and this process."""

from collections import deque

import numpy as np

from wat3r_ros.arrivals import Arrival

WINDOW_S = 5.0
_MIN_LOSSES = 3
_MIN_SHARE = 0.05
# A smaller message fits one datagram, and is not lost for its size.
_LARGE_BYTES = 1 << 16
# A throttled or jittery camera's intervals differ by up to a factor of two.
_HOLE_PERIODS = 2.5


class LossWatch:
    """Weighs the last few seconds. Times are on the monotonic clock.

    The middleware's own reports are the evidence. They count what never reached the process, and
    not what a full queue let go. Where they may be missing, uneven holes in the stamps of large
    best-effort images stand in: a slow camera leaves even ones.
    """

    def __init__(self, *, is_reported: bool) -> None:
        self._is_reported = is_reported
        self._losses: deque[tuple[float, int]] = deque()
        self._arrivals: deque[Arrival] = deque()
        self._at_risk: deque[Arrival] = deque()

    def note_loss(self, count: int, now_s: float) -> None:
        self._losses.append((now_s, count))

    def note_arrival(self, arrival: Arrival, size_bytes: int, *, reliable: bool) -> None:
        self._arrivals.append(arrival)
        if not (self._is_reported or reliable) and size_bytes > _LARGE_BYTES:
            self._at_risk.append(arrival)

    def note_stall(self) -> None:
        """The node was away from its queue, so the next hole may be of its own making."""
        self._at_risk.clear()

    def lost_share(self, now_s: float) -> float:
        """Of the images that were sent, or 0 if too few are lost to matter. Call it often."""
        since_s = now_s - WINDOW_S
        while self._losses and self._losses[0][0] < since_s:
            self._losses.popleft()
        for arrivals in (self._arrivals, self._at_risk):
            while arrivals and arrivals[0].received_s < since_s:
                arrivals.popleft()
        losses = [count for _, count in self._losses] or self._holes()
        # One burst is a publisher that has just been found, unless nothing else comes.
        if len(losses) < (_MIN_LOSSES if self._arrivals else 2):
            return 0.0
        share = sum(losses) / (sum(losses) + len(self._arrivals))
        return share if share >= _MIN_SHARE else 0.0

    def _holes(self) -> list[int]:
        """How many images are missing from each."""
        intervals_ns = np.diff([arrival.stamp_ns for arrival in self._at_risk])
        if not len(intervals_ns) or intervals_ns.min() <= 0:
            return []
        periods = intervals_ns / np.quantile(intervals_ns, 0.2, method="lower")
        return [round(each) - 1 for each in periods[periods > _HOLE_PERIODS].tolist()]
