"""Each agent trains and resumes on a device, and its checkpoint then runs without that device.

`make gpu-check` runs the cases for CUDA.
"""

import os
import runpy
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch
from interruptions import killed_at_write
from make_samples import OURS, PPO, TRAININGS

import metaopt
from metaopt.agents.catalogue import AGENTS
from metaopt.agents.ppo import agent
from metaopt.training import trainer

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
CASES = TRAININGS | {
    "attention": ("ppo", OURS | PPO | {"env": "members", "network": "attention"}),
    "q-learning": (
        "qlpso",
        {key: OURS[key] for key in OURS if key not in ("hidden", "learning_rate")},
    ),
}
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="CUDA is absent")
USE = """
import sys, torch, metaopt
assert not torch.cuda.is_available()
assert metaopt.load_policy(sys.argv[1]).steps >= 64
if "pendulum" not in sys.argv[1]:
    results = metaopt.compare([sys.argv[1]], "bbob:f3:i1:d2", 400, controls=False, progress=False)
    assert (results.runs["evaluations"] > 0).all()
"""


def test_every_agent_has_a_case():
    assert set(AGENTS) <= set(CASES)


@pytest.mark.parametrize(
    ("device", "name"),
    [("cpu", "attention"), *(pytest.param("cuda", name, marks=needs_cuda) for name in CASES)],
)
def test_a_training_resumes_and_then_loads_on_the_cpu(device, name, tmp_path, monkeypatch):
    kind, settings = CASES[name]
    monkeypatch.setattr(trainer, "SECONDS_BETWEEN_SAVES", 0)
    with killed_at_write(12):
        metaopt.train(kind, out := tmp_path / name, device=device, progress=False, **settings)
    assert (out / "resume/state.pt").exists()
    metaopt.resume(out, progress=False)
    before = metaopt.load_policy(out / "last.pt").actor.state_dict()
    metaopt.resume(out, steps=96, progress=False)
    after = metaopt.load_policy(out / "last.pt").actor.state_dict()
    assert not all(torch.equal(before[key], after[key]) for key in before)
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, "-c", USE, out / "last.pt"], env=hidden, check=True)


def test_the_gpu_benchmark_gets_through_erls_warm_up(monkeypatch):
    monkeypatch.syspath_prepend(folder := Path(__file__).parents[2] / "benchmarks")
    measure = runpy.run_path(str(folder / "gpu.py"))["steps_per_second"]
    assert measure("erl-re2", "cpu", 0) > 0


@pytest.mark.parametrize("name", ["ppo", "attention"])
def test_a_critic_on_a_second_thread_learns_the_same(name, tmp_path, monkeypatch):
    threads, backward = set(), agent.PPO._critic_backward

    def noting(*arguments):
        threads.add(threading.current_thread())
        return backward(*arguments)

    monkeypatch.setattr(agent.PPO, "_critic_backward", noting)
    # At these sizes, MKL rounds a product otherwise on two threads.
    sizes = {"envs": 32, "fragment": 32, "hidden": 16, "steps": 2_048} if name == "ppo" else {}
    settings = CASES[name][1] | sizes | {"validations": 1}
    folders = [
        metaopt.train("ppo", tmp_path / str(n), progress=False, **settings | {"workers": n})
        for n in (1, 2)
    ]
    assert threads and threading.current_thread() not in threads
    assert len({(folder / "metrics.csv").read_text() for folder in folders}) == 1
    one, two = (metaopt.load_policy(folder / "last.pt").actor.state_dict() for folder in folders)
    assert all(torch.equal(one[key], two[key]) for key in one)
