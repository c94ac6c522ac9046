"""Local workers: their number, their lives, and what travels to and from them."""

import importlib
import os
import re
import signal
import subprocess
import sys
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import threadpoolctl
import torch
from scaling_checks import ByBudget, check_comparison, check_rollouts, wait_until

import metaopt
from metaopt.agents.checkpoint import load_checkpoint
from metaopt.cli.main import main
from metaopt.solvers.policy_method import PolicyMethod
from metaopt.workers import local, pool, process
from metaopt.workers import worker as shipping
from metaopt.workers.pool import Failure, Workers
from metaopt.workers.worker import WorkerLost


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "max 100000"}, np.inf),
        ("0::/", {"cpu.max": "250000 100000"}, 2.5),
        ("0::/job/step", {"job/cpu.max": "3 1", "job/step/cpu.max": "max 1"}, 3),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "9"}, np.inf),
        (
            "2:cpu,cpuacct:/docker/outside\n1:cpuset:/",
            {"cpu,cpuacct/cpu.cfs_quota_us": "400", "cpu,cpuacct/cpu.cfs_period_us": "100"},
            4,
        ),
    ],
)
def test_quotas_of_control_groups(tmp_path, groups, files, cores):
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (texts | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert local.cgroup_quota(tmp_path) == cores


@pytest.mark.parametrize(("quota", "cores"), [(np.inf, 6), (2.5, 2), (0.2, 1)])
def test_the_default_is_the_usable_cores(monkeypatch, quota, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(6), raising=False)
    monkeypatch.setattr(local, "cgroup_quota", lambda: quota)
    assert Workers().count == cores


def test_the_default_spreads_neither_small_jobs_nor_a_users_code(monkeypatch):
    def count(asked, work, evaluations):
        workers = Workers(asked)
        workers.fit(work, evaluations)
        return workers.count

    monkeypatch.setattr(pool, "usable_cores", lambda: 8)
    ours, theirs = metaopt.problem_set("bbob"), metaopt.function_problem(lambda x: 0, [(0, 1)])
    assert [count(None, ours, n) for n in (1e6, 3e7, 1e9)] == [1, 3, 8]
    assert (count(None, theirs, 1e9), count(4, theirs, 1)) == (1, 4)


def test_failed_jobs_leave_the_others_their_results(tmp_path):
    def work(job):
        if job == "always" or (job == "once" and not (tmp_path / job).exists()):
            with (tmp_path / job).open("a") as file:
                file.write("x")
            os._exit(3)
        print("which must not disturb the replies")
        threads = {each["num_threads"] for each in threadpoolctl.threadpool_info()}
        return 1 / job if job == 0 else (job, threads, Workers().count)

    with Workers(2) as workers:
        always, zero, *rest = workers.attempt(work, ["always", 0, "once", 5])
    assert rest == [("once", {1}, 1), (5, {1}, 1)]
    assert isinstance(zero, Failure) and isinstance(zero.error, ZeroDivisionError)
    assert isinstance(always.error, WorkerLost) and "status 3" in str(always.error)
    assert (tmp_path / "always").read_text() == "xxx"


class Diverged(ArithmeticError):
    def __init__(self, step, *, solver):
        super().__init__(f"diverged at step {step}")
        self.solver = solver


def test_an_objectives_exception_comes_back_from_a_worker(tmp_path):
    caller, constructor = os.getpid(), Diverged.__init__

    def objective(x):
        if os.getpid() != caller:
            (tmp_path / "raised").touch()
            raise Diverged(7, solver="rk4")
        wait_until((tmp_path / "raised").exists)
        return 1.0

    with pytest.raises(Diverged, match=r"^diverged at step 7$") as caught:
        metaopt.compare(["de"], metaopt.function_problem(objective, [(0, 1)], 0), 60, workers=2)
    assert caught.value.solver == "rk4" and "in objective" in str(caught.value.__cause__)
    assert Diverged.__init__ is constructor


@pytest.mark.parametrize(
    "error",
    [
        FileNotFoundError(2, "No such file", "mesh.dat"),
        UnicodeDecodeError("utf-8", b"\xff", 0, 1, "invalid start byte"),
        np.exceptions.AxisError(3, 2),
        subprocess.CalledProcessError(1, "simulate"),
        KeyError("k"),
        SystemExit(4),
    ],
)
def test_exceptions_keep_their_type_and_text(error):
    rebuilt = shipping.Raised.of(error).rebuild()
    assert (type(rebuilt), str(rebuilt)) == (type(error), str(error))


def test_a_users_modules_and_cec_data_travel_without_their_files(
    tmp_path, monkeypatch, reference_data
):
    (tmp_path / "own_scale.py").write_text("FACTOR = 1\ndef scaled(x): return FACTOR * x")
    (tmp_path / "own_cost.py").write_text(
        "import own_scale\ndef cost(x): return own_scale.scaled(x)"
    )
    monkeypatch.syspath_prepend(tmp_path)
    cost = importlib.import_module("own_cost").cost
    sys.modules["own_scale"].FACTOR = 3
    (tmp_path / "data").symlink_to(next(reference_data.rglob("shift_data_12.txt")).parent)
    official = metaopt.problem("cec2022", 1, 0, 10, data=tmp_path / "data")
    for name in ("own_scale.py", "own_cost.py", "data"):
        (tmp_path / name).unlink()
    with Workers(1) as workers:
        found = list(workers.attempt(lambda x: cost(official(x)), [np.ones(10)]))
    assert found == [3 * official(np.ones(10))]


def test_what_cannot_be_copied_runs_in_the_caller():
    lock, threads = threading.Lock(), []
    problem = metaopt.function_problem(
        lambda x: threads.append(threading.get_ident()) or 1 + lock.locked(), [(0, 1)], 0
    )
    with pytest.warns(UserWarning, match="cannot be copied.*lock.*this process alone"):
        metaopt.compare(["de"], problem, 60, runs=4, workers=2)
    assert threads == [threading.get_ident()] * 240


UNGUARDED_SCRIPT = """
import multiprocessing, os, re, sys
from metaopt.workers.pool import Workers
multiprocessing.set_start_method("spawn")
def work(job):
    print(os.getpid(), file=sys.stderr, flush=True)
    re.match("(a+)+$", "a" * 99 + "b")  # never ends, and never lets go of the GIL
with Workers(1) as workers:
    list(workers.attempt(work, [0]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_busy_worker_ends_with_its_parent(tmp_path, ending):
    def has_ended():
        try:
            return ") Z " in Path(f"/proc/{worker}/stat").read_text()
        except OSError:
            return True

    # A shell's background job starts with SIGINT ignored.
    listen = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    (script := tmp_path / "script.py").write_text(listen + UNGUARDED_SCRIPT)
    with subprocess.Popen([sys.executable, script], stderr=subprocess.PIPE) as parent:
        worker = int(parent.stderr.readline())
        assert worker != parent.pid and not has_ended()
        parent.send_signal(ending)
        wait_until(has_ended)


def test_a_worker_serves_the_next_call_unless_its_surroundings_changed(monkeypatch):
    def hired():
        with Workers(2) as workers:
            return workers.worker(0)

    first = hired()
    assert hired() is first
    monkeypatch.setenv("SOME_SETTING", "new")
    monkeypatch.setattr(process, "_IDLE_SECONDS", 0)
    second = hired()
    assert second is not first and first.process.poll() is not None
    wait_until(lambda: second.process.poll() is not None)


@pytest.mark.parametrize("check", [check_comparison, check_rollouts])
def test_workers_change_no_result_even_when_one_is_killed(tmp_path, check):
    check(tmp_path, workers=2)


def test_training_is_the_same_on_two_workers(tmp_path, monkeypatch):
    calls, call, hold = [], process.LocalWorker.call_urgently, process.LocalWorker.hold

    def hold_and_wait(*arguments):  # so short a training would be over before a worker is up
        (held := hold(*arguments)).result()
        return held

    monkeypatch.setattr(process.LocalWorker, "hold", hold_and_wait)
    monkeypatch.setattr(
        process.LocalWorker, "call_urgently", lambda *a: calls.append(a[1]) or call(*a)
    )
    small = {"problems": "bbob:f1,8:d3", "budget": 600, "steps": 400, "envs": 5, "validations": 2}
    one, two = (
        load_checkpoint(
            metaopt.train("ppo", tmp_path / str(n), workers=n, progress=False, **small) / "last.pt"
        )
        for n in (1, 2)
    )
    assert calls.count("episodes") >= 80
    assert all(torch.equal(one.actor[key], two.actor[key]) for key in one.actor)


def test_working_memory_does_not_grow_with_the_runs():
    def beyond_the_results(runs):
        agent = PolicyMethod("agent", "operator", {}, ByBudget())
        tracemalloc.start()
        results = metaopt.compare([agent], "bbob:f24:i1:d2", 2_000, runs=runs, controls=False)
        kept, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak - kept, results.curves.nbytes

    beyond_the_results(1)
    (few, _), (many, curves) = beyond_the_results(6 * 192), beyond_the_results(24 * 192)
    assert many - few < curves / 20


def test_the_documented_job_array_equals_one_job(tmp_path, monkeypatch):
    """A shell expands each of the recipe's commands, and they run here."""
    page = (Path(__file__).parents[2] / "docs/how-to/scale.md").read_text()
    task, merge = re.findall(r"```bash\n(.*?)```", page, re.DOTALL)[:2]

    def run(script, **variables):
        shell = ["bash", "-c", f'metaopt() {{ printf "%s\\n" "$@"; }}\n{script}']
        words = subprocess.check_output(shell, env=os.environ | variables, text=True)
        assert main(words.replace("20000", "200").splitlines()) == 0

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("metaopt.reports.figures.draw_figures", lambda _: ())  # plots are slow
    for number in ("1", "2"):
        run(task, SLURM_ARRAY_TASK_ID=number)
    run(merge)
    whole = metaopt.compare(["l-shade", "ipop-cma-es"], "bbob:f1-2:i1-15:d10", 200, runs=10)
    assert sorted(metaopt.load_results("merged").runs.tolist()) == sorted(whole.runs.tolist())
