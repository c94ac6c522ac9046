"""jDE21 (Brest, Sepesy Maučec and Bošković, CEC 2021), with the mechanics of Brest's j2020 code.

Two populations take turns: the small one is the first `_SMALL` members, and the big one the rest.
A trial replaces its rival at once, so trials are asked for together only until one would read a
member that an earlier one may replace. The result is that of asking for them one by one.

The settings are those that three ports declare, and are not verified against the paper. The least
certain rules are these, with what others report in brackets:
- halving keeps the better of two members (drops the first half);
- bound repair wraps around (reflects);
- a population has collapsed within a relative 1e-14 of the best (an absolute 1e-12 or 1e-16);
- age counts the big population's trials (both populations');
- a big trial's first donor may be the small population's first member (only a big one).

In a pool it follows the pool's size instead of halving, evaluates restarted members at once, and
before a restart saves a best point that another optimizer left in the big population.
"""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from metaopt.inputs.settings import setting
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
from metaopt.kernels.streams import below, uniform
from metaopt.optimizers import parameters
from metaopt.optimizers.adaptive import AdaptiveDE, AdaptiveParams
from metaopt.optimizers.base import Board, copy_point, draw_point, progress
from metaopt.optimizers.operators import (
    add_difference,
    cross_binomial,
    draw_other,
    nearest_column,
    repair_wrap,
    set_column,
)
from metaopt.optimizers.population import (
    EVICT_ANY,
    Population,
    copy_entry,
    copy_member,
    place,
    sort_and_reduce,
)

_SMALL = 10
_SAME_VALUE = 1e-14  # of the best value; Brest's absolute 1e-12 would depend on the units
# For each point on the board: the member that it may replace, and what it would pass on.
_PENDING = record_type(rival=np.int64, f=float, cr=float)
Donors = tuple[int, int, int]


@dataclass(frozen=True)
class JDE21Params(AdaptiveParams):
    population: int = parameters.population(170, low=2 * _SMALL)
    tau: float = setting(0.1, "the odds that a trial draws a new F, and a new CR", high=1)
    max_age: float = setting(0.1, "the share of the budget without gain before a restart", high=1)
    initial_f: float = setting(0.5, "each member's F at the start", high=1)
    initial_cr: float = setting(0.9, "each member's CR at the start", high=1)


class Workspace(NamedTuple):
    columns: Floats  # mirrors the big population in its turn
    claims: Floats  # while asking: ∞ for members that a trial may replace, else 0
    pending: Records


@inline
def _best_member(population: Population, run: int) -> int:
    """Of equals, it is the first, so one in the small population if there is one."""
    return int(np.argmin(population.values[run, : population.census[run].size]))


