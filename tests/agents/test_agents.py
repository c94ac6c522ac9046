"""PPO and DQN on toy tasks with known answers, and their parts against separate computations."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from scipy import special, stats
from stable_baselines3.common.buffers import RolloutBuffer
from toy_tasks import Aim, Corridor, Endless, experience_of, trained

from metaopt.agents.dqn import DQNSettings
from metaopt.agents.dqn.agent import DQN
from metaopt.agents.experience import Transition
from metaopt.agents.networks.actions import ActionLayout
from metaopt.agents.ppo import PPOSettings
from metaopt.agents.ppo.agent import PPO
from metaopt.agents.ppo.losses import advantages
from metaopt.agents.replay import ReplayBuffer

SMALL_PPO = {"hidden": 32, "fragment": 16, "learning_rate": 5e-3, "epochs": 4, "minibatches": 2}
SMALL_DQN = {"hidden": 32, "learning_rate": 1e-2, "target_interval": 10, "updates_per_step": 1}


@pytest.mark.parametrize("options", [{}, {"whole_episodes": True, "value_clip": 0.2, "envs": 64}])
def test_ppo_gives_up_a_small_reward_for_a_later_large_one(options):
    agent = trained(PPO, PPOSettings(**SMALL_PPO | options), Corridor, 8_000)
    assert agent.policy().act(np.eye(5)[:4], np.zeros((4, 1))).ravel().tolist() == [1] * 4
    assert np.mean(agent.experience.episode_figures["return"][-100:]) > 0.9


@pytest.mark.parametrize("options", [{}, {"double": False, "dueling": False, "target_interval": 1}])
def test_dqn_learns_the_corridors_q_values(options):
    settings = DQNSettings(**SMALL_DQN | options, gamma=0.9, n_step=1, epsilon_end=0.5)
    q_values = trained(DQN, settings, Corridor, 8_000).q_values(torch.eye(5)[:4]).detach().numpy()
    np.testing.assert_allclose(q_values, [[0.2, 0.9**k] for k in (3, 2, 1, 0)], atol=0.02)


@pytest.mark.parametrize(("terminates", "value"), [(False, 1 / (1 - 0.8)), (True, 1.0)])
def test_time_limits_bootstrap_and_terminations_do_not(terminates, value):
    def make():
        return Endless(terminates)

    dqn = trained(DQN, DQNSettings(**SMALL_DQN, gamma=0.8, n_step=3), make, 5_000)
    assert dqn.q_values(torch.ones(1, 1))[0].tolist() == pytest.approx([value] * 2, rel=0.02)
    ppo = trained(PPO, PPOSettings(**SMALL_PPO, gamma=0.8), make, 8_000)
    scaled, moments = ppo.critic(torch.zeros(1, 1)).item(), ppo.return_moments  # 1 is filtered to 0
    assert scaled * moments.scale + moments.mean == pytest.approx(value, rel=0.02)


def test_an_untrained_dqn_has_no_favourite_action():
    policy = DQN(experience_of([Corridor]), DQNSettings(), 1, seed=0).policy()
    uniforms = np.linspace(0, 1, 10, endpoint=False)[:, None]
    assert policy.act(np.eye(5)[[0] * 10], uniforms).ravel().tolist() == [0] * 5 + [1] * 5


def test_ppo_learns_a_choice_together_with_a_continuous_value():
    policy = trained(PPO, PPOSettings(**SMALL_PPO), Aim, 15_000).policy()
    x = np.array([[-0.8], [-0.3], [0.3], [0.8]])
    choices, values = policy.layout.to_space(policy.act(x, np.zeros((4, 2))))
    assert choices.tolist() == [0, 0, 1, 1]
    np.testing.assert_allclose(values, 10 + 5 * x, atol=0.7)


def test_gae_equals_stable_baselines():
    rng, steps, envs = np.random.default_rng(0), 20, 3
    rewards, values = rng.normal(size=(steps, envs)), rng.normal(size=(steps + 1, envs))
    ended = rng.random((steps, envs)) < 0.2
    theirs = RolloutBuffer(steps, Aim.observation_space, spaces.Discrete(2), "cpu", 0.7, 0.9, envs)
    theirs.rewards[:], theirs.values[:], theirs.episode_starts[1:] = (
        rewards,
        values[:-1],
        ended[:-1],
    )
    theirs.compute_returns_and_advantage(torch.tensor(values[-1]), ended[-1])
    ours = advantages(rewards, values[:-1], values[1:], ended, ended, 0.9, 0.7)
    np.testing.assert_allclose(ours, theirs.advantages, atol=1e-5)


def test_n_step_returns_stop_at_the_end_of_an_episode():
    replay = ReplayBuffer(10, n_step=3, gamma=0.5)
    for t in range(3):  # environment 0 goes on, 1 terminates at t = 1, and 2 is truncated there
        ends = np.array([False, t == 1, t == 1])
        now, rewards = np.array([[0, t], [1, t], [2, t]]), np.full(3, 4.0**t)
        terminated = ends & [False, True, False]
        replay.add(
            Transition(
                now, np.zeros((3, 1)), rewards, now + np.array([0, 1]), terminated, ends, None
            )
        )
    sample = replay.sample(100, np.random.default_rng(0))
    rows = np.column_stack(
        [sample.observations, sample.returns, sample.discounts, sample.later_observations[:, 1]]
    )
    assert np.unique(rows, axis=0).tolist() == [
        [0, 0, 7, 0.125, 3],
        [1, 0, 3, 0, 2],
        [2, 0, 3, 0.25, 2],
    ]


def test_whole_episodes_count_each_environment_once():
    experience = experience_of([Endless, lambda: Endless(terminates=True)])
    for batch in (1, 2):
        steps = experience.whole_episodes(lambda observations: np.zeros((2, 1)))
        assert np.sum([step.valid for step in steps], axis=0).tolist() == [5, 1]
        assert (experience.steps, experience.episode_figures["return"]) == (
            6 * batch,
            [1, 5] * batch,
        )


def test_sampled_actions_follow_their_distributions():
    layout, count = ActionLayout(Aim.action_space), 20_000
    uniforms = np.random.default_rng(0).random((count, 2))
    flat = layout.sample(np.tile([0.0, 1.0, 0.3], (count, 1)), np.array([0.2]), uniforms)
    assert stats.binomtest(int(flat[:, 0].sum()), count, special.expit(1)).pvalue > 1e-3
    assert stats.kstest(flat[:, 1], stats.norm(0.3, 0.2).cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(3, start=-1),
        spaces.MultiDiscrete([[2, 3], [4, 5]]),
        spaces.MultiBinary(3),
        spaces.Box(-np.inf, np.inf, (2, 2)),
        spaces.Dict(a=spaces.Box(1, 2, (2,)), b=spaces.Tuple([spaces.Discrete(2)])),
    ],
)
def test_any_action_space_gets_valid_actions(space):
    layout, rng = ActionLayout(space), np.random.default_rng(0)
    outputs = rng.normal(size=(30, layout.outputs))
    flat = layout.sample(outputs, np.ones(layout.continuous), rng.random((30, layout.width)))
    assert layout.to_space(flat) in gymnasium.vector.utils.batch_space(space, 30)
