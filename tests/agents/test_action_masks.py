"""PPO and DQN obey `info["action_mask"]` when they act and when they learn."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from interruptions import contents, finish_in_fits
from toy_tasks import experience_of, trained, untrained

import metaopt
from metaopt.agents.dqn import DQNSettings
from metaopt.agents.dqn.agent import DQN
from metaopt.agents.networks.actions import ActionLayout
from metaopt.agents.ppo import PPOSettings
from metaopt.agents.ppo.agent import PPO
from metaopt.training import trainer

SMALL = {"hidden": 16, "envs": 4, "steps": 600, "validations": 1, "validation_episodes": 2}
SMALL |= {"progress": False}
AGENTS = {
    "ppo": {"fragment": 16, "epochs": 2},
    "recurrent-ppo": {"fragment": 16, "epochs": 1, "lstm_width": 4},
    "dqn": {"batch_size": 16, "updates_per_step": 1},
}


class Strict(gymnasium.Wrapper):
    """Fails on an action that the last mask ruled out."""

    def reset(self, *, seed=None, options=None):
        observation, self.info = self.env.reset(seed=seed)
        return observation, self.info

    def step(self, action):
        assert self.info["action_mask"][action]
        *result, self.info = self.env.step(action)
        return *result, self.info


def strict_taxi():
    newest = max(spec.id for spec in gymnasium.registry.values() if spec.name == "Taxi")
    return Strict(gymnasium.make(newest, max_episode_steps=30).env)


@pytest.fixture
def taxi(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("StrictTaxi-v0", strict_taxi, max_episode_steps=30)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    return spec.id


@pytest.mark.parametrize("agent", AGENTS)
def test_no_ruled_out_action_is_taken_in_training_validation_or_use(agent, taxi, tmp_path):
    policy = metaopt.load_policy(metaopt.train(agent, tmp_path, env=taxi, **SMALL, **AGENTS[agent]))
    env, memory = gymnasium.make(taxi), policy.new_memory(1)
    envs, memories = gymnasium.make_vec(taxi, 3), policy.new_memory(3)
    (state, info), (states, infos) = env.reset(seed=0), envs.reset(seed=0)
    one_hot = np.eye(500)
    for _ in range(10):
        state, *_, info = env.step(policy(one_hot[state], memory, action_mask=info["action_mask"]))
        actions = policy(one_hot[states], memories, action_mask=infos["action_mask"])
        states, *_, infos = envs.step(actions)


@pytest.mark.parametrize("agent", ["ppo", "dqn"])
def test_a_masked_training_resumes_exactly(agent, taxi, tmp_path, monkeypatch):
    def start(out):
        return metaopt.train(agent, out, env=taxi, **SMALL | {"steps": 80}, **AGENTS[agent])

    whole = start(tmp_path / "whole")
    monkeypatch.setattr(trainer, "SECONDS_BETWEEN_SAVES", 0)
    assert finish_in_fits(start, tmp_path / "fits", [10, *[20] * 9])
    assert contents(tmp_path / "fits") == contents(whole)


class Tease(gymnasium.Env):
    """Two steps that look alike. Action 1 pays 1, but the second step rules it out.

    So only that step has a mask, and after it nothing is allowed.
    """

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.is_first = True
        return np.ones(1, np.float32), {}

    def step(self, action):
        assert self.is_first or action == 0
        ends, self.is_first = not self.is_first, False
        return np.ones(1, np.float32), float(action), ends, False, {"action_mask": [1 - ends, 0]}


@pytest.mark.parametrize("double", [True, False])
def test_dqn_bootstraps_from_allowed_actions_alone(double):
    # Q(0) = ½·½·Q(0) = 0 and Q(1) = 1 + ½·Q(0) = 1. Over all actions they would be about 1 and 2.
    settings = DQNSettings(
        envs=8, hidden=(8,), gamma=0.5, n_step=1, batch_size=32, target_interval=10, double=double,
        learning_rate=0.01, updates_per_step=1,
    )  # fmt: skip
    agent = trained(DQN, settings, Tease, 2_400)
    assert agent.q_values(torch.ones(1, 1))[0].tolist() == pytest.approx([0, 1], abs=0.05)


def test_ppo_takes_its_probabilities_among_allowed_actions():
    settings = PPOSettings(envs=4, fragment=8, epochs=1, minibatches=1, hidden=(8,))
    metrics = untrained(PPO, settings, Tease).learn()
    # Half of the steps have two equal options, and the others have one.
    assert metrics["entropy"] == pytest.approx(np.log(2) / 2, abs=1e-3)
    assert metrics["probability"] == pytest.approx([0.75, 0.25], abs=0.01)
    assert (metrics["ratio"], metrics["kl"]) == pytest.approx((1, 0), abs=1e-6)


def flags(*numbers):
    return np.array(numbers, np.int8)


@pytest.mark.parametrize(
    ("space", "mask"),
    [
        (spaces.Discrete(3, start=5), flags(0, 1, 0)),
        (spaces.MultiDiscrete([2, 3]), (flags(0, 1), flags(1, 0, 0))),
        (spaces.MultiBinary(2), flags(1, 0)),
        (spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 0, (1,))]), (flags(0, 1), None)),
        (spaces.Dict(a=spaces.Discrete(2), b=spaces.Discrete(3)),
         {"a": flags(0, 1), "b": flags(0, 0, 1)}),
    ],
)  # fmt: skip
def test_a_mask_means_what_it_means_to_gymnasiums_sample(space, mask):
    class Masked(gymnasium.Env):
        observation_space, action_space = spaces.Discrete(1), space

        def reset(self, *, seed=None, options=None):
            return 0, {"action_mask": mask}

    experience, layout = experience_of([Masked] * 2), ActionLayout(space)
    outputs = np.hstack([experience.masks, np.zeros((2, layout.continuous))])
    actions = layout.to_space(layout.likeliest(outputs, np.zeros((2, layout.width))))
    first = next(gymnasium.vector.utils.iterate(experience.envs.action_space, actions))
    assert experience.masks.sum() == 2 * len(layout.choices)
    assert np.array_equal(*(spaces.flatten(space, each) for each in (first, space.sample(mask))))


@pytest.mark.parametrize(
    ("mask", "message"),
    [([1, 0, 1], "each of the 2 options"), ([0.5, 1], "a 0 or a 1"), ([0, 0], "every action")],
)
def test_a_bad_mask_is_refused(mask, message):
    class Bad(Tease):
        def reset(self, *, seed=None, options=None):
            return super().reset()[0], {"action_mask": np.array(mask)}

    with pytest.raises(metaopt.InputError, match=message):
        experience_of([Bad])
