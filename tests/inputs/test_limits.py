"""What is too large is refused at once. A test that hangs here has found a fault."""

import itertools
import math
import os
import re
import tracemalloc
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import metaopt
from metaopt import InputError
from metaopt.cli.main import main
from metaopt.inputs import limits
from metaopt.inputs import limits as memory
from metaopt.solvers import run_list
from metaopt.solvers.lookup import find_method
from metaopt.solvers.method import Run
from metaopt.solvers.run_list import RunList

HEADER = "method,suite,function,instance,dim,seed,budget,evaluations,best,error\n"
COMPARE = "compare de pso --out out --budget 100 --problems"


@pytest.fixture
def one_gigabyte(monkeypatch, tmp_path):
    monkeypatch.setattr(memory, "usable_memory", lambda: 10**9)
    monkeypatch.chdir(tmp_path)


def test_the_page_lists_every_limit():
    page = (Path(__file__).parents[2] / "docs/reference/limits.md").read_text(encoding="utf-8")
    listed = {name: value for value, name in re.findall(r"\| ([\d,]+) \| `(MAX_\w+)` \|", page)}
    assert listed == {name: f"{n:,}" for name, n in vars(limits).items() if name.startswith("MAX")}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("bbob:i1-999999999999", "instances must be from 0 to 999,999"),
        ("bbob:i1-1e400", "instances must be a whole number"),
        ("bbob:i1-" + "9" * 5000, "instances must be a whole number"),
        ("bbob:i" + "1-999999," * 5000 + "1", "at most 1,000,000 numbers"),
        ("bbob:d1-999999999", "dims must be from 0 to 100,000"),
        ("bbob:f1-999999:i1-999999:d2-99999", "dimension must be from 2 to 100"),
        ("cec2022:f1-999999:d10-100", "function must be from 1 to 12"),
        ("applied:f1-999999", "function must be from 1 to 8"),
        ("applied:d31-99999", "no applied function has dimension"),
        ("bbob:i1-999999:d2-100", "2,375,997,624 problems; at most 1,000,000"),
    ],
    ids=range(10),
)
def test_a_set_beyond_the_limits(text, message):
    with pytest.raises(InputError, match=message):
        metaopt.problem_set(text).problems()


def test_a_set_too_large_to_list_can_still_be_trained_on():
    problems = metaopt.problem_set("bbob:i10_000-999_999:d2-100")
    assert problems.size == 24 * 990_000 * 99
    assert problems.draw(np.random.default_rng(0)).instance >= 10_000
    assert len(problems.for_validation(1).problems()) == 24 * 99


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (f"{COMPARE} bbob:i1-999999 --runs 1e5", "4,799,995,200,000 runs in all"),
        (f"{COMPARE} bbob --runs 100001", "runs must be from 1 to 100,000"),
        (f"{COMPARE} bbob --runs 1500", "1.4 GB of memory, for the results of 360,000 runs"),
        (f"{COMPARE} bbob --seed 9223372036854775807", "seed must be from 0 to"),
        (f"{COMPARE} bbob --workers 1025", "workers must be from 1 to 1,024"),
        (f"{COMPARE} bbob --workers 1000", "memory, for 1,000 workers"),
        ("compare de --out out --problems bbob --budget 1e13", "budget must be from 1 to"),
        ("league de pso --out out --budget 9 --problems bbob --runs 1e5", "24,000,000 runs in all"),
        ("train ppo --out out --envs 100001", "envs must be from 1 to 100,000"),
        ("train ppo --out out --envs 5e4", "memory, for 50,000 environments in 10-D"),
        ("train ppo --out out --hidden 65537", "hidden must be from 1 to 65,536"),
        ("train ppo --out out --validation-episodes 1e9", "must be from 1 to 100,000"),
        ("train ppo --out out --budget-per-dim 1e12", "budget must be from 1 to"),
        ("train ppo --out out --env CartPole --hidden 6e4,6e4", "mostly for the networks"),
        ("train ppo --out out --env CartPole --fragment 1e7 --steps 1e9", "batch of 160,000,000"),
        ("train recurrent-ppo --out out --env CartPole --lstm-width 16e3", "for the networks"),
        ("train dqn --out out --env CartPole --replay-size 1e9", "replay buffer of 1,000,000,000"),
        ("tune pbt --out out --members 1001", "members must be from 2 to 1,000"),
        ("tune pbt --out out --env CartPole --members 1e3 --hidden 500,500", "of 1,000 members"),
        ("tune pbt --out out --env CartPole --steps 1e9 --space fragment=log:9:1e8", "a batch of"),
    ],
)
def test_a_command_is_refused_and_leaves_no_folder(
    one_gigabyte, capsys, monkeypatch, words, message
):
    monkeypatch.setattr("metaopt.training.learner.Learner", None)  # no network is made first
    assert main(words.split()) == 2
    assert message in capsys.readouterr().err
    assert not Path("out").exists()


