"""DE-DQN's generations, walks, features and reward, against NumPy."""

import numpy as np
from paper_rules import choices, correlation, entropy, follow, norm, ranked, terraces


def walk_features(run, x):
    z = np.array([run.uniforms(8) for _ in range(-(-run.dim // 8) * run.size)])
    z = np.hstack(z.reshape(-1, run.size, 8))[:, : run.dim]  # drawn by blocks of coordinates
    points, f = run.evaluate(x.min(axis=0) + z * np.ptp(x, axis=0))
    d, centred = norm(points - points[f.argmin()]), f - f.mean()
    run.note(flat_walk=np.ptp(f) == 0)
    autocorrelation = centred[:-1] @ centred[1:] / (centred @ centred) if np.ptp(f) else 0
    return correlation(f, d), entropy(f), autocorrelation, sum(np.diff(f[ranked(d)]) < 0) / len(f)


def rules(run):
    x, f = run.start()
    ages, reward = np.ones(run.size), None
    while True:
        action = yield walk_features(run, x), reward
        trials = []
        for i in range(run.size):
            a, b, c, *more = x[run.others(5 if action == 2 else 3, run.size, i)]
            if action == 0:
                mutant = c + 0.5 * (a - b)
            elif action == 1:
                mutant = x[i] + 0.5 * (c - x[i]) + 0.5 * (a - b)
            else:
                mutant = x[f.argmin()] + 0.5 * (a - b) + 0.5 * (more[0] - more[1])
            trials.append(run.clip(run.binomial(mutant, x[i], 0.5)))
        trials, values = run.evaluate(trials)
        run.note(**{f"action {action}": True}, tie=values == f, old=ages > 2)
        accepted = values <= f
        x[accepted], f[accepted] = trials[accepted], values[accepted]
        ages = np.where(accepted, 1, ages + 1)
        reward = np.mean(1 / ages)


def test_generations_walks_and_rewards():
    seen = follow("de-dqn", rules, choices(3), dim=10, size=13, steps=15, budget=1000)
    assert seen >= {"action 0", "action 1", "action 2", "clipped", "old"}


def test_the_smallest_population_with_ties_and_flat_walks():
    options = {"dim": 1, "size": 6, "steps": 20, "budget": 1000}
    seen = follow("de-dqn", rules, choices(3), objective=lambda x: terraces(x) + 1.1, **options)
    assert seen >= {"tie", "flat_walk"}
