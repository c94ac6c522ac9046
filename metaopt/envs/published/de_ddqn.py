"""DE-DDQN (Sharma, Komninos, López-Ibáñez and Kazakov, GECCO 2019): a mutation for each trial.

An accepted trial has four *gains*: its leads over its parent, the best parent, the best value so
far and the median parent. Eighty of the features sum up each mutation's recent gains.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from metaopt.envs.published.common import (
    TURN,
    PaperFeatures,
    Singles,
    TurnActions,
    diagonal,
    distance,
    finite,
    share_of,
)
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
from metaopt.kernels.chain import Calls, in_kernels
from metaopt.kernels.compile import helper, inline, kernel
from metaopt.kernels.lanes import lane, load, splat, store, where
from metaopt.optimizers.base import Board, copy_point, progress
from metaopt.optimizers.operators import add_difference, draw_other, repair_clip
from metaopt.optimizers.population import Population, PopulationOptimizer, place, sort_members

_MUTATIONS = ("rand/1", "rand/2", "rand-to-best/2", "current-to-rand/1")
_GAINS = ("parent", "best-parent", "best", "median")
_F, _GENERATIONS, _WINDOW, _LIMIT = 0.5, 10, 50, 20.0
_SUCCESSES, _SUM, _LARGEST = range(3)
_MUTATION, _COUNT = 4, 5
_STATE = record_type(
    **TURN,
    donors=(np.int64, (5,)),
    generation=np.int64,
    best=np.float64,  # so far, before the trial
    worst=np.float64,
    improved_at=np.int64,
    mean=np.float64,  # these two are the parents'
    deviation=np.float64,
    in_window=np.int64,
)


class Credit(NamedTuple):
    """By run. A generation's place is its number modulo `_GENERATIONS`."""

    uses: Floats  # by generation and mutation
    gains: Floats  # by generation, `_SUCCESSES` to `_LARGEST`, gain and mutation
    window: Floats  # oldest first: a vector of the four gains, the mutation and 1
    features: Floats  # 20 to 99, by block, gain and mutation


@helper
def _scale_to_one(block: Floats) -> None:
    for gain in range(4):
        total = block[gain, 0] + block[gain, 1] + block[gain, 2] + block[gain, 3]
        for mutation in range(4):
            block[gain, mutation] = share_of(block[gain, mutation], total, 1.0)


@helper
def _sum_up_generations(credit: Credit, run: int, generation: int) -> None:
    uses, gains, features = credit.uses[run], credit.gains[run], credit.features[run]
    last, before = generation % _GENERATIONS, (generation - 1) % _GENERATIONS
    for g in range(4):
        for m in range(4):
            used = successes = total = largest = 0.0
            for k in range(_GENERATIONS):
                used, successes = used + uses[k, m], successes + gains[k, _SUCCESSES, g, m]
                total, largest = total + gains[k, _SUM, g, m], largest + gains[k, _LARGEST, g, m]
            now, then = gains[last, _LARGEST, g, m], gains[before, _LARGEST, g, m]
            divisor = (then if then else 1.0) * max(abs(uses[last, m] - uses[before, m]), 1.0)
            features[0, g, m], features[1, g, m] = (
                successes / max(used, 1.0),
                total / max(used, 1.0),
            )
            features[2, g, m], features[3, g, m] = finite(abs(now - then) / divisor), largest
    for block in range(1, 4):
        _scale_to_one(features[block])
    oldest = (generation + 1) % _GENERATIONS
    for m in range(4):
        uses[oldest, m] = 0.0
        for g in range(4):
            for kind in range(3):
                gains[oldest, kind, g, m] = 0.0


@helper
def _room_in_window(window: Floats, own: Record, mutation: int, gain: float) -> bool:
    """Make room at the end, if a newcomer with this gain over its parent may have it."""
    if own.in_window < _WINDOW:
        own.in_window += 1
        return True
    leaving, largest = 0, 0
    while leaving < _WINDOW and window[leaving, _MUTATION] != mutation:
        largest = leaving if window[leaving, 0] > window[largest, 0] else largest
        leaving += 1
    if leaving == _WINDOW and gain >= window[largest, 0]:
        return False
    for k in range(leaving if leaving < _WINDOW else largest, _WINDOW - 1):
        store(window[k], 0, load(window[k + 1], 0))
    return True


