"""BFGS on finite differences, which starts again when it has nothing more to give.

The inverse Hessian is kept as SᵀS, and differences are taken along the rows of S. The curvature is
near 1 along each of them, so rounding costs the same little precision however ill-conditioned the
function is. The search is unbounded, and is folded into the box as CMA-ES's is.

Differences are sized by the objective's noise, which is measured first. Where it is more than
float64's rounding, it may shrink with the values, so it is measured again whenever gains near it.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from metaopt.inputs.settings import setting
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
from metaopt.kernels.lanes import load, splat, store
from metaopt.optimizers import line_search
from metaopt.optimizers import noise as probes
from metaopt.optimizers.base import Board, LocalSearch, OptimizerParams, draw_point
from metaopt.optimizers.cma.distribution import unfold
from metaopt.optimizers.line_search import place_along
from metaopt.optimizers.linear_algebra import add_multiple, dot
from metaopt.optimizers.restarts import kick


@dataclass(frozen=True)
class BFGSParams(OptimizerParams):
    restart: str = setting("anywhere", "where later searches begin", choices=("anywhere", "nearby"))
    line: str = setting(
        "bracket", "try three steps at once, or one at a time", choices=("bracket", "parabola")
    )


_START, _NOISE, _SLOPES, _LINE = range(4)  # what the next generation evaluates
_POINT, _DIRECTION, _GRADIENT, _STEP, _CHANGE, _PROBE = range(6)

_DIFFERENCE_SHARE = 1e-5  # of the last step
_ROUNDING = 2e-16
_CLEAR = 1e3  # a gain of this many times the noise is not in doubt
_CENTRAL = 100.0  # a smaller one than this many times the noise calls for central differences
_PATIENCE = 2  # iterations in a row of negligible gain

_SEARCH = record_type(
    phase=np.int64,
    iteration=np.int64,
    value=np.float64,
    both_sides=np.bool_,  # central differences, which also measure curvature
    has_step=np.bool_,  # whether the next gradient completes a BFGS update
    difference=np.float64,  # the step of the differences, in units of S
    slow_iterations=np.int64,
    **probes.NOISE_FIELDS,
    **line_search.LINE_FIELDS,
    # Over all searches.
    by_parabola=np.bool_,
    anywhere=np.bool_,  # start again at a random point, not near the best
    polished=np.float64,  # the lowest value that a search has started from or reached
    searches=np.int64,
    probed=np.int64,  # evaluations spent on measuring noise
    iterations=np.int64,
    last_gain=np.float64,
    last_end=np.float64,  # the value at which the previous search ended
    repeats=np.int64,  # searches that ended at the same value as the one before
)


class BFGSState(NamedTuple):
    searches: Records
    vectors: Floats  # the point and direction in the box; gradient, step and change in units of S
    factor: Floats  # S
    differences: Floats  # the step taken along each row of S


@inline
def _first_phase(search: Record) -> int:
    return _SLOPES if search.is_precise else _NOISE


@helper
def _begin(board: Board, state: BFGSState, run: int, at_best: bool) -> None:
    """Start at the best point, some way from it, or anywhere."""
    search, stream, dim = state.searches[run], board.streams[run], board.status[run].dim
    point = state.vectors[run, _POINT]
    unfold(board.best_points[run], point)
    search.phase, search.value = _START, math.inf
    if at_best:
        search.phase, search.value = _first_phase(search), board.status[run].best
        search.polished = search.value
    elif search.anywhere:
        draw_point(stream, point, dim)
    else:
        kick(stream, point, dim)
    search.iteration = search.slow_iterations = 0
    search.both_sides, search.has_step, search.difference = True, False, 1e-5
    search.spacing = probes.FIRST_SPACING
    search.searches += 1
    for i in range(dim):
        for j in range(state.factor.shape[2]):
            state.factor[run, i, j] = 1.0 if i == j else 0.0


@helper
def _start_again(board: Board, state: BFGSState, run: int) -> None:
    search, best = state.searches[run], board.status[run].best
    if search.searches > 1 and abs(search.value - search.last_end) <= 1e-9 * abs(best):
        search.repeats += 1
    search.last_end = search.value
    _begin(board, state, run, False)


@helper
def _ask_probes(board: Board, state: BFGSState, run: int, dim: int) -> None:
    search, vectors = state.searches[run], state.vectors[run]
    point, line = vectors[_POINT], vectors[_PROBE]
    if search.spacing == probes.FINEST:  # which comes first in a search, when S holds the axes
        board.asked[run] = dim
        for i in range(dim):
            place_along(board.points[run, i], point, probes.FINEST, state.factor[run, i], dim)
        return
    draw_point(board.streams[run], line, dim)
    unit = search.spacing / math.sqrt(dot(line, line, dim))
    board.asked[run] = probes.probe_count(search)
    for k in range(board.asked[run]):
        place_along(board.points[run, k], point, unit * probes.probe_position(k + 1), line, dim)


@helper
def _read_noise(board: Board, state: BFGSState, run: int) -> None:
    search, values, count = state.searches[run], board.values[run], board.asked[run]
    if search.spacing == probes.FINEST:
        outcome = probes.read_close_up(search, values, count)
    else:
        outcome = probes.read_probes(search, values, count)
    search.probed += count
    search.phase = _NOISE if outcome == probes.AGAIN else _SLOPES
    if outcome == probes.NOISY and search.iteration == 0:
        # S is I, so the slope stands in for curvature.
        search.difference = max(1e-5, math.sqrt(_CLEAR * search.noise / search.steepness))
    elif outcome == probes.NOISY:
        _size_differences(search)


@kernel
def _ask(board: Board, state: BFGSState, rows: Ints) -> None:
    for run in rows:
        search, dim, points = state.searches[run], board.status[run].dim, board.points[run]
        point, direction = state.vectors[run, _POINT], state.vectors[run, _DIRECTION]
        if search.phase == _NOISE:
            _ask_probes(board, state, run, dim)
        elif search.phase == _SLOPES:
            longest = probes.WIDEST if search.noise > 0.0 else 1e-3
            for i in range(dim):
                row = state.factor[run, i]
                length = math.sqrt(dot(row, row, dim))
                step = min(max(search.difference, 1e-13 / length), longest / length)
                state.differences[run, i] = step
                place_along(points[i], point, step, row, dim)
                if search.both_sides:
                    place_along(points[dim + i], point, -step, row, dim)
            board.asked[run] = dim * (1 + search.both_sides)
        elif search.phase == _LINE and not search.at_vertex:
            for k in range(line_search.LINE_POINTS):
                place_along(points[k], point, line_search.line_step(search, k), direction, dim)
            board.asked[run] = line_search.LINE_POINTS
        else:
            place_along(points[0], point, search.middle * (search.phase == _LINE), direction, dim)
            board.asked[run] = 1


@inline
def _update_factor(state: BFGSState, run: int, dim: int) -> None:
    """BFGS in product form: with s the step and y the gradient's change, S += v·(Sᵀs)ᵀ.

    BFGS is quick to shrink S and slow to grow it, so all of S grows first if it proved too small.
    """
    gradient, step = state.vectors[run, _GRADIENT], state.vectors[run, _STEP]
    change, moved = state.vectors[run, _CHANGE], state.vectors[run, _DIRECTION]
    ss, sy, yy = dot(step, step, dim), dot(step, change, dim), dot(change, change, dim)
    if not sy > 1e-8 * math.sqrt(ss) * math.sqrt(yy):
        return
    growth, sg = math.sqrt(min(max(math.sqrt(ss / yy), 1.0), 100.0)), dot(step, gradient, dim)
    along, across = 1 / (math.sqrt(ss) * math.sqrt(sy)), growth / sy
    for i in range(dim):
        v, row = along * step[i] - across * change[i], state.factor[run, i]
        for start in range(0, dim, LANES):
            store(row, start, growth * load(row, start) + v * load(moved, start))
        gradient[i] = growth * gradient[i] + v * sg


@inline
def _read_slopes(board: Board, state: BFGSState, run: int, dim: int) -> None:
    """The gradient in units of S. Central differences also rescale each row to curvature 1."""
    search, values, vectors = state.searches[run], board.values[run], state.vectors[run]
    noise, steepest = max(100 * _ROUNDING * abs(search.value), 10 * search.noise), 0.0
    if search.iteration == 0:
        for i in range(dim):
            slope = abs(values[i] - search.value) / state.differences[run, i]
            steepest = slope if steepest < slope < math.inf else steepest
    for i in range(dim):
        step, rise = state.differences[run, i], values[i] - search.value
        slope, scale = rise / step, 1.0
        if search.both_sides:
            fall = search.value - values[dim + i]
            slope = (rise + fall) / (2 * step)
            has_slope = 0.0 < abs(slope) < math.inf
            if noise < abs(rise - fall) < math.inf:
                scale = step / math.sqrt(abs(rise - fall))
            elif steepest > 0.0:
                scale = math.sqrt(line_search.FIRST_STEP / (abs(slope) if has_slope else steepest))
            if steepest > 0.0 and has_slope:
                scale = min(scale, math.sqrt(line_search.LONGEST_STEP / abs(slope)))
        if not abs(slope) < math.inf:  # a wall of undefined values
            slope = 0.0
        vectors[_CHANGE, i] = scale * (slope - vectors[_GRADIENT, i])
        vectors[_GRADIENT, i] = scale * slope
        vectors[_STEP, i] /= scale
        if search.both_sides:
            for start in range(0, dim, LANES):
                store(state.factor[run, i], start, scale * load(state.factor[run, i], start))


@inline
def _aim(board: Board, state: BFGSState, run: int, dim: int) -> bool:
    """Set Newton's direction. Returns whether there is one."""
    search, gradient = state.searches[run], state.vectors[run, _GRADIENT]
    direction = state.vectors[run, _DIRECTION]
    for start in range(0, dim, LANES):
        total = splat(0.0)
        for i in range(dim):
            total -= gradient[i] * load(state.factor[run, i], start)
        store(direction, start, total)
    search.length = math.sqrt(dot(direction, direction, dim))
    if not 0.0 < search.length < math.inf:
        for start in range(0, dim, LANES):
            store(direction, start, splat(0.0))
        return False
    search.phase = _LINE
    line_search.begin_line(search)
    search.at_vertex = search.by_parabola
    return True


