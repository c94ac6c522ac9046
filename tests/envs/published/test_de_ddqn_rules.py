"""DE-DDQN's trials, 99 features and reward R2, against NumPy."""

import numpy as np
from paper_rules import choices, follow, norm, terraces


def to_one(block):
    """Each gain's four operators sum to 1."""
    totals = block.sum(axis=1, keepdims=True)
    return block / np.where(totals > 0, totals, 1)


def generation_features(generations):
    """Features 20 to 83. A generation lists its trials' operators, and gains where accepted."""
    uses, successes, sums, largest = np.zeros((4, 10, 4, 4))
    for age, trials in enumerate(generations[:-11:-1]):
        for operator, gains in trials:
            uses[age, :, operator] += 1
            if gains is not None:
                successes[age, :, operator] += [True, *(gains[1:] > 0)]
                sums[age, :, operator] += gains
                largest[age, :, operator] = np.maximum(largest[age, :, operator], gains)
    used, factors = np.maximum(uses.sum(0), 1), np.array([largest[1], abs(uses[0] - uses[1])])
    change = abs(largest[0] - largest[1]) / np.where(factors, factors, 1).prod(0)
    return [successes.sum(0) / used, *map(to_one, (sums.sum(0) / used, change, largest.sum(0)))]


def window_features(window):
    own = [[gains for each, gains in window if each == operator] for operator in range(4)]
    return to_one(np.transpose([np.mean(gains or [np.zeros(4)], axis=0) for gains in own]))


def enter(run, window, operator, gains):
    if len(window) == 50:
        operators, leads = [each for each, _ in window], [each[0] for _, each in window]
        if operator in operators:
            run.note(displaces_its_oldest=True)
            del window[operators.index(operator)]
        elif gains[0] < max(leads):
            run.note(displaces_the_largest=True)
            del window[np.argmax(leads)]
        else:
            return run.note(stays_out=True)
    window.append((operator, gains))


def rules(run):
    x, f = run.start()
    worst, fell_at, generations, window, reward = f.max(), run.used, [], [], None
    while True:
        next_x, next_f, trials, past = x.copy(), f.copy(), [], generation_features(generations)
        for i in range(run.size):
            donors, b = run.others(5, run.size, i), run.best
            six, span = [*donors, f.argmin()], worst - b
            operator = yield [
                (f[i] - b) / span, (f.mean() - b) / span, f.std() / (span / 2),
                1 - run.t, run.dim / 50, (run.used - fell_at) / run.budget,
                *norm(x[six] - x[i]) / run.diagonal, *abs(f[six] - f[i]) / span,
                norm(run.g - x[i]) / run.diagonal, *np.ravel([*past, window_features(window)]),
            ], reward  # fmt: skip
            x1, x2, x3, x4, x5, best = x[six]
            mutants = (
                x1 + 0.5 * (x2 - x3),
                x1 + 0.5 * (x2 - x3 + x4 - x5),
                x1 + 0.5 * (best - x1 + x2 - x3 + x4 - x5),
                x[i] + 0.5 * (x1 - x[i] + x2 - x3),
            )
            trial, value = run.evaluate_one(run.clip(mutants[operator]))
            worst, gains, reward = max(worst, value), None, 0
            if value <= f[i]:
                gains = np.maximum(np.array([f[i], f.min(), b, np.median(f)]) - value, 0)
                next_x[i], next_f[i], reward = trial, value, 1
                enter(run, window, operator, gains)
            if value < b:
                fell_at, reward = run.used, 10
            trials.append((operator, gains))
            run.note(tie=value == f[i], new_best=value < b, new_worst=value == worst > f.max())
        x, f, generations = next_x, next_f, [*generations, trials]
        run.note(forgets=len(generations) > 11)


def test_trials_features_and_rewards():
    seen = follow("de-ddqn", rules, choices(4), dim=10, size=12, steps=220, budget=400)
    assert seen >= {"clipped", "new_best", "new_worst", "forgets", "displaces_its_oldest"}


def test_a_rare_operator_meets_a_full_window_without_entries_of_its_own():
    def mostly_one(rng):
        return rng.choice(4, p=[0.02, 0.02, 0.94, 0.02])

    seen = follow("de-ddqn", rules, mostly_one, dim=3, size=15, steps=200, budget=400)
    assert "displaces_the_largest" in seen


def test_the_smallest_population_with_ties():
    def mostly_one(rng):
        return rng.choice(4, p=[0.01, 0.01, 0.01, 0.97])

    options = {"dim": 1, "size": 6, "steps": 200, "budget": 300, "objective": terraces}
    assert follow("de-ddqn", rules, mostly_one, **options) >= {"tie", "stays_out"}
