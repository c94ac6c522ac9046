"""What NL-SHADE-RSP and NL-SHADE-LBC share: CR by rank, and a donor chosen by rank."""

from typing import NamedTuple

import numpy as np

from metaopt.kernels.arrays import Floats, Ints, Record, aligned_zeros
from metaopt.kernels.compile import helper, inline
from metaopt.kernels.ranking import sort_indices
from metaopt.kernels.streams import below, uniform
from metaopt.optimizers.adaptive import AdaptiveDE
from metaopt.optimizers.base import Board
from metaopt.optimizers.donors import draw_best, draw_by_rank, mutate_to_pbest
from metaopt.optimizers.memory import Memory, draw_cr, draw_slot, draw_uncapped_f
from metaopt.optimizers.population import Population, archive_start, draw_other, ensure_sorted

LEAST_DENOMINATOR = 1e-6  # a mean with no larger a denominator becomes 0.5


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


class NLShade(AdaptiveDE):
    nonlinear = True

    @classmethod
    def slots(cls, dim: int) -> int:
        return 20 * dim

    def allocate(self) -> None:
        order = self.population.order
        self.scratch = Scratch(
            aligned_zeros(*order.shape), np.zeros_like(order), np.zeros_like(order)
        )
