"""The cycle of jDE21's two populations: their turns, restarts and shrinking.

The small population is the first `SMALL` members, and the big one is the rest.
"""

import math

import numpy as np

from metaopt.kernels.arrays import Record, record_type
from metaopt.kernels.compile import helper, inline
from metaopt.optimizers.base import Board, draw_point, progress
from metaopt.optimizers.population import EVICT_ANY, Population, copy_entry, copy_member
from metaopt.optimizers.reduction import Reduction, sort_and_reduce

SMALL, BIG = 10, 160
FIRST_CONTROLS = 0.5, 0.9
_SAME_VALUE = 1e-14  # of the best value; Brest's absolute 1e-12 would depend on the units
_MOST_AGE = 0.1  # as a share of the budget

CYCLE = record_type(
    in_big=np.bool_,  # whose turn it is
    trials=np.int64,  # so far in this turn; −1 before the first turn
    age=np.int64,  # big trials since the best improved or the big population restarted
    best=float,
    valuing=np.bool_,  # whether the board holds restarted members instead of trials
    told_at=np.int64,  # evaluations used at the last tell; if more are, another optimizer has run
    claims=(float, (SMALL + BIG,)),  # while asking: ∞ for members that a trial may replace, else 0
    rivals=(np.int64, (SMALL + BIG,)),  # the members that the points on the board may replace
    f=(float, (SMALL + BIG,)),  # and what they would pass on
    cr=(float, (SMALL + BIG,)),
)
FIRST_CYCLE = False, -1, 0, math.inf, False, 0, 0.0, 0, 0.0, 0.0


@inline
def best_member(population: Population, run: int) -> int:
    """Of equals, it is the first, so one in the small population if there is one."""
    return int(np.argmin(population.values[run, : population.census[run].size]))


@inline
def trials_left(population: Population, run: int, cycle: Record) -> int:
    """In this turn: the big population is swept once, and the small one for as many trials."""
    big = population.census[run].size - SMALL
    length = big if cycle.in_big else big // SMALL * SMALL
    return length - cycle.trials if cycle.trials >= 0 else 0


@helper
def _collapsed(population: Population, run: int, first: int, stop: int, best: float) -> bool:
    close = 0
    for i in range(first, stop):
        close += population.values[run, i] <= best + _SAME_VALUE * abs(best)
    return close > max(2, 0.25 * (stop - first))


@helper
def _restart(
    board: Board, population: Population, run: int, first: int, stop: int, spared: int
) -> None:
    for i in range(first, stop):
        if i != spared:
            draw_point(board.streams[run], population.members[run, i], board.status[run].dim)
            population.values[run, i] = math.inf
            population.controls[run, i, 0], population.controls[run, i, 1] = FIRST_CONTROLS


@helper
def _halve_big(board: Board, population: Population, run: int) -> None:
    """At each quarter of the budget, keep the better of two members half a population apart."""
    census, values = population.census[run], population.values[run]
    while census.size - SMALL > BIG >> int(4 * progress(board, run)):
        half = (census.size - SMALL) // 2
        for i in range(SMALL, SMALL + half):
            if values[i + half] < values[i]:
                copy_member(population, run, i + half, i, board.status[run].dim)
        census.size -= half


@helper
def change_turn(
    board: Board,
    population: Population,
    run: int,
    cycle: Record,
    reduction: Reduction,
    hosted: bool,
) -> bool:
    """Hand over to the other population. Returns whether any member was restarted."""
    cycle.in_big, cycle.trials = not cycle.in_big, 0
    if cycle.in_big and hosted:
        sort_and_reduce(board, population, run, reduction, EVICT_ANY)
    elif cycle.in_big:
        _halve_big(board, population, run)

    size, leader = population.census[run].size, best_member(population, run)
    best = population.values[run, leader]
    if best < cycle.best:  # found at the start, or by another optimizer
        cycle.best, cycle.age = best, 0
    if cycle.in_big:
        too_old = cycle.age > _MOST_AGE * board.status[run].budget
        restarts = too_old or _collapsed(population, run, SMALL, size, best)
    else:
        restarts = leader < SMALL and _collapsed(population, run, 0, SMALL, best)
    # Before a restart of the big population, only another optimizer can have left the best there.
    if leader >= SMALL and (restarts or not cycle.in_big):
        copy_entry(population, run, leader, 0, board.status[run].dim)
    if restarts and cycle.in_big:
        _restart(board, population, run, SMALL, size, -1)
        cycle.age = 0
    elif restarts:
        _restart(board, population, run, 0, SMALL, leader)
    return restarts
