"""Methods with different budgets or instances, and the measures of COCO and CEC."""

from dataclasses import replace

import numpy as np
import pytest
from report_data import made_up

import metaopt
from metaopt.reports.tables import all_tables
from metaopt.results.aligned import AlignedResults
from metaopt.results.competitions import cec2021_scores, cec2022_scores
from metaopt.results.merging import renamed
from metaopt.results.runtimes import Runtimes, restart_shares

SET = "bbob:f1,8,15:i1-4:d2"


def run(method, budget, problems=SET, **more):
    return metaopt.compare([method], problems, budget, progress=False, **more)


def tables(*parts):
    found = all_tables(AlignedResults.of(metaopt.load_results(*parts)))
    return {t.name: [dict(zip(t.headings, row, strict=True)) for row in t.rows] for t in found}


@pytest.mark.parametrize("through", [None, "coco"])
def test_a_longer_run_is_judged_as_a_shorter_one_would_have_been(through, tmp_path):
    """de plans for no budget, so its first 400 evaluations are those of a run of 400."""
    longer, rival = run("de", 2_000), run("pso", 400)
    given = metaopt.export(through, longer, tmp_path / "out") if through else longer
    mixed, equal = tables(given, rival), tables(run("de", 400), rival)
    for name in "verdict", "errors", "rank-tests":
        assert mixed[name] == equal[name]
    assert [row["ERT"] for row in mixed["functions"] if row["method"] == "de"] == [
        row["1e-8"] for row in tables(longer)["ert"]
    ]
    assert [row for row in mixed["ert"] if row["method"] == "de"] == tables(longer)["ert"]
    shares = {row["method"]: row for row in mixed["shares"]}
    assert np.isnan(shares["pso"]["1,000 D"])
    assert shares["de"]["1,000 D"] == pytest.approx(np.mean(longer.hits > 0))
    assert "The budgets differ" in metaopt.summary(metaopt.load_results(given, rival))


@pytest.mark.parametrize("through", [None, "coco", "iohprofiler"])
@pytest.mark.parametrize("problems", [SET, "bbob-noisy:f101,107:i1-4:d2"])
def test_a_cut_between_two_marks_favours_neither(through, problems, tmp_path):
    longer, shorter = run("de", 20_000, problems), run("de", 1_150, problems)
    shorter = renamed(shorter, {"de": "same"})
    given = metaopt.export(through, longer, tmp_path / "out") if through else longer
    (finding,) = metaopt.verdict(merged := metaopt.load_results(given, shorter))
    assert finding.gain == 0 and "last of COCO's targets" in metaopt.summary(merged)
    share = np.mean(shorter.hits > 0)
    assert tables(merged)["scores"][0]["score"] == pytest.approx(2.2 - 10.2 * share)
    with pytest.warns(UserWarning, match="own budget"):
        merged.scores()


def test_without_an_optimum_only_an_exact_cut_is_made():
    own = metaopt.function_problem(lambda x: 7 + x @ x, [(-1, 2)] * 2)
    longer = run("de", 1_000, own)
    same, off = (renamed(run("de", budget, own), {"de": "same"}) for budget in (300, 305))
    assert metaopt.verdict([longer, same])[0].gain == 0
    with pytest.raises(metaopt.InputError, match="where de stood there after 305"):
        metaopt.verdict([longer, off])


def test_a_csv_with_a_larger_budget_enters_only_what_stays_valid(tmp_path):
    (theirs := run("cma-es", 2_000)).save(tmp_path)
    found = tables(tmp_path / "runs.csv", run("de", 400), run("pso", 400))
    assert {row["method"] for row in found["scores"]} == {"de", "pso"}
    ours = next(row for row in found["ert"] if row["method"] == "cma-es")
    assert ours["1e-8"] == theirs.runs["evaluations"][:12].mean() and np.isnan(ours["1e-3"])


def test_each_dimension_may_have_its_budget():
    parts = [run(m, 100 * d, f"bbob:f8:d{d}") for m in ("de", "pso") for d in (2, 5)]
    summary = metaopt.summary(merged := metaopt.load_results(parts))
    assert "200 to 500 evaluations" in summary and "budgets differ" not in summary
    areas = [row["AOCC"] for row in tables(merged)["functions"] if row["method"] == "de"]
    alone = [tables(part)["functions"][0]["AOCC"] for part in parts[:2]]
    assert areas == pytest.approx(alone, abs=0.002)


def test_a_method_that_solved_everything_sets_no_budget(tmp_path):
    quick = metaopt.export("coco", run("bfgs", 400, "bbob:f1:d2"), tmp_path / "out")
    next(quick.glob("*/metaopt-record.txt")).unlink()  # so its budget seems to be its longest run
    assert "400 evaluations each" in metaopt.summary([quick, run("de", 400, "bbob:f1:d2")])


