"""What `minimize` promises, against what the objective itself saw."""

import math
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from fractions import Fraction
from importlib import resources

import numpy as np
import pytest
import searches
import torch
from scipy.optimize import Bounds, OptimizeResult, rosen, rosen_der
from searches import BOX, Recorder, assert_same, bowl

import metaopt
from metaopt.checking.findings import Findings
from metaopt.checking.runs import check_runs
from metaopt.solvers.lookup import find_method

method, trained = searches.method, searches.trained  # fixtures


def watched(fun, bounds, **keywords):
    """The result and the calls, having checked what must hold of every run."""
    seen = Recorder(fun)
    result = metaopt.minimize(seen, bounds, **{"budget": 400} | keywords)
    points, values = np.array(seen.points), np.fmin(seen.values, np.inf)
    lower, upper = np.transpose(bounds)
    assert isinstance(result, OptimizeResult)
    assert ((lower <= points) & (points <= upper)).all()
    assert result.nfev == len(values)
    assert type(result.fun) is float
    np.testing.assert_equal(result.fun, seen.values[values.argmin()])
    assert result.x.tolist() == points[values.argmin()].tolist()
    assert result.history.tolist() == np.minimum.accumulate(values).tolist()
    return result, seen


@pytest.mark.parametrize("worst", [math.nan, math.inf])
def test_nan_and_inf_count_as_worst_from_the_first_call(method, worst):
    calls = iter(range(10**6))
    result, seen = watched(
        lambda x: worst if next(calls) < 3 or x[0] > 1 else bowl(x), BOX, method=method
    )
    assert not np.isfinite(seen.values[0])
    assert math.isfinite(result.fun)
    assert result.success


@pytest.mark.parametrize("worst", [math.nan, math.inf])
def test_without_a_finite_value_it_fails_and_says_why(method, worst):
    result, _ = watched(lambda x: worst, BOX, method=method)
    assert (result.success, result.status, result.nfev) == (False, 2, 400)
    assert "no finite value" in result.message


def test_minus_infinity_is_the_best_value_and_ends_the_search(method):
    calls = iter(range(10**6))
    result, _ = watched(
        lambda x: -math.inf if next(calls) == 150 else bowl(x), BOX, method=method, budget=5_000
    )
    assert (result.fun, result.success) == (-math.inf, True)
    assert result.nfev < 1_000
    assert "-inf" in result.message


class OwnError(Exception):
    def __init__(self, code, unit):
        super().__init__(f"{code} {unit}")
        self.code = code


@pytest.mark.parametrize("workers", [1, map])
def test_the_objectives_exception_arrives_unchanged(method, workers):
    for error in OwnError(7, "K"), StopIteration(), KeyboardInterrupt(), metaopt.InputError("own"):
        calls = iter(range(10**6))

        def fun(x, error=error, calls=calls):
            if next(calls) == 200:
                raise error
            return bowl(x)

        with pytest.raises(type(error)) as caught:
            metaopt.minimize(fun, BOX, budget=400, method=method, workers=workers)
        assert caught.value is error
        assert error.__context__ is error.__cause__ is None
        assert next(calls) == 201


def constant(x):
    return 3.0


def spoils_its_argument(x):
    value = bowl(x)
    x[:] = math.nan
    return value


@pytest.mark.parametrize(
    ("fun", "bounds", "budget"),
    [
        pytest.param(constant, BOX, 1_500, id="constant"),
        pytest.param(bowl, [(-5, 5)], 400, id="1-D"),
        pytest.param(bowl, [(0, 1e-6), (0, 1e9), (1e-6, 1e9), (1e9, 1e9 + 1e-6)], 400, id="ranges"),
        pytest.param(lambda x: x[0], [(-1.7e308, 1.7e308), (0, 5e-324)], 400, id="limits"),
        pytest.param(lambda x: 1e308 * np.sin(9 * x[0]), BOX, 1_500, id="huge"),
        pytest.param(lambda x: 1e-320 * bowl(x), BOX, 400, id="tiny"),
        pytest.param(bowl, BOX, 1, id="budget-1"),
        pytest.param(bowl, BOX, 3, id="budget-3"),
        pytest.param(bowl, [(-5, 5)] * 200, 60, id="200-D"),
    ],
)
def test_awkward_problems_work(method, fun, bounds, budget):
    result, _ = watched(fun, bounds, method=method, budget=budget)
    assert (result.nfev, result.status) == (budget, 3 if fun is constant else 0)
    assert result.success == (result.status == 0)


