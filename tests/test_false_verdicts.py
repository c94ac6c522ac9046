"""Every path to a verdict: on equal methods, on differences within rounding, and on real ones."""

from dataclasses import replace

import numpy as np
import pytest
from report_data import made_up, without_optimum
from scipy import stats

import metaopt
from metaopt.evaluation.elo import rate
from metaopt.evaluation.statistics import friedman, function_standings
from metaopt.evaluation.study import Study
from metaopt.reports import function_tables
from metaopt.reports.overall_tables import verdict_table

NAMES = ["a", "b", "a/random", "a/constant-1", "a/constant-2"]


def with_optimum(errors):
    return made_up({name: np.log10(each) for name, each in errors.items()})


def is_apart(ratings):
    return ratings.low[:2].max() > ratings.high[:2].min()


def differences(make, figures):
    """Whether each path tells methods apart. `figures` are by name, function, instance and seed."""
    pair = Study.of(make(dict(zip("ab", figures, strict=False))))
    (tests,) = function_tables.run_rank_tests(pair).values()
    found = {
        "leader": metaopt.verdict(pair)[0].outcome != "not distinguishable",
        "wins": any(test.outcome != "tie" for test in tests.values()),
        "Friedman": friedman(function_standings(pair, ["a", "b"])).p_value < 0.05,
        "league": is_apart(rate(pair)),
    }
    results = make(dict(zip(NAMES, figures, strict=True)))
    results.exposure[:] = 1 + (results.runs["function"] == 1)
    rows = verdict_table(Study.of(results)).rows
    paths = {"random": 0, "constants": 1, "baselines": 2, "by label": -3}
    return found | {path: rows[k][6] != "not distinguishable" for path, k in paths.items()}


@pytest.mark.parametrize("make", [with_optimum, without_optimum])
@pytest.mark.parametrize("design", [(1, 1, 2), (3, 1, 2), (4, 2, 3)])
def test_equal_methods_are_rarely_told_apart(make, design):
    """Runs end in one of two local optima, or near one."""
    rng, trials, shape = np.random.default_rng(0), 100, (len(NAMES), *design)
    draws = (rng.choice([1e-3, 1], shape) * rng.uniform(1, 1.1, shape) for _ in range(trials))
    found = [differences(make, figures) for figures in draws]
    counts = {path: sum(each[path] for each in found) for path in found[0]}
    assert max(counts.values()) <= stats.binom.ppf(0.99, trials, 0.05), counts


@pytest.mark.parametrize("make", [with_optimum, without_optimum])
def test_a_real_difference_is_found_on_every_path(make):
    figures = np.random.default_rng(0).lognormal(size=(len(NAMES), 8, 2, 5))
    figures[0] /= 20
    assert all(differences(make, figures).values())


@pytest.mark.parametrize("runs", range(1, 25))
def test_no_tally_of_duels_between_equals_parts_ratings_too_often(runs):
    def parted(wins):
        won = np.arange(runs).reshape(1, 1, -1) < wins
        return is_apart(rate(Study.of(made_up({"a": 0 * won, "b": 2 * won - 1}))))

    fewest = next((wins for wins in range(runs // 2, runs + 1) if parted(wins)), runs + 1)
    assert 2 * stats.binom.sf(fewest - 1, runs, 0.5) <= 0.05
    assert (fewest <= runs) == (runs >= 6)


@pytest.mark.parametrize("make", [with_optimum, without_optimum])
@pytest.mark.parametrize(("runs", "outcome"), [(2, False), (3, False), (4, True), (5, True)])
def test_tied_runs_need_as_many_as_an_exact_test_does(make, runs, outcome):
    found = differences(
        make, np.ones((len(NAMES), 1, 1, runs)) + (np.arange(5) > 0)[:, None, None, None]
    )
    assert [found[path] for path in ("leader", "wins", "random", "baselines")] == [outcome] * 4


def test_a_withheld_verdict_says_why():
    (finding,) = metaopt.verdict(made_up({"a": [[[-8] * 3]], "b": [[[0] * 3]]}))
    assert (finding.gain, finding.low) == (8, 0) and "too few runs differ" in str(finding)


@pytest.mark.parametrize(
    ("make", "ours", "theirs"),
    [
        (with_optimum, 0.99495906, 0.995),
        (with_optimum, 100, 100.4),
        (with_optimum, 1e-12, 9e-9),
        (without_optimum, 0.99495906, 0.995),
        (without_optimum, -28.42253189012346, -28.42253189012331),
    ],
)
def test_rounding_decides_nothing_however_many_runs(make, ours, theirs):
    figures = np.full((len(NAMES), 8, 2, 15), float(theirs))
    figures[0] = ours
    assert not any(differences(make, figures).values())


@pytest.mark.parametrize(("ours", "theirs"), [(5, 5.0001), (1e6, 1e6 + 1), (0.995, 0.996)])
def test_round_values_can_differ(ours, theirs):
    results = without_optimum({"a": [[[ours] * 6]], "b": [[[theirs] * 6]]})
    assert [(each.outcome, each.gain) for each in metaopt.verdict(results)] == [("better", 0.5)]


def test_a_share_is_vargha_and_delaneys_whoever_else_ran():
    a, b, c = np.random.default_rng(0).integers(9, size=(3, 1, 1, 20)) + 0.0
    expected = stats.mannwhitneyu(b.ravel(), a.ravel()).statistic / 400 - 0.5
    for others in ({}, {"c": c - 99}):
        finding = metaopt.verdict(without_optimum({"a": a, "a/random": b} | others))[0]
        assert (finding.gain, finding.unit) == (pytest.approx(expected), "share")


def test_the_leader_of_many_equals_rarely_wins():
    rng, trials, wins = np.random.default_rng(0), 100, 0
    for _ in range(trials):
        study = Study.of(made_up({name: rng.normal(size=(1, 1, 8)) for name in "abcdefgh"}))
        tests = function_tables.run_rank_tests(study).values()
        wins += sum(test.outcome == "win" for each in tests for test in each.values())
    assert wins / (7 * trials) <= 0.05


def test_errors_below_the_target_are_printed_as_zero():
    study = Study.of(made_up({"a": [[[-9, -12]], [[-9, -7]]]}))
    cells = [row[1] for row in function_tables.error_table(study, {}).rows]
    assert cells == ["0.00e+00 ± 0.0e+00", "5.00e-08 ± 7.1e-08"]
    assert function_tables.function_table(study).rows[0][3:6] == [0, 0, 0]


def test_notes_reach_the_summary_and_the_page(tmp_path, monkeypatch):
    monkeypatch.setattr("metaopt.reports.writer.draw_figures", lambda study: ())
    results = replace(made_up({"a": [[[0]]]}), notes=("a is unusual.",))
    metaopt.report(results, tmp_path)
    assert "a is unusual." in metaopt.summary(tmp_path)
    assert "a is unusual." in (tmp_path / "report.html").read_text(encoding="utf-8")
