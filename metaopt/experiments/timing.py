"""The times T0, T1 and T2, by which the CEC competitions measure an algorithm's own cost."""

import contextlib
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from metaopt.kernels.arrays import LANES
from metaopt.kernels.compile import kernel
from metaopt.objectives.cec.suite import CECSuite
from metaopt.objectives.problem import Problem
from metaopt.objectives.suites import problem, split_label
from metaopt.results.results import TIMES, Trace
from metaopt.solvers.method import Method, Run
from metaopt.solvers.run_list import RunList

_EVALUATIONS, _RUNS, _POINTS_AT_ONCE, _WARM_UP_BUDGET = 200_000, 5, 1_000, 1_000


def competition_times(methods: Sequence[Method], runs: RunList) -> dict[str, Trace]:
    """Each method's T0, T1 and T2 in CPU seconds, in each dimension that has CEC problems.

    Its runs keep to the comparison's budget, since a method may be slow beyond that, and end at
    the optimum. So T2 is scaled to 200,000 evaluations.
    """
    tested = {
        (split_label(group.suite.name)[0], dim)
        for group in runs.problems.groups
        if isinstance(group.suite, CECSuite)
        for _, dim in group.pairs
    }
    budget, found = min(runs.budget, _EVALUATIONS), {method.name: Trace() for method in methods}
    for suite, dim in sorted(tested):
        first = problem(suite, 1, 1, dim)
        _arithmetic(0.55, 1)
        t0, t1 = _seconds(_arithmetic, 0.55, _EVALUATIONS)[0], _evaluation_seconds(first)
        for method in methods:
            with contextlib.suppress(Exception):  # a user's may be written for its problems alone
                method.run([Run(first, 0)], min(budget, _WARM_UP_BUDGET))
                seconds, engine = _seconds(
                    method.run, [Run(first, k) for k in range(_RUNS)], budget
                )
                t2 = seconds * _EVALUATIONS / engine.used.sum()
                found[method.name][f"{TIMES}{suite}:f1:d{dim}"] = np.array([t0, t1, t2])
    return found


def _seconds(function: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    began = time.thread_time()
    result = function(*arguments)
    return time.thread_time() - began, result


@kernel
def _arithmetic(x: float, rounds: int) -> float:
    """The test program of CEC2022's report, compiled as the optimizers are."""
    for _ in range(rounds):
        x = (x + x) / 2
        x = math.exp(math.log(math.sqrt(x * x)))
        x = x / (x + 2)
    return x


def _evaluation_seconds(first: Problem) -> float:
    """In batches, as the engine evaluates."""
    evaluator = first.suite.evaluator(1, first.dim)
    evaluator.load(0, first)
    shape = 1, _POINTS_AT_ONCE, first.dim + -first.dim % LANES
    points, values = np.random.default_rng(0).uniform(-1, 1, shape), np.zeros(shape[:2])
    arguments = np.zeros(1, np.int64), points, np.array([_POINTS_AT_ONCE]), values, True
    evaluator.evaluate(*arguments)
    batches = range(_EVALUATIONS // _POINTS_AT_ONCE)
    return sum(_seconds(evaluator.evaluate, *arguments)[0] for _ in batches)
