"""Robust Gauss-Newton on the navigation graph, which GTSAM orders, eliminates and marginalises.

A station has seven unknowns: a rotation and a translation in its own axes, and the logarithm of
its scale. Constraints of one kind are linearised together in NumPy, as GTSAM would call back into
Python once for each.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum

import gtsam
import numpy as np

from wat3r_core.geometry import nudge, straightened
from wat3r_core.navigation.logs import SensorKey

STEP = 1e-6
KERNEL_SIGMAS = 4.0
SETTLED = 0.05  # the fall in cost, in squared sigmas, below which the search ends
_NUDGES = nudge(np.eye(4), STEP * np.eye(6))


@dataclass(frozen=True)
class States:
    """`map_from_camera` (..., 4, 4) and the `log_depths` (...) of stations."""

    map_from_camera: np.ndarray
    log_depths: np.ndarray

    def __getitem__(self, which: np.ndarray) -> "States":
        return States(self.map_from_camera[which], self.log_depths[which])


@dataclass(frozen=True)
class Parameters:
    """A sensor's unknown errors: their prior, and a change of each that its signal can resolve."""

    mean: np.ndarray
    sigmas: np.ndarray
    steps: np.ndarray


class Kernel(Enum):
    NONE = "none"
    HUBER = "huber"
    CAUCHY = "cauchy"


@dataclass(frozen=True)
class Constraints:
    """N measurements of one kind, each between the stations in a row of `stations` (N, 1 or 2).

    `residual` takes the `States` (..., N) of each column, then the parameters (..., 1, C) of its
    `sensor` if it has one. It returns (..., N, D) in standard deviations.
    """

    stations: np.ndarray
    residual: Callable[..., np.ndarray]
    kernel: Kernel
    sensor: SensorKey | None = None

    def at(self, states: States, parameters: Mapping[SensorKey, np.ndarray]) -> np.ndarray:
        own = [parameters[self.sensor][None]] if self.sensor else []
        return self.residual(*(states[column] for column in self.stations.T), *own)


@dataclass(frozen=True)
class Solution:
    """`scale_sigma` is that of the last station, or None if the graph did not determine it."""

    states: States
    parameters: dict[SensorKey, np.ndarray]
    scale_sigma: float | None


def solve(
    states: States,
    free: int,
    constraints: Sequence[Constraints],
    priors: Mapping[SensorKey, Parameters],
    start: Mapping[SensorKey, np.ndarray],
    iterations: int,
) -> Solution:
    """Move the last `free` stations, and each sensor's parameters from their `start`."""
    best = Solution(states, dict(start), None)
    first = len(states.log_depths) - free
    keys = {sensor: len(states.log_depths) + place for place, sensor in enumerate(priors)}
    constraints = [each for each in constraints if len(each.stations)]
    cost = _cost(best, constraints, priors)
    for _ in range(iterations):
        graph = gtsam.GaussianFactorGraph()
        for kind in constraints:
            _add_constraints(graph, kind, best, first, priors, keys)
        for sensor, prior in priors.items():
            offset = (prior.mean - best.parameters[sensor]) / prior.sigmas
            graph.add(keys[sensor], np.eye(len(offset)), offset, _unit(len(offset)))
        try:
            tree = graph.eliminateMultifrontal()
            change = tree.optimize()
            variance = tree.marginalCovariance(len(states.log_depths) - 1)[6, 6]
        except RuntimeError:  # GTSAM's IndeterminantLinearSystemException
            break
        steps = np.array([change.at(key) for key in range(first, first + free)])
        shifts = {sensor: change.at(keys[sensor]) * priors[sensor].sigmas for sensor in priors}
        best = Solution(best.states, best.parameters, float(np.sqrt(variance)))
        before = cost
        for share in (1.0, 0.25, 0.05):
            trial = _stepped(best, steps, shifts, share)
            if (trial_cost := _cost(trial, constraints, priors)) < cost:
                best, cost = trial, trial_cost
                break
        if before - cost < SETTLED * (1 + free / 20):
            break
    return best


