"""The coordinate search along recovered axes, and its linear algebra."""

import numpy as np
import pytest

import metaopt
from metaopt.kernels.arrays import aligned_zeros
from metaopt.optimizers.linear_algebra import diagonalise
from metaopt.solvers.lookup import find_method
from metaopt.solvers.method import Run


def test_jacobis_rotations_find_what_lapack_does():
    matrix, rows = aligned_zeros(5, 8), aligned_zeros(5, 8)
    root = np.random.default_rng(0).normal(size=(5, 5))
    matrix[:, :5], rows[:, :5] = (given := root + root.T), np.eye(5)
    diagonalise(matrix, rows, 5)
    assert np.sort(np.diag(matrix)) == pytest.approx(np.linalg.eigvalsh(given))
    assert rows[:, :5] @ given @ rows[:, :5].T == pytest.approx(matrix[:, :5], abs=1e-9)


def test_it_solves_rastrigins_function_behind_any_linear_map_where_the_axes_fail():
    runs = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        mixing = np.linalg.qr(rng.normal(size=(6, 6)))[0] @ np.diag(rng.uniform(0.5, 2, 6))

        def rastrigin(x, mixing=mixing, centre=rng.uniform(-3, 3, 6)):  # noqa: B008
            z = (x - centre) @ mixing.T
            return np.sum(z * z + 10 - 10 * np.cos(2 * np.pi * z), axis=-1)

        runs.append(Run(metaopt.function_problem(rastrigin, [(-5, 5)] * 6, 0), seed))
    solved = {
        name: np.sum(find_method(name).run(runs, 4_000).errors <= 1e-8)
        for name in ("unmixed-search", "coordinate-search")
    }
    assert solved["unmixed-search"] >= 5 and solved["coordinate-search"] == 0
