"""The applied suite against minionpy's CEC 2011, and against published best values."""

import itertools
import math

import minionpy
import numpy as np
import pytest
import scipy.optimize

import metaopt
from metaopt.kernels.arrays import aligned_zeros

PROBLEMS = {function: metaopt.problem("applied", function) for function in range(1, 9)}
# A code whose every side lobe is below 0.5, found with SLSQP.
QUIET_CODE = [
    5.296, 4.4, 6.064, 2.688, 4.058, 4.979, 0.826, 4.574, 2.766, 4.344,
    3.255, 3.642, 3.884, 0.101, 1.068, 6.235, 3.321, 5.448, 2.672, 5.207,
]  # fmt: skip


@pytest.mark.parametrize(("function", "in_cec2011"), [(1, 1), (2, 2), (3, 7)])
def test_values_equal_minionpys(function, in_cec2011):
    ours = PROBLEMS[function]
    x = np.random.default_rng(0).uniform(*ours.bounds.T, (200, ours.dim))
    x[0] = QUIET_CODE if function == 3 else x[0]
    np.testing.assert_allclose(ours(x), minionpy.CEC2011Functions(in_cec2011)(x.tolist()), 1e-12)


@pytest.mark.parametrize(
    ("function", "point"),
    [
        (1, [1, 5, -1.5, 4.8, 2, 4.9]),
        (3, QUIET_CODE),
        (6, [13, 7, 42.0984455958549, 176.6365958424394]),
        (8, [16.4, 18.6, 43, 49]),
    ],
)
def test_each_optimum_is_reached(function, point):
    assert PROBLEMS[function](point) == pytest.approx(PROBLEMS[function].optimum, 1e-13, 1e-20)


def test_only_proven_optima_are_given():
    assert [k for k, problem in PROBLEMS.items() if math.isnan(problem.optimum)] == [2, 4, 5, 7]


def test_no_gear_train_is_better():
    teeth = np.arange(12, 61)
    products = np.unique(np.outer(teeth, teeth))
    lowest = ((1 / 6.931 - products[:, None] / products) ** 2).min()
    assert PROBLEMS[8].optimum == pytest.approx(lowest, rel=1e-9, abs=0)


def test_part_of_an_icosahedron_relaxes_to_the_best_known_cluster():
    signs, golden = itertools.product((1, -1), repeat=2), (1 + 5**0.5) / 2
    shell = np.array([np.roll([0, a, b * golden], k) for a, b in signs for k in range(3)]) / 2
    start = np.vstack([np.zeros(3), shell[3:]]) + 1  # the first three vertices make a face
    found = scipy.optimize.minimize(PROBLEMS[2], start.ravel(), bounds=PROBLEMS[2].bounds)
    assert found.fun == pytest.approx(-28.422532, abs=1e-6)


def test_atoms_in_one_place_repel_without_limit():
    assert PROBLEMS[2](np.zeros(30)) == math.inf


@pytest.mark.parametrize(
    ("function", "published"),
    [(4, 2994.4244658), (5, 0.012665232788), (6, 6059.714335048), (7, 1.6702177263)],
)
def test_a_penalised_design_has_the_published_minimum(function, published):
    """A wrong constant, a lost constraint or too weak a penalty would move it."""
    problem = PROBLEMS[function]
    found = scipy.optimize.differential_evolution(
        lambda x: problem(x.T), problem.bounds, strategy="rand1bin", maxiter=5000, tol=1e-12,
        seed=0, recombination=0.9, polish=False, updating="deferred", vectorized=True,
    )  # fmt: skip
    assert found.fun == pytest.approx(published, rel=1e-10)


def test_the_unit_box_stands_for_each_problems_own():
    problems = list(PROBLEMS.values())
    evaluator = problems[0].suite.evaluator(8, 30)
    points, values = np.random.default_rng(0).uniform(-1, 1, (8, 16, 30)), aligned_zeros(8, 16)
    for slot, problem in enumerate(problems):
        evaluator.load(slot, problem)
    evaluator.evaluate(np.arange(8), points, np.full(8, 13), values, True)
    for slot, problem in enumerate(problems):
        lower, upper = problem.bounds.T
        x = lower + (points[slot, :13, : problem.dim] + 1) / 2 * (upper - lower)
        np.testing.assert_allclose(values[slot, :13], problem(x), rtol=1e-10)


def test_sets_take_each_function_in_its_own_dimension():
    def listed(text):
        return {(p.function, p.instance, p.dim) for p in metaopt.problem_set(text).problems()}

    dims = dict(enumerate([6, 30, 20, 7, 3, 4, 4, 4], 1))
    assert listed("applied") == {(function, 1, dim) for function, dim in dims.items()}
    assert listed("applied:f2,5") == listed("applied:d3,10,30") == {(2, 1, 30), (5, 1, 3)}
    assert listed(str(PROBLEMS[4])) == {(4, 1, 7)}
    assert metaopt.problem_set("applied:d3,10").dims == [3]
    everything = metaopt.problem_set("applied")
    assert everything.draw(np.random.default_rng(0)) in PROBLEMS.values()
    assert set(everything.for_validation(100).problems()) == set(PROBLEMS.values())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("applied:f9", "from 1 to 8"),
        ("applied:i1-5", "only instance 1, not 5"),
        ("applied:f1-2:d6", r"function 2 \(Lennard-Jones cluster\) has dimension 30, not 6"),
        ("applied:d10", "no applied function has dimension 10"),
    ],
)
def test_a_problem_that_does_not_exist_is_refused(text, message):
    with pytest.raises(metaopt.InputError, match=message):
        metaopt.problem_set(text)
