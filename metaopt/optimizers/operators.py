"""Differential evolution's operators on one trial: donors, mutation, crossover and repair.

They write the trial in place, and are called from an algorithm's kernels. `ask_pbest_trial` is the
whole trial of JADE and its descendants. For crowding, `nearest_column` finds a trial's rival.
"""

import math

from metaopt.kernels.arrays import LANES, Floats, Ints, Record
from metaopt.kernels.compile import inline
from metaopt.kernels.lanes import (
    Lanes,
    Mask,
    absolute,
    any_lane,
    floor,
    fma,
    lane,
    lane_numbers,
    lane_sum,
    load,
    splat,
    store,
    where,
)
from metaopt.kernels.streams import below, uniform, uniform_lanes
from metaopt.optimizers.base import Board
from metaopt.optimizers.population import Population, archive_start, round_half_up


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
def best_count(share: float, size: int) -> int:
    """How many count as the best `share` of `size`."""
    return max(2, round_half_up(share * size))


@inline
def draw_best(stream: Record, order: Ints, count: int, taken: int = -1) -> int:
    """One of the best `count` members, other than `taken`."""
    while True:
        index = order[below(stream, count)]
        if index != taken:
            return index


@inline
def draw_by_rank(stream: Record, order: Ints, size: int, pressure: float, *taken: int) -> int:
    """A member that is none of `taken`, with weight exp(−pressure · rank / size)."""
    while True:
        # The inverse of a truncated exponential's distribution function.
        quantile = -math.log(1.0 - uniform(stream) * (1.0 - math.exp(-pressure))) / pressure
        index = order[min(int(quantile * size), size - 1)]
        if index not in taken:
            return index


@inline
def add_difference(trial: Floats, base: Floats, f: float, a: Floats, b: Floats, dim: int) -> None:
    """trial = base + f·(a − b). Every mutation is a chain of these."""
    for start in range(0, dim, LANES):
        store(trial, start, load(base, start) + f * (load(a, start) - load(b, start)))


@inline
def scale(trial: Floats, factor: float, dim: int) -> None:
    for start in range(0, dim, LANES):
        store(trial, start, factor * load(trial, start))


@inline
def binomial_mask(stream: Record, cr: float, certain: int) -> Mask:
    """Each lane with probability `cr`, and lane `certain` if there is one of that number."""
    return (uniform_lanes(stream) < cr) | (lane_numbers() == certain)


@inline
def cross_binomial(stream: Record, trial: Floats, parent: Floats, cr: float, dim: int) -> float:
    """Keep each of the trial's coordinates with probability `cr`, and one of them for certain.

    Returns the share that it kept.
    """
    certain = below(stream, dim)
    kept = splat(0.0)
    for start in range(0, dim, LANES):
        keep = binomial_mask(stream, cr, certain - start)
        store(trial, start, where(keep, load(trial, start), load(parent, start)))
        kept += where(keep & (lane_numbers() < dim - start), 1.0, 0.0)
    return lane_sum(kept) / dim


@inline
def segment_mask(first: int, length: int, dim: int) -> Mask:
    """`length` lanes from lane `first` on, which may lie in another vector."""
    distance = lane_numbers() - first
    return where(distance < 0.0, distance + dim, distance) < length


@inline
def keep_segment(trial: Floats, parent: Floats, first: int, length: int, dim: int) -> None:
    """Keep `length` of the trial's coordinates from `first` on, wrapping past the last."""
    for start in range(0, dim, LANES):
        keep = segment_mask(first - start, length, dim)
        store(trial, start, where(keep, load(trial, start), load(parent, start)))


@inline
def segment_length(stream: Record, cr: float, longest: int) -> int:
    """One coordinate, then each further one with probability `cr`."""
    length = 1
    while length < longest and uniform(stream) < cr:
        length += 1
    return length


@inline
def cross_exponential(stream: Record, trial: Floats, parent: Floats, cr: float, dim: int) -> None:
    keep_segment(trial, parent, below(stream, dim), segment_length(stream, cr, dim), dim)


@inline
def midpoint_if_outside(x: Lanes, parent: Lanes) -> Lanes:
    """Move a coordinate that left the box halfway between its parent's and the bound."""
    half = 0.5 * parent
    return where(x > 1.0, half + 0.5, where(x < -1.0, half - 0.5, x))


