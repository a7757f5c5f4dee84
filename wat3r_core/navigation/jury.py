"""Weighs the sensors' testimonies against each other, and settles the scale."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from wat3r_core.navigation.logs import SensorKey
from wat3r_core.navigation.witnesses import Testimony

TOLERANCE = 0.1  # of the scale, beside three sigmas
OBSERVABLE_SIGMA = 0.03
VOTING_SIGMA = 0.06  # a vaguer testimony only breaks a tie
CASTING_ODDS = 20.0

Group = tuple[Testimony, ...]


@dataclass(frozen=True)
class Verdict:
    """`faults` holds each sensor that was judged, with no text if it is sound.

    The sensors of `kinds` agree on `log_scale`, which is None if it is not observable. In a
    `deadlock` they disagree, and nothing tells which is wrong.
    """

    faults: dict[SensorKey, str]
    log_scale: float | None = None
    kinds: frozenset[str] = frozenset()
    deadlock: bool = False


def deliberate(
    testimonies: Sequence[Testimony],
    confirmed: bool,
    disputed: Collection[SensorKey],
    senior: SensorKey | None,
) -> Verdict:
    """The largest group that agrees wins.

    A map whose scale two sensors have `confirmed` has the casting vote, as vision does not change
    scale at once. Otherwise the `senior` sensor has it. Any other that is `disputed` is not
    cleared by its rival's silence.
    """
    faults = {each.sensor: each.fault for each in testimonies if not each.has_scale}
    voters = [each for each in testimonies if has_vote(each)]
    if not voters or (len(voters) == 1 and voters[0].sensor in {*disputed} - {senior}):
        return Verdict(faults)

    groups = [tuple(other for other in voters if _agree(each, other)) for each in voters]
    size = max(map(len, groups))
    leaders = sorted((g for g in groups if len(g) == size), key=lambda group: abs(_mean(group)))
    winners = leaders[0]
    if not confirmed and any(not set(group) & set(winners) for group in leaders):
        vague = [each for each in testimonies if each.has_scale and each not in voters]
        seniors = (group for group in leaders if senior in [each.sensor for each in group])
        winners = _likeliest(leaders, vague) or next(seniors, ())

    for voter in voters:
        rivals = [other for other in winners or voters if not _agree(voter, other)]
        faults[voter.sensor] = ""
        if rivals and voter not in winners:
            names = " and ".join(rival.sensor[0] for rival in rivals)
            ratio = np.exp(voter.log_scale - _mean(rivals))
            faults[voter.sensor] = f"Its lengths are {ratio:.2f} times those of {names}." + (
                "" if winners else " Turn off the one that is wrong."
            )
    if not winners or min(each.sigma for each in winners) > OBSERVABLE_SIGMA:
        return Verdict(faults, deadlock=not winners)
    return Verdict(faults, _mean(winners), frozenset(each.sensor[1] for each in winners))


def has_vote(testimony: Testimony) -> bool:
    return testimony.sigma < VOTING_SIGMA


def _agree(a: Testimony, b: Testimony) -> bool:
    return bool(abs(a.log_scale - b.log_scale) < TOLERANCE + 3 * np.hypot(a.sigma, b.sigma))


def _mean(group: Sequence[Testimony]) -> float:
    weights = [each.sigma**-2 for each in group]
    return float(np.average([each.log_scale for each in group], weights=weights))


def _likeliest(groups: Sequence[Group], vague: Sequence[Testimony]) -> Group:
    """The group that the vague testimonies clearly favour, or an empty one."""
    costs = {
        group: sum(((each.log_scale - _mean(group)) / each.sigma) ** 2 for each in vague)
        for group in groups
    }
    best, second, *_ = sorted(costs, key=costs.__getitem__)
    return best if costs[second] - costs[best] > 2 * np.log(CASTING_ODDS) else ()
