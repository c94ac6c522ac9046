"""Each statistic against a worked example or an independent library."""

import math

import numpy as np
import pytest
from report_data import made_up, seeds_of_a_recipe
from scipy import stats

import metaopt
from metaopt.reports import tables
from metaopt.reports.performance import cliques
from metaopt.results import statistics
from metaopt.results.aligned import AlignedResults
from metaopt.results.elo import duel_points, fit_ratings, rate
from metaopt.results.intervals import Sampling, bootstrap_intervals, t_interval
from metaopt.results.ranks import spans_of


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def sampling(functions, instances, runs=1):
    function, instance, _ = np.indices((functions, instances, runs)).reshape(3, -1)
    return Sampling.of(function, instance)


def test_measures_per_function():
    results = made_up({"a": [[[-9, -9, 0, 1]]]})
    results.runs["evaluations"] = 20, 40, 100, 100
    table = tables.function_table(AlignedResults.of(results))
    row = dict(zip(table.headings, table.rows[0], strict=True))
    assert row["score"] == pytest.approx((-8 - 8 + 0 + 1) / 4)
    assert (row["mean"], row["median"]) == pytest.approx((11 / 4, 0.5))
    assert row["std"] == pytest.approx(math.sqrt((2 * 2.75**2 + 1.75**2 + 7.25**2) / 3))
    assert (row["success"], row["ERT"]) == (0.5, 260 / 2)
    assert (
        tables.function_table(AlignedResults.of(made_up({"a": [[[0, 0]]]}))).rows[0][7] == math.inf
    )


def test_area_over_the_curve():
    # Heights 0, 0.2 and 1 hold for 2, 7 and 1 of the 10 evaluations.
    area = statistics.area_over_curve(np.array([[1e5, 1.0, 0.0]]), np.array([1, 3, 10]))
    assert area == pytest.approx([(7 * 0.2 + 1) / 10])


def test_holm_equals_statsmodels(rng):
    multitest = pytest.importorskip("statsmodels.stats.multitest")
    p_values = rng.random(30) ** 4
    assert statistics.holm(p_values) == pytest.approx(
        multitest.multipletests(p_values, 0.05, "holm")[1]
    )


def test_rank_tests_and_wins():
    low, high = np.arange(6.0), np.arange(6.0) + 10
    logs = {"a": [[low], [high], [low], [low - 20]], "b": [[high], [low], [low + 0.5], [low - 30]]}
    aligned = AlignedResults.of(made_up(logs, seeds_of_a_recipe("a")))
    win, loss, close, solved = statistics.rank_tests(aligned, "a", "b").values()
    assert win.p_value == loss.p_value == pytest.approx(2 / math.comb(12, 6))
    assert win.adjusted == pytest.approx(4 * win.p_value)
    assert [test.effect for test in (win, loss, close, solved)] == pytest.approx(
        [1, 0, 21 / 36, 0.5]
    )
    assert solved.p_value == 1
    assert tables.win_table(tables.run_rank_tests(aligned)).rows[0][2:5] == [
        1,
        2,
        1,
    ]


def test_friedman_and_nemenyi():
    scores = np.array([[1, 2, 3], [1, 2, 3], [1, 3, 2], [2, 1, 3]]) * 0.1
    test = statistics.friedman(scores)
    assert test.mean_ranks.tolist() == [1.25, 2, 2.75]
    # χ² = 12N/(k(k + 1)) Σ(R − 2)² = 4.5, which 27 of the 6³ arrangements reach.
    assert test.p_value == pytest.approx(27 / 216)
    # The studentised range's tabulated 5% point for three groups is 3.314.
    assert test.critical_difference == pytest.approx(3.314 / 2, abs=1e-3)
    assert statistics.friedman(np.zeros((4, 3))).p_value == 1
    assert cliques(np.array([1, 1.5, 2.2, 2.4, 5]), 1.0) == [(0, 1), (1, 3)]


@pytest.mark.parametrize("methods", [2, 5, 15, 100])
def test_the_nemenyi_quantile_equals_scipys(methods):
    expected = stats.studentized_range.ppf(0.95, methods, math.inf) / math.sqrt(2)
    assert statistics._nemenyi_quantile(methods) == pytest.approx(expected, rel=1e-8)


def test_best_baselines():
    aligned = AlignedResults.of(made_up({"a": [[[0]], [[-4]]], "b": [[[-2]], [[-1]]]}))
    single, virtual, *rest = tables.best_baseline_table(aligned).rows
    assert (single[1:], virtual[2], [row[1] for row in rest]) == (["a", -2], -3, ["b", "a"])


def test_the_t_interval_equals_scipys(rng):
    values = rng.normal(size=(2, 5, 3)) * [[[1]], [[4]]]
    one = t_interval(values[:1].reshape(1, -1), sampling(1, 5, 3))
    assert one[1:] == pytest.approx(stats.ttest_1samp(values[0].mean(1), 0).confidence_interval())
    runs = t_interval(values[:1, 0], sampling(1, 1, 3))
    assert runs[1:] == pytest.approx(stats.ttest_1samp(values[0, 0], 0).confidence_interval())
    # The mean of two strata is half of Welch's difference between one and the other's negative.
    welch = stats.ttest_ind(values[0].mean(1), -values[1].mean(1), equal_var=False)
    both = t_interval(values.reshape(1, -1), sampling(2, 5, 3))
    assert both[1:] == pytest.approx(np.divide(welch.confidence_interval(), 2))
    seeds = t_interval(np.outer([1, 2, 4], np.ones(6)), sampling(2, 3))
    assert seeds[1:] == pytest.approx(stats.ttest_1samp([1, 2, 4], 0).confidence_interval())


