"""RLEPSO's four pulls, exemplars, restarts, feature and reward, against NumPy."""

import numpy as np
from paper_rules import Flock, follow, shares


def draw_sources(run, flock, i):
    chance = 0.05 + 0.45 * np.exp(10 * i / (run.size - 1)) / (np.exp(10) - 1)
    return [
        min(run.below(run.size), run.below(run.size), key=flock.fp.__getitem__)
        if run.uniform() < chance
        else i
        for _ in range(run.dim)
    ]


def move(run, flock, i, a, sources, stood):
    x, coordinates = flock.x[i], np.arange(run.dim)
    slopes = (flock.fp[i] - flock.fp)[:, None] / np.maximum(abs(x - flock.p), 1e-30)
    slopes[i] = -np.inf
    exemplar, steepest = flock.p[sources, coordinates], flock.p[slopes.argmax(axis=0), coordinates]
    v = (0.1 + 0.8 * a[4]) * flock.v[i]
    for share, target in zip(a[:4], (exemplar, steepest, run.g, flock.p[i]), strict=True):
        v += 8 * a[5] * share / (a[:4].sum() or 1) * run.uniforms() * (target - x)
    flock.v[i] = run.limit(v, 0.2)
    restarts = run.uniform() < 0.02 * a[6] * stood
    run.note(restarted=restarts, borrowed=np.not_equal(sources, i), no_pull=not a[:4].any())
    return run.clip((run.points(1)[0] if restarts else x) + flock.v[i])


def rules(run):
    flock, everyone = Flock(run, 0.2), range(run.size)
    sources, stood, reward = [draw_sources(run, flock, i) for i in everyone], [0] * run.size, None
    while True:
        groups = (yield [2 * run.t - 1], reward).clip(0, 1)
        before = run.best
        points = [move(run, flock, i, groups[i % 5], sources[i], stood[i]) for i in everyone]
        for i, landing in enumerate(zip(*run.evaluate(points), strict=True)):
            stood[i] = 0 if flock.land(i, *landing)[1] else stood[i] + 1
        for i in everyone:
            if stood[i] > 7:
                sources[i], stood[i] = draw_sources(run, flock, i), 0
                run.note(redrawn=True)
        reward = 1 if run.best < before else -1
        run.seen[reward] += 1


def test_moves_exemplars_restarts_and_rewards():
    seen = follow("rlepso", rules, shares(5, 7), dim=10, size=12, steps=30, budget=500)
    assert seen >= {"restarted", "redrawn", "borrowed", "too_fast", "clipped", 1, -1}


def test_the_smallest_swarm_with_weights_of_zero():
    def sparse(rng):
        return rng.uniform(-1, 1, (5, 7))

    assert "no_pull" in follow("rlepso", rules, sparse, dim=1, size=6, steps=20, budget=500)
