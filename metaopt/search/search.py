"""One run of a method in a user's box, and its result so far.

`minimize` and `AskTell` both go through `Search.run`, and so through the engine's own loop. To the
engine, the search is a problem whose evaluator hands each batch to a function of the caller's.
"""

import contextlib
import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from metaopt.inputs.errors import InputError, whole_number
from metaopt.inputs.limits import checked_budget, require_memory
from metaopt.kernels.arrays import Floats, Ints
from metaopt.objectives.box import Box, checked_bounds, real_array
from metaopt.objectives.problem import Evaluator, Problem, Suite
from metaopt.solvers.method import Method, Run

Seed = int | np.random.Generator | None
# Gives a batch's values, or None to end the run.
Answer = Callable[["AskedPoints"], Floats | None]

_BYTES_PER_VALUE_KEPT = 16  # in a search's history, and in the result's copy of it
# 99 is SciPy's own number for a stop by the callback.
UNDER_WAY, SUCCESS, TARGET_MISSED, NOTHING_FINITE, ONE_VALUE, STOPPED = -1, 0, 1, 2, 3, 99


@dataclass(frozen=True, eq=False)
class Search:
    """The settings, as `checked_search` returns them."""

    bounds: Floats
    budget: int
    seed: int
    x0: Floats | None
    target: float | None

    @property
    def free_dim(self) -> int:
        return int(np.count_nonzero(self.bounds[:, 0] < self.bounds[:, 1]))

    def check_room(self, method: Method, spends_all: bool = False) -> None:
        """A search that may be stopped need not have room for the history of its whole budget."""
        if dim := self.free_dim:
            state = {f"{method.name} in {dim:,}-D": method.run_bytes(dim, self.budget)}
            history = self.budget * _BYTES_PER_VALUE_KEPT * spends_all
            require_memory(state | {f"the history of {self.budget:,} evaluations": history})

    def check(self, method: Method) -> None:
        self.check_room(method)
        if self.free_dim:
            method.check([self.free_dim], self.budget)

    def run(self, method: Method, answer: Answer) -> None:
        """Until the budget is spent, or `answer` returns None."""
        space, waiting = _FreeCoordinates(self.bounds), [] if self.x0 is None else [self.x0]

        def answer_from_x0(batch: AskedPoints) -> Floats | None:
            if waiting:
                batch.replace(waiting.pop()[None])
            return answer(batch)

        if space.dim == 0:
            answer_from_x0(AskedPoints(space, np.zeros((1, 0))))
            return
        problem = Problem(_AnswerSuite(space, answer_from_x0), 1, 1, space.dim)
        with contextlib.suppress(_Ended):
            method.run([Run(problem, self.seed)], self.budget)


def checked_search(bounds: Any, budget: object, seed: Seed, x0: Any, target: object) -> Search:
    rows = checked_bounds(bounds)
    if x0 is not None:
        x0 = np.atleast_1d(real_array("x0", x0, "a point"))
        if hasattr(bounds, "lb") and len(rows) == 1 and x0.size:  # as in Bounds(-5, 5)
            rows = checked_bounds(np.repeat(rows, len(x0), axis=0))
        _check_start(x0, rows)
    if seed is None or isinstance(seed, np.random.Generator):
        seed = int(np.random.default_rng(seed).integers(2**62))
    if target is not None and not (isinstance(target, numbers.Real) and math.isfinite(target)):
        raise InputError(f"target must be a finite number, not {target!r}")
    goal = None if target is None else float(target)
    return Search(rows, checked_budget(budget), whole_number("seed", seed), x0, goal)


def _check_start(x0: Floats, bounds: Floats) -> None:
    if x0.shape != (len(bounds),):
        raise InputError(f"x0 must have shape ({len(bounds)},) like the bounds, not {x0.shape}")
    for coordinate, (value, (lower, upper)) in enumerate(zip(x0, bounds, strict=True)):
        if not lower <= value <= upper:
            raise InputError(
                f"coordinate {coordinate} of x0 is {value}, outside its bounds ({lower}, {upper})"
            )


