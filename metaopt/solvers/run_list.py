"""The runs that every method makes, and how they are cut into batches."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from metaopt.inputs.errors import InputError, fold, whole_number
from metaopt.inputs.limits import MAX_ROWS, MAX_RUNS, MAX_SEED, checked_budget, require_memory
from metaopt.objectives.problem import Problem, Suite
from metaopt.objectives.problem_set import ProblemSet
from metaopt.objectives.user_function import FunctionSuite
from metaopt.solvers.method import Method, Run

_BYTES_PER_RUN = 4_000  # its row and curve, and the copies that a report makes
_LARGEST_BATCH, _LARGEST_BATCH_BYTES = 192, 5 * 10**8
_BATCHES_PER_WORKER = 4  # so that the last one leaves the others little to wait for
# A batch of a user's function gains little from its size, and an interruption loses all of it.
_LARGEST_SAVED_USER_BATCH = 4


def results_needs(rows: int) -> dict[str, int]:
    """For `require_memory`. Refuses more rows than any results may have."""
    if rows > MAX_ROWS:
        raise InputError(f"that makes {rows:,} runs in all; results may hold {MAX_ROWS:,}")
    return {f"the results of {rows:,} runs": rows * _BYTES_PER_RUN}


def largest_batch(suite: Suite, is_saved: bool) -> int:
    """The most runs on this suite that go together, where batches are saved in a journal or not."""
    if not isinstance(suite, FunctionSuite):
        return _LARGEST_BATCH
    return 1 if suite.runs_alone else _LARGEST_SAVED_USER_BATCH if is_saved else _LARGEST_BATCH


def batch_count(runs: int, run_bytes: int, shares: int, most: int = _LARGEST_BATCH) -> int:
    """The fewest batches that fit in memory: a multiple of `shares`, or one for each run."""
    fitting = min(most, max(1, _LARGEST_BATCH_BYTES // run_bytes))
    return min(runs, shares * math.ceil(runs / (shares * fitting)))


class RunList:
    """Runs are numbered by dimension, problem and seed. Repeat k has the seed `seed + k`."""

    def __init__(self, problems: ProblemSet, budget: int, runs: int = 1, seed: int = 0) -> None:
        self.problems, self.budget = problems, checked_budget(budget)
        self.repeats = whole_number("runs", runs, 1, MAX_RUNS)
        first_seed = whole_number("seed", seed, 0, MAX_SEED - self.repeats)
        self.seeds = range(first_seed, first_seed + self.repeats)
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
            start, end = end, end + len(list(same)) * self.repeats
            runs[dim] = range(start, end)
        return runs

    def __len__(self) -> int:
        return len(self.listed) * self.repeats

    def __getitem__(self, number: int) -> Run:
        problem, repeat = divmod(number, self.repeats)
        return Run(self.listed[problem], self.seeds[repeat])

    @property
    def effort(self) -> float:
        """One method's evaluations, weighed by their rough cost against 10-D."""
        return sum(len(runs) * self.budget * max(1, dim / 10) for dim, runs in self.by_dim.items())

    def check(self, methods: Sequence[Method]) -> None:
        """Refuse methods that cannot make these runs, or for which there is no room."""
        results = results_needs(len(methods) * self.problems.size * self.repeats)
        require_memory(results)  # before anything is listed
        for dim in self.by_dim:
            problem = self.problems.evaluator_bytes(dim)
            for method in methods:
                size = problem + method.run_bytes(dim, self.budget)
                require_memory(results | {f"{method.name} in {dim:,}-D": size})
                self._run_bytes[dim] = max(self._run_bytes.get(dim, 0), size)
        for method in methods:
            method.check(self.problems.dims, self.budget)
            for traits in self.problems.traits:
                method.check_traits(traits)

    def batches(
        self, is_due: Mapping[str, NDArray[np.bool_]], workers: int, is_saved: bool
    ) -> Iterator[tuple[str, list[int]]]:
        """Each method's name with some of the runs that it is due to make.

        A batch has one dimension, so that small problems do not get large ones' memory. It takes
        every k-th run, which makes batches cost alike. The largest dimension comes first.
        """
        wanted = math.ceil(_BATCHES_PER_WORKER * workers / (len(is_due) * len(self.by_dim)))
        for dim, numbers in reversed(self.by_dim.items()):
            count = batch_count(len(numbers), self._run_bytes.get(dim, 1), min(workers, wanted))
            for first, name in itertools.product(range(count), is_due):
                due = [k for k in numbers[first::count] if is_due[name][k]]
                size = min((largest_batch(self[k].problem.suite, is_saved) for k in due), default=1)
                yield from ((name, due[k : k + size]) for k in range(0, len(due), size))