def test_no_bad_point_hides_behind_the_clipping(method):
    """The checker reads the method's own points and features, before they are mapped."""
    check_runs(find_method(method), findings := Findings())
    assert findings.faults == []


def test_the_form_of_the_objective_changes_nothing(method):
    buffer = np.zeros(1)

    def reuses_a_buffer(x):
        buffer[0] = bowl(x)
        return buffer

    def run(fun, **keywords):
        return metaopt.minimize(fun, BOX, budget=300, method=method, **keywords)

    plain = run(bowl)
    for fun in spoils_its_argument, reuses_a_buffer, lambda x: np.array(bowl(x)):
        assert_same(run(fun), plain)
    assert_same(run(lambda x, a, b: a * bowl(x) + b, args=(1, 0)), plain)
    assert_same(run(lambda xs: [spoils_its_argument(x) for x in xs], vectorized=True), plain)


def test_vectorized_and_workers_change_nothing_even_with_a_target(method):
    def run(fun, **keywords):
        return metaopt.minimize(fun, BOX, method=method, target=1.0, x0=[4, 4, 4], **keywords)

    plain, seen = watched(bowl, BOX, method=method, budget=20_000, target=1.0, x0=[4, 4, 4])
    assert (plain.success, plain.message) == (True, "The target is reached.")
    assert plain.fun <= 1.0
    assert plain.nfev < 20_000
    rows = Recorder(bowl)
    assert_same(run(lambda xs: np.array([[rows(x)] for x in xs]), vectorized=True), plain)
    assert np.array_equal(rows.points, seen.points)
    with ThreadPoolExecutor(2) as pool:
        assert_same(run(bowl, workers=pool.map), plain)
    assert_same(run(lambda xs: [bowl(x) for x in xs], workers=map, vectorized=True), plain)


def test_fixed_coordinates_cost_nothing(method):
    free = metaopt.minimize(bowl, BOX, budget=300, method=method)
    bounds = [(0.1, 0.1), *BOX, *[(-7, -7)] * 20]
    result, _ = watched(lambda x: bowl(x[1:4]), bounds, method=method, budget=300)
    assert result.history.tolist() == free.history.tolist()
    result, _ = watched(bowl, [(0.1, 0.1), (2, 2)], method=method)
    assert (result.nfev, result.success) == (1, True)


def test_x0_is_evaluated_first_and_exactly(method):
    x0, bounds = [0.1, 1 / 3, 2.0, 1e9], [(-3, 1e7), (0, 7), (2, 2), (0, 1e9)]
    result, seen = watched(lambda x: float(x.tolist() != x0), bounds, method=method, x0=x0)
    assert seen.points[0].tolist() == result.x.tolist() == x0


def test_the_method_builds_on_x0():
    """This one samples around its best point, with a deviation of 0.5."""
    x0, seen = [4.0, -4.0, 4.0], Recorder(lambda x: float(x.tolist() != x0))
    metaopt.minimize(seen, BOX, budget=18, method=searches.Scatter, x0=x0)
    assert np.mean(seen.points[9:], axis=0) == pytest.approx(x0, abs=0.6)


def test_the_callback_follows_each_batch_and_can_stop(method):
    shown = []
    result, seen = watched(bowl, BOX, method=method, callback=shown.append)
    assert [each.nit for each in shown] == list(range(1, result.nit + 1))
    for each in shown:
        assert each.fun == bowl(each.x) == min(seen.values[: each.nfev]) == each.history[-1]
    assert_same(shown[-1], result)

    def raises(*, intermediate_result):
        if intermediate_result.nit == 2:
            raise StopIteration

    def spoils_and_returns(so_far):
        so_far.x[:] = 0
        return so_far.nit == 2

    for callback in raises, spoils_and_returns:
        stopped, _ = watched(bowl, BOX, method=method, callback=callback)
        assert (stopped.nfev, stopped.success, stopped.status) == (shown[1].nfev, False, 99)


