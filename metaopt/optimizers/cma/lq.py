"""lq-CMA-ES (Hansen, GECCO 2019), as in pycma: a model ranks the points, and few are evaluated.

Points are evaluated in the model's order until it agrees with the truth. The model's optimum joins
the next generation. Each restart enlarges the population, and begins a fresh model.
"""

import math
from typing import NamedTuple

import numpy as np

from metaopt.kernels.arrays import LANES, Floats, Ints, Records, aligned_zeros, record_type
from metaopt.kernels.chain import Calls, in_kernels
from metaopt.kernels.compile import helper, kernel
from metaopt.kernels.lanes import load, store
from metaopt.optimizers.base import Board, Optimizer, copy_point
from metaopt.optimizers.cma import surrogate
from metaopt.optimizers.cma.distribution import MIRROR, fold_into_box, sample, unfold
from metaopt.optimizers.cma.optimizer import IPOPCMAES, CMAESParams, explores
from metaopt.optimizers.cma.state import MEAN, CMAState
from metaopt.optimizers.cma.surrogate import Surrogate

_AGREEMENT = 0.85  # Kendall's τ
_ROUND = record_type(born=np.int64, size=np.int64, evaluated=np.int64)


class _Generations(NamedTuple):
    rounds: Records
    points: Floats
    values: Floats  # NaN until evaluated
    order: Ints  # in which they are evaluated
    predicted: Floats  # working space


@helper
def _inject(state: CMAState, run: int, point: Floats, dim: int) -> None:
    """Make `point` the first sample, but no further from the mean than samples usually are."""
    mean, sigma, factor = state.vectors[run, MEAN], state.searches[run].sigma, state.factor[run]
    step, z, square = state.steps[run, 0], state.normals[run], 0.0
    unfold(point, point)
    for i in range(dim):
        turns = math.floor(mean[i] / (2 * MIRROR) + 0.5)  # the box is mirrored
        z[i] = step[i] = (2 * MIRROR * turns + (1 - 2 * (turns % 2)) * point[i] - mean[i]) / sigma
        for j in range(i):
            z[i] -= factor[j, i] * z[j]
        z[i] /= factor[i, i]
        square += z[i] ** 2
    scale = min(1.0, (math.sqrt(dim) + 2 * dim / (dim + 2)) / math.sqrt(square))
    for i in range(dim):
        z[i], step[i] = scale * z[i], scale * step[i]
    for start in range(0, dim, LANES):
        store(point, start, fold_into_box(load(mean, start) + sigma * load(step, start)))


@helper
def _open(board: Board, state: CMAState, model: Surrogate, held: _Generations, run: int) -> None:
    search, current, dim = state.searches[run], held.rounds[run], board.status[run].dim
    if current.born != search.born or current.size != search.size:
        current.born, current.size = search.born, search.size
        surrogate.empty(model, run, search.size, dim)
    sample(board, state, run)
    if surrogate.find_optimum(model, run, board.points[run, 0], dim):
        _inject(state, run, board.points[run, 0], dim)
    for k in range(search.size):
        point = held.points[run, k]
        copy_point(board.points[run, k], point, dim)
        held.values[run, k], held.order[run, k] = math.nan, k
        for i in range(dim if board.status[run].has_integers else 0):
            cell = board.cells[run, i]
            if cell:  # the model learns best from what was truly evaluated
                point[i] = (math.floor(min(point[i] + 1, 2 - cell / 2) / cell) + 0.5) * cell - 1


@kernel
def _ask(board: Board, state: CMAState, model: Surrogate, held: _Generations, rows: Ints) -> None:
    for run in rows:
        current, order, dim = held.rounds[run], held.order[run], board.status[run].dim
        size, done = state.searches[run].size, current.evaluated
        if done == 0:
            if explores(board, state, run):
                continue
            _open(board, state, model, held, run)
        first = int(1 + max(0.02 * size, 4 - model.stores[run].count))
        board.asked[run] = count = min((done + 1) // 2 if done else first, size - done)
        for k in order[done:size]:
            held.predicted[k] = surrogate.predict(model, run, held.points[run, k], dim)
        for place in range(done, done + count):
            for other in range(place + 1, size):
                if held.predicted[order[other]] < held.predicted[order[place]]:
                    order[place], order[other] = order[other], order[place]
            copy_point(held.points[run, order[place]], board.points[run, place - done], dim)


@kernel
def _tell(board: Board, state: CMAState, model: Surrogate, held: _Generations, rows: Ints) -> None:
    for run in rows:
        search, current, dim = state.searches[run], held.rounds[run], board.status[run].dim
        values, size = held.values[run], search.size
        search.waits = False
        if search.explores:
            continue
        for k in range(board.asked[run]):
            values[held.order[run, current.evaluated + k]] = board.values[run, k]
            surrogate.remember(model, run, board.points[run, k], board.values[run, k], dim)
        current.evaluated += board.asked[run]
        surrogate.fit(model, run, dim)
        if current.evaluated < size:
            lowest = lowest_predicted = math.inf
            for k in held.order[run, : current.evaluated]:
                lowest = min(lowest, values[k])
            newest = int(max(15, min(1.2 * current.evaluated, 0.75 * size)))
            if lowest == math.inf or surrogate.kendall_tau(model, run, newest, dim) < _AGREEMENT:
                search.waits = True
                continue
            for k in range(size):
                held.predicted[k] = surrogate.predict(model, run, held.points[run, k], dim)
                lowest_predicted = min(lowest_predicted, held.predicted[k])
            for k in range(size):
                if values[k] != math.inf:
                    values[k] = held.predicted[k] - lowest_predicted + lowest
        current.evaluated = 0


class LQCMAES(IPOPCMAES):
    max_dim = 300

    def __init__(self, board: Board, max_dim: int, budget: int, params: CMAESParams) -> None:
        super().__init__(board, max_dim, budget, params)
        runs, size = self.state.steps.shape[:2]
        self._model = surrogate.new_surrogate(runs, size, max_dim)
        self._held = _Generations(
            rounds=np.zeros(runs, _ROUND),
            points=aligned_zeros(*self.state.steps.shape),
            values=aligned_zeros(runs, size),
            order=np.zeros((runs, size), np.int64),
            predicted=np.zeros(size),
        )

    def _constraint_handler(self) -> Optimizer:
        return self  # a Lagrangian changes with each generation, so no model could follow it

    def tell_first(self, rows: Ints) -> None:
        super().tell_first(rows)
        self.drop_generation(rows)

    def drop_generation(self, rows: Ints) -> None:
        self._held.rounds[rows], self.state.searches["waits"][rows] = (-1, 0, 0), False

    def _sampling(self) -> Calls:
        yield _ask, self.board, self.state, self._model, self._held

    @in_kernels
    def tell(self) -> Calls:
        yield _tell, self.board, self.state, self._model, self._held
        yield from self._telling(self._held.values)
