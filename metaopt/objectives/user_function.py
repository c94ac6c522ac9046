"""A user's function: the problem that is made of it, its calls, and what it may return."""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from metaopt.inputs.contracts import without_tensors
from metaopt.inputs.errors import InputError, brief, is_name
from metaopt.kernels.arrays import Flags, Floats, Ints, Records
from metaopt.objectives import adapters
from metaopt.objectives.adapters import Description
from metaopt.objectives.box import Box, checked_bounds, checked_integrality, real_array
from metaopt.objectives.constraints import Constraints, as_listed
from metaopt.objectives.problem import TARGET_ERROR, Evaluator, Problem, Suite, Traits

_OBJECTIVE = "the objective must return"


def function_problem(
    fun: Callable[[Floats], Any],
    bounds: Any = None,
    optimum: float | None = None,
    name: str | None = None,
    *,
    integrality: Any = None,
    constraints: Any = None,
) -> Problem:
    """Wrap a Python function of one point. `optimum` is its best value, if that is known.

    What is left out is read from `fun`, which may also be an ioh or a cocoex problem.
    `integrality` and `constraints` are as in `minimize`.
    """
    from metaopt.objectives.suites import SUITES, is_built_in  # `minimize` loads no suite

    stated = adapters.describe(Objective(fun).fun)
    name = stated.name if name is None else name
    if not isinstance(name, str) or not is_name(name):
        raise InputError(f"a problem's name must be words with one space between, not {name!r}")
    if is_built_in(name):
        raise InputError(f"{name!r} is the name of a built-in suite; give the problem another")
    if bounds is None and stated.bounds is None:
        raise InputError(
            f"{name} has no bounds; give them with metaopt.function_problem, or beside the "
            "objective in a problem-set file"
        )
    box = checked_bounds(stated.bounds if bounds is None else bounds)
    if adapters.from_library(fun):
        adapters.check_box(stated, box)
    mask, box = checked_integrality(stated.integrality if integrality is None else integrality, box)
    rules = [*as_listed(stated.constraints), *as_listed(constraints)]
    twin = None
    if stated.twin in SUITES:
        twin = Problem(SUITES[stated.twin], stated.function, stated.instance, len(stated.bounds))
    is_changed = bounds is not None and stated.bounds is not None
    if optimum is not None:
        lowest = stated.sign * _checked_optimum(optimum)
    elif is_changed or integrality is not None or constraints is not None:
        lowest = math.nan  # the optimum that it states need not hold there
    else:
        lowest = twin.optimum if twin else _checked_optimum(stated.optimum)
    about = stated._replace(bounds=box, optimum=lowest, name=name, integrality=mask)
    limits = Constraints(rules, Box(box, mask).from_unit(np.zeros(len(box))))
    suite = FunctionSuite(about, limits, twin if stated.is_noisy else None)
    return Problem(suite, *suite.numbers)


def _checked_optimum(optimum: Any) -> float:
    expected = "a finite number, or None if it is unknown"
    value = real_array("optimum", math.nan if optimum is None else optimum, expected)
    if value.size != 1 or np.isinf(value).any() or isinstance(optimum, bool):
        raise InputError(f"optimum must be {expected}, not {np.asarray(optimum).tolist()}")
    return float(value.item())


class FunctionEvaluator(Evaluator):
    """Calls each slot's function on one point at a time."""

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
                adapters.begin_run(suite.source, is_alone=len(self._is_fresh) == 1)
                self._is_fresh[slot] = False
            asked = self._asked(slot, points, counts, unit_box)
            if suite.truth:
                values[slot, : len(asked)] = suite.truth.noise_free(asked)
                continue
            may_end = unit_box and not suite.constraints
            for index, point in enumerate(asked):
                values[slot, index] = value = suite.value(point)
                if may_end and value - suite.optimum <= TARGET_ERROR:
                    break  # the run ends here, so further calls would go uncharged

    def observe(
        self,
        slots: Ints,
        points: Floats,
        counts: Ints,
        truths: Floats,
        values: Floats,
        streams: Records,
        unit_box: bool,
    ) -> None:
        super().observe(slots, points, counts, truths, values, streams, unit_box)
        for slot in (slot for slot in slots if self._suites[slot].truth):
            asked = self._asked(slot, points, counts, unit_box)
            values[slot, : len(asked)] = [*map(self._suites[slot].value, asked)]

    def constrain(
        self, slots: Ints, points: Floats, counts: Ints, outputs: Floats, unit_box: bool
    ) -> None:
        for slot in slots:
            if (limits := self._suites[slot].constraints) and counts[slot]:
                asked = self._asked(slot, points, counts, unit_box)
                outputs[slot, : len(asked), : len(limits)] = limits(asked)

    def _asked(self, slot: int, points: Floats, counts: Ints, unit_box: bool) -> Floats:
        suite = self._suites[slot]
        asked = points[slot, : counts[slot], : len(suite.box)]
        if unit_box:
            return suite.scaling.from_unit(asked)
        return np.where(suite.integers, np.floor(asked + 0.5), asked)


