"""NL-SHADE-RSP (Stanovov, Akhmedova and Semenkin, CEC 2021), following the authors' code.

That code has a defect: every success records the generation's last F, uncapped, instead of its own.
It is kept, because without it the published result on CEC2021's f3 is missed. A donor that
clashes is drawn until it is distinct, where the authors stop after about 25 attempts. For negative
values, see `relative_gain`.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from metaopt.kernels.arrays import Floats, Ints, Record, Records, aligned_zeros
from metaopt.kernels.chain import Calls, in_kernels
from metaopt.kernels.compile import helper, inline, kernel
from metaopt.kernels.ranking import sort_indices
from metaopt.kernels.streams import below, uniform
from metaopt.optimizers import parameters
from metaopt.optimizers.adaptive import (
    AdaptiveDE,
    AdaptiveParams,
    Memory,
    draw_cr,
    draw_slot,
    draw_uncapped_f,
    forget_slot,
    lehmer_mean,
    remember,
)
from metaopt.optimizers.base import Board, progress
from metaopt.optimizers.operators import (
    cross_binomial,
    draw_best,
    draw_by_rank,
    draw_other,
    keep_segment,
    mutate_to_pbest,
    repair_redraw,
    segment_length,
)
from metaopt.optimizers.population import (
    EVICT_ANY,
    TIE_ARCHIVES,
    Population,
    archive_start,
    ensure_sorted,
    relative_gain,
    select_by,
    sort_and_reduce,
)

LEAST_DENOMINATOR = 1e-6  # a mean with no larger a denominator becomes 0.5


@dataclass(frozen=True)
class NLShadeRSPParams(AdaptiveParams):
    population: int | None = parameters.population(None, "30·D")
    final_population: int = parameters.final_population(4)
    pbest: float = parameters.pbest(0.2, help="the best members' share; it doubles", high=0.5)
    archive: float = parameters.archive(2.1)
    memory: int | None = parameters.memory(None, "20·D")
    initial_f: float = parameters.initial_f(0.2)
    initial_cr: float = parameters.initial_cr(0.2)


class Scratch(NamedTuple):
    drawn_cr: Floats
    cr_order: Ints
    used_archive: Ints  # whether each trial's last donor came from the archive


@helper
def draw_ranked_controls(
    stream: Record, population: Population, memory: Memory, scratch: Scratch, run: int
) -> tuple[int, float]:
    """Draw every member's F and CR, the smallest CR for the best.

    Returns the last slot and the last F before its cap, which the authors' programs use again.
    """
    size, drawn_cr = population.census[run].size, scratch.drawn_cr[run]
    for i in range(size):
        slot = draw_slot(stream, memory, run)
        f = draw_uncapped_f(stream, memory.mean_f[run, slot])
        memory.trial_f[run, i] = min(f, 1.0)
        drawn_cr[i] = draw_cr(stream, memory.mean_cr[run, slot])
    sort_indices(drawn_cr, size, scratch.cr_order[run])
    ensure_sorted(population, run)
    for rank in range(size):
        memory.trial_cr[run, population.order[run, rank]] = drawn_cr[scratch.cr_order[run, rank]]
    return slot, f


@inline
def mutate_by_rank(
    board: Board,
    population: Population,
    run: int,
    i: int,
    f: float,
    pbest_share: float,
    archive_odds: float,
) -> bool:
    """Write member i's mutant onto the board. Returns whether it drew on the archive."""
    stream, census, order = board.streams[run], population.census[run], population.order[run]
    pbest = draw_best(stream, order, max(2, int(pbest_share * census.size)), i)
    r1 = draw_other(stream, census.size, pbest)
    from_archive = uniform(stream) < archive_odds and census.archived > 0
    if from_archive:
        r2 = archive_start(population) + below(stream, census.archived)
    else:
        r2 = draw_by_rank(stream, order, census.size, 1.0, i, pbest, r1)
    trial, x = board.points[run, i], population.members[run]
    mutate_to_pbest(trial, x, i, pbest, r1, r2, f, f, board.status[run].dim)
    return from_archive


