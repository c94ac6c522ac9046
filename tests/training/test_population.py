"""Search spaces, PBT's rules and PB2's model, without any training."""

import runpy
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, stats

from metaopt.agents.ppo import PPOSettings
from metaopt.training.tuning import TuningSettings
from metaopt.training.tuning.pb2 import Bandit, GaussianProcess
from metaopt.training.tuning.population import AgentPopulation
from metaopt.training.tuning.record import is_checkpoint_round
from metaopt.training.tuning.space import SearchSpace, read_ranges
from metaopt.training.tuning.tuner import duel_fitness
from metaopt.workers.local import one_thread


def space_of(text, repair=None):
    return SearchSpace(read_ranges(text, PPOSettings), PPOSettings(), repair)


def ranked_population(method="pbt", repair=None, **settings):
    """After 100 steps, in which member k has reached the fitness k."""
    space = space_of("clip=linear:0.1:0.5", repair)
    population = AgentPopulation(method, TuningSettings(**settings), space)
    population.start(np.random.default_rng(0))
    for k in range(len(population.members)):
        population.report(k, 100, k)
    return population


def test_draws_are_uniform_on_their_scales():
    space = space_of(
        "clip=linear:1:3 entropy=log:1e-4:1 epochs=integer:1:3 shuffle=list:true,false"
    )
    rng = np.random.default_rng(0)
    clips, entropies, epochs, shuffles = zip(
        *(space.draw(rng).values() for _ in range(2_000)), strict=True
    )
    assert stats.kstest(clips, stats.uniform(1, 2).cdf).pvalue > 1e-3
    assert stats.kstest(entropies, stats.loguniform(1e-4, 1).cdf).pvalue > 1e-3
    for values, expected in ((epochs, {1, 2, 3}), (shuffles, {True, False})):
        assert set(values) == expected
        assert stats.chisquare(list(Counter(values).values())).pvalue > 1e-3


@pytest.mark.parametrize(
    ("text", "value", "moves"),
    [
        ("clip=linear:0.1:0.5", 0.5, {0.4, 0.5}),  # it stops at the range's ends
        ("gae_lambda=linear:0.9:1", 1.0, {0.9, 1.0}),
        ("entropy=linear:0:0.5", 0.0, {0.0, (1.2 - 1) * 0.5}),
        ("epochs=integer:1:20", 1, {1, 2}),
        ("epochs=integer:1:20", 2, {1, 3}),
        ("epochs=log:2:20", 2, {2, 3}),
        ("epochs=linear:4:10", 9, {7, 10}),
        ("entropy=integer:0:20", 0, {0, 1}),
        ("epochs=integer:1:20", 9, {7, 11}),
        ("epochs=list:2,5,3", 5, {2, 3}),
        ("epochs=list:2,5,3", 3, {5, 3}),
        ("epochs=list:2,5,3", 4, {2, 5, 3}),
    ],
)
def test_pbt_perturbs_as_published(text, value, moves):
    space, rng, name = space_of(text), np.random.default_rng(0), text.partition("=")[0]
    assert {space.perturb({name: value}, 0, rng)[name] for _ in range(60)} == moves


def test_pbt_draws_afresh_as_often_as_asked():
    space, rng = space_of("clip=linear:0.1:0.5"), np.random.default_rng(0)
    fresh = sum(space.perturb({"clip": 10}, 0.25, rng)["clip"] < 0.5 for _ in range(1_000))
    assert stats.binomtest(fresh, 1_000, 0.25).pvalue > 1e-3


@pytest.mark.parametrize(
    ("settings", "replaced", "top"),
    [
        ({"members": 4}, [0], [3]),
        ({"members": 5}, [0, 1], [3, 4]),
        ({"members": 3, "quantile": 0.5}, [0], [2]),
        ({"members": 30, "quantile": 0.1}, [0, 1, 2], [27, 28, 29]),
        ({"members": 9, "quantile": 0.2, "fitness": "duels"}, [0], [7, 8]),
        ({"members": 4, "quantile": 0.2, "fitness": "duels"}, [], []),
        ({"quantile": 0}, [], []),
        ({"burn_in": 101}, [], []),
        ({"cooldown": 2}, [], []),
        ({"method": "random"}, [], []),
    ],
)
def test_the_worst_take_over_from_the_best(settings, replaced, top):
    population = ranked_population(**settings)
    donors = population.review(1, {}, np.random.default_rng(1))
    assert list(donors) == replaced
    for number, donor in donors.items():
        own, theirs = population.members[number], population.members[donor]
        assert donor in top
        assert (own.fitness, own.schedule[:-1]) == (donor, theirs.schedule)
        assert own.schedule[-1]["steps"] == 100
        assert own.values != theirs.values


