"""Rewards, which map the progress of one step to a number per run."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metaopt.engine.ledger import log_error
from metaopt.kernels.arrays import Floats, Ints
from metaopt.objectives.problem import Problem


@dataclass(frozen=True)
class Progress:
    """Best errors around one step, one entry per run. All are finite."""

    first: Floats  # before the first step; never 0
    before: Floats
    after: Floats
    finished: NDArray[np.bool_]
    steps: Ints  # taken in this episode, this one included
    most_steps: Ints
    spent: Floats  # the share of the budget, after the step


Reward = Callable[[Progress], Floats]


def log_error_drop(progress: Progress) -> Floats:
    """Decades gained. An episode's return differs from minus its score by a constant."""
    return log_error(progress.before) - log_error(progress.after)


def log_error_curve(progress: Progress) -> Floats:
    """Decades gained, and a fifth more for each tenfold of evaluations that is still to come.

    So a return is the final score plus a share of the area under its curve, on a logarithmic axis.
    """
    return log_error_drop(progress) * (1 - 0.2 * np.log10(progress.spent))


def descent(progress: Progress) -> Floats:
    """RL-DAS's reward: the drop in error over the first error."""
    return (progress.before - progress.after) / progress.first


def descent_early(progress: Progress) -> Floats:
    """RL-DAS multiplies an episode's rewards by most steps ÷ steps taken once it has ended.

    Earlier rewards are already handed out by then, so the last step pays the difference.
    """
    whole_descent = 1 - progress.after / progress.first
    bonus = (progress.most_steps / progress.steps - 1) * whole_descent
    return descent(progress) + progress.finished * bonus


def relative_improvement(progress: Progress) -> Floats:
    """The drop in error over the error before the step."""
    return (progress.before - progress.after) / np.maximum(progress.before, np.finfo(float).tiny)


def improved(progress: Progress) -> Floats:
    """1 if the best error fell, else 0."""
    return (progress.after < progress.before).astype(np.float64)


def improved_or_not(progress: Progress) -> Floats:
    """RLEPSO's: 1 if the best error fell, else −1."""
    return 2 * improved(progress) - 1


def descent_percent(progress: Progress) -> Floats:
    """GLEET's."""
    return 100 * descent(progress)


# The reward that an action set works out itself, since it is no function of the best error.
PUBLISHED = "published"
REWARDS: dict[str, Reward] = {
    "log-error": log_error_drop,
    "log-error-curve": log_error_curve,
    "descent": descent,
    "descent-early": descent_early,
    "relative-improvement": relative_improvement,
    "improved": improved,
    "improved-or-not": improved_or_not,
    "descent-percent": descent_percent,
}


_LEAST_MARGIN = 1e-10  # of the record, so that rounding earns nothing
_PROBLEMS_REMEMBERED = 256  # by each row


class BestSeen:
    """Stand-in errors, for rewards on problems whose optimum is unknown.

    Each row remembers the two lowest values that its earlier episodes reached on a problem, so no
    row depends on another. The lower is the *record*, and their distance the *margin*. Within an
    episode both stand still. With d = |best − record| ÷ margin, which has no units, the stand-in is
    1 + d above the record and 1 ÷ (1 + d) below it. It falls whenever the best value does. So an
    episode's rewards add up to a function of its final value, as they do with a known optimum.
    """

    def __init__(self, rows: int) -> None:
        self.applies = np.zeros(rows, np.bool_)
        self._records, self._margins = np.zeros(rows), np.ones(rows)
        self._problems: dict[int, Problem] = {}  # that the rows are on
        self._lowest: dict[int, dict[Problem, list[float]]] = {}

    def forget(self, row: int) -> None:
        self.applies[row] = False
        self._lowest.pop(row, None)

    def begin(self, row: int, problem: Problem, start: float) -> None:
        """`start` is the best of the starting points, which is all that a first episode knows."""
        memory = self._lowest.setdefault(row, {})
        lowest = memory.pop(problem, None) or ([start] if math.isfinite(start) else [])
        memory[problem] = lowest
        if len(memory) > _PROBLEMS_REMEMBERED:
            del memory[next(iter(memory))]
        record = lowest[0] if lowest else 0.0
        size = abs(record) or (abs(start) if math.isfinite(start) else 0.0) or 1.0
        margin = lowest[1] - record if len(lowest) == 2 else size
        self._records[row] = record
        self._margins[row] = np.clip(max(margin, _LEAST_MARGIN * size), 1e-300, 1e300)
        self._problems[row], self.applies[row] = problem, True

    def end(self, row: int, best: float) -> None:
        if self.applies[row] and math.isfinite(best):
            memory, problem = self._lowest[row], self._problems[row]
            memory[problem] = sorted([*memory[problem], best])[:2]
        self.applies[row] = False

    def snapshot(self, numbers_of: Callable[[Problem], Sequence[int]]) -> dict[str, Any]:
        return {
            "rows": [each.copy() for each in (self.applies, self._records, self._margins)],
            "problems": {row: numbers_of(each) for row, each in self._problems.items()},
            "lowest": {
                row: [(numbers_of(each), values) for each, values in memory.items()]
                for row, memory in self._lowest.items()
            },
        }

    def restore(
        self, snapshot: dict[str, Any], problem_at: Callable[[Sequence[int]], Problem]
    ) -> None:
        self.applies[:], self._records[:], self._margins[:] = snapshot["rows"]
        self._problems = {row: problem_at(each) for row, each in snapshot["problems"].items()}
        self._lowest = {
            row: {problem_at(each): values for each, values in memory}
            for row, memory in snapshot["lowest"].items()
        }

    def errors(self, best: Floats) -> Floats:
        """For every row; of use where it `applies`."""
        with np.errstate(over="ignore"):
            distance = 1 + np.abs(best - self._records) / self._margins
        return np.where(best >= self._records, distance, 1 / distance)
