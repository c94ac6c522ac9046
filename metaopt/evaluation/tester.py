"""Runs methods on the same problems and seeds."""

import contextlib
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from metaopt.errors import located
from metaopt.evaluation.batches import Batch, KeptBatches
from metaopt.evaluation.fingerprinting import (
    StateWatch,
    Watched,
    is_noisy,
    probed_difference,
    subjects,
    suspicion,
    values_by_problem,
)
from metaopt.evaluation.plan import Plan, largest_batch
from metaopt.evaluation.recording import Recorder, record
from metaopt.kernels.arrays import Records
from metaopt.objectives.function import FunctionSuite
from metaopt.objectives.problem import TARGET_ERROR
from metaopt.objectives.problem_set import ProblemSet
from metaopt.objectives.suites import problem
from metaopt.progress import ProgressBar
from metaopt.solvers.method import Method, Run
from metaopt.solvers.steered import Steered
from metaopt.storage.best_seen import excess, measure_from_best_seen
from metaopt.storage.fingerprints import Fingerprint, Fingerprints, joined, with_values
from metaopt.storage.results import PER_RUN, UNDERCUT, Results, subject
from metaopt.workers.local import one_thread
from metaopt.workers.pool import Workers

_WARM_UP_BUDGET = 3_000


class UndercutWarning(UserWarning):
    """A user's optimum is too high. Its arguments are the note and the problem."""

    def __str__(self) -> str:
        return self.args[0]


def _rounding(optimum: float) -> float:
    """Arithmetic's own, or the last decimal of an optimum that is given to nine digits or more."""
    last = 0.0 if optimum.is_integer() else 10.0 ** int(Decimal(repr(optimum)).as_tuple().exponent)
    return max(1e-12 * abs(optimum), min(last, TARGET_ERROR * abs(optimum)))


class _Job(NamedTuple):
    method: str
    runs: Sequence[int]
    is_recorded: bool
    knows_optimum: bool = True


class _Runner:
    """What a worker needs for any job. If `is_timed`, it warms each method up first."""

    def __init__(self, plan: Plan, methods: Sequence[Method], is_timed: bool) -> None:
        self._plan, self._methods = plan, {method.name: method for method in methods}
        self._cold = set(self._methods) if is_timed else set()
        self._is_timed = is_timed
        self._watch: StateWatch | None = None

    def prepare(self) -> None:
        """Only a worker calls this."""
        self._warm_up(next(iter(self._methods.values())))
        self._watch = StateWatch() if self._is_timed else None

    def __call__(self, job: _Job) -> Batch:
        if not self._watch:
            return self._play(job)
        with self._watch.during(self._methods[job.method], self._plan, job.runs) as state:
            return self._play(job)._replace(state=state)

    def _play(self, job: _Job) -> Batch:
        plan = Watched(self._plan, job.knows_optimum)
        method, recording = self._methods[job.method], None
        if method.name in self._cold:
            self._warm_up(method)
        began = time.thread_time()
        if job.is_recorded:
            assert isinstance(method, Steered)
            engine, recording = record(method, plan, job.runs)
        else:
            engine = method.run([plan.run(number) for number in job.runs], plan.budget)
        outcome = engine.outcome(np.arange(len(job.runs)))
        seconds = time.thread_time() - began
        return Batch(job.method, np.array(job.runs), outcome, seconds, recording, plan.seen())

    def _warm_up(self, method: Method) -> None:
        """Load the kernels, so that the method's CPU time does not include that."""
        first = self._plan.listed[0]
        with contextlib.suppress(Exception):  # it need not accept another budget or problem
            if isinstance(first.suite, FunctionSuite):  # a user's function must see no extra call
                first = problem("bbob", 24, 1, first.dim)
            method.run([Run(first, 0)], min(self._plan.budget, _WARM_UP_BUDGET))
        self._cold.discard(method.name)


