"""PPO's parts against separate computations, its checks, and its warnings."""

import copy
import warnings
from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.wrappers import TransformReward
from scipy import integrate, special, stats
from toy_tasks import Aim, Corridor, Endless, trained, untrained

from metaopt import InputError
from metaopt.agents.config import make_config
from metaopt.agents.networks.actions import ActionLayout
from metaopt.agents.networks.actor import Distribution
from metaopt.agents.networks.layers import RunningMoments
from metaopt.agents.ppo import PPOSettings
from metaopt.agents.ppo.agent import PPO
from metaopt.agents.ppo.losses import RolloutBatch, ppo_loss

# A choice of three, a bounded value and an unbounded one.
MIXED = ActionLayout(
    spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 1, (1,)), spaces.Box(-np.inf, np.inf, (1,))])
)
TINY = {"envs": 2, "hidden": 8, "epochs": 2, "minibatches": 2, "fragment": 8}


def random_outputs(rng, count):
    parts = rng.normal(size=(count, 3)), rng.uniform(-1, 1, (count, 2))
    return np.hstack([*parts, rng.uniform(0.2, 1, (count, 2))])


def distribution(outputs):
    return Distribution(torch.tensor(outputs), MIXED, torch.tensor(MIXED.bounded))


def scipy_heads(row):
    (mean, free_mean), (sigma, free_sigma) = row[3:5], row[5:]
    bounded = stats.truncnorm((-1 - mean) / sigma, (1 - mean) / sigma, mean, sigma)
    return special.softmax(row[:3]), bounded, stats.norm(free_mean, free_sigma)


def scipy_log_probabilities(row, action):
    shares, bounded, free = scipy_heads(row)
    return [np.log(shares[int(action[0])]), bounded.logpdf(action[1]), free.logpdf(action[2])]


def scipy_entropies(row):
    shares, bounded, free = scipy_heads(row)
    return [stats.entropy(shares), bounded.entropy(), free.entropy()]


def scipy_divergences(row, other):
    (shares, *own), (other_shares, *theirs) = scipy_heads(row), scipy_heads(other)
    return [stats.entropy(shares, other_shares)] + [
        integrate.fixed_quad(
            lambda x, p=p, q=q: p.pdf(x) * (p.logpdf(x) - q.logpdf(x)), *p.interval(1 - 1e-13), n=80
        )[0]
        for p, q in zip(own, theirs, strict=True)
    ]


def test_mixed_heads_equal_scipys():
    rng = np.random.default_rng(0)
    outputs, others, uniforms = random_outputs(rng, 6), random_outputs(rng, 6), rng.random((6, 3))
    actions = MIXED.sample(outputs[:, :5], outputs[:, 5:], uniforms, MIXED.bounded)
    ours = distribution(outputs)
    found = [
        ours.log_probabilities(torch.tensor(actions)),
        ours.entropies(),
        ours.divergences(distribution(others)),
    ]
    for k, row in enumerate(outputs):
        _, bounded, free = scipy_heads(row)
        quantiles = bounded.ppf(uniforms[k, 1]), free.ppf(uniforms[k, 2])
        np.testing.assert_allclose(actions[k, 1:], quantiles, atol=1e-9)
        expected = [
            scipy_log_probabilities(row, actions[k]),
            scipy_entropies(row),
            scipy_divergences(row, others[k]),
        ]
        np.testing.assert_allclose([each[k] for each in found], expected, atol=1e-8)


@pytest.mark.parametrize(
    "options", [{}, {"value_loss_cap": 0.5}, {"value_clip": 0.1}, {"clip_each_head": True}]
)
def test_the_loss_equals_a_separate_computation(options):
    rng, settings = np.random.default_rng(1), PPOSettings(clip=0.3, value_weight=0.7, **options)
    old, new = random_outputs(rng, 6), random_outputs(rng, 6)
    actions = MIXED.sample(old[:, :5], old[:, 5:], rng.random((6, 3)), MIXED.bounded)
    gains, values, old_values, targets = rng.normal(size=(4, 6))
    weights, beta = np.array([0.01, 0.2, 0.2]), 0.4
    old_logs = np.array(list(map(scipy_log_probabilities, old, actions)))
    expected = []
    for k in range(6):
        ratios = np.exp(scipy_log_probabilities(new[k], actions[k]) - old_logs[k])
        ratios = ratios if settings.clip_each_head else [np.prod(ratios)]
        surrogate = sum(min(r * gains[k], min(max(r, 0.7), 1.3) * gains[k]) for r in ratios)
        error = (values[k] - targets[k]) ** 2
        if settings.value_loss_cap:
            error = min(error, 0.5)
        if settings.value_clip:
            near = old_values[k] + np.clip(values[k] - old_values[k], -0.1, 0.1)
            error = max(error, (near - targets[k]) ** 2)
        bonus, kl = weights @ scipy_entropies(new[k]), sum(scipy_divergences(old[k], new[k]))
        expected.append(-surrogate + 0.7 * error - bonus + beta * kl)
    columns = old, actions, old, old_logs, gains[:, None], old_values, targets
    parts = ppo_loss(
        RolloutBatch(*map(torch.tensor, columns)), distribution(old), distribution(new),
        torch.tensor(values), settings, torch.tensor(weights), beta,
    )  # fmt: skip
    assert parts["loss"].item() == pytest.approx(np.mean(expected), abs=1e-7)


