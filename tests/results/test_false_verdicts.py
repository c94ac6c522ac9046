"""Every path to a verdict: on equal methods, on differences within rounding, and on real ones."""

import json
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from report_data import made_up, without_optimum
from scipy import stats

import metaopt
from metaopt.reports import tables
from metaopt.results.aligned import AlignedResults
from metaopt.results.elo import rate
from metaopt.results.logs.iohprofiler import write_iohprofiler

NAMES = ["a", "b", "a/random", "a/constant-1", "a/constant-2"]
PATHS = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/verdict_rates.py"))


def with_optimum(errors):
    return made_up({name: np.log10(each) for name, each in errors.items()})


def differences(make, figures):
    """Whether each path tells methods apart. `figures` are by name, function, instance and seed."""
    found = PATHS["among_baselines"](make(dict(zip("ab", figures, strict=False))))
    return found | PATHS["against_controls"](make(dict(zip(NAMES, figures, strict=True))))


def recipe_differences(make, figures):
    return PATHS["of_a_recipe"](make(dict(zip("abcdefgh", figures, strict=False))))


def assert_rare(found):
    counts = {path: sum(each[path] for each in found) for path in found[0]}
    assert max(counts.values()) <= stats.binom.ppf(0.99, len(found), 0.05), counts


@pytest.mark.parametrize("make", [with_optimum, without_optimum])
@pytest.mark.parametrize("design", [(1, 1, 2), (3, 1, 1), (2, 2, 3)])
def test_equal_methods_are_rarely_told_apart(make, design):
    """Runs end in one of two local optima, or near one."""
    rng, trials, shape = np.random.default_rng(0), 100, (len(NAMES), *design)
    draws = (rng.choice([1e-3, 1], shape) * rng.uniform(1, 1.1, shape) for _ in range(trials))
    assert_rare([differences(make, figures) for figures in draws])


@pytest.mark.parametrize("make", [with_optimum, without_optimum])
@pytest.mark.parametrize(("members", "spread"), [(5, None), (2, 2), (7, 10)])
def test_a_recipe_like_its_rival_is_rarely_told_apart(make, members, spread):
    rng = np.random.default_rng(0)
    logs = rng.normal(size=(100, members + 1, 1, 1, 5))
    if spread is None:  # the seeds act alike
        logs[:, :-1] = logs[:, :1]
    else:
        logs[:, :-1] += rng.normal(0, spread, (100, members, 1, 1, 1))
    assert_rare([recipe_differences(make, figures) for figures in 10 ** (logs / 10)])


@pytest.mark.parametrize("make", [with_optimum, without_optimum])
def test_a_real_difference_is_found_on_every_path(make):
    figures = np.random.default_rng(0).lognormal(size=(len(NAMES), 8, 2, 5))
    figures[0] /= 20
    assert all(differences(make, figures).values())
    figures[1:3] /= 20
    assert all(recipe_differences(make, figures[:4]).values())


@pytest.mark.parametrize("runs", [*range(1, 13), 17, 24])
def test_no_tally_of_duels_between_equals_parts_ratings_too_often(runs):
    def parted(wins):
        won = np.arange(runs).reshape(1, 1, -1) < wins
        ratings = rate(AlignedResults.of(made_up({"a": 0 * won, "b": 2 * won - 1})))
        return ratings.low.max() > ratings.high.min()

    fewest = next((wins for wins in range(runs // 2, runs + 1) if parted(wins)), runs + 1)
    assert 2 * stats.binom.sf(fewest - 1, runs, 0.5) <= 0.05
    assert (fewest <= runs) == (runs >= 6)


@pytest.mark.parametrize("make", [with_optimum, without_optimum])
@pytest.mark.parametrize(("runs", "outcome"), [(2, False), (3, False), (4, True), (5, True)])
def test_tied_runs_need_as_many_as_an_exact_test_does(make, runs, outcome):
    found = differences(
        make, np.ones((len(NAMES), 1, 1, runs)) + (np.arange(5) > 0)[:, None, None, None]
    )
    assert [found[path] for path in ("verdict", "wins", "random", "baselines")] == [outcome] * 4


def test_de_does_not_beat_itself_without_an_optimum():
    pool = metaopt.compare("de", "applied:f2,4,7", 1_000, runs=300, workers=1, progress=False)
    pool.runs["method"] = np.where(pool.runs["seed"] % 2, "a", "b")
    pairs = (pool.take(np.flatnonzero(pool.runs["seed"] // 2 == k)) for k in range(150))
    findings = [metaopt.verdict(metaopt.load_results(pair))[0] for pair in pairs]
    assert sum(each.outcome == "better" for each in findings) <= 7


def test_a_withheld_verdict_says_why():
    (finding,) = metaopt.verdict(made_up({"a": [[[-8] * 3]], "b": [[[-0.5, 0, 0.5]]]}))
    assert (finding.gain, finding.low) == (8, 0) and "too few runs differ" in str(finding)


@pytest.mark.parametrize("make", [with_optimum, without_optimum])
def test_tied_runs_give_no_certainty(make):
    few, many = (
        metaopt.verdict(make({"a": [[[1.0] * runs]], "b": [[[10.0] * runs]]}))[0]
        for runs in (5, 50)
    )
    assert 0 < few.low < many.low < many.gain == few.gain


def test_two_runs_without_an_optimum_export_their_values_and_part_no_bands(tmp_path):
    problem = metaopt.function_problem(lambda x: 7 + x @ x, [(-1, 2)] * 2)
    results = metaopt.compare(["de", "pso"], problem, 60, runs=2, progress=False)
    write_iohprofiler(results, tmp_path)
    indices = [json.loads(path.read_text()) for path in sorted(tmp_path.glob("*/*.json"))]
    finals = [run["best"]["y"] for each in indices for run in each["scenarios"][0]["runs"]]
    assert finals == results.runs["best"].tolist()
    metaopt.plots.plot_descent(ax := Figure().add_subplot(), results)
    np.testing.assert_equal(*(band.get_paths()[0].vertices for band in ax.collections))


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
    rng, found = np.random.default_rng(0), []
    for _ in range(100):
        aligned = AlignedResults.of(
            made_up({name: rng.normal(size=(1, 1, 8)) for name in "abcdefgh"})
        )
        tests = tables.run_rank_tests(aligned)
        found.append({"win": tests.popitem()[1].popitem()[1].outcome == "win"})
    assert_rare(found)


def test_errors_below_the_target_are_printed_as_zero():
    aligned = AlignedResults.of(made_up({"a": [[[-9, -12]], [[-9, -7]]]}))
    cells = [row[1] for row in tables.error_table(aligned, {}).rows]
    assert cells == ["0.00e+00 ± 0.0e+00", "5.00e-08 ± 7.1e-08"]
    assert tables.function_table(aligned).rows[0][3:6] == [0, 0, 0]


def test_notes_reach_the_summary_and_the_page(tmp_path, monkeypatch):
    monkeypatch.setattr("metaopt.reports.figures.draw_figures", lambda aligned: ())
    results = replace(made_up({"a": [[[0]]]}), notes=("a is unusual.",))
    metaopt.report(results, tmp_path)
    assert "a is unusual." in metaopt.summary(tmp_path)
    assert "a is unusual." in (tmp_path / "report.html").read_text(encoding="utf-8")
