"""Objectives that are imprecise, undefined or level in most of the box, or in odd units."""

import gymnasium
import numpy as np
import pytest
import scipy.stats
from searches import Recorder

import metaopt
from metaopt.envs.episodes import Episodes
from metaopt.envs.rewards import REWARDS

BOX = [(-5, 5)] * 5
METHODS = metaopt.methods()


def sphere(x):
    return float(np.sum((x - 1.0) ** 2))


def ellipsoid(x):
    return float(np.logspace(0, 4, len(x)) @ (x - 1) ** 2)


def rosenbrock(x):
    return float(np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2))


def with_noise(fun):
    rng = np.random.default_rng(0)
    return lambda x: fun(x) + 1e-4 * rng.normal()


IMPRECISE = {
    "float32 points": lambda fun: lambda x: fun(x.astype(np.float32)),
    "float32 values": lambda fun: lambda x: np.float32(fun(x)),
    "float32 in part": lambda fun: lambda x: fun(np.r_[x[:2], x[2:].astype(np.float32)]),
    "float32 in a term": lambda fun: lambda x: fun(np.float32(x).astype(float)) + 0.3 * fun(x),
    "three decimals": lambda fun: lambda x: round(fun(x), 3),
    "four digits": lambda fun: lambda x: float(f"{fun(x):.3e}"),
    "a large offset": lambda fun: lambda x: fun(x) + 1e11,
    "noise": with_noise,
}


def true_errors(fun, blur, dim, budget):
    results = (
        metaopt.minimize(IMPRECISE[blur](fun), [(-5, 5)] * dim, budget=budget, seed=seed)
        for seed in range(7)
    )
    return [fun(result.x) for result in results]


@pytest.mark.parametrize("blur", IMPRECISE)
def test_the_default_solves_an_imprecise_sphere(blur):
    assert max(true_errors(sphere, blur, 10, 200)) < 1e-2


@pytest.mark.parametrize("blur", ["float32 points", "float32 values"])
def test_the_default_follows_an_imprecise_valley(blur):
    """The median, since some starts lead to the local minimum of 3.93."""
    assert np.median(true_errors(rosenbrock, blur, 5, 500)) < 1e-3


@pytest.mark.parametrize("function", [1, 7, 13, 16, 23])
def test_rugged_or_stepped_functions_do_not_pass_for_noise(function):
    episodes, rows = Episodes("portfolio", 20, [10], 2000, pool="newton", period=50), np.arange(20)
    episodes.begin(rows, [metaopt.problem("bbob", function, 1001 + k, 10) for k in range(20)], rows)
    episodes.step(rows, np.full(20, episodes.actions.names.index("newton-nearby")))
    assert episodes.actions.members[0].optimizer.state.searches["is_precise"].sum() >= 17


def fenced(outside, radius=2.5):
    return lambda x: sphere(x) if np.linalg.norm(x - 1.5) <= radius else outside


@pytest.mark.parametrize("outside", [np.nan, 1e10])
@pytest.mark.parametrize("method", METHODS)
def test_a_small_valid_region_is_found(method, outside):
    """It is 0.51% of the box, so 2,000 uniform points miss it once in 30,000 times."""
    for seed in range(4):
        result = metaopt.minimize(
            fenced(outside), BOX, budget=2000, method=method, seed=seed, target=14
        )
        assert result.success


@pytest.mark.parametrize("outside", [np.inf, 1e10])
@pytest.mark.parametrize("method", ["learned", "cma-es", "ipop-cma-es"])
def test_a_search_stays_in_a_region_that_it_found(method, outside):
    assert metaopt.minimize(fenced(outside), BOX, budget=4000, method=method).fun < 1e-6


@pytest.mark.parametrize("value", [np.nan, 7.0])
@pytest.mark.parametrize("method", METHODS)
def test_points_are_uniform_while_no_value_gives_a_lead(method, value):
    objective = Recorder(lambda x: value)
    result = metaopt.minimize(objective, [(0, 1)] * 3, budget=2000, method=method)
    cells = np.histogramdd(np.array(objective.points), 4, [(0, 1)] * 3)[0]
    assert scipy.stats.chisquare(cells.ravel()).pvalue > 1e-4
    assert not result.success and result.status == (3 if value == 7 else 2)
    assert value != 7 or "no finite value but 7.0" in result.message


@pytest.mark.parametrize("method", METHODS)
def test_no_method_depends_on_the_units(method):
    """A power of four scales every value, and its square root, without rounding."""

    def points(scale):
        objective = Recorder(lambda x: scale * (ellipsoid(x) + 10 * np.sin(3 * x).sum()))
        metaopt.minimize(objective, BOX[:3], budget=2500, method=method)
        return np.array(objective.points)

    plain = points(1.0)
    for power in (-100, 100):
        assert np.array_equal(points(4.0**power), plain), power


@pytest.mark.parametrize("method", ["learned", "cma-es", "ipop-cma-es", "bipop-cma-es", "jde21"])
def test_a_tiny_ellipsoid_is_solved(method):
    result = metaopt.minimize(lambda x: 1e-12 * ellipsoid(x), BOX, budget=20_000, method=method)
    assert ellipsoid(result.x) < 1e-8


@pytest.mark.parametrize("reward", REWARDS)
def test_rewards_without_an_optimum_do_not_depend_on_the_units(reward):
    def rewards(scale):
        problem = metaopt.function_problem(lambda x: scale * (5 + sphere(x)), BOX[:2])
        envs = gymnasium.make_vec(
            "metaopt/Operator-v0", 1, problems=problem, budget=300, reward=reward
        )
        envs.reset(seed=0)
        return [envs.step(np.array([4]))[1][0] for _ in range(24)]

    assert rewards(4.0**-20) == rewards(1.0) == rewards(4.0**20)
    assert any(rewards(1.0))
