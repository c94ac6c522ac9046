"""LDE's generations, features and reward, against NumPy."""

import math

import numpy as np
from paper_rules import OPTIMUM, follow, ranked, shares, terraces


def rules(run):
    n, (x, f) = run.size, run.start()
    earlier, reward = [np.full(5, n / 5)], None
    while True:
        order, error = ranked(f), f.min() - OPTIMUM
        scaled = (f[order] - f.min()) / (np.ptp(f) or 1)
        counts = np.bincount(np.minimum(5 * scaled, 4).astype(int), minlength=5)
        action = yield [*scaled, *counts, *np.mean(earlier, axis=0)], reward
        earlier.append(counts)
        elite, trials = order[: math.ceil(n * (1 + (2 / n - 1) * run.t))], []
        for i, (factor, cr) in enumerate(action.clip(0, 1)[ranked(order)]):
            a, b, _ = x[run.others(3, n, i)]
            mutant = x[i] + factor * (x[elite[run.below(len(elite))]] - x[i] + a - b)
            trial = run.binomial(mutant, x[i], cr)
            trials.append(np.where(abs(trial) > 1, (x[i] + np.sign(trial)) / 2, trial))
            run.note(repaired=abs(trial) > 1)
        trials, values = run.evaluate(trials)
        run.note(tie=values == f, all_equal=np.ptp(f) == 0, few_elite=len(elite) <= 3)
        accepted = values <= f
        x[accepted], f[accepted] = trials[accepted], values[accepted]
        reward = (error - (f.min() - OPTIMUM)) / error


def test_generations_features_and_rewards():
    seen = follow("lde", rules, shares(11, 2), dim=10, size=11, steps=20, budget=233)
    assert seen >= {"repaired", "few_elite"}


def test_the_smallest_population_with_equal_values():
    options = {"dim": 1, "size": 6, "steps": 25, "budget": 163, "objective": terraces}
    assert follow("lde", rules, shares(6, 2), **options) >= {"tie", "all_equal"}
