"""Rates and gaps, from the times at which something was recorded."""

import numpy as np

from wat3r_core.inspection.report import Problem
from wat3r_core.inspection.wording import duration

_MIN_IMAGE_GAP_S = 0.5
# Recorders write in bursts, so a few missed periods mean nothing.
_GAP_PERIODS = 4.5
# Nodes start and stop some seconds apart.
_MIN_EDGE_S = 5.0


def rate_hz(times_s: np.ndarray) -> float | None:
    """The mean rate of rising times (N,), outside their gaps."""
    steps_s = np.diff(times_s)
    usual_s = steps_s[steps_s <= _longest_step_s(times_s, _MIN_IMAGE_GAP_S)]
    return float(1 / usual_s.mean()) if usual_s.any() else None


def image_gaps(name: str, times_s: np.ndarray, fix: str) -> list[Problem]:
    found = gaps(name, times_s, _MIN_IMAGE_GAP_S)
    return [Problem("image_gap", f"{found} The map may break there.", fix)] if found else []


def gaps(name: str, times_s: np.ndarray, least_s: float) -> str | None:
    """A sentence on the pauses in rising times (N,) that are unusual and over `least_s`."""
    steps_s = np.diff(times_s)
    is_gap = steps_s > _longest_step_s(times_s, least_s)
    if not is_gap.any():
        return None
    longest = f"{duration(steps_s.max())} at {duration(times_s[steps_s.argmax()])}"
    if is_gap.sum() == 1:
        return f"{name} has a gap of {longest}."
    total = duration(steps_s[is_gap].sum())
    return f"{name} has {is_gap.sum():,} gaps, {total} in all. The longest is {longest}."


def shortfall(name: str, times_s: np.ndarray, start_s: float, end_s: float, of: str) -> str | None:
    """A sentence if rising times (N,) begin well after `start_s`, or stop well before `end_s`."""
    if not len(times_s):
        return None
    limit_s = _longest_step_s(times_s, _MIN_EDGE_S)
    ends = (("starts {} after", times_s[0] - start_s), ("stops {} before", end_s - times_s[-1]))
    said = [f"{words.format(duration(by_s))} {of}" for words, by_s in ends if by_s > limit_s]
    return f"{name} {', and '.join(said)}." if said else None


def _longest_step_s(times_s: np.ndarray, least_s: float) -> float:
    steps_s = np.diff(times_s)
    steps_s = np.sort(steps_s[steps_s > 0])
    period_s = steps_s[(len(steps_s) - 1) // 2] if len(steps_s) else 0
    return max(_GAP_PERIODS * float(period_s), least_s)
