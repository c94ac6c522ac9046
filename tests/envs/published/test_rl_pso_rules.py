"""RL-PSO's moves, observation and reward, against NumPy."""

from itertools import cycle

import pytest
from paper_rules import Flock, follow, shares, slope


def rules(run):
    flock, reward = Flock(run, 0.1), None
    worst = flock.f.max()
    for i in cycle(range(run.size)):
        x, old, best = flock.x[i], flock.f[i], run.best
        a = (yield [*run.g, *x], reward).clip(0, 1)
        pulls = 2.05 * run.uniform() * (flock.p[i] - x) + 2.05 * a * (run.g - x)
        flock.v[i] = run.limit((0.9 - 0.5 * run.t) * flock.v[i] + pulls, 0.1)
        flock.land(i, *run.evaluate_one(run.clip(x + flock.v[i])))
        reward = (old - flock.f[i]) / (worst - run.best)
        run.note(loss=reward < 0, new_best=run.best < best)


@pytest.mark.parametrize(("dim", "size"), [(10, 9), (1, 6)])
def test_moves_observations_and_rewards(dim, size):
    options = {"dim": dim, "size": size, "steps": 80, "budget": 100}
    seen = follow("rl-pso", rules, shares(1), objective=slope, **options)
    assert seen >= {"too_fast", "clipped", "loss", "new_best"}
