"""Scale-free features of a run and of its population.

Values enter only as ratios of differences. So nothing here reads the optimum, and multiplying the
objective by a power of two changes no bit.
"""

import math

import numpy as np

from metaopt.kernels.arrays import LANES, Floats, Ints, Records, aligned_zeros, record_type
from metaopt.kernels.compile import helper, kernel
from metaopt.kernels.lanes import lane_sum, load, splat, store
from metaopt.optimizers.base import INFEASIBLE, OBJECTIVE, Board, squared_distance
from metaopt.optimizers.population import Population, sort_members

_RUN_HISTORY = record_type(
    scale=np.float64,  # median − best of the starting points
    feasible_scale=np.float64,  # under constraints, that of their objective values alone
    awaits_scale=np.bool_,  # they showed none, so the first gain will be it
    first_best=np.float64,
    previous_best=np.float64,
    improved_at=np.int64,
)
_POPULATION_HISTORY = record_type(
    best=np.float64,
    gain=np.float64,  # in the last step that improved its best member
)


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
    """A difference of values, against those of the starting points."""
    return decades(difference / scale, -16.0, 2.0)


@kernel
def _observe_run(statuses: Records, histories: Records, rows: Ints, out: Floats) -> None:
    for k, run in enumerate(rows):
        status, history = statuses[run], histories[run]
        gain = history.previous_best - status.best
        if history.awaits_scale and 0.0 < gain < INFEASIBLE / 2:
            history.scale, history.awaits_scale = gain, False
            history.first_best = history.previous_best
        if status.constraints and status.best < INFEASIBLE <= history.first_best:
            history.scale, history.first_best = history.feasible_scale, status.best
            history.awaits_scale = not 0.0 < history.scale < math.inf
        if gain > 0:
            history.improved_at = status.used
        history.previous_best = status.best
        out[k, 0] = 2 * status.used / status.budget - 1
        out[k, 1] = decades(status.budget / status.dim, 1.0, 5.0)
        out[k, 2] = decades(float(status.dim), 0.0, 2.0)
        out[k, 3] = decades((history.first_best - status.best) / history.scale, -4.0, 1.0)
        out[k, 4] = level(gain, history.scale)
        out[k, 5] = 2 * math.sqrt((status.used - history.improved_at) / status.budget) - 1


