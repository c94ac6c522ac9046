"""Two functions never count as one, in merged results or in a resumed run; one function does."""

import functools
import importlib
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from interruptions import killed_at_write

import metaopt
from metaopt import InputError, function_problem
from metaopt.training import trainer

BOX = [(-1, 2)] * 2
QUIET = {"workers": 1, "progress": False}
TRAINING = QUIET | {"budget": 300, "hidden": 4, "envs": 2, "fragment": 2, "epochs": 1, "steps": 24}
TRAINING |= {"minibatches": 1, "validation_episodes": 1, "baselines": ()}


@pytest.fixture(autouse=True)
def _in_a_folder_without_figures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(trainer, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr("metaopt.reports.figures.draw_figures", lambda study: ())
    monkeypatch.setattr("metaopt.training.tuning.plots.save_plots", lambda *_: None)
    monkeypatch.setattr("metaopt.workers.pool.Workers.attempt", lambda _, *job: map(*job))
    yield
    sys.modules.pop("mine", None)


def load(source):
    """As a new process would."""
    Path("mine.py").write_text(f"import numpy as np\n{source}\n", encoding="utf-8")
    sys.modules.pop("mine", None)
    importlib.invalidate_caches()
    return importlib.import_module("mine")


def run(method, fun, bounds=BOX, optimum=None, seed=0):
    problem = function_problem(fun, bounds, optimum, "own")
    return metaopt.compare([method], problem, 30, runs=2, seed=seed, **QUIET)


def test_the_folders_of_two_lambdas_are_refused_and_older_ones_open():
    first = function_problem(lambda x: x @ x, BOX, 0)
    second = function_problem(lambda x: 1e6 * x @ x, [(-50, 50)] * 2, 0)
    metaopt.compare(["de"], first, 30, out="a", **QUIET)
    metaopt.compare(["pso"], second, 30, out="b", **QUIET)
    metaopt.report("a", "again")
    for one in "a", "a/runs.csv", "again":
        with pytest.raises(InputError, match=r"function:f1:i1:d2 is not the same in .* and b"):
            metaopt.load_results(one, "b")
    document = json.loads(Path("a/results.json").read_bytes())
    del document["fingerprints"]
    Path("a/results.json").write_text(json.dumps(document), encoding="utf-8")
    assert metaopt.load_results("a", "b").methods == ["de", "pso"]


SCALED = "def f(x): return K * x @ x"
OBJECT = (
    "class F:\n def __init__(s, k): s.k = k\n def __call__(s, x): return s.k * x @ x\nf = F({})"
)
DIFFERENT = {
    "constant": ("f = lambda x: x @ x", "f = lambda x: 2 * x @ x"),
    "call": ("f = lambda x: np.sin(x[0])", "f = lambda x: np.cos(x[0])"),
    "global": (f"K = 1\n{SCALED}", f"K = 2\n{SCALED}"),
    "array": (f"K = np.ones(2)\n{SCALED}", f"K = np.arange(2)\n{SCALED}"),
    "closure": tuple(f"f = (lambda k: lambda x: k * x @ x)({k})" for k in (1, 2)),
    "default": tuple(f"f = lambda x, k={k}: k * x @ x" for k in (1, 2)),
    "helper": tuple(f"g = lambda x: x + {k}\nf = lambda x: g(x) @ x" for k in (1, 2)),
    "attribute": (OBJECT.format(1), OBJECT.format(2)),
    "form": (OBJECT.format(1), "f = lambda x: 2 * x @ x"),
    "library": ("f = np.sum", "f = np.prod"),
    "suite": tuple(
        f"import metaopt\np = metaopt.problem('{name}', 1, dim=2)\nf = lambda x: p(x)"
        for name in ("bbob", "ma-bbob")
    ),
    "noisy": tuple(f"f = lambda x: {k} * x @ x + np.random.rand()" for k in (1, 2)),
}


@pytest.mark.parametrize("kind", DIFFERENT)
def test_different_functions_do_not_merge_even_without_a_common_point(kind):
    first, second = DIFFERENT[kind]
    one, other = run("de", load(first).f), run("pso", load(second).f, seed=7)
    with pytest.raises(InputError, match="own:f1:i1:d2 is not the same"):
        metaopt.load_results(one, other)
    moved = run("pso", load(f"# a comment\n\n{first}").f)
    assert metaopt.load_results(one, moved).methods == ["de", "pso"]


@pytest.mark.parametrize("other", [{"bounds": [(-1, 3)] * 2}, {"optimum": -3}])
def test_bounds_and_optimum_count(other):
    with pytest.raises(InputError, match=f"differ in its {next(iter(other))}"):
        metaopt.load_results(run("de", sum), run("pso", sum, **other))


def test_values_tell_apart_what_the_code_does_not_show():
    fun = load("import decimal\ndef f(x): return decimal.getcontext().prec * x @ x").f
    first = run("de", fun)
    with sys.modules["decimal"].localcontext(prec=5), pytest.raises(InputError, match="its value"):
        metaopt.load_results(first, run("pso", fun))


@pytest.mark.parametrize(
    "source",
    [
        "rng = np.random.default_rng()\ndef f(x): return x @ x + rng.normal()",
        "calls = []\ndef f(x): calls.append(x); return x @ x",
        "def f(x):\n with open('log', 'a') as file: file.write('.')\n return x @ x",
    ],
)
def test_noise_counters_and_logs_leave_a_function_the_same(source):
    fun = load(source).f
    parts = [run(method, fun) for method in ("de", "pso", "cma-es")]
    assert len(metaopt.load_results(parts).methods) == 3


def test_what_only_stops_a_function_is_no_part_of_it():
    source = "def f(x):\n last = LAST\n if x[0] > last: np.save('x', x); raise OSError\n return 1"
    one, other = (load(f"LAST = {last}\n{source}").f for last in (5, 9))
    assert len(metaopt.load_results(run("de", one), run("pso", other)).methods) == 2


def test_another_python_is_held_to_the_arithmetic(monkeypatch):
    first = run("de", lambda x: 3 * x @ x)
    monkeypatch.setattr("metaopt.objectives.code_digest._PYTHON", "python3.99:")
    monkeypatch.setattr("metaopt.objectives.bytecode.outline", lambda code: code.co_code)
    assert len(metaopt.load_results(first, run("pso", lambda x: 3 * x @ x)).methods) == 2
    with pytest.raises(InputError, match="arithmetic"):
        metaopt.load_results(first, run("pso", lambda x: 4 * x @ x, seed=7))


PROBLEM = f"""import metaopt
def f(x): return {{}} * x @ x + float(open('offset').read())
P = metaopt.function_problem(f, {BOX})"""
STARTS = {
    "compare": (4, functools.partial(metaopt.compare, ["de", "pso"], budget=30, **QUIET)),
    "league": (4, functools.partial(metaopt.league, ["de", "pso"], budget=30, **QUIET)),
    "train": (13, functools.partial(metaopt.train, "ppo", validations=1, **TRAINING)),
    "tune": (12, functools.partial(metaopt.tune, "pbt", members=2, interval=12, **TRAINING)),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("command", STARTS)
def test_resuming_refuses_other_code_and_other_data_until_that_is_undone(command):
    writes, start = STARTS[command]
    Path("offset").write_text("1", encoding="utf-8")
    load(PROBLEM.format(1))
    with killed_at_write(writes):
        start(problems="mine:P", out="run")
    assert any(Path("run/resume").glob("[bs]*"))
    for scale, offset, cause in (2, "1", "its code"), (1, "2", "the file offset"):
        Path("offset").write_text(offset, encoding="utf-8")
        load(PROBLEM.format(scale))
        with pytest.raises(InputError, match=f"changed after the run in run began .in {cause}"):
            metaopt.resume("run", **QUIET)
    Path("offset").write_text("1", encoding="utf-8")
    load("# only a comment\n" + PROBLEM.format(1))
    metaopt.resume("run", **QUIET)
    assert not Path("run/resume").exists()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("command", ["compare", "train", "tune"])
def test_resuming_refuses_other_values(command):
    writes, start = STARTS[command]
    mine = load(
        "import decimal, metaopt\n"
        f"P = metaopt.function_problem(lambda x: decimal.getcontext().prec + x @ x, {BOX})"
    )
    with killed_at_write(writes):
        start(problems="mine:P", out="run")
    with mine.decimal.localcontext(prec=5), pytest.raises(InputError, match="its value"):
        metaopt.resume("run", **QUIET)
    metaopt.resume("run", **QUIET)


WARM_START = f"""import metaopt
class F:
 last = 0.0
 def __call__(self, x):
  self.last = (self.last + 0.3719) % 1
  return x @ x + 1e-3 * self.last
P = metaopt.function_problem(F(), {BOX})"""


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("command", ["train", "tune"])
def test_a_function_whose_last_call_colours_the_next_resumes(command):
    writes, start = STARTS[command]
    load(WARM_START)
    with killed_at_write(writes + 1):
        start(problems="mine:P", out="run")
    assert Path("run/resume/state.pt").exists()
    metaopt.resume("run", **QUIET)


@pytest.mark.parametrize("noise", [0, 1])
def test_a_lone_method_is_held_to_a_value_from_a_file_that_the_code_does_not_name(noise):
    value = f"x @ x + np.loadtxt(chr(97)) + {noise} * np.random.rand()"
    mine = load(f"import metaopt\nP = metaopt.function_problem(lambda x: {value}, {BOX})")
    np.savetxt("a", [1])
    with killed_at_write(4):
        metaopt.compare(["l-shade"], mine.P, 5, runs=6, out="run", **QUIET)
    if not noise:
        np.savetxt("a", [2])
        with pytest.raises(InputError, match="its value"):
            metaopt.resume("run", **QUIET)
        np.savetxt("a", [1])
    metaopt.resume("run", **QUIET)


def write_cec_data(shift):
    Path("cec").mkdir(exist_ok=True)
    np.savetxt("cec/shift_data_1.txt", np.full((1, 100), shift))
    np.savetxt("cec/M_1_D10.txt", np.eye(10))


def test_other_cec_data_is_refused():
    start = functools.partial(metaopt.compare, problems="cec2022:f1:i0", budget=30, **QUIET)
    write_cec_data(1)
    first = start(["de"], cec_data="cec")
    with killed_at_write(4):
        start(["de", "pso"], cec_data="cec", out="run")
    shutil.copytree("cec", "moved")
    write_cec_data(2)
    with pytest.raises(InputError, match="its CEC data"):
        metaopt.load_results(first, start(["pso"], cec_data="cec"))
    with pytest.raises(InputError, match="its CEC data"):
        metaopt.resume("run", **QUIET)
    for _ in range(2):  # the second finds it finished
        metaopt.resume("run", cec_data="moved", **QUIET)
    assert metaopt.load_results(first, "run").methods == ["de", "pso"]
    with pytest.raises(InputError, match="has finished, with other cec_data"):
        metaopt.resume("run", cec_data="cec")
