"""Checks what takes part in a run: an optimizer, an action set or a feature set."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from metaopt.agents.networks.actions import ActionLayout
from metaopt.checking.findings import Findings
from metaopt.checking.probes import FUNCTIONS, Probes
from metaopt.envs.episodes import Episodes, Observations
from metaopt.inputs.errors import InputError
from metaopt.kernels.arrays import Floats, Ints
from metaopt.objectives.problem import Problem
from metaopt.solvers.method import Method, Run
from metaopt.solvers.policy_method import ConstantActions, PolicyMethod, RandomActions

_DIM, _BUDGET = 5, 800
_SIZES = [(_DIM, _BUDGET), (1, 200), (12, 200), (2, 1)]  # dimension and budget
_UNREPEATABLE = "it is not repeatable: the same seed gives another run"


def _course(
    method: Method,
    instances: Sequence[int] = (1,),
    optimum: float = -1.0,
    function: int = 0,
    size: tuple[int, int] = _SIZES[0],
) -> bytes:
    """All that instance 1 of a probe was asked, and all that was observed of it."""
    probes, (dim, budget) = Probes(optimum), size
    runs = [Run(Problem(probes, function, instance, dim), 0) for instance in instances]
    if not isinstance(method, PolicyMethod):
        method.run(runs, budget)
        return probes.notes[function, 1]
    features = Episodes(method.env, 1, [dim], budget, **method.options).features

    def watch(step: int, rows: Ints, observations: Observations, flat: Floats) -> None:
        for row, column in np.argwhere(~(np.abs(observations) <= features.limit)):
            value, name = observations[row, column], features.names[column]
            raise InputError(f"the feature {name} is {value}, not within ±{features.limit:g}")
        for row, observation in zip(rows, observations, strict=True):
            probes.note(runs[row].problem, observation)

    method.run(runs, budget, watch)
    return probes.notes[function, 1]


def check_runs(method: Method, findings: Findings, may_read_optimum: bool = False) -> None:
    course = functools.partial(_course, method)
    for size, (function, name) in itertools.product(_SIZES, enumerate(FUNCTIONS)):
        circumstance = f"on {name}, in {size[0]}-D with a budget of {size[1]:,}"
        findings.attempt(functools.partial(course, function=function, size=size), circumstance)
        if findings.has_crashed:
            return
    first = findings.attempt(course)
    if findings.attempt(course) != first:
        findings.add(_UNREPEATABLE)
        return
    if any("global random state" in fault for fault in findings.faults):
        return  # which would explain any further difference
    if findings.attempt(lambda: course(instances=(2, 1, 3)), "with three runs at once") != first:
        findings.add("a run depends on the others in its batch; they must share no state")
    if not may_read_optimum and findings.attempt(lambda: course(optimum=-1e3)) != first:
        findings.add("it reads the optimum, which a real problem does not give")


def check_environment(
    env: str, parts: dict[str, Any], findings: Findings, tries_actions: bool
) -> None:
    """`parts` holds `actions`, `features` or both."""
    episodes = findings.attempt(lambda: Episodes(env, 1, [_DIM], _BUDGET, **parts))
    if episodes is None:
        return
    layout = ActionLayout(episodes.actions.space)
    if len(episodes.actions.names) != layout.outputs:
        findings.add(f"it needs {layout.outputs} names, one for each choice and each number")
    method = PolicyMethod("part", env, parts, RandomActions(layout))
    check_runs(method, findings, episodes.features.needs_optimum)
    if findings.faults or not tries_actions:
        return
    # Every choice in turn, with the numbers spread over their range.
    count = max([*layout.choices, 2])
    constants = [
        [k % size for size in layout.choices] + [2 * k / (count - 1) - 1] * layout.continuous
        for k in range(count)
    ]
    courses = {
        findings.attempt(functools.partial(_course, replace(method, chooser=ConstantActions(each))))
        for each in constants
    }
    if len(courses) == 1 and not findings.has_crashed:
        findings.add("its actions have no effect: each leads to the same points")
