"""Runs methods on the same problems and seeds, in batches that workers share."""

import contextlib
import copy
import math
import time
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from metaopt.engine.engine import Engine
from metaopt.engine.ledger import TARGETS, Outcome, curve_marks, excess
from metaopt.envs.episodes import Observations
from metaopt.inputs.errors import located
from metaopt.inputs.limits import require_memory
from metaopt.kernels.arrays import Floats, Ints, Records
from metaopt.objectives.problem import TARGET_ERROR, Problem
from metaopt.objectives.problem_set import ProblemSet
from metaopt.objectives.suites import problem
from metaopt.objectives.user_function import FunctionSuite
from metaopt.solvers.fingerprints import FIRST_VALUE, FirstValues, State, StateWatch
from metaopt.solvers.method import Method, Run
from metaopt.solvers.policy_method import PolicyMethod
from metaopt.solvers.run_list import RunList, results_needs
from metaopt.workers.local import one_thread
from metaopt.workers.pool import Workers

UNDERCUT = " has values below its given optimum"  # in a note, after the problem's name
_SAMPLED_RUNS = 48  # whose states are recorded
_RUNS_IN_A_SCHEDULE = 1_000  # in each dimension, so that memory does not grow with the runs
_WARM_UP_BUDGET = 3_000


class UndercutWarning(UserWarning):
    """A user's optimum is too high. Its arguments are the note and the problem."""

    def __str__(self) -> str:
        return self.args[0]


class Recording(NamedTuple):
    """What an agent did and saw in a batch: for its blind schedule, and for plots."""

    taken: list[tuple[int, int, Floats]]  # dimension, step, flat actions
    states: dict[tuple[int, int], tuple[Observations, float]]  # by run and step


class RunBatch(NamedTuple):
    """Finished runs of one method."""

    method: str
    runs: Ints  # their numbers in the `RunList`
    outcome: Outcome
    seconds: float = 0.0
    recording: Recording | None = None
    first_values: Records = np.zeros(0, FIRST_VALUE)  # of the runs on users' functions
    is_rerun: bool = False  # they were made again, since their given optimum was undercut
    state: State | None = None  # what a worker saw the code change in itself


Keep = Callable[[RunBatch], None]


