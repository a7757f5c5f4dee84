"""Keeps out the readings that no vehicle could have made."""

import numpy as np

from wat3r_core.frames import NS_PER_S, Altitude, Attitude, Odometry, Pressure, Sample, Velocity

# This many readings that agree are a true step, and not a spike.
_STEP_READINGS = 3
_FIRST_READINGS = 2
# A dropout widens what may follow it no further than this does.
_MAX_GAP_S = 0.5


class SpikeFilter:
    """One source's samples. A leap is held back until the next ones bear it out."""

    def __init__(self) -> None:
        self._last: Sample | None = None
        self._held: list[Sample] = []

    def admit(self, sample: Sample) -> list[Sample]:
        """The samples that are now known to be sound, in time order."""
        newest = self._held[-1] if self._held else self._last
        if newest and sample.stamp_ns <= newest.stamp_ns:
            return []
        if self._last and _follows(self._last, sample, _MAX_GAP_S):
            self._last, self._held = sample, []
            return [sample]
        if self._held and not _follows(self._held[-1], sample, np.inf):
            self._held = []
        self._held.append(sample)
        if len(self._held) < (_STEP_READINGS if self._last else _FIRST_READINGS):
            return []
        admitted, self._last, self._held = self._held, sample, []
        return admitted


def _follows(earlier: Sample, later: Sample, max_gap_s: float) -> bool:
    before, noise, per_second = _measure(earlier)
    gap_s = min((later.stamp_ns - earlier.stamp_ns) / NS_PER_S, max_gap_s)
    return bool(np.linalg.norm(_measure(later)[0] - before) <= noise + per_second * gap_s)


def _measure(sample: Sample) -> tuple[np.ndarray | float, float, float]:
    """Its value, how far noise may move that, and how far motion may in a second."""
    match sample:
        case Attitude():
            return sample.level_from_base, 0.2, 6.0
        case Velocity():
            return sample.velocity_m_s, 0.2, 1.0
        case Altitude():
            return sample.ground_m, 0.1 + 0.05 * float(np.linalg.norm(sample.ground_m)), 1.0
        case Pressure():
            return sample.pascals, 2000.0, 15_000.0
        case Odometry():
            return sample.odom_from_base[:3, 3], 0.3, 3.0
    raise TypeError(type(sample))
