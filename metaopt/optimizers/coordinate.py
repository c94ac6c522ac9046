"""A global line search along every coordinate at once, which solves separable functions.

Each line remembers its points, and takes turns between the vertex of its most promising parabola
and the interval in which a better value needs the least curvature (the STEP rule). Only true values
move the point, so on other functions the memory is merely out of date.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from metaopt.inputs.settings import setting
from metaopt.kernels.arrays import LANES, Floats, Ints, Records, aligned_zeros, padded, record_type
from metaopt.kernels.chain import Calls, in_kernels
from metaopt.kernels.compile import helper, inline, kernel
from metaopt.kernels.lanes import (
    Lanes,
    absolute,
    any_lane,
    lane,
    lane_numbers,
    lane_sum,
    load,
    splat,
    sqrt,
    store,
    where,
)
from metaopt.kernels.maths import minimum
from metaopt.kernels.streams import uniform
from metaopt.optimizers.base import Board, LocalSearch, OptimizerParams, copy_point

bisect_every = partial(
    setting,
    help="sweeps between splits of the wider interval beside the point; 0 for none",
    high=100,
)
ambition = partial(
    setting, help="the gain that STEP seeks, as a share of a line's mean rise", low=1e-9, high=10
)


@dataclass(frozen=True)
class CoordinateParams(OptimizerParams):
    bisect_every: int = bisect_every(6)
    ambition: float = ambition(1e-3)
    opening: str = setting(
        "split", "a line's next point, after its two ends", choices=("split", "parabola")
    )


_MEMORY = 64  # points per line
_LIFETIME = 220  # sweeps, after which the lines are forgotten
_ELSEWHERE = 0.02  # a better point closer than this in every coordinate is the same one, polished
_HIGHEST = 1e290  # stands for an infinite rise

_SEARCH = record_type(
    value=np.float64,
    bisect_every=np.int64,
    ambition=np.float64,
    opens_with_parabola=np.bool_,
    sweeps=np.int64,  # since the lines were last forgotten
    combining=np.bool_,  # whether the next generation tries all of the sweep's gains together
    interaction=np.float64,  # how far such gains were from adding up, as a share of their sum
    success=np.float64,  # the share of recent sweeps that gained
    steepest_value=np.float64,  # of the sweep's best trial
)


class Lines(NamedTuple):
    searches: Records
    point: Floats
    trials: Floats  # each line's latest position and its rise
    counts: Ints
    positions: Floats  # of each line's points, ascending
    rises: Floats  # their values above the point's


@helper
def _forget(state: Lines, run: int, dim: int) -> None:
    state.searches[run].sweeps, state.searches[run].combining = 0, False
    for i in range(dim):
        state.counts[run, i] = 1
        state.positions[run, i, 0], state.rises[run, i, 0] = state.point[run, i], 0.0


@inline
def _at_lowest(scores: Lanes, positions: Lanes, limit: float) -> float:
    """The position with the lowest score, or NaN if none is below `limit`."""
    position = math.nan
    for k in range(LANES):
        if lane(scores, k) < limit:
            limit, position = lane(scores, k), lane(positions, k)
    return position


@inline
def _lowest_vertex(positions: Floats, rises: Floats, count: int, noise: float) -> float:
    """The vertex of the parabola through three neighbours that promises most, or NaN."""
    lowest = vertex = splat(0.0)
    for k in range(1, count - 1, LANES):
        position, height = load(positions, k), load(rises, k)
        fall, rise = load(rises, k - 1) - height, load(rises, k + 1) - height
        left, right = position - load(positions, k - 1), load(positions, k + 1) - position
        is_valley = (lane_numbers() < count - 1 - k) & (fall >= 0.0) & (rise >= 0.0)
        if not any_lane(is_valley):  # spares two divisions
            continue
        bend = right * fall + left * rise
        shift = 0.5 * (right * right * fall - left * left * rise) / bend
        promised = height - shift * shift * bend / (left * right * (left + right))
        better = is_valley & (promised < lowest) & (absolute(shift) > 1e-15)
        lowest, vertex = where(better, promised, lowest), where(better, position + shift, vertex)
    return _at_lowest(lowest, vertex, -noise)


@inline
def _split_easiest(
    positions: Floats, rises: Floats, count: int, share: float, ambition: float
) -> float:
    """Split the interval of least (√y₁ + √y₂) ÷ width, for heights y above the value sought."""
    total = splat(0.0)
    for k in range(0, count, LANES):
        height = load(rises, k)
        total += where((lane_numbers() < count - k) & (height < _HIGHEST), height, 0.0)
    sought = ambition * lane_sum(total) / count + 1e-300
    lowest, split = splat(math.inf), splat(0.0)
    for k in range(0, count - 1, LANES):
        width = load(positions, k + 1) - load(positions, k)
        difficulty = (sqrt(load(rises, k) + sought) + sqrt(load(rises, k + 1) + sought)) / width
        better = (lane_numbers() < count - 1 - k) & (difficulty < lowest)
        lowest = where(better, difficulty, lowest)
        split = where(better, load(positions, k) + share * width, split)
    return _at_lowest(lowest, split, math.inf)


@inline
def _split_beside(positions: Floats, count: int, point: float, share: float) -> float:
    """Beside a penalty or a NaN, neither parabolas nor STEP would ever look towards it."""
    left = right = point
    for k in range(count):
        left = positions[k] if positions[k] < point else left
        right = positions[k] if right == point < positions[k] else right
    return point + share * (right - point if right - point > point - left else left - point)


@inline
def _vertex(x: Floats, y: Floats) -> float:
    """Of the parabola through three points, even if it is not between them. NaN for a summit."""
    left, right = (y[1] - y[0]) / (x[1] - x[0]), (y[2] - y[1]) / (x[2] - x[1])
    return (x[0] + x[1] - left * (x[2] - x[0]) / (right - left)) / 2 if right > left else math.nan


@inline
def _next_position(board: Board, state: Lines, run: int, i: int) -> float:
    search, count = state.searches[run], state.counts[run, i]
    positions, rises = state.positions[run, i], state.rises[run, i]
    if search.sweeps < 2 and abs(state.point[run, i] - (2 * search.sweeps - 1)) > 0.0:
        return 2.0 * search.sweeps - 1.0
    if search.opens_with_parabola and search.sweeps == 2 and count == 3:
        vertex = _vertex(positions, rises)
        if abs(vertex) < 1.0 and abs(vertex - positions[1]) > 1e-12:
            return vertex
    position, share = math.nan, uniform(board.streams[run])
    if search.bisect_every and (search.sweeps + 1) % search.bisect_every == 0:
        position = _split_beside(positions, count, state.point[run, i], 0.3 + 0.2 * share)
    elif search.sweeps % 3 != 2:
        position = _lowest_vertex(positions, rises, count, 1e-15 * abs(search.value))
    if math.isnan(position):  # off the middle, so that a line that starts again sees new points
        position = _split_easiest(positions, rises, count, 0.4 + 0.2 * share, search.ambition)
    return position if abs(position) <= 1.0 else 2 * share - 1


@helper
def ask_lines(board: Board, state: Lines, run: int) -> None:
    dim, points, trials = board.status[run].dim, board.points[run], state.trials[run]
    board.asked[run] = 1 if state.searches[run].combining else dim
    for k in range(board.asked[run]):
        copy_point(state.point[run], points[k], dim)
    for i in range(dim):
        if not state.searches[run].combining:
            points[i, i] = trials[0, i] = _next_position(board, state, run, i)
        elif trials[1, i] < 0.0:
            points[0, i] = trials[0, i]


@kernel
def _ask(board: Board, state: Lines, rows: Ints) -> None:
    for run in rows:
        ask_lines(board, state, run)


@inline
def _move_points(positions: Floats, rises: Floats, source: int, target: int) -> None:
    """Eight at a time. A line has that much room beyond its end."""
    store(positions, target, load(positions, source))
    store(rises, target, load(rises, source))


@inline
def _remember(state: Lines, run: int, i: int, moves: bool) -> None:
    """Add a line's latest trial. A full line drops the end that is further from the point."""
    positions, rises, count = state.positions[run, i], state.rises[run, i], state.counts[run, i]
    position, rise = state.trials[run, 0, i], state.trials[run, 1, i]
    if moves:
        state.point[run, i] = position
        for k in range(0, count, LANES):
            store(rises, k, minimum(load(rises, k) - rise, _HIGHEST))
    to_the_left = splat(0.0)
    for k in range(0, count, LANES):
        is_left = (lane_numbers() < count - k) & (load(positions, k) < position)
        to_the_left += where(is_left, 1.0, 0.0)
    place = int(lane_sum(to_the_left))
    if place == count or positions[place] != position:
        for k in range(count - 1 - (count - 1 - place) % LANES, place - 1, -LANES):
            _move_points(positions, rises, k, k + 1)
        count += 1
    positions[place], rises[place] = position, 0.0 if moves else abs(rise)
    if count == _MEMORY:
        count -= 1
        if state.point[run, i] - positions[0] > positions[count] - state.point[run, i]:
            for k in range(0, count, LANES):
                _move_points(positions, rises, k + 1, k)
    state.counts[run, i] = count


