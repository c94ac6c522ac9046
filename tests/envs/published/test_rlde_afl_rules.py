"""RLDE-AFL's 14 mutations, 3 crossovers, archive, features and reward, against NumPy."""

import math
from functools import partial

import numpy as np
import pytest
from paper_rules import OPTIMUM, follow, norm, ranked, shares, terraces


def actions(size):
    numbers = shares(size, 4)
    return lambda rng: (rng.integers(14, size=size), rng.integers(3, size=size), numbers(rng))


def best_of_some(run, f, q):
    """Goes down the ranks until one is in a random subset of ⌈qN⌉ members."""
    for rank, index in enumerate(ranked(f)):
        if run.below(len(f) - rank) < max(1, math.ceil(q * len(f))):
            return index


def near_donors(run, distances, i):
    taken, weights = [i], 1 - distances / (distances.sum() or 1)
    while len(taken) < 4:
        j = run.other(run.size, *taken)
        taken += [j] * bool(run.uniform() <= weights[j])
    return taken[1:]


def mutate(run, number, x, values, archive, i, f, q, f2):
    """The donors a, b and c are drawn first, whether or not the mutation uses all three."""
    distances, best, everyone = norm(x - x[i]), x[values.argmin()], [*x, *archive]
    donors = near_donors(run, distances, i) if number == 9 else run.others(3, run.size, i)
    a, b, c = x[donors]
    nearest = [i, *(j for j in ranked(distances) if j != i)][: 1 + max(1, run.size // 10)]

    def xq():
        return x[best_of_some(run, values, q)]

    def y():
        index = run.other(len(everyone), i, donors[0])
        run.note(archived_donor=index >= run.size)
        return everyone[index]

    def two_more():
        return np.subtract(*x[run.others(2, run.size, i, *donors)])

    return {
        1: lambda: best + f * (a - b),
        2: lambda: best + f * (a - b) + f * two_more(),
        3: lambda: c + f * (a - b),
        4: lambda: c + f * (a - b) + f * two_more(),
        5: lambda: x[i] + f * (best - x[i]) + f * (a - b),
        6: lambda: c + f * (best - c) + f * (a - b),
        7: lambda: x[i] + run.uniform() * (c - x[i]) + f * (a - b),
        8: lambda: x[i] + f * (xq() - x[i]) + f * (a - b),
        9: lambda: c + f * (a - b),
        10: lambda: x[min(nearest, key=values.__getitem__)] + f * (a - b),
        11: lambda: x[i] + f * (xq() - x[i]) + f * (a - y()),
        12: lambda: x[i] + f * (xq() - x[i]) + q * (a - y()) + f2 * (a - y()),
        13: lambda: x[i] + f * (a - y()),
        14: lambda: f * a + f * f2 * (xq() - b),
    }[number]()


def redraw(run, mutant):
    for block in np.split(mutant, range(8, run.dim, 8)):
        if (outside := abs(block) > 1).any():
            block[outside] = 2 * run.uniforms(len(block))[outside] - 1
            run.note(redrawn=True)
    return mutant


def cross(run, kind, mutant, parent, elite, cr):
    if kind == 0:
        return run.binomial(mutant, parent, cr)
    if kind == 2:
        chosen = elite[run.below(len(elite))]
        return np.where(run.uniforms() < cr, chosen, mutant)
    first, length = run.below(run.dim), 1
    while length < run.dim and run.uniform() < cr:
        length += 1
    run.note(wrapped=first + length > run.dim)
    return np.where((np.arange(run.dim) - first) % run.dim < length, mutant, parent)


def encode(error):
    """The mantissa, and the exponent ÷ 32."""
    digits, exponent = f"{error:.16e}".split("e")
    return (float(digits) / 10, (int(exponent) + 1) / 32) if error >= 1e-33 else (0, -1)


def rules(run, knows_optimum=True):
    x, f = run.start()
    archive, first_error, reward = [], run.best - OPTIMUM, None
    while True:
        errors, before = f - (OPTIMUM if knows_optimum else run.best), run.best
        run.note(small_error=(errors > 0) & (errors < 0.1))
        rows = [
            [1, run.t, *encode(e), *(point + 1) / 2] for e, point in zip(errors, x, strict=True)
        ]
        mutations, crossovers, numbers = yield rows, reward
        elite, trials = x[ranked(f)[: max(2, math.floor(0.15 * run.size + 0.5))]], []
        for i, (*factors, cr) in enumerate(numbers.clip(0, 1)):
            mutant = redraw(run, mutate(run, mutations[i] + 1, x, f, archive, i, *factors))
            trials.append(cross(run, crossovers[i], mutant, x[i], elite, cr))
            run.seen[mutations[i] + 1, crossovers[i]] += 1
        for i, (trial, value) in enumerate(zip(*run.evaluate(trials), strict=True)):
            run.note(tie=value == f[i], evicted=value < f[i] and len(archive) == 3 * run.size)
            if value < f[i] and len(archive) == 3 * run.size:
                archive[run.below(len(archive))] = x[i].copy()
            elif value < f[i]:
                archive.append(x[i].copy())
            if value <= f[i]:
                x[i], f[i] = trial, value
        reward = (before - run.best) / first_error


@pytest.mark.parametrize("env", ["rlde-afl", "rlde-afl-no-optimum"])
def test_every_mutation_with_every_crossover(env):
    own = partial(rules, knows_optimum=env == "rlde-afl")
    seen = follow(env, own, actions(24), dim=10, size=24, steps=16, budget=1000)
    assert seen >= {(number, kind) for number in range(1, 15) for kind in range(3)}
    assert seen >= {"redrawn", "wrapped", "archived_donor", "evicted"}


def test_the_smallest_population_with_small_errors():
    seen = follow("rlde-afl", rules, actions(6), dim=1, size=6, steps=10, budget=1000)
    assert "small_error" in seen


def test_ties_go_to_the_trial():
    options = {"dim": 3, "size": 6, "steps": 15, "budget": 1000, "objective": terraces}
    assert "tie" in follow("rlde-afl", rules, actions(6), **options)