@pytest.mark.parametrize(("multiple", "factor"), [(2.1, 1.5), (1.9, 1), (0.6, 1), (0.4, 0.5)])
def test_the_kl_penalty_adapts_to_the_last_minibatch(multiple, factor):
    settings = PPOSettings(**TINY | {"minibatches": 1}, kl_penalty=0.2, learning_rate=0.05)
    last_kl = 2 * untrained(PPO, settings, Aim).learn()["kl"]  # the first of the two has none
    agent = untrained(PPO, replace(settings, kl_target=last_kl / multiple), Aim)
    assert [agent.learn()["kl_penalty"] for _ in range(2)] == pytest.approx([0.2, 0.2 * factor])


def test_the_penalty_and_the_bonuses_reach_the_weights():
    def after(**options):
        settings = PPOSettings(**TINY | {"epochs": 10, "learning_rate": 0.01} | options)
        agent = untrained(PPO, settings, Aim)
        return agent.learn()["kl"], agent.actor.log_std.item()

    assert after(kl_penalty=100)[0] < after()[0] / 3
    assert after(entropy=0, continuous_entropy=100)[1] == pytest.approx(0.2, abs=0.01)
    assert after(entropy=100, continuous_entropy=0)[1] < 0.15


@pytest.mark.parametrize("joint", [False, True])
def test_a_step_equals_torchs_clipping_and_adam(joint):
    agent = untrained(PPO, PPOSettings(**TINY, joint_gradient_norm=joint), Aim)
    networks = copy.deepcopy([agent.actor, agent.critic])
    groups = [list(network.parameters()) for network in networks]
    weights = groups[0] + groups[1]
    adam = torch.optim.Adam(weights, eps=1e-5)
    for x in torch.tensor([[[30.0]], [[-0.1]], [[2.0]]]):
        agent._descend((agent.actor(x).sum() + agent.critic(x).sum()) * x.item())
        adam.zero_grad()
        ((networks[0](x).sum() + networks[1](x).sum()) * x.item()).backward()
        for group in [weights] if joint else groups:
            torch.nn.utils.clip_grad_norm_(group, 0.5)
        adam.step()
    torch.testing.assert_close([*agent.actor.parameters(), *agent.critic.parameters()], weights)


def test_the_filter_equals_numpy():
    data, moments = np.random.default_rng(0).normal(1e6, 2, (200, 3)), RunningMoments(3)
    data[:, 2] = 7
    assert (moments(data) == data).all()
    for part in np.split(data, [1, 2, 30]):
        moments.include(part)
    varied = data[:, :2]
    expected = (varied - varied.mean(0)) / (varied.std(0, ddof=1) + 1e-6)
    np.testing.assert_allclose(moments(data)[:, :2], expected, atol=1e-8)
    assert moments(np.array([[0, 1e7, 8]])).tolist() == [[-10, 10, 1]]


def test_the_filter_counts_each_observation_that_was_acted_on_and_is_frozen_in_a_policy():
    agent = untrained(PPO, PPOSettings(envs=8, whole_episodes=True), Corridor)
    agent.learn()
    # Every episode starts on the first square, and never returns to it.
    assert agent.actor.filter.mean[0] == pytest.approx(8 / agent.experience.steps)
    policy = agent.policy()
    policy.act(np.eye(5), np.zeros((5, 1)))
    assert (policy.actor.filter.mean == agent.actor.filter.mean).all()