def on_other_instances(ours, theirs):
    first, second = made_up({"a": ours}), made_up({"b": theirs})
    second.runs["instance"] += 100
    return metaopt.load_results(first, second)


def test_runs_on_other_instances_keep_the_level_of_the_verdict():
    """Three runs on one instance are nearly one, which a test that counted them would miss."""
    rng, false = np.random.default_rng(0), 0
    for _ in range(200):
        ours = rng.normal(size=(4, 5, 1)) + rng.normal(0, 0.05, (4, 5, 3))
        results = on_other_instances(ours, rng.normal(size=(4, 15, 1)))
        false += metaopt.verdict(results)[0].outcome != "not distinguishable"
    assert false <= 10
    results = on_other_instances(ours - 2, rng.normal(size=(4, 15, 1)))
    assert metaopt.verdict(results)[0].outcome == "better"
    assert "unpaired" in metaopt.summary(results)


def test_noisy_runs_meet_cocos_by_their_best_samples(tmp_path):
    ours = run("de", 300, "bbob-noisy:f107:i1-3:d2")
    copy = metaopt.export("coco", ours, tmp_path / "out")
    next(copy.glob("*/metaopt-record.txt")).unlink()
    theirs = metaopt.load_results(copy)
    theirs.runs["method"] = "it"
    assert (ours.runs["error"] > ours.best_sample).any()
    scores = [row["score"] for row in tables(ours, theirs)["scores"]]
    assert scores[0] == scores[1] and "best point" in metaopt.summary([ours, theirs])


def test_simulated_restarts_have_the_expected_running_time_as_their_mean():
    hits = np.array([30, np.inf, 70, np.inf, np.inf])[:, None].repeat(51, axis=1)
    runs = Runtimes(hits, np.array([100, 100, 70, 20, 60]), 2, 100)
    assert runs.expected()[0] == (30 + 100 + 70 + 20 + 60) / 2
    assert runs.simulated(51, np.inf).mean() == pytest.approx(140, rel=0.05)


def test_up_to_the_budget_restarts_change_nothing():
    aligned = AlignedResults.of(results := run("de", 400))
    within, beyond = restart_shares(aligned, "de", np.array([200, 2e6]))
    assert within == pytest.approx(np.mean(results.hits > 0))
    assert beyond == pytest.approx((results.hits > 0).reshape(3, -1, 51).any(axis=1).mean())


def test_the_example_in_cec2022s_report():
    """Its table V: twelve runs in this order, of which seven succeed, score 16, 18 and 14."""
    order = "prqqrpqprqpr"
    places = {name: [k for k, each in enumerate(order) if each == name] for name in "pqr"}
    results = made_up({n: [[[-9 if k < 7 else k for k in each]]] for n, each in places.items()})
    results.runs["evaluations"] = [min(10 * k + 10, 100) for each in places.values() for k in each]
    assert cec2022_scores(AlignedResults.of(results), "pqr").tolist() == [16, 18, 14]


def test_cec2021s_score():
    """benchmarks/archives.py also finds the six scores that MadDE's authors published."""
    errors = {"a": [[[1, 9]], [[0.1, 0.1]]], "b": [[[4, 4]], [[1e-9, 0.1]]]}
    results = made_up({name: np.log10(each) for name, each in errors.items()})
    scores = cec2021_scores(AlignedResults.of(results), "ab")
    np.testing.assert_allclose(scores, [[1.25, 4, 40, 25, 65], [1, 2, 50, 50, 100]])


def test_a_cec_comparison_has_rankings_and_times(tmp_path, monkeypatch):
    monkeypatch.setattr("metaopt.reports.figures.draw_figures", lambda study: ())
    parts = [
        metaopt.compare(["de", "cma-es"], each, 2_000, out=tmp_path / each[:7], progress=False)
        for each in ("cec2021:f2:i1:d10", "cec2022:f2:i1:d20")
    ]
    found = tables(*parts)
    assert sum(row["score"] for row in found["cec2022-ranking"]) == 3 * 3
    assert [row["rank"] for row in found["cec2021-ranking"]] == [1, 2]
    assert [row["function"][-3:] for row in found["cec-times"]] == ["d10"] * 2 + ["d20"] * 2
    assert all(min(row["T0"], row["T1"], row["T2"]) > 0 for row in found["cec-times"])
    assert "T0" in (tmp_path / "cec2021/tables/cec-times.tex").read_text(encoding="utf-8")
    assert "cec-times" not in tables(replace(parts[0], traces={}))
