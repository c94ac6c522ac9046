"""The rules of the adaptive differential evolutions, beyond the suite that all optimizers pass."""

import itertools

import numpy as np
import pytest
from scipy import stats

import metaopt
from metaopt.kernels.compile import kernel
from metaopt.kernels.streams import new_streams
from metaopt.optimizers.adaptive import AdaptiveDE
from metaopt.optimizers.catalogue import OPTIMIZERS, optimizer_class
from metaopt.optimizers.nl_shade_lbc import biased_mean
from metaopt.optimizers.operators import draw_by_rank
from metaopt.optimizers.population import archive_start
from metaopt.solvers.lookup import find_method
from metaopt.solvers.method import Run

ADAPTIVE = [name for name in OPTIMIZERS if issubclass(optimizer_class(name), AdaptiveDE)]
ROW = np.array([0])


def bbob(function, dim=10):
    return metaopt.problem("bbob", function=function, instance=1, dim=dim)


def started(name, problem, budget):
    engine, optimizer = find_method(name).allocate(1, problem.dim, budget)
    engine.load(0, problem, 0)
    engine.start(optimizer, ROW)
    return engine, optimizer


@pytest.mark.parametrize("name", ["l-srtde", "jde21"])
@pytest.mark.parametrize("dim", [1, 4])
@pytest.mark.parametrize("step", [1e-12, 0.5], ids=["smooth", "stepped"])
def test_asking_for_several_trials_gives_the_points_of_asking_for_one(name, dim, step):
    def run(most):
        points, asks = [], []

        class Counted(optimizer_class(name)):
            lookahead = most

            def ask(self, rows):
                super().ask(rows)
                asks.append(self.board.asked[0])

        def fun(x):
            points.append(x.tolist())
            return float(np.sum(x**2 - np.cos(9 * x)) // step)

        find_method(Counted).run([Run(metaopt.function_problem(fun, [(-2, 3)] * dim), 0)], 8000)
        return points, np.mean(asks)

    one_by_one, _ = run(1)
    together, mean_ask = run(optimizer_class(name).lookahead)
    assert together == one_by_one
    assert mean_ask > 2


@pytest.mark.parametrize("name", ADAPTIVE)
def test_a_reused_slot_keeps_nothing_of_its_last_run(name):
    engine, optimizer = started(name, bbob(7), 6_000)
    engine.advance(optimizer, ROW, 4_321)
    engine.load(0, bbob(15, dim=3), 0)
    engine.start(optimizer, ROW)
    engine.advance(optimizer, ROW, 6_000)
    fresh = find_method(name).run([Run(bbob(15, dim=3), 0)], 6_000)
    assert engine.ledger.curves.tolist() == fresh.ledger.curves.tolist()
    assert engine.board.streams["counter"] == fresh.board.streams["counter"]


@pytest.mark.parametrize(
    ("name", "first", "halfway"),
    [
        ("jade", 100, 100),
        ("shade", 100, 100),
        ("l-shade", 180, 92),
        ("jso", 182, 93),
        ("nl-shade-rsp", 300, 91),
        ("nl-shade-lbc", 230, 70),
        ("l-srtde", 200, 102),
        ("madde", 200, 102),
        ("jde21", 170, 50),
    ],
)
def test_the_population_follows_the_authors_schedule(name, first, halfway):
    engine, optimizer = started(name, bbob(24), 200_000)
    census = optimizer.population.census[0]
    assert census["size"] == first
    engine.advance(optimizer, ROW, 100_200 if name == "jde21" else 100_000)  # halves between cycles
    assert census["size"] == halfway


def test_madde_in_100_dimensions_does_not_spend_a_small_budget_on_its_start():
    engine, _ = started("madde", bbob(1, dim=100), 5_000)
    assert engine.used[0] == 500
    assert engine.board.points.nbytes < 1e6


@pytest.mark.parametrize("name", ["jade", "shade", "jso", "nl-shade-rsp", "nl-shade-lbc", "madde"])
def test_the_archive_takes_the_beaten_parents(name):
    engine, optimizer = started(name, bbob(15), 10**6)
    population = optimizer.population
    size = population.census["size"][0]
    parents, values = population.members[0, :size].copy(), population.values[0, :size].copy()
    engine.advance(optimizer, ROW, 0)
    beaten = parents[engine.board.values[0, :size] < values]
    archive = population.members[0, archive_start(population) :][: population.census["archived"][0]]
    assert len(beaten) > 10
    assert archive.tolist() == beaten.tolist()


@pytest.mark.parametrize(
    ("name", "replaces", "archives"),
    [("shade", True, False), ("nl-shade-rsp", True, True), ("madde", False, False)],
)
def test_what_a_tie_does(name, replaces, archives):
    calls = itertools.count()  # one lower value, since a level start is drawn again
    problem = metaopt.function_problem(lambda x: min(next(calls), 1), [(0, 1)] * 5)
    engine, optimizer = started(name, problem, 10**6)
    before = optimizer.population.members[0, 1].copy()
    engine.advance(optimizer, ROW, 0)
    assert (optimizer.population.members[0, 1] != before).any() == replaces
    assert (optimizer.population.census["archived"][0] > 0) == archives


def test_jde21s_big_trial_replaces_the_nearest_member():
    engine, optimizer = started("jde21", bbob(15), 10**6)
    members, elsewhere = optimizer.population.members[0], 0
    for _ in range(10):
        expected, first = members.copy(), max(optimizer.state["trials"][0], 0)
        optimizer.ask(ROW)
        trials = engine.board.points[0, : engine.board.asked[0]]
        for k, trial in enumerate(trials):
            nearest = np.linalg.norm(expected[10:170] - trial, axis=1).argmin()
            expected[10 + nearest] = trial
            elsewhere += nearest != first + k
        engine.board.values[0] = 0.0  # below every value of this problem, so every trial wins
        optimizer.tell(ROW)
        assert members.tolist() == expected.tolist()
    assert elsewhere > 10


def test_jde21_restarts_a_collapsed_population_and_keeps_its_best():
    _, optimizer = started("jde21", bbob(15), 10**6)
    values = optimizer.population.values[0]
    values[50:91] = 0.0  # 41 of 160 is just over a quarter
    best = optimizer.population.members[0, 50].tolist()
    optimizer.ask(ROW)
    assert np.isinf(values[10:170]).all()
    assert (values[0], optimizer.population.members[0, 0].tolist()) == (0.0, best)


def test_ranks_are_drawn_with_exponential_weights():
    @kernel
    def draw(streams, order, out):
        for k in range(len(out)):
            out[k] = draw_by_rank(streams[0], order, len(order), 3.0, 7)

    drawn = np.zeros(50_000, np.int64)
    draw(new_streams(1), np.arange(10)[::-1].copy(), drawn)
    counts, weights = np.bincount(drawn)[::-1], np.exp(-3 * np.arange(10) / 10)
    assert counts[2] == 0  # member 7 is taken
    counts, weights = np.delete(counts, 2), np.delete(weights, 2)
    assert stats.chisquare(counts, len(drawn) * weights / weights.sum()).pvalue > 0.001


@pytest.mark.parametrize("exponent", [1.0, 1.5, 3.5])
def test_lbcs_mean_is_the_generalised_lehmer_mean(exponent):
    samples, gains = np.array([0.2, 0.9, 0.0, 0.5]), np.array([3.0, 1.0, 0.0, 2.0])
    s, w = samples[gains > 0], gains[gains > 0]
    expected = (w @ s**exponent) / (w @ s ** (exponent - 1.5))
    assert biased_mean(samples, gains, 4, exponent) == pytest.approx(expected, rel=1e-12)
    assert (biased_mean(samples, gains + 1, 4, exponent) == 0) == (exponent < 1.5)
