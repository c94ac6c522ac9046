"""Sequential quadratic programming on finite differences, like Kraft's SLSQP, with restarts.

Each step minimises a quadratic model within the linearised constraints and the box. A line search
lowers f + Σνₖ·max(0, gₖ), and damped BFGS learns the Lagrangian's curvature (Powell, 1978). Its
inverse is kept as SᵀS, so that in units of S the step is a nearest point. Unlike SciPy's:
- It aims slightly inside the constraints, so that it ends at a point that is truly feasible.
- A step that curved constraints spoil is corrected before it is shortened.
- A long constrained search may climb, by a fading share of its gains. It would otherwise creep
  along curved valleys (nonmonotone line search, after Zhang and Hager, 2004).
- When a step fails, it turns to central differences before it gives up.
- Integer coordinates stay fixed during a search, and change at the restarts.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from metaopt.inputs.settings import setting
from metaopt.kernels.arrays import Floats, Ints, Records, aligned_zeros, padded, record_type
from metaopt.kernels.chain import Calls, in_kernels
from metaopt.kernels.compile import helper, inline, kernel
from metaopt.optimizers import quadratic_program
from metaopt.optimizers.base import OBJECTIVE, Board, LocalSearch, OptimizerParams, copy_point
from metaopt.optimizers.linear_algebra import add_multiple, clear, dot, multiply, set_multiple
from metaopt.optimizers.quadratic_program import QuadraticProgram
from metaopt.optimizers.restarts import nearby_share, place_restart


@dataclass(frozen=True)
class SLSQPParams(OptimizerParams):
    nearby: float = nearby_share(0.5)
    difference: float = setting(5e-9, "the forward step, as a share of the box", 1e-12, 1e-3)


_START, _SLOPES, _LINE, _CORRECTION = range(4)  # what the next generation evaluates
_POINT, _STEP, _UNIT_STEP, _SLOPE, _CHANGE, _CORRECTED = range(6)  # the slope is the Lagrangian's
_AT_POINT, _MULTIPLIER, _PENALTY = range(3)  # for each constraint: g, λ and ν

_FIRST_STEP = 1e4  # far beyond the box, since BFGS is quick to shrink S and slow to grow it
_ROUNDING, _FIRST_MARGIN = 4e-16, 1e-15
_CENTRAL_STEPS = (300.0, 1e-3, 1.0)  # times the forward one, in turn
_FADING = 0.97
_PATIENCE = 3  # iterations in a row of negligible gain

_SEARCH = record_type(
    phase=np.int64,
    searches=np.int64,
    iteration=np.int64,  # since S was last reset
    halts=np.int64,  # after the first, differences are central
    idle_halts=np.int64,  # in a row, with no gain between them
    value=np.float64,
    first_value=np.float64,
    merit=np.float64,
    fall=np.float64,  # of the merit, as the linear model predicts it for the whole step
    share=np.float64,  # of the step, to try next
    margin=np.float64,  # how far inside the constraints it aims, in the box
    slow_iterations=np.int64,
    merit_at_halt=np.float64,
    credit=np.float64,  # by how much the merit may rise
)


class _SQPState(NamedTuple):
    searches: Records
    vectors: Floats
    factor: Floats  # S
    constraints: Floats
    slopes: Floats  # of each constraint, then of the objective
    # Working space, which all runs share.
    identity: Floats
    lengths: Floats  # of each constraint's slope, in units of S


@inline
def _output(board: Board, run: int, k: int, j: int) -> float:
    """Constraint j at point k, or after the last one the objective."""
    count = board.status[run].constraints
    if count == 0:
        return board.values[run, k]
    return board.outputs[run, k, j if j < count else OBJECTIVE]


@inline
def _offsets(x: float, difference: float, halts: int) -> tuple[float, float]:
    """Of the one or two points for a coordinate's slope. Near a wall, both lie inwards."""
    step = math.copysign(difference * (_CENTRAL_STEPS[(halts - 1) % 3] if halts else 1.0), -x)
    step = min(max(step, -0.2), 0.2)
    return (x + step) - x, (x + (-step if abs(x - step) <= 1 else 2 * step)) - x


@kernel
def _ask(board: Board, state: _SQPState, difference: float, rows: Ints) -> None:
    for run in rows:
        search, dim, points = state.searches[run], board.status[run].dim, board.points[run]
        point, count = state.vectors[run, _POINT], 0
        for i in range(dim if search.phase == _SLOPES else 0):
            offsets = _offsets(point[i], difference, search.halts)
            for side in range((1 + (search.halts > 0)) * (board.cells[run, i] == 0.0)):
                copy_point(point, points[count], dim)
                points[count, i] += offsets[side]
                count += 1
        if count == 0:
            copy_point(
                state.vectors[run, _CORRECTED if search.phase == _CORRECTION else _POINT],
                points[0],
                dim,
            )
            for i in range(dim if search.phase == _LINE else 0):
                points[0, i] = min(
                    max(point[i] + search.share * state.vectors[run, _STEP, i], -1), 1
                )
        board.asked[run] = max(count, 1)


