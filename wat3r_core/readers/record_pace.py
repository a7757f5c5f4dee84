"""Record times that run faster than the dive did, as in a converted bag or a quick simulation."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from wat3r_core.frames import NS_PER_S
from wat3r_core.readers.image_stamps import MAX_CLOCK_GAP_NS

_MIN_FACTOR = 1.5
_MAX_CAMERA_HZ = 150


@dataclass(frozen=True)
class Pace:
    """The record time `record_ns` stands for `dive_ns`, and each second after it for `factor`."""

    record_ns: int = 0
    dive_ns: int = 0
    factor: float = 1.0

    def to_dive(self, record_ns: int) -> int:
        if self is AS_RECORDED:
            return record_ns
        return self.dive_ns + round((record_ns - self.record_ns) * self.factor)

    def to_record(self, dive_ns: int) -> int:
        """The first record time that stands for `dive_ns` or later."""
        if self is AS_RECORDED:
            return dive_ns
        return self.record_ns - int((self.dive_ns - dive_ns) // self.factor)


AS_RECORDED = Pace()


def is_hurried(
    first: Sequence[tuple[int, int]], images: int, duration_ns: int, other_leads_ns: Sequence[int]
) -> bool:
    """Whether a bag is too short for its images, by the header and record times of the `first`.

    The headers may be what is wrong, so a sensor must share their clock, or the record times must
    be too quick for a camera. `other_leads_ns` is header less record time, for each sensor.
    """
    periods_ns = [later[0] - earlier[0] for earlier, later in pairwise(first)]
    if len(periods_ns) < 2 or min(periods_ns) <= 0:
        return False
    lead_ns = first[0][0] - first[0][1]
    is_vouched_for = (images - 1) * NS_PER_S > _MAX_CAMERA_HZ * duration_ns or any(
        abs(other_ns - lead_ns) <= MAX_CLOCK_GAP_NS for other_ns in other_leads_ns
    )
    return (
        is_vouched_for
        and sum(periods_ns) > _MIN_FACTOR * (first[-1][1] - first[0][1])
        and median(periods_ns) * (images - 1) > _MIN_FACTOR * duration_ns
    )


def pace_between(early: tuple[int, int], late: tuple[int, int]) -> Pace:
    """From two images' header stamps and record times."""
    (header_ns, record_ns), (later_header_ns, later_record_ns) = early, late
    factor = (later_header_ns - header_ns) / max(later_record_ns - record_ns, 1)
    return Pace(record_ns, header_ns, factor) if factor > _MIN_FACTOR else AS_RECORDED
