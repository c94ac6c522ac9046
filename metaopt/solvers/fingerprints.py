"""Takes the fingerprints of a job's problems and methods, and notes the values that runs see."""

import contextlib
import copy
import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from metaopt.files.fingerprints import (
    UNTRIED,
    Fingerprint,
    Fingerprints,
    subject,
    with_values,
    without_state,
)
from metaopt.inputs.errors import InputError
from metaopt.inputs.references import resolve
from metaopt.kernels.arrays import Floats, Records
from metaopt.objectives.cec.suite import CECSuite
from metaopt.objectives.code_digest import WRITES_FILES, array_content, digests
from metaopt.objectives.problem import Problem
from metaopt.objectives.problem_set import ProblemSet
from metaopt.objectives.user_function import FunctionSuite
from metaopt.optimizers.catalogue import parse_optimizer
from metaopt.solvers.method import Baseline, Method, Run
from metaopt.solvers.policy_method import PolicyMethod

FIRST_VALUE = np.dtype([("run", np.int64), ("point", "U16"), ("value", np.float64)])
_FIRST_POINTS = 4  # of a run; methods share them

State = dict[str, set[str]]  # by fingerprint, the parts that its code changes itself


def _digest(*arrays: Any) -> str:
    return hashlib.sha256(b"".join(map(array_content, arrays))).hexdigest()[:16]


def code_fingerprint(thing: Any) -> Fingerprint:
    parts, may_vary = digests(thing)
    if parts.pop(WRITES_FILES, None):
        parts[UNTRIED] = "yes"
    return Fingerprint(parts, noise="possible" if may_vary else "unlikely")


def problem_fingerprints(problems: ProblemSet) -> Fingerprints:
    """Of those that their names do not define. The set may be too large to list."""
    found: Fingerprints = {}
    for group in problems.groups:
        if isinstance(suite := group.suite, FunctionSuite):
            code = code_fingerprint(suite.code)
            given = {"its bounds": _digest(suite.box), "its optimum": f"{suite.optimum + 0.0:.12g}"}
            given |= {
                "its integers": _digest(suite.integers),
                "its constraints": str(len(suite.constraints)),
            }
            name = subject("problem", Problem(suite, *suite.numbers))
            while name in found:  # a training may have namesakes
                name += "'"
            found[name] = replace(code, parts=given | code.parts)
        elif isinstance(suite, CECSuite) and 0 in (group.instances or ()):
            for function, dim in group.pairs:
                name = subject("problem", Problem(suite, function, 0, dim))
                data = Fingerprint({"its CEC data": _digest(*suite.instance(function, 0, dim))})
                if found.setdefault(name, data) != data:
                    raise InputError(f"{name} is given twice, with different data files")
    return found


def _method_parts(method: Method) -> dict[str, str]:
    if isinstance(method, PolicyMethod):
        training = method.about.training
        parts = {key: method.options.get(key) for key in ("actions", "features")}
        members = enumerate(method.options.get("pool", ()), 1)
        parts |= {f"member {k}": each for k, each in members if not isinstance(each, str)}
        for key in ("agent", "network"):
            if ":" in (name := training.get("config", {}).get(key, "")):
                parts[key] = resolve(name)
        return {
            f"its {key}: {name}": digest
            for key, part in parts.items()
            if part is not None
            for name, digest in digests(part)[0].items()
        }
    code = method.user_code if isinstance(method, Baseline) else method
    parameters = method.parameters if isinstance(method, Baseline) else {}
    found = {"being built in": "yes" if code is None else "no"}
    found |= {f"its parameter {name}": repr(value) for name, value in parameters.items()}
    return found if code is None else found | digests(code)[0]


def method_fingerprints(methods: Sequence[Method]) -> Fingerprints:
    return {subject("method", each.name): Fingerprint(_method_parts(each)) for each in methods}


def user_problems(runs: Iterable[Run]) -> dict[str, FunctionSuite]:
    """The users' functions among the runs' problems, by the names of their fingerprints."""
    problems = (run.problem for run in runs)
    return {subject("problem", p): p.suite for p in problems if isinstance(p.suite, FunctionSuite)}


class StateWatch:
    """Finds what changes in a worker's copy of the code, which the caller's copy cannot show."""

    def __init__(self) -> None:
        self._done: set[str] = set()

    @contextlib.contextmanager
    def during(self, method: Method, runs: Iterable[Run]) -> Iterator[State]:
        """The table is filled at the end. Each function and method is watched once."""
        due = {k: suite for k, suite in user_problems(runs).items() if k not in self._done}
        methods = [] if method.name in self._done else [method]
        self._done |= {*due, method.name}

        def take() -> Fingerprints:
            found = {name: code_fingerprint(suite.code) for name, suite in due.items()}
            return found | method_fingerprints(methods)

        before, state = take(), State()
        yield state
        for name, steady in without_state(before, take()).items():
            state[name] = before[name].parts.keys() - steady.parts.keys()


class FirstValues:
    """Notes the first values of each run on a user's function. It adds no call."""

    def __init__(self) -> None:
        self._rows: list[tuple[int, str, float]] = []

    def watch(self, number: int, run: Run) -> Run:
        """The run to make in place of `run`."""
        if not isinstance(run.problem.suite, FunctionSuite):
            return run
        suite: Any = copy.copy(run.problem.suite)
        value_at, turns = run.problem.suite.value, iter(range(_FIRST_POINTS))

        def noting(point: Floats) -> float:
            if next(turns, None) is None:
                return value_at(point)
            place = hashlib.sha256(point.tobytes()).hexdigest()[:16]  # the function may alter it
            if math.isfinite(value := value_at(point)):
                self._rows.append((number, place, value))
            return value

        suite.value = noting
        return Run(replace(run.problem, suite=suite), run.seed)

    def table(self) -> Records:
        return np.array(self._rows, FIRST_VALUE)


def evaluate_first_point(run: Run, times: int) -> Fingerprint:
    """The value at the point where every method starts this run, and whether it varies."""
    values, first_point = FirstValues(), Baseline(*parse_optimizer("random-search"))
    for _ in range(times):
        first_point.run([values.watch(0, run)], 1)
    return with_values(Fingerprint(), values.table()[["point", "value"]].tolist())
