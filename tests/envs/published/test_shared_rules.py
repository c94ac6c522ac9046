"""What holds for every published agent's environment, whatever the objective returns."""

import math

import gymnasium
import numpy as np
import pytest
from paper_rules import act

import metaopt
from metaopt import function_problem
from metaopt.envs.episodes import Episodes
from metaopt.envs.parts import with_member_axis
from metaopt.envs.registry import ENVIRONMENTS, find_entry

PAPERS = [name for name, entry in ENVIRONMENTS.items() if ".published." in entry.actions]


def wild(*extremes):
    """One of `extremes` or an ordinary value, in narrow stripes."""
    return lambda x: (*extremes, x[0], 1e-300 * x[0])[int(1e3 * x.sum()) % (len(extremes) + 2)]


@pytest.mark.parametrize("env", PAPERS)
def test_extreme_values_leave_points_features_and_rewards_in_range(env):
    rows, budget = np.arange(3), 700 if env == "rl-hpsde" else 100
    episodes = Episodes(env, len(rows), [2], budget, population=6)
    actions, known = episodes.actions, episodes.features.needs_optimum
    objectives = (
        wild(math.nan, math.inf, 1e308),
        wild(1e308, -1e308),
        wild(math.inf, -1e308 if known else -math.inf),
    )
    optimum = -1.5e308 if known else None
    problems = [function_problem(each, [(-1, 1)] * 2, optimum, "wild") for each in objectives]
    space = with_member_axis(actions.space, actions.member_axis)
    space.seed(0)
    with np.errstate(over="ignore"):  # an error may be infinite
        episodes.begin(rows, problems, [0, 1, 2])
    assert not episodes.engine.finished[0]
    while len(rows := rows[~episodes.engine.finished[rows]]):
        act(episodes, lambda _: space.sample(), None, rows)
        assert (abs(episodes.observations) <= episodes.features.limit).all()
        assert (abs(episodes.engine.board.points) <= 1).all()
        assert actions.published_rewards is None or np.isfinite(actions.published_rewards).all()
    assert (episodes.engine.used == budget).all()


def test_undefined_values_leave_the_others_their_scale():
    problem = metaopt.function_problem(lambda x: np.nan if x[0] > -0.4 else x @ x, [(-1, 1)] * 2)
    seen = {}
    for name in ("de-ddqn", "rl-pso", "gleet-no-optimum"):
        env = gymnasium.make(find_entry(name).id, problems=problem, budget=900, population=30)
        env.reset(seed=0), env.action_space.seed(0)
        seen[name] = [env.step(env.action_space.sample()) for _ in range(25)]

    def is_telling(values):
        return ((np.abs(values) > 1e-3) & (np.abs(values) < 0.999)).any()

    assert is_telling([step[0][0] for step in seen["de-ddqn"]])
    assert is_telling([step[1] for step in seen["rl-pso"]])
    assert is_telling(seen["gleet-no-optimum"][-1][0][:, 2])
