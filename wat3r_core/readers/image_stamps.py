"""When a bag's images were taken: by their headers where those are sound, else by the record."""

from collections import deque
from collections.abc import Sequence

from wat3r_core.frames import NS_PER_S
from wat3r_core.sensors.clocks import TOLERANCE_NS

# A header further than this from the record time is on another clock.
MAX_CLOCK_GAP_NS = 60 * NS_PER_S
_REMEMBERED_FRAMES = 256


class ImageStamps:
    """Keeps one timeline through bad headers and steps of the camera's clock.

    `first` holds the header stamp and the record time of the first few images. `other_leads_ns`
    is stamp less record time for each sensor: a clock that one of them shares is the vehicle's.
    """

    def __init__(
        self, topic: str, first: Sequence[tuple[int, int]], other_leads_ns: Sequence[int]
    ) -> None:
        self._known_leads_ns = (0, *other_leads_ns)
        sound = {header: record for header, record in first if self._is_sound(header, record)}
        self._topic = topic
        self.uses_headers = 2 * len(sound) >= len(first)
        # Stamp less record time. The largest is that of the least delayed image.
        self._leads_ns = deque(
            (header - record for header, record in sound.items()), maxlen=_REMEMBERED_FRAMES
        )
        self.lead_ns = self._leads_ns[0] if self.uses_headers and sound else 0
        self._last_header_ns: int | None = None
        self._last_ns: int | None = None
        self._shift_ns = self._step_ns = self._restamped = self._seen = 0

    @property
    def warnings(self) -> list[str]:
        if not self.uses_headers:
            return [
                f"The header stamps on {self._topic} are zero, repeated or over "
                f"{MAX_CLOCK_GAP_NS // NS_PER_S} s from the record time, which is used instead."
            ]
        if self._step_ns:
            return [
                f"The camera's clock stepped by {self._step_ns / NS_PER_S:+.1f} s. The stamps of "
                f"{self._restamped} of {self._seen} images run on from before the step."
            ]
        if self._restamped:
            return [
                f"{self._restamped} of {self._seen} images have a header stamp that is zero, "
                "repeated or far from the record time. Their stamps come from the record time."
            ]
        return []

    def stamp_ns(self, header_ns: int, record_ns: int) -> int:
        """Call it for each image in turn. A late image keeps its stamp, to be dropped for it."""
        if not self.uses_headers:
            return record_ns
        self._seen += 1
        is_fresh = header_ns != self._last_header_ns and (header_ns != 0 or record_ns == 0)
        if header_ns:
            self._last_header_ns = header_ns
        if is_fresh and self._fits(header_ns, record_ns):
            stamp_ns, self._shift_ns = header_ns, 0
        elif is_fresh and self._shift_ns and self._fits(header_ns + self._shift_ns, record_ns):
            stamp_ns, self._step_ns = header_ns + self._shift_ns, -self._shift_ns
        else:
            stamp_ns = record_ns + self.lead_ns
            if is_fresh:
                self._shift_ns = stamp_ns - header_ns
                if self._last_ns is not None and 0 < self._shift_ns <= MAX_CLOCK_GAP_NS:
                    return header_ns
        self._restamped += stamp_ns != header_ns
        if self._last_ns is None or stamp_ns > self._last_ns:
            self._last_ns, self.lead_ns = stamp_ns, stamp_ns - record_ns
            self._leads_ns.append(self.lead_ns)
        return stamp_ns

    def _fits(self, stamp_ns: int, record_ns: int) -> bool:
        """An image may arrive late by any amount, but not before its time."""
        if self._last_ns is None:
            return self._is_sound(stamp_ns, record_ns)
        latest_ns = max(record_ns + max(self._leads_ns), self._last_ns) + TOLERANCE_NS
        return self._last_ns - TOLERANCE_NS <= stamp_ns <= latest_ns

    def _is_sound(self, header_ns: int, record_ns: int) -> bool:
        """A simulation may start at time zero; then the record time is zero too."""
        if header_ns == 0:
            return record_ns == 0
        lead_ns = header_ns - record_ns
        return any(abs(lead_ns - known_ns) <= MAX_CLOCK_GAP_NS for known_ns in self._known_leads_ns)
