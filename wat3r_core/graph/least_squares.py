"""Robust least squares over a few shared unknowns and many one-number landmarks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from wat3r_core.tracking.locate import CAUCHY_SIGMAS

FIXED = -1
DENSE_UNKNOWNS = 400  # beyond, most pairs of unknowns share no landmark
SETTLED = 1e-3  # the relative change of cost below which the search ends

Estimate = TypeVar("Estimate")
_Entries = tuple[np.ndarray, np.ndarray, np.ndarray]  # of a matrix: values, rows and columns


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
        self._is_dense = unknowns <= DENSE_UNKNOWNS
        gradient = np.zeros(unknowns + 1)  # FIXED lands in the spare last place
        blocks = []
        entries = []
        self._landmark_hessian = np.full(landmarks, 1e-12)
        self._landmark_gradient = np.zeros(landmarks)
        for kind in factors:
            columns, weight = kind.columns % (unknowns + 1), kind.weight
            weighted = kind.jacobian * weight[:, None, None]
            blocks += _gram(weighted, kind.jacobian, columns)
            pull = np.einsum("ndp,nd->np", weighted, kind.residual)
            gradient += np.bincount(columns.ravel(), pull.ravel(), unknowns + 1)
            if kind.landmark is not None and kind.by_landmark is not None:
                shared = np.einsum("ndp,nd->np", weighted, kind.by_landmark)
                entries.append(
                    (shared, np.broadcast_to(kind.landmark[:, None], shared.shape), columns)
                )
                own = weight * (kind.by_landmark**2).sum(axis=1)
                self._landmark_hessian += np.bincount(kind.landmark, own, landmarks)
                own = weight * (kind.by_landmark * kind.residual).sum(axis=1)
                self._landmark_gradient += np.bincount(kind.landmark, own, landmarks)

        self._coupling = self._summed(entries, (landmarks, unknowns + 1))[:, :-1]
        hessian = self._summed(blocks, (unknowns + 1, unknowns + 1))[:-1, :-1]
        eliminated = self._coupling.T * (1 / self._landmark_hessian)
        self.information = hessian - eliminated @ self._coupling
        self._gradient = gradient[:-1] - eliminated @ self._landmark_gradient

    def step(self, damping: float) -> tuple[np.ndarray, np.ndarray]:
        """The change of the unknowns, and of the landmarks."""
        step = -self._solved(damping, self._gradient)
        return step, -(self._landmark_gradient + self._coupling @ step) / self._landmark_hessian

    def covariance(self, last: int) -> np.ndarray:
        """Of the `last` unknowns."""
        count = len(self._gradient)
        return self._solved(1e-10, np.eye(count, last, last - count))[-last:]

    def _summed(self, entries: Sequence[_Entries], shape: tuple[int, int]) -> Any:
        values, rows, columns = (
            np.concatenate([each[part].ravel() for each in entries] or [np.zeros(0, int)])
            for part in range(3)
        )
        matrix = sparse.coo_array((values, (rows, columns)), shape=shape)
        return matrix.toarray() if self._is_dense else matrix.tocsr()

    def _solved(self, damping: float, targets: np.ndarray) -> np.ndarray:
        added = damping * np.abs(self.information.diagonal()) + 1e-9
        if self._is_dense:
            return np.linalg.solve(self.information + np.diag(added), targets)
        damped = sparse.csc_matrix(self.information + sparse.diags(added))
        return splu(damped, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True}).solve(targets)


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


def _gram(left: np.ndarray, right: np.ndarray, columns: np.ndarray) -> list[_Entries]:
    """The terms of Σ leftᵀ right, with one matrix product for each run of equal `columns`."""
    width = columns.shape[1]
    if not len(columns):
        return []
    starts = np.flatnonzero(np.r_[True, (columns[1:] != columns[:-1]).any(axis=1)])
    blocks = [
        left[start:end].reshape(-1, width).T @ right[start:end].reshape(-1, width)
        for start, end in zip(starts, [*starts[1:], len(columns)], strict=True)
    ]
    rows, across = np.repeat(columns[starts], width, axis=1), np.tile(columns[starts], width)
    return [(np.array(blocks), rows, across)]
