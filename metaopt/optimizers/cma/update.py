"""One generation's update of CMA-ES's mean, paths, covariance and step size."""

import math

from metaopt.kernels.arrays import LANES, Floats
from metaopt.kernels.compile import helper
from metaopt.kernels.lanes import lane, lane_numbers, lane_sum, load, splat, store, where
from metaopt.optimizers.cma.state import MEAN, PATH_C, PATH_SIGMA, State

_LARGEST_DEVIATION = 2 / 3  # a third of the box


@helper
def _move_mean_and_paths(state: State, run: int, dim: int) -> tuple[float, bool]:
    """Equations 41 to 43, and 45. Returns ‖p_σ‖, and whether p_c took this step (h_σ)."""
    search, order, weights = state.searches[run], state.order[run], state.weights[run]
    mean, path_c = state.vectors[run, MEAN], state.vectors[run, PATH_C]
    path_sigma = state.vectors[run, PATH_SIGMA]
    c_sigma, c_c = search.c_sigma, search.c_c

    squares = splat(0.0)
    for start in range(0, dim, LANES):
        z = splat(0.0)
        for rank in range(search.size // 2):
            z += weights[rank] * load(state.normals[run], order[rank] * dim + start)
        z = where(lane_numbers() < dim - start, z, 0.0)
        path = (1 - c_sigma) * load(path_sigma, start)
        path += math.sqrt(c_sigma * (2 - c_sigma) * search.mu_eff) * z
        store(path_sigma, start, path)
        squares += path * path
    square = lane_sum(squares)
    warmed_up = 1 - (1 - c_sigma) ** (2 * search.generation)
    steady = square / warmed_up / dim < 2 + 4 / (dim + 1)

    pull = math.sqrt(c_c * (2 - c_c) * search.mu_eff) if steady else 0.0
    for start in range(0, dim, LANES):
        y = splat(0.0)
        for rank in range(search.size // 2):
            y += weights[rank] * load(state.steps[run, order[rank]], start)
        store(mean, start, load(mean, start) + search.sigma * y)
        store(path_c, start, (1 - c_c) * load(path_c, start) + pull * y)
    return math.sqrt(square), steady


@helper
def _adapt_covariance(state: State, run: int, steady: bool, dim: int) -> None:
    """Equations 46 and 47."""
    search, steps, path = state.searches[run], state.steps[run], state.vectors[run, PATH_C]
    step_weights = state.step_weights[run]
    for rank in range(search.size):
        k, weight = state.order[run, rank], search.c_mu * state.weights[run, rank]
        step_weights[k] = weight if weight >= 0 else weight * dim / (step_weights[k] + 1e-18)
    lost = 0.0 if steady else search.c_c * (2 - search.c_c)
    decay = 1 + search.c_1 * (lost - 1) - search.c_mu * search.weight_sum
    for i in range(dim):
        row = state.covariance[run, i]
        for start in range(i - i % LANES, dim, LANES):
            entries = decay * load(row, start) + search.c_1 * path[i] * load(path, start)
            for k in range(search.size):
                entries += step_weights[k] * steps[k, i] * load(steps[k], start)
            store(row, start, entries)


@helper
def _cap_deviations(covariance: Floats, sigma: float, dim: int) -> None:
    for i in range(dim):
        variance = sigma * sigma * covariance[i, i]
        if variance > _LARGEST_DEVIATION**2:
            scale = _LARGEST_DEVIATION / math.sqrt(variance)
            for j in range(dim):
                covariance[i, j] *= scale
                covariance[j, i] *= scale


@helper
def _factorise(covariance: Floats, factor: Floats, dim: int) -> float:
    """Cholesky's factor. Returns the ratio of its extreme pivots, infinite if C is singular."""
    smallest, largest = math.inf, 0.0
    for i in range(dim):
        first, scale = i - i % LANES, 0.0
        for start in range(first, dim, LANES):
            entries = load(covariance[i], start)
            for j in range(i):
                entries -= factor[j, i] * load(factor[j], start)
            if start == first:
                pivot = lane(entries, i - first)
                if not 0.0 < pivot < math.inf:
                    return math.inf
                smallest, largest = min(smallest, pivot), max(largest, pivot)
                scale = 1 / math.sqrt(pivot)
            store(factor[i], start, where(lane_numbers() >= i - start, entries * scale, 0.0))
    return largest / smallest


@helper
def update(state: State, run: int, dim: int) -> None:
    """Learn from a generation whose `order` is known."""
    search = state.searches[run]
    search.generation += 1
    path_length, steady = _move_mean_and_paths(state, run, dim)
    _adapt_covariance(state, run, steady, dim)
    expected_length = math.sqrt(dim) * (1 - 1 / (4 * dim) + 1 / (21 * dim**2))
    change = search.c_sigma / search.d_sigma * (path_length / expected_length - 1)
    search.sigma *= math.exp(min(change, 1.0))  # equation 44
    _cap_deviations(state.covariance[run], search.sigma, dim)
    search.condition = _factorise(state.covariance[run], state.factor[run], dim)
