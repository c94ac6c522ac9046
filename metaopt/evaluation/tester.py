"""Runs methods on the same problems and seeds."""

import contextlib
import itertools
import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from metaopt.engine.engine import Engine, checked_budget
from metaopt.engine.ledger import curve_marks
from metaopt.engine.outcome import Outcome, error_of
from metaopt.errors import InputError, whole_number
from metaopt.kernels.arrays import Floats
from metaopt.objectives.function import FunctionSuite
from metaopt.objectives.problem_set import ProblemSet
from metaopt.objectives.suites import problem
from metaopt.solvers.method import Method, Run
from metaopt.storage.results import Results
from metaopt.storage.runs_csv import runs_table
from metaopt.workers.local import one_torch_thread, run_jobs

_RUNS_PER_JOB = 128
_MOST_RUNS = 100_000
_WARM_UP_BUDGET = 3_000


class Measured(NamedTuple):
    """One method's runs, in the order of the plan."""

    outcome: Outcome
    seconds: Floats


class Plan:
    """The runs that every method makes. Repeat k of each problem has the seed `seed + k`."""

    def __init__(
        self, problems: ProblemSet, budget: int, runs: int = 1, seed: int = 0, workers: int = 1
    ) -> None:
        self.problems, self.budget = problems, checked_budget(budget)
        self.workers = whole_number("workers", workers, 1, 1024)
        first_seed = whole_number("seed", seed, 0, 2**62)
        self.seeds = range(first_seed, first_seed + whole_number("runs", runs, 1, _MOST_RUNS))
        for suite in (group.suite for group in problems.groups):
            if isinstance(suite, FunctionSuite) and math.isnan(suite.optimum):
                raise InputError(f"errors need the optimum, which {suite.name} does not give")
        listed = sorted(problems.problems(), key=lambda each: each.dim)
        if len(set(map(str, listed))) < len(listed):
            raise InputError("two problems have the same name; give each function its own")
        self.runs = [Run(each, seed) for each in listed for seed in self.seeds]

    def check(self, methods: Sequence[Method]) -> None:
        for method in methods:
            method.check(self.problems.dims, self.budget)

    def warm_up(self, method: Method) -> None:
        """Load the kernels, so that the method's CPU time does not include that."""
        first = self.runs[0].problem
        with contextlib.suppress(InputError):  # it need not accept another budget or problem
            if isinstance(first.suite, FunctionSuite):  # a user's function must see no extra call
                first = problem("bbob", 24, 1, first.dim)
            method.run([Run(first, 0)], min(self.budget, _WARM_UP_BUDGET))

    def measure(self, run: Callable[[Sequence[Run], int], Engine], bar: tqdm) -> Measured:
        def work(batch: list[Run]) -> Measured:
            began = time.thread_time()
            outcome = run(batch, self.budget).outcome(np.arange(len(batch)))
            shares = outcome.evaluations / outcome.evaluations.sum()
            return Measured(outcome, shares * (time.thread_time() - began))

        parts = []
        for part in run_jobs(work, self._batches(), self.workers):
            parts.append(part)
            bar.update(len(part.seconds))
        outcomes, seconds = zip(*parts, strict=True)
        return Measured(Outcome.join(outcomes), np.concatenate(seconds))

    def results(self, measured: Mapping[str, Measured]) -> Results:
        outcome = Outcome.join([each.outcome for each in measured.values()])
        labels = [
            (name, each.suite.name, each.function, each.instance, each.dim, seed, self.budget)
            for name in measured
            for each, seed in self.runs
        ]
        figures = zip(labels, outcome.evaluations, outcome.best, outcome.error, strict=True)
        return Results(
            runs=runs_table([(*label, *rest) for label, *rest in figures]),
            marks=curve_marks(self.budget),
            curves=error_of(outcome.curves, outcome.optimum[:, None]),
            hits=outcome.hits,
            seconds=np.concatenate([each.seconds for each in measured.values()]),
            exposure=np.full(len(labels), -1),
        )

    def _batches(self) -> list[list[Run]]:
        """Batches of one dimension each, so that small problems do not get large ones' memory."""
        batches = []
        for _, group in itertools.groupby(self.runs, key=lambda run: run.problem.dim):
            same = list(group)
            size = min(_RUNS_PER_JOB, math.ceil(len(same) / self.workers))
            batches += [same[start : start + size] for start in range(0, len(same), size)]
        return batches


@one_torch_thread()
def run_methods(
    methods: Sequence[Method],
    problems: ProblemSet,
    budget: int,
    runs: int = 1,
    seed: int = 0,
    workers: int = 1,
    progress: bool = False,
) -> Results:
    """The methods' runs alone, without controls or traces."""
    plan = Plan(problems, budget, runs, seed, workers)
    plan.check(methods)
    with tqdm(total=len(methods) * len(plan.runs), unit="run", disable=not progress) as bar:
        return plan.results({method.name: plan.measure(method.run, bar) for method in methods})
