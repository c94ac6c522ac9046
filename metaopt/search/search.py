"""A search's settings, and the evaluations that it is made of."""

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from metaopt.inputs.contracts import without_tensors
from metaopt.inputs.errors import InputError, brief, whole_number
from metaopt.inputs.limits import MAX_POPULATION, checked_budget
from metaopt.kernels.arrays import Flags, Floats
from metaopt.objectives.box import checked_bounds, checked_integrality, real_array
from metaopt.objectives.constraints import Constraints, violation
from metaopt.objectives.problem import Traits
from metaopt.objectives.user_function import many_values
from metaopt.optimizers.base import feasibility_rank

Seed = int | np.random.Generator | None


class Evaluations(NamedTuple):
    points: Floats
    values: Floats
    constraints: Floats  # a row of g for each point
    # NaN, but where a point is evaluated to check on noise: then its earlier value, or else +inf.
    checked: Floats

    @classmethod
    def none(cls, dim: int, constraints: int) -> "Evaluations":
        return cls(np.zeros((0, dim)), np.zeros(0), np.zeros((0, constraints)), np.zeros(0))

    @classmethod
    def untold(cls, points: Floats, constraints: Floats, checked: Floats) -> "Evaluations":
        """With a copy of the points, and NaN for each value."""
        return cls(points.copy(), np.full(len(points), np.nan), constraints, checked)

    @classmethod
    def joined(cls, parts: Sequence["Evaluations"]) -> "Evaluations":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: Any) -> "Evaluations":
        return Evaluations(*(each[rows] for each in self))

    @property
    def ranks(self) -> Floats:
        """What orders the points: their values with +inf for NaN, or else Deb's rules."""
        values = np.fmin(self.values, math.inf)
        if not self.constraints.size:
            return values
        return np.array(
            [*map(feasibility_rank, values.tolist(), violation(self.constraints).tolist())]
        )


@dataclass(frozen=True, eq=False)
class Search:
    """The settings, as `checked_search` returns them."""

    bounds: Floats  # which may be infinite
    integrality: Flags
    slack: Floats  # for each constraint: by how much it may be missed, if it is half an equality
    budget: int
    seed: int
    x0: Floats | None
    scale: Floats  # of each coordinate that lacks a bound
    earlier: Evaluations
    batch_size: int | None
    target: float | None
    tol: float | None

    @cached_property
    def free(self) -> Flags:
        return self.bounds[:, 0] < self.bounds[:, 1]

    @cached_property
    def free_dim(self) -> int:
        return int(np.count_nonzero(self.free))

    @property
    def traits(self) -> Traits:
        return Traits(len(self.slack), bool(self.integrality[self.free].any()))

    @cached_property
    def limit(self) -> int:
        """The evaluations that it can use."""
        return self.budget if self.free_dim else 1

    def constraints(self, given: Any) -> Constraints:
        """They are tried at the start, or else in the middle of the box."""
        lower, upper = self.bounds.T
        if (probe := self.x0) is None:
            probe = (
                self.earlier.points[0] if len(self.earlier.points) else 0.5 * lower + 0.5 * upper
            )
        return Constraints(given, np.where(self.integrality, np.floor(probe), probe))


