"""The state of a CMA-ES search, how a search starts, and when it has nothing more to give.

The thresholds for stopping are pycma's, but for that on values: its absolute 1e-11 would depend on
their units.
"""

import math
from typing import NamedTuple

import numpy as np

from metaopt.kernels.arrays import (
    LANES,
    Floats,
    Ints,
    Record,
    Records,
    aligned_zeros,
    padded,
    record_type,
)
from metaopt.kernels.compile import helper, inline
from metaopt.optimizers.base import copy_point

FIRST_SIGMA = 0.4  # a fifth of the box

_ROUNDING = 1e-14  # values this close, relative to their size, differ by rounding alone
_SMALLEST_STEP = 2e-12  # 1e-11 in the box [−5, 5]
_SMALLEST_DRIFT = 2e-10
_LARGEST_CONDITION = 1e14

_SEARCH = record_type(
    # Constants of the current search.
    size=np.int64,  # λ
    mu_eff=np.float64,
    c_c=np.float64,
    c_1=np.float64,
    c_mu=np.float64,
    c_sigma=np.float64,
    d_sigma=np.float64,
    weight_sum=np.float64,
    # Its course.
    sigma=np.float64,
    lead=np.float64,  # of going on over going back, where two points adapt σ
    generation=np.int64,
    unfilled=np.float64,  # (1 − c_σ)^(2·generation), the share of p_σ's variance yet to come
    born=np.int64,  # evaluations used when it began
    spent=np.int64,
    best=np.float64,
    latest_best=np.float64,
    latest_median=np.float64,
    condition=np.float64,  # a lower bound, from the diagonal of the Cholesky factor
    # What the stopping rules remember.
    lowest_median=np.float64,
    last_advance=np.int64,
    band_low=np.float64,
    band_high=np.float64,
    band_age=np.int64,
    flat_generations=np.int64,
    anchor_age=np.int64,
    # What the restart rules remember.
    restarts=np.int64,
    large_searches=np.int64,
    is_large=np.bool_,
    spent_on_large=np.int64,
    spent_on_small=np.int64,
    waits=np.bool_,  # whether more of the generation is to be evaluated first
    learns=np.bool_,  # whether the distribution is to learn from it
    # For objectives that are undefined or level in most of the box.
    explores=np.bool_,  # whether the board holds uniform points instead of a generation
    highest=np.float64,  # the highest finite value of any generation
    polished=np.float64,  # the run's best value when a search last ended
)
MEAN, PATH_C, PATH_SIGMA, ANCHOR = range(4)


class CMAState(NamedTuple):
    searches: Records
    vectors: Floats  # indexed by MEAN, PATH_C, PATH_SIGMA and ANCHOR
    covariance: Floats  # only the upper triangle is kept, or one row with the diagonal
    factor: Floats  # upper triangular, with factorᵀ·factor = C; without a full C, other rows
    normals: Floats  # z, point after point without padding
    steps: Floats  # y = factorᵀ·z, and room for p_c
    weights: Floats  # by rank
    order: Ints
    weighted_steps: Floats  # working space for the update of C, which all runs share


def new_state(runs: int, capacity: int, max_dim: int, factor_rows: int | None) -> CMAState:
    """With `factor_rows`, only the diagonal of C is kept."""
    width, steps = padded(max_dim), padded(capacity + 1)
    return CMAState(
        searches=np.zeros(runs, _SEARCH),
        vectors=aligned_zeros(runs, 4, width),
        covariance=aligned_zeros(runs, width if factor_rows is None else 1, width),
        factor=aligned_zeros(runs, width if factor_rows is None else factor_rows, width),
        normals=aligned_zeros(runs, steps * max_dim + 16),  # drawn 16 at a time
        steps=aligned_zeros(runs, steps, width),
        weights=np.zeros((runs, capacity)),
        order=np.zeros((runs, capacity), np.int64),
        weighted_steps=aligned_zeros(steps, width),
    )


@inline
def is_full(state: CMAState) -> bool:
    return state.covariance.shape[1] > 1


@inline
def variance(state: CMAState, run: int, i: int) -> float:
    """Cᵢᵢ."""
    return state.covariance[run, i * is_full(state), i]


@inline
def default_size(dim: int) -> int:
    return 4 + int(3 * math.log(dim))


