"""bbob-noisy, bbob-mixint, bbob-constrained and bbob-largescale, against cocoex."""

import cocoex
import numpy as np
import pytest
from scipy import stats

import metaopt
from metaopt.objectives.bbob.constrained import _make_instance
from metaopt.objectives.bbob.instances import uniforms
from metaopt.objectives.bbob.noisy import BASES

SUITES = "bbob-noisy", "bbob-mixint", "bbob-constrained", "bbob-largescale"


def pairs(suite, dim, instances):
    """cocoex's problems, each with ours and with points inside and outside its box."""
    rng = np.random.default_rng(dim)
    for theirs in cocoex.Suite(suite, f"instances:{instances}", f"dimensions:{dim}"):
        ours = metaopt.problem(suite, theirs.id_function, theirs.id_instance, dim)
        lower, upper = ours.bounds.T
        assert np.array_equal([lower, upper], [theirs.lower_bounds, theirs.upper_bounds])
        points = rng.uniform(lower, upper, (9, dim))
        points[-2:] *= 1.2
        yield theirs, ours, points


def assert_equal(ours, theirs, name, size=1.0):
    """To 1e-9 of the value, or of the `size` of terms that cancel in it."""
    assert np.all(np.abs(ours - np.array(theirs)) <= 1e-9 * np.maximum(np.abs(theirs), size)), name


@pytest.mark.parametrize(
    ("suite", "dim", "instances"),
    [
        *[("bbob-mixint", dim, "1,8") for dim in (5, 10, 40, 80)],
        ("bbob-mixint", 160, "15"),
        *[("bbob-largescale", dim, "1,8") for dim in (20, 40, 80)],
        ("bbob-largescale", 640, "15"),
    ],
)
def test_values_equal_cocos(suite, dim, instances):
    for theirs, ours, points in pairs(suite, dim, instances):
        assert_equal(ours(points), [*map(theirs, points)], ours)
        assert ours.integrality.sum() == theirs.number_of_integer_variables


@pytest.mark.parametrize(("dim", "instances"), [(2, "1-6"), (5, "7"), (10, "2,15"), (40, "3")])
def test_constrained_values_and_constraints_equal_cocos(dim, instances):
    for theirs, ours, points in pairs("bbob-constrained", dim, instances):
        assert_equal(ours(points), [*map(theirs, points)], ours)
        assert_equal(ours.constraint(points), [*map(theirs.constraint, points)], ours, 100.0)
        best = _make_instance(ours.function, ours.instance, dim).x_opt
        assert_equal(ours.optimum, theirs(best), ours)
        assert theirs.constraint(best).max() == 0 == ours.constraint(best).max()


@pytest.mark.parametrize(("dim", "instances"), [(2, "1,8"), (10, "2,15"), (40, "3")])
def test_noise_free_values_equal_cocos(dim, instances):
    """cocoex's draws follow two counters, so the noise that it adds can be worked out."""
    counters = {"uniform": 30, "normal": 30}

    def draw(kind):
        counters[kind] += 1
        first, second = uniforms(2, counters[kind])
        return (
            first if kind == "uniform" else np.sqrt(-2 * np.log(first)) * np.cos(2 * np.pi * second)
        )

    def noisy(function, error):
        strength = 0.01 if function <= 106 else 1.0
        if function % 3 == 2:
            return error * np.exp(strength * draw("normal"))
        if function % 3 == 0:
            shrunk, alpha = error * draw("uniform") ** strength, strength * (0.49 + 1 / dim)
            return shrunk * max(1, (1e9 / error) ** (alpha * draw("uniform")))
        is_outlier = draw("uniform") < (0.05 if function <= 106 else 0.2)
        return error + strength * max(0, 1000 + is_outlier * draw("normal") / abs(draw("normal")))

    for theirs, ours, points in pairs("bbob-noisy", dim, instances):
        errors = ours.noise_free(points) - ours.optimum
        outside = 100 * (np.maximum(np.abs(points) - 5, 0) ** 2).sum(axis=1)
        expected = np.array([noisy(ours.function, each) for each in errors]) + outside
        assert_equal(expected + ours.optimum + 1.01e-8, [*map(theirs, points)], ours)


def test_the_noise_has_cocos_distribution():
    chances = []
    for theirs, ours, points in pairs("bbob-noisy", 5, "1"):
        count = 20_000 if ours.function <= 103 else 1_000  # independent draws would fail at 20,000
        for x in points[0], points[-1]:
            samples = ours(np.tile(x, (count, 1))), [theirs(x) for _ in range(count)]
            middle = np.median(samples[0])  # Cauchy's usual value must tie, whatever its last bit
            rounded = (np.round((each - middle) / abs(middle), 10) for each in samples)
            chances.append(stats.ks_2samp(*rounded, method="asymp").pvalue)
    assert min(chances) > 0.01 / len(chances)


def test_a_noisy_function_has_the_optimum_of_its_base():
    for triple, base in enumerate(BASES):
        noisy = metaopt.problem("bbob-noisy", 101 + 3 * triple, 4)
        assert noisy.optimum == cocoex.BareProblem("bbob", base, 10, 4).best_value()


@pytest.mark.parametrize("suite", SUITES)
def test_training_instances_are_sound(suite):
    rng = np.random.default_rng(0)
    for problem in metaopt.problem_set(f"{suite}:i10000,999999:d5").problems():
        points = rng.uniform(*problem.bounds.T, (50, 5))
        is_feasible = (problem.constraint(points) <= 0).all(axis=1)
        assert (problem.noise_free(points)[is_feasible] >= problem.optimum).all(), problem
        assert np.isfinite(problem(points)).all() and np.isnan(problem(np.full(5, np.nan)))


@pytest.mark.parametrize(
    ("suite", "function", "dim", "cause"),
    [
        ("bbob-noisy", 1, 10, "function must be from 101 to 130"),
        ("bbob-mixint", 1, 12, "multiple of 5"),
        ("bbob-constrained", 55, 10, "function must be from 1 to 54"),
        ("bbob-constrained", 1, 41, "dimension must be from 2 to 40"),
        ("bbob-largescale", 1, 641, "dimension must be from 2 to 640"),
    ],
)
def test_a_problem_that_does_not_exist_is_refused(suite, function, dim, cause):
    with pytest.raises(metaopt.InputError, match=cause):
        metaopt.problem(suite, function, 1, dim)