def checked_search(
    bounds: Any,
    budget: object,
    seed: Seed,
    x0: Any = None,
    target: Any = None,
    *,
    integrality: Any = None,
    constraints: Any = None,
    scale: Any = None,
    evaluated: Any = None,
    batch_size: object = None,
    tol: Any = None,
) -> tuple[Search, Constraints]:
    x0 = None if x0 is None else np.atleast_1d(real_array("x0", x0, "a point"))
    points, values = _earlier(evaluated)
    dim = len(x0) if x0 is not None else points.shape[1] if len(points) else 0
    if bounds is None and not dim:
        raise InputError("without bounds, give x0, the point to start from")
    rows = checked_bounds([(None, None)] * dim if bounds is None else bounds, may_be_open=True)
    if hasattr(bounds, "lb") and len(rows) == 1 and dim:  # as in Bounds(-5, 5)
        rows = checked_bounds(np.repeat(rows, dim, axis=0), may_be_open=True)
    mask, whole = checked_integrality(integrality, rows)
    for coordinate in np.flatnonzero(np.isinf(rows).any(axis=1) & (dim == 0)):
        raise InputError(
            f"coordinate {coordinate} lacks a bound, so give x0, the point to start from"
        )
    if x0 is not None:
        _check_inside("x0", x0, rows)
        x0 = np.where(mask, np.clip(np.floor(x0 + 0.5), *whole.T), x0)
    for number, point in enumerate(points):
        _check_inside(f"earlier point {number}", point, rows, mask)
    if seed is None or isinstance(seed, np.random.Generator):
        seed = int(np.random.default_rng(seed).integers(2**62))
    earlier = Evaluations(
        points.reshape(-1, len(rows)),
        values,
        np.zeros((len(values), 0)),
        np.full(len(values), np.nan),
    )
    search = Search(
        whole, mask, np.zeros(0), checked_budget(budget), whole_number("seed", seed), x0,
        _checked_scale(scale, len(rows)), earlier,
        None if batch_size is None else whole_number("batch_size", batch_size, 1, MAX_POPULATION),
        _number("target", target, -math.inf), _number("tol", tol, 0.0),
    )  # fmt: skip
    limits = search.constraints(constraints)
    earlier = earlier._replace(constraints=limits(earlier.points))
    return replace(search, slack=limits.slack, earlier=earlier), limits


def checked_seconds(max_seconds: Any) -> float:
    is_endless = isinstance(max_seconds, numbers.Real) and max_seconds == math.inf
    seconds = None if is_endless else _number("max_seconds", max_seconds, 0.0)
    return math.inf if seconds is None else seconds


def _number(name: str, given: Any, lowest: float) -> float | None:
    if (given := without_tensors(given)) is None:
        return None
    if not (isinstance(given, numbers.Real) and math.isfinite(given) and float(given) >= lowest):
        floor = " of 0 or more" * (lowest == 0)
        raise InputError(f"{name} must be a finite number{floor}, not {brief(given)}")
    return float(given)


def _checked_scale(scale: Any, dim: int) -> Floats:
    """NaN where none is given."""
    if scale is None:
        return np.full(dim, np.nan)
    expected = f"a positive number, or one for each of the {dim} coordinates"
    found = real_array("scale", scale, expected)
    if found.shape not in ((), (1,), (dim,)) or not ((found > 0) & (found < math.inf)).all():
        raise InputError(f"scale must be {expected}, not {brief(scale)}")
    return np.broadcast_to(found, dim).copy()


def _earlier(evaluated: Any) -> tuple[Floats, Floats]:
    if evaluated is None:
        return np.zeros((0, 0)), np.zeros(0)
    if not isinstance(evaluated, tuple | list) or len(evaluated) != 2:
        raise InputError(f"evaluated must be a pair (points, values), not {brief(evaluated)}")
    points = real_array("the earlier points", evaluated[0], "an array with a point in each row")
    points = np.atleast_2d(points) if points.size else np.zeros((0, 0))
    if points.ndim != 2:
        raise InputError(f"the earlier points must have shape (n, dim), not {points.shape}")
    return points, many_values(evaluated[1], len(points), "the earlier values must have")


def _check_inside(name: str, point: Floats, bounds: Floats, whole: Flags | bool = False) -> None:
    if point.shape != (len(bounds),):
        raise InputError(
            f"{name} must have shape ({len(bounds)},) like the bounds, not {point.shape}"
        )
    lower, upper = bounds.T
    for k in np.flatnonzero(~((lower <= point) & (point <= upper) & np.isfinite(point))):
        raise InputError(
            f"coordinate {k} of {name} is {point[k]}, outside its bounds ({lower[k]}, {upper[k]})"
        )
    for k in np.flatnonzero(whole & (point != np.floor(point))):
        raise InputError(f"coordinate {k} of {name} is {point[k]}, but it is an integer")