class BestSoFar:
    """A search's result, and whether it is over.

    It keeps the very point that was evaluated, which the optimizers' box could only round to.
    """

    def __init__(self, search: Search) -> None:
        self._search = search
        self._limit = search.budget if search.free_dim else 1
        self._goal = -math.inf if search.target is None else search.target
        self._history = np.empty(0)  # has room to grow
        self.count = self.batches = 0
        self.point: Floats | None = None
        self.value = math.nan  # as the objective returned it
        self._best = math.inf  # the same, with +inf for NaN
        self._highest = -math.inf  # of the finite values
        self.is_stopped = False

    @property
    def is_over(self) -> bool:
        return self.count >= self._limit or self._best <= self._goal or self.is_stopped

    def add(self, points: Floats, values: Floats) -> None:
        start, stop = self.count, self.count + len(values)
        if stop > len(self._history):
            self._history = np.concatenate([self._history[:start], np.empty(stop)])
        lowest = self._history[start:stop]
        np.minimum.accumulate(np.fmin(values, self._best), out=lowest)
        if lowest[-1] < self._best or self.point is None:
            first = lowest.argmin()
            self.point, self.value = points[first].copy(), float(values[first])
            self._best = float(lowest[first])
        if self._highest <= self._best:  # once they differ, they always will
            self._highest = values.max(initial=self._highest, where=values < math.inf)
        self.count, self.batches = stop, self.batches + 1

    def result(self, final: bool = True) -> OptimizeResult:
        """Unless it is `final`, the history is a read-only view, which costs nothing to make."""
        history = self._history[: self.count].copy() if final else self._history[: self.count]
        history.flags.writeable = final
        return OptimizeResult(
            x=None if self.point is None else self.point.copy(),
            fun=self.value,
            nfev=self.count,
            nit=self.batches,
            **self.state(),
            history=history,
        )

    def state(self) -> dict[str, object]:
        status, message = self._status()
        return {"success": status == SUCCESS, "status": status, "message": message}

    def _status(self) -> tuple[int, str]:
        if not self.is_over:
            return UNDER_WAY, "The search is under way."
        if self._best == math.inf:
            return NOTHING_FINITE, "The objective returned no finite value, only NaN or +inf."
        if self._best == -math.inf:
            return SUCCESS, "The objective returned -inf, which no value can beat."
        if self._best <= self._goal:
            return SUCCESS, "The target is reached."
        if self.count < self._limit:
            return STOPPED, "The callback stopped the search."
        if self._highest == self._best and self.count > 1:
            return ONE_VALUE, (
                f"The objective returned no finite value but {self._best!r}, "
                "so the search had nothing to follow."
            )
        reason = "The budget is spent" if self._search.free_dim else "The bounds hold one point"
        if self._search.target is None:
            return SUCCESS, f"{reason}."
        return TARGET_MISSED, f"{reason}, and the target is not reached."


class _FreeCoordinates:
    """The method searches only the coordinates whose bounds differ."""

    def __init__(self, bounds: Floats) -> None:
        self._fixed = bounds[:, 0]
        self._free = np.flatnonzero(bounds[:, 0] < bounds[:, 1])
        self.bounds, self.dim = bounds[self._free], len(self._free)
        self._box = Box(self.bounds)

    def from_unit(self, unit_points: Floats) -> Floats:
        if self.dim == len(self._fixed):
            return self._box.from_unit(unit_points)
        points = np.tile(self._fixed, (len(unit_points), 1))
        points[:, self._free] = self._box.from_unit(unit_points)
        return points

    def to_unit(self, points: Floats) -> Floats:
        return self._box.to_unit(points[:, self._free])


class AskedPoints:
    """The points of one generation, in the user's coordinates."""

    def __init__(self, space: _FreeCoordinates, unit_points: Floats) -> None:
        self._space, self._unit_points = space, unit_points
        self.points = space.from_unit(unit_points)

    def replace(self, points: Floats) -> None:
        """Put these in place of the first points, on the method's board as well."""
        changed = np.flatnonzero((points != self.points[: len(points)]).any(axis=1))
        self._unit_points[changed] = self._space.to_unit(points[changed])
        self.points[: len(points)] = points

    def without_first(self) -> "AskedPoints":
        return AskedPoints(self._space, self._unit_points[1:])


class _Ended(BaseException):
    """Unwinds a run. Not an `Exception`, so that no handler in a user's part can catch it."""


class _AnswerEvaluator(Evaluator):
    def __init__(self, slots: int, max_dim: int) -> None:
        """There is only ever one slot."""

    def load(self, slot: int, problem: Problem) -> float:
        assert isinstance(problem.suite, _AnswerSuite)
        self._suite = problem.suite
        return math.nan

    def evaluate(
        self, slots: Ints, points: Floats, counts: Ints, values: Floats, unit_box: bool
    ) -> None:
        suite, count = self._suite, counts[0]
        batch = AskedPoints(suite.space, points[0, :count, : suite.space.dim])
        if (answered := suite.answer(batch)) is None:
            raise _Ended
        values[0, :count] = answered


class _AnswerSuite(Suite):
    name, functions, evaluator, has_instances = "function", (1,), _AnswerEvaluator, False

    def __init__(self, space: _FreeCoordinates, answer: Answer) -> None:
        self.space, self.answer = space, answer

    def check(self, function: int, instance: int, dim: int) -> None:
        """Its one problem is made below, and nowhere else."""

    def bounds(self, function: int) -> Floats:
        return self.space.bounds.copy()
