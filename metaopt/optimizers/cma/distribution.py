"""CMA-ES's normal distribution: sampling from it, and learning from a generation.

The search itself is unbounded. As in pycma, a point is mirrored into a slightly larger box, whose
margins a parabola then flattens onto the walls: an optimum on a wall becomes a smooth one.
"""

import math

from metaopt.kernels.arrays import LANES, Floats, Record
from metaopt.kernels.compile import helper, inline
from metaopt.kernels.lanes import (
    Lanes,
    absolute,
    fma,
    lane_numbers,
    lane_sum,
    load,
    rint,
    splat,
    splat_entry,
    sqrt,
    store,
    where,
)
from metaopt.kernels.streams import normal_lanes
from metaopt.optimizers.base import Board, copy_point, draw_point
from metaopt.optimizers.cma.state import MEAN, PATH_C, PATH_SIGMA, CMAState

_MARGIN = 0.05  # pycma's, for the box [−5, 5]
MIRROR = 1 + _MARGIN
LARGEST_DEVIATION = 2 / 3  # a third of the box
SUMS = 4  # made at once: they share each load, and hide each other's latency


@inline
def combine_rows(
    matrix: Floats, count: int, start: int, weights: Floats, first: int, per_row: int, per_sum: int
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """`SUMS` weighted sums of the first `count` rows, in the eight columns from `start`.

    It is the inner loop of all three matrix products: sampling, adaptation and factorisation.
    Row k has the weight `weights.flat[first + k·per_row + s·per_sum]` in sum s.
    """
    a = b = c = d = splat(0.0)
    for k in range(count):
        row, at = load(matrix[k], start), first + k * per_row
        a = fma(row, splat_entry(weights, at), a)
        b = fma(row, splat_entry(weights, at + per_sum), b)
        c = fma(row, splat_entry(weights, at + 2 * per_sum), c)
        d = fma(row, splat_entry(weights, at + 3 * per_sum), d)
    return a, b, c, d


@inline
def fold_into_box(x: Lanes) -> Lanes:
    x = x - 4 * MIRROR * rint(x * (1 / (4 * MIRROR)))
    sign = where(x < 0.0, -1.0, 1.0)
    depth = absolute(x) - MIRROR
    inside = where(depth > 0.0, MIRROR - depth, absolute(x))
    return sign * where(inside > 1 - _MARGIN, 1 - depth * depth * (0.25 / _MARGIN), inside)


@helper
def unfold(point: Floats, mean: Floats) -> None:
    """Set `mean` so that it folds to `point`."""
    for i in range(len(mean)):
        mean[i] = point[i]
        if abs(point[i]) > 1 - _MARGIN:
            depth = math.sqrt(4 * _MARGIN * (1 - abs(point[i])))
            mean[i] = math.copysign(MIRROR - depth, point[i])


@inline
def draw_normals(board: Board, state: CMAState, run: int) -> None:
    for start in range(0, state.searches[run].size * board.status[run].dim, 2 * LANES):
        first, second = normal_lanes(board.streams[run])
        store(state.normals[run], start, first)
        store(state.normals[run], start + LANES, second)


@inline
def copy_normals(state: CMAState, run: int, dim: int) -> None:
    """Into the steps."""
    for k in range(state.searches[run].size):
        for start in range(0, dim, LANES):
            z = load(state.normals[run], k * dim + start)
            store(state.steps[run, k], start, where(lane_numbers() < dim - start, z, 0.0))


@inline
def place_scaled(board: Board, state: CMAState, run: int) -> None:
    """Scale the steps by a diagonal C, and ask for their points."""
    search, mean = state.searches[run], state.vectors[run, MEAN]
    deviations = state.weighted_steps[0]
    for start in range(0, board.status[run].dim, LANES):
        store(deviations, start, sqrt(load(state.covariance[run, 0], start)))
    for k in range(search.size):
        for start in range(0, board.status[run].dim, LANES):
            step = load(deviations, start) * load(state.steps[run, k], start)
            store(state.steps[run, k], start, step)
            store(
                board.points[run, k], start, fold_into_box(load(mean, start) + search.sigma * step)
            )
    board.asked[run] = search.size


@inline
def sample(board: Board, state: CMAState, run: int) -> None:
    """Equations 38 to 40."""
    size, sigma, dim = state.searches[run].size, state.searches[run].sigma, board.status[run].dim
    z, factor, steps = state.normals[run], state.factor[run], state.steps[run]
    points = board.points[run]
    draw_normals(board, state, run)
    for start in range(0, dim, LANES):
        for k in range(0, size, SUMS):
            a, b, c, d = combine_rows(factor, min(dim, start + LANES), start, z, k * dim, 1, dim)
            store(steps[k], start, a)
            store(steps[k + 1], start, b)
            store(steps[k + 2], start, c)
            store(steps[k + 3], start, d)
        mean = load(state.vectors[run, MEAN], start)
        for k in range(size):
            store(points[k], start, fold_into_box(mean + sigma * load(steps[k], start)))
    board.asked[run] = size


@helper
def place_mean(board: Board, state: CMAState, run: int, at_best: bool) -> None:
    """Centre a new search on the best point so far, or on a uniform one."""
    mean = state.vectors[run, MEAN]
    if at_best:
        unfold(board.best_points[run], mean)
    else:
        draw_point(board.streams[run], mean, board.status[run].dim)
        unfold(mean, mean)


@inline
def mean_normals(state: CMAState, run: int, start: int, dim: int) -> Lanes:
    """The weighted mean of the better half's z."""
    z, weights = splat(0.0), state.weights[run]
    for rank in range(state.searches[run].size // 2):
        z += weights[rank] * load(state.normals[run], state.order[run, rank] * dim + start)
    return where(lane_numbers() < dim - start, z, 0.0)


@inline
def move_mean_and_paths(state: CMAState, run: int, dim: int) -> tuple[float, bool]:
    """Equations 41 to 43, and 45. Returns ‖p_σ‖, and whether p_c took this step (h_σ)."""
    search, order, weights = state.searches[run], state.order[run], state.weights[run]
    mean, path_c = state.vectors[run, MEAN], state.vectors[run, PATH_C]
    path_sigma = state.vectors[run, PATH_SIGMA]
    c_sigma, c_c = search.c_sigma, search.c_c
    search.generation += 1

    squares = splat(0.0)
    for start in range(0, dim, LANES):
        z = mean_normals(state, run, start, dim)
        path = (1 - c_sigma) * load(path_sigma, start)
        path += math.sqrt(c_sigma * (2 - c_sigma) * search.mu_eff) * z
        store(path_sigma, start, path)
        squares += path * path
    square = lane_sum(squares)
    search.unfilled *= (1 - c_sigma) ** 2
    if search.unfilled < 1e-20:  # subnormal numbers are slow
        search.unfilled = 0.0
    steady = square / (1 - search.unfilled) / dim < 2 + 4 / (dim + 1)

    pull = math.sqrt(c_c * (2 - c_c) * search.mu_eff) if steady else 0.0
    for start in range(0, dim, LANES):
        y = splat(0.0)
        for rank in range(search.size // 2):
            y += weights[rank] * load(state.steps[run, order[rank]], start)
        store(mean, start, load(mean, start) + search.sigma * y)
        store(path_c, start, (1 - c_c) * load(path_c, start) + pull * y)
    return math.sqrt(square), steady


@inline
def squared_length(normals: Floats, first: int, dim: int) -> float:
    squares = splat(0.0)
    for start in range(0, dim, LANES):
        z = where(lane_numbers() < dim - start, load(normals, first + start), 0.0)
        squares += z * z
    return lane_sum(squares)


@inline
def _weigh_steps(state: CMAState, run: int, dim: int) -> None:
    """Append p_c to the steps, and multiply each by its weight in C."""
    search, steps, weighted = state.searches[run], state.steps[run], state.weighted_steps
    copy_point(state.vectors[run, PATH_C], steps[search.size], dim)
    for rank in range(search.size + 1):
        k, weight = rank, search.c_1
        if rank < search.size:
            k, weight = state.order[run, rank], search.c_mu * state.weights[run, rank]
        if weight < 0:
            weight *= dim / (squared_length(state.normals[run], k * dim, dim) + 1e-18)
        for start in range(0, dim, LANES):
            store(weighted[k], start, weight * load(steps[k], start))


@inline
def _adapt_covariance(state: CMAState, run: int, steady: bool, dim: int) -> None:
    """Equations 46 and 47."""
    _weigh_steps(state, run, dim)
    search, steps, weighted = state.searches[run], state.steps[run], state.weighted_steps
    covariance, count, width = state.covariance[run], search.size + 1, steps.shape[1]
    lost = 0.0 if steady else search.c_c * (2 - search.c_c)
    decay = 1 + search.c_1 * (lost - 1) - search.c_mu * search.weight_sum
    for start in range(0, dim, LANES):
        for i in range(0, min(dim, start + LANES), SUMS):
            sums = combine_rows(steps, count, start, weighted, i, width, 1)
            for s in range(SUMS):
                store(covariance[i + s], start, decay * load(covariance[i + s], start) + sums[s])


@helper
def _cap_deviations(covariance: Floats, sigma: float, dim: int) -> None:
    for i in range(dim):
        variance = sigma * sigma * covariance[i, i]
        if variance > LARGEST_DEVIATION**2:
            scale = LARGEST_DEVIATION / math.sqrt(variance)
            for j in range(dim):
                covariance[i, j] *= scale
                covariance[j, i] *= scale


@helper
def _factorise(covariance: Floats, factor: Floats, dim: int) -> float:
    """Cholesky's factor. Returns the ratio of its extreme pivots, infinite if C is singular."""
    smallest, largest = math.inf, 0.0
    for top in range(0, dim, SUMS):
        # A strip of rows takes the rows above it all at once, and then its own one by one.
        first = top - top % LANES
        for start in range(first, dim, LANES):
            sums = combine_rows(factor, top, start, factor, top, factor.shape[1], 1)
            for s in range(SUMS):
                store(factor[top + s], start, load(covariance[top + s], start) - sums[s])
        for i in range(top, min(top + SUMS, dim)):
            pivot = factor[i, i]
            for j in range(top, i):
                pivot -= factor[j, i] * factor[j, i]
            if not 0.0 < pivot < math.inf:
                return math.inf
            smallest, largest = min(smallest, pivot), max(largest, pivot)
            scale = math.sqrt(pivot) * (1 / pivot)  # the root and the division run side by side
            for start in range(first, dim, LANES):
                entries = load(factor[i], start)
                for j in range(top, i):
                    entries -= factor[j, i] * load(factor[j], start)
                store(factor[i], start, where(lane_numbers() >= i - start, entries * scale, 0.0))
    return largest / smallest


@inline
def adapt_step_size(search: Record, path_length: float, dim: int) -> None:
    """Equation 44."""
    expected_length = math.sqrt(dim) * (1 - 1 / (4 * dim) + 1 / (21 * dim**2))
    change = search.c_sigma / search.d_sigma * (path_length / expected_length - 1)
    search.sigma *= math.exp(min(change, 1.0))


@inline
def update(state: CMAState, run: int, dim: int) -> None:
    """Learn from a generation whose `order` is known."""
    search = state.searches[run]
    path_length, steady = move_mean_and_paths(state, run, dim)
    _adapt_covariance(state, run, steady, dim)
    adapt_step_size(search, path_length, dim)
    _cap_deviations(state.covariance[run], search.sigma, dim)
    search.condition = _factorise(state.covariance[run], state.factor[run], dim)
