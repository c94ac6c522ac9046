"""L-SHADE, with the settings of Tanabe and Fukunaga's paper (CEC 2014).

As in Tanabe's C++ code, a slot's terminal CR mark lasts only until its next update.
"""

import math

import numpy as np

from metaopt.kernels.arrays import Floats, Ints
from metaopt.kernels.compile import kernel
from metaopt.kernels.streams import below
from metaopt.optimizers.base import Board, progress
from metaopt.optimizers.memory import (
    TERMINAL,
    Memory,
    draw_cr,
    draw_f,
    lehmer_mean,
    new_memory,
    remember,
    reset_memory,
)
from metaopt.optimizers.population import (
    Population,
    PopulationOptimizer,
    draw_other,
    draw_with_archive,
    round_half_up,
    select,
    shrink,
    sort_members,
)
from metaopt.optimizers.variation import add_difference, cross_binomial, repair_midpoint

_SLOTS = 6
_PBEST_SHARE = 0.11
_ARCHIVE_RATE = 2.6
_FINAL_SIZE = 4


@kernel
def _ask(
    board: Board, population: Population, memory: Memory, fixed_cr: Floats, rows: Ints
) -> None:
    for run in rows:
        stream, dim = board.streams[run], board.status[run].dim
        x, size = population.members[run], population.census[run].size
        pool = max(2, round_half_up(_PBEST_SHARE * size))
        adaptive = math.isnan(fixed_cr[run])
        for i in range(size):
            slot = below(stream, _SLOTS)
            f = memory.trial_f[run, i] = draw_f(stream, memory.mean_f[run, slot])
            mean_cr = memory.mean_cr[run, slot] if adaptive else fixed_cr[run]
            cr = memory.trial_cr[run, i] = draw_cr(stream, mean_cr)
            pbest = population.order[run, below(stream, pool)]
            r1 = draw_other(stream, size, i)
            r2 = draw_with_archive(stream, population, run, i, r1)
            trial = board.points[run, i]
            add_difference(trial, x[i], f, x[pbest], x[i], dim)
            add_difference(trial, trial, f, x[r1], x[r2], dim)
            cross_binomial(stream, trial, x[i], cr, dim)
            repair_midpoint(trial, x[i], dim)
        board.asked[run] = size


@kernel
def _tell(board: Board, population: Population, memory: Memory, rows: Ints) -> None:
    for run in rows:
        select(board, population, run)
        census, gains = population.census[run], population.gains[run]
        if census.successes > 0:
            f = lehmer_mean(memory.trial_f[run], gains, census.size, 0.5)
            cr = lehmer_mean(memory.trial_cr[run], gains, census.size, TERMINAL)
            remember(memory, run, f, cr)
        sort_members(population, run)
        lost = (census.first_size - _FINAL_SIZE) * progress(board, run)
        size = round_half_up(census.first_size - lost)
        if size < census.size:
            shrink(population, run, size, int(_ARCHIVE_RATE * size), board.status[run].dim)


class LShade(PopulationOptimizer):
    archive_rate = _ARCHIVE_RATE

    @classmethod
    def capacity(cls, dim: int, budget: int) -> int:
        return 18 * dim

    def __init__(self, board: Board, max_dim: int, budget: int) -> None:
        super().__init__(board, max_dim, budget)
        runs = len(board.status)
        self.memory = new_memory(runs, _SLOTS, self.capacity(max_dim, budget))
        # Where this is a number, CR is drawn around it instead of around the memory's.
        self.fixed_cr = np.full(runs, np.nan)

    def ask_first(self, rows: Ints) -> None:
        super().ask_first(rows)
        reset_memory(self.memory, rows, _SLOTS, f=0.5, cr=0.5)

    def ask(self, rows: Ints) -> None:
        _ask(self.board, self.population, self.memory, self.fixed_cr, rows)

    def tell(self, rows: Ints) -> None:
        _tell(self.board, self.population, self.memory, rows)
