"""Searches with integers, constraints, noise, open bounds and earlier evaluations."""

import io
import math
import time

import numpy as np
import pytest
from designs import DESIGNS
from scipy import optimize, sparse, stats
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint, rosen
from searches import BOX, Recorder, Scatter, assert_same, bowl

import metaopt
from metaopt import AskTell, InputError

DISC = NonlinearConstraint(lambda x: x @ x, 0, 1)


def noisy(fun, seed, size=1.0):
    rng = np.random.default_rng([seed, 7])
    return lambda x: fun(x) + size * rng.normal()


def finished(search, fun):
    while not search.done:
        search.tell(points := search.ask(), [fun(x) for x in points])
    return search


@pytest.mark.parametrize("name", DESIGNS)
def test_the_default_solves_engineering_designs(name):
    design = DESIGNS[name]
    result = metaopt.minimize(design.cost, target=design.best * (1 + 1e-6), **design.settings)
    assert result.success and result.maxcv == 0 and max(design.limits(result.x)) <= 0
    assert result.fun == design.cost(result.x) == pytest.approx(design.best, rel=1e-6)
    assert result.method in metaopt.methods()


@pytest.mark.parametrize(
    "method", ["auto", "de", "ipop-cma-es", "sep-cma-es", "slsqp", "learned", Scatter]
)
def test_integers_and_constraints_reach_every_kind_of_method(method):
    """The optimum is (1, √0.2, √0.2), on the ball."""
    fun, ball = Recorder(bowl), NonlinearConstraint(lambda x: x @ x, -np.inf, 1.4)
    settings = {"budget": 4_000, "method": method, "integrality": [1, 0, 0], "constraints": ball}
    result = metaopt.minimize(fun, [(-3.5, 3.2), (-2, 2), (-2, 2)], **settings)
    assert set(np.array(fun.points)[:, 0]) <= set(range(-3, 4))
    feasible = [
        v if x @ x <= 1.4 else math.inf for x, v in zip(fun.points, fun.values, strict=True)
    ]
    assert result.history.tolist() == np.minimum.accumulate(feasible).tolist()
    assert result.fun == min(feasible) == bowl(result.x) and result.maxcv == 0
    assert result.fun < 0.09 + 2 * (0.7 - 0.2**0.5) ** 2 + (0.3 if method is Scatter else 1e-3)
    assert_same(
        finished(AskTell([(-3.5, 3.2), (-2, 2), (-2, 2)], **settings), bowl).result(), result
    )


def test_every_level_of_an_integer_is_as_likely():
    fun = Recorder(lambda x: 0.0)
    metaopt.minimize(fun, [(0, 3)], budget=4_000, method="random-search", integrality=True)
    assert stats.chisquare(np.bincount(np.ravel(fun.points).astype(int), minlength=4)).pvalue > 1e-3


@pytest.mark.parametrize(
    "constraints",
    [
        LinearConstraint([[1, 2, 0], [0, 1, -1]], [1, -np.inf], [1, -0.5]),
        LinearConstraint(sparse.csr_array([[1, 2, 0], [0, 1, -1]]), [1, -np.inf], [1, -0.5]),
        [DISC, Bounds([-1, -1, 0.2], [0.3, 1, 1])],
        NonlinearConstraint(lambda x: x[0] * x[1], 2, 2),
        ({"type": "eq", "fun": lambda x, r: x @ x - r, "args": (2,)}, {"type": "ineq", "fun": min}),
    ],
)
def test_it_ends_where_scipys_slsqp_does(constraints):
    def fun(x):
        return bowl(x) + x[0] * x[2]

    result = metaopt.minimize(fun, BOX, budget=1_000, constraints=constraints)
    theirs = [
        LinearConstraint(np.eye(3), c.lb, c.ub) if isinstance(c, Bounds) else c
        for c in np.atleast_1d(constraints)
    ]
    expected = optimize.minimize(
        fun, [0.2, 0.5, 0.6], method="SLSQP", constraints=theirs, tol=1e-14
    )
    assert result.success and result.maxcv <= 2e-8
    assert result.fun == pytest.approx(expected.fun, abs=1e-6)


def test_the_default_needs_no_smooth_function_under_constraints():
    def fun(x):
        return np.floor(10 * np.abs(x - 2).max())

    assert metaopt.minimize(fun, BOX, budget=4_000, constraints=DISC).fun == 14  # 2 − 1/√3 is 1.42


