"""Brings each sensor's stamps onto the camera's clock.

Messages that arrive together were measured at about the same time, whatever their headers say.
"""

from statistics import median_low
from typing import Any

from wat3r_core.frames import NS_PER_S

# Stamps this close to the camera's are on its clock.
TOLERANCE_NS = NS_PER_S
# The most that an image is thought to spend on its way, and the most that it usually does.
_MAX_LATENCY_NS = 2 * NS_PER_S
_USUAL_LATENCY_NS = NS_PER_S // 2
# Another clock shows in this many stamps over this long, all off by about the same.
_PROOF_STAMPS = 3
_PROOF_NS = NS_PER_S // 2
_MAX_JITTER_NS = 2 * NS_PER_S // 5
_FIRST_DELAYS = 32


def stamp_ns(header: Any) -> int:
    return int(header.stamp.sec) * NS_PER_S + int(header.stamp.nanosec)


class CameraClock:
    """What the camera's clock shows when a message arrives, judged by one image."""

    def __init__(self, stamp_ns: int, received_ns: int) -> None:
        self.stamp_ns, self._received_ns = stamp_ns, received_ns

    def time_ns(self, received_ns: int) -> int:
        return self.stamp_ns + received_ns - self._received_ns + self._latency(_USUAL_LATENCY_NS)

    def admits(self, stamp_ns: int, received_ns: int) -> bool:
        """Playback may be slow or paused, so the clock need not have run on since the image."""
        elapsed_ns = received_ns - self._received_ns
        earliest_ns = min(elapsed_ns, 0) - TOLERANCE_NS
        latest_ns = max(elapsed_ns, 0) + TOLERANCE_NS + self._latency(_MAX_LATENCY_NS)
        return earliest_ns <= stamp_ns - self.stamp_ns <= latest_ns

    def _latency(self, limit_ns: int) -> int:
        """The image's age on arrival, unless that is rather a difference between two clocks."""
        age_ns = self._received_ns - self.stamp_ns
        return age_ns if 0 <= age_ns <= limit_ns else 0


class SensorClock:
    """One source's stamps. `offset_ns` is what the user adds to them. `note` says what else is."""

    def __init__(self, offset_ns: int) -> None:
        self.note = ""
        self._offset_ns = offset_ns
        self._shift_ns = 0
        self._delays_ns: list[int] = []
        # The header stamp, the arrival and the delay of each in a run that does not fit.
        self._strays: list[tuple[int, int, int]] = []

    def place(self, header_ns: int, received_ns: int, camera: CameraClock) -> int | None:
        """The stamp on the camera's clock. None for a stray, or until a new clock is proven."""
        own_ns = header_ns + self._offset_ns
        now_ns = camera.time_ns(received_ns)
        if not self._fits(header_ns + self._shift_ns, received_ns, camera):
            if header_ns == 0:
                self.note = "are zero. Their times of arrival are used."
                return now_ns - self._usual_delay_ns()
            if (delay_ns := self._proven_delay_ns(header_ns, received_ns, now_ns - own_ns)) is None:
                return None
            fits = self._fits(header_ns, received_ns, camera)
            self._shift(0 if fits else delay_ns - self._usual_delay_ns())
        self._strays.clear()
        if len(self._delays_ns) < _FIRST_DELAYS:
            self._delays_ns.append(now_ns - own_ns - self._shift_ns)
        return own_ns + self._shift_ns

    def _fits(self, header_ns: int, received_ns: int, camera: CameraClock) -> bool:
        """The user's offset may make up for another clock, or for a delay in stamping."""
        return any(camera.admits(header_ns + ns, received_ns) for ns in (self._offset_ns, 0))

    def _proven_delay_ns(self, header_ns: int, received_ns: int, delay_ns: int) -> int | None:
        strays = self._strays
        if strays and header_ns == strays[-1][0]:
            return None
        if strays and abs(delay_ns - strays[-1][2]) > _MAX_JITTER_NS:
            strays.clear()
        strays.append((header_ns, received_ns, delay_ns))
        if len(strays) < _PROOF_STAMPS or received_ns - strays[0][1] < _PROOF_NS:
            return None
        return median_low(delay_ns for *_, delay_ns in strays)

    def _usual_delay_ns(self) -> int:
        """How old its stamps were on arrival at first. Neither a step nor drift changes that."""
        if self._delays_ns:
            return median_low(self._delays_ns)
        return -self._offset_ns if abs(self._offset_ns) < TOLERANCE_NS else 0

    def _shift(self, shift_ns: int) -> None:
        seconds = (self._shift_ns - shift_ns) / NS_PER_S
        what = (
            f"stepped by {seconds:+.1f} s against"
            if self._delays_ns
            else f"are {seconds:+.1f} s off"
        )
        self.note = f"{what} the camera's clock. They are moved onto it by their times of arrival."
        self._shift_ns = shift_ns
