"""RL-DAS's observation, against SciPy and NumPy on the same population."""

import gymnasium
import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import pdist

import metaopt


def population(env):
    """The members in a box of width 1, and their values, in storage order."""
    state = env.batch.episodes.actions.pool.population
    size = state.census["size"][0]
    return state.members[0, :size, :4] / 2, state.values[0, :size].copy()


def extremes(env):
    points, values = population(env)
    return points[[values.argmin(), values.argmax()]]


def test_features_equal_a_separate_computation():
    inner, seen = metaopt.problem("cec2021", 2, 1, 4), []
    problem = metaopt.function_problem(
        lambda x: seen.append(inner(x)) or seen[-1], inner.bounds, inner.optimum
    )
    env = gymnasium.make("metaopt/RLDAS-v0", problems=problem, budget=40_000).unwrapped
    env.reset(seed=0)
    first_error, moves, slopes_seen = min(seen[:170]) - inner.optimum, [[], [], []], []
    for action in (1, 0, 1, 2, 2):
        before = extremes(env)
        observation = env.step(action)[0]
        moves[action].append(extremes(env) - before)
        points, values = population(env)
        order, size = np.argsort(values), len(values)
        probes = np.reshape(seen[-2 * size :], (2, size))
        bins = np.split(order, np.arange(1, 10) * size // 10)
        slopes = np.diff([probes[:, b].mean() for b in bins]) / np.diff(
            [values[b].mean() for b in bins]
        )
        slopes_seen.append(slopes.min())
        expected = [
            (min(seen) - inner.optimum) / first_error,
            stats.pearsonr(values, np.linalg.norm(points - points[order[0]], axis=1)).statistic,
            pdist(points[order[: size // 10]]).mean() - pdist(points).mean(),
            pdist(points).max() / 2,
            max(slopes[slopes < 0].sum(), -10),
            (np.abs(probes - values) < 1).mean(),
            (probes >= values).all(axis=1).mean(),
            (probes <= values).all(axis=1).mean(),
            len(seen) / 40_000,
            *np.ravel([np.mean(own, axis=0) if own else np.zeros((2, 4)) for own in moves]),
        ]
        assert observation == pytest.approx(expected, abs=1e-6)
    assert min(slopes_seen) < 0


def test_a_default_episode_has_80_decisions():
    envs = gymnasium.make_vec("metaopt/RLDAS-v0", 1)
    assert envs.reset(seed=0)[0].shape == (1, 9 + 6 * 10)
    steps = [envs.step(np.array([k % 2])) for k in range(80)]
    assert [bool(step[2][0]) for step in steps] == [False] * 79 + [True]
    assert steps[-1][4]["evaluations"][0] == 200_000


def test_the_user_chooses_the_pool():
    env = gymnasium.make("metaopt/RLDAS-v0", pool=["jade", "L_SHADE"], problems="bbob:d3")
    assert (env.action_space.n, env.observation_space.shape) == (2, (9 + 4 * 3,))
