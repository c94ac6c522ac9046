"""The model-based and linear-cost methods, and the handling of integers and constraints."""

import cma
import numpy as np
import pybobyqa
import pytest
from scipy import optimize

import metaopt
from metaopt.kernels.arrays import aligned_zeros
from metaopt.optimizers import linear_algebra, quadratic_program
from metaopt.solvers.lookup import find_method
from metaopt.solvers.method import Run


def padded(matrix):
    out = aligned_zeros(len(matrix), 16)
    out[:, : matrix.shape[1]] = matrix
    return out


def test_inverses_and_least_squares_equal_numpys():
    rng = np.random.default_rng(0)
    square = rng.normal(size=(9, 9)) * (1 - np.eye(9))  # so that it has to pivot
    assert linear_algebra.invert(found := padded(square), 9, np.zeros(9, int))
    assert found[:, :9] == pytest.approx(np.linalg.inv(square))
    columns, out = rng.normal(size=(6, 13)), np.zeros(5)
    linear_algebra.least_squares(padded(columns), 5, 13, np.zeros((5, 6)), out)
    assert out == pytest.approx(np.linalg.lstsq(columns[:5].T, columns[5])[0])


@pytest.mark.parametrize("seed", range(6))
def test_the_nearest_point_equals_that_of_scipys_nnls(seed):
    """Lawson and Hanson's least distance programming, which also tells if there is none."""
    rng, program = np.random.default_rng(seed), quadratic_program.new_program(12, 4)
    normals = rng.normal(size=(12, 4))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    limits = normals @ rng.normal(size=4) + rng.uniform(0, 0.3, 12)
    if seed % 2:  # then the first three contradict the last
        normals[-1], limits[-1] = -normals[:3].sum(axis=0), -limits[:3].sum() - 0.1
        limits[-1] /= np.linalg.norm(normals[-1])
        normals[-1] /= np.linalg.norm(normals[-1])
    program.normals[:, :4], program.limits[:], z = normals, limits, np.zeros(8)
    system, goal = -np.vstack([normals.T, limits]), np.eye(5)[4]
    miss = system @ optimize.nnls(system, goal)[0] - goal
    assert quadratic_program.solve(program, 12, z, 4) == (miss @ miss > 1e-20) == (seed % 2 == 0)
    assert seed % 2 or z[:4] == pytest.approx(-miss[:4] / miss[4])


def evaluations(method, fun, dim, **settings):
    result = metaopt.minimize(fun, [(-5, 5)] * dim, method=method, target=1e-8, **settings)
    assert result.success
    return result.nfev


def test_bobyqa_and_slsqp_need_no_more_than_their_peers_on_rosenbrock():
    x0, values = np.array([0.5, -0.5, 0.0]), []
    pybobyqa.solve(lambda x: values.append(optimize.rosen(x)) or values[-1], x0, rhobeg=1.0)
    assert min(values) < 1e-8
    needed = np.argmax(np.array(values) < 1e-8)
    assert evaluations("bobyqa", optimize.rosen, 3, x0=x0) < 1.5 * needed
    theirs = optimize.minimize(optimize.rosen, x0, method="SLSQP", tol=1e-9)
    assert theirs.fun < 1e-8 and evaluations("slsqp", optimize.rosen, 3, x0=x0) < 1.5 * theirs.nfev


def test_lq_cma_es_solves_a_quadratic_soon_after_its_model_is_full():
    matrix = np.random.default_rng(0).normal(size=(6, 6)) * np.logspace(0, 2, 6)
    needed = evaluations("lq-cma-es", lambda x: np.sum((matrix @ (x - 1)) ** 2), 6)
    assert needed < 4 * 28  # it has 28 terms


def test_sep_cma_es_keeps_up_with_pycmas_diagonal_mode():
    def ellipsoid(x):
        return np.logspace(0, 5, 20) @ (np.asarray(x) - 1) ** 2

    options = {"CMA_diagonal": True, "ftarget": 1e-8, "verbose": -9, "seed": 1}
    theirs = cma.CMAEvolutionStrategy(np.full(20, -2.0), 2.0, options).optimize(ellipsoid).result
    assert theirs.fbest < 1e-8
    assert evaluations("sep-cma-es", ellipsoid, 20, x0=np.full(20, -2)) < 1.25 * theirs.evaluations


def test_lm_ma_es_learns_a_rotated_cigar_that_sep_cma_es_cannot():
    axis = np.ones(40) / 40**0.5

    def cigars(x):
        along = (x - 1) @ axis
        return 1e4 * (np.sum((x - 1) ** 2, axis=1) - along**2) + along**2

    found = [
        metaopt.minimize(cigars, [(-5, 5)] * 40, method=name, vectorized=True, budget=60_000).fun
        for name in ("lm-ma-es", "sep-cma-es")
    ]
    assert found[0] < 1e-8 and found[1] > 1e-2


def scores(method, problems, budget, without=None):
    """With its handling, and with the step `without` that takes it away."""
    runs, found = [Run(p, 0) for p in metaopt.problem_set(problems).problems()], []
    rows, dim, count = np.arange(len(runs)), runs[0].problem.dim, runs[0].problem.traits.constraints
    for is_handled in True, False:
        engine, optimizer = find_method(method).allocate(len(runs), dim, budget, count)
        for row, run in enumerate(runs):
            engine.load(row, *run)
        optimizer = optimizer if is_handled else without(engine, optimizer)
        engine.start(optimizer, rows)
        engine.advance(optimizer, rows, budget)
        found.append(np.log10(engine.errors.clip(1e-8)).mean())
    return found


def test_the_augmented_lagrangian_beats_the_feasibility_rules():
    problems = "bbob-constrained:f5,11,17,23,29,35,41:i1001-1002:d10"
    handled, plain = scores("ipop-cma-es", problems, 16_000, lambda _, optimizer: optimizer.inner)
    assert handled < plain - 1


def test_the_epsilon_level_lets_differential_evolution_follow_an_equality(monkeypatch):
    def error():
        circle = optimize.NonlinearConstraint(lambda x: x @ x, 1, 1)
        settings = {"method": "l-shade", "constraints": circle, "budget": 12_000}
        return metaopt.minimize(sum, [(-2, 2)] * 3, **settings).fun + 3**0.5

    with_level = error()
    monkeypatch.setattr("metaopt.optimizers.population.EpsilonLevel", lambda inner, _: inner)
    assert with_level < 1e-2 * error()


@pytest.mark.parametrize("method", ["cma-es", "sep-cma-es"])
def test_integers_do_not_freeze(method):
    def unaware(engine, optimizer):
        engine.board.status["has_integers"], engine.board.cells[:] = False, 0.0
        return optimizer

    handled, plain = scores(method, "bbob-mixint:f1,2:i1001-1010:d20", 4_000, unaware)
    assert handled < plain - 1


def test_slsqp_does_not_creep_along_a_curved_constrained_valley():
    """With a monotone line search, it ends near 1e-4 on these."""
    results = metaopt.compare(
        ["slsqp"], "bbob-constrained:f7:i1001-1005:d10", 20_000, runs=1, progress=False, workers=1
    )
    assert results.runs["error"].max() < 1e-6