@helper
def _read_slopes(board: Board, state: _SQPState, difference: float, run: int) -> None:
    search, dim, count = state.searches[run], board.status[run].dim, board.status[run].constraints
    for j in range(count + 1):
        here, k = search.value if j == count else state.constraints[run, _AT_POINT, j], 0
        clear(state.slopes[run, j], dim)
        for i in range(dim):
            if board.cells[run, i] == 0.0:
                a, b = _offsets(state.vectors[run, _POINT, i], difference, search.halts)
                slope = (_output(board, run, k, j) - here) / a
                if search.halts:  # that of the parabola through the three points
                    slope = (b * slope - a * (_output(board, run, k + 1, j) - here) / b) / (b - a)
                state.slopes[run, j, i] = slope if abs(slope) < 1e150 else 0.0  # a wall
                k += 1 + (search.halts > 0)


@helper
def _lagrangian_slope(state: _SQPState, run: int, count: int, out: Floats, dim: int) -> None:
    copy_point(state.slopes[run, count], out, dim)
    for j in range(count):
        multiplier = state.constraints[run, _MULTIPLIER, j]
        if multiplier:
            add_multiple(out, multiplier, state.slopes[run, j], dim)


@helper
def _learn_curvature(board: Board, state: _SQPState, run: int) -> None:
    """BFGS in product form. At first, S is such that the first step has a fixed length."""
    vectors, factor, dim = state.vectors[run], state.factor[run], board.status[run].dim
    count, step, change = board.status[run].constraints, vectors[_UNIT_STEP], vectors[_CHANGE]
    if state.searches[run].iteration == 0:
        steepness = math.sqrt(dot(state.slopes[run, count], state.slopes[run, count], dim)) or 1.0
        for i in range(dim):
            clear(factor[i], dim)
            factor[i, i] = math.sqrt(_FIRST_STEP / steepness) * (board.cells[run, i] == 0.0)
        return
    _lagrangian_slope(state, run, count, change, dim)
    add_multiple(vectors[_SLOPE], -1.0, change, dim)
    for i in range(dim):
        change[i] = -dot(factor[i], vectors[_SLOPE], dim)
    ss, sy = dot(step, step, dim), dot(step, change, dim)
    if not (ss > 0.0 and abs(sy) < math.inf):
        return
    kept = 1.0 if sy >= 0.2 * ss else 0.8 * ss / (ss - sy)
    sy = kept * sy + (1 - kept) * ss
    for i in range(dim):
        v = (
            step[i] / (math.sqrt(ss) * math.sqrt(sy))
            - (kept * change[i] + (1 - kept) * step[i]) / sy
        )
        add_multiple(factor[i], v, vectors[_STEP], dim)


@helper
def _pose(
    board: Board, state: _SQPState, program: QuadraticProgram, run: int, factor: Floats, x: Floats
) -> None:
    """The normals of the constraints and of the walls around x, in units of `factor`."""
    dim, count = board.status[run].dim, board.status[run].constraints
    for j in range(count + 2 * dim):
        normal, (axis, side) = program.normals[j], divmod(j - count, 2)
        clear(normal, dim)
        for i in range(dim):
            normal[i] = dot(factor[i], state.slopes[run, j], dim) if j < count else factor[i, axis]
        length = state.lengths[j] = math.sqrt(dot(normal, normal, dim))
        sign = 1.0 if j < count else 1.0 - 2 * side
        set_multiple(normal, sign / length if length else 0.0, normal, dim)
        if j >= count:
            room = 1.0 - sign * x[axis]
            program.limits[j] = room / length if length else math.inf