@helper
def tell_lines(board: Board, state: Lines, run: int) -> None:
    search, dim, values = state.searches[run], board.status[run].dim, board.values[run]
    rises = state.trials[run, 1]
    steepest, gains, total = 0, 0, 0.0
    for i in range(dim):
        if not search.combining:
            rise = values[i] - search.value
            rises[i] = max(rise, -_HIGHEST) if rise < _HIGHEST else _HIGHEST
        steepest = i if rises[i] < rises[steepest] else steepest
        gains += rises[i] < 0.0
        total += min(rises[i], 0.0)
    together = search.combining and values[0] - search.value <= rises[steepest]
    if search.combining and -total > 1e-11 * abs(search.value):
        error = abs((values[0] - search.value) / total - 1)
        search.interaction += 0.25 * ((error if error < 1.0 else 1.0) - search.interaction)
    if not search.combining:
        search.steepest_value = values[steepest]
        search.combining = gains > 1
        if search.combining:
            return
    if gains:
        search.value = values[0] if together else search.steepest_value
    for i in range(dim):
        _remember(state, run, i, rises[i] < 0.0 and (together or i == steepest))
    search.combining = False
    search.success += 0.1 * ((gains > 0) - search.success)
    search.sweeps += 1
    if search.sweeps == _LIFETIME:
        _forget(state, run, dim)


