"""ERL-Re²'s fitness, values and updates, on tasks with known answers."""

import copy

import gymnasium
import numpy as np
import pytest
import torch
from torch import nn
from toy_tasks import Wage, untrained

from metaopt.agents.erl import ERLSettings
from metaopt.agents.erl.agent import ERL
from metaopt.agents.erl.networks import act
from metaopt.agents.erl.play import play_heads, surrogate_fitness
from metaopt.agents.replay import ReplayBuffer

SMALL = {"hidden": 6, "critic_hidden": 16, "embedding_width": 8, "batch_size": 32}


def agent_on(make=Wage, steps=10**9, **options):
    settings = ERLSettings(**SMALL | {"warm_up_steps": 0, "test_episodes": 1} | options)
    return untrained(ERL, settings, make, steps)


def constant_heads(*actions):
    heads = torch.zeros(len(actions), 2, SMALL["hidden"] + 1)
    heads[:, 0, -1] = torch.tensor(actions).atanh()
    return heads


def fit(agent, heads, updates):
    """Learn from random actions."""
    agent.settings = ERLSettings(**vars(agent.settings) | {"warm_up_steps": 10**6})
    for _ in range(60):
        agent.learn()
    agent.gradients.set_learning_rate(5e-3)
    for _ in range(updates):
        agent.gradients.update(agent._batch(64), heads, agent.rng)


@pytest.mark.parametrize(
    ("length", "terminates", "expected"),
    [
        # Rewards of 1.5 or 0.5, a discount of 1/2, three steps, and a value of 80 in state 3.
        (5, True, [1.5 + 0.75 + 0.375 + 10, 0.5 + 0.25 + 0.125 + 10]),
        (3, False, [12.625, 10.875]),
        (3, True, [2.625, 0.875]),
        (2, True, [2.25, 0.75]),
        (2, False, [2.25, 0.75]),
    ],
)
def test_surrogate_fitness_equals_a_worked_example(length, terminates, expected):
    agent = agent_on(lambda: Wage(length, terminates))
    heads = constant_heads(0.5, -0.5)
    played, _ = play_heads(agent.experience, agent.actor, heads, [0, 1], horizon=3)
    fitness = surrogate_fitness(played.steps, 3, 0.5, lambda seen: 50 + 10 * seen[..., 0])
    np.testing.assert_allclose(fitness, expected, rtol=1e-6)


@pytest.mark.parametrize("theta", [0, 1])
def test_a_generation_judges_by_the_lower_twin_or_by_whole_returns(theta):
    agent = agent_on(
        lambda: Wage(5), gamma=0.5, surrogate_steps=3, full_fitness_probability=theta,
        population_size=2, fitness_episodes=2, updates_per_frame=1e-9,
    )  # fmt: skip
    members = zip(agent.population.members, constant_heads(-0.5, 0.5), strict=True)
    agent.population.members = [each._replace(head=head) for each, head in members]
    output = agent.gradients.value.twins.blocks[-1].linear
    output.weight.data[:], output.bias.data[:, 0, 0] = 0, torch.tensor([200.0, 80.0])
    metrics = agent.learn()
    expected = [2.5, 7.5] if theta else [10.875, 12.625]
    np.testing.assert_allclose(agent.population.fitness, expected, rtol=1e-6)
    assert metrics["champion_return"] == metrics["best_return"] == pytest.approx(7.5)
    assert agent.actor.chosen == agent.actor.champion == 1
    assert agent.experience.steps == len(agent._replay) == 5 + 2 * 2 * (5 if theta else 3)


def test_the_value_function_tells_two_policies_apart():
    agent = agent_on(lambda: Wage(has_clock=False), gamma=0.5, tau=0.3, value_all_policies=True)
    heads = constant_heads(0.8, -0.8)
    fit(agent, heads, 300)
    # They earn 1.8 and 0.2 a step, for ever. After one and the same action that is worth half.
    own = agent.gradients.values_of(heads, torch.zeros(2, 1, 1))
    np.testing.assert_allclose(own[:, 0], [3.6, 0.4], atol=0.2)
    same = agent.gradients.value(torch.zeros(2, 1, 3), heads).detach()
    np.testing.assert_allclose(same[..., 0], [[1 + 1.8, 1 + 0.2]] * 2, atol=0.2)


