"""RL-HPSDE's generations, memory, shrinking, walks, state and reward, against NumPy."""

import math

import numpy as np
from paper_rules import bumps, choices, correlation, entropy, follow, norm, ranked, terraces


def walk(run):
    on_the_bound, blocks = run.below(run.dim), []
    for first in range(0, run.dim, 8):  # the random numbers come by blocks of coordinates
        half = np.where(run.uniforms(8) < 0.5, -1, 1)
        z = half * np.where(first + np.arange(8) == on_the_bound, 1, run.uniforms(8))
        heading, points = -half, []
        for _ in range(201):
            points.append(z)
            z = z + heading * 0.05 * 2 * run.uniforms(8)
            heading = np.where(abs(z) > 1, -heading, heading)
            z = np.where(abs(z) > 1, 2 * np.sign(z) - z, z)
        blocks.append(points)
    points = np.hstack(blocks)[:, : run.dim]
    assert (np.ptp(points, axis=0) > 1.8).all()  # it has turned at both walls
    return run.evaluate(points)


def state(run, best):
    points, values = walk(run)
    index = int(correlation(values, norm(points - best)) > 0.15) + 2 * (entropy(values) >= 0.5)
    run.seen[f"state {index}"] += 1
    return np.eye(4)[index]


def draw_trial(run, x, i, best, memory, action):
    mean_f, mean_cr = memory[run.below(len(memory))]
    f = mean_f + (0.1 / run.normal() ** 2 if action >= 2 else 0.1 * run.cauchy())
    run.note(**{f"action {action}": True}, mirrored=f < 0, capped=f > 1)
    f, cr = min(2 * mean_f - f if f < 0 else f, 1), np.clip(mean_cr + 0.1 * run.normal(), 0, 1)
    a, b, *c = x[run.others(2 if action % 2 else 3, len(x), i)]
    mutant = x[i] + f * ((best if action % 2 else c[0]) - x[i]) + f * (a - b)
    return run.clip(run.binomial(mutant, x[i], cr)), (f, cr)


def rules(run):
    run.size = run.size or 18 * run.dim
    x, f = run.start()
    memory, cursor, reward = np.full((max(1, run.dim // 2), 2), 0.5), 0, None
    best = x[f.argmin()].copy()
    while True:
        action = yield state(run, best), reward
        drawn = [draw_trial(run, x, i, best, memory, action) for i in range(len(x))]
        trials, values = run.evaluate([trial for trial, _ in drawn])
        won = values < f
        run.note(tie=values == f, reset=not won.any() and (memory[cursor] != 0.5).all())
        if won.any():
            gains, numbers = (f - values)[won], np.array([each for _, each in drawn])[won]
            memory[cursor] = gains @ numbers**2 / (gains @ numbers)
            cursor = (cursor + 1) % len(memory)
        else:
            memory[cursor] = 0.5
        x[won], f[won], reward = trials[won], values[won], won.mean()
        best, kept = x[f.argmin()].copy(), list(range(len(x)))
        for worst in ranked(f)[math.floor(run.size + (4 - run.size) * run.t + 0.5) :][::-1]:
            kept[kept.index(worst)] = kept[-1]  # the last member takes the vacant place
            kept.pop()
        x, f = x[kept], f[kept]
        run.note(four_left=len(x) == 4)


def test_generations_walks_and_rewards():
    seen = follow("rl-hpsde", rules, choices(4), dim=9, size=30, steps=10, budget=2700)
    assert seen >= {*(f"action {k}" for k in range(4)), "mirrored", "capped", "clipped"}


def test_the_default_population_in_one_dimension_with_ties():
    options = {"dim": 1, "size": None, "steps": 8, "budget": 2000, "objective": terraces}
    assert "tie" in follow("rl-hpsde", rules, choices(4), **options)


def test_the_smallest_population_resets_its_memory():
    seen = follow("rl-hpsde", rules, choices(4), dim=4, size=6, steps=14, budget=3200)
    assert seen >= {"reset", "four_left"}


def test_every_state():
    def noise(x):
        return math.sin(1e4 * x.sum())

    def step(x):
        return x[0] * 1e-3 + (x[0] > 0)

    def ripple(x):
        return math.cos(9 * x[0]) * 1e-3 + (abs(x[0]) < 0.5)

    seen, options = set(), {"dim": 1, "size": 6, "steps": 1, "budget": 1000}
    for objective in (bumps, noise, step, ripple, lambda x: 3 * x[0] ** 2 + noise(x)):
        seen |= follow("rl-hpsde", rules, choices(4), objective=objective, **options)
    assert seen >= {f"state {k}" for k in range(4)}
