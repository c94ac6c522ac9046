"""Reading and merging results."""

import json

import numpy as np
import pytest
from report_data import made_up

import metaopt
from metaopt import InputError
from metaopt.cli.main import main
from metaopt.files.csv_files import guard, unguard
from metaopt.results.aligned import AlignedResults
from metaopt.solvers.method import About

HEADER = "method,suite,function,instance,dim,seed,budget,evaluations,best,error\n"
ROW = "de,bbob,1,2,10,3,2000,1500,80.5,0.25\n"


@pytest.fixture
def store(tmp_path):
    def store(name, methods=("de", "pso"), problems="bbob:f1,8:i1-2:d2", budget=200, **options):
        (folder := tmp_path / name).mkdir()
        metaopt.compare(methods, problems, budget, **options).save(folder)
        return folder

    return store


def read(tmp_path, text):
    (tmp_path / "runs.csv").write_text(text, encoding="utf-8")
    return metaopt.load_results(tmp_path / "runs.csv")


def test_separate_jobs_equal_one(store):
    whole = metaopt.load_results(store("whole"))
    first, second = store("a", ["de"], runs=2), store("b", ["de"], seed=1, runs=2)
    merged = metaopt.load_results(first / "runs.csv", first, second, store("c", ["pso"]))
    order = np.argsort(merged.runs, order=["method", "function", "instance", "seed"])
    assert merged.runs[order].tolist() == whole.runs.tolist()
    assert np.array_equal(merged.curves[order], whole.curves)
    assert merged.notes == ("12 repeated runs were counted once.",)
    assert metaopt.summary(merged).startswith(metaopt.summary(whole))
    assert [job["settings"]["seeds"] for job in merged.jobs] == [[0, 1], [1, 2], [0, 2]]


def test_different_budgets_are_refused(store, tmp_path, capsys):
    words = ["report", str(store("a")), str(store("b", budget=300)), "--out", str(tmp_path / "out")]
    assert main(words) == 2
    assert "cannot pool different budgets (200 in" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
    with pytest.raises(InputError, match="different budgets"):
        read(tmp_path, HEADER + ROW + ROW.replace("2000", "3000"))


def test_clashing_runs_are_refused_except_of_blind_schedules():
    with pytest.raises(InputError, match="a has two different runs on bbob:f1:i1:d10 with seed 0"):
        metaopt.load_results(made_up({"a": [[[0]]]}), made_up({"a": [[[1]]]}))
    about = {"a": About("agent"), "a/blind": About("blind", "a")}
    jobs = [made_up({"a": [[[0]]], "a/blind": [[[log]]]}, about) for log in (1, 2)]
    assert metaopt.load_results(*jobs).scores() == {"a": 0, "a/blind": 1}


def test_missing_runs_are_named_and_do_not_bias_scores():
    full = np.array([[[0, 1, 2]], [[5, 5, 5]]])
    results = made_up({"a": full, "b": full}).take(np.r_[0:6, 6, 8])  # b lacks a seed, and f2
    aligned = AlignedResults.of(results)
    assert aligned.gaps == [("b", "bbob:f1:i1:d10", [1]), ("b", "bbob:f2:i1:d10", [0, 1, 2])]
    assert aligned.log_errors("a").tolist() == aligned.log_errors("b").tolist() == [[0, 2]]
    assert "b lacks 4 runs that others have: bbob:f1:i1:d10 seed 1" in metaopt.summary(results)
    with pytest.raises(InputError, match="no problem was run by every method"):
        AlignedResults.of(results.take(np.r_[3:8]))


def test_another_tools_seeds_need_not_match():
    results = made_up({"a": [[[0, 1]]], "b": [[[2, 3]]]})
    results.runs["seed"][2:] += 100
    aligned = AlignedResults.of(results)
    assert (aligned.gaps, aligned.score("a"), aligned.score("b")) == ([], 0.5, 2.5)


def test_an_edited_runs_csv_keeps_its_curves_or_is_refused(store):
    file = store("a") / "runs.csv"
    header, *rows = file.read_text().splitlines(keepends=True)
    file.write_text(header + "".join(rows[:2:-1]))
    results = metaopt.load_results(file.parent)
    assert results.curves[:, -1].tolist() == [float(row.split(",")[-1]) for row in rows[:2:-1]]
    file.write_text(header + rows[0].rpartition(",")[0] + ",123\n")
    with pytest.raises(InputError, match="differs from curves"):
        metaopt.load_results(file.parent)


def test_damaged_and_newer_folders(store):
    folder = store("a")
    (folder / "curves.npz").write_bytes((folder / "curves.npz").read_bytes()[:500])
    with pytest.raises(InputError, match=r"curves\.npz is damaged.*truncated"):
        metaopt.load_results(folder)
    (folder / "results.json").write_text(
        json.dumps({"content": "metaopt results file", "format": 2})
    )
    with pytest.raises(InputError, match="has format 2"):
        metaopt.load_results(folder)


@pytest.mark.parametrize("name", ["=1+1", "+a", "-a", "@a", "'=1", "'a", "a=1"])
def test_the_guard_against_formulas_is_undone_exactly(name):
    assert guard(name)[0] not in "=+-@"
    assert unguard(guard(name)) == name
