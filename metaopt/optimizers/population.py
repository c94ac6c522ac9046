"""A population with its archive of replaced parents: start, selection, sorting and shrinking."""

import math
from typing import Any, NamedTuple

import numpy as np

from metaopt.kernels.arrays import (
    LANES,
    Floats,
    Ints,
    Record,
    Records,
    aligned_zeros,
    padded,
    record_type,
)
from metaopt.kernels.chain import Calls, in_kernels
from metaopt.kernels.compile import helper, inline, kernel
from metaopt.kernels.lanes import any_lane, load
from metaopt.kernels.ranking import sort_indices
from metaopt.kernels.streams import below
from metaopt.optimizers.base import (
    Board,
    Optimizer,
    copy_point,
    progress,
    squared_distance,
)
from metaopt.optimizers.constraint_handling import EpsilonLevel

# What a trial does to a parent of the same value.
TIE_LOSES, TIE_REPLACES, TIE_ARCHIVES = range(3)
# What makes room in a full archive: a random entry; a random one of the entries and the
# generation's newcomers (the MATLAB programs); a random entry no better than the newcomer.
EVICT_ANY, EVICT_FROM_BATCH, EVICT_WORSE = range(3)

_LARGEST_GAIN = 1e290  # stands for an infinite one, and leaves room to add many
_CENSUS = record_type(
    size=np.int64,
    first_size=np.int64,
    archived=np.int64,
    archive_limit=np.int64,
    successes=np.int64,  # in the last generation
    # How it shrinks: along t, the share of the budget used, or if nonlinear along t^(1 − t).
    final_size=np.int64,
    nonlinear=np.bool_,
    archive_rate=np.float64,  # archive places per member
)


class Population(NamedTuple):
    census: Records
    members: Floats  # the archive follows them, from `archive_start`
    values: Floats
    order: Ints  # indices of the members, best first, as of the last `sort_members`
    gains: Floats  # what each member gained in the last generation; 0 without a success
    controls: Floats  # each member's own F and CR, for optimizers that let it carry them