def test_without_a_feasible_point_it_fails_at_the_least_violation():
    result = metaopt.minimize(bowl, [(2, 3)] * 2, budget=300, constraints=DISC, target=100)
    assert (result.success, result.status, result.nfev) == (False, 4, 300)
    assert result.maxcv == pytest.approx(7) and "constraints" in result.message
    assert (result.history == math.inf).all()


def test_the_objective_may_be_undefined_where_it_is_infeasible():
    result = metaopt.minimize(
        lambda x: bowl(x) if x @ x <= 1 else math.nan, BOX, budget=6_000, constraints=DISC
    )
    assert result.fun == pytest.approx(3 * (0.7 - 3**-0.5) ** 2, abs=1e-4)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"constraints": NonlinearConstraint(lambda x: x, [0, 0], 1)}, r"shape \(3,\), but has"),
        ({"constraints": [DISC, NonlinearConstraint(np.diag, 0, 1)]}, r"constraint 1 .*\(3, 3\)"),
        ({"constraints": LinearConstraint([[1, 1]], 0, 1)}, r"shape \(1, 2\), but there are 3"),
        ({"constraints": NonlinearConstraint(sum, 1, 0)}, "no value lies within"),
        ({"constraints": NonlinearConstraint(lambda x: x[0] > 0, 0, 1)}, "must return numbers"),
        ({"constraints": lambda x: x[0]}, "must be SciPy's NonlinearConstraint"),
        ({"constraints": {"type": "le", "fun": sum}}, "unknown type of the constraint 'le'"),
        ({"constraints": DISC, "method": "bobyqa"}, "bobyqa .* cannot take constraints"),
        ({"integrality": True, "method": "bfgs"}, "bfgs .* cannot take integers"),
        ({"bounds": [(0, 1)] * 301, "method": "lq-cma-es"}, "at most 300 dimensions"),
        ({"bounds": [(0, 1), (0.2, 0.8)], "integrality": True}, "coordinate 1 .* no whole number"),
        ({"integrality": [True, False]}, "each of the 3 coordinates"),
        ({"integrality": [0, 1, 2]}, "integrality must be true or false"),
        ({"bounds": None}, "without bounds, give x0"),
        ({"bounds": None, "x0": [0, math.inf]}, "coordinate 1 of x0 is inf"),
        ({"bounds": None, "x0": [0, 0], "scale": 0}, "scale must be a positive number"),
        ({"evaluated": ([[0, 0, 0], [0, 6, 0]], [1, 2])}, "coordinate 1 of earlier point 1 is 6"),
        ({"evaluated": ([[0, 0]], [1])}, r"earlier point 0 must have shape \(3,\)"),
        ({"evaluated": ([[0, 0, 0]], [1, 2])}, r"earlier values must have shape \(1,\)"),
        ({"evaluated": ([[0, 0, 0.5]], [1]), "integrality": True}, "0.5, but it is an integer"),
        ({"evaluated": np.zeros((5, 4))}, r"a pair \(points, values\)"),
        ({"batch_size": 0}, "batch_size"),
        ({"tol": -1}, "tol must be"),
        ({"max_seconds": "soon"}, "max_seconds must be"),
    ],
)  # fmt: skip
def test_bad_input_gets_one_line_before_any_call(keywords, message):
    settings, fun = {"bounds": BOX} | keywords, Recorder(bowl)
    for attempt in lambda: metaopt.minimize(fun, **settings), lambda: AskTell(**settings):
        with pytest.raises(InputError, match=message) as caught:
            attempt()
        assert "\n" not in str(caught.value) and not fun.points


@pytest.mark.parametrize(
    "keywords",
    [{}, {"method": "de"}, {"batch_size": 16}, {"constraints": NonlinearConstraint(sum, -9, 9)}],
)
def test_under_noise_fun_is_unbiased_and_x_is_no_lucky_draw(keywords):
    misses, truths, lucky = [], [], []
    for seed in range(40):
        fun = Recorder(noisy(bowl, seed))
        result = metaopt.minimize(fun, BOX, budget=800, seed=seed, **keywords)
        assert result.nfev == len(fun.values) == 800 and "noisy" in result.message
        misses.append((result.fun - bowl(result.x)) / result.fun_error)
        truths.append(bowl(result.x))
        lucky.append(bowl(fun.points[np.argmin(fun.values)]))
    assert abs(np.mean(misses)) < 3 / 40**0.5 and 0.4 < np.std(misses) < 2
    assert np.mean(truths) < 0.8 * np.mean(lucky)


