"""Checks what takes part in a run: an optimizer, an action set or a feature set.

It runs on *probes*: small problems that keep every point asked of them, and refuse a bad one.
"""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from metaopt.agents.networks.actions import ActionLayout
from metaopt.checking.findings import Findings
from metaopt.envs.episodes import Episodes, Observations
from metaopt.inputs.errors import InputError
from metaopt.kernels.arrays import Floats, Ints
from metaopt.objectives.problem import Evaluator, Problem, Suite
from metaopt.optimizers.user import check_in_box
from metaopt.solvers.method import Method, Run
from metaopt.solvers.policy_method import ConstantActions, PolicyMethod, RandomActions

_DIM, _BUDGET = 5, 800
_SIZES = [(_DIM, _BUDGET), (1, 200), (12, 200), (2, 1)]  # dimension and budget
_UNREPEATABLE = "it is not repeatable: the same seed gives another run"


def check_runs(method: Method, findings: Findings, may_read_optimum: bool = False) -> None:
    transcript = functools.partial(_transcript, method)
    for size, (function, name) in itertools.product(_SIZES, enumerate(FUNCTIONS)):
        circumstance = f"on {name}, in {size[0]}-D with a budget of {size[1]:,}"
        findings.attempt(functools.partial(transcript, function=function, size=size), circumstance)
        if findings.has_crashed:
            return
    first = findings.attempt(transcript)
    if findings.attempt(transcript) != first:
        findings.add(_UNREPEATABLE)
        return
    if any("global random state" in fault for fault in findings.faults):
        return  # which would explain any further difference
    if (
        findings.attempt(lambda: transcript(instances=(2, 1, 3)), "with three runs at once")
        != first
    ):
        findings.add("a run depends on the others in its batch; they must share no state")
    if not may_read_optimum and findings.attempt(lambda: transcript(optimum=-1e3)) != first:
        findings.add("it reads the optimum, which a real problem does not give")


def check_environment(
    env: str, parts: dict[str, Any], findings: Findings, tries_actions: bool
) -> None:
    """`parts` holds `actions`, `features` or `pool`."""
    episodes = findings.attempt(lambda: Episodes(env, 1, [_DIM], _BUDGET, **parts))
    if episodes is None:
        return
    layout = ActionLayout.of(episodes)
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
    transcripts = {
        findings.attempt(
            functools.partial(_transcript, replace(method, chooser=ConstantActions(each)))
        )
        for each in constants
    }
    if len(transcripts) == 1 and not findings.has_crashed:
        findings.add("its actions have no effect: each leads to the same points")


def _transcript(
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
    features = method.unstarted_run(dim, budget).features

    def watch(step: int, rows: Ints, observations: Observations, flat: Floats) -> None:
        for place in np.argwhere(~(np.abs(observations) <= features.limit)):
            value, name = observations[*place], features.names[place[-1]]
            raise InputError(f"the feature {name} is {value}, not within ±{features.limit:g}")
        for row, observation in zip(rows, observations, strict=True):
            probes.note(runs[row].problem, observation)

    method.run(runs, budget, watch)
    return probes.notes[function, 1]


def _bowl(points: Floats) -> Floats:
    """Its lowest point lies on a wall, which draws a method out of the box."""
    return np.sum((points - np.linspace(1.0, -0.3, points.shape[1])) ** 2, axis=1)


# No value is negative. The keys complete the phrase "on …".
FUNCTIONS: dict[str, Callable[[Floats], Floats]] = {
    "a bowl": _bowl,
    "a constant function": lambda points: np.ones(len(points)),
    "a function with values near 1e308": lambda points: 1.7e308 * np.sin(9 * points[:, 0]) ** 2,
    "a function that is often NaN": lambda x: np.where(x[:, 0] > -0.2, math.nan, _bowl(x)),
    "a function that is always NaN": lambda points: np.full(len(points), math.nan),
    # Starting points are drawn again until they differ, so only these two reach later steps.
    "a function that turns constant": lambda points: np.ones(len(points)),
    "a function that turns NaN": lambda points: np.full(len(points), math.nan),
}


class _ProbeEvaluator(Evaluator):
    def __init__(self, slots: int, max_dim: int) -> None:
        self._problems: dict[int, Problem] = {}
        self._started: set[int] = set()

    def load(self, slot: int, problem: Problem) -> float:
        assert isinstance(problem.suite, Probes)
        self._problems[slot], self._suite = problem, problem.suite
        return problem.suite.optimum

    def evaluate(
        self, slots: Ints, points: Floats, counts: Ints, values: Floats, unit_box: bool
    ) -> None:
        for slot in slots:
            problem = self._problems[slot]
            asked = points[slot, : counts[slot], : problem.dim].copy()
            check_in_box("it", asked)
            name, function = [*FUNCTIONS.items()][problem.function]
            is_early = "turns" in name and slot not in self._started
            self._started.add(slot)
            self._suite.note(problem, asked)
            values[slot, : len(asked)] = 1 + _bowl(asked) if is_early else function(asked)


class Probes(Suite):
    """They claim a negative `optimum`, which no run reaches and so no run should depend on."""

    name, functions, evaluator = "probe", range(len(FUNCTIONS)), _ProbeEvaluator

    def __init__(self, optimum: float) -> None:
        self.optimum = optimum
        self.notes: dict[tuple[int, int], bytes] = defaultdict(bytes)  # by function and instance

    def note(self, problem: Problem, array: np.ndarray) -> None:
        self.notes[problem.function, problem.instance] += array.tobytes()

    def check(self, function: int, instance: int, dim: int) -> None:
        """Every instance and dimension exists."""

    def bounds(self, function: int) -> Floats:
        return np.array([-1.0, 1.0])
