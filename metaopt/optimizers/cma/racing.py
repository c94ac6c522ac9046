"""CMA-ES whose restarts can be ordered, and which gives up a search that cannot win."""

import math
from typing import NamedTuple

import numpy as np

from metaopt.kernels.arrays import Ints, Records, record_type
from metaopt.kernels.chain import Calls, in_kernels
from metaopt.kernels.compile import helper, kernel
from metaopt.optimizers.base import Board
from metaopt.optimizers.cma.distribution import place_mean
from metaopt.optimizers.cma.optimizer import CMAES, CMAESParams
from metaopt.optimizers.cma.state import CMAState, begin_search, default_size

_GENERATIONS = 70  # times √dim: about what a large population needs to converge
_HOPELESS = 1e-3  # a generation's spread of values, as a share of its distance from the best
_MOST_DOUBLINGS = 5


class Start(NamedTuple):
    """How a search begins. It holds for every later restart too."""

    share: float  # the population is sized to converge in this multiple of the remaining budget
    sigma: float
    at_best: bool


_START = record_type(share=np.float64, sigma=np.float64, at_best=np.bool_)


@helper
def begin_ordered(board: Board, state: CMAState, starts: Records, run: int) -> None:
    status, start = board.status[run], starts[run]
    place_mean(board, state, run, start.at_best)
    fitting = start.share * (status.budget - status.used) / (_GENERATIONS * math.sqrt(status.dim))
    smallest = default_size(status.dim)
    size = max(smallest, min(int(fitting), smallest << _MOST_DOUBLINGS))
    begin_search(state, run, size, start.sigma, status.dim, status.used)


@kernel
def _restart_finished(board: Board, state: CMAState, starts: Records, rows: Ints) -> None:
    """A search without a generation has just been ended, by a stopping rule or an order."""
    for run in rows:
        search = state.searches[run]
        gap = search.best - board.status[run].best
        if search.waits:  # its first generation may be under way
            continue
        if search.generation == 0:
            begin_ordered(board, state, starts, run)
        elif search.generation > 20 and search.latest_median - search.best < _HOPELESS * gap:
            search.restarts += 1
            begin_ordered(board, state, starts, run)


class RacingCMAES(CMAES):
    """It begins when first asked, as `starts` says, from what the run has found by then."""

    handles_noise = False  # its population is for its orders to set

    @classmethod
    def capacity(cls, dim: int, budget: int, params: CMAESParams) -> int:
        return max(default_size(dim), min(default_size(dim) << _MOST_DOUBLINGS, budget // 20))

    def __init__(self, board: Board, max_dim: int, budget: int, params: CMAESParams) -> None:
        super().__init__(board, max_dim, budget, params)
        self.starts = np.zeros(len(board.status), _START)

    def tell_first(self, rows: Ints) -> None:
        self._forget(rows)

    def switch_to(self, rows: Ints, start: Start) -> None:
        """Start again in this way, unless the search under way began so."""
        self.start_again(rows[self.starts[rows] != np.array(start, _START)], start)

    def start_again(self, rows: Ints, start: Start) -> None:
        self.starts[rows] = start
        self.state.searches["restarts"][rows] += 1
        self.state.searches["generation"][rows] = 0

    @in_kernels
    def ask(self) -> Calls:
        yield _restart_finished, self.board, self.state, self.starts
        yield from self._sampling()