def test_repair_has_the_last_word():
    population = ranked_population(repair=lambda values: values | {"clip": values["epochs"] / 8})
    population.review(1, {}, np.random.default_rng(0))
    assert [member.values for member in population.members] == [{"clip": 1.25}] * 4


def test_pb2_copies_the_values_of_a_donor_without_a_gain():
    population = ranked_population("pb2")
    population.review(1, {}, np.random.default_rng(0))
    assert population.members[0].values == population.members[3].values


def test_the_gaussian_process_equals_its_textbook_form():
    rng, parameters = np.random.default_rng(0), np.array([1.3, 0.7, 0.2, 0.05])
    points, targets, new = rng.random((12, 3)), rng.normal(size=12), rng.random(3)
    process = GaussianProcess(points, targets, parameters)

    def k(a, b):
        return 1.3 * np.exp(-np.sum((a - b)[1:] ** 2) / 0.7) * 0.8 ** (abs(a[0] - b[0]) / 2)

    matrix = np.array([[k(a, b) for a in points] for b in points]) + 0.05 * np.eye(12)
    cross = np.array([k(new, each) for each in points])
    assert process.log_likelihood() == pytest.approx(
        stats.multivariate_normal(cov=matrix).logpdf(targets)
    )
    assert process.mean(new)[0] == pytest.approx(cross @ np.linalg.solve(matrix, targets))
    assert process.variance(new)[0] == pytest.approx(1.3 - cross @ np.linalg.solve(matrix, cross))
    for moment in (process.mean, process.variance):
        slope = optimize.approx_fprime(new, lambda x, moment=moment: moment(x)[0])
        np.testing.assert_allclose(moment(new)[1], slope[1:], atol=1e-5)
    slope = optimize.approx_fprime(
        np.log(parameters), lambda x: GaussianProcess(points, targets, np.exp(x)).log_likelihood()
    )
    np.testing.assert_allclose(process.log_likelihood_gradient(), slope, atol=1e-4)


@pytest.mark.parametrize("count", [60, 230])
@one_thread()
def test_pb2_finds_the_best_value_through_noise(count):
    rng = np.random.default_rng(0)
    shares = rng.random(count)
    gains = -((shares - 0.3) ** 2) + 0.02 * rng.normal(size=count)
    bandit = Bandit(np.column_stack([np.arange(count), rng.random(count), shares, gains]))
    assert bandit.choose(count - 1, rng).item() == pytest.approx(0.3, abs=0.1)


def test_pb2_spreads_the_choices_of_one_round():
    rng = np.random.default_rng(0)
    bandit = Bandit([[1, 0, 0.45, 0.45, 1], [1, 0, 0.5, 0.5, 2], [1, 0, 0.55, 0.55, 1]])
    assert np.abs(bandit.choose(1, rng) - bandit.choose(1, rng)).max() > 1e-3


def test_pbt_and_pb2_follow_a_drifting_setting():
    skills = runpy.run_path(Path(__file__).parents[2] / "benchmarks/drift.py")["measure"]()
    for method in ("pbt", "pb2"):
        assert stats.wilcoxon(skills[method], skills["random"]).pvalue < 0.05
        assert skills[method].mean() > skills["random"].mean()


@pytest.mark.parametrize(("are_errors", "costs"), [(True, [1, 2]), (False, [-500, -100])])
def test_duels_pay_wins_and_draws_into_a_smoothed_fitness(are_errors, costs):
    outcomes = np.zeros((2, 1_000, 3))
    outcomes[:, :, 0], outcomes[:, :, 2] = np.array(costs)[:, None], are_errors
    fitness = duel_fitness(np.array([0, 1_000]), outcomes, np.random.default_rng(0))
    # Each meets itself half of the time, and draws.
    np.testing.assert_allclose(fitness, [0.8 * 750, 200 + 0.8 * 250], atol=20)


def test_checkpoints_grow_rarer():
    assert list(filter(is_checkpoint_round, range(40))) == [0, 2, 6, 10, 18, 26, 34]