@pytest.mark.parametrize("terminates", [False, True])
def test_time_limits_bootstrap_and_terminations_do_not(terminates):
    def make():
        return gymnasium.wrappers.TransformReward(Wage(1, terminates, False), lambda _: 1.0)

    agent = agent_on(make, gamma=0.5, tau=0.3)
    heads = constant_heads(0.0)
    fit(agent, heads, 100)
    q = agent.actor.critic(torch.zeros(1, 1), torch.zeros(1, 2)).detach()
    p = agent.gradients.values_of(heads, torch.zeros(1, 1, 1))
    np.testing.assert_allclose(torch.cat([q, p]), 1.0 if terminates else 2.0, atol=0.1)


def plain_twin(critic, twin, extra_inputs=None):
    """One twin, from torch's own layers."""

    def linear(weight, bias):
        layer = nn.Linear(*weight.shape)
        layer.weight.data, layer.bias.data = weight.detach().T, bias.detach()[0]
        return layer

    weight = critic.entry.weight[twin]
    weight = weight if extra_inputs is None else torch.cat([weight, extra_inputs[twin]])
    layers = [linear(weight, critic.entry.bias[twin])]
    for block in critic.blocks:
        norm = nn.LayerNorm(block.scale.shape[-1])
        norm.weight.data, norm.bias.data = block.scale.data[twin, 0], block.shift.data[twin, 0]
        layers += [norm, nn.LeakyReLU(), linear(block.linear.weight[twin], block.linear.bias[twin])]
    return nn.Sequential(*layers)


def plain_value(value, twin, inputs, head):
    x = head
    for k, layer in enumerate(value.embedding):
        x = x @ layer.weight[twin] + layer.bias[twin]
        x = nn.functional.leaky_relu(x) if k < 2 else x
    both = torch.cat([inputs, x.mean(dim=0).expand(len(inputs), -1)], dim=1)
    return plain_twin(value.twins, twin, value.mixer)(both)


def test_an_update_follows_the_papers_losses():
    agent = agent_on(
        critic_hidden=(8, 5), population_size=2, encoder_policies=3, value_all_policies=True,
        rl_weight=0.3, population_weight=2.0, max_gradient_norm=0, target_noise=0, tau=0.25,
    )  # fmt: skip
    gradients, population = agent.gradients, agent.population.heads
    fit(agent, population, 5)  # so that the targets differ, and the policy's turn is next
    batch, old = agent._batch(16), copy.deepcopy(gradients)
    states, later, pool = (
        batch.observations,
        batch.later_observations,
        [*population, old.head.weights.data],
    )
    figures = gradients.update(batch, population, agent.rng)

    def loss(value_of, target_of, next_actions):
        values = [target_of(k, torch.cat([later, next_actions], dim=1)) for k in (0, 1)]
        goals = batch.returns[:, None] + batch.discounts[:, None] * torch.minimum(*values)
        taken = torch.cat([states, batch.actions], dim=1)
        return sum(nn.functional.mse_loss(value_of(k, taken), goals) for k in (0, 1))

    critic_loss = loss(
        lambda k, x: plain_twin(old.critic, k)(x),
        lambda k, x: plain_twin(old.targets["critic"], k)(x),
        old.targets["head"](old.targets["encoder"](later)),
    )
    value_loss = sum(
        loss(
            lambda k, x, head=head: plain_value(old.value, k, x, head),
            lambda k, x, head=head: plain_value(old.targets["value"], k, x, head),
            act(head, old.encoder(later)),
        )
        for head in pool
    )
    torch.testing.assert_close(figures["critic_loss"], critic_loss)
    torch.testing.assert_close(figures["value_loss"], value_loss)

    def inputs(head):
        return torch.cat([states, act(head, old.encoder(states))], dim=1)

    own = -plain_twin(gradients.critic, 0)(inputs(old.head.weights)).mean()
    shared = sum(plain_value(gradients.value, 0, inputs(head), head).mean() for head in pool)
    expected = [
        *torch.autograd.grad(own, old.head.weights, retain_graph=True),
        *torch.autograd.grad(0.3 * own - 2 * shared, [*old.encoder.parameters()]),
    ]
    found = [each.grad for each in (gradients.head.weights, *gradients.encoder.parameters())]
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-7)
    assert torch.equal(population, agent.population.heads)
    for name, target in gradients.targets.items():
        networks = target, old.targets[name], getattr(gradients, name)
        after, before, online = (nn.utils.parameters_to_vector(n.parameters()) for n in networks)
        torch.testing.assert_close(after, 0.75 * before + 0.25 * online)