@helper
def _aim(board: Board, state: _SQPState, program: QuadraticProgram, run: int) -> bool:
    """Set the step and the merit function. Returns whether there is a step."""
    search, vectors, held = state.searches[run], state.vectors[run], state.constraints[run]
    dim, count, z = board.status[run].dim, board.status[run].constraints, vectors[_UNIT_STEP]
    _pose(board, state, program, run, state.factor[run], vectors[_POINT])
    is_solved, cured = False, 1.0
    for cured in (1.0, 0.5, 0.1, 0.01):  # the share of each violation, if they conflict
        for j in range(count):
            steepness = math.sqrt(dot(state.slopes[run, j], state.slopes[run, j], dim))
            g = held[_AT_POINT, j] + (search.margin * steepness if cured == 1.0 else 0.0)
            limit = -min(g, cured * g) / state.lengths[j]
            program.limits[j] = limit if state.lengths[j] else math.inf
        for i in range(dim):
            z[i] = -dot(state.factor[run, i], state.slopes[run, count], dim)
        is_solved = quadratic_program.solve(program, count + 2 * dim, z, dim)
        if is_solved:
            break
    multiply(state.factor[run], z, vectors[_STEP], dim)
    search.merit, search.fall = search.value, -dot(state.slopes[run, count], vectors[_STEP], dim)
    for j in range(count if is_solved else 0):
        multiplier = program.multipliers[j] / state.lengths[j] if state.lengths[j] else 0.0
        held[_MULTIPLIER, j] = multiplier
        held[_PENALTY, j] = max(2 * multiplier, 0.5 * held[_PENALTY, j] + multiplier)
        search.merit += held[_PENALTY, j] * max(held[_AT_POINT, j], 0.0)
        search.fall += cured * held[_PENALTY, j] * max(held[_AT_POINT, j], 0.0)
    _lagrangian_slope(state, run, count, vectors[_SLOPE], dim)
    search.phase, search.share = _LINE, 1.0
    return is_solved and 0.0 < dot(vectors[_STEP], vectors[_STEP], dim) < math.inf


@helper
def _move(board: Board, state: _SQPState, run: int) -> bool:
    """To the point on the board. Returns whether all its values are finite."""
    search, count = state.searches[run], board.status[run].constraints
    copy_point(board.points[run, 0], state.vectors[run, _POINT], board.status[run].dim)
    search.phase, search.value = _SLOPES, _output(board, run, 0, count)
    total = abs(search.value)
    for j in range(count):
        state.constraints[run, _AT_POINT, j] = board.outputs[run, 0, j]
        total += abs(board.outputs[run, 0, j])
    return total < math.inf


@helper
def _correct(board: Board, state: _SQPState, program: QuadraticProgram, run: int) -> bool:
    """Bring a refused point back to the constraints, which have curved away from their tangents.

    Without this second-order correction, steps along them stay short (the Maratos effect).
    """
    search, status, trial = state.searches[run], board.status[run], board.points[run, 0]
    z, dim = state.vectors[run, _CORRECTED], status.dim
    if search.phase == _CORRECTION or status.constraints == 0:
        return False
    _pose(board, state, program, run, state.identity, trial)
    for j in range(status.constraints):
        allowed = (1 - search.share) * max(state.constraints[run, _AT_POINT, j], 0.0)
        limit = (allowed - board.outputs[run, 0, j]) / state.lengths[j]
        program.limits[j] = limit if state.lengths[j] else math.inf
    clear(z, dim)
    is_solved = quadratic_program.solve(program, status.constraints + 2 * dim, z, dim)
    step = state.vectors[run, _STEP]
    if not (is_solved and 0.0 < dot(z, z, dim) < search.share**2 * dot(step, step, dim)):
        return False
    for i in range(dim):
        z[i] = min(max(trial[i] + z[i], -1.0), 1.0)
    return True


@helper
def _follow_line(board: Board, state: _SQPState, program: QuadraticProgram, run: int) -> bool:
    """Take the point or shorten the step. Returns False if the search has come to a halt."""
    search, vectors, status = state.searches[run], state.vectors[run], board.status[run]
    merit, worst = _output(board, run, 0, status.constraints), 0.0
    for j in range(status.constraints):
        merit += state.constraints[run, _PENALTY, j] * max(board.outputs[run, 0, j], 0.0)
        worst = max(worst, board.outputs[run, 0, j])
    gain, expected = search.merit - merit, search.share * search.fall
    length = search.share * math.sqrt(dot(vectors[_STEP], vectors[_STEP], status.dim))
    rounding = _ROUNDING * abs(search.merit)
    is_last_touch = length < 1e-9 and status.constraints > 0  # which the merit cannot tell
    may_climb = status.constraints > 0 and search.iteration > 10 + 3 * status.dim
    least = 1e-4 * expected - rounding - (search.credit if may_climb else 0.0)
    if not (gain >= least or (is_last_touch and search.share == 1.0)):
        if _correct(board, state, program, run):
            search.phase = _CORRECTION
            return True
        search.phase = _LINE
        vertex = 0.5 * expected / (expected - gain)
        search.share *= min(vertex, 0.5) if vertex > 0.1 else 0.1
        return length > 1e-12 and search.share > 1e-10 and expected > rounding
    search.iteration += 1
    search.credit = _FADING * max(search.credit + gain, 0.0) if search.iteration > 3 else 0.0
    set_multiple(vectors[_STEP], search.share, vectors[_STEP], status.dim)
    set_multiple(vectors[_UNIT_STEP], search.share, vectors[_UNIT_STEP], status.dim)
    is_finite = _move(board, state, run)
    if is_last_touch and worst > 0.0 and search.margin < 1e-10:
        search.margin *= 10
        return is_finite
    # A search that creeps far above the best value is not going to pass it.
    negligible = max(4 * rounding, 1e-4 * (search.value - status.best))
    is_slow = abs(gain) <= negligible or length < 1e-14
    is_slow |= search.iteration > 200 + 50 * status.dim
    search.slow_iterations = search.slow_iterations + 1 if is_slow else 0
    return is_finite and search.slow_iterations < _PATIENCE