def _spread(values: Floats) -> float:
    """From the least finite value to the median one, or to the next above if they are the same."""
    values = np.sort(values[np.isfinite(values)])
    higher = values[len(values) // 2 :]
    higher = higher[higher > values[:1]]
    return float(higher[0]) - float(values[0]) if len(higher) else 0.0


class RunFeatures:
    """How far a run has come, whatever optimizers it has."""

    names = ("budget-used", "budget-per-dim", "dim", "total-gain", "last-gain", "stagnation")

    def __init__(self, board: Board) -> None:
        self._board, self._histories = board, np.zeros(len(board.status), _RUN_HISTORY)

    def reset(self, rows: Ints) -> None:
        """The board must still hold the starting points' values."""
        board, histories = self._board, self._histories
        best, counts = board.status["best"][rows], board.asked[rows]
        values = board.values[rows, : counts.max(initial=0)]
        values[np.arange(values.shape[1]) >= counts[:, None]] = math.inf
        histories[rows] = 0
        with np.errstate(invalid="ignore", over="ignore"):
            histories["scale"][rows] = np.sort(values)[np.arange(len(rows)), counts // 2] - best
        histories["first_best"][rows] = histories["previous_best"][rows] = best
        for run in rows[board.status["constraints"][rows] > 0]:
            scale = _spread(board.outputs[run, : board.asked[run], OBJECTIVE])
            histories["feasible_scale"][run] = scale
            if board.status["best"][run] < INFEASIBLE:
                histories["scale"][run] = scale

    def mend_scales(self, rows: Ints) -> None:
        """Among a few starting points, the median may be undefined or the best."""
        board, histories = self._board, self._histories
        for run in rows[~((histories["scale"][rows] > 0) & (histories["scale"][rows] < math.inf))]:
            values = board.values[run, : board.asked[run]]
            is_mixed = board.status["constraints"][run] and values.min() < INFEASIBLE
            histories["scale"][run] = scale = 0.0 if is_mixed else _spread(values)
            histories["awaits_scale"][run] = not 0 < scale < math.inf

    def scales(self, rows: Ints) -> Floats:
        return self._histories["scale"][rows]

    def observe(self, rows: Ints, out: Floats) -> Floats:
        """Fill a row of `out` for each run. Returns each run's scale of values, for `level`."""
        _observe_run(self._board.status, self._histories, rows, out)
        return self._histories["scale"][rows]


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


@kernel
def _observe_population(
    statuses: Records,
    population: Population,
    histories: Records,
    scales: Floats,
    rows: Ints,
    out: Floats,
) -> None:
    for k, run in enumerate(rows):
        status, history, census = statuses[run], histories[run], population.census[run]
        sort_members(population, run)
        values, order = population.values[run], population.order[run]
        best = values[order[0]]
        spread = values[order[census.size // 2]] - best
        # Kept until the next gain, so that it stands while the population rests.
        if best < history.best:
            history.gain = history.best - best
        history.best = best
        out[k, 0] = level(spread, scales[k])
        out[k, 1] = decades((values[order[census.size - 1]] - best) / spread, 0.0, 3.0)
        out[k, 2] = level(best - status.best, scales[k])
        out[k, 3] = decades(history.gain / spread, -3.0, 3.0)
        _describe_shape(population, run, status.dim, out[k, 4:])
        # The population may have shrunk since its successes were counted.
        out[k, 7] = 2 * math.sqrt(min(census.successes / census.size, 1.0)) - 1


class PopulationFeatures:
    names = (
        "population-spread", "population-skew", "population-gap", "population-gain", "diversity",
        "anisotropy", "best-off-centre", "success-rate",
    )  # fmt: skip

    def __init__(self, board: Board, population: Population) -> None:
        self._status, self._population = board.status, population
        self._histories = np.zeros(len(board.status), _POPULATION_HISTORY)

    def reset(self, rows: Ints) -> None:
        self._histories["best"][rows], self._histories["gain"][rows] = self._status["best"][rows], 0

    def observe(self, rows: Ints, scales: Floats, out: Floats) -> None:
        """Fill the first columns of `out`."""
        _observe_population(self._status, self._population, self._histories, scales, rows, out)


class SearchFeatures:
    """Those of a run and of its one population."""

    names = (*RunFeatures.names, *PopulationFeatures.names)

    def __init__(self, board: Board, population: Population) -> None:
        self._run, self._population = RunFeatures(board), PopulationFeatures(board, population)

    def reset(self, rows: Ints) -> None:
        self._run.reset(rows)
        self._population.reset(rows)

    def observe(self, rows: Ints) -> Floats:
        run = np.zeros((len(rows), len(RunFeatures.names)))
        population = np.zeros((len(rows), len(PopulationFeatures.names)))
        self._population.observe(rows, self._run.observe(rows, run), population)
        return np.hstack([run, population])


_LANDSCAPE_NAMES = (
    "coordinate-correlation", "rank-distance-correlation", "elite-diversity", "median-gain",
    "spread-trend", "diversity-trend",
)  # fmt: skip
_LANDSCAPE_HISTORY = record_type(
    observed=np.int64,
    median=np.float64,
    spread=np.float64,
    variance=np.float64,
    first=(np.float64, 3),  # of the starting points
    recent=(np.float64, len(_LANDSCAPE_NAMES)),  # moving averages
)
_FORGETTING = 0.25


@helper
def _variances(
    members: Floats, order: Ints, count: int, dim: int, centre: Floats, variances: Floats
) -> float:
    """Of the best `count` members, along each axis. Returns the sum."""
    for start in range(0, dim, LANES):
        sums = squares = splat(0.0)
        for i in order[:count]:
            sums += load(members[i], start)
        store(centre, start, sums / count)
        for i in order[:count]:
            offset = load(members[i], start) - sums / count
            squares += offset * offset
        store(variances, start, squares / count)
    return variances[:dim].sum()


@helper
def _coordinate_correlation(
    members: Floats, size: int, dim: int, centre: Floats, variances: Floats
) -> float:
    """The mean squared correlation of each axis with the next two, less what chance gives.

    It is high where the population lies along a rotated valley. All pairs would cost D² a member.
    """
    total, pairs = 0.0, 0
    for one in range(dim):
        for other in range(one + 1, min(one + 3, dim)):
            covariance = 0.0
            for i in range(size):
                covariance += (members[i, one] - centre[one]) * (members[i, other] - centre[other])
            product = variances[one] * variances[other]
            if product > 0.0:
                total, pairs = total + (covariance / size) ** 2 / product, pairs + 1
    return total / pairs - 1 / (size - 1) if pairs else 0.0


@helper
def _rank_distance_correlation(members: Floats, order: Ints, size: int, dim: int) -> float:
    """Between a member's rank and its distance to the best one. It is high within one basin."""
    count, sums, squares, products = size - 1, 0.0, 0.0, 0.0
    for rank in range(1, size):
        square = squared_distance(members[order[rank]], members[order[0]], dim)
        sums, squares = sums + math.sqrt(square), squares + square
        products += (rank - size / 2) * math.sqrt(square)
    spreads = (squares - sums * sums / count) * (count**3 - count) / 12
    return products / math.sqrt(spreads) if spreads > 0.0 else 0.0


@kernel
def _observe_landscape(
    statuses: Records,
    population: Population,
    histories: Records,
    centre: Floats,
    variances: Floats,
    rows: Ints,
    out: Floats,
) -> None:
    for k, run in enumerate(rows):
        history, size, dim = histories[run], population.census[run].size, statuses[run].dim
        members, values, order = (
            population.members[run],
            population.values[run],
            population.order[run],
        )
        median, now = values[order[size // 2]], out[k]
        spread = median - values[order[0]]
        of_elite = _variances(members, order, max(2, size // 4), dim, centre, variances)
        variance = _variances(members, order, size, dim, centre, variances)
        correlation = _coordinate_correlation(members, size, dim, centre, variances)
        now[0] = 2 * math.sqrt(min(max(correlation, 0.0), 1.0)) - 1
        now[1] = min(max(_rank_distance_correlation(members, order, size, dim), -1.0), 1.0)
        now[2] = decades(of_elite / variance, -1.0, 0.5)
        if history.observed:
            now[3] = decades((history.median - median) / history.spread, -2.5, 1.5)
            now[4] = decades(spread / history.spread, -1.5, 1.5) if history.spread > 0 else 0.0
            now[5] = decades(variance / history.variance, -1.5, 1.5) if history.variance else 0.0
        else:
            history.first[0], history.first[1] = now[1], now[2]
            history.first[2] = decades((values[order[size - 1]] - median) / spread, -0.5, 3.0)
        history.observed += 1
        history.median, history.spread, history.variance = median, spread, variance
        count = len(history.recent)
        for i in range(count):
            history.recent[i] += max(_FORGETTING, 1 / history.observed) * (
                now[i] - history.recent[i]
            )
            now[count + i] = history.recent[i]
        for i in range(len(history.first)):
            now[2 * count + i] = history.first[i]


class LandscapeFeatures:
    """What kind of function it is: how the population lies and moves, now, lately and at first."""

    names = (
        *_LANDSCAPE_NAMES,
        *(f"recent:{name}" for name in _LANDSCAPE_NAMES),
        *("first:rank-distance-correlation", "first:elite-diversity", "first:skew"),
    )

    def __init__(self, board: Board, population: Population) -> None:
        self._status, self._population = board.status, population
        self._histories = np.zeros(len(board.status), _LANDSCAPE_HISTORY)
        self._by_axis = aligned_zeros(2, board.best_points.shape[1])

    def reset(self, rows: Ints) -> None:
        self._histories[rows] = 0

    def observe(self, rows: Ints) -> Floats:
        """The population must be sorted, as `PopulationFeatures` leaves it."""
        out, (centre, variances) = np.zeros((len(rows), len(self.names))), self._by_axis
        state = self._status, self._population, self._histories
        _observe_landscape(*state, centre, variances, rows, out)
        return out
