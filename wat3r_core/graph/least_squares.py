"""Robust least squares over a few shared unknowns and many one-number landmarks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np
from scipy import sparse

from wat3r_core.tracking.locate import CAUCHY_SIGMAS

FIXED = -1
SETTLED = 1e-3  # the relative change of cost below which the search ends

Estimate = TypeVar("Estimate")


@dataclass(frozen=True)
class Factors:
    """N measurements of one kind, each of D numbers, in standard deviations.

    `residual` is (N, D). `jacobian` (N, D, P) is by the unknowns `columns` (N, P), which may be
    FIXED. `by_landmark` (N, D) is by the landmarks `landmark` (N,), if there are any.
    """

    residual: np.ndarray
    columns: np.ndarray
    jacobian: np.ndarray
    landmark: np.ndarray | None = None
    by_landmark: np.ndarray | None = None
    robust: bool = True

    @property
    def squared(self) -> np.ndarray:
        return np.einsum("nd,nd->n", self.residual, self.residual)

    @property
    def weight(self) -> np.ndarray:
        return 1 / (1 + self.robust * self.squared / CAUCHY_SIGMAS**2)

    @property
    def cost(self) -> float:
        if not self.robust:
            return float(self.squared.sum())
        return CAUCHY_SIGMAS**2 * float(np.log1p(self.squared / CAUCHY_SIGMAS**2).sum())


class NormalEquations:
    """The linearised problem, with the landmarks eliminated by their Schur complement."""

    def __init__(self, factors: Sequence[Factors], unknowns: int, landmarks: int) -> None:
        hessian = np.zeros((unknowns + 1, unknowns + 1))  # FIXED lands in the spare last place
        gradient = np.zeros(unknowns + 1)
        coupling = np.zeros(landmarks * (unknowns + 1))
        self._landmark_hessian = np.full(landmarks, 1e-12)
        self._landmark_gradient = np.zeros(landmarks)
        for kind in factors:
            columns, weight = kind.columns % (unknowns + 1), kind.weight
            weighted = kind.jacobian * weight[:, None, None]
            hessian += _gram(weighted, kind.jacobian, columns, unknowns + 1)
            pull = np.einsum("ndp,nd->np", weighted, kind.residual)
            gradient += np.bincount(columns.ravel(), pull.ravel(), unknowns + 1)
            if kind.landmark is not None and kind.by_landmark is not None:
                cells = kind.landmark[:, None] * (unknowns + 1) + columns
                shared = np.einsum("ndp,nd->np", weighted, kind.by_landmark)
                coupling += np.bincount(cells.ravel(), shared.ravel(), len(coupling))
                own = weight * (kind.by_landmark**2).sum(axis=1)
                self._landmark_hessian += np.bincount(kind.landmark, own, landmarks)
                own = weight * (kind.by_landmark * kind.residual).sum(axis=1)
                self._landmark_gradient += np.bincount(kind.landmark, own, landmarks)

        self._coupling = coupling.reshape(landmarks, unknowns + 1)[:, :-1]
        eliminated = self._coupling.T / self._landmark_hessian
        self.information = hessian[:-1, :-1] - eliminated @ self._coupling
        self._gradient = gradient[:-1] - eliminated @ self._landmark_gradient

    def step(self, damping: float) -> tuple[np.ndarray, np.ndarray]:
        """The change of the unknowns, and of the landmarks."""
        step = -np.linalg.solve(self._damped(damping), self._gradient)
        return step, -(self._landmark_gradient + self._coupling @ step) / self._landmark_hessian

    def covariance(self) -> np.ndarray:
        return np.linalg.inv(self._damped(1e-10))

    def _damped(self, damping: float) -> np.ndarray:
        return self.information + np.diag(damping * np.abs(self.information.diagonal()) + 1e-9)


@dataclass
class Trial(Generic[Estimate]):
    """An estimate and its factors. `sizes` counts the unknowns and the landmarks."""

    estimate: Estimate
    factors: list[Factors]
    sizes: tuple[int, int]

    @cached_property
    def cost(self) -> float:
        return sum(kind.cost for kind in self.factors)

    @cached_property
    def equations(self) -> NormalEquations:
        return NormalEquations(self.factors, *self.sizes)


def minimise(
    start: Estimate,
    factors_at: Callable[[Estimate], list[Factors]],
    stepped: Callable[[Estimate, np.ndarray, np.ndarray], Estimate],
    sizes: tuple[int, int],
    iterations: int,
) -> Trial[Estimate]:
    """Levenberg-Marquardt that may climb once before it turns back.

    A change of lens follows a curved valley, where a long step ends up on the slope and the next
    one lands far below the start.
    """
    best = current = Trial(start, factors_at(start), sizes)
    damping = 1e-6
    for _ in range(iterations):
        climbing = current is not best
        estimate = stepped(current.estimate, *current.equations.step(damping))
        current = Trial(estimate, factors_at(estimate), sizes)
        fall = best.cost - current.cost
        if fall > 0:
            best, damping = current, damping / 10
        elif climbing or not np.isfinite(fall):
            current, damping = best, max(100 * damping, 1e-4)
        if abs(fall) <= SETTLED * best.cost and not climbing:
            break
    return best


def _gram(left: np.ndarray, right: np.ndarray, columns: np.ndarray, size: int) -> np.ndarray:
    """Σ leftᵀ right (size, size), with one matrix product for each run of equal `columns`."""
    width = columns.shape[1]
    if not len(columns):
        return np.zeros((size, size))
    starts = np.flatnonzero(np.r_[True, (columns[1:] != columns[:-1]).any(axis=1)])
    blocks = [
        left[start:end].reshape(-1, width).T @ right[start:end].reshape(-1, width)
        for start, end in zip(starts, [*starts[1:], len(columns)], strict=True)
    ]
    rows, across = np.repeat(columns[starts], width, axis=1), np.tile(columns[starts], width)
    entries = np.ravel(blocks), (rows.ravel(), across.ravel())
    return sparse.coo_matrix(entries, shape=(size, size)).toarray()
