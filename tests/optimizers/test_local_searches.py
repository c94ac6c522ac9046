"""Nelder–Mead, BFGS and the coordinate search as baselines, against SciPy."""

import numpy as np
import pytest
from scipy import optimize

import metaopt


def recorded(fun):
    def objective(x):
        objective.points.append(x.copy())
        return fun(x)

    objective.points = []
    return objective


def valley(x):
    return optimize.rosen(4 * x + 1)


def spikes(x):
    """Far from convex, so that the simplex has to shrink."""
    return np.sqrt(np.abs(x)).sum() + 0.2 * np.sin(90 * x).sum()


@pytest.mark.parametrize("fun", [valley, spikes])
@pytest.mark.parametrize(("dim", "adaptive"), [(2, True), (5, True), (9, True), (4, False)])
def test_nelder_mead_visits_the_points_that_scipys_does(fun, dim, adaptive):
    x0, ours, theirs = np.linspace(0.05, 0.12, dim), recorded(fun), recorded(fun)
    method = "nelder-mead" if adaptive else "nelder-mead:expansion=2,contraction=0.5,shrink=0.5"
    metaopt.minimize(ours, [(-1, 1)] * dim, x0=x0, budget=35 * dim + 1, method=method)
    simplex = np.vstack([x0, x0 - 0.2 * np.eye(dim)])
    options = {"initial_simplex": simplex, "adaptive": adaptive, "maxfev": 35 * dim}
    options |= {"xatol": 0, "fatol": 0}
    optimize.minimize(theirs, x0, method="Nelder-Mead", options=options)
    del ours.points[1]  # the second starting point
    # The two evaluate a shrunken simplex in different orders.
    distances = np.abs(np.array(ours.points)[:, None] - theirs.points).max(axis=2)
    assert distances[:-dim].min(axis=1).max() < 1e-9
    assert distances[:, :-dim].min(axis=0).max() < 1e-9


@pytest.mark.parametrize("method", ["bfgs", "nelder-mead"])
def test_restarts_find_the_highest_of_gallaghers_peaks(method):
    results = metaopt.compare([method], "bbob:f21,22:i1001-1005:d2", 10_000, runs=1, workers=1)
    assert results.scores()[method] == -8


@pytest.mark.parametrize("method", ["bfgs", "nelder-mead", "coordinate-search"])
def test_it_finds_an_optimum_on_a_wall(method):
    def fun(x):
        return (x[0] - 3) ** 2 + 10 * (x[1] - 0.2 * x[0]) ** 2 + x[2] ** 2

    result = metaopt.minimize(fun, [(-1, 1)] * 3, budget=1500, method=method)
    assert result.x == pytest.approx([1.0, 0.2, 0.0], abs=1e-6)


@pytest.mark.parametrize("outside", [np.nan, 1e10])
@pytest.mark.parametrize("method", ["bfgs", "nelder-mead", "coordinate-search"])
def test_a_penalty_along_the_walls_hides_nothing(method, outside):
    def fun(x):
        return np.sum((x - 1.234) ** 2) if np.abs(x).max() < 4.9 else outside

    for seed in range(8):
        result = metaopt.minimize(fun, [(-5, 5)] * 5, budget=1500, method=method, seed=seed)
        assert result.fun < 1e-12


def test_bfgs_needs_about_as_many_evaluations_as_scipys_on_rosenbrock():
    x0 = np.full(6, -0.3)
    theirs = optimize.minimize(optimize.rosen, x0, method="BFGS")
    ours = metaopt.minimize(optimize.rosen, [(-2, 2)] * 6, x0=x0, method="bfgs", target=theirs.fun)
    assert theirs.fun < 1e-8 and ours.nfev < 1.5 * theirs.nfev