def test_under_noise_luck_reaches_no_target_and_a_stopped_search_is_honest():
    lucky = metaopt.minimize(noisy(bowl, 0), BOX, budget=1_000, target=-1.5)
    assert lucky.history[-1] < -1.5 and (lucky.status, lucky.nfev) == (1, 1_000)
    met = metaopt.minimize(noisy(bowl, 0, 0.1), BOX, budget=5_000, target=0.3)
    assert met.success and met.nfev < 1_000 and bowl(met.x) < 0.4
    stopped = [
        metaopt.minimize(noisy(bowl, k), BOX, budget=9_000, callback=lambda r: r.nfev > 500)
        for k in range(12)
    ]
    assert abs(np.mean([each.fun - bowl(each.x) for each in stopped])) < 3 / 12**0.5


def test_rare_outliers_are_noticed_too():
    rng = np.random.default_rng(0)
    result = metaopt.minimize(lambda x: bowl(x) - 50 * (rng.random() < 0.03), BOX, budget=2_000)
    assert result.history[-1] < -49 and result.fun > -10 and bowl(result.x) < 0.1


def test_a_steady_function_is_repeated_three_times_at_most():
    result = metaopt.minimize(fun := Recorder(rosen), BOX, budget=2_000, method="random-search")
    assert len(np.unique(fun.points, axis=0)) == 1_997 and result.fun_error == 0


@pytest.mark.parametrize(
    ("centre", "keywords"),
    [
        ([300, -4e4, 2], {}),
        ([300, -4e4, 2], {"method": "ipop-cma-es"}),
        ([3e-6, -1e-6, 0], {"scale": 1e-6}),
        ([-50, 1e3, 7], {"bounds": [(None, 0), (0, np.inf), (-9, 9)]}),
        ([-50, 1e3, 7], {"bounds": Bounds(-np.inf, np.inf), "integrality": [1, 1, 0]}),
    ],
)
def test_an_optimum_is_found_without_bounds(centre, keywords):
    unit = np.abs(centre).max()
    fun = Recorder(lambda x: rosen((x - centre) / unit + 1))
    result = metaopt.minimize(fun, x0=[0, 0, 0], budget=8_000, **keywords)
    assert fun.points[0].tolist() == [0, 0, 0] and result.fun < 1e-12
    assert np.abs(fun.points).max() < 1e3 * unit


def test_a_bound_on_one_side_holds_and_a_bottomless_function_stays_finite():
    fun = Recorder(lambda x: x[0] - x[1])
    result = metaopt.minimize(fun, [(2, None), (None, None)], x0=[5, 0], budget=3_000)
    assert np.min(fun.points, axis=0)[0] >= 2 and np.isfinite(fun.points).all()
    assert result.fun < -1e9


@pytest.mark.parametrize("method", ["auto", "de", "cma-es", "slsqp", Scatter])
def test_earlier_evaluations_cost_nothing_and_give_a_start(method):
    points = 0.7 + np.random.default_rng(0).normal(size=(80, 3)) * 0.01
    values, fun = [*map(bowl, points)], Recorder(bowl)
    settings = {"budget": 60, "method": method, "evaluated": (points, values)}
    result = metaopt.minimize(fun, BOX, **settings)
    assert result.nfev == len(fun.points) == 60 and result.history[0] <= min(values)
    assert not {*map(tuple, points)} & {*map(tuple, fun.points)}
    assert result.fun == min(values + fun.values)
    metaopt.minimize(alone := Recorder(bowl), BOX, budget=60, method=method)
    assert np.median(fun.values[:6]) < np.median(alone.values[:6]) / 2
    assert_same(finished(AskTell(BOX, **settings), bowl).result(), result)


def test_tol_ends_a_search_that_has_converged_and_no_other():
    result = metaopt.minimize(bowl, [(-5, 5)] * 10, tol=1e-9)
    assert result.success and "converged" in result.message
    assert result.nfev < 1_500 and result.fun < 1e-9
    for method in "auto", "de", "l-shade", "ipop-cma-es":
        assert metaopt.minimize(rosen, BOX, tol=1e-9, method=method).fun < 1e-6, method
    for fun in noisy(bowl, 0, 0.01), lambda x: 1.0:
        assert metaopt.minimize(fun, BOX, budget=1_000, tol=1e-3).nfev == 1_000


