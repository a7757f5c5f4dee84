import numpy as np
import pytest

from wat3r_core.graph.least_squares import FIXED, Factors, NormalEquations


@pytest.mark.parametrize("seed", range(5))
def test_the_eliminated_system_gives_the_dense_answer(seed):
    random, count, unknowns, landmarks = np.random.default_rng(seed), 60, 7, 9
    columns = np.repeat(random.integers(FIXED, unknowns, (count // 3, 4)), 3, axis=0)
    landmark = np.arange(count) % landmarks
    residual, by_landmark = random.standard_normal((2, count, 2))
    factors = Factors(
        residual, columns, random.standard_normal((count, 2, 4)), landmark, by_landmark
    )

    dense = np.zeros((count, 2, unknowns + landmarks))
    for row, place in np.argwhere(columns != FIXED):
        dense[row, :, columns[row, place]] += factors.jacobian[row, :, place]
    dense[np.arange(count), :, unknowns + landmark] = by_landmark
    root = np.sqrt(factors.weight)[:, None]
    dense = (dense * root[..., None]).reshape(2 * count, -1)
    expected = -np.linalg.lstsq(dense, (residual * root).ravel(), rcond=None)[0]

    equations = NormalEquations([factors], unknowns, landmarks)
    np.testing.assert_allclose(np.concatenate(equations.step(0)), expected, atol=1e-7)
    covariance = np.linalg.inv(dense.T @ dense)[:unknowns, :unknowns]
    np.testing.assert_allclose(equations.covariance(unknowns), covariance, atol=1e-7)
