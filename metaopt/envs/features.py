"""Scale-free features of a run and of its population.

Values enter only as ratios of differences. So nothing here reads the optimum, and multiplying the
objective by a power of two changes no bit.
"""

import math

import numpy as np

from metaopt.engine.engine import Engine
from metaopt.envs.parts import FeatureSet
from metaopt.kernels.arrays import LANES, Floats, Ints, Record, Records, record_type
from metaopt.kernels.compile import helper, kernel
from metaopt.kernels.lanes import lane_sum, load, splat
from metaopt.optimizers.base import Board
from metaopt.optimizers.population import Population, sort_members

_HISTORY = record_type(
    scale=np.float64,  # median − best in the first population
    first_best=np.float64,
    previous_best=np.float64,
    improved_at=np.int64,
    population_best=np.float64,
    population_gain=np.float64,  # in the last step that improved its best member
)
_NAMES = (
    "budget-used", "budget-per-dim", "dim", "total-gain", "last-gain", "stagnation",
    "population-spread", "population-skew", "population-gap", "population-gain", "diversity",
    "anisotropy", "best-off-centre", "success-rate",
)  # fmt: skip


@helper
def decades(ratio: float, low: float, high: float) -> float:
    """Map log10(ratio) from [low, high] onto [−1, 1], clipped. An undefined ratio gives 1."""
    if not ratio < 10.0**high:
        return 1.0
    if ratio <= 10.0**low:
        return -1.0
    return 2 * (math.log10(ratio) - low) / (high - low) - 1


@helper
def level(difference: float, scale: float) -> float:
    """A difference of values, against those of the first population."""
    return decades(difference / scale, -16.0, 2.0)


@helper
def _describe_shape(population: Population, run: int, dim: int, out: Floats) -> None:
    """The population's width, how unequal it is between axes, and where its best member sits."""
    members, size = population.members[run], population.census[run].size
    best = members[population.order[run, 0]]
    variance = variance_squared = offset_squared = 0.0
    for start in range(0, dim, LANES):
        sums = squares = splat(0.0)
        for i in range(size):
            offset = load(members[i], start) - load(best, start)
            sums, squares = sums + offset, squares + offset * offset
        centre = sums / size
        variances = squares / size - centre * centre
        variance += lane_sum(variances)
        variance_squared += lane_sum(variances * variances)
        offset_squared += lane_sum(centre * centre)
    out[0] = decades(variance / dim, -20.0, 0.0)
    out[1] = decades(dim * variance_squared / variance**2, 0.0, 1.0)
    out[2] = decades(offset_squared / variance, -2.0, 2.0)


@helper
def _describe_run(status: Record, history: Record, out: Floats) -> None:
    gain = history.previous_best - status.best
    if gain > 0:
        history.improved_at = status.used
    history.previous_best = status.best
    out[0] = 2 * status.used / status.budget - 1
    out[1] = decades(status.budget / status.dim, 1.0, 5.0)
    out[2] = decades(float(status.dim), 0.0, 2.0)
    out[3] = decades((history.first_best - status.best) / history.scale, -4.0, 1.0)
    out[4] = level(gain, history.scale)
    out[5] = 2 * math.sqrt((status.used - history.improved_at) / status.budget) - 1


@kernel
def _observe(
    board: Board, population: Population, histories: Records, rows: Ints, out: Floats
) -> None:
    for k, run in enumerate(rows):
        status, history, census = board.status[run], histories[run], population.census[run]
        _describe_run(status, history, out[k])
        sort_members(population, run)
        values, order = population.values[run], population.order[run]
        best = values[order[0]]
        spread = values[order[census.size // 2]] - best
        # Kept until the next gain, so that it stands while the population rests.
        if best < history.population_best:
            history.population_gain = history.population_best - best
        history.population_best = best
        out[k, 6] = level(spread, history.scale)
        out[k, 7] = decades((values[order[census.size - 1]] - best) / spread, 0.0, 3.0)
        out[k, 8] = level(best - status.best, history.scale)
        out[k, 9] = decades(history.population_gain / spread, -3.0, 3.0)
        _describe_shape(population, run, status.dim, out[k, 10:])
        # The population may have shrunk since its successes were counted.
        out[k, 13] = 2 * math.sqrt(min(census.successes / census.size, 1.0)) - 1


class SearchFeatures(FeatureSet):
    """The run and one population. A subclass appends its own features."""

    def __init__(self, engine: Engine, population: Population, own_names: tuple[str, ...]) -> None:
        self.names = _NAMES + own_names
        self._board, self._population = engine.board, population
        self._histories = np.zeros(len(engine.used), _HISTORY)

    def reset(self, rows: Ints) -> None:
        population, histories = self._population, self._histories
        best = self._board.status["best"][rows]
        middle = population.order[rows, population.census["size"][rows] // 2]
        histories[rows] = 0
        with np.errstate(invalid="ignore", over="ignore"):
            histories["scale"][rows] = population.values[rows, middle] - best
        for field in ("first_best", "previous_best", "population_best"):
            histories[field][rows] = best

    def observe(self, rows: Ints) -> Floats:
        out = np.zeros((len(rows), len(self.names)))
        _observe(self._board, self._population, self._histories, rows, out)
        self._observe_own(rows, out[:, len(_NAMES) :])
        return out

    def _observe_own(self, rows: Ints, out: Floats) -> None:
        """Fill the subclass's columns, which start as zeros."""