class Tester:
    """Gathers the runs of the methods `names`, batch by batch.

    `table[m, k]` holds run k of method m, with no evaluations until it is made. A timed tester
    warms each method up first. Batches are smaller if each `is_saved`, so that a kill loses less.
    The methods in `recorded` also report their actions.
    """

    def __init__(
        self,
        runs: RunList,
        names: Sequence[str],
        workers: Workers,
        is_timed: bool = False,
        is_saved: bool = False,
        recorded: Collection[str] = (),
    ) -> None:
        require_memory(results_needs(len(names) * len(runs)))
        self.runs, self.names, self._workers = runs, list(names), workers
        self._is_timed, self._is_saved, self._recorded = is_timed, is_saved, {*recorded}
        columns: list[tuple] = [("evaluations", np.int64), ("best_seen", np.bool_)]
        columns += [(name, np.float64) for name in ("best", "error", "seconds", "best_sample")]
        columns += [("curves", np.float64, curve_marks(runs.budget).shape)]
        columns += [("hits", np.int64, TARGETS.shape)]
        self.table = np.zeros((len(names), len(runs)), np.dtype(columns, align=True))
        self.undercut: dict[Problem, str] = {}  # a note on each optimum that is too high
        self._methods: list[Method] = []  # all that were asked to run so far

    def rows(self, name: str) -> Records:
        return self.table[self.names.index(name)]

    def due(self, methods: Sequence[Method]) -> dict[str, NDArray[np.bool_]]:
        """Which runs each method has yet to make."""
        return {method.name: self.rows(method.name)["evaluations"] == 0 for method in methods}

    def run(self, methods: Sequence[Method], keep: Keep | None = None) -> None:
        """Make the runs that are due. Each batch goes to `keep`, which may refuse it by raising."""
        self._methods += methods
        self._run(methods, self.due(methods), keep, is_rerun=False)
        if self.undercut:  # such an optimum counts as unknown, so no run may end there
            is_wrong = np.repeat([p in self.undercut for p in self.runs.listed], self.runs.repeats)
            due = {each.name: is_wrong & _is_solved(self.rows(each.name)) for each in self._methods}
            # Some features cannot do without the optimum. Their refusal should say why it is gone.
            with located([*self.undercut.values()][-1].partition(". ")[0]):
                self._run(self._methods, due, keep, is_rerun=True)

    def add(self, batch: RunBatch) -> None:
        """Enter a batch, which may also be one from before an interruption."""
        self._check_optima(batch)
        outcome, rows = batch.outcome, np.zeros(len(batch.runs), self.table.dtype)
        rows["best_seen"] = is_unknown = np.isnan(outcome.optimum)
        # The run's own best stands in for an unknown optimum, until all runs are in.
        reference = np.where(is_unknown, outcome.best, outcome.optimum)
        rows["evaluations"], rows["best"] = outcome.evaluations, outcome.best
        rows["error"], rows["hits"] = excess(outcome.best, reference), outcome.hits
        rows["best_sample"] = np.maximum(outcome.best_sample - reference, 0.0)
        rows["curves"] = excess(outcome.curves, reference[:, None])
        rows["seconds"] = batch.seconds * outcome.evaluations / outcome.evaluations.sum()
        self.rows(batch.method)[batch.runs] = rows

    def _run(
        self,
        methods: Sequence[Method],
        due: Mapping[str, NDArray[np.bool_]],
        keep: Keep | None,
        is_rerun: bool,
    ) -> None:
        tasks = [
            _Task(name, numbers, is_rerun, is_recorded=name in self._recorded and not is_rerun)
            for name, numbers in self.runs.batches(due, self._workers.count, self._is_saved)
        ]
        # Runs that another method has made come first: they show at once if a function changed.
        is_made = ~np.all([*due.values()], axis=0)
        tasks.sort(key=lambda task: not is_made[task.runs].any())
        runner = _Runner(self.runs, methods, self._is_timed)
        with contextlib.closing(self._workers.map(runner, tasks, runner.prepare)) as batches:
            for batch in batches:
                if keep:
                    keep(batch)
                self.add(batch)

    def _check_optima(self, batch: RunBatch) -> None:
        """A user's optimum that is too high ends runs early, and would pass for success."""
        best, optimum = batch.outcome.best, batch.outcome.optimum
        for k in np.flatnonzero(best < optimum - TARGET_ERROR):
            tested = self.runs[batch.runs[k]].problem
            is_new = isinstance(tested.suite, FunctionSuite) and tested not in self.undercut
            if is_new and optimum[k] - best[k] > _rounding(float(optimum[k])):
                self.undercut[tested] = note = (
                    f"{tested}{UNDERCUT}, {optimum[k]:.12g}. So that counts as unknown, "
                    "and no run ends there."
                )
                warnings.warn(UndercutWarning(note, tested), stacklevel=2)


@one_thread()
def run_methods(
    methods: Sequence[Method],
    problems: ProblemSet,
    budget: int,
    runs: int = 1,
    seed: int = 0,
    workers: Workers | None = None,
) -> Tester:
    """Make the methods' runs alone, without controls or a journal; by default in this process."""
    run_list = RunList(problems, budget, runs, seed)
    run_list.check(methods)
    tester = Tester(run_list, [method.name for method in methods], workers or Workers(1))
    tester.run(methods)
    return tester


def _is_solved(rows: Records) -> NDArray[np.bool_]:
    return ~rows["best_seen"] & (rows["error"] <= TARGET_ERROR)


def _rounding(optimum: float) -> float:
    """Arithmetic's own, or the last decimal of an optimum that is given to nine digits or more."""
    last = 0.0 if optimum.is_integer() else 10.0 ** int(Decimal(repr(optimum)).as_tuple().exponent)
    return max(1e-12 * abs(optimum), min(last, TARGET_ERROR * abs(optimum)))


