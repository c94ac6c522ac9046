"""How far a test problem overlaps with those that an agent was trained or validated on."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from metaopt.kernels.arrays import Ints
from metaopt.objectives.bbob.noisy import BASES
from metaopt.objectives.problem import Problem
from metaopt.objectives.suites import split_label
from metaopt.solvers.method import About

LABELS = ("seen instances", "unseen instances", "unseen functions", "unseen suite")

StoredGroup = dict[str, Any]  # a suite, with ranges of functions, instances and dimensions

_BBOB = ("bbob", "ioh-bbob", "coco-bbob")  # the very same problems
_MADE_FROM_BBOB = (
    "kinked-bbob",
    "ioh-sbox",
    "coco-bbob-boxed",
    "bbob-largescale",
    "bbob-mixint",
    "bbob-noisy",
)
_WIDER = ("bbob-noisy", "bbob-mixint", "bbob-constrained", "bbob-largescale")


class SeenInstancesWarning(UserWarning):
    """An agent is tested on problems that it was trained or validated on."""


def measure_overlap(name: str, about: About, problems: Sequence[Problem]) -> Ints:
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


def _distance(problem: Problem, group: StoredGroup) -> int:
    numbers = {"functions": problem.function, "instances": problem.instance, "dims": problem.dim}
    tested: StoredGroup = {"suite": problem.suite.name} | {
        key: [[n, n]] for key, n in numbers.items()
    }
    tested, group = _as_built_in(tested), _as_built_in(group)

    if (tested["suite"] == "bbob-noisy") != (group["suite"] == "bbob-noisy"):
        tested, group = _by_base_function(tested), _by_base_function(group)

    def holds(key: str) -> bool:
        return any(first <= tested[key][0][0] <= last for first, last in group[key])

    family, seen = _family(tested["suite"]), _family(group["suite"])
    if {family, seen} == {"bbob", "ma-bbob"}:
        return 1  # the mixtures are made of all the BBOB functions
    if family != seen:
        return 3
    if not holds("functions"):
        return 2
    names = {tested["suite"], group["suite"]}
    if len(names) > 1 and not names.isdisjoint(_MADE_FROM_BBOB):
        return 1
    # Without shift and rotation, a function's instances differ by a permutation at most.
    all_alike = all(map(_lacks_instances, names))
    is_seen = all_alike or holds("instances")
    return 0 if is_seen and holds("dims") else 1


def _as_built_in(group: StoredGroup) -> StoredGroup:
    """cocoex and ioh have some of our suites under names and numbers of their own."""
    if (name := group["suite"].removeprefix("coco-")) in _WIDER:
        return group | {"suite": name}
    if group["suite"] == "ioh-ManyAffine":
        return group | {"suite": "ma-bbob", "functions": [[1, 1]]}
    if group["suite"].startswith("ioh-CEC2022"):
        functions = [[first - 1000, last - 1000] for first, last in group["functions"]]
        return group | {"suite": "cec2022", "functions": functions, "instances": [[0, 0]]}
    return group


def _by_base_function(group: StoredGroup) -> StoredGroup:
    """A noisy function is not new to an agent that has seen it without noise."""
    if group["suite"] != "bbob-noisy":
        return group
    bases = {
        BASES[(k - 101) // 3] for first, last in group["functions"] for k in range(first, last + 1)
    }
    return group | {"functions": [[base, base] for base in bases]}


def _family(suite: str) -> str:
    """Suites of one family have the same functions, under other switches or penalties."""
    return "bbob" if suite in _BBOB + _MADE_FROM_BBOB else split_label(suite)[0]


def _lacks_instances(suite: str) -> bool:
    switches = split_label(suite)[1]
    return not switches.get("shift", True) and not switches.get("rotation", True)
