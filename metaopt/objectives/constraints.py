"""A user's constraints, in any of SciPy's forms, as one vector g(x) that is feasible up to 0."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from metaopt.inputs.contracts import without_tensors
from metaopt.inputs.errors import InputError, brief, choose
from metaopt.kernels.arrays import Flags, Floats
from metaopt.objectives.box import real_array

# No search meets an equality exactly. It holds within this, times its value if that is above 1.
EQUALITY_TOLERANCE = 1e-8
_MOST_STEPS = 10  # of a projection


class AtMostZero(NamedTuple):
    """A benchmark's constraints. Their number is known, so its logger sees no extra call."""

    fun: Callable[[Floats], Any]
    size: int


class _Range(NamedTuple):
    """lower ≤ fun(x) ≤ upper."""

    name: str
    fun: Callable[[Floats], Any]
    lower: Floats
    upper: Floats


class Constraints:
    """Each finite limit makes one entry of g. An equality makes two, a tolerance apart.

    Each function is called once at `probe`, to learn how many values it returns.
    """

    def __init__(self, given: Any, probe: Floats) -> None:
        listed, is_many = as_listed(given), isinstance(given, list | tuple)
        names = [f"constraint {k}" if is_many else "the constraint" for k in range(len(listed))]
        self._ranges = [_checked_range(*pair, probe) for pair in zip(names, listed, strict=True)]
        lower = np.concatenate([np.zeros(0), *(each.lower for each in self._ranges)])
        upper = np.concatenate([np.zeros(0), *(each.upper for each in self._ranges)])
        limits = np.concatenate([upper, lower])
        sides = np.flatnonzero(np.isfinite(limits))
        self._entries, self._limits = sides % max(len(upper), 1), limits[sides]
        self._signs = np.where(sides < len(upper), 1.0, -1.0)
        is_equality = (lower == upper)[self._entries]
        self.slack = is_equality * EQUALITY_TOLERANCE * np.maximum(np.abs(self._limits), 1.0)

    def __len__(self) -> int:
        return len(self._entries)

    def __call__(self, points: Floats) -> Floats:
        """A row of g for each point."""
        if not (len(points) and len(self._entries)):
            return np.empty((len(points), len(self._entries)))
        rows = [
            np.concatenate([_values(each, point.copy(), len(each.lower)) for each in self._ranges])
            for point in points
        ]
        return self._signs * (np.array(rows)[:, self._entries] - self._limits) - self.slack

    def projected(self, point: Floats, bounds: Floats, is_movable: Flags) -> Floats:
        """The nearby point that Gauss-Newton steps on the violated constraints lead to."""
        point, active = point.copy(), np.zeros(len(self), np.bool_)
        (lower, upper), movable = bounds.T, np.flatnonzero(is_movable)
        for _ in range(_MOST_STEPS if len(movable) else 0):
            if not 0 < violation(g := self(point[None])[0]) < math.inf:
                break
            active |= g > 0
            steps = np.minimum(1e-7 * np.maximum(np.abs(point), 1.0), 0.5 * upper - 0.5 * lower)
            steps = np.where(point + steps > upper, -steps, steps)
            near = point + np.diag(steps)[movable]
            slopes = (self(near)[:, active] - g[active]).T / steps[movable]
            if not np.isfinite(slopes).all():
                break
            # It aims at the middle of an equality's tolerance, and just inside an inequality.
            excess = g + np.where(self.slack > 0, self.slack, EQUALITY_TOLERANCE)
            point[movable] -= np.linalg.lstsq(slopes, excess[active], rcond=1e-6)[0]
            inside = np.clip(point, lower, upper)
            point, movable = inside, movable[inside[movable] == point[movable]]
        return point

    @property
    def functions(self) -> list[Any]:
        """What defines them, for a fingerprint."""
        return [each[1:] for each in self._ranges]


def as_listed(given: Any) -> list[Any]:
    is_many = isinstance(given, list | tuple) and not isinstance(given, AtMostZero)
    return [] if given is None else [*given] if is_many else [given]


def violation(rows: Floats) -> Floats:
    """φ = Σ max(0, gₖ), along the last axis. An undefined constraint makes it infinite."""
    with np.errstate(over="ignore"):
        return np.fmin(np.maximum(rows, 0.0).sum(axis=-1), math.inf)


class _Product(NamedTuple):
    matrix: Any

    def __call__(self, x: Floats) -> Floats:
        return self.matrix @ x


class _WithArguments(NamedTuple):
    fun: Callable[..., Any]
    args: tuple[Any, ...]

    def __call__(self, x: Floats) -> Any:
        return self.fun(x, *self.args)


def _checked_range(name: str, given: Any, probe: Floats) -> _Range:
    if isinstance(given, AtMostZero):
        return _Range(name, given.fun, np.full(given.size, -math.inf), np.zeros(given.size))
    return _sized(_as_range(name, given, len(probe)), probe)


def _as_range(name: str, given: Any, dim: int) -> _Range:
    fun: Any
    if isinstance(given, Mapping) and callable(given.get("fun")):
        is_equality = choose(f"type of {name}", given.get("type"), ("eq", "ineq")) == "eq"
        args = given.get("args", ())
        fun = _WithArguments(given["fun"], (*args,) if np.iterable(args) else (args,))
        return _Range(name, fun, np.zeros(1), np.array([0.0 if is_equality else math.inf]))
    if not (hasattr(given, "lb") and hasattr(given, "ub")):
        raise InputError(
            f"{name} must be SciPy's NonlinearConstraint, LinearConstraint or Bounds, or a dict "
            f"with a type and a fun, not {brief(given)}"
        )
    if hasattr(given, "A"):
        if given.A.shape[1] != dim:
            raise InputError(
                f"the matrix of {name} has shape {given.A.shape}, but there are {dim} coordinates"
            )
        fun = _Product(given.A)
    elif not callable(fun := getattr(given, "fun", np.asarray)):
        raise InputError(f"the fun of {name} must be callable, not {brief(fun)}")
    lower, upper = (real_array(f"each limit of {name}", x, "numbers") for x in (given.lb, given.ub))
    return _Range(name, fun, np.atleast_1d(lower), np.atleast_1d(upper))


def _sized(given: _Range, probe: Floats) -> _Range:
    """With limits for each of its values."""
    count = len(_values(given, probe.copy(), None))
    for limits in given.lower, given.upper:
        if limits.shape not in ((1,), (count,)):
            raise InputError(
                f"{given.name} returns shape ({count},), but has limits of shape {limits.shape}"
            )
    lower, upper = np.broadcast_to(given.lower, count), np.broadcast_to(given.upper, count)
    for k in np.flatnonzero(~((lower <= upper) & (lower < math.inf) & (upper > -math.inf))):
        raise InputError(
            f"no value lies within the limits ({lower[k]}, {upper[k]}) of {given.name}"
        )
    return given._replace(lower=lower.copy(), upper=upper.copy())


def _values(given: _Range, point: Floats, count: int | None) -> Floats:
    if isinstance(returned := given.fun(point), bool | np.bool_ | str | None):
        raise InputError(f"{given.name} must return numbers, not {returned!r}")
    values = real_array(f"what {given.name} returns", returned, "numbers of one shape")
    if np.asarray(without_tensors(returned)).dtype == np.bool_:
        raise InputError(f"{given.name} must return numbers, not {brief(returned)}")
    if values.size != max(values.shape, default=1) or count not in (None, values.size):
        expected = "a number or a vector" if count is None else f"shape ({count},) every time"
        raise InputError(f"{given.name} must return {expected}, not shape {values.shape}")
    return values.ravel()