def test_the_default_is_the_shipped_checkpoint():
    file = resources.files("metaopt.solvers") / "learned.pt"
    assert len(file.read_bytes()) < 1_000_000
    assert metaopt.methods()[-1] == "learned"
    expected = metaopt.minimize(rosen, BOX, budget=500, method=file)
    assert_same(metaopt.minimize(rosen, BOX, budget=500), expected | {"method": "learned"})


@pytest.mark.parametrize(("dim", "budget"), [(1, 200), (60, 30_000), (300, 60_000), (4, 10**12)])
def test_learned_works_beyond_its_training(dim, budget):
    centre = np.linspace(-3, 4, dim)
    result = metaopt.minimize(
        lambda points: ((points - centre) ** 2).sum(axis=1), [(-5, 5)] * dim, budget=budget,
        method="learned", vectorized=True, callback=lambda so_far: so_far.nfev > 60_000,
    )  # fmt: skip
    assert result.fun < 0.01 * result.history[0]


def test_the_target_ends_the_search_with_its_batch():
    result, seen = watched(bowl, BOX, method="de", budget=20_000, target=1e-3)
    hit = np.argmax(np.array(seen.values) <= 1e-3) - 1  # the second batch has a check for noise
    assert result.nfev == 50 * (hit // 50 + 1) + 1
    missed, _ = watched(bowl, BOX, method="de", target=-1)
    assert (missed.nfev, missed.success, missed.status) == (400, False, 1)


def test_processes_share_the_calls_and_change_nothing(tmp_path):
    def logged(x):
        with (tmp_path / str(os.getpid())).open("a") as file:
            file.write(".")
        deadline = time.monotonic() + 120
        while len(list(tmp_path.iterdir())) < 2 and time.monotonic() < deadline:
            time.sleep(0.01)  # until another process has started
        return float(np.sum((x - 0.7) ** 2))

    result = metaopt.minimize(logged, BOX, budget=220, method="de", workers=2)
    assert_same(result, metaopt.minimize(bowl, BOX, budget=220, method="de"))
    calls = [len(file.read_text()) for file in tmp_path.iterdir()]
    assert (len(calls), sum(calls)) == (2, 220)


def test_an_exception_in_another_process_arrives_whole(tmp_path):
    caller = os.getpid()

    def fails_elsewhere(x):
        if os.getpid() != caller:
            raise OwnError(7, "K")
        time.sleep(0.01)
        return 0.0

    with pytest.raises(OwnError) as caught:
        metaopt.minimize(fails_elsewhere, BOX, method="de", workers=2)
    assert (caught.value.args, caught.value.code) == (("7 K",), 7)


def test_bounds_and_seeds_come_in_scipys_forms():
    def run(bounds=BOX, **keywords):
        return metaopt.minimize(rosen, bounds, budget=100, method="de", **keywords)

    assert_same(run(Bounds([-5] * 3, 5)), run())
    assert_same(run(zip([-5] * 3, [5] * 3, strict=True)), run())
    assert_same(run(Bounds(-5, 5), x0=[1, 2, 3]), run(x0=[1, 2, 3]))
    assert_same(run(seed=np.random.default_rng(3)), run(seed=np.random.default_rng(3)))
    assert run(seed=None).fun != run(seed=None).fun


def test_the_walls_are_reached_exactly():
    bounds = [(1e-6, 1e9), (0.1, 0.7), (-1e9, 0.3)]
    result = metaopt.minimize(lambda x: x @ [1, 1e9, -1], bounds, budget=2_000, method="pso")
    assert result.x.tolist() == [1e-6, 0.1, 0.3]


@pytest.mark.parametrize(
    ("returned", "value"),
    [
        (np.float32(1.5), 1.5), (np.int8(2), 2), (True, 1), ([[2.5]], 2.5), (Fraction(1, 4), 0.25),
        (Decimal("0.5"), 0.5), (10**400, math.inf), (np.ma.masked, math.nan),
        (torch.ones(1, requires_grad=True), 1.0),
    ],
    ids=lambda each: type(each).__name__,
)  # fmt: skip
def test_any_one_real_number_is_a_value(returned, value):
    result = metaopt.minimize(lambda x: returned, BOX, budget=2, method="de")
    np.testing.assert_equal(result.fun, value)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"bounds": [(0, 1), (2, 1)]}, "coordinate 1"),
        ({"bounds": [(0, 1), (0, 1), (-np.inf, 1)]}, "coordinate 2"),
        ({"bounds": [(0, math.nan)]}, "coordinate 0"),
        ({"bounds": [(0, 1), (0, None)]}, "coordinate 1"),
        ({"bounds": Bounds([0, 0], [1, np.inf])}, "coordinate 1"),
        ({"fun": lambda x: x}, r"one number, not shape \(3,\)"),
        ({"fun": lambda x: np.zeros(0)}, r"one number, not shape \(0,\)"),
    ],
)
def test_every_method_refuses_bad_bounds_and_shapes(method, keywords, message):
    with pytest.raises(ValueError, match=message):
        metaopt.minimize(**{"fun": bowl, "bounds": BOX, "method": method} | keywords)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"bounds": [0, 1]}, r"pairs, not an array of shape \(2,\)"),
        ({"bounds": []}, r"shape \(0,\)"),
        ({"bounds": [(0, 1), (0,)]}, "pairs"),
        ({"bounds": [(0, 1j)]}, "pairs"),
        ({"x0": [0, 0]}, r"x0 must have shape \(3,\)"),
        ({"x0": [0, 6, 0]}, "coordinate 1 of x0"),
        ({"x0": [0, 0, math.nan]}, "coordinate 2 of x0"),
        ({"budget": 0}, "budget"),
        ({"seed": -1}, "seed"),
        ({"target": math.nan}, "target"),
        ({"workers": 0}, "workers"),
        ({"workers": lambda work, points: []}, r"workers must return .* not shape \(0,\)"),
        ({"callback": lambda xk, convergence: None}, "one argument"),
        ({"callback": 3}, "callback"),
        ({"method": "lshade"}, "did you mean 'l-shade'"),
        ({"method": 3}, "a method must be"),
        ({"fun": 3}, "callable"),
    ],
)
def test_bad_input_is_refused_before_any_call(keywords, message):
    seen = Recorder(bowl)
    with pytest.raises(metaopt.InputError, match=message):
        metaopt.minimize(**{"fun": seen, "bounds": BOX, "method": "de"} | keywords)
    assert not seen.points