def _stepped(
    solution: Solution, steps: np.ndarray, shifts: Mapping[SensorKey, np.ndarray], share: float
) -> Solution:
    poses, log_depths = solution.states.map_from_camera.copy(), solution.states.log_depths.copy()
    free = slice(-len(steps), None)
    poses[free] = straightened(nudge(poses[free], share * steps[:, :6]))
    log_depths[free] += np.clip(share * steps[:, 6], -1, 1)
    moved = {key: solution.parameters[key] + share * shift for key, shift in shifts.items()}
    return Solution(States(poses, log_depths), solution.parameters | moved, solution.scale_sigma)


def _robust(kernel: Kernel, residual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cost and the weight (N,) of each residual (N, D)."""
    squared, width = (residual**2).sum(axis=-1), KERNEL_SIGMAS**2
    if kernel is Kernel.CAUCHY:
        return width * np.log1p(squared / width), 1 / (1 + squared / width)
    if kernel is Kernel.HUBER:
        weight = np.sqrt(width / np.maximum(squared, width))
        return squared * weight * (2 - weight), weight
    return squared, np.ones_like(squared)


def _cost(
    solution: Solution, constraints: Sequence[Constraints], priors: Mapping[SensorKey, Parameters]
) -> float:
    states, parameters = solution.states, solution.parameters
    total = sum(_robust(each.kernel, each.at(states, parameters))[0].sum() for each in constraints)
    offsets = ((parameters[sensor] - prior.mean) / prior.sigmas for sensor, prior in priors.items())
    return float(total + sum(offset @ offset for offset in offsets))


def _linearised(
    kind: Constraints, solution: Solution, prior: Parameters | None
) -> tuple[np.ndarray, np.ndarray]:
    """The weighted residuals (N, D), and their derivatives (N, D, P) by finite differences.

    Those by a sensor's parameters are central. A one-sided difference in time would share its
    noise with the residual, and drag the estimate of the delay to that side.
    """
    poses_end, own = 1 + 7 * kind.stations.shape[1], len(prior.steps) if prior else 0
    count = poses_end + 2 * own
    arguments: list[States | np.ndarray] = []
    for column, stations in enumerate(kind.stations.T):
        states, at = solution.states[stations], 1 + 7 * column
        poses = np.repeat(states.map_from_camera[None], count, axis=0)
        log_depths = np.repeat(states.log_depths[None], count, axis=0)
        poses[at : at + 6] = states.map_from_camera @ _NUDGES[:, None]
        log_depths[at + 6] += STEP
        arguments.append(States(poses, log_depths))
    if prior and kind.sensor:
        changes = np.r_[np.zeros((poses_end, own)), np.diag(prior.steps), -np.diag(prior.steps)]
        arguments.append((solution.parameters[kind.sensor] + changes)[:, None])
    residuals = kind.residual(*arguments)
    residuals = residuals * np.sqrt(_robust(kind.kernel, residuals[0])[1])[:, None]
    slopes = (residuals[1:poses_end] - residuals[0]) / STEP
    if prior:
        more, less = np.split(residuals[poses_end:], 2)
        slopes = np.r_[slopes, (more - less) * (prior.sigmas / prior.steps / 2)[:, None, None]]
    return residuals[0], np.moveaxis(slopes, 0, -1)


def _add_constraints(
    graph: gtsam.GaussianFactorGraph,
    kind: Constraints,
    solution: Solution,
    first_free: int,
    priors: Mapping[SensorKey, Parameters],
    keys: Mapping[SensorKey, int],
) -> None:
    residuals, jacobians = _linearised(kind, solution, priors[kind.sensor] if kind.sensor else None)
    add: Callable[..., None] = graph.add  # it has a signature for each count of keys
    unit, own = _unit(residuals.shape[1]), 7 * kind.stations.shape[1]
    for row, target, jacobian in zip(kind.stations.tolist(), -residuals, jacobians, strict=True):
        terms = [keys[kind.sensor], jacobian[:, own:]] if kind.sensor else []
        for column, station in enumerate(row):
            if station >= first_free:
                terms += [station, jacobian[:, 7 * column : 7 * column + 7]]
        if terms:
            add(*terms, target, unit)


def _unit(size: int) -> gtsam.noiseModel.Unit:
    return gtsam.noiseModel.Unit.Create(size)
