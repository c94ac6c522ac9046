"""When a CMA-ES search has nothing more to give.

The thresholds are pycma's, but for that on values: its absolute 1e-11 would depend on their units.
"""

import math

from metaopt.kernels.arrays import Floats, Ints, Record
from metaopt.kernels.compile import helper, inline
from metaopt.optimizers.base import copy_point
from metaopt.optimizers.cma.state import ANCHOR, MEAN, PATH_C, State

_ROUNDING = 1e-14  # values this close, relative to their size, differ by rounding alone
_SMALLEST_STEP = 2e-12  # 1e-11 in the box [−5, 5]
_SMALLEST_DRIFT = 2e-10
_LARGEST_CONDITION = 1e14


@helper
def values_have_stalled(search: Record, values: Floats, order: Ints, dim: int) -> bool:
    """Note this generation's values, and say whether they are level, flat or stagnant."""
    size = search.size
    best, median = values[order[0]], values[order[size // 2]]
    search.latest_best, search.latest_median = best, median
    if best < search.best or median < search.lowest_median:
        search.last_advance = search.generation
    search.best, search.lowest_median = min(search.best, best), min(search.lowest_median, median)

    # The band holds the best values of the last `band_age` generations.
    tolerance = _ROUNDING * abs(best)
    search.band_low, search.band_high = min(search.band_low, best), max(search.band_high, best)
    if not search.band_high - search.band_low < tolerance:
        search.band_low, search.band_high, search.band_age = best, best, 0
    search.band_age += 1
    level = search.band_age >= 10 + 30 * dim / size and values[order[size - 1]] - best < tolerance

    flat = best == values[order[3 * size // 4]]
    search.flat_generations = search.flat_generations + 1 if flat else 0
    horizon = 100 + 100 * dim * math.sqrt(dim) / size
    return level or search.flat_generations > 1 or search.generation - search.last_advance > horizon


@inline
def distribution_has_stalled(state: State, run: int, dim: int) -> bool:
    """Whether the distribution has collapsed, degenerated, stood still or grown too old."""
    search, vectors = state.searches[run], state.vectors[run]
    reach_squared = drift_squared = 0.0
    for i in range(dim):
        reach_squared = max(reach_squared, state.covariance[run, i, i], vectors[PATH_C, i] ** 2)
        drift_squared += (vectors[MEAN, i] - vectors[ANCHOR, i]) ** 2
    search.anchor_age += 1
    if drift_squared > _SMALLEST_DRIFT**2:
        copy_point(vectors[MEAN], vectors[ANCHOR], dim)
        search.anchor_age = 0
    return (
        search.condition > _LARGEST_CONDITION
        or search.sigma * math.sqrt(reach_squared) < _SMALLEST_STEP
        or search.anchor_age > 20 + 0.1 * search.generation
        or search.generation > 100 + 150 * (dim + 3) ** 2 / math.sqrt(search.size)
    )
