"""Separable CMA-ES (Ros and Hansen, PPSN 2008), which costs O(D) a point and learns no rotation.

Only C's diagonal is kept. It has pycma's faster rates, and its update, which multiplies the
variances and so can use negative weights freely (Akimoto and Hansen, 2020). From 300-D on,
cumulative adaptation of σ is too slow, so two points adapt it, as in pycma. Unlike in pycma, the
mean then also moves away from the worst samples (Arnold, Theoretical Computer Science 361, 2006).
"""

import math

from metaopt.kernels.arrays import LANES, Floats, Ints
from metaopt.kernels.chain import Calls
from metaopt.kernels.compile import inline, kernel
from metaopt.kernels.lanes import lane_numbers, load, splat, sqrt, store, where
from metaopt.kernels.maths import exp, minimum
from metaopt.optimizers.base import Board
from metaopt.optimizers.cma import distribution
from metaopt.optimizers.cma.optimizer import IPOPCMAES, explores
from metaopt.optimizers.cma.state import MEAN, PATH_C, CMAState
from metaopt.optimizers.linear_algebra import dot

_TWO_POINTS_FROM = 300


@inline
def _pair_samples(state: CMAState, run: int, dim: int) -> None:
    """The first sample goes on along the mean's last move, and the second goes back."""
    z, move = state.normals[run], state.factor[run, 0]
    length = math.sqrt(dot(move, move, dim))
    for i in range(dim if length else 0):
        z[i] = math.sqrt(dim) / length * move[i]
    for i in range(dim):
        z[dim + i] = -z[i]


@inline
def _move_away_from_worst(state: CMAState, run: int, dim: int) -> None:
    """Trade half of the move towards the best samples for one away from the worst."""
    search, order, move = state.searches[run], state.order[run], state.factor[run, 0]
    mean = state.vectors[run, MEAN]
    for start in range(0, dim, LANES):
        towards, away = distribution.mean_normals(state, run, start, dim), splat(0.0)
        for rank in range(search.size // 2):
            z = load(state.normals[run], order[search.size - 1 - rank] * dim + start)
            away -= state.weights[run, rank] * where(lane_numbers() < dim - start, z, 0.0)
        store(move, start, 0.5 * (towards + away))
        change = (load(move, start) - towards) * sqrt(load(state.covariance[run, 0], start))
        store(mean, start, load(mean, start) + search.sigma * change)


@inline
def _adapt_by_two_points(state: CMAState, run: int, dim: int) -> None:
    """σ grows if going on did better than going back (Akimoto and Hansen, GECCO 2016)."""
    search, lead = state.searches[run], 0.0
    for rank in range(search.size):
        k = state.order[run, rank]
        lead += (2 * k - 1) * rank / (search.size - 1) if k < 2 else 0.0
    if search.generation > 1:
        search.lead += 0.3 * (math.copysign(math.sqrt(abs(lead)), lead) - search.lead)
        search.sigma *= math.exp(search.lead / (0.7 + 2 * math.log(dim)))


@kernel
def _ask(board: Board, state: CMAState, rows: Ints) -> None:
    for run in rows:
        if not explores(board, state, run):
            dim = board.status[run].dim
            distribution.draw_normals(board, state, run)
            if dim >= _TWO_POINTS_FROM:
                _pair_samples(state, run, dim)
            distribution.copy_normals(state, run, dim)
            distribution.place_scaled(board, state, run)


@inline
def _adapt_variances(state: CMAState, run: int, squares: Floats, dim: int) -> None:
    search, variances = state.searches[run], state.covariance[run, 0]
    for rank in range(search.size):  # a negative weight goes with a vector of length √D
        first, weight = state.order[run, rank] * dim, state.weights[run, rank]
        if weight < 0:
            weight *= dim / (distribution.squared_length(state.normals[run], first, dim) + 1e-18)
        for start in range(0, dim, LANES):
            z = load(state.normals[run], first + start)
            store(squares, start, (load(squares, start) if rank else splat(0.0)) + weight * z * z)
    widest = (distribution.LARGEST_DEVIATION / search.sigma) ** 2
    for start in range(0, dim, LANES):
        old, path = load(variances, start), load(state.vectors[run, PATH_C], start)
        change = search.c_1 * (path * path / old - 1.0)
        change += search.c_mu * (load(squares, start) - search.weight_sum)
        new = minimum(old * exp(minimum(change, 1.0)), widest)
        store(variances, start, where(lane_numbers() < dim - start, new, 0.0))


@kernel
def _learn(board: Board, state: CMAState, rows: Ints) -> None:
    for run in rows:
        search, dim = state.searches[run], board.status[run].dim
        if search.learns:
            path_length, _ = distribution.move_mean_and_paths(state, run, dim)
            if dim >= _TWO_POINTS_FROM:
                _move_away_from_worst(state, run, dim)
                _adapt_by_two_points(state, run, dim)
            else:
                distribution.adapt_step_size(search, path_length, dim)
            _adapt_variances(state, run, state.weighted_steps[0], dim)


class SeparableCMAES(IPOPCMAES):
    most_growths = 4  # which bounds the memory

    @classmethod
    def factor_rows(cls, dim: int) -> int | None:
        return 1  # the mean's last move

    def _sampling(self) -> Calls:
        yield _ask, self.board, self.state

    def _learning(self) -> Calls:
        yield _learn, self.board, self.state