@helper
def _begin(board: Board, state: _SQPState, run: int) -> None:
    search = state.searches[run]
    search.searches += 1
    search.phase, search.iteration, search.slow_iterations = _START, 0, 0
    search.halts, search.margin, search.merit_at_halt = 0, _FIRST_MARGIN, math.inf
    for j in range(board.status[run].constraints):
        state.constraints[run, _PENALTY, j] = 0.0


@helper
def _recover(board: Board, state: _SQPState, nearby: float, run: int) -> None:
    """Try other differences, every second time with a fresh S. If none helps, start again."""
    search, status = state.searches[run], board.status[run]
    has_gained = search.merit_at_halt - search.merit > 1e3 * _ROUNDING * abs(search.merit)
    search.idle_halts, search.merit_at_halt = (
        0 if has_gained else search.idle_halts + 1,
        search.merit,
    )
    is_leading = search.value - status.best <= 1e-4 * abs(search.first_value - search.value)
    if search.phase != _START and is_leading and search.idle_halts < 3:
        search.iteration *= search.halts % 2 == 0
        clear(state.vectors[run, _UNIT_STEP], status.dim)  # there is nothing to learn from
        search.phase, search.halts, search.slow_iterations = _SLOPES, search.halts + 1, 0
    else:
        place_restart(board, run, nearby, state.vectors[run, _POINT])
        _begin(board, state, run)


@kernel
def _tell(
    board: Board,
    state: _SQPState,
    program: QuadraticProgram,
    nearby: float,
    difference: float,
    rows: Ints,
) -> None:
    for run in rows:
        search, reals = state.searches[run], 0
        if search.phase == _START:
            for i in range(board.status[run].dim):
                reals += board.cells[run, i] == 0.0
            going = _move(board, state, run) and reals > 0
            search.first_value = search.value
            if not going:
                search.phase = _START
        elif search.phase == _SLOPES:
            _read_slopes(board, state, difference, run)
            _learn_curvature(board, state, run)
            going = _aim(board, state, program, run)
        else:
            going = _follow_line(board, state, program, run)
        if not going:
            _recover(board, state, nearby, run)


@kernel
def _start_at_best(board: Board, state: _SQPState, rows: Ints) -> None:
    """Only under constraints is the point evaluated again, since their values are not kept."""
    for run in rows:
        search, status = state.searches[run], board.status[run]
        copy_point(board.best_points[run], state.vectors[run, _POINT], status.dim)
        _begin(board, state, run)
        if not (status.constraints or status.has_integers):
            search.phase, search.value, search.first_value = _SLOPES, status.best, status.best


class SLSQP(LocalSearch):
    Params = SLSQPParams
    max_dim = 1_000

    @classmethod
    def capacity(cls, dim: int, budget: int, params: SLSQPParams) -> int:
        return 2 * dim

    def __init__(self, board: Board, max_dim: int, budget: int, params: SLSQPParams) -> None:
        super().__init__(board, max_dim, budget, params)
        (runs, _, count), width = board.outputs.shape, padded(max_dim)
        self._program = quadratic_program.new_program(count + 2 * max_dim, max_dim)
        self.state = _SQPState(
            searches=np.zeros(runs, _SEARCH),
            vectors=aligned_zeros(runs, 6, width),
            factor=aligned_zeros(runs, max_dim, width),
            constraints=np.zeros((runs, 3, count)),
            slopes=aligned_zeros(runs, count + 1, width),
            identity=np.eye(max_dim, width),
            lengths=np.zeros(count + 2 * max_dim),
        )

    def tell_first(self, rows: Ints) -> None:
        self.state.vectors[rows] = 0.0
        self._run(_start_at_best, rows, self.state)

    @in_kernels
    def ask(self) -> Calls:
        yield _ask, self.board, self.state, 2 * self.params.difference

    @in_kernels
    def tell(self) -> Calls:
        nearby, difference = self.params.nearby, 2 * self.params.difference
        yield _tell, self.board, self.state, self._program, nearby, difference