@kernel
def _tell(board: Board, state: Lines, rows: Ints) -> None:
    for run in rows:
        tell_lines(board, state, run)


@helper
def move_to(state: Lines, run: int, point: Floats, value: float, dim: int) -> None:
    """Start again there, if the search has no point yet, or this is another and a better one."""
    search, distance = state.searches[run], 0.0
    for i in range(dim):
        distance = max(distance, abs(point[i] - state.point[run, i]))
    if math.isnan(search.value) or (value < search.value and distance > _ELSEWHERE):
        copy_point(point, state.point[run], dim)
        search.value = value
        _forget(state, run, dim)


@kernel
def _resume(board: Board, state: Lines, rows: Ints) -> None:
    for run in rows:
        move_to(state, run, board.best_points[run], board.status[run].best, board.status[run].dim)


class CoordinateSearch(LocalSearch):
    Params = CoordinateParams

    @classmethod
    def capacity(cls, dim: int, budget: int, params: CoordinateParams) -> int:
        return max(dim, cls.starting_points)

    def __init__(self, board: Board, max_dim: int, budget: int, params: CoordinateParams) -> None:
        super().__init__(board, max_dim, budget, params)
        runs = len(board.status)
        self.state = Lines(
            searches=np.zeros(runs, _SEARCH),
            point=aligned_zeros(runs, padded(max_dim)),
            trials=np.zeros((runs, 2, max_dim)),
            counts=np.zeros((runs, max_dim), np.int64),
            positions=aligned_zeros(runs, max_dim, _MEMORY + LANES),
            rises=aligned_zeros(runs, max_dim, _MEMORY + LANES),
        )

    def tell_first(self, rows: Ints) -> None:
        self.forget(rows)
        self.resume(rows)

    def forget(self, rows: Ints) -> None:
        params = self.params.bisect_every, self.params.ambition, self.params.opening == "parabola"
        self.state.searches[rows] = math.nan, *params, 0, False, 0.0, 1.0, 0.0

    def resume(self, rows: Ints) -> None:
        """Move to the best point so far, if another optimizer has found it."""
        self._run(_resume, rows, self.state)

    @in_kernels
    def ask(self) -> Calls:
        yield _ask, self.board, self.state

    @in_kernels
    def tell(self) -> Calls:
        yield _tell, self.board, self.state
