"""How a population and its archive shrink as the budget is spent."""

from typing import NamedTuple

from metaopt.kernels.compile import helper
from metaopt.kernels.streams import below
from metaopt.optimizers.base import Board, progress
from metaopt.optimizers.population import (
    EVICT_FROM_BATCH,
    Population,
    archive_start,
    copy_entry,
    round_half_up,
    shrink,
    sort_members,
)


class Reduction(NamedTuple):
    final_size: int
    nonlinear: bool  # follow t^(1 − t) instead of t, the share of the budget used
    archive_rate: float


@helper
def sort_and_reduce(
    board: Board, population: Population, run: int, reduction: Reduction, eviction: int
) -> None:
    """End a generation: sort the members, and drop those that the schedule has no room for."""
    census, dim, t = population.census[run], board.status[run].dim, progress(board, run)
    sort_members(population, run)
    share = t ** (1.0 - t) if reduction.nonlinear else t
    size = round_half_up(census.first_size - (census.first_size - reduction.final_size) * share)
    if size >= census.size:
        return
    archive_limit = int(reduction.archive_rate * size)
    if eviction == EVICT_FROM_BATCH:
        archive_limit = round_half_up(reduction.archive_rate * size)
        first = archive_start(population)
        for archived in range(census.archived, archive_limit, -1):
            dropped = first + below(board.streams[run], archived)
            copy_entry(population, run, first + archived - 1, dropped, dim)
    shrink(population, run, size, archive_limit, dim)
