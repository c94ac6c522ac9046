"""Our BBOB against COCO's own code, and against ioh where COCO's rotations stop."""

import pickle

import cocoex
import ioh
import numpy as np
import pytest

import metaopt
from metaopt.objectives.suites import SUITES

FUNCTIONS = range(1, 25)


def sample_points(x_opt, rng):
    dim = len(x_opt)
    near = [x_opt + scale * rng.normal(size=(3, dim)) for scale in (1e-1, 1e-3, 1e-6)]
    return np.vstack([rng.uniform(-5, 5, (6, dim)), rng.uniform(-10, 10, (6, dim)), *near, [x_opt]])


def assert_same_values(ours, theirs, x):
    tolerance = 1e-8 if ours.function in (7, 19) else 1e-9
    # Relative to max(1, |f|): a negative f_opt makes f cross zero far from the optimum.
    expected = np.array([theirs(point) for point in x])
    assert (np.abs(ours(x) - expected) / np.maximum(1, np.abs(expected))).max() <= tolerance, ours


@pytest.mark.parametrize("function", FUNCTIONS)
def test_values_equal_cocos(function):
    rng = np.random.default_rng(function)
    for dim in (2, 3, 5, 7, 10, 16, 20, 40, 44):
        for instance in (*range(1, 16), 110, 999, 1_000, 10_000, 345_678, 999_999):
            ours = metaopt.problem("bbob", function, instance, dim)
            theirs = cocoex.BareProblem("bbob", function, dim, instance)
            assert_same_values(ours, theirs, sample_points(theirs.best_parameter(), rng))
            assert ours.optimum == pytest.approx(theirs.best_value(), abs=1e-9)


# Above 40-D ioh widens the ridge of f13, which COCO's bbob suite does not.
@pytest.mark.parametrize("function", [f for f in FUNCTIONS if f != 13])
def test_values_in_high_dimensions_equal_iohs(function):
    rng = np.random.default_rng(function)
    for dim, instance in ((45, 1), (65, 2), (100, 3)):
        theirs = ioh.get_problem(function, instance, dim)
        ours = metaopt.problem("bbob", function, instance, dim)
        assert_same_values(ours, theirs, sample_points(np.array(theirs.optimum.x), rng))


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_point_is_evaluated_alike_alone_and_beside_a_nan(function):
    problem = metaopt.problem("bbob", function, 1, 5)
    x = np.random.default_rng(0).uniform(-5, 5, (11, 5))
    x[4, 2] = np.nan
    values = problem(x)
    assert np.isnan(values).tolist() == [k == 4 for k in range(11)]
    np.testing.assert_array_equal(values, [problem(point) for point in x])


def test_a_copy_of_a_problem_equals_it_and_no_other():
    problems = [metaopt.problem(name, suite.functions[0]) for name, suite in SUITES.items()]
    copies = pickle.loads(pickle.dumps(problems))
    assert copies == problems
    assert len({*copies, *problems}) == len(SUITES)


def test_shapes():
    problem = metaopt.problem("bbob", function=15, instance=1, dim=3)
    assert type(problem([0, 0, 0])) is float
    assert problem(np.zeros((0, 3))).shape == (0,)
    assert problem.bounds.tolist() == [[-5, 5]] * 3
    with pytest.raises(ValueError, match=r"\(3,\) or \(n, 3\), not \(4,\)"):
        problem(np.zeros(4))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("bob", 1, 1, 10), "did you mean 'bbob'"),
        (("bbob", 25, 1, 10), "function must be from 1 to 24"),
        (("bbob", 1, 0, 10), "instance must be from 1"),
        (("bbob", 1, 1, 101), "dimension must be from 2 to 100"),
        (("bbob", 1.5, 1, 10), "function must be a whole number"),
    ],
)
def test_a_problem_that_does_not_exist_is_refused(arguments, message):
    with pytest.raises(metaopt.InputError, match=message):
        metaopt.problem(*arguments)


@pytest.mark.parametrize("function", [1, 15, 21])
def test_runs_that_share_a_tile_get_their_own_values(function):
    rng, slots = np.random.default_rng(function), 60
    numbers = np.repeat(rng.integers(0, 2, (slots // 5, 3)), 5, axis=0)
    problems = [metaopt.problem("bbob", function + f, 1 + i, 3 + d) for f, i, d in numbers]
    evaluator = SUITES["bbob"].evaluator(slots, 4)
    for slot, each in enumerate(problems):
        evaluator.load(slot, each)
    points, counts = rng.uniform(-5, 5, (slots, 16, 8)), rng.choice([0, 1, 2, 3, 8, 10, 15], slots)
    evaluator.evaluate(np.arange(slots), points, counts, values := np.zeros((slots, 16)), False)
    for each, its_points, count, found in zip(problems, points, counts, values, strict=True):
        assert found[:count].tolist() == each(its_points[:count, : each.dim]).tolist()