@inline
def _trials_left(population: Population, run: int, cycle: Record) -> int:
    """In this turn: the big population is swept once, and the small one for as many trials."""
    big = population.census[run].size - _SMALL
    length = big if cycle.in_big else max(big // _SMALL, 1) * _SMALL
    return length - cycle.trials if cycle.trials >= 0 else 0


@helper
def _collapsed(population: Population, run: int, first: int, stop: int, best: float) -> bool:
    close = 0
    for i in range(first, stop):
        close += population.values[run, i] <= best + _SAME_VALUE * abs(best)
    return close > max(2, 0.25 * (stop - first))


@helper
def _restart(board: Board, population: Population, run: int, cycle: Record, spared: int) -> None:
    """Draw the population whose turn it is anew."""
    first, stop = (_SMALL, population.census[run].size) if cycle.in_big else (0, _SMALL)
    for i in range(first, stop):
        if i != spared:
            draw_point(board.streams[run], population.members[run, i], board.status[run].dim)
            population.values[run, i] = math.inf
            population.controls[run, i, 0] = cycle.initial_f
            population.controls[run, i, 1] = cycle.initial_cr


@helper
def _halve_big(board: Board, population: Population, run: int) -> None:
    """At each quarter of the budget, keep the better of two members half a population apart."""
    census, values = population.census[run], population.values[run]
    due = math.ceil((census.first_size - _SMALL) / (1 << int(4 * progress(board, run))))
    while census.size - _SMALL > max(due, 4):  # a trial needs three big members
        kept = (census.size - _SMALL + 1) // 2
        for i in range(_SMALL, census.size - kept):
            if values[i + kept] < values[i]:
                copy_member(population, run, i + kept, i, board.status[run].dim)
        census.size = _SMALL + kept


@helper
def _change_turn(
    board: Board, population: Population, run: int, cycle: Record, hosted: bool
) -> bool:
    """Hand over to the other population. Returns whether any member was restarted."""
    cycle.in_big, cycle.trials = not cycle.in_big, 0
    if cycle.in_big and hosted:
        sort_and_reduce(board, population, run, EVICT_ANY)
    elif cycle.in_big:
        _halve_big(board, population, run)

    size, leader = population.census[run].size, _best_member(population, run)
    best = population.values[run, leader]
    if best < cycle.best:  # found at the start, or by another optimizer
        cycle.best, cycle.age = best, 0
    if cycle.in_big:
        too_old = cycle.age > cycle.max_age * board.status[run].budget
        restarts = too_old or _collapsed(population, run, _SMALL, size, best)
    else:
        restarts = leader < _SMALL and _collapsed(population, run, 0, _SMALL, best)
    # Before a restart of the big population, only another optimizer can have left the best there.
    if leader >= _SMALL and (restarts or not cycle.in_big):
        copy_entry(population, run, leader, 0, board.status[run].dim)
    if restarts and cycle.in_big:
        _restart(board, population, run, cycle, -1)
        cycle.age = 0
    elif restarts:
        _restart(board, population, run, cycle, leader)
    return restarts


@inline
def _draw_donors(board: Board, population: Population, run: int, i: int, ahead: int) -> Donors:
    """For member i's trial, which `ahead` others precede on the board."""
    stream, status, size = board.streams[run], board.status[run], population.census[run].size
    if i < _SMALL:
        r1 = draw_other(stream, _SMALL, i)
        r2 = draw_other(stream, _SMALL, i, r1)
        return r1, r2, draw_other(stream, _SMALL, i, r1, r2)
    # Counting on past the big population's last member leads into the small one.
    big, target = size - _SMALL, i - _SMALL
    r1 = below(stream, big + 1)
    if r1 == target and ahead == 0 and i == _best_member(population, run):
        r1 = draw_other(stream, big + 1, target)
    reach = big + 1 + min(3 * (status.used + ahead) // status.budget, 2)
    r2 = draw_other(stream, reach, target, r1)
    r3 = draw_other(stream, reach, target, r1, r2)
    return _wrap(r1 + _SMALL, size), _wrap(r2 + _SMALL, size), _wrap(r3 + _SMALL, size)


@inline
def _wrap(index: int, size: int) -> int:
    return index - size if index >= size else index


@inline
def _build_trial(
    board: Board, population: Population, run: int, i: int, donors: Donors, tau: float, k: int
) -> tuple[float, float]:
    """rand/1/bin with the member's F and CR, now and then renewed, as point k. Returns them."""
    stream, dim, x = board.streams[run], board.status[run].dim, population.members[run]
    f, cr = population.controls[run, i, 0], population.controls[run, i, 1]
    if uniform(stream) < tau:
        f = (0.17 if i < _SMALL else 0.1) + 1.1 * uniform(stream)
    if uniform(stream) < tau:
        cr = 0.1 + 0.8 * uniform(stream) if i < _SMALL else 1.1 * uniform(stream)
    trial = board.points[run, k]
    add_difference(trial, x[donors[0]], f, x[donors[1]], x[donors[2]], dim)
    cross_binomial(stream, trial, x[i], cr, dim)
    repair_wrap(trial, dim)
    return f, cr


@inline
def _nearest_big(columns: Floats, claims: Floats, size: int, trial: Floats, dim: int) -> int:
    """The big member nearest the trial, among those that are not claimed."""
    return _SMALL + nearest_column(columns, claims[_SMALL:], size - _SMALL, trial, dim)


@inline
def _nearest_claimed(
    population: Population, run: int, pending: Records, trial: Floats, dim: int
) -> int:
    """The last trial's own claim was the nearest of the rest, and only claimed members move."""
    least, nearest = math.inf, 0
    for claim in pending:
        distance = 0.0
        for i in range(dim):
            difference = population.members[run, claim.rival, i] - trial[i]
            distance += difference * difference
        if distance < least or (distance == least and claim.rival < nearest):
            least, nearest = distance, claim.rival
    return nearest


@inline
def _ask_trials(
    board: Board, population: Population, work: Workspace, run: int, cycle: Record, most: int
) -> int:
    """Each trial claims its parent, or the nearest unclaimed big member.

    Whichever trials succeed, only claimed members can then be replaced.
    """
    stream, dim, size = board.streams[run], board.status[run].dim, population.census[run].size
    columns, claims, pending, k = work.columns[run], work.claims[run], work.pending[run], 0
    while k < most:
        i = _SMALL + cycle.trials + k if cycle.in_big else (cycle.trials + k) % _SMALL
        undrawn = stream.counter
        r1, r2, r3 = _draw_donors(board, population, run, i, k)
        # Whether r1 may be i depends on who is best, which the trials ahead may change.
        if claims[i] + claims[r1] + claims[r2] + claims[r3] > 0.0 or (r1 == i and k > 0):
            stream.counter = undrawn
            break
        trial = board.points[run, k]
        f, cr = _build_trial(board, population, run, i, (r1, r2, r3), cycle.tau, k)
        rival = _nearest_big(columns, claims, size, trial, dim) if cycle.in_big else i
        pending[k].rival, pending[k].f, pending[k].cr = rival, f, cr
        claims[rival] = math.inf
        k += 1
    for ahead in range(k):
        claims[pending[ahead].rival] = 0.0
    return k


@helper
def _ask_restarted(
    board: Board, population: Population, pending: Records, run: int, cycle: Record
) -> int:
    """Other optimizers need true values, so in a pool restarted members are evaluated at once."""
    count = 0
    for i in range(population.census[run].size):
        if population.values[run, i] == math.inf and (i >= _SMALL) == cycle.in_big:
            copy_point(population.members[run, i], board.points[run, count], board.status[run].dim)
            pending[count].rival = i
            pending[count].f, pending[count].cr = cycle.initial_f, cycle.initial_cr
            count += 1
    return count


@kernel
def _ask(
    board: Board,
    population: Population,
    cycles: Records,
    work: Workspace,
    hosted: bool,
    lookahead: int,
    rows: Ints,
) -> None:
    for run in rows:
        cycle, status = cycles[run], board.status[run]
        cycle.valuing = False
        if _trials_left(population, run, cycle) <= 0:
            cycle.valuing = _change_turn(board, population, run, cycle, hosted) and hosted
        if cycle.in_big and (cycle.trials == 0 or cycle.told_at != status.used):
            for i in range(_SMALL, population.census[run].size):
                set_column(work.columns[run], i - _SMALL, population.members[run, i], status.dim)
        if cycle.valuing:
            board.asked[run] = _ask_restarted(board, population, work.pending[run], run, cycle)
        else:
            most = min(lookahead, _trials_left(population, run, cycle))
            board.asked[run] = _ask_trials(board, population, work, run, cycle, most)


@kernel
def _tell(
    board: Board, population: Population, cycles: Records, work: Workspace, rows: Ints
) -> None:
    for run in rows:
        cycle, dim = cycles[run], board.status[run].dim
        crowds = cycle.in_big and not cycle.valuing
        for k in range(board.asked[run]):
            trial, value, pending = board.points[run, k], board.values[run, k], work.pending[run, k]
            rival = pending.rival
            if crowds and k > 0:
                rival = _nearest_claimed(population, run, work.pending[run, : k + 1], trial, dim)
            if value <= population.values[run, rival]:
                place(population, run, rival, trial, value, dim)
                population.controls[run, rival, 0] = pending.f
                population.controls[run, rival, 1] = pending.cr
                if crowds:
                    set_column(work.columns[run], rival - _SMALL, trial, dim)
            cycle.age += crowds
            if value < cycle.best:
                cycle.best, cycle.age = value, 0
        cycle.trials += 0 if cycle.valuing else board.asked[run]
        cycle.told_at = board.status[run].used


@kernel
def _ask_generation(board: Board, population: Population, tau: float, rows: Ints) -> None:
    for run in rows:
        board.asked[run] = population.census[run].size
        for i in range(board.asked[run]):
            donors = _draw_donors(board, population, run, i, 0)
            _build_trial(board, population, run, i, donors, tau, i)


class JDE21(AdaptiveDE):
    Params = JDE21Params
    can_share = True
    first_state: ClassVar = {  # the kernels call it the cycle
        "in_big": False,  # whose turn it is
        "trials": -1,  # so far in this turn; −1 before the first turn
        "age": 0,  # big trials since the best improved or the big population restarted
        "best": math.inf,
        "valuing": False,  # whether the board holds restarted members instead of trials
        "told_at": 0,  # evaluations used at the last tell; if more are, another optimizer has run
    }
    lookahead = 16  # the most trials that it asks for at once

    def allocate(self) -> None:
        runs, size, _ = self.population.controls.shape
        self._work = Workspace(
            columns=aligned_zeros(runs, self.population.members.shape[2], padded(size - _SMALL)),
            claims=np.zeros((runs, size + LANES)),
            pending=np.zeros((runs, size), _PENDING),
        )

    def reset(self, rows: Ints) -> None:
        super().reset(rows)
        self.population.controls[rows] = self.params.initial_f, self.params.initial_cr

    @in_kernels
    def ask(self) -> Calls:
        yield _ask, self.board, self.population, self.state, self._work, self.hosted, self.lookahead

    @in_kernels
    def tell(self) -> Calls:
        yield _tell, self.board, self.population, self.state, self._work

    def ask_generation(self, rows: Ints) -> None:
        _ask_generation(self.board, self.population, self.params.tau, rows)
