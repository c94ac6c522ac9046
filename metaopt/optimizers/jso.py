"""jSO (Brest, Sepesy Maučec and Bošković, CEC 2017), following Brest's code."""

import math
from dataclasses import dataclass
from typing import ClassVar

from metaopt.kernels.arrays import Ints, Records
from metaopt.kernels.chain import Calls, in_kernels
from metaopt.kernels.compile import kernel
from metaopt.optimizers import parameters
from metaopt.optimizers.adaptive import (
    AdaptiveDE,
    AdaptiveParams,
    Memory,
    draw_cr,
    draw_f,
    draw_slot,
    lehmer_means,
    remember_halfway,
)
from metaopt.optimizers.base import Board, progress
from metaopt.optimizers.operators import ask_pbest_trial, best_count, draw_best
from metaopt.optimizers.population import (
    EVICT_ANY,
    Population,
    ensure_sorted,
    round_half_up,
    select,
    sort_and_reduce,
)

_LAST_SLOT_MEAN = 0.9


@dataclass(frozen=True)
class JSOParams(AdaptiveParams):
    population: int | None = parameters.population(None, "25·√D·ln D")
    final_population: int = parameters.final_population(4)
    pbest: float = parameters.pbest(0.25, help="the best members' share; it falls to half")
    archive: float = parameters.archive(1.0)
    memory: int = parameters.memory(5, low=2)  # the last slot never changes
    initial_f: float = parameters.initial_f(0.3)
    initial_cr: float = parameters.initial_cr(0.8)


@kernel
def _ask(board: Board, population: Population, memory: Memory, state: Records, rows: Ints) -> None:
    for run in rows:
        stream, size, t = board.streams[run], population.census[run].size, progress(board, run)
        ensure_sorted(population, run)
        best = best_count(state[run].pbest * state[run].fading, size)
        lowest_cr = 0.7 if t < 0.25 else 0.6 if t < 0.5 else 0.0
        highest_f = 0.7 if t < 0.6 else 1.0
        pull_per_f = 0.7 if t < 0.2 else 0.8 if t < 0.4 else 1.2
        for i in range(size):
            slot = draw_slot(stream, memory, run)
            mean_f, mean_cr = memory.mean_f[run, slot], memory.mean_cr[run, slot]
            if slot == memory.position[run].slots - 1:
                mean_f = mean_cr = _LAST_SLOT_MEAN
            f = memory.trial_f[run, i] = min(draw_f(stream, mean_f), highest_f)
            cr = memory.trial_cr[run, i] = max(draw_cr(stream, mean_cr), lowest_cr)
            pbest = draw_best(stream, population.order[run], best, i if t < 0.5 else -1)
            ask_pbest_trial(board, population, run, i, pbest, pull_per_f * f, f, cr)
        board.asked[run] = size


@kernel
def _tell(board: Board, population: Population, memory: Memory, state: Records, rows: Ints) -> None:
    for run in rows:
        select(board, population, run)
        census = population.census[run]
        size = census.size
        if census.successes > 0:
            f, cr = lehmer_means(memory, run, population.gains[run], size)
            remember_halfway(memory, run, f, cr)
        sort_and_reduce(board, population, run, EVICT_ANY)
        if census.size < size:
            state[run].fading = 1.0 - 0.5 * progress(board, run)


class JSO(AdaptiveDE):
    Params = JSOParams
    can_share = True
    first_state: ClassVar = {"fading": 1.0}  # the factor on `pbest`

    @classmethod
    def population_size(cls, dim: int, budget: int, params: JSOParams) -> int:
        dim = max(dim, 2)  # the formula gives no members in one dimension
        return params.population or round_half_up(25 * math.sqrt(dim) * math.log(dim))

    @in_kernels
    def ask(self) -> Calls:
        yield _ask, self.board, *self.arrays

    @in_kernels
    def tell(self) -> Calls:
        yield _tell, self.board, *self.arrays
