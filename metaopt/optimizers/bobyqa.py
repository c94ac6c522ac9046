"""BOBYQA (Powell, 2009): trust-region steps on a quadratic that interpolates 2D + 1 points.

Each new point changes the model's Hessian as little as it can. The rules for the radii ρ and Δ are
those of PRIMA. The interpolation system is inverted afresh around the best point, which costs O(D³)
where Powell's update costs O(D²), but lets no rounding error build up. A finished search restarts.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from metaopt.inputs.settings import setting
from metaopt.kernels.arrays import Floats, Ints, Records, aligned_zeros, padded, record_type
from metaopt.kernels.chain import Calls, in_kernels
from metaopt.kernels.compile import helper, inline, kernel
from metaopt.optimizers.base import Board, LocalSearch, OptimizerParams, copy_point
from metaopt.optimizers.linear_algebra import (
    add_multiple,
    clear,
    dot,
    invert,
    multiply,
    set_multiple,
)
from metaopt.optimizers.restarts import nearby_share, place_restart
from metaopt.optimizers.trust_region import WORKING_ROWS, room_along, truncated_cg


@dataclass(frozen=True)
class BOBYQAParams(OptimizerParams):
    radius: float = setting(0.1, "the first radius, as a share of the box", 1e-6, 0.25)
    nearby: float = nearby_share(0.0)


_START, _TRUST, _GEOMETRY = range(3)  # what the next generation evaluates
_CENTRE, _GRADIENT, _STEP = range(3)  # the model is expanded around the centre, its best point
_LAST_RHO = 1e-9

_SEARCH = record_type(
    phase=np.int64,
    has_centre=np.bool_,  # whether the first centre's value is known
    rho=np.float64,
    delta=np.float64,
    best=np.int64,
    leaving=np.int64,  # the point that a geometry step replaces
    fall=np.float64,  # that the model predicts
    unit=np.float64,  # of `offsets`
    value_at_rho=np.float64,  # the best when ρ last fell
)


class _Models(NamedTuple):
    searches: Records
    vectors: Floats
    points: Floats
    values: Floats
    offsets: Floats  # of the points from the centre
    hessian: Floats
    inverse: Floats  # of the interpolation system
    # Working space, which all runs share.
    long: Floats
    short: Floats
    pivots: Ints


@helper
def _begin(models: _Models, run: int, rho: float, has_centre: bool, dim: int) -> None:
    """The centre, and two points along each axis. Near a wall, both lie inwards."""
    search, centre, points = models.searches[run], models.vectors[run, _CENTRE], models.points[run]
    search.phase, search.has_centre, search.rho, search.delta = _START, has_centre, rho, rho
    search.best, search.value_at_rho = 2 * dim, math.inf
    for k in range(2 * dim + 1):
        copy_point(centre, points[k], dim)
    clear(models.vectors[run, _GRADIENT], dim)
    for i in range(dim):
        step = math.copysign(rho, -centre[i])
        points[2 * i, i] += step
        points[2 * i + 1, i] += -step if abs(centre[i] - step) <= 1 else 2 * step
        clear(models.hessian[run, i], dim)


@helper
def _interpolate(models: _Models, run: int, dim: int) -> bool:
    """Centre the model on the best point, and make it meet all. Returns False if that fails."""
    search, count, size = models.searches[run], 2 * dim + 1, 3 * dim + 2
    centre, gradient = models.vectors[run, _CENTRE], models.vectors[run, _GRADIENT]
    values, offsets, hessian = models.values[run], models.offsets[run], models.hessian[run]
    system, misses, terms, curved = (
        models.inverse[run],
        models.long[0],
        models.long[1],
        models.short[0],
    )
    add_multiple(centre, -1.0, models.points[run, search.best], dim)
    multiply(hessian, centre, curved, dim)
    add_multiple(gradient, -1.0, curved, dim)
    copy_point(models.points[run, search.best], centre, dim)
    clear(misses, size)
    for k in range(count):
        copy_point(models.points[run, k], offsets[k], dim)
        add_multiple(offsets[k], -1.0, centre, dim)
        multiply(hessian, offsets[k], curved, dim)
        rise = dot(gradient, offsets[k], dim) + 0.5 * dot(curved, offsets[k], dim)
        misses[k] = values[k] - values[search.best] - rise
    search.unit = search.delta
    for k in range(size):
        clear(system[k], size)
    for k in range(count):
        set_multiple(offsets[k], 1 / search.unit, offsets[k], dim)
        for other in range(k + 1):
            system[k, other] = system[other, k] = 0.5 * dot(offsets[k], offsets[other], dim) ** 2
        system[k, count] = system[count, k] = 1.0
        for i in range(dim):
            system[k, count + 1 + i] = system[count + 1 + i, k] = offsets[k, i]
    if not invert(system, size, models.pivots):
        return False
    multiply(system, misses, terms, size)
    for i in range(dim):
        gradient[i] += terms[count + 1 + i] / search.unit
        for k in range(count):
            add_multiple(hessian[i], terms[k] * offsets[k, i] / search.unit**2, offsets[k], dim)
    return dot(gradient, gradient, dim) < math.inf


@helper
def _lagrange(models: _Models, run: int, step: Floats, dim: int) -> float:
    """Put each point's Lagrange function at the step into `long[1]`. Returns Powell's β."""
    count, size, unit = 2 * dim + 1, 3 * dim + 2, models.searches[run].unit
    column = models.long[0]
    clear(column, size)
    for k in range(count):
        column[k] = 0.5 * (dot(models.offsets[run, k], step, dim) / unit) ** 2
    column[count] = 1.0
    for i in range(dim):
        column[count + 1 + i] = step[i] / unit
    multiply(models.inverse[run], column, models.long[1], size)
    return 0.5 * (dot(step, step, dim) / unit**2) ** 2 - dot(column, models.long[1], size)


@inline
def _distance(models: _Models, run: int, k: int, dim: int) -> float:
    offset = models.offsets[run, k]
    return models.searches[run].unit * math.sqrt(dot(offset, offset, dim))


@helper
def _choose_leaving(models: _Models, run: int, is_better: bool, dim: int) -> int:
    """The point whose loss leaves the system furthest from singular, favouring distant ones."""
    search, leaving, highest = models.searches[run], -1, -1.0
    beta = _lagrange(models, run, models.vectors[run, _STEP], dim)
    for k in range(2 * dim + 1):
        denominator = abs(models.inverse[run, k, k] * beta + models.long[1, k] ** 2)
        reach = max(search.rho, 0.1 * search.delta)
        score = max(1.0, _distance(models, run, k, dim) / reach) ** 8 * denominator
        if score > highest and (is_better or k != search.best):
            leaving, highest = k, score
    return leaving


@helper
def _aim_for_geometry(models: _Models, run: int, radius: float, dim: int) -> None:
    """A step at which the leaving point's Lagrange function is large.

    It is sought along the lines to the other points, and along that function's gradient.
    """
    search, count = models.searches[run], 2 * dim + 1
    centre, step = models.vectors[run, _CENTRE], models.vectors[run, _STEP]
    gradient, direction, zero = models.short[0], models.short[1], models.short[2]
    terms, highest = models.inverse[run, search.leaving], -1.0
    for row in range(3):
        clear(models.short[row], dim)
    for i in range(dim):
        gradient[i] = terms[count + 1 + i]
    for k in range(count):
        for sign in (1.0, -1.0):
            set_multiple(
                direction, sign, gradient if k == search.best else models.offsets[run, k], dim
            )
            for i in range(dim if k == search.best else 0):
                direction[i] *= abs(centre[i]) < 1.0 or centre[i] * direction[i] < 0.0
            length = radius / math.sqrt(dot(direction, direction, dim))
            length = min(length, room_along(centre, zero, direction, dim)[0])
            slope, t = dot(gradient, direction, dim), length / search.unit
            bend = (k == search.leaving) - sign * slope  # the function is 0 or 1 at point k
            if k == search.best:
                bend = 0.0
                for other in range(count):
                    bend += (
                        0.5 * terms[other] * dot(models.offsets[run, other], direction, dim) ** 2
                    )
            if highest < abs(t * (slope + t * bend)) < math.inf:
                highest = abs(t * (slope + t * bend))
                set_multiple(step, length, direction, dim)
    search.phase = _GEOMETRY


@inline
def _set_delta(models: _Models, run: int, delta: float) -> None:
    search = models.searches[run]
    search.delta = min(delta, 2.0) if delta > 1.5 * search.rho else search.rho


@helper
def _plan(
    models: _Models, run: int, has_failed: bool, may_refine: bool, best: float, dim: int
) -> bool:
    """Choose the next step. Returns False once the search has converged."""
    search, vectors = models.searches[run], models.vectors[run]
    step, value = vectors[_STEP], models.values[run, search.best]
    while True:
        if has_failed:
            furthest = 0.0
            for k in range(2 * dim + 1):
                distance = _distance(models, run, k, dim)
                if distance > furthest:
                    furthest, search.leaving = distance, k
            if furthest > max(2 * search.delta, 10 * search.rho):
                _aim_for_geometry(
                    models, run, max(search.rho, min(search.delta, furthest / 10)), dim
                )
                return True
            if may_refine and search.delta <= search.rho:
                # A search that has settled far above the best value is not going to pass it.
                is_hopeless = search.value_at_rho - value < 1e-3 * (value - best)
                if search.rho <= _LAST_RHO or (is_hopeless and search.rho < 1e-3):
                    return False
                search.rho, search.value_at_rho = max(search.rho / 10, _LAST_RHO), value
                search.delta = max(search.delta / 2, search.rho)
        model = vectors[_CENTRE], vectors[_GRADIENT], models.hessian[run]
        search.fall = truncated_cg(*model, search.delta, step, models.short, dim)
        if search.fall > 0.0 and dot(step, step, dim) > (search.rho / 2) ** 2:
            search.phase = _TRUST
            return True
        _set_delta(models, run, search.delta / 10)
        has_failed = may_refine = True


@kernel
def _ask(board: Board, models: _Models, rows: Ints) -> None:
    for run in rows:
        search, dim, vectors = models.searches[run], board.status[run].dim, models.vectors[run]
        board.asked[run] = 2 * dim + 1 - search.has_centre if search.phase == _START else 1
        for k in range(board.asked[run]):
            copy_point(models.points[run, k], board.points[run, k], dim)
        for i in range(dim if search.phase != _START else 0):
            board.points[run, 0, i] = min(max(vectors[_CENTRE, i] + vectors[_STEP, i], -1.0), 1.0)


@helper
def _read_start(board: Board, models: _Models, run: int, dim: int) -> bool:
    """Returns whether any value is finite. The others become a little worse than the worst."""
    search, values, lowest, highest = models.searches[run], models.values[run], math.inf, -math.inf
    for k in range(2 * dim + 1):
        values[k] = board.values[run, k] if k < board.asked[run] else values[k]
        if abs(values[k]) < 1e150:
            highest = max(highest, values[k])
            if values[k] < lowest:
                lowest, search.best = values[k], k
    for k in range(2 * dim + 1):
        values[k] = values[k] if abs(values[k]) < 1e150 else 2 * highest - lowest
    return lowest < math.inf


@helper
def _read_step(board: Board, models: _Models, run: int, dim: int) -> bool:
    search, values, step = models.searches[run], models.values[run], models.vectors[run, _STEP]
    value, lowest, highest = board.values[run, 0], values[search.best], values[search.best]
    for k in range(2 * dim + 1):
        highest = max(highest, values[k])
    # An undefined value or a penalty would swamp the model.
    value = (
        min(value, highest + 100 * (highest - lowest)) if value < 1e150 else 2 * highest - lowest
    )
    ratio, length = 1.0, math.sqrt(dot(step, step, dim))
    if search.phase == _TRUST:
        ratio, half = (lowest - value) / search.fall, search.delta / 2
        grown = max(half, length if ratio <= 0.7 else 2 * length)
        _set_delta(models, run, grown if ratio > 0.1 else min(half, length))
        search.leaving = _choose_leaving(models, run, value < lowest, dim)
    if search.leaving < 0:
        return False
    copy_point(board.points[run, 0], models.points[run, search.leaving], dim)
    values[search.leaving], search.best = value, search.leaving if value < lowest else search.best
    may_refine = ratio <= 0.0 and length <= 1.001 * search.rho
    best = board.status[run].best
    return _interpolate(models, run, dim) and _plan(
        models, run, ratio <= 0.1, may_refine, best, dim
    )


@kernel
def _tell(board: Board, models: _Models, radius: float, nearby: float, rows: Ints) -> None:
    for run in rows:
        dim = board.status[run].dim
        if models.searches[run].phase != _START:
            going = _read_step(board, models, run, dim)
        else:
            going = _read_start(board, models, run, dim) and _interpolate(models, run, dim)
            going = going and _plan(models, run, False, False, board.status[run].best, dim)
        if not going:
            place_restart(board, run, nearby, models.vectors[run, _CENTRE])
            _begin(models, run, radius, False, dim)


@kernel
def _start_at_best(board: Board, models: _Models, radius: float, rows: Ints) -> None:
    for run in rows:
        dim = board.status[run].dim
        copy_point(board.best_points[run], models.vectors[run, _CENTRE], dim)
        models.values[run, 2 * dim] = board.status[run].best
        _begin(models, run, radius, True, dim)


class BOBYQA(LocalSearch):
    Params = BOBYQAParams
    refuses = ("constraints", "integers")
    max_dim = 300

    @classmethod
    def capacity(cls, dim: int, budget: int, params: BOBYQAParams) -> int:
        return 2 * dim + 1

    def __init__(self, board: Board, max_dim: int, budget: int, params: BOBYQAParams) -> None:
        super().__init__(board, max_dim, budget, params)
        runs, width = len(board.status), padded(max_dim)
        count, size = 2 * max_dim + 1, 3 * max_dim + 2
        self.models = _Models(
            searches=np.zeros(runs, _SEARCH),
            vectors=aligned_zeros(runs, 3, width),
            points=aligned_zeros(runs, count, width),
            values=np.zeros((runs, count)),
            offsets=aligned_zeros(runs, count, width),
            hessian=aligned_zeros(runs, max_dim, width),
            inverse=aligned_zeros(runs, size, padded(size)),
            long=aligned_zeros(2, padded(size)),
            short=aligned_zeros(WORKING_ROWS, width),
            pivots=np.zeros(size, np.int64),
        )

    def tell_first(self, rows: Ints) -> None:
        self._run(_start_at_best, rows, self.models, 2 * self.params.radius)

    @in_kernels
    def ask(self) -> Calls:
        yield _ask, self.board, self.models

    @in_kernels
    def tell(self) -> Calls:
        yield _tell, self.board, self.models, 2 * self.params.radius, self.params.nearby