@helper
def set_size(state: CMAState, run: int, size: int, dim: int) -> None:
    """Equations 48 to 58, as pycma amends them."""
    search, weights = state.searches[run], state.weights[run]
    search.size = size
    positive = positive_squares = negative = negative_squares = 0.0
    for rank in range(size):
        weight = weights[rank] = math.log((size + 1) / 2) - math.log(rank + 1)
        if rank < size // 2:
            positive += weight
            positive_squares += weight**2
        else:
            negative -= weight
            negative_squares += weight**2
    mu_eff = search.mu_eff = positive**2 / positive_squares
    search.c_c = (4 + mu_eff / dim) / (dim + 4 + 2 * mu_eff / dim)
    c_1 = search.c_1 = 2 * min(1.0, size / 6) / ((dim + 1.3) ** 2 + mu_eff)
    c_mu = search.c_mu = min(1 - c_1, 2 * (mu_eff + 1 / mu_eff - 1.75) / ((dim + 2) ** 2 + mu_eff))
    if not is_full(state):  # with fewer entries to learn, it can be quicker
        root = math.sqrt(dim)
        search.c_c = min(1.0, (1 + (1 + mu_eff) / dim) / (root + (1 + 2 * mu_eff) / dim))
        c_1 = search.c_1 = 1 / (dim + 2 * root + mu_eff / dim)
        c_mu = min(1 - c_1, (mu_eff + 1 / mu_eff - 1.75) / (dim + 4 * root + mu_eff / 2))
        search.c_mu = c_mu
    search.c_sigma = min(0.5, (mu_eff + 2) / (dim + mu_eff + 3))
    gain = max(1.0, 3 * (1 - 2 ** (-dim / 9)))
    excess = max(0.0, gain * math.sqrt((mu_eff - 1) / (dim + 1)) - 1)
    search.d_sigma = 1 + search.c_sigma + 2 * excess
    negative_total = min(
        1 + c_1 / c_mu,
        1 + 2 * negative**2 / negative_squares / (mu_eff + 2),
        (1 - c_1 - c_mu) / (dim * c_mu) if is_full(state) else math.inf,
    )
    for rank in range(size):
        weights[rank] *= 1 / positive if rank < size // 2 else negative_total / negative
    search.weight_sum = 1 - negative_total


@helper
def begin_search(state: CMAState, run: int, size: int, sigma: float, dim: int, used: int) -> None:
    """Start from a round distribution at the mean that the caller has set."""
    search = state.searches[run]
    search.sigma, search.born, search.condition = sigma, used, 1.0
    search.unfilled, search.lead = 1.0, 0.0
    search.generation = search.spent = search.last_advance = 0
    search.band_age = search.flat_generations = search.anchor_age = 0
    search.best = search.latest_best = search.latest_median = search.lowest_median = math.inf
    search.band_low, search.band_high = -math.inf, math.inf
    set_size(state, run, size, dim)
    padded_dim = dim + -dim % LANES
    for j in range(state.vectors.shape[2]):
        state.vectors[run, PATH_C, j] = state.vectors[run, PATH_SIGMA, j] = 0.0
        state.vectors[run, ANCHOR, j] = state.vectors[run, MEAN, j]
        if not is_full(state):
            state.covariance[run, 0, j] = j < dim
            for i in range(state.factor.shape[1]):
                state.factor[run, i, j] = 0.0
            continue
        for i in range(padded_dim):
            state.covariance[run, i, j] = state.factor[run, i, j] = 1.0 if i == j < dim else 0.0


@helper
def values_have_stalled(
    search: Record, values: Floats, order: Ints, patience: int, dim: int
) -> bool:
    """Note this generation's values, and say whether they are level, flat or stagnant.

    It may be flat for `patience` generations.
    """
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
    is_stagnant = search.generation - search.last_advance > horizon
    return level or search.flat_generations > patience or is_stagnant


@inline
def distribution_has_stalled(state: CMAState, run: int, cells: Floats, dim: int) -> bool:
    """Whether the distribution has collapsed, degenerated, stood still or grown too old."""
    search, vectors = state.searches[run], state.vectors[run]
    reach_squared = drift_squared = 0.0
    for i in range(dim):
        if cells[i] == 0.0:  # an integer's deviation never collapses
            reach_squared = max(reach_squared, variance(state, run, i), vectors[PATH_C, i] ** 2)
        drift_squared += (vectors[MEAN, i] - vectors[ANCHOR, i]) ** 2
    search.anchor_age += 1
    if drift_squared > _SMALLEST_DRIFT**2:
        copy_point(vectors[MEAN], vectors[ANCHOR], dim)
        search.anchor_age = 0
    return (
        search.condition > _LARGEST_CONDITION
        or 0.0 < search.sigma * math.sqrt(reach_squared) < _SMALLEST_STEP
        or search.anchor_age > 20 + 0.1 * search.generation
        or search.generation > 100 + 150 * (dim + 3) ** 2 / math.sqrt(search.size)
    )
