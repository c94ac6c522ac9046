"""One suite that every built-in optimizer passes."""

import numpy as np
import pytest
from searches import Recorder, bowl

import metaopt
from metaopt.optimizers.catalogue import OPTIMIZERS, optimizer_class
from metaopt.solvers.lookup import find_method
from metaopt.solvers.method import Run

pytestmark = pytest.mark.parametrize("method", OPTIMIZERS)


@pytest.mark.parametrize("budget", [1, 3, 50, 1003])
def test_the_objective_sees_exactly_the_budget(method, budget):
    objective = Recorder(bowl)
    result = metaopt.minimize(objective, [(-5, 5)] * 4, budget=budget, method=method)
    assert len(objective.values) == result.nfev == budget
    assert result.fun == min(objective.values)
    assert result.x.tolist() == objective.points[np.argmin(objective.values)].tolist()


@pytest.mark.parametrize(("dim", "offset"), [(1, 0.0), (5, 0.0), (5, -100.0)])
def test_it_converges_on_the_sphere(method, dim, offset):
    result = metaopt.minimize(
        lambda x: bowl(x) + offset,
        [(-5, 5)] * dim,
        budget=6000 * dim,
        method=method,
        target=offset + 1e-9,
    )
    # 30,000 uniform points all miss a 5-D ball of radius √3 with probability e⁻²⁴.
    assert result.fun - offset < (3.0 if method == "random-search" else 1e-8)


def test_its_own_points_stay_in_the_box(method):
    """With the optimum in a corner. Reads the board, since a function gets clipped points."""
    seen = []

    class Watched(optimizer_class(method)):
        def ask(self, rows):
            super().ask(rows)
            seen.extend(np.abs(self.board.points[r, : self.board.asked[r]]).max() for r in rows)

    problem = metaopt.function_problem(lambda x: float(x[0] - x[1] + x[2]), [(-1, 3)] * 3)
    find_method(Watched).run([Run(problem, 0)], 2000)
    assert 0.99 < np.max(seen) <= 1.0


@pytest.mark.parametrize(
    "fun",
    [lambda x: 1.0, lambda x: np.nan, lambda x: np.inf if x[0] > -0.5 else -1e308 * x[1] ** 2],
    ids=["constant", "nan", "extreme"],
)
def test_degenerate_values_never_lead_to_a_bad_point(method, fun):
    objective = Recorder(fun)
    metaopt.minimize(objective, [(-1, 1), (0, 1), (2, 2)], budget=1500, method=method)
    points = np.array(objective.points)
    assert len(points) == 1500
    assert ((points >= [-1, 0, 2]) & (points <= [1, 1, 2])).all()


def test_a_seed_repeats_and_another_differs(method):
    def points(seed):
        objective = Recorder(bowl)
        metaopt.minimize(objective, [(-5, 5)] * 3, budget=500, method=method, seed=seed)
        return np.array(objective.points)

    assert np.array_equal(points(0), points(0))
    assert not np.array_equal(points(0), points(1))


def test_a_run_does_not_depend_on_its_batch(method):
    is_costly = method in ("bobyqa", "lq-cma-es")  # a model is fitted for each point
    problems = metaopt.problem_set(
        "bbob:f1-8:i1:d2,9" if is_costly else "bbob:i1:d2,9,17"
    ).problems()
    runs = [Run(problem, 0) for problem in problems]
    together = find_method(method).run(runs, 1500).ledger.curves
    for row in range(0, len(runs), 5):
        alone = find_method(method).run([runs[row]], 1500).ledger.curves
        assert alone[0].tolist() == together[row].tolist(), problems[row]


def test_it_starts_from_the_same_point_as_the_others(method):
    first, reference = Recorder(bowl), Recorder(bowl)
    metaopt.minimize(first, [(-5, 5)] * 10, budget=1, method=method)
    metaopt.minimize(reference, [(-5, 5)] * 10, budget=1, method="random-search")
    assert first.values == reference.values
