"""Strangers, slips, false optima and unfinished trainings do not pass for what they are not."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from interruptions import contents, finish_in_fits, killed_at_write

import metaopt
from metaopt import InputError, function_problem

QUIET = {"workers": 1, "progress": False}
HEADER = "method,suite,function,instance,dim,seed,budget,evaluations,error\n"


@pytest.fixture(autouse=True)
def _in_a_folder_without_figures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("metaopt.reports.figures.draw_figures", lambda study: ())


@pytest.fixture(scope="module")
def ours():
    return metaopt.compare(["de"], "bbob:f1:i1:d2", 30, runs=2, **QUIET)


def theirs(method, *suites):
    rows = (f"{method},{suite},1,1,2,{10 + k},30,30,0.5\n" for k, suite in enumerate(suites))
    Path("theirs.csv").write_text(HEADER + "".join(rows), encoding="utf-8")
    return "theirs.csv"


def test_another_tools_de_stands_apart_and_a_copy_of_ours_does_not(ours):
    merged = metaopt.load_results(ours, theirs("DE", "bbob", "bbob"))
    assert merged.scores() == ours.scores() | {"de (theirs.csv)": np.log10(0.5)}
    metaopt.report("theirs.csv", "reported")
    assert len(metaopt.load_results("reported", ours).methods) == 2
    ours.save(Path())
    assert metaopt.load_results(ours, shutil.copy("runs.csv", "copy.csv")).methods == ["de"]


@pytest.mark.parametrize("slip", ["bbob.", "BBOB,", "b bob", "bbob\u200b", "“bbob”", "**bbob**"])
def test_stray_marks_make_no_other_suite(ours, slip):
    merged = metaopt.load_results(ours, theirs("other", "bbob", f'"{slip}"'))
    assert set(merged.runs["suite"]) == {"bbob"}


@pytest.mark.parametrize("slip", ["bbbo", "bob", "bbobb"])
def test_a_near_miss_is_refused(ours, slip):
    with pytest.raises(InputError, match=f"has the suite '{slip}'"):
        metaopt.load_results(ours, theirs("other", "bbob", slip))


def steps(x):
    return np.floor(x @ x) - 1  # a run may also land on the false optimum exactly


@pytest.mark.parametrize("fun", [lambda x: x @ x - 1, steps])
def test_an_optimum_that_is_undercut_counts_as_unknown(fun):
    def start(optimum, out=None):
        problems = [function_problem(fun, [(-2, 2)] * 2, optimum, "own"), "bbob:f1:i1:d2"]
        return metaopt.compare(["de", "random-search"], problems, 200, runs=6, out=out, **QUIET)

    unknown = start(None)
    with pytest.warns(UserWarning, match="own:f1:i1:d2 has values below its given optimum, 0"):
        found = start(0, "whole")
        finish_in_fits(lambda out: start(0, out), Path("cut"), [4, 5, 5, 5, 5, 5, 999, 999])
    for name in "runs", "curves", "hits", "best_seen":
        assert np.array_equal(getattr(found, name), getattr(unknown, name))
    assert contents(Path("cut")) == contents(Path("whole"))


def test_a_large_optimum_hides_no_undercut_but_its_own_last_digit():
    def start(lowest, optimum):
        problem = function_problem(lambda x: lowest + 9 * (x[0] > 0), [(-1, 1)], optimum, "own")
        return metaopt.compare(["de"], problem, 20, **QUIET)

    with pytest.warns(UserWarning, match="below its given optimum"):
        assert start(1e9 - 1, 1e9).best_seen.all()
    assert not start(-837.965774544867, -837.9657745).best_seen.any()


def test_released_results_with_an_undercut_optimum_count_no_run_as_solved():
    problem = function_problem(lambda x: 0.0, [(0, 1)], 0, "own")
    metaopt.compare(["de"], problem, 10, **QUIET).save(Path())
    document = json.loads(Path("results.json").read_bytes())
    document["notes"] = [
        "own:f1:i1:d1 has values below its given optimum, 0. Runs that met one stopped there and "
        "count as solved; correct it, or leave it out."
    ]
    Path("results.json").write_text(json.dumps(document), encoding="utf-8")
    assert metaopt.load_results(".").best_seen.all()


def test_a_training_is_refused_at_its_start_if_the_optimum_is_too_high():
    problem = function_problem(lambda x: x @ x - 1, [(-2, 2)] * 2, 0)
    with pytest.raises(InputError, match="values below its given optimum; correct that"):
        metaopt.train("ppo", "out", problems=problem, budget=200, validation_episodes=1, **QUIET)
    assert not Path("out").exists()


@pytest.mark.filterwarnings("ignore")
def test_an_unfinished_training_says_so_in_its_name():
    folder, small = Path("ppo-1"), {"envs": 2, "fragment": 2, "minibatches": 1, "baselines": ()}
    small |= {"problems": "bbob:f3:d2", "budget": 300, "validations": 1, "validation_episodes": 1}
    with killed_at_write(12):
        metaopt.train("ppo", folder, steps=8, epochs=1, **small | QUIET)
    shutil.copytree(folder, "copy", ignore=shutil.ignore_patterns("resume"))

    def names(*methods):
        return metaopt.compare(methods, "bbob:f1:i1:d2", 20, controls=False, **QUIET).methods

    marked = ["ppo-1 (unfinished)", "ppo-1-last (unfinished)", "copy (unfinished)"]
    assert names(folder, folder / "last.pt", "copy") == marked
    ratings = metaopt.league([folder, "de"], "bbob:f1:i1:d2", 20, **QUIET)
    assert {each.training or each.method for each in ratings} == {marked[0], "de"}
    metaopt.resume(folder, **QUIET)
    assert names(folder, folder / "last.pt") == ["ppo-1", "ppo-1-last"]
