import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import metaopt
from metaopt.objectives.bbob.synthetic import UNDEFINED
from metaopt.objectives.suites import SUITES


def names(given):
    return [str(problem) for problem in metaopt.problem_set(given).problems()]


def test_lists_and_ranges_in_any_order():
    assert names("BBOB:d2,3:f7-8,7:i4") == [f"bbob:f{f}:i4:d{d}" for d in (2, 3) for f in (7, 8)]
    assert names("bbob") == names("bbob:f1-24:i1-5:d10")


def test_a_file_joins_groups_and_lists_each_problem_once(tmp_path):
    path = tmp_path / "set.toml"
    path.write_text(
        '\ufeff[[problems]]\r\nsuite = "bbob"\r\nfunctions = [1, "3-4"]\r\ninstances = 2\r\n'
        '[[problems]]\r\nsuite = "bbob"\r\nfunctions = "4-5"\r\ninstances = [2]\r\n',
        encoding="utf-8",
    )
    assert names(path) == names("bbob:f1,3-5:i2")


def test_training_validation_and_test_instances_are_apart():
    problems = metaopt.problem_set("bbob:d10")
    rng = np.random.default_rng(0)
    drawn = [problems.draw(rng) for _ in range(1000)]
    validation = problems.for_validation(240).problems()
    assert {p.function for p in drawn} == set(range(1, 25))
    assert len(validation) == 240
    assert max(p.instance for p in problems.problems()) < 1000
    assert min(p.instance for p in validation) >= 1000
    assert min(p.instance for p in drawn) > max(p.instance for p in validation)


def test_draws_and_validation_follow_the_weights(tmp_path):
    path = tmp_path / "set.toml"
    path.write_text(
        '[[problems]]\nsuite = "bbob"\n[[problems]]\nsuite = "ma-bbob"\ndims = [2, 5]\nweight = 3'
    )
    problems, rng = metaopt.problem_set(path), np.random.default_rng(0)
    drawn = [problems.draw(rng) for _ in range(4000)]
    shares = [np.mean([p.dim == dim for p in drawn]) for dim in (2, 5, 10)]
    assert shares == pytest.approx([3 / 8, 3 / 8, 1 / 4], abs=0.03)
    assert {p.function for p in drawn} == set(range(1, 25))
    validation = Counter(p.dim for p in problems.for_validation(192).problems())
    assert validation == {2: 72, 5: 72, 10: 48}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ma-bbob:f1-24", "only function 1"),
        ("bbbo:f1", "did you mean 'bbob'"),
        ("bbob:x3", "must start with f, i or d"),
        ("bbob:f5-2", "runs backwards"),
        ("bbob:f1:f2", "given twice"),
        ("bbob:f", "whole numbers or ranges"),
        ("bbob:f0-3", "from 1 to 24"),
        ("bbob:d1", "from 2 to 100"),
        ("bbob:i1-999999999999", "instances must be from 0 to 999,999"),
        ("missing.toml", "cannot read missing.toml"),
    ],
)
def test_bad_text_is_refused(text, message):
    with pytest.raises(metaopt.InputError, match=message):
        metaopt.problem_set(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[[problems]]\nsuite = "bbob"\nfunction = 1', "did you mean 'functions'"),
        ('[[problem]]\nsuite = "bbob"', "did you mean 'problems'"),
        ("[[problems]]\ndims = 2", "needs a suite"),
        ('[[problems]]\nsuite = "bbob"\nshift = false', "no bias, shift or rotation switch"),
        ('[[problems]]\nsuite = "cec2021"\nshift = "off"', "must be true or false"),
        ('[suites.own]\nsimple = "levy"', "table for each function"),
        ('[[suites]]\nsimple = "levy"', "table for each function"),
        ('[[suites.own]]\nsimple = "levy"\n[[problems]]\nsuite = "own"\ninstances = 0', "from 1"),
        ('[[problems]]\nsuite = "bbob"\nweight = 0', "weight must be a positive number"),
        ('[[problems]]\nsuite = "bbob"\nweight = nan', "weight must be a positive number"),
        ("format = 99", "has format 99"),
        ("suite = ", "not valid TOML"),
        ("", "one or more"),
    ],
)
def test_a_bad_file_is_named(tmp_path, text, message):
    path = tmp_path / "set.toml"
    path.write_text(text)
    with pytest.raises(metaopt.InputError, match=f"set.toml.*{message}"):
        metaopt.problem_set(path)


def test_the_shipped_sets_load():
    paths = list((Path(__file__).parents[2] / "problems").glob("*.toml"))
    assert paths
    assert all(names(path) for path in paths)


def test_cec_data_that_no_problem_reads_is_pointed_out(tmp_path):
    with pytest.warns(UserWarning, match="only instance 0 is official"):
        metaopt.problem_set("cec2021:f1", cec_data=tmp_path)


@pytest.mark.parametrize("suite", [*SUITES, "cec2021-000"])
def test_a_nan_in_any_coordinate_gives_nan_and_spares_the_other_points(suite):
    rng = np.random.default_rng(0)
    for problem in metaopt.problem_set(f"{suite}:i1").problems():
        clean = rng.uniform(*problem.bounds.T, (problem.dim, problem.dim))
        spoiled = np.where(np.eye(problem.dim), np.nan, clean)
        values = problem(mixed := np.stack([clean, spoiled], axis=1).reshape(-1, problem.dim))
        assert np.isnan(values[1::2]).all(), problem
        values = problem.noise_free(mixed)
        np.testing.assert_array_equal(values[::2], [*map(problem.noise_free, clean)], str(problem))
        has_holes = (suite, problem.function) == ("synthetic", UNDEFINED)
        assert has_holes or not np.isnan(values[::2]).any(), problem


def test_threads_that_share_a_problem_share_no_working_space(monkeypatch):
    problem, x = metaopt.problem("bbob", 16), np.linspace(-4, 4, 20).reshape(2, 10)
    expected, kind = problem(x).tolist(), problem.suite.evaluator
    evaluate, both_inside, used = kind.evaluate, threading.Barrier(2, timeout=60), set()

    def meeting(self, *arguments):
        used.add(self)
        both_inside.wait()
        evaluate(self, *arguments)

    monkeypatch.setattr(kind, "evaluate", meeting)
    with ThreadPoolExecutor(2) as pool:
        for _ in range(3):
            assert list(pool.map(problem, x)) == expected
    assert len(used) == 2