@inline
def repair_midpoint(trial: Floats, parent: Floats, dim: int) -> None:
    for start in range(0, dim, LANES):
        store(trial, start, midpoint_if_outside(load(trial, start), load(parent, start)))


@inline
def clipped(x: Lanes) -> Lanes:
    return where(x > 1.0, 1.0, where(x < -1.0, -1.0, x))


@inline
def repair_clip(trial: Floats, dim: int) -> None:
    for start in range(0, dim, LANES):
        store(trial, start, clipped(load(trial, start)))


@inline
def repair_redraw(stream: Record, trial: Floats, dim: int) -> None:
    """Draw a coordinate that left the box anew."""
    for start in range(0, dim, LANES):
        x = load(trial, start)
        outside = absolute(x) > 1.0
        if any_lane(outside):
            store(trial, start, where(outside, 2.0 * uniform_lanes(stream) - 1.0, x))


@inline
def repair_wrap(trial: Floats, dim: int) -> None:
    """Bring a coordinate that left the box back in from the other side."""
    for start in range(0, dim, LANES):
        x = load(trial, start)
        store(trial, start, where(absolute(x) > 1.0, x - 2.0 * floor(0.5 * x + 0.5), x))


@inline
def is_inside(trial: Floats, dim: int) -> bool:
    outside = False
    for start in range(0, dim, LANES):
        outside |= any_lane(absolute(load(trial, start)) > 1.0)
    return not outside


@inline
def _pbest_mutant(
    x: Floats, i: int, pbest: int, r1: int, r2: int, pull: float, f: float, start: int
) -> Lanes:
    """x_i + pull·(x_pbest − x_i) + f·(x_r1 − x_r2)."""
    pulled = fma(load(x[pbest], start) - load(x[i], start), pull, load(x[i], start))
    return fma(load(x[r1], start) - load(x[r2], start), f, pulled)


@inline
def mutate_to_pbest(
    trial: Floats, x: Floats, i: int, pbest: int, r1: int, r2: int, pull: float, f: float, dim: int
) -> None:
    for start in range(0, dim, LANES):
        store(trial, start, _pbest_mutant(x, i, pbest, r1, r2, pull, f, start))


@inline
def ask_pbest_trial(
    board: Board,
    population: Population,
    run: int,
    i: int,
    pbest: int,
    pull: float,
    f: float,
    cr: float,
) -> None:
    """JADE's trial for member i: current-to-pbest/1/bin with an archive and midpoint repair."""
    stream, dim = board.streams[run], board.status[run].dim
    x, trial = population.members[run], board.points[run, i]
    r1 = draw_other(stream, population.census[run].size, i)
    r2 = draw_with_archive(stream, population, run, i, r1)
    certain = below(stream, dim)
    for start in range(0, dim, LANES):
        mutant, parent = _pbest_mutant(x, i, pbest, r1, r2, pull, f, start), load(x[i], start)
        keep = binomial_mask(stream, cr, certain - start)
        store(trial, start, where(keep, midpoint_if_outside(mutant, parent), parent))


@inline
def set_column(columns: Floats, index: int, point: Floats, dim: int) -> None:
    """For crowding, members are mirrored as columns, so that a vector measures eight of them."""
    for coordinate in range(dim):
        columns[coordinate, index] = point[coordinate]


@inline
def _lowest(x: Lanes) -> float:
    lowest = lane(x, 0)
    for index in range(1, LANES):
        lowest = min(lowest, lane(x, index))
    return lowest


@inline
def nearest_column(columns: Floats, handicaps: Floats, count: int, point: Floats, dim: int) -> int:
    """The first of `count` columns with the least squared distance plus handicap."""
    least, nearest = splat(math.inf), splat(0.0)
    for start in range(0, count, LANES):
        indices = lane_numbers() + start
        distances = where(indices < count, load(handicaps, start), math.inf)
        for coordinate in range(dim):
            difference = load(columns[coordinate], start) - point[coordinate]
            distances += difference * difference
        closer = distances < least
        least, nearest = where(closer, distances, least), where(closer, indices, nearest)
    return int(_lowest(where(least == _lowest(least), nearest, math.inf)))