def new_population(runs: int, capacity: int, archive_capacity: int, max_dim: int) -> Population:
    length = padded(capacity) + padded(archive_capacity)
    return Population(
        census=np.zeros(runs, _CENSUS),
        members=aligned_zeros(runs, length, padded(max_dim)),
        values=aligned_zeros(runs, length),
        order=np.zeros((runs, padded(capacity)), np.int64),
        gains=aligned_zeros(runs, padded(capacity)),
        controls=np.zeros((runs, capacity, 2)),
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


@helper
def ensure_sorted(population: Population, run: int) -> None:
    """Sort, if another optimizer that shares the population has left `order` out of date."""
    values, order = population.values[run], population.order[run]
    for rank in range(1, population.census[run].size):
        if values[order[rank - 1]] > values[order[rank]]:
            sort_members(population, run)
            return


@inline
def place(population: Population, run: int, index: int, x: Floats, value: float, dim: int) -> None:
    copy_point(x, population.members[run, index], dim)
    population.values[run, index] = value


@inline
def copy_entry(population: Population, run: int, source: int, target: int, dim: int) -> None:
    """Copy a point and its value, within the members and the archive."""
    x, value = population.members[run, source], population.values[run, source]
    place(population, run, target, x, value, dim)


@inline
def copy_member(population: Population, run: int, source: int, target: int, dim: int) -> None:
    copy_entry(population, run, source, target, dim)
    population.controls[run, target, 0] = population.controls[run, source, 0]
    population.controls[run, target, 1] = population.controls[run, source, 1]


@inline
def gain_over(old: float, new: float) -> float:
    """How much lower `new` is: never negative, infinite or NaN."""
    return min(old - new, _LARGEST_GAIN) if new < old else 0.0


@inline
def relative_gain(population: Population, run: int, index: int) -> float:
    """A member's last gain ÷ its parent's value, as long as values are not negative.

    Dividing by the larger magnitude of parent and child keeps it in [0, 2] for any values.
    """
    gain, value = population.gains[run, index], population.values[run, index]
    return gain / max(abs(value + gain), abs(value)) if gain > 0.0 else 0.0


@helper
def _is_archived(population: Population, run: int, index: int, dim: int) -> bool:
    x, values = population.members[run], population.values[run]
    stop = archive_start(population) + population.census[run].archived
    for start in range(archive_start(population), stop, LANES):
        if any_lane(load(values, start) == values[index]):
            for entry in range(start, min(start + LANES, stop)):
                if squared_distance(x[entry], x[index], dim) == 0.0:
                    return True
    return False


@inline
def _archive_place(
    stream: Record, population: Population, run: int, value: float, eviction: int, candidates: int
) -> int:
    """Where a newcomer goes, counted from the archive's start. Past its end means nowhere."""
    census = population.census[run]
    if census.archived < census.archive_limit:
        census.archived += 1
        return census.archived - 1
    if eviction == EVICT_FROM_BATCH:
        return below(stream, candidates)  # reservoir sampling leaves a uniform subset
    entry = below(stream, census.archived)
    if eviction == EVICT_WORSE:
        for _ in range(census.archived):
            if population.values[run, archive_start(population) + entry] >= value:
                break
            entry = below(stream, census.archived)
    return entry


@inline
def select_by(board: Board, population: Population, run: int, ties: int, eviction: int) -> None:
    """Set trial i against member i, and archive the beaten. Only a gain is a success."""
    stream, census, dim = board.streams[run], population.census[run], board.status[run].dim
    values, gains = population.values[run], population.gains[run]
    census.successes = 0
    candidates = census.archived
    for i in range(census.size):
        gains[i] = 0.0
        trial_value = board.values[run, i]
        won = trial_value < values[i]
        if trial_value > values[i] or (ties == TIE_LOSES and not won):
            continue
        gains[i] = gain_over(values[i], trial_value)
        census.successes += won
        archives = census.archive_limit > 0 and (won or ties == TIE_ARCHIVES)
        if archives and not (
            eviction == EVICT_FROM_BATCH and _is_archived(population, run, i, dim)
        ):
            candidates += 1
            entry = _archive_place(stream, population, run, values[i], eviction, candidates)
            if entry < census.archived:
                copy_entry(population, run, i, archive_start(population) + entry, dim)
        place(population, run, i, board.points[run, i], trial_value, dim)


@helper
def select(board: Board, population: Population, run: int) -> None:
    """SHADE's selection: each trial replaces its parent unless it is worse."""
    select_by(board, population, run, TIE_REPLACES, EVICT_ANY)


@helper
def shrink(population: Population, run: int, size: int, archive_limit: int, dim: int) -> None:
    """Drop the worst members of a sorted population, and the archive's tail. Keeps the order."""
    census, order = population.census[run], population.order[run]
    while census.size > size:
        census.size -= 1
        last, vacant = census.size, order[census.size]
        copy_member(population, run, last, vacant, dim)
        for rank in range(census.size):
            if order[rank] == last:
                order[rank] = vacant
    census.archive_limit = archive_limit
    census.archived = min(census.archived, archive_limit)


@helper
def sort_and_reduce(board: Board, population: Population, run: int, eviction: int) -> None:
    """End a generation: sort the members, and drop those that the schedule has no room for."""
    census, dim, t = population.census[run], board.status[run].dim, progress(board, run)
    sort_members(population, run)
    share = t ** (1.0 - t) if census.nonlinear else t
    size = round_half_up(census.first_size - (census.first_size - census.final_size) * share)
    if size >= census.size:
        return
    archive_limit = int(census.archive_rate * size)
    if eviction == EVICT_FROM_BATCH:
        archive_limit = round_half_up(census.archive_rate * size)
        first = archive_start(population)
        for archived in range(census.archived, archive_limit, -1):
            dropped = first + below(board.streams[run], archived)
            copy_entry(population, run, first + archived - 1, dropped, dim)
    shrink(population, run, size, archive_limit, dim)


@kernel
def _reset_census(censuses: Records, rows: Ints) -> None:
    for run in rows:
        census = censuses[run]
        census.first_size, census.archived, census.successes = census.size, 0, 0
        census.archive_limit = round_half_up(census.archive_rate * census.size)


@kernel
def _adopt_members(board: Board, population: Population, rows: Ints) -> None:
    for run in rows:
        dim = board.status[run].dim
        for i in range(population.census[run].size):
            place(population, run, i, board.points[run, i], board.values[run, i], dim)
        sort_members(population, run)


@kernel
def _select(board: Board, population: Population, rows: Ints) -> None:
    for run in rows:
        select(board, population, run)


class PopulationOptimizer(Optimizer):
    """Starts from uniform members; by default a trial replaces a parent no better."""

    redraws = True
    archive_rate = 0.0  # archive places per member
    trials_per_member = 1  # in a generation; with more, it needs a selection of its own

    @classmethod
    def population_size(cls, dim: int, budget: int, params: Any) -> int:
        """At the start. Must not fall as `dim` grows."""
        return params.population

    @classmethod
    def capacity(cls, dim: int, budget: int, params: Any) -> int:
        return cls.trials_per_member * cls.population_size(dim, budget, params)

    def __init__(self, board: Board, max_dim: int, budget: int, params: Any) -> None:
        super().__init__(board, max_dim, budget, params)
        size = self.population_size(max_dim, budget, params)
        archive_size = math.ceil(self.archive_rate * size)
        self.population = new_population(len(board.status), size, archive_size, max_dim)
        self.population.census["archive_rate"] = self.archive_rate

    def _constraint_handler(self) -> Optimizer:
        populations = (each for each in vars(self).values() if isinstance(each, Population))
        return EpsilonLevel(self, [each.values for each in populations])

    def begin(self, rows: Ints) -> None:
        """Size the population of new runs, and forget earlier ones."""
        for run in rows:
            dim, budget = (int(self.board.status[key][run]) for key in ("dim", "budget"))
            self.population.census["size"][run] = self.population_size(dim, budget, self.params)
        self.population.gains[rows] = 0.0
        _reset_census(self.population.census, rows)

    def ask_first(self, rows: Ints) -> None:
        self.begin(rows)
        self._ask_uniform(rows, self.population.census["size"][rows])

    def tell_first(self, rows: Ints) -> None:
        self._run(_adopt_members, rows, self.population)

    @in_kernels
    def tell(self) -> Calls:
        yield _select, self.board, self.population
