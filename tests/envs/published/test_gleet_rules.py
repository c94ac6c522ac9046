"""GLEET's moves, 27 features and reward, against NumPy."""

from functools import partial

import numpy as np
import pytest
from paper_rules import OPTIMUM, Flock, follow, norm, shares, slope, terraces


def nine_features(run, flock, zero, unit, stalls, g_stalls):
    to_g, to_p, generations = run.g - flock.x, flock.p - flock.x, run.budget / run.size
    columns = (
        (flock.f - zero) / unit, (flock.f - run.best) / unit, (flock.f - flock.fp) / unit,
        1 - run.t, stalls / generations, g_stalls / generations,
        norm(to_g) / run.diagonal, norm(to_p) / run.diagonal,
        (to_g * to_p).sum(axis=1) / (norm(to_g) * norm(to_p) + 1e-5),
    )  # fmt: skip
    return np.transpose(np.broadcast_arrays(*columns))


def rules(run, knows_optimum=True):
    flock, n = Flock(run, 0.1), run.size
    zero = OPTIMUM if knows_optimum else 2 * run.best - np.sort(flock.f)[n // 2]
    first, stalls, g_stalls, reward = run.best, np.zeros(n), 0, None
    improved, at_p = np.ones(n, bool), np.zeros((n, 9))
    while True:
        now, before = nine_features(run, flock, zero, first - zero, stalls, g_stalls), run.best
        at_p[improved] = now[improved]
        if g_stalls == 0:
            at_g = np.tile(now[flock.fp.argmin()], (n, 1))
        a = (yield np.hstack([np.ones((n, 1)), now, at_p, at_g]), reward).clip(0, 1)
        r1, r2 = np.reshape([run.uniform() for _ in range(2 * n)], (n, 2, 1)).swapaxes(0, 1)
        pulls = 4.1 * a * r1 * (flock.p - flock.x) + 4.1 * (1 - a) * r2 * (run.g - flock.x)
        flock.v = run.limit((0.9 - 0.5 * run.t) * flock.v + pulls, 0.1)
        points, values = run.evaluate(run.clip(flock.x + flock.v))
        flock.v[abs(flock.x + flock.v) > 1] *= -0.5
        run.note(tie=values == flock.f)
        fell, improved = np.transpose([flock.land(i, points[i], values[i]) for i in range(n)])
        stalls, g_stalls = np.where(fell, 0, stalls + 1), 0 if run.best < before else g_stalls + 1
        run.note(fell_short_of_p=fell & ~improved, g_stood=g_stalls, g_moved=not g_stalls)
        reward = 100 * (before - run.best) / (first - OPTIMUM)


@pytest.mark.parametrize("env", ["gleet", "gleet-no-optimum"])
def test_moves_features_and_rewards(env):
    own = partial(rules, knows_optimum=env == "gleet")
    seen = follow(env, own, shares(12, 1), dim=10, size=12, steps=25, budget=400, objective=slope)
    assert seen >= {"clipped", "too_fast", "fell_short_of_p", "g_stood", "g_moved"}


def test_the_smallest_swarm_with_ties():
    options = {"dim": 1, "size": 6, "steps": 15, "budget": 100, "objective": terraces}
    assert "tie" in follow("gleet", rules, shares(6, 1), **options)
