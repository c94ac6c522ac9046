"""How new a test problem is to an agent."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from metaopt.kernels.arrays import Ints
from metaopt.objectives.problem import Problem
from metaopt.objectives.suites import split_label
from metaopt.storage.results import About

LABELS = ("seen instances", "unseen instances", "unseen functions", "unseen suite")


class SeenInstancesWarning(UserWarning):
    """An agent is tested on problems that it was trained or validated on."""


def _distance(problem: Problem, group: dict[str, Any]) -> int:
    def holds(key: str, number: int) -> bool:
        return any(first <= number <= last for first, last in group[key])

    # A CEC suite under other switches has the same functions and data.
    if split_label(problem.suite.name)[0] != split_label(group["suite"])[0]:
        return 3
    if not holds("functions", problem.function):
        return 2
    return 0 if holds("instances", problem.instance) and holds("dims", problem.dim) else 1


def exposure(name: str, about: About, problems: Sequence[Problem]) -> Ints:
    """Each problem's index into `LABELS`, or −1 if the training problems are not known."""
    # Validation picks the best checkpoint, so its instances are not new either.
    groups = about.training.get("trained_on", []) + about.training.get("validated_on", [])
    found = {p: min((_distance(p, g) for g in groups), default=-1) for p in dict.fromkeys(problems)}
    if seen := [problem for problem, distance in found.items() if distance == 0]:
        warnings.warn(
            f"{name} was trained or validated on {len(seen):,} of the {len(found):,} test "
            f"problems, such as {seen[0]}",
            SeenInstancesWarning,
            stacklevel=2,
        )
    return np.array([found[problem] for problem in problems])
