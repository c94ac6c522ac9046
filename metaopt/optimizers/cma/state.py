"""The state of CMA-ES, and how a search starts."""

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

FIRST_SIGMA = 0.4  # a fifth of the box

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
    # For objectives that are undefined or level in most of the box.
    explores=np.bool_,  # whether the board holds uniform points instead of a generation
    highest=np.float64,  # the highest finite value of any generation
    polished=np.float64,  # the run's best value when a search last ended
)
MEAN, PATH_C, PATH_SIGMA, ANCHOR = range(4)


class State(NamedTuple):
    searches: Records
    vectors: Floats  # indexed by MEAN, PATH_C, PATH_SIGMA and ANCHOR
    covariance: Floats  # only the upper triangle is kept
    factor: Floats  # upper triangular, with factorᵀ·factor = C
    normals: Floats  # z, point after point without padding
    steps: Floats  # y = factorᵀ·z, and room for p_c
    weights: Floats  # by rank
    order: Ints
    weighted_steps: Floats  # working space for the update of C, which all runs share


def new_state(runs: int, capacity: int, max_dim: int) -> State:
    width, steps = padded(max_dim), padded(capacity + 1)
    return State(
        searches=np.zeros(runs, _SEARCH),
        vectors=aligned_zeros(runs, 4, width),
        covariance=aligned_zeros(runs, width, width),
        factor=aligned_zeros(runs, width, width),
        normals=aligned_zeros(runs, steps * max_dim + 16),  # drawn 16 at a time
        steps=aligned_zeros(runs, steps, width),
        weights=np.zeros((runs, capacity)),
        order=np.zeros((runs, capacity), np.int64),
        weighted_steps=aligned_zeros(steps, width),
    )


@inline
def default_size(dim: int) -> int:
    return 4 + int(3 * math.log(dim))


@helper
def _set_constants(search: Record, weights: Floats, dim: int) -> None:
    """Equations 48 to 58, as pycma amends them."""
    size = search.size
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
    search.c_sigma = min(0.5, (mu_eff + 2) / (dim + mu_eff + 3))
    gain = max(1.0, 3 * (1 - 2 ** (-dim / 9)))
    excess = max(0.0, gain * math.sqrt((mu_eff - 1) / (dim + 1)) - 1)
    search.d_sigma = 1 + search.c_sigma + 2 * excess
    negative_total = min(
        1 + c_1 / c_mu,
        1 + 2 * negative**2 / negative_squares / (mu_eff + 2),
        (1 - c_1 - c_mu) / (dim * c_mu),
    )
    for rank in range(size):
        weights[rank] *= 1 / positive if rank < size // 2 else negative_total / negative
    search.weight_sum = 1 - negative_total


@helper
def begin_search(state: State, run: int, size: int, sigma: float, dim: int, used: int) -> None:
    """Start from a round distribution at the mean that the caller has set."""
    search = state.searches[run]
    search.size, search.sigma, search.born, search.condition = size, sigma, used, 1.0
    search.unfilled = 1.0
    search.generation = search.spent = search.last_advance = 0
    search.band_age = search.flat_generations = search.anchor_age = 0
    search.best = search.latest_best = search.latest_median = search.lowest_median = math.inf
    search.band_low, search.band_high = -math.inf, math.inf
    _set_constants(search, state.weights[run], dim)
    padded_dim = dim + -dim % LANES
    for j in range(state.vectors.shape[2]):
        state.vectors[run, PATH_C, j] = state.vectors[run, PATH_SIGMA, j] = 0.0
        state.vectors[run, ANCHOR, j] = state.vectors[run, MEAN, j]
        for i in range(padded_dim):
            state.covariance[run, i, j] = state.factor[run, i, j] = 1.0 if i == j < dim else 0.0
