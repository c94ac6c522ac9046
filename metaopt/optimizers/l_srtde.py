"""L-SRTDE (Stanovov and Semenkin, CEC 2024), following the authors' code.

`population` holds the most recent successes and `elite` the best points so far. A success enters
the recent ones at once, so trials are asked for together only until one would read a slot that an
earlier one may overwrite. The result is that of asking for them one by one.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from metaopt.kernels.arrays import Ints, Record, Records
from metaopt.kernels.chain import Calls, in_kernels
from metaopt.kernels.compile import helper, inline, kernel
from metaopt.kernels.streams import below, normal
from metaopt.optimizers import parameters
from metaopt.optimizers.adaptive import (
    AdaptiveDE,
    AdaptiveParams,
    Memory,
    draw_cr,
    draw_slot,
    lehmer_mean,
    remember_halfway,
)
from metaopt.optimizers.base import Board, progress
from metaopt.optimizers.operators import (
    add_difference,
    cross_binomial,
    draw_by_rank,
    draw_other,
    repair_redraw,
)
from metaopt.optimizers.population import (
    Population,
    copy_entry,
    gain_over,
    new_population,
    place,
    shrink,
    sort_members,
)

_LOOKAHEAD = 16


@dataclass(frozen=True)
class LSrtdeParams(AdaptiveParams):
    population: int | None = parameters.population(None, "20·D")
    final_population: int = parameters.final_population(4)
    memory: int = parameters.memory(5)
    initial_cr: float = parameters.initial_cr(1.0)


@kernel
def _start(board: Board, recent: Population, elite: Population, rows: Ints) -> None:
    """Both populations start as the same points, best first."""
    for run in rows:
        size, dim = recent.census[run].size, board.status[run].dim
        for rank in range(size):
            i = recent.order[run, rank]
            place(recent, run, rank, board.points[run, i], board.values[run, i], dim)
            place(elite, run, rank, board.points[run, i], board.values[run, i], dim)
            recent.order[run, rank] = elite.order[run, rank] = rank


@inline
def _draw_f(stream: Record, mean: float) -> float:
    while True:
        f = mean + 0.02 * normal(stream)
        if 0.0 <= f <= 1.0:
            return f


@kernel
def _ask(
    board: Board,
    recent: Population,
    memory: Memory,
    states: Records,
    elite: Population,
    lookahead: int,
    rows: Ints,
) -> None:
    for run in rows:
        stream, dim, state = board.streams[run], board.status[run].dim, states[run]
        size, x, y = recent.census[run].size, recent.members[run], elite.members[run]
        mean_f = 0.4 + 0.25 * math.tanh(5.0 * state.success_rate)
        best = max(2, int(0.7 * size * math.exp(-7.0 * state.success_rate)))
        k = 0
        while k < min(lookahead, size - state.trials):
            undrawn = stream.counter
            # The authors keep the elite sorted, and compare its ranks with the recent slots.
            target = below(stream, size)
            pbest = draw_other(stream, best, target)
            r1 = draw_by_rank(stream, recent.order[run], size, 3.0, pbest)
            r2 = draw_other(stream, size, pbest, r1)
            if min((target - state.cursor) % size, (r1 - state.cursor) % size) < k:
                stream.counter = undrawn
                break
            trial, f = board.points[run, k], _draw_f(stream, mean_f)
            cr = draw_cr(stream, memory.mean_cr[run, draw_slot(stream, memory, run)], 0.05)
            add_difference(trial, x[target], f, y[elite.order[run, pbest]], x[target], dim)
            add_difference(trial, trial, f, x[r1], y[elite.order[run, r2]], dim)
            state.targets[k] = target
            state.crossed[k] = cross_binomial(stream, trial, x[target], cr, dim)
            repair_redraw(stream, trial, dim)
            k += 1
        board.asked[run] = k


@helper
def _drop_worst(recent: Population, run: int, dim: int) -> None:
    """The others keep their sequence, which is that of their age."""
    census = recent.census[run]
    worst = np.argmax(recent.values[run, : census.size])
    census.size -= 1
    for i in range(worst, census.size):
        copy_entry(recent, run, i + 1, i, dim)


@helper
def _end_generation(
    board: Board, recent: Population, elite: Population, memory: Memory, state: Record, run: int
) -> None:
    census, dim = recent.census[run], board.status[run].dim
    if census.successes > 0:
        cr = lehmer_mean(memory.trial_cr[run], recent.gains[run], census.successes, 1.0, 1e-8)
        remember_halfway(memory, run, 0.5, cr)  # the memory's F is never read
    state.success_rate = census.successes / census.size
    shrinkage = max(census.first_size - census.final_size, 0)
    size = int(census.first_size - shrinkage * progress(board, run))
    # As in the authors' code, shrinking by k also discards the last k successes.
    elite.census[run].size = max(census.size, size + census.successes)
    sort_members(elite, run)
    shrink(elite, run, size, 0, dim)
    while census.size > size:
        _drop_worst(recent, run, dim)
    sort_members(recent, run)
    state.cursor %= size  # a departure from the authors' code: it wraps after shrinking
    state.trials = census.successes = 0


@kernel
def _tell(
    board: Board, recent: Population, memory: Memory, states: Records, elite: Population, rows: Ints
) -> None:
    for run in rows:
        census, dim, state = recent.census[run], board.status[run].dim, states[run]
        for k in range(board.asked[run]):
            trial, value, target = board.points[run, k], board.values[run, k], state.targets[k]
            if value > recent.values[run, target]:
                continue
            place(elite, run, census.size + census.successes, trial, value, dim)
            place(recent, run, state.cursor, trial, value, dim)
            # Read after the write, as the authors do: no gain if the cursor was at the target.
            recent.gains[run, census.successes] = gain_over(recent.values[run, target], value)
            memory.trial_cr[run, census.successes] = state.crossed[k]
            census.successes += 1
            state.cursor = (state.cursor + 1) % census.size
        state.trials += board.asked[run]
        if state.trials == census.size:
            _end_generation(board, recent, elite, memory, state, run)


class LSrtde(AdaptiveDE):
    """It cannot join a pool, whose other members would not keep up its second population."""

    Params = LSrtdeParams
    first_state: ClassVar = {
        "success_rate": 0.5,  # of the last generation
        "trials": 0,  # so far in this generation
        "cursor": 0,  # the recent slot that the next success takes
        "targets": [0] * _LOOKAHEAD,  # of the trials on the board
        "crossed": [0.0] * _LOOKAHEAD,  # the share of their coordinates that came from the mutant
    }
    lookahead = _LOOKAHEAD  # the most trials that it asks for at once; may only be lowered

    @classmethod
    def population_size(cls, dim: int, budget: int, params: LSrtdeParams) -> int:
        return params.population or 20 * dim

    def allocate(self) -> None:
        runs, size, dim = self.population.members.shape
        self.elite = new_population(runs, 2 * size, 0, dim)  # with room for a generation's queue

    def tell_first(self, rows: Ints) -> None:
        super().tell_first(rows)
        _start(self.board, self.population, self.elite, rows)

    @in_kernels
    def ask(self) -> Calls:
        yield _ask, self.board, *self.arrays, self.elite, self.lookahead

    @in_kernels
    def tell(self) -> Calls:
        yield _tell, self.board, *self.arrays, self.elite
