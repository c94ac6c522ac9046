"""Tabular Q-learning, against its rule and against value iteration."""

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

from metaopt.agents.experience import Experience
from metaopt.agents.q_learning import QLearningSettings
from metaopt.agents.q_learning.agent import QLearning


def on_the_lake(count, steps, desc, **settings):
    manual = {"autoreset_mode": AutoresetMode.DISABLED}
    envs = gymnasium.make_vec("FrozenLake-v1", count, "sync", manual, desc=desc, is_slippery=False)
    return QLearning(Experience(envs, 0), QLearningSettings(**settings), steps, 0)


@pytest.mark.parametrize("action_is_state", [False, True])
def test_one_environment_follows_the_textbook_rule(action_is_state):
    settings = {"learning_rate": 0.8, "gamma": 0.5, "action_is_state": action_is_state}
    agent, steps = on_the_lake(1, 1_000, ["SF", "FG"], **settings), []
    step = agent.experience.step
    agent.experience.step = lambda flat: steps.append(step(flat)) or steps[-1]
    for _ in range(4):
        agent.learn()
    table = np.zeros((4, 4))
    for each in steps:
        s, a = each.observations.argmax(), int(each.actions.item())
        later = table[a if action_is_state else each.next_observations.argmax()].max()
        table[s, a] += 0.8 * (each.rewards[0] + 0.5 * later * ~each.terminated[0] - table[s, a])
    assert np.count_nonzero(table) > 6
    np.testing.assert_allclose(agent.actor.values.detach(), table, rtol=1e-5)


def test_many_environments_reach_the_values_of_value_iteration():
    agent = on_the_lake(16, 4_000, ["SFF", "FHF", "FFG"], learning_rate=1.0, gamma=0.9)
    while agent.progress < 1:
        agent.learn()
    model, table = agent.experience.envs.envs[0].unwrapped.P, np.zeros((9, 4))
    for _ in range(9):
        for s, a in np.ndindex(9, 4):
            [(_, later, reward, ends)] = model[s][a]
            table[s, a] = reward + 0.9 * table[later].max() * (not ends)
    np.testing.assert_allclose(agent.actor.values.detach(), table, rtol=1e-5)
