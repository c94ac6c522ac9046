"""QLPSO's moves on a ring, state and reward, against NumPy."""

from itertools import cycle

import numpy as np
import pytest
from paper_rules import Flock, choices, follow, move_reward, norm, slope


def diversity(x):
    return norm(x - x.mean(axis=0)).mean()


def rules(run):
    flock, reward = Flock(run, 0), None
    last = [run.below(4) for _ in range(run.size)]
    for i in cycle(range(run.size)):
        last[i] = yield np.eye(4)[last[i]], reward
        reach = (4, 8, 16, 30)[last[i]] // 2
        ring = np.arange(i - reach, i + reach + 1) % run.size
        leader, x, before = ring[flock.fp[ring].argmin()], flock.x[i], diversity(flock.x)
        run.note(round_the_ring=abs(leader - i) > reach)
        pulls = run.uniform() * (flock.p[leader] - x) + run.uniform() * (flock.p[i] - x)
        flock.v[i] = 0.729844 * flock.v[i] + 1.49618 * pulls
        fell, improved = flock.land(i, *run.evaluate_one(run.clip(x + flock.v[i])))
        run.note(fell_short_of_p=fell and not improved)
        reward = move_reward(run, fell, diversity(flock.x) > before)


@pytest.mark.parametrize(("dim", "size"), [(10, 37), (1, 6)])
def test_moves_states_and_rewards(dim, size):
    options = {"dim": dim, "size": size, "steps": 160, "budget": 500, "objective": slope}
    seen = follow("qlpso", rules, choices(4), **options)
    assert seen >= {"reward 2", "reward 1", "reward 0", "reward -2"}
    assert seen >= {"clipped", "round_the_ring", "fell_short_of_p"}
