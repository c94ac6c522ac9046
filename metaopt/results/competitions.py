"""How the CEC competitions rank their entrants. Each instance counts as a function of its own.

An agent's training seeds are averaged, so that more of them bring no advantage.
"""

from collections.abc import Sequence

import numpy as np

from metaopt.kernels.arrays import Floats
from metaopt.objectives.problem import TARGET_ERROR
from metaopt.results.aligned import AlignedResults
from metaopt.results.ranks import groups_of, ranks_among


def _places(values: Floats, field: Floats) -> Floats:
    """The share of the field that is lower, with exact ties as half."""
    return ranks_among(np.stack([values] * 2, axis=-1), np.stack([field] * 2, axis=-1))


def cec2021_scores(aligned: AlignedResults, names: Sequence[str]) -> Floats:
    """By method: SNE, SR, the 50 points at most that each earns, and their sum.

    On a function, the normalised error is a method's best over the worst method's best, and the
    rank goes by the mean error. Both are summed over functions, and averaged over dimensions.
    """
    errors = [np.where(each <= TARGET_ERROR, 0.0, each) for each in map(aligned.errors, names)]
    sums = np.zeros((len(names), 2))
    for cases in groups_of(aligned.problems):
        bests = np.array([each[:, cases].min(axis=1).mean() for each in errors])
        means = np.array([each[:, cases].mean() for each in errors])
        sums[:, 0] += bests / (bests.max() or 1)
        sums[:, 1] += len(names) * _places(means, means) + 0.5
    sums /= len(np.unique(aligned.cases["dim"]))
    points = 50 * np.divide(sums.min(axis=0), sums, out=np.ones_like(sums), where=sums > 0)
    return np.column_stack([sums, points, points.sum(axis=1)])


def cec2022_scores(aligned: AlignedResults, names: Sequence[str]) -> Floats:
    """How often a method's run beats another method's on a function (the report's section 3).

    Runs that reach 1e-8 go by their evaluations, and the others by their errors.
    """
    keys = [
        np.where(errors <= TARGET_ERROR, -1 / aligned.times_to_solve(name), errors)
        for name, errors in zip(names, map(aligned.errors, names), strict=True)
    ]
    wins = np.zeros(len(names))
    for cases in groups_of(aligned.problems):
        ours = [each[:, cases] for each in keys]
        for k, rival in enumerate(ours):
            places = np.array([_places(each, rival).mean() for each in ours])
            wins += len(cases) ** 2 * (1 - places) * (np.arange(len(names)) != k)
    return wins
