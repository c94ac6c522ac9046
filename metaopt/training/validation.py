"""The runs on which an optimizer agent is validated."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from metaopt.engine.outcome import log_error
from metaopt.envs.budgets import Budgets
from metaopt.evaluation.tester import run_methods
from metaopt.kernels.arrays import Floats, Records, record_type
from metaopt.objectives.problem_set import Group, ProblemSet
from metaopt.solvers.method import Method
from metaopt.storage.best_seen import excess
from metaopt.storage.results import LARGEST_ERROR
from metaopt.workers.pool import Workers

# Where a problem has no instances to set validation apart from a test, the seeds do.
_FIRST_SEED_WITHOUT_INSTANCES = 10**9
_RUN = record_type(
    best=np.float64,
    error=np.float64,
    drop=np.float64,  # from the first point, which all methods share
    evaluations=np.int64,
    best_seen=np.bool_,
)


def _by_budget(problems: ProblemSet, budgets: Budgets) -> dict[int, ProblemSet]:
    """Gives each problem its budget, the same in every training run."""
    rng, groups = np.random.default_rng(0), defaultdict(list)
    for each in problems.problems():
        group = Group(each.suite, [each.function], [each.instance], [each.dim])
        groups[budgets.draw_for_validation(each.dim, rng)].append(group)
    return {budget: ProblemSet(listed) for budget, listed in groups.items()}


class Validation:
    """About `size` runs, the same each time.

    Without a known optimum, errors count from the best value that the `rivals` reached. That
    stands still, so that figures from early and late in a training can be compared.
    """

    def __init__(
        self,
        problems: ProblemSet,
        budgets: Budgets,
        size: int,
        rivals: Sequence[Method],
        workers: Workers,
    ) -> None:
        problems = problems.for_validation(size)
        self._sets, self._rivals, self._workers = _by_budget(problems, budgets), rivals, workers
        self._repeats = max(1, size // len(problems.problems()))
        has_instances = all(group.suite.has_instances for group in problems.groups)
        self._seed = 0 if has_instances else _FIRST_SEED_WITHOUT_INSTANCES

    @cached_property
    def rival_runs(self) -> dict[str, Records]:
        return {method.name: self.run(method) for method in self._rivals}

    def run(self, method: Method) -> Records:
        parts = []
        for budget, problems in self._sets.items():
            results = run_methods(
                [method], problems, budget, self._repeats, self._seed, self._workers
            )
            part = np.zeros(len(results.runs), _RUN)
            for column in ("best", "error", "evaluations"):
                part[column] = results.runs[column]
            part["drop"] = excess(results.curves[:, 0], part["error"])
            part["best_seen"] = results.best_seen
            parts.append(part)
        return np.concatenate(parts)

    def errors(self, runs: Records) -> Floats:
        if not runs["best_seen"].any():
            return runs["error"]
        bests = np.array([each["best"] for each in self.rival_runs.values()])
        lowest = bests.reshape(len(bests), -1, self._repeats).min(axis=(0, 2)).repeat(self._repeats)
        return np.where(runs["best_seen"], excess(runs["best"], lowest), runs["error"])

    def figures(self, runs: Records) -> dict[str, float]:
        errors = np.minimum(self.errors(runs), LARGEST_ERROR)
        first = np.clip(errors + runs["drop"], 1e-300, LARGEST_ERROR)
        return {
            "score": float(log_error(errors).mean()),
            "descent": float(np.mean(1 - errors / first)),
            "evaluations": float(runs["evaluations"].mean()),
        }