def never_called(x):
    raise AssertionError


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metaopt.problem("bbob", 1, dim=10**9), "from 2 to 100"),
        (lambda: metaopt.minimize(never_called, itertools.repeat((0, 1))), "100,000 coordinates"),
        (lambda: metaopt.function_problem(never_called, [(0, 1)] * 100_001), "100,000 coord"),
        (lambda: metaopt.minimize(never_called, [(0, 1)] * 9_000, method="cma-es"), "in 9,000-D"),
        (lambda: metaopt.minimize(never_called, [(0, 1)], budget=1e9, method="de"), "history"),
        (lambda: metaopt.AskTell([(0, 1)] * 100_000, method="l-shade"), "l-shade in 100,000-D"),
        (
            lambda: metaopt.compare(
                ["de", "jso"], metaopt.function_problem(never_called, [(0, 1)] * 9_000), 100
            ),
            "jso in 9,000-D",
        ),
        (lambda: gymnasium.make_vec("metaopt/Operator-v0", 10**9), "from 1 to 100,000"),
        (
            lambda: gymnasium.make_vec("metaopt/Operator-v0", 5_000, problems="cec2021:d100"),
            "5,000 environments in 100-D",
        ),
    ],
)
def test_a_call_is_refused_before_the_first_evaluation(one_gigabyte, call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_a_search_that_can_stop_may_have_any_budget(one_gigabyte):
    result = metaopt.minimize(np.sum, [(0, 1)], budget=limits.MAX_BUDGET, method="de", target=0.5)
    assert (result.nfev, result.success) == (51, True)  # a generation, and a check for noise


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs pipes and devices")
@pytest.mark.parametrize(
    "words",
    [
        f"{COMPARE} set.toml",
        f"{COMPARE} cec2021:f1:i0 --cec-data .",
        "train ppo --out out --config set.toml",
        "tune pbt --out out --config set.toml",
        "report runs.csv --out out",
        "compare best.pt --out out --budget 9 --problems bbob",
    ],
)
@pytest.mark.parametrize(
    "make", [getattr(os, "mkfifo", None), lambda name: Path(name).symlink_to("/dev/zero")]
)
def test_a_file_that_never_ends_is_not_read(one_gigabyte, capsys, words, make):
    for name in ("set.toml", "shift_data_1.txt", "runs.csv", "best.pt"):
        make(name)
    assert main(words.split()) == 2
    assert "not a file" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("read", "size", "message"),
    [
        (metaopt.problem_set, 2 * 10**7, "holds 20 MB; the limit is 10 MB"),
        (metaopt.load_results, 5 * 10**9, "holds 5 GB; the limit is 4 GB"),
        (metaopt.load_results, 2 * 10**9, "needs about 2 GB of memory"),
    ],
)
def test_a_huge_file_is_not_read(one_gigabyte, read, size, message):
    with Path("huge.toml").open("wb") as file:
        file.truncate(size)  # a hole, which takes no room on the disk
    with pytest.raises(InputError, match=message):
        read("huge.toml")


def test_rows_are_counted_in_a_file_and_across_files(one_gigabyte, monkeypatch):
    monkeypatch.setattr(run_list, "MAX_ROWS", 3)
    rows = [f"de,bbob,1,1,2,{seed},9,9,1,1\n,,,\n" for seed in range(4)]
    for name, part in {"all": rows, "most": rows[:3], "rest": rows[3:]}.items():
        Path(name).write_text(HEADER + "".join(part), encoding="utf-8")
    assert len(metaopt.load_results("most").runs) == 3
    for sources in (["all"], ["most", "rest"]):
        with pytest.raises(InputError, match="4 runs in all"):
            metaopt.load_results(sources)


@pytest.mark.parametrize(
    ("line", "files", "expected"),
    [
        ("0::/a/b", {"a/memory.max": "3000\n", "a/b/memory.max": "max\n"}, 3000),
        ("4:memory:/a", {"memory/a/memory.limit_in_bytes": "2000\n"}, 2000),
        ("4:memory:/outside", {"memory/memory.limit_in_bytes": "1000\n"}, 1000),
        ("4:cpu:/a", {"cpu/a/memory.limit_in_bytes": "2000\n"}, math.inf),
    ],
)
def test_a_containers_limit_counts(tmp_path, line, files, expected):
    machine = memory.usable_memory(tmp_path)
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": line}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
    assert machine > 10**8
    assert memory.usable_memory(tmp_path) == min(expected, machine)


@pytest.mark.parametrize("name", ["l-shade", "ipop-cma-es", "learned"])
def test_the_measured_state_is_what_a_run_allocates(name):
    method, runs = find_method(name), [Run(metaopt.problem("bbob", 1, 1, 100), 0)]
    method.run(runs, 3_000)  # loads the kernels
    tracemalloc.start()
    try:
        method.run(runs, 3_000)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 0.5 * peak < method.run_bytes(100, 3_000) < peak


def test_large_runs_go_in_smaller_batches():
    plan, method = RunList(metaopt.problem_set("bbob:d2,100"), 10**6), find_method("madde")
    plan.check([method])
    *large, small = batches = [runs for _, runs in plan.batches({"madde": [True] * 240}, 1, False)]
    assert sorted(itertools.chain(*batches)) == list(range(240))
    assert len(small) == 120
    assert 3e8 < max(map(len, large)) * method.run_bytes(100, 10**6) <= 5e8
