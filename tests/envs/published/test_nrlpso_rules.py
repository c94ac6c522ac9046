"""NRLPSO's table of moves, two mutations, state and reward, against NumPy."""

import numpy as np
from paper_rules import Flock, choices, follow, move_reward, norm, ranked, slope

# The two weights; the attractors if cos(p, g) < 0; and the attractors otherwise.
TABLE = (
    ((2.2, 1.8), ("p", "g'"), ("p'", None)),
    ((2.1, 1.8), ("p'", "g"), (None, "g'")),
    ((2.0, 2.0), ("p", "g"), (None, "g")),
    ((1.8, 2.2), ("p'", "g'"), ("p'", "g'")),
)


def diversity(x, i):
    d = norm(x[:, None] - x).sum(axis=1) / (len(x) - 1)
    return (d[i] - d.min()) / np.ptp(d)


def mutate(run, flock, name, centre, to_beat, listed, positions):
    """Returns the mutant and its value if it is better."""
    nearest, *_, farthest = listed[ranked(norm(positions[listed] - centre))]
    mutant = centre + run.uniforms() * (positions[nearest] - positions[farthest])
    run.note(reranked=farthest != listed[-1], mutant_clipped=abs(mutant) > 1)
    point, value = run.evaluate_one(mutant.clip(-1, 1))
    run.seen[f"{name} {'replaced' if value < to_beat else 'kept'}"] += 1
    if value < to_beat:
        return point, value
    flock.x[farthest], flock.f[farthest] = point, value


def rules(run):
    flock, z = Flock(run, 0), run.uniform()
    last, stood, reward = [run.below(4) for _ in range(run.size)], [0] * run.size, None
    while True:
        z, positions = 4 * z * (1 - z), flock.x.copy()
        w, of_g = 0.6 - run.t * (0.4 * z + 0.198), ranked(norm(positions - run.g))[:5]
        orders = [ranked(norm(positions - p)) for p in flock.p]
        for i, of_p in enumerate(order[order != k][:5] for k, order in enumerate(orders)):
            action = last[i] = yield np.eye(4)[last[i]], reward
            picks = positions[[of_p[run.below(5)], of_g[run.below(5)]]]
            points = {"p": flock.p[i], "g": run.g, "p'": picks[0], "g'": picks[1], None: flock.x[i]}
            opposed, before, v = flock.p[i] @ run.g < 0, diversity(flock.x, i), w * flock.v[i]
            for c, name in zip(TABLE[action][0], TABLE[action][1 if opposed else 2], strict=True):
                r = run.uniforms() if action == 3 else run.uniform()
                v += c * r * (points[name] - flock.x[i])
            run.seen[action, opposed] += 1
            flock.v[i] = run.limit(v, 0.1)
            point, value = run.evaluate_one(run.clip(flock.x[i] + flock.v[i]))
            run.note(stayed=(point == flock.x[i]).all())
            fell, improved = flock.land(i, point, value)
            reward = move_reward(run, fell, diversity(flock.x, i) > before + 1e-9)
            stood[i] = 0 if improved else stood[i] + 1
            if stood[i] >= 2:
                if better := mutate(run, flock, "p", flock.p[i], flock.fp[i], of_p, positions):
                    (flock.p[i], flock.fp[i]), stood[i] = better, 0
                mutate(run, flock, "g", run.g, run.best, of_g, positions)


def test_moves_mutations_states_and_rewards():
    seen = follow("nrlpso", rules, choices(4), dim=9, size=20, steps=300, budget=900)
    assert seen >= {(action, opposed) for action in range(4) for opposed in (False, True)}
    assert seen >= {"p replaced", "p kept", "g replaced", "g kept", "reranked", "mutant_clipped"}
    assert seen >= {"reward 2", "reward 1", "reward 0", "reward -2", "too_fast"}


def test_the_smallest_swarm():
    seen = follow("nrlpso", rules, choices(4), dim=1, size=6, steps=30, budget=200)
    assert seen >= {"p kept", "g kept"}


def test_a_particle_that_stays_in_a_corner_gains_no_diversity():
    options = {"dim": 2, "size": 10, "steps": 120, "budget": 900}
    seen = follow("nrlpso", rules, choices(4), objective=slope, **options)
    assert seen >= {"stayed", "clipped"}