def test_the_bootstrap_equals_scipys(rng):
    strata = rng.exponential(size=(3, 200)) + np.array([[0], [50], [100]])
    reference = stats.bootstrap(
        strata, lambda *parts, axis: np.mean([part.mean(axis) for part in parts], axis=0),
        method="percentile", random_state=rng,
    )  # fmt: skip
    (ours,) = bootstrap_intervals([strata.reshape(1, -1)], sampling(3, 200))
    # Either end has a Monte Carlo error of about 0.07 standard errors.
    assert ours[1:] == pytest.approx(
        reference.confidence_interval, abs=reference.standard_error / 4
    )


@pytest.mark.parametrize(("seeds", "instances", "runs"), [(1, 2, 3), (1, 1, 1), (3, 5, 2)])
def test_intervals_cover_the_truth(rng, seeds, instances, runs):
    design, trials = sampling(4, instances, runs), 600
    samples = [
        (
            rng.normal(size=(seeds, 1, 1, 1)) * (seeds > 1)
            + rng.normal(size=(4, instances, 1))
            + rng.normal(size=(seeds, 4, instances, runs))
        ).reshape(seeds, -1)
        for _ in range(trials)
    ]
    for found in ([t_interval(s, design) for s in samples], bootstrap_intervals(samples, design)):
        misses = sum(not each.low <= 0 <= each.high for each in found)
        assert misses <= stats.binom.ppf(0.999, trials, 0.05)


def outcomes(results):
    return {finding.kind: finding.outcome for finding in metaopt.verdict(results)}


def test_hindsight_among_equals_gives_few_false_verdicts(rng):
    names = ["a", "a/random", *(f"a/constant-{k}" for k in range(8))]
    trials = [outcomes(made_up({n: rng.normal(size=(4, 3, 1)) for n in names})) for _ in range(300)]
    for kind in ("random", "constant"):
        wrong = sum(trial[kind] != "not distinguishable" for trial in trials)
        assert wrong <= stats.binom.ppf(0.999, len(trials), 0.05)


def test_the_agent_must_beat_every_constant():
    steady, noisy = np.array([[[1, 1.1, 0.9] * 2]]), np.array([[[-2, 2, 6] * 2]])
    logs = {"a": 0 * steady, "a/constant-steady": steady, "a/random": -steady}
    assert outcomes(made_up(logs)) == {"random": "worse", "constant": "better"}
    assert (
        outcomes(made_up(logs | {"a/constant-noisy": noisy}))["constant"] == "not distinguishable"
    )
    worse, better = map(str, metaopt.verdict(made_up(logs)))
    assert worse == "worse than random actions by 1.00 decades (95% interval 0.91 to 1.09)"
    assert better.startswith("better than the best constant action (steady) by 1.00 decades")


def test_one_lucky_training_seed_does_not_carry_a_recipe(rng):
    shifts = {"ppo-0": -3, "ppo-1": 0, "ppo-2": 0, "de": 0}
    logs = {name: shift + rng.normal(0, 0.1, (4, 5, 3)) for name, shift in shifts.items()}
    (finding,) = metaopt.verdict(made_up(logs, seeds_of_a_recipe("ppo-0", "ppo-1", "ppo-2")))
    assert (finding.method, finding.outcome) == ("ppo (3 seeds)", "not distinguishable")
    assert finding.gain == pytest.approx(1, abs=0.05)
    assert outcomes(made_up(logs, seeds_of_a_recipe("ppo-0"))) == {"baseline": "better"}


def test_one_run_gives_no_verdict():
    (finding,) = metaopt.verdict(made_up({"a": [[[-8]]], "b": [[[5]]]}))
    assert "one run gives no interval" in str(finding)


def test_duels():
    errors = np.array([[1.0, 2.0], [1e-9, 0.0], [3.0, 3.0 + 1e-12], [9e-9, 1.1e-8]])
    spent = np.array([[9, 5], [9, 5], [9, 5], [9, 9]])
    points = duel_points(spans_of(errors, True), spent, np.ones((4, 1), bool))
    assert points[:, 0, 1].tolist() == [1, 0, 0.5, 1]
    assert (points + points.swapaxes(1, 2) == 1).all()


def test_elo_ratings(rng):
    # With the extra draw the odds are 10 to 1, which is 400 points.
    assert fit_ratings(np.array([[0, 49.5], [4.5, 0]])) == pytest.approx([1200, 800])
    points = rng.integers(0, 30, (5, 5)) * (1 - np.eye(5))
    points[:, 0] = 0  # an unbeaten player
    online, scored = np.full(5, 1000.0), points + 0.5
    for _ in range(20_000):
        expected = 1 / (1 + 10 ** ((online - online[:, None]) / 400))
        online += 2 * (scored - (scored + scored.T) * expected).sum(axis=1)
    assert fit_ratings(points) == pytest.approx(online)


def test_elo_intervals_match_the_binomial(rng):
    wins = np.arange(400).reshape(1, 1, -1) < 300
    interval = rate(AlignedResults.of(made_up({"a": 0 * wins, "b": 2 * wins - 1})))
    shares = np.array(stats.binomtest(300, 400).proportion_ci(method="wilson"))
    expected = 1000 + 200 * np.log10(shares / (1 - shares))
    assert [interval.low[0], interval.high[0]] == pytest.approx(expected, abs=4)


def test_a_scores_interval_ends_at_the_lowest_possible_score():
    aligned = AlignedResults.of(made_up({"a": [[[-8.0], [-8.0], [2.0]]]}))
    _, mean, low, high, *_ = tables.score_table(aligned, ["a"]).rows[0]
    assert low == -8 < mean < high
