"""Any agent's state and checkpoints, and agents that users bring."""

import copy
import sys

import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.envs.toy_text import FrozenLakeEnv
from toy_tasks import Recall, Wage, untrained

import metaopt
from metaopt.agents.agent import Agent
from metaopt.agents.catalogue import AGENTS
from metaopt.agents.checkpoint import from_bytes, to_bytes
from metaopt.agents.networks.actions import build_space, describe_space
from metaopt.cli.main import main

PPO = {"fragment": 5, "epochs": 2, "kl_penalty": 0.1, "kl_target": 1e-9}
OPTIONS = {"ppo": PPO, "recurrent-ppo": PPO, "dqn": {"batch_size": 4, "n_step": 2}}
OPTIONS["q-learning"] = {}
OPTIONS["erl-re2"] = {
    "critic_hidden": 4, "batch_size": 4, "updates_per_frame": 0.1, "warm_up_steps": 0,
    "sync_interval": 1, "surrogate_steps": 2, "mutation": "proximal", "test_episodes": 1,
}  # fmt: skip
OWN_AGENT = """
from dataclasses import dataclass
import torch
from metaopt import Actor, Agent, AgentSettings, setting

@dataclass(frozen=True)
class Settings(AgentSettings):
    favourite: int = setting(0, "the action to learn")

class Constant(Actor):
    def __init__(self, inputs, layout):
        super().__init__(inputs, layout)
        self.scores = torch.nn.Parameter(torch.zeros(layout.outputs))

    def forward(self, observations):
        return self.scores.expand(len(observations), -1)

class Stubborn(Agent):
    settings_type = Settings

    @classmethod
    def make_actor(cls, inputs, layout, settings, generator):
        return Constant(inputs, layout)

    def learn(self):
        self.experience.step(self.rng.integers(2, size=(self.experience.count, 1)))
        self.actor.scores.data[self.settings.favourite] += 1
        return {}
"""


@pytest.mark.parametrize("name", AGENTS)
def test_a_restored_agent_goes_on_bit_for_bit(name):
    kind = AGENTS[name]
    settings = kind.settings(envs=3, hidden=8, **OPTIONS[name])
    task = {"erl-re2": Wage, "q-learning": FrozenLakeEnv}.get(name, Recall)
    first, second = (untrained(kind.load(), settings, task, 500, seed) for seed in (0, 1))
    for _ in range(4):
        first.learn()
    second.experience = copy.deepcopy(first.experience)  # the environments are not in the state
    second.experience.steps = 0
    second.restore(from_bytes(to_bytes(first.state())))
    for _ in range(3):
        assert first.learn()["loss"] == second.learn()["loss"]
    torch.testing.assert_close(first.actor.state_dict(), second.actor.state_dict(), rtol=0, atol=0)


def test_a_users_agent_trains_and_its_checkpoint_imports_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "stubborn.py").write_text(OWN_AGENT)
    options = "--favourite 2 --steps 50 --budget 300 --problems bbob:f3:d2 --validations 1"
    words = f"train stubborn:Stubborn --out out {options} --validation-episodes 2"
    assert main(words.split()) == 0
    policy = metaopt.load_policy("out/last.pt")
    assert policy.act(np.zeros((1, policy.actor.inputs)), np.zeros((1, 1))).item() == 2
    assert len(metaopt.compare(["out/last.pt"], "bbob:f3:i1:d2", 100, controls=False).runs) == 3
    del sys.modules["stubborn"]
    with pytest.raises(metaopt.InputError, match="import stubborn first"):
        metaopt.load_policy("out")
    assert "stubborn" not in sys.modules


def test_a_stored_environment_is_not_imported(tmp_path):
    metaopt.train("ppo", tmp_path, env="CartPole-v1", steps=16, validations=1, progress=False)
    stored = from_bytes((tmp_path / "best.pt").read_bytes())
    stored["config"]["env"] = "no_such_module:Env-v0"
    torch.save(stored, tmp_path / "best.pt")
    assert metaopt.load_policy(tmp_path).layout.space == spaces.Discrete(2)


class Idle(Agent):
    def learn(self):
        return {}


class Exploding(Agent):
    def learn(self):
        self.experience.step(np.zeros((self.experience.count, 1)))
        self.actor.head.bias.data.fill_(np.nan)
        return {}


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        (dict, "subclass of"),
        (Agent, "lacks learn"),
        (Idle, "must step"),
        (Exploding, "weights are not finite"),
    ],
)
def test_an_agent_that_breaks_the_contract_is_told(tmp_path, agent, message):
    with pytest.raises(metaopt.InputError, match=message):
        metaopt.train(agent, tmp_path, env="CartPole-v1", steps=16, progress=False)


def test_action_spaces_are_stored_as_they_are():
    parts = [
        ("z", spaces.Box(np.array([0, -np.inf]), np.array([1.5, 2]), dtype=np.float64)),
        ("a", spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary([2, 2])])),
        ("m", spaces.MultiDiscrete([2, 3], start=[1, 0])),
        ("i", spaces.Box(0, 9, (2, 1), np.int32)),
    ]
    rebuilt = build_space(from_bytes(to_bytes(describe_space(spaces.Dict(parts)))))
    assert list(rebuilt.items()) == parts
