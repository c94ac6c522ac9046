"""The simplex method (Nelder and Mead, Computer Journal 7(4), 1965), with restarts.

The steps are those of Lagarias et al. (SIAM Journal on Optimization 9(1), 1998), and their sizes
follow the dimension (Gao and Han, Computational Optimization and Applications 51, 2012). The
simplex is unbounded and its points are folded into the box, so that a wall never flattens it.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from metaopt.inputs.settings import setting
from metaopt.kernels.arrays import LANES, Floats, Ints, Records, aligned_zeros, padded, record_type
from metaopt.kernels.chain import Calls, in_kernels
from metaopt.kernels.compile import helper, inline, kernel
from metaopt.kernels.lanes import Lanes, absolute, any_lane, load, splat, store
from metaopt.optimizers.base import Board, LocalSearch, OptimizerParams, copy_point, draw_point
from metaopt.optimizers.cma.distribution import fold_into_box, unfold


@dataclass(frozen=True)
class NelderMeadParams(OptimizerParams):
    step: float = setting(0.1, "the first simplex's edges, as a share of the box", 1e-9, 0.5)
    reflection: float = setting(1.0, "ρ, how far the worst vertex is mirrored", 0.1, 2)
    expansion: float | None = setting(None, "χ, unless set 1 + 2 ÷ D", 1, 5)
    contraction: float | None = setting(None, "γ, unless set 0.75 − 0.5 ÷ D", 0.01, 0.99)
    shrink: float | None = setting(None, "σ, unless set 1 − 1 ÷ D", 0.01, 0.99)


_VERTICES, _REFLECT, _EXPAND, _OUTSIDE, _INSIDE = range(5)  # what the next generation evaluates
_HOPELESS = 1e-3  # the simplex's spread of values, as a share of its distance from the best value
_NARROWEST = 1e-15

_SEARCH = record_type(
    **dict.fromkeys(NelderMeadParams.names(), np.float64),
    phase=np.int64,
    known=np.int64,  # 1 if the value of vertex 0 is known while the vertices are evaluated
    best=np.int64,
    worst=np.int64,
    second_worst=np.int64,
    multiple=np.float64,  # the trial is centroid + multiple·(centroid − worst)
    reflected=np.float64,  # the value at the reflected point
    first_best=np.float64,  # the run's best value when this search began
    moves=np.int64,  # since the sum was last computed afresh
)


class Simplices(NamedTuple):
    searches: Records
    vertices: Floats
    values: Floats
    sums: Floats  # of the vertices


@helper
def _begin(board: Board, state: Simplices, run: int, at_best: bool) -> None:
    """Each edge leads from vertex 0 along an axis, towards the middle of the box."""
    search, vertices, dim = state.searches[run], state.vertices[run], board.status[run].dim
    if at_best:
        unfold(board.best_points[run], vertices[0])
    else:
        draw_point(board.streams[run], vertices[0], dim)
    for i in range(dim):
        copy_point(vertices[0], vertices[i + 1], dim)
        vertices[i + 1, i] -= math.copysign(2 * search.step, vertices[0, i])
    search.phase, search.known = _VERTICES, at_best
    search.first_best = state.values[run, 0] = board.status[run].best


@helper
def _add_up(state: Simplices, run: int, dim: int) -> bool:
    """Sum the vertices, before rounding piles up. Returns whether they still differ."""
    vertices, differ = state.vertices[run], False
    for start in range(0, dim, LANES):
        total, first = splat(0.0), load(vertices[0], start)
        for i in range(dim + 1):
            total += load(vertices[i], start)
            differ |= any_lane(absolute(load(vertices[i], start) - first) > _NARROWEST)
        store(state.sums[run], start, total)
    state.searches[run].moves = 0
    return differ


@inline
def _trial(state: Simplices, run: int, start: int, dim: int) -> Lanes:
    worst = load(state.vertices[run, state.searches[run].worst], start)
    centroid = (load(state.sums[run], start) - worst) / dim
    return centroid + state.searches[run].multiple * (centroid - worst)


@helper
def _begin_iteration(board: Board, state: Simplices, run: int, dim: int) -> None:
    """Rank the vertices and reflect the worst, or else begin another search."""
    search, values = state.searches[run], state.values[run]
    best, worst, second = 0, 0, -1
    for i in range(1, dim + 1):
        if values[i] < values[best]:
            best = i
        if values[i] >= values[worst]:
            worst, second = i, worst
        elif second < 0 or values[i] >= values[second]:
            second = i
    search.best, search.worst, search.second_worst = best, worst, second
    search.phase, search.multiple = _REFLECT, search.reflection
    lowest, record = values[best], board.status[run].best
    negligible = max(4e-16 * abs(lowest), _HOPELESS * (lowest - record))
    is_open = search.moves <= dim or _add_up(state, run, dim)
    if not (is_open and values[worst] - lowest > negligible):
        # A simplex can collapse short of a minimum, so a new record is tried with a fresh one.
        _begin(board, state, run, search.first_best - record > 1e-10 * abs(record))


@helper
def _replace_worst(board: Board, state: Simplices, run: int, value: float, dim: int) -> None:
    search, sums = state.searches[run], state.sums[run]
    worst = state.vertices[run, search.worst]
    for start in range(0, dim, LANES):
        trial = _trial(state, run, start, dim)
        store(sums, start, load(sums, start) + (trial - load(worst, start)))
        store(worst, start, trial)
    state.values[run, search.worst] = value
    search.moves += 1
    _begin_iteration(board, state, run, dim)


@helper
def _shrink(state: Simplices, run: int, dim: int) -> None:
    """Towards the best vertex, which becomes vertex 0."""
    search, vertices = state.searches[run], state.vertices[run]
    for start in range(0, dim, LANES):
        best = load(vertices[search.best], start)
        store(vertices[search.best], start, load(vertices[0], start))
        store(vertices[0], start, best)
        for i in range(1, dim + 1):
            store(vertices[i], start, best + search.shrink * (load(vertices[i], start) - best))
    state.values[run, 0] = state.values[run, search.best]
    search.phase, search.known = _VERTICES, 1


@kernel
def _ask(board: Board, state: Simplices, rows: Ints) -> None:
    for run in rows:
        search, dim, points = state.searches[run], board.status[run].dim, board.points[run]
        board.asked[run] = dim + 1 - search.known if search.phase == _VERTICES else 1
        for start in range(0, dim, LANES):
            for k in range(board.asked[run]):
                if search.phase == _VERTICES:
                    point = load(state.vertices[run, search.known + k], start)
                else:
                    point = _trial(state, run, start, dim)
                store(points[k], start, fold_into_box(point))


@kernel
def _tell(board: Board, state: Simplices, rows: Ints) -> None:
    for run in rows:
        search, dim, values = state.searches[run], board.status[run].dim, state.values[run]
        phase, value = search.phase, board.values[run, 0]
        if phase == _VERTICES:
            for k in range(board.asked[run]):
                values[search.known + k] = board.values[run, k]
            search.moves = dim + 1  # so that the sum is computed afresh
            _begin_iteration(board, state, run, dim)
        elif phase == _REFLECT:
            search.reflected = value
            if value < values[search.best]:
                search.phase, search.multiple = _EXPAND, search.reflection * search.expansion
            elif value < values[search.second_worst]:
                _replace_worst(board, state, run, value, dim)
            elif value < values[search.worst]:
                search.phase, search.multiple = _OUTSIDE, search.reflection * search.contraction
            else:
                search.phase, search.multiple = _INSIDE, -search.contraction
        elif phase == _EXPAND:
            if not value < search.reflected:
                value, search.multiple = search.reflected, search.reflection
            _replace_worst(board, state, run, value, dim)
        elif value <= search.reflected if phase == _OUTSIDE else value < values[search.worst]:
            _replace_worst(board, state, run, value, dim)
        else:
            _shrink(state, run, dim)


@kernel
def _begin_at_best(board: Board, state: Simplices, rows: Ints) -> None:
    for run in rows:
        _begin(board, state, run, True)


class NelderMead(LocalSearch):
    Params = NelderMeadParams

    @classmethod
    def capacity(cls, dim: int, budget: int, params: NelderMeadParams) -> int:
        return dim + 1

    def __init__(self, board: Board, max_dim: int, budget: int, params: NelderMeadParams) -> None:
        super().__init__(board, max_dim, budget, params)
        runs, width = len(board.status), padded(max_dim)
        self.state = Simplices(
            searches=np.zeros(runs, _SEARCH),
            vertices=aligned_zeros(runs, max_dim + 1, width),
            values=np.zeros((runs, max_dim + 1)),
            sums=aligned_zeros(runs, width),
        )

    def tell_first(self, rows: Ints) -> None:
        dim = np.maximum(self.board.status["dim"][rows], 2)  # in 2-D these are the classic sizes
        usual = {"expansion": 1 + 2 / dim, "contraction": 0.75 - 0.5 / dim, "shrink": 1 - 1 / dim}
        for name, value in vars(self.params).items():
            self.state.searches[name][rows] = usual[name] if value is None else value
        _begin_at_best(self.board, self.state, rows)

    @in_kernels
    def ask(self) -> Calls:
        yield _ask, self.board, self.state

    @in_kernels
    def tell(self) -> Calls:
        yield _tell, self.board, self.state
