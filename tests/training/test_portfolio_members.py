"""A user's own list of members, from training to use."""

import functools
import sys
from pathlib import Path

import pytest
from interruptions import killed_at_write

import metaopt
from metaopt import InputError
from metaopt.cli.main import main

WALKER = """
import numpy as np


class Walker:
    def __init__(self, dim, budget, rng, step=0.1):
        self.rng, self.step, self.centre = rng, step, rng.uniform(-1, 1, dim)

    def ask(self):
        return np.clip(self.rng.normal(self.centre, self.step, (9, len(self.centre))), -1, 1)

    def tell(self, points, values):
        self.centre = points[values.argmin()]
"""
SMALL = {
    "problems": "bbob:f15:d2", "budget": 400, "steps": 200, "validations": 2,
    "validation_episodes": 2, "workers": 1,
}  # fmt: skip


@pytest.fixture(autouse=True)
def walker(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    Path("walker.py").write_text(WALKER, encoding="utf-8")
    yield
    sys.modules.pop("walker", None)


def test_the_checkpoint_keeps_its_members():
    flags = [f"--{key}={value}" for key, value in SMALL.items()]
    members = "Small_CMA,de:f=0.7,cr=0.3,walker:Walker"
    assert main(["train", "ppo", "--pool", members, "--out", "mine", *flags]) == 0
    policy = metaopt.load_policy("mine")
    assert policy.config["pool"] == ("small-cma", "de:f=0.7,cr=0.3", "walker:Walker")
    assert policy.action_names[3::2] == ("de:f=0.7,cr=0.3", "Walker")
    results = metaopt.compare(["mine"], "bbob:f15:i1:d2", 400, runs=1, workers=1, progress=False)
    assert "mine/constant-Walker" in results.methods
    del sys.modules["walker"]
    with pytest.raises(InputError, match="needs walker:Walker, and loading runs no code"):
        metaopt.minimize(sum, [(0, 1)], method="mine")
    assert "walker" not in sys.modules


@pytest.mark.filterwarnings("ignore:only this program can use the checkpoints")
def test_a_training_resumes_only_with_the_members_that_it_began_with():
    from walker import Walker

    def members(step):
        return ["newton", functools.partial(Walker, step=step)]

    metaopt.train("ppo", "whole", pool=members(0.2), progress=False, **SMALL)
    with killed_at_write(14):
        metaopt.train("ppo", "cut", pool=members(0.2), progress=False, **SMALL)
    for other in (members(0.3), ["newton"], ["coordinate", members(0.2)[1]]):
        with pytest.raises(InputError, match="pool"):
            metaopt.resume("cut", pool=other, progress=False)
    metaopt.resume("cut", pool=members(0.2), progress=False)
    observations = [[0.3] * len(metaopt.load_policy("cut").feature_names)] * 50
    actions = [metaopt.load_policy(f"{name}/last.pt")(observations) for name in ("whole", "cut")]
    assert actions[0].tolist() == actions[1].tolist()


def test_members_travel_to_the_workers_of_a_tuning():
    settings = SMALL | {"workers": 2, "members": 2, "pool": "pso, walker:Walker"}
    del settings["validations"]
    metaopt.tune("pbt", "tuned", interval=100, progress=False, **settings)
    assert metaopt.load_policy("tuned").action_names[::2] == ("pso", "Walker")
