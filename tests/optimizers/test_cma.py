"""CMA-ES against the tutorial's equations in NumPy, and against pycma."""

import cma
import numpy as np
import pytest

import metaopt
from metaopt.engine.engine import Engine
from metaopt.optimizers.base import new_board
from metaopt.optimizers.cma.distribution import fold_into_box, unfold
from metaopt.optimizers.cma.racing import RacingCMAES, Start
from metaopt.optimizers.cma.state import PATH_C


@pytest.mark.parametrize(("dim", "share"), [(2, 0), (5, 0.4), (8, 0), (13, 0), (40, 1.5)])
def test_sampling_adaptation_and_factorisation(dim, share):
    params = RacingCMAES.Params()
    rows, engine = np.arange(1), Engine(1, 40, 10_000, RacingCMAES.capacity(40, 10_000, params))
    optimizer = RacingCMAES(engine.board, 40, 10_000, params)
    optimizer.starts[:] = Start(share, 0.01, True)
    for each in (40, dim):  # the first leaves its numbers in the slot
        engine.load(0, metaopt.problem("bbob", 10, 1, each), 0)
        engine.start(optimizer, rows)
        engine.advance(optimizer, rows, 70)
    state = optimizer.state
    search, size = state.searches[0], state.searches[0]["size"]
    factor = state.factor[0, :dim, :dim].copy()

    optimizer.ask(rows)
    z = state.normals[0, : size * dim].reshape(size, dim).copy()
    y = z @ factor
    np.testing.assert_allclose(state.steps[0, :size, :dim], y, atol=1e-13)

    state.vectors[0, 1:3] = 0.0  # with both paths empty, h_σ is 1
    engine.board.values[0, :size] = np.arange(size)
    optimizer.tell(rows)
    weights, path = state.weights[0, :size], state.vectors[0, PATH_C, :dim]
    active = np.where(weights >= 0, weights, weights * dim / (z**2).sum(axis=1))
    c_1, c_mu = search["c_1"], search["c_mu"]
    expected = (1 - c_1 - c_mu * weights.sum()) * factor.T @ factor
    expected += c_1 * np.outer(path, path) + c_mu * (y.T * active) @ y
    found = np.triu(state.covariance[0, :dim, :dim])
    np.testing.assert_allclose(found, np.triu(expected), atol=1e-13)
    cholesky = np.linalg.cholesky(expected).T
    np.testing.assert_allclose(state.factor[0, :dim, :dim], cholesky, atol=1e-12)


@pytest.mark.parametrize("dim", [2, 10, 40])
def test_cma_constants_equal_pycmas(dim):

    params = RacingCMAES.Params()
    board = new_board(1, RacingCMAES.capacity(dim, 10**5, params), dim)
    board.status[0] = dim, 10**5, 0, np.inf, 0, 0, 0, 1, False, False
    for share in (0.0, 0.2):  # the default population, and a large one
        ours = RacingCMAES(board, dim, 10**5, params)
        ours.starts[:] = Start(share, 0.4, True)
        ours.tell_first(np.array([0]))
        ours.ask(np.array([0]))
        search = ours.state.searches[0]
        options = {"verbose": -9, "popsize": int(search["size"]), "CMA_mirrors": 0}
        theirs = cma.CMAEvolutionStrategy([0.0] * dim, 1.0, options)
        found = [search[key] for key in ("c_1", "c_mu", "c_c", "c_sigma", "d_sigma")]
        step_size = theirs.adapt_sigma
        expected = [theirs.sp.c1, theirs.sp.cmu, theirs.sp.cc, step_size.cs, step_size.damps]
        assert found == pytest.approx(expected, rel=1e-9)
        weights = ours.state.weights[0, : search["size"]]
        assert weights == pytest.approx(list(theirs.sp.weights), abs=1e-9)


def test_cma_folds_points_into_the_box_as_pycma_does():

    x = np.array([-31.0, -5.4, -5.1, -4.8, 0.3, 4.9, 5.29, 12.0])
    theirs = cma.transformations.BoxConstraintsLinQuadTransformation([[-5, 5]])(x)
    assert 5 * fold_into_box(x / 5) == pytest.approx(theirs, abs=1e-12)
    mean = np.zeros(8)
    unfold(np.array(theirs) / 5, mean)
    assert 5 * fold_into_box(mean) == pytest.approx(theirs, abs=1e-12)
