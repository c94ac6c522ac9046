"""A problem, its suite, the evaluator that computes it, and its box."""

import itertools
import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from metaopt.inputs.contracts import without_tensors
from metaopt.inputs.errors import InputError, brief
from metaopt.inputs.limits import MAX_DIM
from metaopt.kernels.arrays import Floats, Ints, aligned_zeros, padded
from metaopt.kernels.chain import Calls
from metaopt.kernels.compile import DirectCalls

TARGET_ERROR = 1e-8  # a run that gets this close to a known optimum has solved its problem


class Evaluator(ABC):
    """Holds one problem in each of its slots, and evaluates many slots in one call."""

    @abstractmethod
    def __init__(self, slots: int, max_dim: int) -> None: ...

    @abstractmethod
    def load(self, slot: int, problem: "Problem") -> float:
        """Put a problem into a slot. Returns its optimal value, or NaN if that is unknown."""

    @abstractmethod
    def evaluate(
        self, slots: Ints, points: Floats, counts: Ints, values: Floats, unit_box: bool
    ) -> None:
        """Set `values[s, :counts[s]]` from `points[s, :counts[s]]` for each s in `slots`.

        With `unit_box`, [−1, 1] in each coordinate stands for the problem's box. The second axis
        is padded to whole vectors, and the padding of `values` may be overwritten. Threads may
        call this at the same time on different slots.
        """


class KernelEvaluator(Evaluator):
    """One that only calls kernels, so that the engine can do without Python."""

    @abstractmethod
    def calls(self, points: Floats, counts: Ints, values: Floats, unit_box: bool) -> Calls:
        """Those that evaluate. Each kernel takes the slots last."""

    def evaluate(
        self, slots: Ints, points: Floats, counts: Ints, values: Floats, unit_box: bool
    ) -> None:
        for call in self.calls(points, counts, values, unit_box):
            self._call(*call, slots)

    @cached_property
    def _call(self) -> DirectCalls:
        return DirectCalls()


def is_only_kernels(evaluator: Evaluator) -> TypeGuard[KernelEvaluator]:
    """A subclass with an `evaluate` of its own does more than its `calls`."""
    return type(evaluator).evaluate is KernelEvaluator.evaluate


class Suite(ABC):
    """A numbered family of functions."""

    name: str
    functions: Sequence[int]
    evaluator: type[Evaluator]
    has_instances = True  # whether any instance number makes a fresh problem

    @abstractmethod
    def check(self, function: int, instance: int, dim: int) -> None:
        """Raise an InputError unless this problem exists."""

    @abstractmethod
    def bounds(self, function: int) -> Floats:
        """One (lower, upper) pair for any dimension, or one row for each coordinate."""

    def fixed_dim(self, function: int) -> int | None:
        """The dimension of a function that has only one."""
        bounds = self.bounds(function)
        return len(bounds) if bounds.ndim == 2 else None


@dataclass(frozen=True, repr=False)
class Problem:
    """One function instance. Call it on a point `(dim,)` or on several `(n, dim)`."""

    suite: Suite
    function: int
    instance: int
    dim: int

    def __repr__(self) -> str:
        return f"{self.suite.name}:f{self.function}:i{self.instance}:d{self.dim}"

    @property
    def bounds(self) -> Floats:
        """A (lower, upper) row for each coordinate."""
        return np.broadcast_to(self.suite.bounds(self.function), (self.dim, 2)).copy()

    @cached_property
    def optimum(self) -> float:
        """The lowest value, or NaN if it is unknown."""
        self._idle.append(loaded := self._borrow())
        return loaded[1]

    @cached_property
    def _idle(self) -> list[tuple[Evaluator, float]]:
        return []

    def _borrow(self) -> tuple[Evaluator, float]:
        """An evaluator that no other thread is using, since it holds working space."""
        try:
            return self._idle.pop()
        except IndexError:
            evaluator = self.suite.evaluator(1, self.dim)
            return evaluator, evaluator.load(0, self)

    def __call__(self, x: ArrayLike) -> float | Floats:
        given = real_array("x", x, "a point, or a row for each of several")
        if given.ndim not in (1, 2) or given.shape[-1] != self.dim:
            raise InputError(
                f"{self} takes an array of shape ({self.dim},) or (n, {self.dim}), "
                f"not {given.shape}"
            )
        count = 1 if given.ndim == 1 else len(given)
        points = np.zeros((1, padded(count), self.dim))
        points[0, :count] = given
        values = aligned_zeros(1, padded(count))
        loaded = self._borrow()
        loaded[0].evaluate(np.zeros(1, np.int64), points, np.array([count]), values, False)
        self._idle.append(loaded)
        return float(values[0, 0]) if given.ndim == 1 else values[0, :count]


class Box:
    """The map between a user's bounds and the optimizers' box, [−1, 1]."""

    def __init__(self, bounds: Floats) -> None:
        self.lower, self.upper = lower, upper = np.ascontiguousarray(bounds.T)
        self.centre, half = 0.5 * lower + 0.5 * upper, 0.5 * upper - 0.5 * lower
        # Rounding must not keep ±1 from the walls, where optima often lie.
        self.half_width = np.maximum.reduce([half, self.centre - lower, upper - self.centre])
        falls_short = (self.centre - half > lower) | (self.centre + half < upper)
        self.half_width[falls_short] = np.nextafter(self.half_width[falls_short], math.inf)

    def from_unit(self, unit_points: Floats) -> Floats:
        points = unit_points * self.half_width
        points += self.centre
        return np.fmin(np.fmax(points, self.lower, out=points), self.upper, out=points)

    def to_unit(self, points: Floats) -> Floats:
        """Only for a box whose every coordinate has some width."""
        return np.clip((points - self.centre) / self.half_width, -1.0, 1.0)


def checked_bounds(bounds: Any) -> Floats:
    """A (lower, upper) row for each coordinate, from pairs or from `scipy.optimize.Bounds`."""
    if hasattr(bounds, "lb") and hasattr(bounds, "ub"):
        lower, upper = without_tensors([bounds.lb, bounds.ub])
        bounds = np.stack(np.broadcast_arrays(np.atleast_1d(lower), upper), axis=-1)
    if isinstance(bounds, Iterator):
        bounds = list(itertools.islice(bounds, MAX_DIM + 1))
    if operator.length_hint(bounds) > MAX_DIM:
        raise InputError(f"bounds may have at most {MAX_DIM:,} coordinates")
    pairs = "(lower, upper) pairs"
    rows = real_array("bounds", bounds, pairs)
    if rows.ndim != 2 or rows.shape[1] != 2 or len(rows) == 0:
        raise InputError(f"bounds must be {pairs}, not an array of shape {rows.shape}")
    for coordinate, (lower, upper) in enumerate(rows):
        if not -math.inf < lower <= upper < math.inf:
            raise InputError(
                f"the bounds of coordinate {coordinate} must be finite and in order, "
                f"not ({lower}, {upper})"
            )
    return rows


def real_array(name: str, given: Any, expected: str) -> Floats:
    """A float64 copy of `given`. `expected` completes the sentence "`name` must be …"."""
    try:
        if not np.iscomplexobj(listed := without_tensors(given)):
            return np.array(listed, dtype=np.float64)
    except (TypeError, ValueError, OverflowError, RecursionError):
        pass
    raise InputError(f"{name} must be {expected}, not {brief(given)}")
