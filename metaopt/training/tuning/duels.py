"""Fitness from duels between the members, on their validation episodes."""

import numpy as np

from metaopt.kernels.arrays import Floats
from metaopt.results.elo import duel_points
from metaopt.results.ranks import spans_of

_KEPT = 0.2  # of the fitness before


def duel_fitness(before: Floats, outcomes: Floats, rng: np.random.Generator) -> Floats:
    """Each member meets a random one, possibly itself, in every episode. A draw is half a win.

    `outcomes` are `Task.outcomes`, by member.
    """
    costs, evaluations, flags = outcomes.T
    are_errors = flags > 0
    spans = spans_of(costs, are_errors)
    total = np.zeros(len(before))
    for episode, opponents in enumerate(rng.integers(len(before), size=costs.shape)):
        one = slice(episode, episode + 1)
        points = duel_points(spans[one], evaluations[one], are_errors[one])[0]
        total += points[np.arange(len(before)), opponents]
    return _KEPT * before + (1 - _KEPT) * total
