"""Notices noise by evaluating a point again, and then finds a result that owes nothing to luck.

A search repeats its best point three times: at once, after a tenth of the budget, and near the end.
The later ones catch noise that is rare, or that only shows near the optimum. Once there is noise,
the end of the budget goes to a race between candidates, and then to fresh values of the winner.
"""

import math
from collections import deque
from collections.abc import Callable

import numpy as np

from metaopt.kernels.arrays import Floats
from metaopt.objectives.constraints import Constraints, violation
from metaopt.optimizers.base import INFEASIBLE
from metaopt.search.result import CONFIRMATIONS, MOST_FAILED_CHECKS, SMALLEST_CHECKED, BestSoFar
from metaopt.search.search import Evaluations, Search
from metaopt.search.space import Space
from metaopt.search.stage import PointJob

_FIRST_REPEATS = 3  # that measure the noise
_RECENT = 200  # the evaluations whose best quarter has its middle in the race
_STRONG = 1e-3  # of the spread of the first values
_CLEAR_LEAD = 1.5  # standard errors, by which a candidate must beat a likelier one


class NoiseWatch:
    def __init__(self, search: Search, best: BestSoFar) -> None:
        self._search, self._best, budget = search, best, search.limit
        size = max(12, min(budget // 25, 200), 2 * (search.batch_size or 0))
        self.reserve = min(size, budget // 4)  # for the end
        due = [0, *[budget // 10] * (budget >= 500), budget - 2 * self.reserve]
        self._due = deque(due if budget >= SMALLEST_CHECKED else ())
        self._job: PointJob | None = None  # the latest check
        self._measures = self._failures = 0
        # The best of this search's own points. Earlier values may have lost digits.
        self._own: Evaluations | None = None
        self._own_rank = INFEASIBLE if search.slack.size else math.inf
        self._earlier_rank = search.earlier.ranks.min(initial=math.inf)
        self._first_values: list[float] = []
        self._recent, self._recent_count = deque[Evaluations](), 0

    @property
    def is_measured(self) -> bool:
        return self._measures > 0 and not (self._job and self._job.missing)

    @property
    def needs_last_place(self) -> bool:
        """Whether the first batch must leave an evaluation over, or nothing could be checked."""
        return not (self._best.count or self._best.is_checked)

    @property
    def is_strong(self) -> bool:
        """Whether it matters long before the search nears the optimum."""
        return self._best.noise > _STRONG * np.std(self._first_values or [0.0])

    def note(self, told: Evaluations) -> None:
        best = self._best
        if best.best and best.rank < self._own_rank and best.rank < self._earlier_rank:
            self._own, self._own_rank = best.best, best.rank
        elif self._own_rank >= self._earlier_rank and (ranks := told.ranks).min() < self._own_rank:
            self._own, self._own_rank = told.take([ranks.argmin()]), ranks.min()
        if len(self._first_values) < 20:
            self._first_values += told.values[np.abs(told.values) < 1e150].tolist()
        if self._best.noise:
            self._recent.append(told)
            self._recent_count += len(told.values)
            while self._recent_count - len(self._recent[0].values) >= _RECENT:
                self._recent_count -= len(self._recent.popleft().values)

    def check(
        self, count: int, size: int, estimate: Callable[[], Floats | None]
    ) -> PointJob | None:
        """The check that is due by the time `count` points have been handed out."""
        best, last = self._best, self._best.last_checked
        if self._job and self._job.missing:
            return self._job
        if best.awaits_check and best.best:
            is_own = best.rank < self._earlier_rank
            return self._repeats(best.best.points[0], 2 - is_own, best.rank if is_own else math.inf)
        if self._failures < best.failed_checks < MOST_FAILED_CHECKS:
            self._failures = best.failed_checks
            self._due.appendleft(count)
        if best.noise and last and (not self._measures or best.is_at_goal):
            self._measures, self._due = self._measures + 1, deque([count])
            times = CONFIRMATIONS - 1 if best.is_at_goal else _FIRST_REPEATS
            return self._repeats(last.points[0], times, best.repeats[0])
        if not (self._due and count >= self._due[0] and self._own):
            return None
        while self._due and count >= self._due[0]:
            self._due.popleft()
        if best.noise:  # so that a search that is stopped has a recent result
            self._due = deque([count + max(25, count // 20, 8 * size)])
            if (point := estimate()) is not None:
                return self._repeats(point, 1, math.inf)
        return self._repeats(self._own.points[0], 1, float(self._own.values[0]))

    def _repeats(self, point: Floats, times: int, earlier: float) -> PointJob:
        self._job = PointJob(np.tile(point, (times, 1)), len(self._search.slack), earlier)
        return self._job

    def candidates(self, space: Space, estimate: Floats | None, limits: Constraints) -> Floats:
        """The likeliest first: the method's estimate, the middle of good points, the luckiest."""
        assert self._best.best is not None
        found = [] if estimate is None else [estimate]
        if self._recent:
            recent = Evaluations.joined(self._recent)
            good = recent.points[np.argsort(recent.ranks)[: 1 + len(recent.values) // 4]]
            found.append(space.from_unit(space.to_unit(good).mean(axis=0, keepdims=True))[0])
        feasible = (self.made_feasible(each, limits) for each in found)
        return np.array([*(x for x in feasible if x is not None), self._best.best.points[0]])

    def made_feasible(self, estimate: Floats, limits: Constraints) -> Floats | None:
        """An average never meets an equality by itself, so it is moved onto it."""
        search = self._search
        if search.slack.any():
            estimate = limits.projected(estimate, search.bounds, search.free & ~search.integrality)
        return estimate if violation(limits(estimate[None]))[0] == 0 else None


def winner(values: Floats) -> int:
    """Of candidates with a column of values each. A likelier one wins unless clearly worse."""
    values = np.clip(np.fmin(values, math.inf), -1e150, 1e150)
    means, variances, best = values.mean(axis=0), values.var(axis=0, ddof=1) / len(values), 0
    fails = (values == 1e150).mean(axis=0)
    for k in range(1, len(means)):
        doubt = _CLEAR_LEAD * math.sqrt(variances[best] + variances[k])
        best = k if means[k] < means[best] - doubt or fails[k] < fails[best] else best
    return best
