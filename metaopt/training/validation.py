"""The runs on which an agent or a baseline's parameters are judged before any test."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from metaopt.engine.ledger import excess, log_error
from metaopt.envs.episodes import Budgets
from metaopt.kernels.arrays import Floats, Records, record_type
from metaopt.objectives.problem import TARGET_ERROR
from metaopt.objectives.problem_set import VALIDATION_INSTANCES, Group, ProblemSet
from metaopt.results.ranks import ranks_among, spans_of
from metaopt.results.results import LARGEST_ERROR, Results, collect_results
from metaopt.solvers.method import Method
from metaopt.solvers.tester import run_methods
from metaopt.workers.pool import Workers

# Where a problem has no instances to set validation apart from a test, the seeds do.
_SEEDS_PER_INSTANCE = 10**6
_RUN = record_type(
    best=np.float64,
    error=np.float64,
    drop=np.float64,  # from the first point, which all methods share
    evaluations=np.int64,
    best_seen=np.bool_,
)


class Validation:
    """About `size` runs, the same each time.

    If some optimum is unknown, the score is the mean rank among the `rivals`' runs on the same
    problem. Those stand still, so that figures from early and late in a training can be compared.
    """

    def __init__(
        self,
        problems: ProblemSet,
        budgets: Budgets,
        size: int,
        rivals: Sequence[Method],
        workers: Workers,
        instances: range = VALIDATION_INSTANCES,
    ) -> None:
        problems = problems.for_validation(size, instances)
        self._sets, self.rivals, self._workers = _by_budget(problems, budgets), rivals, workers
        self._repeats = max(1, size // len(problems.problems()))
        has_instances = all(group.suite.has_instances for group in problems.groups)
        self._seed = 0 if has_instances else _SEEDS_PER_INSTANCE * instances[0]

    @cached_property
    def rival_runs(self) -> dict[str, Records]:
        return {method.name: self.run(method) for method in self.rivals}

    def repeats(self) -> bool:
        """Whether the same runs end alike twice, as they need not where a function keeps state."""
        first, second = (self.run(self.rivals[0]).tobytes() for _ in range(2))
        return first == second

    def run(self, method: Method) -> Records:
        return self.run_all([method])[0]

    def run_all(self, methods: Sequence[Method]) -> Records:
        """A row of runs for each method."""
        parts = []
        for results in self.results(methods):
            part = np.zeros(len(results.runs), _RUN)
            for column in ("best", "error", "evaluations"):
                part[column] = results.runs[column]
            part["drop"] = excess(results.curves[:, 0], part["error"])
            part["best_seen"] = results.best_seen
            parts.append(part.reshape(len(methods), -1))
        return np.hstack(parts)

    def results(self, methods: Sequence[Method]) -> Iterator[Results]:
        """For each budget."""
        for budget, problems in self._sets.items():
            yield collect_results(
                run_methods(methods, problems, budget, self._repeats, self._seed, self._workers)
            )

    def figures(self, runs: Records) -> dict[str, float]:
        errors = np.minimum(runs["error"], LARGEST_ERROR)
        scores, first = log_error(errors), np.minimum(errors + runs["drop"], LARGEST_ERROR)
        if (unknown := runs["best_seen"]).any():
            rivals = np.stack([*self.rival_runs.values()])
            for cases in np.arange(len(runs)).reshape(-1, self._repeats):
                ours, field = _finals(runs[cases]), rivals[:, cases]
                finals, drops = _finals(field), np.minimum(field["drop"], LARGEST_ERROR)
                are_errors = not unknown[cases[0]]
                scores[cases] = _smooth_ranks(ours, finals.ravel(), are_errors, drops.max())
                if not are_errors:  # an agent that passes every rival descends by more than 1
                    errors[cases] = ours - finals.min()
                    first[cases] = finals[0] - finals.min() + drops[0]
        left = np.divide(errors, first, out=np.zeros(len(runs)), where=first > 0)
        return {
            "score": float(scores.mean()),
            "descent": float(np.mean(1 - left)),
            "evaluations": float(runs["evaluations"].mean()),
        }


def _by_budget(problems: ProblemSet, budgets: Budgets) -> dict[int, ProblemSet]:
    """Gives each problem its budget, the same in every training run."""
    rng, groups = np.random.default_rng(0), defaultdict(list)
    for each in problems.problems():
        group = Group(each.suite, [each.function], [each.instance], [each.dim])
        groups[budgets.draw_for_validation(each.dim, rng)].append(group)
    return {budget: ProblemSet(listed) for budget, listed in groups.items()}


def _finals(runs: Records) -> Floats:
    finals = np.where(runs["best_seen"], runs["best"], np.maximum(runs["error"], TARGET_ERROR))
    return finals.clip(-LARGEST_ERROR, LARGEST_ERROR)


def _smooth_ranks(figures: Floats, field: Floats, are_errors: bool, drop: float) -> Floats:
    """Ranks among the `field` that also tell apart figures between and beyond its own.

    Beyond an end they near 0 or 1, halfway at the distance to the next figure within. A field of
    one figure takes that distance from its `drop`.
    """
    spans = spans_of(field, are_errors)
    knots, heights = np.sort(field), np.sort(ranks_among(spans, spans))
    ranks = np.interp(figures, knots, heights)
    for end, limit, side in ((0, 0.0, -1), (-1, 1.0, 1)):
        beyond = side * (figures - knots[end]) > np.ptp(spans_of(knots[end], are_errors))
        others = np.abs(knots - knots[end])[heights != heights[end]]
        step = others.min() if len(others) else drop
        gaps = np.abs(figures[beyond] - knots[end])
        ranks[beyond] = limit + (heights[end] - limit) * step / (step + gaps)
    return ranks
