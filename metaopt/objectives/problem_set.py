"""Sets of problems, and the instance ranges that keep training apart from testing."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from metaopt.inputs.errors import InputError
from metaopt.inputs.limits import MAX_INSTANCE, MAX_PROBLEMS, array_bytes
from metaopt.objectives.problem import Problem, Suite, Traits

DEFAULT_DIM = 10
# Instances below 1,000 are for testing.
DEFAULT_TEST_INSTANCES = range(1, 6)
VALIDATION_INSTANCES = range(1_000, 10_000)
TRAINING_INSTANCES = range(10_000, MAX_INSTANCE + 1)

_LISTS = ("functions", "instances", "dims")
# Of what `describe_problems` gives, for `check_shape`.
PROBLEMS_SHAPE = [{"suite": str} | {key: [[int]] for key in _LISTS}]


@dataclass(frozen=True)
class Group:
    """Every combination of some functions, instances and dimensions of one suite.

    With `instances` left open, training draws fresh ones and testing takes the default ones.
    `weight` is how often training draws from this group, relative to the others.
    """

    suite: Suite
    functions: Sequence[int]
    instances: Sequence[int] | None
    dims: Sequence[int]
    weight: float | None = None

    def __post_init__(self) -> None:
        instances = self.instances or DEFAULT_TEST_INSTANCES
        # Never a list of all the combinations: a wide range must fail at its first misfit.
        ends = (instances[0], instances[-1]) if isinstance(instances, range) else instances
        for instance in {min(ends), max(ends)}:
            for function in self.functions:
                for dim in self._dims_of(function) or self.dims:
                    self.suite.check(function, instance, dim)

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        """Each function with each dimension, or with its fixed one. By dimension."""
        pairs = [(function, dim) for function in self.functions for dim in self._dims_of(function)]
        return sorted(pairs, key=lambda pair: self.dims.index(pair[1]))

    def _dims_of(self, function: int) -> Sequence[int]:
        fixed = self.suite.fixed_dim(function)
        return self.dims if fixed is None else [fixed] * (fixed in self.dims)


class ProblemSet:
    """Problems to list for a test, or to draw from for training."""

    def __init__(self, groups: Sequence[Group]) -> None:
        if not groups:
            raise InputError("a problem set needs at least one problem")
        self.groups = tuple(groups)
        self._kinds = [(group, *pair) for group in groups for pair in group.pairs]
        self.dims = sorted({dim for _, _, dim in self._kinds})
        self._is_weighted = any(group.weight is not None for group in groups)
        sizes = np.array([len(group.pairs) for group in groups])
        weights = np.array([g.weight or 1.0 for g in groups]) if self._is_weighted else sizes
        weights = weights / weights.max()  # so that the sum cannot overflow
        self.shares: list[float] = (weights / weights.sum()).tolist()  # of the draws, by group
        self._chances = self.shares / sizes  # of one pair in each group
        self._thresholds = np.cumsum(np.repeat(self._chances, sizes))[:-1]

    @property
    def size(self) -> int:
        """The number of problems, without listing them. One that is in two groups counts twice."""
        return sum(len(g.pairs) * len(g.instances or DEFAULT_TEST_INSTANCES) for g in self.groups)

    @cached_property
    def traits(self) -> list[Traits]:
        """Each kind of problem in the set, once."""
        return [*dict.fromkeys(group.suite.traits(*pair) for group, *pair in self._kinds)]

    def evaluator_bytes(self, dim: int) -> int:
        """The memory that one run needs to hold any of these problems."""
        kinds = {group.suite.evaluator for group in self.groups}
        return sum(array_bytes(f"a problem in {dim:,}-D", partial(kind, 1, dim)) for kind in kinds)

    def problems(self) -> list[Problem]:
        """Every problem, once."""
        if self.size > MAX_PROBLEMS:
            raise InputError(
                f"the set has {self.size:,} problems; at most {MAX_PROBLEMS:,} can be listed or "
                "tested on"
            )
        listed = (
            Problem(group.suite, function, instance, dim)
            for group, function, dim in self._kinds
            for instance in group.instances or DEFAULT_TEST_INSTANCES
        )
        return list(dict.fromkeys(listed))

    def draw(self, rng: np.random.Generator) -> Problem:
        """A random problem. Without weights, each (function, dimension) pair is equally likely."""
        group, function, dim = self._kinds[
            np.searchsorted(self._thresholds, rng.random(), side="right")
            if self._is_weighted
            else rng.integers(len(self._kinds))
        ]
        instances = group.instances or TRAINING_INSTANCES
        return Problem(group.suite, function, instances[int(rng.integers(len(instances)))], dim)

    def for_validation(self, size: int, instances: range = VALIDATION_INSTANCES) -> "ProblemSet":
        """About `size` problems from the first of `instances`, in the proportions of `draw`."""
        return ProblemSet(
            [
                replace(group, instances=instances[: max(1, round(size * chance))])
                if group.suite.has_instances
                else group
                for group, chance in zip(self.groups, self._chances.tolist(), strict=True)
            ]
        )


def describe_problems(problems: ProblemSet, open_instances: range) -> list[dict[str, Any]]:
    """Each group with its numbers as [first, last] spans, so that no file is needed to read it."""
    return [
        {
            "suite": group.suite.name,
            "functions": _spans(group.functions),
            "instances": _spans(group.instances or open_instances),
            "dims": _spans(group.dims),
        }
        for group in problems.groups
    ]


def _spans(numbers: Sequence[int]) -> list[list[int]]:
    if isinstance(numbers, range) and numbers.step == 1:
        return [[numbers[0], numbers[-1]]]
    stretches = itertools.groupby(enumerate(sorted(numbers)), key=lambda pair: pair[1] - pair[0])
    return [[part[0][1], part[-1][1]] for part in (list(each) for _, each in stretches)]


def spell_problems(groups: Sequence[dict[str, Any]], but: range | None = None) -> str:
    """What `describe_problems` gave, as on the command line. Instances `but` go unsaid."""

    def spell(spans: list[list[int]]) -> str:
        return ",".join(f"{a}-{b}" if b > a else str(a) for a, b in spans)

    usual = but and _spans(but)
    terms = (
        [group["suite"], *(key[0] + spell(group[key]) for key in _LISTS if group[key] != usual)]
        for group in groups
    )
    return " + ".join(map(":".join, terms))
