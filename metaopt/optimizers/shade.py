"""SHADE as first published (Tanabe and Fukunaga, CEC 2013), not its later version 1.1."""

from dataclasses import dataclass

from metaopt.kernels.arrays import Ints, Records
from metaopt.kernels.chain import Calls, in_kernels
from metaopt.kernels.compile import kernel
from metaopt.kernels.streams import uniform
from metaopt.optimizers import parameters
from metaopt.optimizers.adaptive import (
    AdaptiveDE,
    AdaptiveParams,
    Memory,
    lehmer_mean,
    recall_controls,
    remember,
    weighted_mean,
)
from metaopt.optimizers.base import Board
from metaopt.optimizers.operators import ask_pbest_trial, best_count, draw_best
from metaopt.optimizers.population import (
    EVICT_ANY,
    Population,
    ensure_sorted,
    select,
    sort_and_reduce,
)


@dataclass(frozen=True)
class ShadeParams(AdaptiveParams):
    population: int = parameters.population(100)
    pbest: float = parameters.pbest(0.2, help="the most that the best members' share may be")
    archive: float = parameters.archive(1.0)
    memory: int = parameters.memory(100)
    initial_f: float = parameters.initial_f(0.5)
    initial_cr: float = parameters.initial_cr(0.5)


@kernel
def _ask(board: Board, population: Population, memory: Memory, state: Records, rows: Ints) -> None:
    for run in rows:
        stream, size = board.streams[run], population.census[run].size
        ensure_sorted(population, run)
        for i in range(size):
            f, cr = recall_controls(stream, memory, run, i)
            share = 2 / size + uniform(stream) * (state[run].pbest - 2 / size)
            pbest = draw_best(stream, population.order[run], best_count(share, size))
            ask_pbest_trial(board, population, run, i, pbest, f, f, cr)
        board.asked[run] = size


@kernel
def _tell(board: Board, population: Population, memory: Memory, state: Records, rows: Ints) -> None:
    for run in rows:
        select(board, population, run)
        census, gains = population.census[run], population.gains[run]
        if census.successes > 0:
            f = lehmer_mean(memory.trial_f[run], gains, census.size, 0.5)
            remember(memory, run, f, weighted_mean(memory.trial_cr[run], gains, census.size))
        sort_and_reduce(board, population, run, EVICT_ANY)


class Shade(AdaptiveDE):
    Params = ShadeParams
    can_share = True

    @in_kernels
    def ask(self) -> Calls:
        yield _ask, self.board, *self.arrays

    @in_kernels
    def tell(self) -> Calls:
        yield _tell, self.board, *self.arrays
