"""Recurrent PPO: its fragments, its replay, and what only a memory can do."""

import numpy as np
import pytest
import torch
from toy_tasks import Recall, trained, untrained

from metaopt import InputError
from metaopt.agents.ppo import PPOSettings, RecurrentPPOSettings
from metaopt.agents.ppo.agent import PPO
from metaopt.agents.ppo.recurrent import RecurrentPPO, fragments

SMALL = {"hidden": 16, "envs": 32, "learning_rate": 1e-2, "epochs": 3, "minibatches": 2}


def test_only_the_recurrent_agent_solves_a_memory_task():
    def success(kind, settings):
        agent = trained(kind, settings, Recall, 12_000)
        policy, experience = (
            agent.policy(),
            untrained(PPO, PPOSettings(envs=200), Recall).experience,
        )
        memory, uniforms = policy.new_memory(200), np.zeros((200, 1))
        experience.whole_episodes(lambda seen: policy.act(seen, uniforms, memory))
        return np.mean(experience.episode_figures["return"])

    assert success(RecurrentPPO, RecurrentPPOSettings(**SMALL, fragment=16, lstm_width=16)) == 1
    assert success(PPO, PPOSettings(**SMALL, fragment=16)) < 0.62


def test_fragments_hold_each_step_once_and_never_span_two_episodes():
    ended = np.array([[0, 0, 1, 0, 0], [1, 0, 0, 0, 0]], bool).T
    valid = np.array([[1, 1, 1, 1, 1], [1, 0, 0, 1, 1]], bool).T
    rows, filled = fragments(ended, valid, 2)
    found = [own[real].tolist() for own, real in zip(rows.T, filled.T, strict=True)]
    assert sorted(found) == [[0, 2], [1], [4], [6, 8], [7, 9]]


@pytest.mark.parametrize(
    "options",
    [{"fragment": 7}, {"whole_episodes": True, "batch_size": 40, "shared_layers": True}],
)
def test_training_sees_the_probabilities_that_acted(options):
    """Acting, replaying and unrolling are three paths through the LSTM, which must agree."""
    settings = RecurrentPPOSettings(
        envs=4, epochs=1, lstm_width=8, lstm_fragment=3, learning_rate="0:0,1:0", **options
    )
    agent, acted, replayed = untrained(RecurrentPPO, settings, Recall), [], []
    agent.actor.head.weight.data *= 300
    agent.actor.head.register_forward_hook(
        lambda _, __, raw: (
            None if raw.requires_grad else (replayed if len(raw) > 4 else acted).append(raw)
        )
    )
    for _ in range(3):  # later batches start in the middle of episodes
        metrics = agent.learn()
        assert (metrics["kl"], metrics["ratio"]) == pytest.approx((0, 1), abs=1e-5)
    torch.testing.assert_close(torch.cat(acted), torch.cat(replayed), atol=1e-4, rtol=0)


def test_states_and_values_are_refreshed_but_old_probabilities_are_not(monkeypatch):
    settings = RecurrentPPOSettings(
        envs=4, fragment=16, epochs=2, minibatches=4, lstm_fragment=2, lstm_refresh=32
    )
    agent, seen = untrained(RecurrentPPO, settings, Recall), []
    prepare = agent._prepare

    def watched(*arguments):
        seen.append((prepare(*arguments), agent._memories[agent.actor.trunk]))
        return seen[-1][0]

    monkeypatch.setattr(agent, "_prepare", watched)
    agent.learn()
    assert len(seen) == 4  # every second of the eight minibatches
    (first, first_memories), (last, last_memories) = seen[0], seen[-1]
    assert torch.equal(first.log_probabilities, last.log_probabilities)
    assert not torch.equal(first.advantages, last.advantages)
    assert not torch.equal(first_memories, last_memories)


def test_a_recurrent_policy_insists_on_its_memory():
    policy = untrained(RecurrentPPO, RecurrentPPOSettings(), Recall).policy()
    with pytest.raises(InputError, match="needs its memory"):
        policy.act(np.zeros((1, 2)), np.zeros((1, 1)))
