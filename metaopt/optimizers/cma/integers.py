"""Keeps CMA-ES from freezing on integer coordinates, which it samples as real ones.

Each keeps a deviation of some share of its cell (Marty, Hansen and Auger, PPSN 2024, as in pycma).
The mean does not pass the middle of an end cell, so that the next level stays within reach.
"""

import math

from metaopt.kernels.arrays import Floats
from metaopt.kernels.compile import helper
from metaopt.optimizers.cma.distribution import MIRROR
from metaopt.optimizers.cma.state import MEAN, PATH_C, CMAState, is_full, variance


@helper
def keep_integers_moving(state: CMAState, run: int, cells: Floats, dim: int) -> None:
    search, mean, covariance = state.searches[run], state.vectors[run, MEAN], state.covariance[run]
    share, smallest, largest = min(0.2, search.mu_eff / dim), math.inf, 0.0
    for i in range(dim):
        if cells[i] == 0.0:
            pivot = state.factor[run, i, i] ** 2 if is_full(state) else variance(state, run, i)
            smallest, largest = min(smallest, pivot), max(largest, pivot)
            continue
        nearest = 2 * MIRROR * math.floor(mean[i] / (2 * MIRROR) + 0.5)  # the box is mirrored
        reach = 1 - cells[i] / 2
        mean[i] = min(max(mean[i], nearest - reach), nearest + reach)
        scale = share * cells[i] / (search.sigma * math.sqrt(variance(state, run, i)))
        if not 1.0 < scale < math.inf:
            continue
        state.vectors[run, PATH_C, i] *= scale
        if not is_full(state):
            covariance[0, i] *= scale * scale
            continue
        for j in range(dim):
            covariance[i, j] *= scale
            covariance[j, i] *= scale
            state.factor[run, j, i] *= scale
    if search.condition < math.inf:  # the integers' deviations say nothing about it
        search.condition = largest / smallest