@helper
def _size_differences(search: Record) -> None:
    """In units of S, a step h raises the value by h² ÷ 2, which must stand out from the noise."""
    noise, gain = max(_ROUNDING * abs(search.value), search.noise), search.last_gain
    search.both_sides = gain <= _CENTRAL * search.noise
    share = 100 * _DIFFERENCE_SHARE if search.both_sides else _DIFFERENCE_SHARE
    if gain > 0.0:
        search.difference = share * math.sqrt(gain)
    search.difference = max(search.difference, (30 if search.both_sides else 3) * math.sqrt(noise))


@helper
def _take_step(board: Board, state: BFGSState, run: int, dim: int) -> bool:
    """Move to the line's lowest point. Returns whether the search is worth going on with."""
    search, vectors = state.searches[run], state.vectors[run]
    multiple, gain = search.steps[1], search.value - search.values[1]
    search.phase, search.value, search.has_step = _SLOPES, search.values[1], gain > 0.0
    for start in range(0, dim, LANES):
        store(vectors[_STEP], start, -multiple * load(vectors[_GRADIENT], start))
        store(vectors[_DIRECTION], start, multiple * load(vectors[_DIRECTION], start))
    add_multiple(vectors[_POINT], 1.0, vectors[_DIRECTION], dim)
    search.iteration += 1
    search.iterations += 1
    search.last_gain = gain
    if gain < _CLEAR * search.noise < search.measured_at - search.value:
        search.phase = _NOISE
        return True
    noise = _ROUNDING * abs(search.value)
    if gain == 0.0 and search.both_sides:
        return False
    _size_differences(search)
    # A search that creeps far above the best value is not going to pass it.
    negligible = max(4 * noise, 2e-3 * (search.value - board.status[run].best))
    search.slow_iterations = search.slow_iterations + 1 if gain <= negligible else 0
    return search.slow_iterations < _PATIENCE