class Tester:
    """Fills in the results of the methods `names`, batch by batch.

    Runs that are `kept` from before are not made again, and each new batch is added to them.
    """

    def __init__(
        self,
        plan: Plan,
        names: Sequence[str],
        workers: Workers,
        is_timed: bool = False,
        kept: KeptBatches | None = None,
    ) -> None:
        self._plan, self._workers, self._is_timed, self._kept = plan, workers, is_timed, kept
        self._first_row = {name: k * len(plan) for k, name in enumerate(names)}
        self.results = plan.blank_results(names)
        self.notes: list[str] = []
        self._earlier: Fingerprints = {}  # with the values in the runs that were kept
        self._measured: list[Method] = []
        self._undercut: set[int] = set()  # problems, by their place in the plan
        self._has_stopped = np.zeros(len(self.results.runs), np.bool_)  # at its given optimum

    def rows(self, name: str) -> slice:
        return slice(self._first_row[name], self._first_row[name] + len(self._plan))

    @one_thread()
    def measure(
        self,
        methods: Sequence[Method],
        bar: ProgressBar | None = None,
        recorders: Mapping[str, Recorder] | None = None,
    ) -> None:
        recorders = recorders or {}
        is_due = {method.name: np.ones(len(self._plan), np.bool_) for method in methods}

        def enter(batch: Batch) -> None:
            is_new = is_due[batch.method][batch.runs].any()
            is_due[batch.method][batch.runs] = False
            self._enter(batch)
            if batch.recording:
                recorders[batch.method].add(batch.recording)
            if bar is not None and is_new:
                bar.update(len(batch.runs))

        samples: dict[int, tuple[int, Records]] = {}  # a kept run on each user's problem
        for batch in self._kept.of([*is_due]) if self._kept else ():
            enter(batch)
            self._note_values(batch, self._earlier)
            for run in np.unique(batch.seen["run"]).tolist():
                samples[run // len(self._plan.seeds)] = run, batch.seen[batch.seen["run"] == run]
        jobs = [
            _Job(name, due, name in recorders)
            for runs in self._plan.batches(len(methods), self._workers.count)
            for name in is_due
            for due in self._cut(np.array(runs)[is_due[name][runs]].tolist())
        ]
        if self._kept and samples:  # first the runs that begin at points whose values are known
            is_kept = ~np.all([*is_due.values()], axis=0)
            jobs.sort(key=lambda job: not is_kept[job.runs].any())
            is_open = np.any([*is_due.values()], axis=0).reshape(-1, len(self._plan.seeds))
            is_checked = is_open & is_kept.reshape(is_open.shape)
            for place, (run, seen) in samples.items():
                if is_open[place].any() and not is_checked[place].any():
                    name = subject("problem", self._plan.listed[place])
                    if part := probed_difference(self._plan, run, seen, self._earlier[name]):
                        raise self._kept.journal.changed(name, part)
        self._run(methods, jobs, enter)
        self._measured += methods
        if self._undercut:
            self._finish_stopped_runs()

    def _run(
        self, methods: Sequence[Method], jobs: list[_Job], enter: Callable[[Batch], None]
    ) -> None:
        runner = _Runner(self._plan, methods, self._is_timed)
        with contextlib.closing(self._workers.map(runner, jobs, runner.prepare)) as done:
            for batch in done:
                if self._kept:
                    self._check_values(batch, self._kept)
                    is_second = self._has_stopped[self.rows(batch.method)][batch.runs].any()
                    self._kept.add(
                        batch, bool(is_second), subjects(self._plan, batch.runs.tolist())
                    )
                enter(batch)

    def _finish_stopped_runs(self) -> None:
        """An optimum that is undercut counts as unknown, so no run may end there."""
        places = np.arange(len(self._plan)) // len(self._plan.seeds)
        is_wrong = np.isin(places, [*self._undercut])
        jobs = [
            _Job(name, due, is_recorded=False, knows_optimum=False)
            for name in (method.name for method in self._measured)
            for is_due in [is_wrong & self._has_stopped[self.rows(name)]]
            for runs in self._plan.batches(len(self._measured), self._workers.count)
            for due in self._cut(np.array(runs)[is_due[runs]].tolist())
        ]
        # Some features cannot do without the optimum, and their refusal should say why it is gone.
        with located(self.notes[-1].partition(". ")[0]):
            self._run(self._measured, jobs, self._enter)

    def copy(self, source: str, target: str) -> None:
        """Give one method the runs of another."""
        results = self.results
        figures = [results.runs[column] for column in ("evaluations", "best", "error")]
        for array in (*figures, *(getattr(results, name) for name in PER_RUN)):
            array[self.rows(target)] = array[self.rows(source)]

    def _cut(self, runs: list[int]) -> list[list[int]]:
        suites = (self._plan.run(k).problem.suite for k in runs)
        size = min((largest_batch(suite, bool(self._kept)) for suite in suites), default=1)
        return [runs[first : first + size] for first in range(0, len(runs), size)]

    def _check_optima(self, batch: Batch) -> None:
        """A user's optimum that is too high ends runs early, and would pass for success."""
        runs, outcome = batch.runs.tolist(), batch.outcome
        for k in np.flatnonzero(outcome.best < outcome.optimum - TARGET_ERROR):
            if outcome.optimum[k] - outcome.best[k] <= _rounding(float(outcome.optimum[k])):
                continue
            place = runs[k] // len(self._plan.seeds)
            undercut = self._plan.listed[place]
            if isinstance(undercut.suite, FunctionSuite) and place not in self._undercut:
                self._undercut.add(place)
                self.notes.append(
                    f"{undercut}{UNDERCUT}, {outcome.optimum[k]:.12g}. So that counts as unknown, "
                    "and no run ends there."
                )
                warnings.warn(UndercutWarning(self.notes[-1], undercut), stacklevel=2)

    def _note_values(self, batch: Batch, fingerprints: Fingerprints) -> None:
        held = self._kept.journal.job.fingerprints if self._kept else {}
        for name, values in values_by_problem(self._plan, batch.seen).items():
            known = fingerprints.get(name) or held.get(name, Fingerprint())
            fingerprints[name] = with_values(known, values)

    def _check_values(self, batch: Batch, kept: KeptBatches) -> None:
        """A resumed function must give the values that it gave before."""
        for name, values in values_by_problem(self._plan, batch.seen).items():
            earlier = self._earlier.get(name, Fingerprint())
            if part := suspicion(earlier, dict(values)):
                run = next(k for k in batch.runs.tolist() if name in subjects(self._plan, [k]))
                if not is_noisy(self._plan, run):
                    kept.take_back()
                    raise kept.journal.changed(name, part)
                self._earlier[name] = replace(earlier, noise="seen")

    def _enter(self, batch: Batch) -> None:
        results, outcome = self.results, batch.outcome
        self._note_values(batch, results.fingerprints)
        for name, parts in (batch.state or {}).items():
            changed = Fingerprint(dict.fromkeys(parts, "changes"))
            results.fingerprints[name] = joined(results.fingerprints.get(name, changed), changed)
        self._check_optima(batch)
        rows = self._first_row[batch.method] + batch.runs
        self._has_stopped[rows] = outcome.error <= TARGET_ERROR
        results.best_seen[rows] = is_unknown = np.isnan(outcome.optimum)
        # The run's own best stands in for an unknown optimum, until all runs are in.
        reference = np.where(is_unknown, outcome.best, outcome.optimum)
        results.runs["evaluations"][rows] = outcome.evaluations
        results.runs["best"][rows] = outcome.best
        results.runs["error"][rows] = excess(outcome.best, reference)
        results.curves[rows] = excess(outcome.curves, reference[:, None])
        results.hits[rows] = outcome.hits
        results.seconds[rows] = batch.seconds * outcome.evaluations / outcome.evaluations.sum()


def run_methods(
    methods: Sequence[Method],
    problems: ProblemSet,
    budget: int,
    runs: int = 1,
    seed: int = 0,
    workers: int | Workers = 1,
) -> Results:
    """The methods' runs alone, without controls or traces. `workers` may be some in use."""
    plan = Plan(problems, budget, runs, seed)
    plan.check(methods)
    with contextlib.ExitStack() as cleanup:
        pool = workers if isinstance(workers, Workers) else cleanup.enter_context(Workers(workers))
        tester = Tester(plan, [method.name for method in methods], pool)
        tester.measure(methods)
    measure_from_best_seen(tester.results)
    return tester.results