def test_max_seconds_ends_a_search_within_a_batch(monkeypatch):
    fun = Recorder(bowl)
    monkeypatch.setattr(time, "monotonic", lambda: len(fun.values))
    result = metaopt.minimize(fun, BOX, method="de", max_seconds=70)
    assert (result.nfev, result.fun, result.success) == (70, min(fun.values), True)
    assert "max_seconds" in result.message
    search = finished(AskTell(BOX, method="de", max_seconds=0), bowl)
    assert search.result().nfev == 50 and "max_seconds" in search.result().message


@pytest.mark.parametrize(("is_terminal", "progress"), [(True, True), (True, False), (False, True)])
def test_a_progress_bar_shows_on_a_terminal(is_terminal, progress, monkeypatch):
    stream = type("Stream", (io.StringIO,), {"isatty": lambda _: is_terminal})()
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setattr("metaopt.search.driver._QUIET_SECONDS", 0)
    metaopt.minimize(bowl, BOX, budget=120, method="de", progress=progress)
    assert ("120/120" in stream.getvalue()) == (is_terminal and progress)


def test_a_thousand_dimensions_need_no_square_matrix_to_start():
    centre = np.random.default_rng(0).uniform(-4, 4, 5_000)
    result = metaopt.minimize(lambda x: np.sum((x - centre) ** 2), [(-5, 5)] * 5_000, budget=4_000)
    assert result.method == "sep-cma-es" and result.fun < 0.9 * centre @ centre


def sphere(x):
    return float(np.sum((x - 0.3) ** 2))


@pytest.mark.parametrize("evaluated", [None, ([[0.3, 0.3]], [-3.0])])
def test_a_lucky_first_value_does_not_reach_the_target(evaluated):
    settings = {"target": -0.5, "budget": 200, "evaluated": evaluated, "method": "de"}
    for seed in range(3):
        result = metaopt.minimize(noisy(lambda x: 1 + sphere(x), seed), [(-1, 1)] * 2, **settings)
        assert not result.success and result.fun > 0


def test_noise_is_noticed_among_failures_and_in_a_single_generation():
    for seed in range(6):
        fun, rng = noisy(sphere, seed), np.random.default_rng(seed)
        flaky = lambda x, fun=fun, rng=rng: math.nan if rng.random() < 0.5 else fun(x)  # noqa: E731
        assert "noisy" in metaopt.minimize(flaky, [(-1, 1)] * 2, budget=200).message
    assert "noisy" in metaopt.minimize(fun, [(-1, 1)] * 2, budget=20, method="de").message


@pytest.mark.parametrize(
    ("equality", "lowest"),
    [
        (LinearConstraint([[1, 1, 1]], 3, 3), 3 * 0.7**2),
        (NonlinearConstraint(lambda x: x @ x, 4, 4), (2 - 0.3 * 3**0.5) ** 2),
    ],
)
def test_an_equality_is_met_under_noise(equality, lowest):
    for seed in range(2):
        fun = noisy(sphere, seed, 0.01)
        result = metaopt.minimize(fun, [(-5, 5)] * 3, budget=3_000, constraints=equality, seed=seed)
        assert result.success and sphere(result.x) == pytest.approx(lowest, abs=0.02)


@pytest.mark.parametrize(("far", "tol"), [(1e6, 1e-4), (-1e8, 1e-6), (2, 1e-6)])
def test_tol_does_not_stop_at_the_wall_of_an_open_box(far, tol):
    result = metaopt.minimize(lambda x: (x[0] - far) ** 2 + x[1] ** 2, x0=[0, 0], tol=tol)
    assert "converged" in result.message and result.fun < 0.01


def test_tol_ends_a_search_whose_noise_is_smaller():
    result = metaopt.minimize(noisy(lambda x: 1 + sphere(x), 0, 1e-12), BOX, tol=1e-6)
    assert result.nfev < 1_000 and sphere(result.x) < 1e-5


def test_a_constraint_of_booleans_is_refused_and_one_argument_needs_no_tuple():
    with pytest.raises(InputError, match="must return numbers"):
        AskTell(BOX, constraints={"type": "ineq", "fun": lambda x: x > 1})
    with pytest.raises(InputError, match="max_seconds must be"):
        AskTell(BOX, max_seconds=np.array([1, 2]))
    above = {"type": "ineq", "fun": lambda x, least: x - least, "args": 1.0}
    assert metaopt.minimize(sphere, BOX, budget=200, constraints=above).x == pytest.approx([1] * 3)
