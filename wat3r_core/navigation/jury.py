"""Weighs the sensors' testimonies against each other, and settles the scale."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wat3r_core.navigation.logs import SensorKey
from wat3r_core.navigation.witnesses import Testimony

TOLERANCE = 0.1  # of the scale, beside three sigmas
OBSERVABLE_SIGMA = 0.03


@dataclass(frozen=True)
class Verdict:
    """`faults` holds each sensor that was judged, with no text if it is sound.

    The sensors of `kinds` agree on `log_scale`, which is None if it is not observable.
    """

    faults: dict[SensorKey, str]
    log_scale: float | None
    kinds: frozenset[str]


def deliberate(testimonies: Sequence[Testimony], metric: bool) -> Verdict:
    """The largest group that agrees wins.

    In a tie, a map that has metres already has the casting vote: vision does not change scale at
    once. One that has none stays without, as nothing tells which sensor is wrong.
    """
    faults = {each.sensor: each.fault for each in testimonies}
    scales = {
        each: each.log_scale
        for each in testimonies
        if each.log_scale is not None and each.sigma < 2 * OBSERVABLE_SIGMA
    }
    for vague in testimonies:
        if vague.log_scale is not None and vague not in scales:
            del faults[vague.sensor]

    def agree(a: Testimony, b: Testimony) -> bool:
        return bool(abs(scales[a] - scales[b]) < TOLERANCE + 3 * np.hypot(a.sigma, b.sigma))

    def mean(group: Sequence[Testimony]) -> float:
        weights = [each.sigma**-2 for each in group]
        return float(np.average([scales[each] for each in group], weights=weights))

    groups = [tuple(other for other in scales if agree(each, other)) for each in scales]
    size = max(map(len, groups), default=0)
    leaders = sorted((g for g in groups if len(g) == size), key=lambda group: abs(mean(group)))
    tied = any(not set(group) & set(leaders[0]) for group in leaders)
    winners = leaders[0] if leaders and (metric or not tied) else ()

    for loser in (each for each in scales if each not in winners):
        rivals = [other for other in winners or scales if not agree(loser, other)]
        if rivals:
            names = " and ".join(rival.sensor[0] for rival in rivals)
            ratio = np.exp(scales[loser] - mean(rivals))
            faults[loser.sensor] = f"Its lengths are {ratio:.2f} times those of {names}."
    if not winners or min(each.sigma for each in winners) > OBSERVABLE_SIGMA:
        return Verdict(faults, None, frozenset())
    return Verdict(faults, mean(winners), frozenset(each.sensor[1] for each in winners))
