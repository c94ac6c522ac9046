"""JADE with its archive (Zhang and Sanderson, IEEE Trans. Evol. Comput. 13(5), 2009).

It follows Tanabe's descriptions and Zhang's routines. The population's size, and that a tie
replaces the parent, are not verified against the paper.
"""

from dataclasses import dataclass
from typing import ClassVar

from metaopt.inputs.settings import setting
from metaopt.kernels.arrays import Ints, Records
from metaopt.kernels.chain import Calls, in_kernels
from metaopt.kernels.compile import kernel
from metaopt.optimizers import parameters
from metaopt.optimizers.adaptive import AdaptiveDE, AdaptiveParams, Memory, draw_controls
from metaopt.optimizers.base import Board
from metaopt.optimizers.operators import ask_pbest_trial, best_count, draw_best
from metaopt.optimizers.population import (
    EVICT_FROM_BATCH,
    TIE_REPLACES,
    Population,
    ensure_sorted,
    select_by,
    sort_and_reduce,
)


@dataclass(frozen=True)
class JadeParams(AdaptiveParams):
    population: int = parameters.population(100)
    pbest: float = parameters.pbest(0.05)
    archive: float = parameters.archive(1.0)
    learning_rate: float = setting(0.1, "how fast the means of F and CR move (c)", high=1)
    initial_f: float = parameters.initial_f(0.5)
    initial_cr: float = parameters.initial_cr(0.5)


@kernel
def _ask(board: Board, population: Population, memory: Memory, state: Records, rows: Ints) -> None:
    for run in rows:
        stream, size = board.streams[run], population.census[run].size
        ensure_sorted(population, run)
        best = best_count(state[run].pbest, size)
        for i in range(size):
            f, cr = draw_controls(stream, memory, run, i, state[run].f, state[run].cr)
            pbest = draw_best(stream, population.order[run], best)
            ask_pbest_trial(board, population, run, i, pbest, f, f, cr)
        board.asked[run] = size


@kernel
def _tell(board: Board, population: Population, memory: Memory, state: Records, rows: Ints) -> None:
    for run in rows:
        select_by(board, population, run, TIE_REPLACES, EVICT_FROM_BATCH)
        census, mean = population.census[run], state[run]
        sum_f = sum_f_squared = sum_cr = 0.0
        for i in range(census.size):
            if population.gains[run, i] > 0.0:  # every success counts the same
                sum_f += memory.trial_f[run, i]
                sum_f_squared += memory.trial_f[run, i] ** 2
                sum_cr += memory.trial_cr[run, i]
        if census.successes > 0:
            mean.f += state[run].learning_rate * (sum_f_squared / sum_f - mean.f)
            mean.cr += state[run].learning_rate * (sum_cr / census.successes - mean.cr)
        sort_and_reduce(board, population, run, EVICT_FROM_BATCH)


class Jade(AdaptiveDE):
    Params = JadeParams
    can_share = True
    first_state: ClassVar = {"f": 0.0, "cr": 0.0}  # its running means, in place of the memory's

    def reset(self, rows: Ints) -> None:
        super().reset(rows)
        self.state["f"][rows] = self.params.initial_f
        self.state["cr"][rows] = self.params.initial_cr

    @in_kernels
    def ask(self) -> Calls:
        yield _ask, self.board, *self.arrays

    @in_kernels
    def tell(self) -> Calls:
        yield _tell, self.board, *self.arrays
