"""A population with its archive of replaced parents: start, selection, sorting and shrinking."""

import math
from typing import NamedTuple

import numpy as np

from metaopt.kernels.arrays import Floats, Ints, Record, Records, aligned_zeros, padded, record_type
from metaopt.kernels.compile import helper, inline, kernel
from metaopt.kernels.ranking import sort_indices
from metaopt.kernels.streams import below
from metaopt.optimizers.base import Board, Optimizer, ask_uniform, copy_point

_LARGEST_GAIN = 1e290  # stands for an infinite one, and leaves room to add many
_CENSUS = record_type(
    size=np.int64,
    first_size=np.int64,
    archived=np.int64,
    archive_limit=np.int64,
    successes=np.int64,  # in the last generation
)


class Population(NamedTuple):
    census: Records
    members: Floats  # the archive follows them, from `archive_start`
    values: Floats
    order: Ints  # indices of the members, best first, as of the last `sort_members`
    gains: Floats  # what each member gained in the last generation; 0 without a success


def new_population(runs: int, capacity: int, archive_capacity: int, max_dim: int) -> Population:
    length = padded(capacity) + padded(archive_capacity)
    return Population(
        census=np.zeros(runs, _CENSUS),
        members=aligned_zeros(runs, length, padded(max_dim)),
        values=aligned_zeros(runs, length),
        order=np.zeros((runs, padded(capacity)), np.int64),
        gains=aligned_zeros(runs, padded(capacity)),
    )


@inline
def round_half_up(x: float) -> int:
    return math.floor(x + 0.5)


@inline
def archive_start(population: Population) -> int:
    return population.order.shape[1]


@inline
def sort_members(population: Population, run: int) -> None:
    sort_indices(population.values[run], population.census[run].size, population.order[run])


@inline
def draw_other(stream: Record, count: int, *taken: int) -> int:
    """A uniform index below `count` that is none of `taken`."""
    while True:
        index = below(stream, count)
        if index not in taken:
            return index


@inline
def draw_with_archive(stream: Record, population: Population, run: int, *taken: int) -> int:
    """An index into `members`, uniform over population and archive, that is none of `taken`."""
    size = population.census[run].size
    index = draw_other(stream, size + population.census[run].archived, *taken)
    return index if index < size else index - size + archive_start(population)


@inline
def archive_member(stream: Record, population: Population, run: int, index: int, dim: int) -> None:
    """Copy a member into the archive; in a full one it overwrites a random entry."""
    census = population.census[run]
    if census.archived < census.archive_limit:
        place = archive_start(population) + census.archived
        census.archived += 1
    else:
        place = archive_start(population) + below(stream, census.archived)
    copy_point(population.members[run, index], population.members[run, place], dim)
    population.values[run, place] = population.values[run, index]


@helper
def select(board: Board, population: Population, run: int) -> None:
    """Each trial replaces its parent unless it is worse. Only a strict gain is a success."""
    census, dim = population.census[run], board.status[run].dim
    values, gains = population.values[run], population.gains[run]
    census.successes = 0
    for i in range(census.size):
        gains[i] = 0.0
        trial_value = board.values[run, i]
        if trial_value > values[i]:
            continue
        if trial_value < values[i]:
            gains[i] = min(values[i] - trial_value, _LARGEST_GAIN)
            census.successes += 1
            if census.archive_limit > 0:
                archive_member(board.streams[run], population, run, i, dim)
        copy_point(board.points[run, i], population.members[run, i], dim)
        values[i] = trial_value


@helper
def shrink(population: Population, run: int, size: int, archive_limit: int, dim: int) -> None:
    """Drop the worst members of a sorted population, and the archive's tail. Keeps the order."""
    census, order = population.census[run], population.order[run]
    while census.size > size:
        census.size -= 1
        last, vacant = census.size, order[census.size]
        copy_point(population.members[run, last], population.members[run, vacant], dim)
        population.values[run, vacant] = population.values[run, last]
        for rank in range(census.size):
            if order[rank] == last:
                order[rank] = vacant
    census.archive_limit = archive_limit
    census.archived = min(census.archived, archive_limit)


@kernel
def _ask_members(board: Board, population: Population, rows: Ints) -> None:
    for run in rows:
        ask_uniform(board, run, population.census[run].size)


@kernel
def _adopt_members(board: Board, population: Population, rows: Ints) -> None:
    for run in rows:
        for i in range(population.census[run].size):
            copy_point(board.points[run, i], population.members[run, i], board.status[run].dim)
            population.values[run, i] = board.values[run, i]
        sort_members(population, run)


@kernel
def _select(board: Board, population: Population, rows: Ints) -> None:
    for run in rows:
        select(board, population, run)


class PopulationOptimizer(Optimizer):
    """An optimizer that starts from `capacity(dim, budget)` uniform members."""

    archive_rate = 0.0  # archive places per member

    def __init__(self, board: Board, max_dim: int, budget: int) -> None:
        super().__init__(board, max_dim, budget)
        size = self.capacity(max_dim, budget)
        archive_size = round_half_up(self.archive_rate * size)
        self.population = new_population(len(board.status), size, archive_size, max_dim)

    def ask_first(self, rows: Ints) -> None:
        for run in rows:
            status = self.board.status[run]
            size = self.capacity(int(status["dim"]), int(status["budget"]))
            self.population.census[run] = size, size, 0, round_half_up(self.archive_rate * size), 0
        _ask_members(self.board, self.population, rows)

    def tell_first(self, rows: Ints) -> None:
        _adopt_members(self.board, self.population, rows)

    def tell(self, rows: Ints) -> None:
        _select(self.board, self.population, rows)