@kernel
def _ask(
    board: Board,
    population: Population,
    memory: Memory,
    state: Records,
    scratch: Scratch,
    rows: Ints,
) -> None:
    for run in rows:
        stream, dim, t = board.streams[run], board.status[run].dim, progress(board, run)
        size, odds = population.census[run].size, state[run].archive_odds
        share = state[run].pbest + state[run].pbest * t
        _, last_f = draw_ranked_controls(stream, population, memory, scratch, run)
        binomial = uniform(stream) < 0.5
        for i in range(size):
            trial, parent = board.points[run, i], population.members[run, i]
            scratch.used_archive[run, i] = mutate_by_rank(
                board, population, run, i, memory.trial_f[run, i], share, odds
            )
            if binomial:
                cross_binomial(stream, trial, parent, max(0.0, 2.0 * t - 1.0), dim)
            else:  # exponential, without wrapping past the last coordinate
                first = below(stream, dim)
                length = segment_length(stream, memory.trial_cr[run, i], dim - first)
                keep_segment(trial, parent, first, length, dim)
            repair_redraw(stream, trial, dim)
            memory.trial_f[run, i] = last_f
        board.asked[run] = size


@helper
def _archive_odds(board: Board, population: Population, used_archive: Ints, run: int) -> float:
    """The archive's share of the mean relative gain, after selection."""
    size, accepted = population.census[run].size, 0
    with_archive = without = 0.0
    for i in range(size):
        if board.values[run, i] == population.values[run, i]:
            gain = relative_gain(population, run, i)
            accepted += used_archive[i]
            with_archive += gain * used_archive[i]
            without += gain * (1 - used_archive[i])
    if with_archive == 0.0:
        return 0.5
    with_archive /= accepted
    without /= max(size - accepted, 1)
    return min(max(with_archive / (with_archive + without), 0.1), 0.9)


@kernel
def _tell(
    board: Board,
    population: Population,
    memory: Memory,
    state: Records,
    scratch: Scratch,
    rows: Ints,
) -> None:
    for run in rows:
        select_by(board, population, run, TIE_ARCHIVES, EVICT_ANY)
        state[run].archive_odds = _archive_odds(board, population, scratch.used_archive[run], run)
        census, gains = population.census[run], population.gains[run]
        if census.successes > 0:
            f = lehmer_mean(memory.trial_f[run], gains, census.size, 0.5, LEAST_DENOMINATOR)
            cr = lehmer_mean(memory.trial_cr[run], gains, census.size, 0.5, LEAST_DENOMINATOR)
            remember(memory, run, f, cr)
        else:
            forget_slot(memory, run)
        sort_and_reduce(board, population, run, EVICT_ANY)


class NLShade(AdaptiveDE):
    """What its successor, NL-SHADE-LBC, keeps: CR by rank, and a donor chosen by rank."""

    nonlinear = can_share = True

    @classmethod
    def slots(cls, dim: int, params: Any) -> int:
        return params.memory or 20 * dim

    def allocate(self) -> None:
        order = self.population.order
        self.scratch = Scratch(
            aligned_zeros(*order.shape), np.zeros_like(order), np.zeros_like(order)
        )


class NLShadeRSP(NLShade):
    Params = NLShadeRSPParams
    first_state: ClassVar = {"archive_odds": 0.5}

    @classmethod
    def population_size(cls, dim: int, budget: int, params: NLShadeRSPParams) -> int:
        return params.population or 30 * dim

    @in_kernels
    def ask(self) -> Calls:
        yield _ask, self.board, *self.arrays, self.scratch

    @in_kernels
    def tell(self) -> Calls:
        yield _tell, self.board, *self.arrays, self.scratch
