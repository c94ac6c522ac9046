"""Users' own problems in a set: callables, ioh and cocoex, from Python and from text."""

import gc
import math
import sys

import cocoex
import ioh
import numpy as np
import pytest

import metaopt
from metaopt.objectives.parsing import problems_text, require_problems_loaded

MODULE = """
import metaopt

BOX = [(-1, 2)] * 3

def plain(x):
    return float(x @ x)

def f1(x):
    return float(x.sum())

f1.bounds, f1.optimum = [(0, 1)] * 2, 0
BOTH = [metaopt.function_problem(plain, BOX), f1]
"""


def listed(given):
    return metaopt.problem_set(given).problems()


def names(given):
    return [str(problem) for problem in listed(given)]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A folder with the module `mine`, not yet imported. The current folder is its parent."""
    (tmp_path / "work").mkdir()
    (tmp_path / "work" / "mine.py").write_text(MODULE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield tmp_path / "work"
    for name in [name for name in sys.modules if name.partition(".")[0] in ("mine", "work")]:
        del sys.modules[name]


def set_file(folder, *tables):
    path = folder / "set.toml"
    path.write_text("".join(f"[[problems]]\n{table}\n" for table in tables))
    return path


def test_a_list_mixes_texts_problems_sets_and_callables():
    class Bowl:
        bounds, optimum = [(0, 1)] * 2, 3

        def __call__(self, x):
            return 3 + x @ x

    given = ["bbob:f1:i1 + applied:f5", metaopt.problem("bbob", 2), [metaopt.problem_set(Bowl())]]
    expected = ["bbob:f1:i1:d10", "applied:f5:i1:d3", "bbob:f2:i1:d10", "Bowl:f1:i1:d2"]
    assert names(given) == names(problems_text(given)) == expected
    assert (listed(given)[-1].optimum, listed(given)[-1]([1, 1])) == (3, 5)


@pytest.mark.parametrize(
    ("make", "name", "knows_optimum"),
    [
        (lambda: ioh.get_problem(8, 3, 5), "ioh-bbob", True),
        (lambda: ioh.suite.BBOB([8], [3], [5]), "ioh-bbob", True),
        (lambda: cocoex.BareProblem("bbob", 8, 5, 3), "coco-bbob", True),
        (lambda: cocoex.Suite("bbob", "instances:3", "dimensions:5"), "coco-bbob", False),
    ],
)
def test_a_librarys_problem_is_read_as_our_own(make, name, knows_optimum):
    (theirs,) = [problem for problem in listed(make()) if problem.function == 8]
    gc.collect()
    ours, x = metaopt.problem("bbob", 8, 3, 5), np.random.default_rng(0).uniform(-5, 5, (4, 5))
    assert str(theirs) == f"{name}:f8:i3:d5"
    np.testing.assert_array_equal(theirs.bounds, ours.bounds)
    np.testing.assert_allclose(theirs(x), ours(x), rtol=1e-12)
    np.testing.assert_allclose(theirs.optimum, ours.optimum if knows_optimum else math.nan)
    assert "cocopp" not in sys.modules


def test_a_maximised_ioh_problem_is_solved_at_its_highest_point():
    peaks = ioh.get_problem(1101, 1, 1, ioh.ProblemClass.CEC2013)
    (run,) = metaopt.compare(["de"], peaks, 5_000, runs=1, workers=1).runs
    assert run["best"] == pytest.approx(-200, abs=1e-8)
    assert run["error"] <= 1e-8
    assert run["evaluations"] == peaks.state.evaluations


def test_an_optimum_that_ioh_does_not_know_can_be_given():
    most = ioh.OptimizationType.MAX
    ramp = ioh.wrap_problem(lambda x: x[0], "ramp", dimension=2, lb=0, ub=7, optimization_type=most)
    assert math.isnan(metaopt.function_problem(ramp).optimum)
    known = metaopt.function_problem(ramp, optimum=7)
    assert known.optimum == known([7, 0]) == -7


@pytest.mark.filterwarnings("error")
def test_an_optimum_that_is_undercut_does_not_pass_in_silence():
    def compared(optimum):
        ramp = metaopt.function_problem(sum, [(-1, 1)], optimum, "ramp")
        return metaopt.summary(metaopt.compare(["de", "cma-es"], ramp, 2_000))

    assert "below" not in compared(-1)
    note = "ramp:f1:i1:d1 has values below its given optimum, 0."
    with pytest.warns(UserWarning, match=note) as caught:
        assert note in compared(0)
    assert len(caught) == 1


def test_problems_of_one_name_are_pointed_out():
    twins = [metaopt.function_problem(sum, [(0, upper)]) for upper in (1, 2)]
    with pytest.raises(metaopt.InputError, match="2 problems have the same name, sum:f1:i1:d1"):
        metaopt.compare(["de"], ["bbob:f1", *twins], 10)


def test_a_name_may_be_in_any_script():
    name = "lab \U0001f469\u200d\U0001f52c Zoë"
    assert names(metaopt.function_problem(sum, [(0, 1)], name=name)) == [f"{name}:f1:i1:d1"]


def test_other_bounds_drop_the_objectives_own_optimum():
    assert math.isnan(metaopt.function_problem(ioh.get_problem(1, 1, 2), [(4, 5)] * 2).optimum)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: list(cocoex.Suite("bbob", "instances:1", "dimensions:2")), "has been freed"),
        (lambda: cocoex.Suite("bbob-biobj", "instances:1", "dimensions:2"), "several objectives"),
        (lambda: [np.sum], "sum has no bounds"),
        (lambda: ["bbob", 3], "a file or problems, not 3"),
        (list, "at least one problem"),
        (lambda: "mine.py", "as in mine.py:PROBLEMS"),
        (lambda: metaopt.function_problem(sum, [(0, 1)], True), "unknown, not True"),
        (lambda: "bbob:d5+applied", "a space on each side"),
        (lambda: metaopt.function_problem(sum, [(0, 1)], "low"), "optimum must be a finite"),
        (lambda: metaopt.function_problem(sum, [(0, 1)], -math.inf), "optimum must be a finite"),
        (lambda: metaopt.function_problem(sum, [(0, 1)], name="a\nb"), "name must be"),
        (lambda: metaopt.function_problem(sum, [(0, 1)], name="BBOB"), "built-in suite"),
        (lambda: "gone:Problem#7", "ended with the program that made it"),
    ],
)
def test_what_cannot_be_run_is_refused(make, message):
    with pytest.raises(metaopt.InputError, match=message):
        metaopt.problem_set(make())


def test_a_module_in_the_current_folder_or_by_its_path(folder, monkeypatch):
    monkeypatch.chdir(folder)
    assert names("mine:f1") == ["f1:f1:i1:d2"]
    monkeypatch.chdir(folder.parent)
    assert names("work/mine.py:BOTH") == ["plain:f1:i1:d3", "f1:f1:i1:d2"]


def test_a_file_finds_the_module_beside_it(folder):
    path = set_file(
        folder,
        'objective = "mine:plain"\nbounds = "mine:BOX"\noptimum = 0\nname = "bowl"',
        'objective = "mine.py:plain"\nbounds = [[1, 2]]',
    )
    bowl, plain = listed(path)
    assert (str(bowl), bowl.optimum, bowl([1, 1, 2])) == ("bowl:f1:i1:d3", 0, 6)
    assert plain.bounds.tolist() == [[1, 2]]
    assert math.isnan(plain.optimum)


def test_a_file_finds_the_package_beside_it(folder, monkeypatch):
    monkeypatch.chdir(folder)
    assert names(set_file(folder.parent, 'objective = "work.mine:f1"')) == ["f1:f1:i1:d2"]


def test_a_tables_weight_is_shared_by_its_problems(folder):
    path = set_file(folder, 'objective = "mine:BOTH"', 'suite = "bbob"\nweight = 3')
    assert metaopt.problem_set(path).shares == [1 / 8, 1 / 8, 3 / 4]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('objective = "mine:plain"', "plain has no bounds"),
        ('objective = "mine:plane"', "did you mean 'plain'"),
        ('objective = "yours:plain"', "no module yours"),
        ('objective = "plain"', "expected module:attribute"),
        ("objective = 3", "must be module:attribute"),
        ('objectiv = "mine:f1"', "did you mean 'objective'"),
        ('objective = "mine:f1"\nsuite = "bbob"', "not both"),
        ('objective = "mine:f1"\nbound = [[0, 1]]', "did you mean 'bounds'"),
        ('objective = "mine:f1"\nbounds = [[1, 0]]', "coordinate 0"),
        ('objective = "mine:BOTH"\noptimum = 0', "must be callable"),
    ],
)
def test_a_bad_table_is_named(folder, table, message):
    with pytest.raises(metaopt.InputError, match=f"set.toml.*{message}"):
        metaopt.problem_set(set_file(folder, table))


@pytest.mark.parametrize("text", ["mine:BOTH", "bbob + work/mine.py:f1", "work/set.toml"])
def test_a_stored_set_is_read_only_once_the_user_has_imported_its_code(folder, text):
    set_file(folder, 'objective = "mine:f1"')
    with pytest.raises(metaopt.InputError, match="loading runs no code"):
        require_problems_loaded(text, "the config")
    assert "mine" not in sys.modules
    listed("work/mine.py:f1")
    require_problems_loaded(text, "the config")
    assert "f1:f1:i1:d2" in names(text)
