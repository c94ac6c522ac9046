"""LM-MA-ES (Loshchilov, Glasmachers and Beyer, 2019), which costs O(D·log D) a point.

In place of C it keeps 4 + ⌊3·ln D⌋ paths with ever longer memories, and stretches each sample along
them. The paper's rates need D > 2λ. Below that, 3λ takes the place of D in them.
"""

import math

from metaopt.kernels.arrays import LANES, Floats, Ints
from metaopt.kernels.chain import Calls
from metaopt.kernels.compile import inline, kernel
from metaopt.kernels.lanes import load, store
from metaopt.optimizers.base import Board
from metaopt.optimizers.cma import distribution
from metaopt.optimizers.cma.optimizer import explores
from metaopt.optimizers.cma.separable import SeparableCMAES
from metaopt.optimizers.cma.state import MEAN, PATH_SIGMA, CMAState, default_size
from metaopt.optimizers.linear_algebra import add_multiple, dot


@inline
def _horizon(size: int, dim: int) -> int:
    return dim if dim > 2 * size else 3 * size


@kernel
def _ask(board: Board, state: CMAState, rows: Ints) -> None:
    for run in rows:
        if explores(board, state, run):
            continue
        search, dim = state.searches[run], board.status[run].dim
        distribution.draw_normals(board, state, run)
        distribution.copy_normals(state, run, dim)
        for k in range(search.size):
            y, rate = state.steps[run, k], 1 / _horizon(search.size, dim)
            for j in range(min(search.generation, default_size(dim))):
                path = state.factor[run, j]
                along = rate * dot(path, y, dim)
                for start in range(0, dim, LANES):
                    store(y, start, (1 - rate) * load(y, start) + along * load(path, start))
                rate /= 1.5
        distribution.place_scaled(board, state, run)


@inline
def _follow(path: Floats, rate: float, mu_eff: float, z: Floats, dim: int) -> None:
    pull = math.sqrt(mu_eff * rate * (2 - rate))
    for start in range(0, dim, LANES):
        store(path, start, (1 - rate) * load(path, start) + pull * load(z, start))


@kernel
def _learn(board: Board, state: CMAState, rows: Ints) -> None:
    for run in rows:
        search, dim, z = state.searches[run], board.status[run].dim, state.weighted_steps[0]
        if not search.learns:
            continue
        search.generation += 1
        for start in range(0, dim, LANES):
            store(z, start, distribution.mean_normals(state, run, start, dim))
        for rank in range(search.size // 2):
            step = state.steps[run, state.order[run, rank]]
            add_multiple(
                state.vectors[run, MEAN], search.sigma * state.weights[run, rank], step, dim
            )
        rate, path = search.size / _horizon(search.size, dim), state.vectors[run, PATH_SIGMA]
        for j in range(default_size(dim)):
            _follow(state.factor[run, j], rate * 0.25**j, search.mu_eff, z, dim)
        _follow(path, 2 * rate, search.mu_eff, z, dim)
        search.sigma *= math.exp(min(rate * (dot(path, path, dim) / dim - 1), 1.0))
        search.sigma = min(search.sigma, distribution.LARGEST_DEVIATION)


class LMMAES(SeparableCMAES):
    """C's diagonal stays 1, but for integer coordinates."""

    @classmethod
    def factor_rows(cls, dim: int) -> int | None:
        return default_size(dim)

    def _sampling(self) -> Calls:
        yield _ask, self.board, self.state

    def _learning(self) -> Calls:
        yield _learn, self.board, self.state