def without_optimum(given: Problem) -> Problem:
    """A user's problem as if they had given no optimum."""
    if not isinstance(suite := copy.copy(given.suite), FunctionSuite):
        return given
    suite.optimum = math.nan
    return replace(given, suite=suite)


class _Task(NamedTuple):
    method: str
    runs: list[int]
    is_rerun: bool
    is_recorded: bool


class _Runner:
    """Turns tasks into batches, in the caller and as a copy in each worker."""

    def __init__(self, runs: RunList, methods: Sequence[Method], is_timed: bool) -> None:
        self._runs, self._methods = runs, {method.name: method for method in methods}
        self._is_timed, self._cold = is_timed, set(self._methods if is_timed else ())
        self._watch: StateWatch | None = None

    def prepare(self) -> None:
        """Only a worker calls this."""
        self._warm_up(next(iter(self._methods.values())))
        self._watch = StateWatch() if self._is_timed else None

    def __call__(self, task: _Task) -> RunBatch:
        method, runs = self._methods[task.method], [self._runs[k] for k in task.runs]
        if task.is_rerun:
            runs = [Run(without_optimum(run.problem), run.seed) for run in runs]
        values, recording = FirstValues(), None
        with self._watch.during(method, runs) if self._watch else contextlib.nullcontext() as state:
            if method.name in self._cold:
                self._warm_up(method)
            runs, began = [*map(values.watch, task.runs, runs)], time.thread_time()
            if task.is_recorded and isinstance(method, PolicyMethod):
                engine, recording = _record(method, runs, task.runs, self._runs)
            else:
                engine = method.run(runs, self._runs.budget)
            outcome, seconds = engine.outcome(np.arange(len(runs))), time.thread_time() - began
        numbers, first = np.array(task.runs), values.table()
        batch = RunBatch(method.name, numbers, outcome, seconds, recording, first, task.is_rerun)
        return batch._replace(state=state)

    def _warm_up(self, method: Method) -> None:
        """Load the kernels, so that the method's CPU time does not include that."""
        first = self._runs.listed[0]
        with contextlib.suppress(Exception):  # it need not accept another budget or problem
            if isinstance(first.suite, FunctionSuite):  # a user's function must see no extra call
                first = problem("bbob", 24, 1, first.dim)
            method.run([Run(first, 0)], min(self._runs.budget, _WARM_UP_BUDGET))
        self._cold.discard(method.name)


def _record(
    agent: PolicyMethod, runs: Sequence[Run], numbers: Sequence[int], whole: RunList
) -> tuple[Engine, Recording]:
    """Make the runs with these numbers, and note what the agent does in a sample of the whole."""
    recording, dim = Recording([], {}), runs[0].problem.dim
    # Where a run has a decision for each evaluation, fewer runs are kept, and ever fewer states.
    is_dense = agent.action_set(dim, whole.budget).is_dense
    count = _SAMPLED_RUNS if is_dense else _RUNS_IN_A_SCHEDULE
    keeps_actions = np.isin(numbers, _evenly(whole.by_dim[dim], count))
    keeps_states = np.isin(numbers, _evenly(range(len(whole)), _SAMPLED_RUNS))

    def watch(step: int, rows: Ints, observations: Observations, flat: Floats) -> None:
        if len(kept := flat[keeps_actions[rows]]):
            recording.taken.append((dim, step, kept.astype(np.float32)))
        if is_dense and step != math.isqrt(step) ** 2:
            return
        for k in np.flatnonzero(keeps_states[rows]):
            recording.states[numbers[rows[k]], step] = observations[k].copy(), flat[k].flat[0]

    return agent.run(runs, whole.budget, watch), recording


def _evenly(runs: range, most: int) -> Ints:
    return np.linspace(runs[0], runs[-1], min(most, len(runs))).round().astype(np.int64)
