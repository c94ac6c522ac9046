"""A problem, the suite that it belongs to, and the evaluator that computes it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from metaopt.errors import InputError
from metaopt.kernels.arrays import Floats, Ints, aligned_zeros, padded
from metaopt.objectives.box import real_array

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
