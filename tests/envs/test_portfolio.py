"""The optimizers that only the portfolio has, each run by a constant action. Mostly version 0."""

import numpy as np
import pytest
from scipy import optimize

import metaopt
from metaopt.envs.episodes import Episodes, make_actions
from metaopt.inputs.limits import array_bytes
from metaopt.solvers.method import Run
from metaopt.solvers.policy_method import ConstantActions, PolicyMethod

V0 = "portfolio-v0"
NAMES, V1_NAMES = (make_actions(env, {}).names for env in (V0, "portfolio"))


def always(action):
    return PolicyMethod(action, V0, {}, ConstantActions([NAMES.index(action)]))


def errors(action, problems, budget):
    runs = [Run(problem, 0) for problem in metaopt.problem_set(problems).problems()]
    return always(action).run(runs, budget).errors


def begun(problem, budget):
    episodes, row = Episodes(V0, 1, [problem.dim], budget), np.array([0])
    episodes.begin(row, [problem], [0])
    return episodes, lambda action: episodes.step(row, np.array([NAMES.index(action)]))


def test_newton_is_more_precise_than_scipys_bfgs_on_ill_conditioned_functions():
    problems = "bbob:f10,11,14:i1001-1003:d6"
    assert errors("newton-nearby", problems, 3000).max() <= 1e-8
    theirs = [
        optimize.minimize(p, np.ones(6), method="BFGS").fun - p.optimum
        for p in metaopt.problem_set(problems).problems()
    ]
    assert np.median(theirs) > 1e-8


def test_newton_needs_fewer_evaluations_than_scipys_l_bfgs_b_on_a_quadratic():
    rng = np.random.default_rng(0)
    root = np.linalg.qr(rng.normal(size=(8, 8)))[0] * np.logspace(0, 2, 8)[:, None]
    problem = metaopt.function_problem(lambda x: np.sum((root @ (x - 0.1)) ** 2), [(-1, 1)] * 8, 0)
    engine = always("newton-nearby").run([Run(problem, 0)], 2000)
    assert engine.errors[0] <= 1e-8
    theirs = optimize.minimize(problem, rng.uniform(-1, 1, 8), bounds=problem.bounds)
    assert engine.used[0] < theirs.nfev


def test_newton_finds_an_optimum_on_a_wall():
    def fun(x):
        return (x[0] - 3) ** 2 + 10 * (x[1] - 0.2 * x[0]) ** 2 + (x[2] + x[1]) ** 2

    result = metaopt.minimize(fun, [(-1, 1)] * 3, budget=600, method=always("newton-nearby"))
    assert result.x == pytest.approx([1.0, 0.2, -0.2], abs=1e-6)


def test_newtons_restarts_find_gallaghers_highest_peak():
    assert errors("newton-anywhere", "bbob:f21,22:i1001-1005:d3", 10_000).max() <= 1e-8


def test_coordinate_search_solves_separable_functions_and_notices_others():
    assert errors("coordinate", "bbob:f2,3,5:i1001-1005:d12", 8000).max() <= 1e-8
    interactions = []
    for function in (3, 15):  # the same function, without and with a rotation
        episodes, step = begun(metaopt.problem("bbob", function, 1001, 12), 12_000)
        step("coordinate")
        interactions.append(episodes.actions.members[4].optimizer.state.searches["interaction"][0])
    assert interactions[0] < 1e-6 and interactions[1] > 1e-2


def test_a_restart_sizes_the_population_to_the_budget_that_is_left():
    episodes, step = begun(metaopt.problem("bbob", 24, 1001, 9), 42_000)
    search = episodes.actions.members[2].optimizer.state.searches[0]
    step("large-cma")
    assert search["size"] == 159  # 0.8 of what is left, over 70·√9 generations
    for _ in range(19):
        step("de-adaptive")
    step("large-cma-anywhere")
    assert search["size"] in (59, 60)
    born = search["born"]
    step("large-cma-anywhere")
    assert search["born"] == born


def test_another_optimizers_turn_leaves_a_search_as_it_was():
    episodes, step = begun(metaopt.problem("bbob", 15, 1001, 5), 10_000)
    step("large-cma")
    state = episodes.actions.members[2].optimizer.state  # the rest is one generation's samples
    lasting = state.searches, state.vectors, state.covariance, state.factor, state.weights
    before = [array.copy() for array in lasting]
    for action in NAMES:
        if not action.startswith("large"):
            step(action)
    for kept, array in zip(before, lasting, strict=True):
        np.testing.assert_array_equal(kept, array)


@pytest.mark.parametrize(
    ("env", "action"),
    [*((V0, name) for name in NAMES), *(("portfolio", name) for name in V1_NAMES)],
)
@pytest.mark.parametrize(
    "fun",
    [
        lambda x: 1.0,
        lambda x: np.nan,
        lambda x: np.inf if x[0] > -0.5 else -1e308 * x[-1] ** 2,
        lambda x: 1e-310 * x[0],
        lambda x: np.floor(3 * x[0]) + (np.nan if x[-1] > 0.9 else -x[-1]),
    ],
    ids=["constant", "nan", "extreme", "tiny", "steps"],
)
@pytest.mark.parametrize("dim", [1, 3])
def test_every_action_keeps_to_the_box(env, action, fun, dim):
    """Reads the board, since a function gets clipped points."""
    episodes, row = Episodes(env, 1, [dim], 300), np.array([0])
    board, reaches = episodes.engine.board, []

    def watched(x):
        reaches.append(board.points[0, : board.asked[0]].copy())
        return fun(x)

    episodes.begin(row, [metaopt.function_problem(watched, [(-1, 1)] * dim)], [0])
    while not episodes.engine.finished[0]:
        episodes.step(row, np.array([episodes.actions.names.index(action)]))
        assert np.abs(episodes.observations).max() <= 1.0
    assert np.abs(np.concatenate(reaches)).max() <= 1.0


@pytest.mark.parametrize("env", [V0, "portfolio"])
@pytest.mark.parametrize(
    ("suite", "function"), [("bbob", 23), *(("synthetic", k) for k in (9, 10, 12))]
)
def test_a_reused_slot_runs_as_a_fresh_one(env, suite, function):
    def trace(episodes, problem):
        row, rng, seen = np.array([0]), np.random.default_rng(0), []
        episodes.begin(row, [problem], [0])
        while not episodes.engine.finished[0]:
            seen.append(episodes.observations[0].copy())
            episodes.step(row, rng.integers(len(episodes.actions.names), size=1))
        return np.array(seen)

    used = Episodes(env, 1, [3, 11], 4000, max_constraints=12)
    trace(used, metaopt.problem(suite, function, 1002, 11))
    problem = metaopt.problem(suite, function, 1001, 3)
    fresh = Episodes(env, 1, [3], 4000, max_constraints=5)
    np.testing.assert_array_equal(trace(used, problem), trace(fresh, problem))


def test_an_environment_takes_under_200_kilobytes():
    """The speed benchmark allows 1,000 MB for 4,096 of them, with their problems."""
    assert array_bytes("it", lambda: Episodes(V0, 64, [10], 20_000)) / 64 < 200_000
