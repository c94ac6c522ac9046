"""Each episode's budget: one for all, or drawn in proportion to the problem's dimension."""

import math
from collections.abc import Sequence

import numpy as np

from metaopt.errors import InputError, whole_number
from metaopt.limits import checked_budget

_VALIDATION_LEVELS = 3


class Budgets:
    """`per_dim` is a number of evaluations per dimension, or the ends of a log-uniform range."""

    def __init__(self, budget: int | None, per_dim: int | Sequence[int] | None) -> None:
        self._is_fixed = per_dim is None
        if per_dim is None:
            self._low = self._high = checked_budget(budget)
            return
        if budget is not None:
            raise InputError("give budget or budget_per_dim, not both")
        given = per_dim if isinstance(per_dim, list | tuple) else [per_dim]
        ends = [whole_number("budget_per_dim", end, 1) for end in given]
        if len(ends) not in (1, 2) or ends[0] > ends[-1]:
            raise InputError(f"budget_per_dim must be one number or two in order, not {per_dim}")
        self._low, self._high = ends[0], ends[-1]

    def largest(self, dim: int) -> int:
        return self._at(1.0, dim)

    def draw(self, dim: int, rng: np.random.Generator) -> int:
        return self._at(rng.random() if self._low < self._high else 0.0, dim)

    def draw_for_validation(self, dim: int, rng: np.random.Generator) -> int:
        """One of a few levels across the range, so that runs can share a batch."""
        return self._at(
            (math.floor(rng.random() * _VALIDATION_LEVELS) + 0.5) / _VALIDATION_LEVELS, dim
        )

    def _at(self, share: float, dim: int) -> int:
        budget = self._low * (self._high / self._low) ** share
        return round(budget * (1 if self._is_fixed else dim))