def test_schedules_interpolate_over_steps():
    settings = PPOSettings(**TINY, learning_rate="0:1e-3,32:2e-3,48:0", entropy=[[0, 1], [64, 0]])
    agent = untrained(PPO, settings, Aim, steps=80)
    rows = [agent.learn() for _ in range(5)]
    assert [row["learning_rate"] for row in rows] == pytest.approx([1e-3, 1.5e-3, 2e-3, 0, 0])
    assert [row["entropy_weight"] for row in rows] == pytest.approx([1, 0.75, 0.5, 0.25, 0])


def test_without_a_critic_the_target_is_the_discounted_return():
    settings = PPOSettings(envs=1, whole_episodes=True, gae=False, critic=False, gamma=0.5)
    agent = untrained(PPO, settings, Endless)
    batch, returns = agent._prepare(agent._collect()), [1.9375, 1.875, 1.75, 1.5, 1]
    assert batch.targets.tolist() == returns
    np.testing.assert_allclose(batch.advantages.ravel(), stats.zscore(returns), rtol=1e-5)
    assert "value_loss" not in agent.learn()


@pytest.mark.parametrize(
    ("options", "steps", "cuts"),
    [
        ({"batch_size": 8}, 8, [3]),
        ({"batch_size": 12, "fragment": 2}, 12, [1, 3, 4, 5]),
        ({"batch_size": 11, "whole_episodes": True}, 20, [4, 9]),
    ],
)
def test_a_batch_has_whole_rounds(options, steps, cuts):
    agent = untrained(PPO, PPOSettings(envs=2, **options), Endless)
    assert np.flatnonzero(agent._collect().cut[:, 0]).tolist() == cuts
    assert agent.experience.steps == steps


@pytest.mark.parametrize(
    "options",
    [
        {"shared_layers": True, "free_log_std": False, "kl_penalty": 0.2, "minibatch_size": 100},
        {"truncated_normal": True, "conditional_heads": True, "update_rule": "rmsprop"},
    ],
)
def test_the_variants_learn_a_mixed_action(options):
    settings = PPOSettings(hidden=32, fragment=16, learning_rate=5e-3, epochs=4, **options)
    policy, x = trained(PPO, settings, Aim, 10_000).policy(), np.array([[-0.7], [0.7]])
    choices, values = policy.layout.to_space(policy.act(x, np.zeros((2, 2))))
    assert choices.tolist() == [0, 1]
    np.testing.assert_allclose(values, 10 + 5 * x, atol=1)


def test_conditional_heads_see_the_first_choice():
    agent = untrained(PPO, PPOSettings(**TINY, conditional_heads=True, sample_at_test=True), Aim)
    agent.actor.given_first.data[:] = torch.tensor([[-0.5], [0.5]])
    flat = agent.policy().act(np.zeros((2, 1)), np.array([[0.1, 0.5], [0.9, 0.5]]))
    assert flat.tolist() == [[0, -0.5], [1, 0.5]]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"batch_size": 64, "minibatch_size": 65}, "minibatch_size .65. must be at most"),
        ({"gae": False}, "need whole_episodes"),
        ({"critic": False}, "gae needs the critic"),
        ({"entropy": -0.1}, "entropy must be at least 0"),
        ({"entropy": [[0, 0.1], [5, -0.1]]}, "entropy must be at least 0"),
        ({"learning_rate": [[0, 0.1]]}, "two or more"),
        ({"learning_rate": "0:1e-3,5"}, "two or more"),
        ({"learning_rate": "1:1e-3,5:1e-4"}, "must rise from 0"),
        ({"learning_rate": "0:1e-3,0:1e-4"}, "must rise from 0"),
        ({"learning_rate": "0:1e-3,5:0", "learning_rate_decay": 0.5}, "does not apply"),
        ({"batch_size": 1000, "envs": 3, "fragment": 200}, "over 10% more"),
        ({"minibatch_size": 8, "minibatches": 2}, "minibatches does not apply"),
    ],
)
def test_a_contradictory_config_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        make_config("ppo", {"env": "CartPole-v1"} | settings)


@pytest.mark.parametrize(
    ("options", "reward", "message"),
    [
        ({"value_loss_cap": 10}, 11, "above value_loss_cap"),
        ({"shared_layers": True}, 11, "drowns the policy"),
        ({}, np.nan, "KL divergence is NaN"),
        ({"value_loss_cap": 10, "shared_layers": True}, 1, None),
    ],
)
def test_each_warning_comes_once(options, reward, message):
    settings = PPOSettings(**TINY, normalize_values=False, **options)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        trained(PPO, settings, lambda: TransformReward(Endless(), lambda _: reward), 48)
    assert [message in str(each.message) for each in caught] == [True] * bool(message)
