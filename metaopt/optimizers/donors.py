"""Choosing the members that a mutation draws on, and the current-to-pbest/1 trial."""

import math

from metaopt.kernels.arrays import Floats, Ints, Record
from metaopt.kernels.compile import inline
from metaopt.kernels.streams import below, uniform
from metaopt.optimizers.base import Board
from metaopt.optimizers.population import Population, draw_other, draw_with_archive, round_half_up
from metaopt.optimizers.variation import add_difference, cross_binomial, repair_midpoint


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
def mutate_to_pbest(
    trial: Floats, x: Floats, i: int, pbest: int, r1: int, r2: int, pull: float, f: float, dim: int
) -> None:
    """trial = x_i + pull·(x_pbest − x_i) + f·(x_r1 − x_r2)."""
    add_difference(trial, x[i], pull, x[pbest], x[i], dim)
    add_difference(trial, trial, f, x[r1], x[r2], dim)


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
    mutate_to_pbest(trial, x, i, pbest, r1, r2, pull, f, dim)
    cross_binomial(stream, trial, x[i], cr, dim)
    repair_midpoint(trial, x[i], dim)