@helper
def _credit_trial(
    credit: Credit, own: Record, run: int, value: float, rivals: tuple[float, float, float, float]
) -> None:
    mutation, window, means = int(own.action), credit.window[run], credit.features[run, 4]
    gains = credit.gains[run, own.generation % _GENERATIONS]
    enters = _room_in_window(window, own, mutation, finite(rivals[0]) - value)
    for g in range(4):
        gain = max(finite(rivals[g]) - value, 0.0)
        gains[_SUCCESSES, g, mutation] += gain > 0.0 or g == 0  # a tie with the parent counts
        gains[_SUM, g, mutation] += gain
        gains[_LARGEST, g, mutation] = max(gains[_LARGEST, g, mutation], gain)
        if enters:
            entry = window[own.in_window - 1]
            entry[g], entry[_MUTATION], entry[_COUNT] = gain, mutation, 1.0
    for m in range(4):
        sums = splat(0.0)
        for k in range(own.in_window):
            sums = sums + where(splat(window[k, _MUTATION]) == m, load(window[k], 0), 0.0)
        sums = sums / max(lane(sums, _COUNT), 1.0)
        for g in range(4):
            means[g, m] = lane(sums, g)
    _scale_to_one(means)


@inline
def _note_worst(own: Record, value: float) -> None:
    """One undefined value would leave no scale for the rest of the run."""
    if value < math.inf:
        own.worst = max(own.worst, finite(value))


@helper
def _begin_generation(population: Population, own: Record, run: int) -> None:
    size, values = population.census[run].size, population.values[run]
    sort_members(population, run)
    own.member, own.mean, squares = 0, 0.0, 0.0
    for i in range(size):
        own.mean += finite(values[i]) / size
        _note_worst(own, values[i])
    for i in range(size):
        squares += (finite(values[i]) - own.mean) ** 2 / size
    own.deviation = math.sqrt(squares)


@helper
def _draw_donors(stream: Record, own: Record, size: int) -> None:
    """Before the decision, since the features describe them."""
    d = own.donors
    d[0] = d[1] = d[2] = d[3] = own.member
    for k in range(5):
        d[k] = draw_other(stream, size, own.member, d[0], d[1], d[2], d[3])


@kernel
def _start(board: Board, population: Population, state: Records, rows: Ints) -> None:
    for run in rows:
        own, status = state[run], board.status[run]
        own.best, own.worst, own.improved_at = status.best, finite(status.best), status.used
        _begin_generation(population, own, run)
        _draw_donors(board.streams[run], own, population.census[run].size)


@kernel
def _ask(board: Board, population: Population, state: Records, rows: Ints) -> None:
    for run in rows:
        own, x, dim = state[run], population.members[run], board.status[run].dim
        trial, d, mutation = board.points[run, 0], own.donors, int(own.action)
        base = own.member if mutation == 3 else d[0]
        add_difference(trial, x[base], _F, x[d[1]], x[d[2]], dim)
        if mutation in (1, 2):
            add_difference(trial, trial, _F, x[d[3]], x[d[4]], dim)
        if mutation in (2, 3):
            target = population.order[run, 0] if mutation == 2 else d[0]
            add_difference(trial, trial, _F, x[target], x[base], dim)
        repair_clip(trial, dim)
        board.asked[run] = 1


