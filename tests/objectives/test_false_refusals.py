"""What a function only counts, logs or writes does not make it another function."""

import importlib
import linecache
import pickle
import shutil
import sys
from pathlib import Path

import pytest
from interruptions import killed_at_write
from make_samples import DATA

import metaopt
from metaopt import InputError, function_problem

BOX = [(-1, 2)] * 2
QUIET = {"workers": 1, "progress": False}


@pytest.fixture(autouse=True)
def _in_a_folder_without_figures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr("metaopt.reports.figures.draw_figures", lambda study: ())
    yield
    sys.modules.pop("mine", None)


def load(source, k=1):
    """As a new process would."""
    head = f"import json, logging, time, numpy as np\nK = {k}\n"
    Path("mine.py").write_text(head + source, encoding="utf-8")
    sys.modules.pop("mine", None)
    importlib.invalidate_caches()
    linecache.clearcache()
    return importlib.import_module("mine")


def run(method, fun, seed=0):
    problem = function_problem(fun, BOX, name="own")
    return metaopt.compare([method], problem, 10, runs=1, seed=seed, **QUIET)


RECORDS = {
    "start time": "log = []\ndef f(x):\n t = time.time() - K\n log.append((t, x))\n return x @ x",
    "attribute": "class F:\n log, start = [], K\n def __call__(self, x):\n"
    "  self.log.append(self.start)\n  return x @ x\nf = F()",
    "counter": "n = {'calls': K}\ndef f(x):\n n['calls'] += 1\n return x @ x",
    "label": "n = [0] * 3\ndef make(k):\n def f(x):\n  n[k] += 1\n  return x @ x\n return f\n"
    "f = make(K)",
    "best": "best = [-K]\ndef f(x):\n v = x @ x\n if v < best[0]:\n  best[0] = v\n"
    "  np.save('x', x)\n return v",
    "file": "def f(x):\n with open('log', 'a') as file: json.dump(K, file)\n return x @ x",
    "logger": "def f(x):\n logging.getLogger().log(5, K)\n return x @ x",
    "drawn noise": "z = iter(np.arange(99) + K)\ndef f(x): return x @ x + next(z) + 2",
}
INPUTS = {
    "list": "terms = []\ndef g(): return terms.pop()\ndef f(x):\n terms.append(K)\n return g()",
    "state": "class F:\n def step(self): self.y += K\n def __call__(self, x):\n  self.y = 0\n"
    "  self.step()\n  return self.y\nf = F()",
    "in place": "def g(y): y[0] += K\ndef f(x):\n g(x)\n return x @ x",
    "setting": "C = {}\ndef f(x):\n C['k'] = K\n return sum(C.values())",
    "printed": "def f(x):\n with open('in', 'w') as file: print(K, x, file=file)\n return 1",
    "checked": "def f(x):\n code = np.save('in', K * x)\n if code: raise OSError\n return 1",
    "caught": "def g(x):\n if x[0] > K: raise ValueError\n return 0\n"
    "def f(x):\n try: return g(x)\n except ValueError: return 9",
    "slice": "S = slice(K)\ndef f(x): return x[S].sum()",
}


@pytest.mark.parametrize("kind", RECORDS)
def test_what_is_only_recorded_does_not_count(kind):
    one, other = run("de", load(RECORDS[kind]).f), run("pso", load(RECORDS[kind], 2).f)
    assert metaopt.load_results(one, other).methods == ["de", "pso"]


@pytest.mark.parametrize("kind", INPUTS)
def test_what_only_looks_like_a_record_counts(kind):
    one, other = run("de", load(INPUTS[kind]).f), run("pso", load(INPUTS[kind], 2).f, seed=7)
    with pytest.raises(InputError, match="is not the same"):
        metaopt.load_results(one, other)


def on_a_copy(_, work, jobs, prepare=None):
    """As on Ray, where the caller's own copy of the code never runs."""
    copy = pickle.loads(pickle.dumps(work))
    copy.prepare()
    yield from map(copy, jobs)


TALLY = """def note(log): log.append(1)
class F:
 def __init__(self): self.log = [1] * K
 def __call__(self, x): note(self.log); return x @ x
f = F()"""


def test_a_counter_that_moves_only_in_workers_does_not_count(monkeypatch):
    def problem(calls):
        return function_problem(load(TALLY, calls).f, BOX, name="own")

    monkeypatch.setattr("metaopt.workers.pool.Workers.map", on_a_copy)
    one, other = run("de", load(TALLY).f), run("pso", load(TALLY, 2).f)
    assert metaopt.load_results(one, other).methods == ["de", "pso"]
    with killed_at_write(5):
        metaopt.compare(["de", "pso"], problem(1), 10, out="run", **QUIET)
    assert any(Path("run/resume").glob("batch*"))
    metaopt.resume("run", problems=problem(2), **QUIET)


SIMULATOR = f"""import metaopt, shutil
def simulate(x):
 np.savetxt('input', x)
 shutil.copytree('run', 'killed', dirs_exist_ok=True)
 return np.loadtxt('input').sum() + np.loadtxt('data')
P = [metaopt.function_problem(each, {BOX}) for each in (np.sum, simulate)]"""


def test_a_kill_in_a_functions_first_batch_does_not_make_its_own_files_an_edit():
    for name in "input", "data":
        Path(name).write_text("1", encoding="utf-8")
    metaopt.compare(["de"], load(SIMULATOR).P, 2, runs=4, out="run", **QUIET)
    assert any(Path("killed/resume").glob("batch*"))
    metaopt.resume(shutil.copytree("killed", "copy"), **QUIET)


def test_an_agent_is_the_same_whether_or_not_its_training_has_finished():
    job = Path(shutil.copytree(DATA / "0.1.0/ppo", "ppo"), "resume/job.json")
    job.parent.mkdir()
    job.touch()
    with killed_at_write(4):
        metaopt.compare(["de", "ppo/"], "bbob:f1:i1:d2", 20, controls=False, out="run", **QUIET)
    job.unlink()
    metaopt.resume("run", **QUIET)
    assert metaopt.load_results("run").methods == ["de", "ppo"]


def stopped_after_de(source):
    mine = load(f"import metaopt\n{source}\nP = metaopt.function_problem(f, {BOX})")
    with killed_at_write(4):
        metaopt.compare(["de", "pso"], mine.P, 10, out="run", **QUIET)
    assert [path.name for path in Path("run/resume").glob("batch*")] == ["batch-0-0.npz"]
    return mine


def test_a_comparison_on_a_function_that_drifts_resumes():
    stopped_after_de("n = 0\ndef f(x):\n global n\n n += 1\n return x @ x + n")
    metaopt.resume("run", **QUIET)


def test_a_function_that_only_might_be_noisy_is_held_to_its_values():
    mine = stopped_after_de(
        "import decimal\ndef f(x): return decimal.getcontext().prec + x @ x + 0 * time.time()"
    )
    with mine.decimal.localcontext(prec=5), pytest.raises(InputError, match="its value"):
        metaopt.resume("run", **QUIET)
    metaopt.resume("run", **QUIET)
