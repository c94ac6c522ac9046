"""Two ways to let an optimizer use infeasible points, each a wrapper that rewrites its values.

Without one, an optimizer follows `feasibility_rank`. That stalls on a boundary, which it can only
approach from one side. The best point so far is always chosen by that rank.
"""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from metaopt.kernels.arrays import Floats, Ints, Records, record_type
from metaopt.kernels.chain import Calls, calls_of, in_kernels, is_in_kernels
from metaopt.kernels.compile import helper, inline, kernel
from metaopt.optimizers.base import (
    INFEASIBLE,
    OBJECTIVE,
    VIOLATION,
    Board,
    Optimizer,
    feasibility_rank,
    progress,
)


class _Handler(Optimizer):
    def __init__(self, inner: Optimizer) -> None:
        self.inner, self.board = inner, inner.board
        self.redraws, self.estimates = inner.redraws, inner.estimates
        if not (is_in_kernels(inner.ask) and is_in_kernels(inner.tell)):  # as a user's may not be
            vars(self).update(ask=inner.ask, tell=self._tell_in_python)

    @classmethod
    def capacity(cls, dim: int, budget: int, params: Any) -> int:
        return 0  # it asks for nothing of its own

    def ask_first(self, rows: Ints) -> None:
        self.inner.ask_first(rows)

    @in_kernels
    def ask(self) -> Calls:
        yield from calls_of(self.inner.ask)

    @in_kernels
    def tell(self) -> Calls:
        yield from self._rewriting()
        yield from calls_of(self.inner.tell)

    def _tell_in_python(self, rows: Ints) -> None:
        for call in self._rewriting():
            self._call(*call, np.ascontiguousarray(rows, np.int64))
        self.inner.tell(rows)

    @abstractmethod
    def _rewriting(self) -> Calls: ...


_FIRST_RANK, _END, _POWER = 0.2, 0.5, 5  # of ε's schedule
# A value carries its point's violation in its last ten bits, in quarters of a power of two. So it
# can be ranked anew as ε falls, wherever the optimizer has copied it to.
_CODE, _CODE_OF_ONE = 1023, 600


class EpsilonLevel(_Handler):
    """A point counts as feasible while its violation is at most ε (Takahama and Sakai, 2006).

    ε starts at the violation that a fifth of the first points stay within, and falls to 0 by half
    of the budget. `stored` are the arrays in which the optimizer keeps values, a row for each run.
    """

    def __init__(self, inner: Optimizer, stored: Sequence[Floats]) -> None:
        super().__init__(inner)
        self._stored = [(values, values.view(np.int64)) for values in stored]
        self._bits = self.board.values.view(np.int64)
        self._levels = np.zeros((len(self.board.status), 2))  # the first ε, and the latest

    def tell_first(self, rows: Ints) -> None:
        board = self.board
        self._levels[rows] = 0.0
        for run in rows[board.status["constraints"][rows] > 0]:
            violations = np.sort(board.outputs[run, : board.asked[run], VIOLATION])
            self._levels[run] = np.nan_to_num(violations[int(_FIRST_RANK * len(violations))])
        self._run(_relax, rows, self._bits, self._levels)
        self.inner.tell_first(rows)

    def _rewriting(self) -> Calls:
        for values, bits in self._stored:
            yield _tighten, self.board, values, bits, self._levels
        yield _relax, self.board, self._bits, self._levels


@inline
def _epsilon(board: Board, levels: Floats, run: int) -> float:
    return levels[run, 0] * max(1.0 - progress(board, run) / _END, 0.0) ** _POWER


@kernel
def _relax(board: Board, bits: Ints, levels: Floats, rows: Ints) -> None:
    for run in rows:
        epsilon = levels[run, 1] = _epsilon(board, levels, run)
        for k in range(board.asked[run] if epsilon > 0.0 else 0):
            value, violation = board.outputs[run, k, OBJECTIVE], board.outputs[run, k, VIOLATION]
            if violation <= epsilon and abs(value) < math.inf:
                board.values[run, k], code = feasibility_rank(value, 0.0), 0
                if violation > 0.0:
                    code = min(max(math.ceil(4 * math.log2(violation)) + _CODE_OF_ONE, 1), _CODE)
                bits[run, k] = bits[run, k] & ~_CODE | code


@kernel
def _tighten(board: Board, values: Floats, bits: Ints, levels: Floats, rows: Ints) -> None:
    for run in rows:
        epsilon = _epsilon(board, levels, run)
        highest = 4 * math.log2(epsilon) + _CODE_OF_ONE + 1 if epsilon > 0.0 else 0.0
        for k in range(values.shape[1] if levels[run, 1] > 0.0 else 0):
            code = bits[run, k] & _CODE
            if code > max(highest, 0.0) and values[run, k] < INFEASIBLE:
                values[run, k] = feasibility_rank(0.0, 2.0 ** ((code - _CODE_OF_ONE) / 4))