@kernel
def _tell(
    board: Board,
    population: Population,
    state: Records,
    credit: Credit,
    trials: Floats,
    trial_values: Floats,
    rows: Ints,
) -> None:
    for run in rows:
        own, status, size = state[run], board.status[run], population.census[run].size
        values, order, value = population.values[run], population.order[run], board.values[run, 0]
        copy_point(board.points[run, 0], trials[run, own.member], status.dim)
        trial_values[run, own.member], own.reward = value, 0.0
        credit.uses[run, own.generation % _GENERATIONS, int(own.action)] += 1.0
        if value <= values[own.member]:
            median = finite(values[order[(size - 1) // 2]]) + finite(values[order[size // 2]])
            rivals = values[own.member], values[order[0]], own.best, median / 2
            _credit_trial(credit, own, run, finite(value), rivals)
            own.reward = 10.0 if value < own.best else 1.0  # the paper's R2
        if value < own.best:
            own.best, own.improved_at = value, status.used
        _note_worst(own, value)
        own.member += 1
        if own.member == size:
            for i in range(size):
                if trial_values[run, i] <= values[i]:
                    place(population, run, i, trials[run, i], trial_values[run, i], status.dim)
            _sum_up_generations(credit, run, own.generation)
            own.generation += 1
            _begin_generation(population, own, run)
        _draw_donors(board.streams[run], own, size)


class TrialByTrialDE(PopulationOptimizer):
    """Donors come from the population as the generation found it."""

    def __init__(self, board: Board, max_dim: int, budget: int, params: Any) -> None:
        super().__init__(board, max_dim, budget, params)
        runs, size = len(board.status), params.population
        self.state = np.zeros(runs, _STATE)
        shapes = (_GENERATIONS, 4), (_GENERATIONS, 3, 4, 4), (_WINDOW, LANES), (5, 4, 4)
        self.credit = Credit(*(aligned_zeros(runs, *shape) for shape in shapes))
        self._trials = aligned_zeros(runs, size, padded(max_dim)), np.zeros((runs, size))

    def tell_first(self, rows: Ints) -> None:
        super().tell_first(rows)
        for array in (self.state, *self.credit):
            array[rows] = 0
        self._run(_start, rows, self.population, self.state)

    @in_kernels
    def ask(self) -> Calls:
        yield _ask, self.board, self.population, self.state

    @in_kernels
    def tell(self) -> Calls:
        yield _tell, self.board, self.population, self.state, self.credit, *self._trials


class DEDDQNActions(TurnActions):
    kind, names = TrialByTrialDE, _MUTATIONS
    space = spaces.Discrete(len(names))


@kernel
def _observe(
    board: Board, population: Population, state: Records, credited: Floats, rows: Ints, out: Singles
) -> None:
    for k, run in enumerate(rows):
        own, status, row = state[run], board.status[run], out[k]
        x, values, dim = population.members[run], population.values[run], status.dim
        best, value, longest = finite(own.best), finite(values[own.member]), diagonal(dim)
        span = own.worst - best
        row[0], row[1] = share_of(value - best, span, 1.0), share_of(own.mean - best, span, 1.0)
        row[2], row[3] = share_of(2 * own.deviation, span, 1.0), 1.0 - progress(board, run)
        row[4], row[5] = min(dim / 50, _LIMIT), (status.used - own.improved_at) / status.budget
        for j in range(6):
            other = own.donors[j] if j < 5 else population.order[run, 0]
            row[6 + j] = distance(x[own.member], x[other], dim) / longest
            row[12 + j] = share_of(abs(value - finite(values[other])), span, 1.0)
        row[18] = distance(x[own.member], board.best_points[run], dim) / longest
        for j in range(credited.shape[1]):
            row[19 + j] = credited[run, j]


_OTHERS = (*(f"donor-{k}" for k in range(1, 6)), "best-parent")
_BLOCKS = ("successes", "mean-gain", "change", "largest-gain", "window")


class DEDDQNFeatures(PaperFeatures):
    limit = _LIMIT
    names = (
        "value", "mean-value", "deviation", "budget-left", "dim", "stagnation",
        *(f"{kind}:{other}" for kind in ("distance", "difference") for other in _OTHERS),
        "distance:best",
        *(f"{block}:{gain}:{each}" for block in _BLOCKS for gain in _GAINS for each in _MUTATIONS),
    )  # fmt: skip

    def observe(self, rows: Ints) -> Singles:
        de, out = self._optimizer, np.empty((len(rows), len(self.names)), np.float32)
        credited = de.credit.features.reshape(len(de.state), -1)
        self._call(_observe, de.board, de.population, de.state, credited, rows, out)
        return out
