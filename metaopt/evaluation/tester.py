"""Runs methods on the same problems and seeds."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from tqdm import tqdm

from metaopt.engine.engine import checked_budget
from metaopt.engine.ledger import curve_marks
from metaopt.engine.outcome import Outcome, error_of
from metaopt.errors import InputError, whole_number
from metaopt.objectives.function import FunctionSuite
from metaopt.objectives.problem_set import ProblemSet
from metaopt.solvers.method import Method, Run
from metaopt.storage.results import Results, runs_table
from metaopt.workers.local import run_jobs

_RUNS_PER_JOB = 128
_MOST_RUNS = 100_000


def run_methods(
    methods: Sequence[Method],
    problems: ProblemSet,
    budget: int,
    runs: int = 1,
    seed: int = 0,
    workers: int = 1,
    progress: bool = False,
) -> Results:
    """Repeat k of each problem has the seed `seed + k`."""
    budget, workers = checked_budget(budget), whole_number("workers", workers, 1, 1024)
    first_seed = whole_number("seed", seed, 0, 2**62)
    seeds = range(first_seed, first_seed + whole_number("runs", runs, 1, _MOST_RUNS))
    for method in methods:
        method.check(problems.dims, budget)
    for suite in (group.suite for group in problems.groups):
        if isinstance(suite, FunctionSuite) and math.isnan(suite.optimum):
            raise InputError(f"errors need the optimum, which {suite.name} does not give")
    planned = [Run(problem, seed) for problem in problems.problems() for seed in seeds]
    planned.sort(key=lambda run: run.problem.dim)
    jobs = [(method, batch) for method in methods for batch in _batches(planned, workers)]

    def work(job: tuple[Method, list[Run]]) -> Outcome:
        method, batch = job
        return method.run(batch, budget).outcome(np.arange(len(batch)))

    outcomes = []
    with tqdm(total=len(methods) * len(planned), unit="run", disable=not progress) as bar:
        for part in run_jobs(work, jobs, workers):
            outcomes.append(part)
            bar.update(len(part.best))
    outcome = Outcome.join(outcomes)
    labels = [
        (method.name, problem.suite.name, problem.function, problem.instance, problem.dim, seed)
        for method in methods
        for problem, seed in planned
    ]
    figures = zip(labels, outcome.evaluations, outcome.best, outcome.error, strict=True)
    return Results(
        runs=runs_table([(*label, budget, *rest) for label, *rest in figures]),
        marks=curve_marks(budget),
        curves=error_of(outcome.curves, outcome.optimum[:, None]),
        hits=outcome.hits,
    )


def _batches(planned: list[Run], workers: int) -> list[list[Run]]:
    """Batches of one dimension each, so that small problems do not get large ones' memory."""
    batches = []
    for _, group in itertools.groupby(planned, key=lambda run: run.problem.dim):
        same = list(group)
        size = min(_RUNS_PER_JOB, math.ceil(len(same) / workers))
        batches += [same[start : start + size] for start in range(0, len(same), size)]
    return batches
