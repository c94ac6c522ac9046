"""A problem, its traits, its suite, and the evaluator that computes it."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from metaopt.inputs.errors import InputError
from metaopt.kernels.arrays import Flags, Floats, Ints, Records, aligned_zeros, padded
from metaopt.kernels.chain import Calls
from metaopt.kernels.compile import DirectCalls, kernel
from metaopt.kernels.streams import new_streams, seed_stream
from metaopt.objectives.box import real_array

TARGET_ERROR = 1e-8  # a run that gets this close to a known optimum has solved its problem


class Traits(NamedTuple):
    """What sets a problem apart from a clean, continuous box."""

    constraints: int = 0  # how many, each of the form g(x) ≤ 0
    has_integers: bool = False
    is_noisy: bool = False  # then `evaluate` gives the true value, and `observe` adds the noise
    cost: int = 1  # the evaluations that a point is charged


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
        """Set `values` to what a method sees of `truths`, with noise from each slot's stream."""
        count = counts[slots].max()
        values[slots, :count] = truths[slots, :count]

    def constrain(  # noqa: B027
        self, slots: Ints, points: Floats, counts: Ints, outputs: Floats, unit_box: bool
    ) -> None:
        """Begin `outputs[s, k]` with the constraints' values at `points[s, k]`."""

    def attach(self, engine: Any) -> None:  # noqa: B027
        """Gets a weak reference to the engine that it serves, if any."""


class KernelEvaluator(Evaluator):
    """One that only calls kernels, so that the engine can do without Python."""

    @abstractmethod
    def calls(self, points: Floats, counts: Ints, values: Floats, unit_box: bool) -> Calls:
        """Those that evaluate. Each kernel takes the slots last."""

    def observing(
        self,
        points: Floats,
        counts: Ints,
        truths: Floats,
        values: Floats,
        streams: Records,
        unit_box: bool,
    ) -> Calls:
        yield _copy_truths, counts, truths, values

    def constraining(self, points: Floats, counts: Ints, outputs: Floats, unit_box: bool) -> Calls:
        return ()

    def evaluate(
        self, slots: Ints, points: Floats, counts: Ints, values: Floats, unit_box: bool
    ) -> None:
        self._make(self.calls(points, counts, values, unit_box), slots)

    def observe(self, slots: Ints, *arguments: Any) -> None:
        self._make(self.observing(*arguments), slots)

    def constrain(self, slots: Ints, *arguments: Any) -> None:
        self._make(self.constraining(*arguments), slots)

    def _make(self, calls: Calls, slots: Ints) -> None:
        for call in calls:
            self._call(*call, slots)

    @cached_property
    def _call(self) -> DirectCalls:
        return DirectCalls()


@kernel
def _copy_truths(counts: Ints, truths: Floats, values: Floats, slots: Ints) -> None:
    for slot in slots:
        for k in range(counts[slot]):
            values[slot, k] = truths[slot, k]


def is_only_kernels(evaluator: Evaluator) -> TypeGuard[KernelEvaluator]:
    """A subclass with one of these methods of its own does more than its calls."""
    kind = type(evaluator)
    mine = kind.evaluate, kind.observe, kind.constrain
    return mine == (KernelEvaluator.evaluate, KernelEvaluator.observe, KernelEvaluator.constrain)


class Suite(ABC):
    """A numbered family of functions."""

    name: str
    functions: Sequence[int]
    evaluator: ClassVar[type[Evaluator]]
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

    def bounds_in(self, function: int, dim: int) -> Floats:
        return np.broadcast_to(self.bounds(function), (dim, 2)).copy()

    def integrality(self, function: int, dim: int) -> Flags:
        return np.zeros(dim, np.bool_)

    def traits(self, function: int, dim: int) -> Traits:
        return Traits()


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
        return self.suite.bounds_in(self.function, self.dim)

    @property
    def integrality(self) -> Flags:
        """Which coordinates are integers. The problem rounds them itself."""
        return self.suite.integrality(self.function, self.dim)

    @property
    def traits(self) -> Traits:
        return self.suite.traits(self.function, self.dim)

    @cached_property
    def optimum(self) -> float:
        """The lowest feasible value without noise, or NaN if it is unknown."""
        with self._borrowed() as (_, optimum):
            return optimum

    def __call__(self, x: ArrayLike) -> float | Floats:
        """With any noise, from a stream of this object's own."""
        return self._values(x, self.traits.is_noisy)

    def noise_free(self, x: ArrayLike) -> float | Floats:
        return self._values(x, False)

    def constraint(self, x: ArrayLike) -> Floats:
        """The constraints' values, along the last axis. A point is feasible if none is above 0."""
        asked, rows = self._asked(x)
        outputs = np.zeros((*asked[1].shape[:2], self.traits.constraints))
        with self._borrowed() as (evaluator, _):
            evaluator.constrain(*asked, outputs, False)
        return outputs[0, rows]

    def _values(self, x: ArrayLike, with_noise: bool) -> float | Floats:
        asked, rows = self._asked(x)
        values = aligned_zeros(*asked[1].shape[:2])
        with self._borrowed() as (evaluator, _):
            evaluator.evaluate(*asked, values, False)
            if with_noise:
                evaluator.observe(*asked, values, values, self._noise, False)
        return float(values[0, 0]) if rows == 0 else values[0, rows]

    def _asked(self, x: ArrayLike) -> tuple[tuple[Ints, Floats, Ints], int | slice]:
        """The slots, points and counts for an evaluator, and where its answer will be."""
        given = real_array("x", x, "a point, or a row for each of several")
        if given.ndim not in (1, 2) or given.shape[-1] != self.dim:
            raise InputError(
                f"{self} takes an array of shape ({self.dim},) or (n, {self.dim}), "
                f"not {given.shape}"
            )
        count = 1 if given.ndim == 1 else len(given)
        points = np.zeros((1, padded(count), self.dim))
        points[0, :count] = given
        asked = np.zeros(1, np.int64), points, np.array([count])
        return asked, 0 if given.ndim == 1 else slice(count)

    @cached_property
    def _noise(self) -> Records:
        seed_stream(streams := new_streams(1), 0, str(self), "noise")
        return streams

    @cached_property
    def _idle(self) -> list[tuple[Evaluator, float]]:
        return []

    @contextlib.contextmanager
    def _borrowed(self) -> Iterator[tuple[Evaluator, float]]:
        """An evaluator that no other thread is using, since it holds working space."""
        try:
            loaded = self._idle.pop()
        except IndexError:
            evaluator = self.suite.evaluator(1, self.dim)
            loaded = evaluator, evaluator.load(0, self)
        yield loaded
        self._idle.append(loaded)