_MULTIPLIER, _PENALTY, _LAST = range(3)  # γ, ω, and g at the last generation's best point
_COURSE = record_type(born=np.int64, value=np.float64, smallest_sigma=np.float64)


class _Lagrangians(NamedTuple):
    courses: Records
    factors: Floats


class AugmentedLagrangian(_Handler):
    """CMA-ES ranks by H = f + Σ(γₖuₖ + ωₖuₖ²/2), with u = max(g, −γ/ω), and γ and ω adapt.

    Atamna, Auger and Hansen, FOGA 2017, with the constants of Dufossé and Hansen, GECCO 2021.
    `searches` is the array of that name in the optimizer's state.
    """

    def __init__(self, inner: Optimizer, searches: Records) -> None:
        super().__init__(inner)
        runs, _, width = self.board.outputs.shape
        self._searches = searches
        self._state = _Lagrangians(np.zeros(runs, _COURSE), np.zeros((runs, 3, width)))

    def tell_first(self, rows: Ints) -> None:
        self._state.courses["born"][rows] = -1
        self.inner.tell_first(rows)

    def _rewriting(self) -> Calls:
        yield _augment, self.board, self._state, self._searches


@helper
def _scatter(outputs: Floats, count: int, column: int) -> float:
    """The mean distance between successive finite entries."""
    total, pairs = 0.0, 0
    for k in range(1, count):
        distance = abs(outputs[k, column] - outputs[k - 1, column])
        if distance < math.inf:
            total, pairs = total + distance, pairs + 1
    return total / max(pairs, 1)


@helper
def _switch_on(outputs: Floats, count: int, constraints: int, factors: Floats, dim: int) -> None:
    """A constraint is off until over a tenth of a generation violates it."""
    for j in range(constraints):
        violators = 0
        for k in range(count if factors[_PENALTY, j] == 0.0 else 0):
            violators += outputs[k, j] > 0.0
        if violators > 0.1 * count:
            of_value, of_constraint = (
                _scatter(outputs, count, OBJECTIVE),
                _scatter(outputs, count, j),
            )
            if of_constraint > 0.0:
                factors[_MULTIPLIER, j] = (of_value or 1.0) / (dim * of_constraint)
                factors[_PENALTY, j] = 2 * factors[_MULTIPLIER, j] / of_constraint


@helper
def _lagrangian(outputs: Floats, constraints: int, factors: Floats) -> float:
    total = outputs[OBJECTIVE]
    for j in range(constraints):
        penalty = factors[_PENALTY, j]
        if penalty > 0.0:
            u = max(outputs[j], -factors[_MULTIPLIER, j] / penalty)
            total += u * (factors[_MULTIPLIER, j] + 0.5 * penalty * u)
    return total if total < math.inf and outputs[VIOLATION] < math.inf else math.inf


@helper
def _adapt(best: Floats, constraints: int, factors: Floats, change: float, dim: int) -> None:
    chi = 2.0 ** (1 / math.sqrt(dim))
    for j in range(constraints):
        g, last, penalty = best[j], factors[_LAST, j], factors[_PENALTY, j]
        factors[_LAST, j] = g
        factors[_MULTIPLIER, j] = max(0.0, factors[_MULTIPLIER, j] + penalty * g / 5)
        if penalty * g >= -factors[_MULTIPLIER, j]:
            is_weak = penalty * g * g < 10 * change / dim or 5 * abs(g - last) < abs(last)
            factors[_PENALTY, j] = min(penalty * (chi**0.25 if is_weak else 1 / chi), 1e200)


@kernel
def _augment(board: Board, state: _Lagrangians, searches: Records, rows: Ints) -> None:
    for run in rows:
        constraints, dim = board.status[run].constraints, board.status[run].dim
        search, course, factors = searches[run], state.courses[run], state.factors[run]
        if constraints == 0 or search.explores:
            continue
        if course.born != search.born:
            course.born, course.value, course.smallest_sigma = search.born, math.nan, math.inf
            for j in range(constraints):
                factors[_MULTIPLIER, j] = factors[_PENALTY, j] = factors[_LAST, j] = 0.0
        outputs, values, best = board.outputs[run], board.values[run], 0
        _switch_on(outputs, board.asked[run], constraints, factors, dim)
        for k in range(board.asked[run]):
            values[k] = _lagrangian(outputs[k], constraints, factors)
            best = k if values[k] < values[best] else best
        if abs(values[best]) < math.inf:
            _adapt(outputs[best], constraints, factors, abs(values[best] - course.value), dim)
            course.value = _lagrangian(outputs[best], constraints, factors)
        if search.sigma < course.smallest_sigma:  # H may rise while the search converges
            course.smallest_sigma, search.last_advance = search.sigma, search.generation
