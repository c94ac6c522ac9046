"""Fitness from duels between the members, on their validation episodes."""

import numpy as np

from metaopt.evaluation.elo import duel_points
from metaopt.kernels.arrays import Floats
from metaopt.storage.results import LARGEST_ERROR

_KEPT = 0.2  # of the fitness before


def duel_fitness(before: Floats, outcomes: Floats, rng: np.random.Generator) -> Floats:
    """Each member meets a random one, possibly itself, in every episode. A draw is half a win.

    `outcomes` are `Task.outcomes`, by member.
    """
    costs, evaluations, are_errors = outcomes.clip(max=LARGEST_ERROR).T
    # Only an error can count as solved, so other costs are moved to 1 and above.
    costs = np.where(are_errors, costs, costs - costs.min(axis=1, keepdims=True) + 1)
    total = np.zeros(len(before))
    for episode, opponents in enumerate(rng.integers(len(before), size=costs.shape)):
        points = duel_points(costs[None, episode], evaluations[None, episode])[0]
        total += points[np.arange(len(before)), opponents]
    return _KEPT * before + (1 - _KEPT) * total
