"""Adds up the body's steps, and their errors, into a path that no correction ever moves."""

from collections import deque
from dataclasses import dataclass, field

import numpy as np

from wat3r_core.geometry import adjoint, invert, rotation_vector, straightened
from wat3r_core.results import Motion

VELOCITY_SPAN_S = 0.25
UNKNOWN_SPEED = 1e3  # a variance
_POSITION_FIRST = np.ix_([3, 4, 5, 0, 1, 2], [3, 4, 5, 0, 1, 2])


@dataclass(frozen=True)
class Step:
    """`previous_from_body`, and three kinds of error in the new body's axes.

    `walk` (6, 6) is new with each step. `jitter` (6, 6) belongs to this pose alone, and does not
    add up. Each column of `lasting` (6, 4) is what one sigma of a persistent error does to the
    step: the scale's, and the three of a velocity's bias.
    """

    previous_from_body: np.ndarray
    walk: np.ndarray
    jitter: np.ndarray = field(default_factory=lambda: np.zeros((6, 6)))
    lasting: np.ndarray = field(default_factory=lambda: np.zeros((6, 4)))


@dataclass(frozen=True)
class _Entry:
    time_s: float
    odom_from_body: np.ndarray
    step: Step
    lasting: np.ndarray


class Odometer:
    def __init__(self, odom_from_body: np.ndarray) -> None:
        self._odom_from_body = odom_from_body
        self._walk, self._lasting = np.zeros((6, 6)), np.zeros((6, 4))
        self._recent: deque[_Entry] = deque()

    def advance(self, time_s: float, step: Step) -> Motion:
        carried = adjoint(invert(step.previous_from_body))
        self._odom_from_body = straightened(self._odom_from_body @ step.previous_from_body)
        self._walk = carried @ self._walk @ carried.T + step.walk
        self._lasting = carried @ self._lasting + step.lasting
        self._recent.append(_Entry(time_s, self._odom_from_body, step, self._lasting))
        while len(self._recent) > 2 and self._recent[1].time_s <= time_s - 1:
            self._recent.popleft()
        covariance = self._walk + self._lasting @ self._lasting.T + step.jitter
        return Motion(
            self._odom_from_body,
            covariance[_POSITION_FIRST],
            self._velocity(),
            self._velocity_covariance()[_POSITION_FIRST],
        )

    def _velocity(self) -> np.ndarray:
        now, earlier = self._recent[-1], self._recent[0]
        if now is earlier:
            return np.zeros(6)
        for entry in self._recent:
            earlier = entry if entry.time_s <= now.time_s - VELOCITY_SPAN_S else earlier
        step = invert(earlier.odom_from_body) @ now.odom_from_body
        turn, chord = rotation_vector(step), step[:3, 3]
        return np.r_[chord - np.cross(turn, chord) / 2, turn] / (now.time_s - earlier.time_s)

    def _velocity_covariance(self) -> np.ndarray:
        first, *later = self._recent
        if not later:
            return UNKNOWN_SPEED * np.eye(6)
        carried = adjoint(invert(later[-1].odom_from_body) @ first.odom_from_body)
        lasting = later[-1].lasting - carried @ first.lasting
        covariance = np.sum([entry.step.walk for entry in later], axis=0) + lasting @ lasting.T
        covariance += carried @ first.step.jitter @ carried.T + later[-1].step.jitter
        return covariance / (later[-1].time_s - first.time_s) ** 2
