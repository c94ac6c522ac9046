"""L-SHADE, with the settings of Tanabe and Fukunaga's paper (CEC 2014).

As in Tanabe's C++ code, a slot's terminal CR mark lasts only until its next update.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

from metaopt.kernels.arrays import Floats, Ints, Records
from metaopt.kernels.chain import Calls, in_kernels
from metaopt.kernels.compile import kernel
from metaopt.optimizers import parameters
from metaopt.optimizers.adaptive import (
    AdaptiveDE,
    AdaptiveParams,
    Memory,
    draw_controls,
    draw_slot,
    lehmer_means,
    remember,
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
class LShadeParams(AdaptiveParams):
    population: int | None = parameters.population(None, "18·D")
    final_population: int = parameters.final_population(4)
    pbest: float = parameters.pbest(0.11)
    archive: float = parameters.archive(2.6)
    memory: int = parameters.memory(6)
    initial_f: float = parameters.initial_f(0.5)
    initial_cr: float = parameters.initial_cr(0.5)


@kernel
def _ask(board: Board, population: Population, memory: Memory, state: Records, rows: Ints) -> None:
    for run in rows:
        stream, size = board.streams[run], population.census[run].size
        ensure_sorted(population, run)
        best, fixed_cr = best_count(state[run].pbest, size), state[run].fixed_cr
        for i in range(size):
            slot = draw_slot(stream, memory, run)
            mean_cr = memory.mean_cr[run, slot] if math.isnan(fixed_cr) else fixed_cr
            f, cr = draw_controls(stream, memory, run, i, memory.mean_f[run, slot], mean_cr)
            pbest = draw_best(stream, population.order[run], best)
            ask_pbest_trial(board, population, run, i, pbest, f, f, cr)
        board.asked[run] = size


@kernel
def _tell(board: Board, population: Population, memory: Memory, state: Records, rows: Ints) -> None:
    for run in rows:
        select(board, population, run)
        census = population.census[run]
        if census.successes > 0:
            f, cr = lehmer_means(memory, run, population.gains[run], census.size)
            remember(memory, run, f, cr)
        sort_and_reduce(board, population, run, EVICT_ANY)


class LShade(AdaptiveDE):
    Params = LShadeParams
    can_share = True
    first_state: ClassVar = {"fixed_cr": math.nan}

    @classmethod
    def population_size(cls, dim: int, budget: int, params: LShadeParams) -> int:
        return params.population or 18 * dim

    @property
    def fixed_cr(self) -> Floats:
        """Where this is a number, CR is drawn around it instead of around the memory's."""
        return self.state["fixed_cr"]

    @in_kernels
    def ask(self) -> Calls:
        yield _ask, self.board, *self.arrays

    @in_kernels
    def tell(self) -> Calls:
        yield _tell, self.board, *self.arrays