@kernel
def _tell(board: Board, state: BFGSState, rows: Ints) -> None:
    for run in rows:
        search, dim, values = state.searches[run], board.status[run].dim, board.values[run]
        going = True
        if search.phase == _START:
            search.phase, search.value = _first_phase(search), values[0]
            going = abs(values[0]) < math.inf
        elif search.phase == _NOISE:
            _read_noise(board, state, run)
        elif search.phase == _SLOPES:
            _read_slopes(board, state, run, dim)
            if search.has_step:
                _update_factor(state, run, dim)
            going = _aim(board, state, run, dim)
        elif search.by_parabola:
            slope = -dot(state.vectors[run, _GRADIENT], state.vectors[run, _GRADIENT], dim)
            going = line_search.go_on_by_parabola(search, values[0], slope)
            going = going or _take_step(board, state, run, dim)
        elif not search.at_vertex:
            for k in range(line_search.LINE_POINTS):
                step = line_search.line_step(search, k)
                if search.steps[0] <= step < search.steps[2]:
                    line_search.bracket(search, step, values[k])
            going = line_search.go_on_along_line(search) or _take_step(board, state, run, dim)
        else:
            line_search.bracket(search, search.middle, values[0])
            going = _take_step(board, state, run, dim)
        for k in range(board.asked[run]):
            search.polished = min(search.polished, values[k])
        if not going:
            _start_again(board, state, run)


