"""One run of a method within a search.

It goes through the engine's own loop. To the engine, the search is a problem whose evaluator hands
each generation to a function of the caller's.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from metaopt.engine.engine import Engine
from metaopt.kernels.arrays import Flags, Floats, Ints
from metaopt.objectives.problem import Evaluator, Problem, Suite, Traits
from metaopt.search.search import Evaluations
from metaopt.search.space import Space

_NEAR = 0.2  # as a root mean square over the coordinates of the unit box


class PointJob:
    """Points that are wanted, in the user's coordinates. They may be handed out in parts."""

    def __init__(self, points: Floats, constraints: int, checked: float = math.nan) -> None:
        self.points, self.checked = points, checked
        self.values, self.constraints = np.empty(len(points)), np.empty((len(points), constraints))
        self.sent, self.missing = 0, len(points)


class Generation(PointJob):
    """The points that a method has put on an engine's board."""

    def __init__(self, space: Space, engine: Engine) -> None:
        board, self.engine, self._space = engine.board, engine, space
        self._unit_points = board.points[0, : board.asked[0], : space.dim]
        super().__init__(space.from_unit(self._unit_points), max(board.outputs.shape[2] - 2, 0))

    def replace(self, first: int, points: Floats) -> None:
        """Put these in place of its points from `first` on, on the method's board as well."""
        changed = np.flatnonzero((points != self.points[first : first + len(points)]).any(axis=1))
        self._unit_points[first + changed] = self._space.to_unit(points[changed])
        self.points[first : first + len(points)] = points

    def begin_with(self, known: Evaluations, spare: int = 0, apart: bool = False) -> None:
        """Points that need no evaluation, best first, take all but `spare` places.

        A portfolio learns the scale of values from its few, so it wants them `apart`.
        """
        self.sent = count = min(len(known.values), len(self.points) - spare)
        if apart and len(known.values) > count:
            known = known.take(_apart(self._space.to_unit(known.points), count))
        self.replace(0, known.points[:count])
        self.values[:count], self.constraints[:count] = (
            known.values[:count],
            known.constraints[:count],
        )
        self.missing -= count


def _apart(points: Floats, count: int) -> list[int]:
    """The first points that are not near an earlier pick, and if those run out the last ones."""
    picks, is_left = list[int](), np.ones(len(points), np.bool_)
    while len(picks) < count and is_left.any():
        picks.append(int(is_left.argmax()))
        is_left &= np.mean((points - points[picks[-1]]) ** 2, axis=1) > _NEAR**2
    others = (k for k in reversed(range(len(points))) if k not in picks)
    return [*picks, *others][:count]


Answer = Callable[[Engine], Generation]  # with its values


def posed(space: Space, traits: Traits, answer: Answer) -> Problem:
    return Problem(_AnswerSuite(space, traits, answer), 1, 1, space.dim)


class _AnswerEvaluator(Evaluator):
    def __init__(self, slots: int, max_dim: int) -> None:
        """There is only ever one slot."""

    def attach(self, engine: Any) -> None:
        self._engine = engine

    def load(self, slot: int, problem: Problem) -> float:
        assert isinstance(problem.suite, _AnswerSuite)
        self._answer = problem.suite.answer
        return math.nan

    def evaluate(
        self, slots: Ints, points: Floats, counts: Ints, values: Floats, unit_box: bool
    ) -> None:
        answered = self._answer(self._engine())
        values[0, : counts[0]], self._constraints = answered.values, answered.constraints

    def constrain(
        self, slots: Ints, points: Floats, counts: Ints, outputs: Floats, unit_box: bool
    ) -> None:
        outputs[0, : counts[0], : self._constraints.shape[1]] = self._constraints


class _AnswerSuite(Suite):
    name, functions, evaluator, has_instances = "function", (1,), _AnswerEvaluator, False

    def __init__(self, space: Space, traits: Traits, answer: Answer) -> None:
        self._space, self._traits, self.answer = space, traits, answer

    def check(self, function: int, instance: int, dim: int) -> None:
        """Its one problem is made above, and nowhere else."""

    def bounds(self, function: int) -> Floats:
        return self._space.bounds.copy()

    def integrality(self, function: int, dim: int) -> Flags:
        return self._space.integrality

    def traits(self, function: int, dim: int) -> Traits:
        return self._traits
