"""The coordinate search, along axes that it first recovers from two Hessians.

If f(x) = Σ gᵢ(wᵢ·x), its Hessian is WᵀDW at every point, and only the diagonal D varies. So the
directions that make two Hessians diagonal at once are those along which f is separable, however W
mixes the coordinates. Blind source separation unmixes signals in this way (Yeredor, Signal
Processing 80, 2000). On any other function they are at least conjugate at the best point.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from metaopt.inputs.settings import setting
from metaopt.kernels.arrays import Floats, Ints, Records, aligned_zeros, padded, record_type
from metaopt.kernels.chain import Calls, in_kernels
from metaopt.kernels.compile import helper, inline, kernel
from metaopt.kernels.streams import normal
from metaopt.optimizers.base import Board, copy_point
from metaopt.optimizers.coordinate import (
    CoordinateParams,
    CoordinateSearch,
    Lines,
    ambition,
    ask_lines,
    bisect_every,
    move_to,
    tell_lines,
)
from metaopt.optimizers.linear_algebra import (
    add_multiple,
    clear,
    diagonalise,
    dot,
    invert,
    multiply,
    set_multiple,
)
from metaopt.optimizers.trust_region import room_along


@dataclass(frozen=True)
class UnmixingParams(CoordinateParams):
    bisect_every: int = bisect_every(4)
    ambition: float = ambition(0.05)
    sweeps: int = setting(180, "sweeps along one set of axes", 1, 200)


_DIFFERENCE, _APART = 4e-6, 0.08  # in the box: the step, and the second Hessian's distance
_FIRST_SWEEPS = 12  # along the box's own axes, since the first Hessian should be a minimum's

_MEASURE = record_type(
    row=np.int64,  # of both Hessians, that is to be measured next; −1 while it sweeps
    sweeps_left=np.int64,
    left_box=np.bool_,  # whether the point that combines a sweep's gains had to be clipped
    rounds=np.int64,
)
_CENTRES, _RISES, _WORK = 0, 2, 4  # rows of `vectors`; there are two of each


class Axes(NamedTuple):
    measures: Records
    vectors: Floats
    values: Floats  # at the two centres
    hessians: Floats
    directions: Floats  # x = Σ yᵢ·directions[i], and the lines know only y
    duals: Floats  # yᵢ = duals[i]·x
    pivots: Ints  # working space


@helper
def _set_axes_of_box(axes: Axes, run: int, dim: int) -> None:
    for i in range(dim):
        clear(axes.directions[run, i], dim)
        clear(axes.duals[run, i], dim)
        axes.directions[run, i, i] = axes.duals[run, i, i] = 1.0


@helper
def _go_to_best(board: Board, lines: Lines, axes: Axes, run: int, always: bool) -> None:
    dim, y = board.status[run].dim, axes.vectors[run, _WORK]
    clear(y, dim)
    for i in range(dim):
        y[i] = dot(axes.duals[run, i], board.best_points[run], dim)
    if always:
        lines.searches[run].value = math.nan
    move_to(lines, run, y, board.status[run].best, dim)


@helper
def _begin_measuring(board: Board, axes: Axes, run: int) -> None:
    centres, reach = axes.vectors[run], 1 - 2 * _DIFFERENCE
    axes.measures[run].row = 0
    for side in range(2):
        copy_point(board.best_points[run], centres[side], board.status[run].dim)
        for i in range(board.status[run].dim):
            moved = centres[side, i] + side * _APART * normal(board.streams[run])
            centres[side, i] = min(max(moved, -reach), reach)


@helper
def _ask_differences(board: Board, axes: Axes, run: int, dim: int) -> None:
    """Around each centre: a step along axis i with each earlier one, alone, and backwards."""
    i = axes.measures[run].row
    count = i + 2 + (i == 0)  # the centres come with the first row
    for side in range(2):
        for j in range(count):
            point = board.points[run, side * count + j]
            copy_point(axes.vectors[run, _CENTRES + side], point, dim)
            point[i] += _DIFFERENCE * ((j <= i) - (j == i + 1))
            point[min(j, i)] += _DIFFERENCE * (j < i)
    board.asked[run] = 2 * count


@helper
def _read_differences(board: Board, axes: Axes, run: int, dim: int) -> None:
    i, count = axes.measures[run].row, board.asked[run] // 2
    for side in range(2):
        values, hessian = board.values[run, side * count :], axes.hessians[run, side]
        if i == 0:
            axes.values[run, side] = values[2]
        centre, rises = axes.values[run, side], axes.vectors[run, _RISES + side]
        clear(hessian[i], dim)
        rises[i] = values[i] - centre
        hessian[i, i] = rises[i] + (values[i + 1] - centre)
        for j in range(i):
            hessian[i, j] = hessian[j, i] = values[j] - centre - rises[i] - rises[j]


@inline
def _largest(matrix: Floats, dim: int) -> float:
    """NaN if any entry is not finite."""
    largest = 0.0
    for i in range(dim):
        for j in range(dim):
            largest = max(largest, abs(matrix[i, j])) + 0.0 * matrix[i, j]
            if math.isnan(largest):
                return largest
    return largest


@helper
def _unmix(axes: Axes, run: int, dim: int) -> bool:
    """Whiten the first Hessian, and then turn so that the second is diagonal, too."""
    first, second = axes.hessians[run, 0], axes.hessians[run, 1]
    directions, duals, work = axes.directions[run], axes.duals[run], axes.vectors[run, _WORK]
    for hessian in (first, second):
        scale = 1 / _largest(hessian, dim)
        if not scale < math.inf:
            return False
        for i in range(dim):
            set_multiple(hessian[i], scale, hessian[i], dim)
    _set_axes_of_box(axes, run, dim)
    diagonalise(first, directions, dim)
    for i in range(dim):
        set_multiple(directions[i], (abs(first[i, i]) + 1e-10) ** -0.5, directions[i], dim)
    for i in range(dim):
        multiply(second, directions[i], work, dim)
        for j in range(i + 1):
            first[i, j] = first[j, i] = dot(work, directions[j], dim)
    diagonalise(first, directions, dim)
    for i in range(dim):
        for j in range(dim):
            duals[i, j] = directions[j, i]
    if not invert(duals, dim, axes.pivots):
        return False
    for i in range(dim):  # so that y stays within ±1
        reach = 0.0
        for j in range(dim):
            reach += abs(duals[i, j])
        set_multiple(duals[i], 1 / reach, duals[i], dim)
        set_multiple(directions[i], reach, directions[i], dim)
    return True


@helper
def _place_trials(board: Board, lines: Lines, axes: Axes, run: int, dim: int) -> None:
    """Turn the lines' points into the box's. A trial beyond a wall stops there."""
    x, step, points = axes.vectors[run, _WORK], axes.vectors[run, _WORK + 1], board.points[run]
    is_combining = lines.searches[run].combining
    multiply(axes.directions[run], points[0] if is_combining else lines.point[run], x, dim)
    axes.measures[run].left_box = False
    for k in range(board.asked[run]):
        clear(points[k], dim)
        if not is_combining:
            shift = lines.trials[run, 0, k] - lines.point[run, k]
            set_multiple(step, shift, axes.directions[run, k], dim)
            share = min(room_along(x, points[k], step, dim)[0], 1.0)
            lines.trials[run, 0, k] -= (1 - share) * shift
            add_multiple(points[k], share, step, dim)
        for i in range(dim):
            points[k, i] += x[i]
            axes.measures[run].left_box |= is_combining and abs(x[i]) > 1 + 1e-9
            points[k, i] = min(max(points[k, i], -1.0), 1.0)


@kernel
def _ask(board: Board, lines: Lines, axes: Axes, rows: Ints) -> None:
    for run in rows:
        dim = board.status[run].dim
        if axes.measures[run].row >= 0:
            _ask_differences(board, axes, run, dim)
        else:
            ask_lines(board, lines, run)
            _place_trials(board, lines, axes, run, dim)


@kernel
def _tell(board: Board, lines: Lines, axes: Axes, sweeps: int, rows: Ints) -> None:
    for run in rows:
        measure, dim = axes.measures[run], board.status[run].dim
        if measure.row < 0:
            if measure.left_box:
                board.values[run, 0] = math.inf
            tell_lines(board, lines, run)
            measure.sweeps_left -= not lines.searches[run].combining
            if measure.sweeps_left == 0:
                _begin_measuring(board, axes, run)
            continue
        _read_differences(board, axes, run, dim)
        measure.row += 1
        if measure.row == dim:
            if not _unmix(axes, run, dim):
                _set_axes_of_box(axes, run, dim)
            measure.row, measure.sweeps_left, measure.rounds = -1, sweeps, measure.rounds + 1
            _go_to_best(board, lines, axes, run, True)


@kernel
def _resume(board: Board, lines: Lines, axes: Axes, measures: bool, rows: Ints) -> None:
    for run in rows:
        measure = axes.measures[run]
        if measure.sweeps_left < 0:
            measure.row, measure.sweeps_left = -1, _FIRST_SWEEPS
            _set_axes_of_box(axes, run, board.status[run].dim)
        _go_to_best(board, lines, axes, run, False)
        if measures:
            _begin_measuring(board, axes, run)


class UnmixedSearch(CoordinateSearch):
    Params = UnmixingParams
    refuses = ("constraints", "integers")
    max_dim = 300

    @classmethod
    def capacity(cls, dim: int, budget: int, params: CoordinateParams) -> int:
        return 2 * dim + 4

    def __init__(self, board: Board, max_dim: int, budget: int, params: UnmixingParams) -> None:
        super().__init__(board, max_dim, budget, params)
        runs, width = len(board.status), padded(max_dim)
        self.axes = Axes(
            measures=np.zeros(runs, _MEASURE),
            vectors=aligned_zeros(runs, 6, width),
            values=np.zeros((runs, 2)),
            hessians=aligned_zeros(runs, 2, max_dim, width),
            directions=aligned_zeros(runs, max_dim, width),
            duals=aligned_zeros(runs, max_dim, width),
            pivots=np.zeros(max_dim, np.int64),
        )

    def forget(self, rows: Ints) -> None:
        super().forget(rows)
        self.axes.measures[rows] = -1, -1, False, 0

    def resume(self, rows: Ints, measures: bool = False) -> None:
        """With `measures`, it begins by finding new axes."""
        self._run(_resume, rows, self.state, self.axes, measures)

    @in_kernels
    def ask(self) -> Calls:
        yield _ask, self.board, self.state, self.axes

    @in_kernels
    def tell(self) -> Calls:
        yield _tell, self.board, self.state, self.axes, self.params.sweeps