class FunctionSuite(Suite):
    """A suite of one: a Python function on a box. `truth` is the same function without noise."""

    evaluator = FunctionEvaluator
    has_instances = False

    def __init__(self, about: Description, constraints: Constraints, truth: Problem | None) -> None:
        self.fun, self.box, self.optimum = about.fun, about.bounds, about.optimum
        self.name, self.functions = about.name, (about.function,)
        self.numbers = about.function, about.instance, len(self.box)
        self.integers, self.constraints, self.truth = about.integrality, constraints, truth
        self.scaling, self.source = Box(self.box, self.integers), about.source
        self.runs_alone = adapters.logs_unseen(about.source)

    @property
    def code(self) -> Any:
        """What its fingerprint is taken of."""
        return (self.fun, self.constraints.functions) if self.constraints else self.fun

    def check(self, function: int, instance: int, dim: int) -> None:
        if (function, instance, dim) != self.numbers:
            raise InputError(f"{self.name} has only the problem {Problem(self, *self.numbers)}")
        adapters.check_unobserved(self.source)

    def bounds(self, function: int) -> Floats:
        return self.box

    def integrality(self, function: int, dim: int) -> Flags:
        return self.integers.copy()

    def traits(self, function: int, dim: int) -> Traits:
        count = len(self.constraints)
        return Traits(count, bool(self.integers.any()), self.truth is not None, 2 if count else 1)

    def value(self, point: Floats) -> float:
        return one_value(self.fun(point))


@dataclass(frozen=True)
class Objective:
    """A function as `minimize` takes it."""

    fun: Callable[..., Any]
    args: tuple[Any, ...] = ()
    vectorized: bool = False
    note: Callable[[Floats, float], None] | None = None  # is shown each point and its value

    def __post_init__(self) -> None:
        if not callable(self.fun):
            raise InputError(f"the objective must be callable, not {self.fun!r}")

    def __call__(self, points: Floats, keep: Callable[[float], object]) -> None:
        """Hand each row's value to `keep` as soon as it is known, so that a failure loses none.

        The function gets a copy of the points, which it may alter or keep.
        """
        fun, args, note = self.fun, self.args, self.note
        if self.vectorized:
            hint = f"; with vectorized=True each row of its {points.shape} argument is a point"
            values = many_values(fun(points.copy(), *args), len(points), _OBJECTIVE, hint)
            for k, value in enumerate(values.tolist()):
                keep(value)
                if note:
                    note(points[k], value)
        else:
            for k, point in enumerate(points.copy()):
                keep(value := one_value(fun(point, *args)))
                if note:
                    note(points[k], value)


def one_value(returned: Any) -> float:
    if isinstance(returned, float):
        return returned
    values = _real_values(returned, _OBJECTIVE)
    if values.size != 1:
        raise InputError(f"{_OBJECTIVE} one number, not shape {values.shape}")
    return float(values.item())


def many_values(returned: Any, count: int, demand: str, hint: str = "") -> Floats:
    """`count` values, as a row or a column. `demand` opens the message if they are not."""
    if isinstance(returned, list | tuple) and len(returned) == count:
        # A plain NaN for a failure may stand among values of shape (1,).
        returned = [x[0] if getattr(x, "shape", None) == (1,) else x for x in returned]
    values = _real_values(returned, demand)
    if values.size != count or max(values.shape, default=1) != count:
        raise InputError(f"{demand} shape ({count},), not shape {values.shape}{hint}")
    return np.asarray(values).reshape(count)


def _real_values(returned: Any, demand: str) -> Floats:
    """A float64 copy, in which masked entries are NaN."""
    try:
        values = np.asanyarray(without_tensors(returned))
    except ValueError:  # such as a value with its gradient
        raise InputError(f"{demand} numbers of one shape, not parts of unequal shapes") from None
    if values.dtype.kind in "biuf":
        values = values.astype(np.float64)
        return values.filled(math.nan) if isinstance(values, np.ma.MaskedArray) else values
    for each in values.ravel().tolist():
        if not isinstance(each, numbers.Real | Decimal):
            raise InputError(f"{demand} a real number, not {brief(each)}")
    return np.reshape([_real(each) for each in values.flat], values.shape)


def _real(number: numbers.Real | Decimal) -> float:
    try:
        return float(number)
    except OverflowError:
        return -math.inf if number < 0 else math.inf
