"""A user's Python function as a problem."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from metaopt.errors import InputError, is_name
from metaopt.kernels.arrays import Floats, Ints
from metaopt.objectives.adapters import (
    Description,
    begin_run,
    check_box,
    check_unobserved,
    describe,
    from_library,
    logs_unseen,
)
from metaopt.objectives.box import Box, checked_bounds, real_array
from metaopt.objectives.calls import Objective, one_value
from metaopt.objectives.problem import TARGET_ERROR, Evaluator, Problem, Suite
from metaopt.objectives.suites import is_built_in


class FunctionEvaluator(Evaluator):
    def __init__(self, slots: int, max_dim: int) -> None:
        self._suites: dict[int, FunctionSuite] = {}
        self._is_fresh = [False] * slots

    def load(self, slot: int, problem: Problem) -> float:
        assert isinstance(problem.suite, FunctionSuite)
        self._suites[slot], self._is_fresh[slot] = problem.suite, True
        return problem.suite.optimum

    def evaluate(
        self, slots: Ints, points: Floats, counts: Ints, values: Floats, unit_box: bool
    ) -> None:
        for slot in slots:
            suite = self._suites[slot]
            if unit_box and self._is_fresh[slot]:  # only a run asks in the unit box
                begin_run(suite.source, is_alone=len(self._is_fresh) == 1)
                self._is_fresh[slot] = False
            asked = points[slot, : counts[slot], : len(suite.box)]
            asked = suite.scaling.from_unit(asked) if unit_box else asked.copy()
            for index, point in enumerate(asked):
                values[slot, index] = value = suite.value(point)
                if unit_box and value - suite.optimum <= TARGET_ERROR:
                    break  # the run ends here, so further calls would go uncharged


class FunctionSuite(Suite):
    """A suite of one: a Python function on a box."""

    evaluator = FunctionEvaluator
    has_instances = False

    def __init__(self, about: Description) -> None:
        self.fun, self.box, self.optimum = about.fun, about.bounds, about.optimum
        self.name, self.functions = about.name, (about.function,)
        self.numbers = about.function, about.instance, len(self.box)
        self.scaling, self.source = Box(self.box), about.source
        self.runs_alone = logs_unseen(about.source)

    def check(self, function: int, instance: int, dim: int) -> None:
        if (function, instance, dim) != self.numbers:
            raise InputError(f"{self.name} has only the problem {Problem(self, *self.numbers)}")
        check_unobserved(self.source)

    def bounds(self, function: int) -> Floats:
        return self.box

    def value(self, point: Floats) -> float:
        return one_value(self.fun(point))


def _checked_optimum(optimum: Any) -> float:
    expected = "a finite number, or None if it is unknown"
    value = real_array("optimum", math.nan if optimum is None else optimum, expected)
    if value.size != 1 or np.isinf(value).any() or isinstance(optimum, bool):
        raise InputError(f"optimum must be {expected}, not {np.asarray(optimum).tolist()}")
    return float(value.item())


def _checked_name(name: object) -> str:
    if not isinstance(name, str) or not is_name(name):
        raise InputError(f"a problem's name must be words with one space between, not {name!r}")
    if is_built_in(name):
        raise InputError(f"{name!r} is the name of a built-in suite; give the problem another")
    return name


def function_problem(
    fun: Callable[[Floats], Any],
    bounds: Any = None,
    optimum: float | None = None,
    name: str | None = None,
) -> Problem:
    """Wrap a Python function of one point. `optimum` is its best value, if that is known.

    What is left out is read from `fun`, which may also be an ioh or a cocoex problem.
    """
    own = describe(Objective(fun).fun)
    name = _checked_name(own.name if name is None else name)
    if bounds is None and own.bounds is None:
        raise InputError(
            f"{name} has no bounds; give them with metaopt.function_problem, or beside the "
            "objective in a problem-set file"
        )
    box = checked_bounds(own.bounds if bounds is None else bounds)
    if from_library(fun):
        check_box(own, box)
    if optimum is not None:
        lowest = own.sign * _checked_optimum(optimum)
    elif bounds is None or own.bounds is None:
        lowest = _checked_optimum(own.optimum)
    else:
        lowest = math.nan  # its own optimum need not hold in another box
    suite = FunctionSuite(own._replace(bounds=box, optimum=lowest, name=name))
    return Problem(suite, *suite.numbers)
