"""MadDE (Biswas et al., CEC 2021), following the authors' code.

One defect is corrected: that code archives other members than the beaten parents. It also starts
from Sobol points, where this starts from the uniform points that every method gets. The third
mutation contracts towards the centre of the box, as the authors' does towards the origin, which
flatters it on unshifted problems. For negative values, see `relative_gain`.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from metaopt.inputs.settings import setting
from metaopt.kernels.arrays import Floats, Ints, Record, Records
from metaopt.kernels.chain import Calls, in_kernels
from metaopt.kernels.compile import helper, inline, kernel
from metaopt.kernels.streams import below, uniform
from metaopt.optimizers import parameters
from metaopt.optimizers.adaptive import (
    TERMINAL,
    AdaptiveDE,
    AdaptiveParams,
    Memory,
    forget_slot,
    lehmer_means,
    recall_controls,
    remember,
)
from metaopt.optimizers.base import Board, progress
from metaopt.optimizers.operators import (
    add_difference,
    best_count,
    cross_binomial,
    draw_best,
    draw_other,
    draw_with_archive,
    mutate_to_pbest,
    repair_midpoint,
    scale,
)
from metaopt.optimizers.population import (
    EVICT_FROM_BATCH,
    TIE_LOSES,
    Population,
    archive_start,
    ensure_sorted,
    relative_gain,
    select_by,
    sort_and_reduce,
)

_TO_PBEST, _TO_RAND, _WEIGHTED_TO_QBEST = range(3)


@dataclass(frozen=True)
class MadDEParams(AdaptiveParams):
    population: int | None = parameters.population(None, "2·D², up to a tenth of the budget")
    final_population: int = parameters.final_population(4)
    pbest: float = parameters.pbest(0.18, high=0.5)  # twice as many count as the q-best at first
    archive: float = parameters.archive(2.3)
    memory: int | None = parameters.memory(None, "10·D")
    initial_f: float = parameters.initial_f(0.2)
    initial_cr: float = parameters.initial_cr(0.2)
    qbest_rate: float = setting(0.01, "the odds of crossing with one of the best (p_qBX)", high=1)


@inline
def _draw_qbest(stream: Record, population: Population, run: int, share: float) -> int:
    """One of the best `share`, of the members and then the archive."""
    census = population.census[run]
    rank = below(stream, best_count(share, census.size + census.archived))
    if rank < census.size:
        return population.order[run, rank]
    return archive_start(population) + rank - census.size


@kernel
def _ask(
    board: Board, population: Population, memory: Memory, state: Records, chosen: Ints, rows: Ints
) -> None:
    for run in rows:
        stream, dim, t = board.streams[run], board.status[run].dim, progress(board, run)
        x, order, odds = population.members[run], population.order[run], state[run].odds
        size, qbest_share = population.census[run].size, state[run].pbest * (2.0 - t)
        ensure_sorted(population, run)
        for i in range(size):
            trial, draw = board.points[run, i], uniform(stream)
            mutation = chosen[run, i] = int(draw >= odds[0]) + int(draw >= odds[0] + odds[1])
            f, cr = recall_controls(stream, memory, run, i)
            r1 = draw_other(stream, size, i)
            r2 = draw_with_archive(stream, population, run, i, r1)
            if mutation == _WEIGHTED_TO_QBEST:
                qbest = draw_best(stream, order, best_count(qbest_share, size))
                r3 = draw_other(stream, size, i, r1, r2)
                add_difference(trial, x[r1], 0.5 + 0.5 * t, x[qbest], x[r3], dim)
                scale(trial, f, dim)  # towards the centre of the box
            else:
                pbest = draw_best(stream, order, best_count(state[run].pbest, size))
                pull = f if mutation == _TO_PBEST else 0.0
                mutate_to_pbest(trial, x, i, pbest, r1, r2, pull, f, dim)
            repair_midpoint(trial, x[i], dim)
            partner = i
            if uniform(stream) < state[run].qbest_rate:
                partner = _draw_qbest(stream, population, run, qbest_share)
            cross_binomial(stream, trial, x[partner], cr, dim)
        board.asked[run] = size


@helper
def _update_odds(population: Population, run: int, chosen: Ints, odds: Floats) -> None:
    """Favour each mutation by its users' mean relative gain."""
    for mutation in range(3):
        users, total = 0, 0.0
        for i in range(population.census[run].size):
            users += chosen[i] == mutation
            if population.gains[run, i] > 0.0 and chosen[i] == mutation:
                total += relative_gain(population, run, i)
        odds[mutation] = total / max(users, 1)
    lowest, total = min(odds[0], odds[1], odds[2]), odds[0] + odds[1] + odds[2]
    for mutation in range(3):
        odds[mutation] = min(max(odds[mutation] / total, 0.1), 0.9) if lowest > 0.0 else 1 / 3


@kernel
def _tell(
    board: Board, population: Population, memory: Memory, state: Records, chosen: Ints, rows: Ints
) -> None:
    for run in rows:
        select_by(board, population, run, TIE_LOSES, EVICT_FROM_BATCH)
        _update_odds(population, run, chosen[run], state[run].odds)
        census = population.census[run]
        if census.successes > 0:
            f, cr = lehmer_means(memory, run, population.gains[run], census.size)
            marked = memory.mean_cr[run, memory.position[run].cursor] == TERMINAL
            remember(memory, run, f, TERMINAL if marked else cr)
        else:
            forget_slot(memory, run)
        sort_and_reduce(board, population, run, EVICT_FROM_BATCH)


class MadDE(AdaptiveDE):
    Params = MadDEParams
    can_share = True
    first_state: ClassVar = {"odds": [1 / 3] * 3}  # of each mutation

    @classmethod
    def population_size(cls, dim: int, budget: int, params: MadDEParams) -> int:
        # 2D² is 20,000 members in 100-D, which would spend a small budget on the start alone.
        return params.population or max(min(2 * dim**2, budget // 10), 8)

    @classmethod
    def slots(cls, dim: int, params: MadDEParams) -> int:
        return params.memory or 10 * dim

    def allocate(self) -> None:
        self._chosen = np.zeros_like(self.population.order)  # each trial's mutation

    @in_kernels
    def ask(self) -> Calls:
        yield _ask, self.board, *self.arrays, self._chosen

    @in_kernels
    def tell(self) -> Calls:
        yield _tell, self.board, *self.arrays, self._chosen