@kernel
def _resume(board: Board, state: BFGSState, anywhere: bool, rows: Ints) -> None:
    for run in rows:
        search = state.searches[run]
        search.anywhere = anywhere
        if search.searches == 0 or (board.status[run].best < search.polished and not anywhere):
            _begin(board, state, run, True)


class BFGS(LocalSearch):
    Params = BFGSParams
    refuses = ("constraints", "integers")

    @classmethod
    def capacity(cls, dim: int, budget: int, params: BFGSParams) -> int:
        return max(2 * dim, probes.MOST_PROBES)

    def __init__(self, board: Board, max_dim: int, budget: int, params: BFGSParams) -> None:
        super().__init__(board, max_dim, budget, params)
        runs, width = len(board.status), padded(max_dim)
        self.state = BFGSState(
            searches=np.zeros(runs, _SEARCH),
            vectors=aligned_zeros(runs, 6, width),
            factor=aligned_zeros(runs, max_dim, width),
            differences=np.zeros((runs, max_dim)),
        )

    def tell_first(self, rows: Ints) -> None:
        self.forget(rows)
        self.resume(rows, anywhere=self.params.restart == "anywhere")

    def forget(self, rows: Ints) -> None:
        self.state.searches[rows] = 0
        self.state.searches["by_parabola"][rows] = self.params.line == "parabola"
        self.state.vectors[rows] = 0.0

    def resume(self, rows: Ints, anywhere: bool) -> None:
        """Say where new searches start. Unless `anywhere`, another optimizer's best comes first."""
        self._run(_resume, rows, self.state, anywhere)

    @in_kernels
    def ask(self) -> Calls:
        yield _ask, self.board, self.state

    @in_kernels
    def tell(self) -> Calls:
        yield _tell, self.board, self.state