def test_the_population_acts_in_one_pass_and_each_member_for_itself():
    agent = agent_on(lambda: gymnasium.make("Pendulum-v1", max_episode_steps=5))
    actor, heads, sizes = agent.actor, agent.population.heads, []
    actor.encoder.register_forward_hook(lambda _, inputs, __: sizes.append(len(inputs[0])))
    together = play_heads(agent.experience, actor, heads, [3, 4])[0].returns
    assert sizes == [10] * 5
    alone = [play_heads(agent.experience, actor, h[None], [3, 4])[0].returns[0] for h in heads]
    np.testing.assert_allclose(together, alone, rtol=1e-5)
    assert len(set(together)) == 5


def test_there_is_an_update_for_each_frame_after_the_warm_up_and_a_sync_on_time():
    agent = agent_on(warm_up_steps=12, sync_interval=2, full_fitness_probability=1)
    first = agent.population.heads
    assert "loss" not in agent.learn() | agent.learn()
    assert agent.gradients.updates == 0 and torch.equal(agent.population.heads, first)
    for generation in range(1, 5):
        metrics = agent.learn()
        assert agent.gradients.updates == 4 + 24 * (generation - 1)
        is_synced = (agent.actor.heads[:-1] == agent.actor.heads[-1]).all(dim=(1, 2)).any()
        assert is_synced or generation % 2
        assert agent.population.fates.sum() == generation // 2
    assert sum(metrics[f"rl_{fate}_rate"] for fate in ("elite", "selected", "discarded")) == 1


@pytest.mark.parametrize(
    "options",
    [{"rl": False}, {"evolution": False}, {"value_input": "features", "surrogate_steps": 2}],
    ids=str,
)
def test_each_half_learns_to_earn(options):
    agent = agent_on(steps=250 if options.get("rl", True) else 1_500, learning_rate=0.02, **options)
    encoder = copy.deepcopy(agent.actor.encoder.state_dict())
    while agent.progress < 1:
        metrics = agent.learn()
    assert metrics["best_return"] > 7.5  # of 8, where doing nothing earns 4
    assert agent.total_steps <= agent.experience.steps < agent.total_steps + 5
    is_kept = all(map(torch.equal, encoder.values(), agent.actor.encoder.state_dict().values()))
    assert is_kept == (not agent.settings.rl) == ("loss" not in metrics)
    assert ("champion_return" in metrics) == agent.settings.evolution
    assert ("value_loss" in metrics) == (agent.settings.evolution and agent.settings.rl)


@pytest.mark.parametrize("terminates", [False, True])
def test_n_step_returns_stop_where_the_episode_does(terminates):
    agent = agent_on(lambda: Wage(4, terminates))
    for horizon, summed, later in ((9, [2, 2, 2, 1], [2, 3, 4, 4]), (3, [2, 2, 1], [2, 3, 3])):
        played, _ = play_heads(agent.experience, agent.actor, constant_heads(0.0), [0], horizon)
        replay = ReplayBuffer(9, n_step=2, gamma=0.5)
        replay.add_episodes(played.episodes)
        _, _, returns, found, seen = replay.state_dict()["columns"]
        assert returns.tolist() == [1.5] * (len(later) - 1) + [1]
        assert seen[:, 0].tolist() == later
        goes_on = (np.array(later) < 4) | (not terminates)
        assert found.tolist() == (0.5 ** np.array(summed) * goes_on).tolist()


@pytest.mark.parametrize("rl", [False, True])
def test_the_filter_is_fitted_in_the_warm_up_and_is_part_of_the_policy(rl):
    agent = agent_on(lambda: Wage(4), normalize_observations=True, warm_up_steps=8, rl=rl)
    for _ in range(3):
        metrics = agent.learn()
    states = np.arange(4.0)[:, None]
    expected = (states - 1.5) / np.tile(states, 2).std(ddof=1)  # of two episodes
    np.testing.assert_allclose(agent.actor.read(states), expected, rtol=1e-5)
    actions = agent.policy().act(states, np.zeros((4, 2)))
    assert 4 + actions[:, 0].sum() == pytest.approx(metrics["best_return"], rel=1e-5)
