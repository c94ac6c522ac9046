"""CMA-ES under noise: when to enlarge the population, and which point to return.

Noise is averaged out by a larger population, not by repeats. The population grows whenever the
generations' medians have stopped falling, as in PCCMSA-ES (Hellwig and Beyer, PPSN 2016). The
lowest value seen is only the luckiest, so the search returns an average of its means.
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
from metaopt.kernels.lanes import load, store
from metaopt.optimizers.cma.distribution import fold_into_box
from metaopt.optimizers.cma.state import MEAN, CMAState, variance

GO_ON, GROW, START_AGAIN = range(3)
WIDENING = 4.0  # of σ, at each growth, so that differences stand out from the noise again
_IDLE_GROWTHS = 2  # in a row without a clear gain; then the search starts again

_TREND = record_type(
    born=np.int64,  # of the search that the rest describes
    weight=np.float64,  # of all the means in the average
    # A level is the mean of the medians in a window of generations.
    count=np.int64,
    total=np.float64,
    jitter=np.float64,  # the sum of the medians' distances from one to the next
    median=np.float64,
    level=np.float64,
    level_at_growth=np.float64,
    idle_growths=np.int64,
    leads=np.bool_,  # whether the estimate is this search's
    lowest=np.float64,  # the level of the search that leads
)


class NoiseState(NamedTuple):
    trends: Records
    averages: Floats
    estimates: Floats


def new_noise_state(runs: int, max_dim: int) -> NoiseState:
    vectors = (aligned_zeros(runs, padded(max_dim)) for _ in range(2))
    return NoiseState(np.zeros(runs, _TREND), *vectors)


def forget_noise(noise: NoiseState, rows: Ints) -> None:
    noise.trends["born"][rows], noise.trends["lowest"][rows] = -1, math.inf
    noise.estimates[rows] = math.nan


@inline
def _average_means(state: CMAState, noise: NoiseState, run: int, dim: int) -> None:
    """Later means weigh more, and so do those of a narrower distribution."""
    search, trend, spread = state.searches[run], noise.trends[run], 0.0
    for i in range(dim):
        spread += search.sigma**2 * variance(state, run, i)
    weight = search.size * search.spent**2.0 / spread
    trend.weight += weight
    for start in range(0, dim, LANES):
        average = load(noise.averages[run], start)
        average += weight / trend.weight * (load(state.vectors[run, MEAN], start) - average)
        store(noise.averages[run], start, average)
        if trend.leads:
            store(noise.estimates[run], start, fold_into_box(average))


@inline
def _judge_window(trend: Record) -> int:
    level, doubt = trend.total / trend.count, 2 * trend.jitter / trend.count**1.5
    has_stalled, trend.level = level >= trend.level, level
    trend.count, trend.total, trend.jitter = 0, 0.0, 0.0
    if trend.leads or level < trend.lowest - doubt:
        trend.leads, trend.lowest = True, level
    if not has_stalled:
        return GO_ON
    trend.idle_growths = 0 if level < trend.level_at_growth - doubt else trend.idle_growths + 1
    trend.level_at_growth, trend.level = level, math.inf
    return GROW if trend.idle_growths < _IDLE_GROWTHS else START_AGAIN


@helper
def follow_noise(state: CMAState, noise: NoiseState, run: int, dim: int) -> int:
    """Take in a generation that has been learned from. Returns GO_ON, GROW or START_AGAIN."""
    search, trend = state.searches[run], noise.trends[run]
    if trend.born != search.born:
        trend.born, trend.leads = search.born, trend.lowest == math.inf
        trend.weight = trend.total = trend.jitter = 0.0
        trend.count = trend.idle_growths = 0
        trend.median, trend.level, trend.level_at_growth = search.latest_median, math.inf, math.inf
        for i in range(noise.averages.shape[1]):
            noise.averages[run, i] = 0.0
    if not search.condition < math.inf:
        return START_AGAIN
    _average_means(state, noise, run, dim)
    if abs(search.latest_median - trend.median) < math.inf:
        trend.count, trend.total = trend.count + 1, trend.total + search.latest_median
        trend.jitter += abs(search.latest_median - trend.median)
    trend.median = search.latest_median
    return _judge_window(trend) if trend.count >= 5 + 10 * dim / search.size else GO_ON
