"""A user's Python function as a problem."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from metaopt.errors import InputError
from metaopt.kernels.arrays import Floats, Ints
from metaopt.objectives.problem import TARGET_ERROR, Evaluator, Problem, Suite


def to_box(unit_points: Floats, bounds: Floats) -> Floats:
    """Map points from [−1, 1] in each coordinate into `bounds`."""
    lower, upper = bounds.T
    return np.clip(0.5 * lower + 0.5 * upper + unit_points * (0.5 * upper - 0.5 * lower), *bounds.T)


class FunctionEvaluator(Evaluator):
    def __init__(self, slots: int, max_dim: int) -> None:
        self._suites: dict[int, FunctionSuite] = {}

    def load(self, slot: int, problem: Problem) -> float:
        assert isinstance(problem.suite, FunctionSuite)
        self._suites[slot] = problem.suite
        return problem.suite.optimum

    def evaluate(
        self, slots: Ints, points: Floats, counts: Ints, values: Floats, unit_box: bool
    ) -> None:
        for slot in slots:
            suite = self._suites[slot]
            asked = points[slot, : counts[slot], : len(suite.box)]
            for index, point in enumerate(to_box(asked, suite.box) if unit_box else asked.copy()):
                values[slot, index] = value = suite.value(point)
                if unit_box and value - suite.optimum <= TARGET_ERROR:
                    break  # the run ends here, so further calls would go uncharged


class FunctionSuite(Suite):
    """A suite of one: a Python function on a box."""

    functions = (1,)
    evaluator = FunctionEvaluator
    has_instances = False

    def __init__(self, fun: Callable[[Floats], Any], box: Floats, optimum: float, name: str):
        self.fun, self.box, self.optimum, self.name = fun, box, optimum, name

    def check(self, function: int, instance: int, dim: int) -> None:
        if (function, instance, dim) != (1, 1, len(self.box)):
            raise InputError(f"{self.name} has only function 1, instance 1, dim {len(self.box)}")

    def bounds(self, dim: int) -> Floats:
        return self.box.copy()

    def value(self, point: Floats) -> float:
        returned = self.fun(point)
        if isinstance(returned, float):
            return returned
        value = np.asarray(returned)
        if value.size != 1:
            raise InputError(f"the objective must return one number, not shape {value.shape}")
        if value.dtype.kind not in "biuf":
            raise InputError(f"the objective must return a real number, not {returned!r}")
        return float(value.item())


def _checked_box(bounds: ArrayLike) -> Floats:
    try:
        box = np.array(bounds, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"bounds must be (lower, upper) pairs, not {bounds!r}") from None
    if box.ndim != 2 or box.shape[1] != 2 or len(box) == 0:
        raise InputError(f"bounds must be (lower, upper) pairs, not an array of shape {box.shape}")
    for coordinate, (lower, upper) in enumerate(box):
        if not -math.inf < lower <= upper < math.inf:
            raise InputError(
                f"the bounds of coordinate {coordinate} must be finite and in order, "
                f"not ({lower}, {upper})"
            )
    return box


def function_problem(
    fun: Callable[[Floats], Any],
    bounds: ArrayLike,
    optimum: float | None = None,
    name: str = "function",
) -> Problem:
    """Wrap a Python function of one point. `optimum` is its lowest value, if that is known."""
    if not callable(fun):
        raise InputError(f"the objective must be callable, not {fun!r}")
    box = _checked_box(bounds)
    suite = FunctionSuite(fun, box, math.nan if optimum is None else float(optimum), name)
    return Problem(suite, 1, 1, len(box))