@pytest.mark.parametrize(
    ("fun", "message"),
    [
        (lambda x: None, "real number, not None"),
        (lambda x: "1", "real number, not '1'"),
        (lambda x: 1j, "real number, not 1j"),
        (lambda x: (rosen(x), rosen_der(x)), "unequal shapes"),
    ],
)
def test_other_return_values_are_refused(fun, message):
    with pytest.raises(ValueError, match=message):
        metaopt.minimize(fun, BOX, method="de")


@pytest.mark.parametrize("dim", [3, 50])
def test_scipys_transposed_layout_never_passes_silently(dim):
    with pytest.raises(ValueError, match=rf"not shape \({dim},\).*each row"):
        metaopt.minimize(rosen, [(-5, 5)] * dim, budget=500, method="de", vectorized=True)


def test_a_classical_method_imports_only_what_it_needs():
    program = (
        "import sys, metaopt; metaopt.minimize(sum, [(0, 1)], budget=99, method='de:f=0.7');"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    ours = {name.removeprefix("metaopt.") for name in loaded if name.startswith("metaopt")}
    assert len(ours) < 60 and "torch" not in loaded
    unneeded = ("envs.", "agents", "results", "workers", "objectives.suites", "optimizers.pso")
    assert {name for name in ours if name.startswith(unneeded)} == {"envs.registry"}
