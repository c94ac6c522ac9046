"""The runs that every method makes, and how they are cut into batches."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from metaopt.engine.ledger import TARGETS, curve_marks
from metaopt.errors import InputError, fold, whole_number
from metaopt.limits import MAX_RUNS, MAX_SEED, checked_budget
from metaopt.memory import require_memory
from metaopt.objectives.function import FunctionSuite
from metaopt.objectives.problem import Problem, Suite
from metaopt.objectives.problem_set import ProblemSet
from metaopt.solvers.method import Method, Run
from metaopt.storage.results import Results
from metaopt.storage.runs_csv import results_needs, runs_table

_LARGEST_BATCH, _LARGEST_BATCH_BYTES = 192, 5 * 10**8
_BATCHES_PER_WORKER = 4  # so that the last one leaves the others little to wait for
# A batch of a user's function gains little from its size, and an interruption loses all of it.
_LARGEST_BATCH_OF_OWN_FUNCTIONS = 4


def largest_batch(suite: Suite, is_kept: bool) -> int:
    """The most runs on this suite that go together, where batches are kept in a journal or not."""
    if not isinstance(suite, FunctionSuite):
        return _LARGEST_BATCH
    return 1 if suite.runs_alone else _LARGEST_BATCH_OF_OWN_FUNCTIONS if is_kept else _LARGEST_BATCH


def batch_count(runs: int, run_bytes: int, shares: int, most: int = _LARGEST_BATCH) -> int:
    """The fewest batches that fit in memory: a multiple of `shares`, or one for each run."""
    fitting = min(most, max(1, _LARGEST_BATCH_BYTES // run_bytes))
    return min(runs, shares * math.ceil(runs / (shares * fitting)))


class Plan:
    """Runs are numbered by dimension, problem and seed. Repeat k has the seed `seed + k`."""

    def __init__(self, problems: ProblemSet, budget: int, runs: int = 1, seed: int = 0) -> None:
        self.problems, self.budget = problems, checked_budget(budget)
        runs = whole_number("runs", runs, 1, MAX_RUNS)
        first_seed = whole_number("seed", seed, 0, MAX_SEED - runs)
        self.seeds = range(first_seed, first_seed + runs)
        self._run_bytes: dict[int, int] = {}  # by dimension, of the method that takes most

    @cached_property
    def listed(self) -> list[Problem]:
        listed = sorted(self.problems.problems(), key=lambda each: each.dim)
        ((name, count),) = Counter(fold(str(each)) for each in listed).most_common(1)
        if count > 1:
            raise InputError(f"{count} problems have the same name, {name}; give each its own")
        return listed

    @cached_property
    def by_dim(self) -> dict[int, range]:
        runs, end = {}, 0
        for dim, same in itertools.groupby(self.listed, key=lambda each: each.dim):
            start, end = end, end + len(list(same)) * len(self.seeds)
            runs[dim] = range(start, end)
        return runs

    def __len__(self) -> int:
        return len(self.listed) * len(self.seeds)

    def run(self, number: int) -> Run:
        problem, repeat = divmod(number, len(self.seeds))
        return Run(self.listed[problem], self.seeds[repeat])

    @property
    def effort(self) -> float:
        """One method's evaluations, weighed by their rough cost against 10-D."""
        return sum(len(runs) * self.budget * max(1, dim / 10) for dim, runs in self.by_dim.items())

    def check(self, methods: Sequence[Method]) -> None:
        """Refuse methods that cannot make these runs, or for which there is no room."""
        results = results_needs(len(methods) * self.problems.size * len(self.seeds))
        require_memory(results)  # before anything is listed
        for dim in self.by_dim:
            problem = self.problems.evaluator_bytes(dim)
            for method in methods:
                size = problem + method.run_bytes(dim, self.budget)
                require_memory(results | {f"{method.name} in {dim:,}-D": size})
                self._run_bytes[dim] = max(self._run_bytes.get(dim, 0), size)
        for method in methods:
            method.check(self.problems.dims, self.budget)

    def batches(self, methods: int, workers: int) -> list[range]:
        """Batches of one dimension each, so that small problems do not get large ones' memory.

        Each takes every k-th run, which makes them cost alike. The largest dimension comes first.
        """
        wanted = math.ceil(_BATCHES_PER_WORKER * workers / (methods * len(self.by_dim)))
        shares, batches = min(workers, wanted), list[range]()
        for dim, runs in reversed(self.by_dim.items()):
            count = batch_count(len(runs), self._run_bytes.get(dim, 1), shares)
            batches += [runs[first::count] for first in range(count)]
        return batches

    def blank_results(self, names: Sequence[str]) -> Results:
        """Row `m * len(plan) + k` is for run k of method m."""
        require_memory(results_needs(len(names) * len(self)))
        labels = [
            (name, each.suite.name, each.function, each.instance, each.dim, 0, self.budget, 0, 0, 0)
            for name in names
            for each in self.listed
        ]
        runs, marks = runs_table(labels).repeat(len(self.seeds)), curve_marks(self.budget)
        runs["seed"] = np.tile(self.seeds, len(labels))
        return Results(
            runs=runs,
            marks=marks,
            curves=np.zeros((len(runs), len(marks))),
            hits=np.zeros((len(runs), len(TARGETS)), np.int64),
            seconds=np.zeros(len(runs)),
            exposure=np.full(len(runs), -1),
            best_seen=np.zeros(len(runs), np.bool_),
        )
