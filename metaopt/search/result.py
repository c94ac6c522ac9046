"""A search's result so far, and whether it is over. Both follow from the evaluations alone."""

import math

import numpy as np
from scipy.optimize import OptimizeResult

from metaopt.kernels.arrays import Floats
from metaopt.optimizers.base import INFEASIBLE
from metaopt.search.search import Evaluations, Search

# 99 is SciPy's own number for a stop by the callback.
UNDER_WAY, SUCCESS, TARGET_MISSED, NOTHING_FINITE, ONE_VALUE, NONE_FEASIBLE = range(-1, 5)
STOPPED = 99
CONFIRMATIONS = 8  # the fresh values whose mean must reach a target under noise
SMALLEST_CHECKED = 8  # below this budget, no evaluation is spared to check for noise
MOST_FAILED_CHECKS = 8  # a repeat that is not finite says nothing, and is tried again

_EDGE, _STRIDE = 0.05, 0.01  # of the range that a coordinate without a bound has covered
_ROUNDING = 1e-13  # a sum in another order may differ by this share of it


class BestSoFar:
    """It keeps the very point that was evaluated, which the optimizers' box could only round to.

    Once two values of one point differ, the lowest value is only the luckiest. The result is then
    the point that was last checked, with the mean of its fresh values.
    """

    def __init__(self, search: Search, method: str) -> None:
        self._search, self._method = search, method
        self._goal = -math.inf if search.target is None else search.target
        self._history = np.empty(0)  # has room to grow
        self.count = self.batches = 0
        self.best: Evaluations | None = None  # one row
        self.rank = math.inf
        self._highest = -math.inf  # of the finite ranks
        self.noise = 0.0  # the largest difference between two values of one point
        self.last_checked: Evaluations | None = None
        self.repeats: tuple[float, ...] = ()  # its fresh values
        self.is_checked, self.failed_checks = search.limit < SMALLEST_CHECKED, 0
        # For `tol`: the rank and the count at the last notable gain, and the values near it since.
        self._last_gain, self._near, self._has_converged = (math.inf, 0), 0, False
        self._covered: Floats | None = None  # the lowest and the highest of each coordinate
        self._resting_place: Floats | None = None
        self.is_stopped = self.is_late = False
        if len(search.earlier.values):
            self._take_best(search.earlier, search.earlier.ranks)

    def __copy__(self) -> "BestSoFar":
        """Quicker than the general way, since `minimize` takes one for each batch."""
        (twin := object.__new__(BestSoFar)).__dict__ = vars(self).copy()
        return twin

    @property
    def is_over(self) -> bool:
        has_ended = self._has_converged or self.is_stopped or self.is_late
        return has_ended or self.count >= self._search.limit or self._has_reached_goal

    @property
    def is_at_goal(self) -> bool:
        """Whether the values of the point last checked say so, however few they are."""
        return bool(self.repeats) and sum(self.repeats) / len(self.repeats) <= self._goal

    @property
    def _has_reached_goal(self) -> bool:
        if self.noise and self.rank > -math.inf:
            needed = 1 if self.count >= self._search.limit else CONFIRMATIONS
            return len(self.repeats) >= needed and self.is_at_goal
        return self.rank <= self._goal and self._is_feasible and not self.awaits_check

    @property
    def awaits_check(self) -> bool:
        """Whether a value has reached the target before anything has ruled out luck."""
        if self.is_checked or not -math.inf < self.rank <= self._goal:
            return False
        can_check = self.count < self._search.limit and self.failed_checks < MOST_FAILED_CHECKS
        return can_check and self._is_feasible

    @property
    def _is_feasible(self) -> bool:
        return self.rank < INFEASIBLE or not self._search.slack.size

    def add(self, told: Evaluations, method: str) -> None:
        start, stop, ranks = self.count, self.count + len(told.values), told.ranks
        if stop > len(self._history):
            self._history = np.concatenate([self._history[:start], np.empty(stop)])
        lowest = self._history[start:stop]
        np.minimum.accumulate(np.minimum(ranks, self.rank), out=lowest)
        if lowest[-1] < self.rank or self.best is None or self._highest <= self.rank:
            self._method = method if lowest[-1] < self.rank else self._method
            self._take_best(told, ranks)
        if told.constraints.size:
            lowest[lowest >= INFEASIBLE] = math.inf
        if not math.isnan(np.fmax.reduce(told.checked)):
            self._take_checks(told.take(~np.isnan(told.checked)), method)
        self.count, self.batches = stop, self.batches + 1
        if self._search.tol is not None:
            if np.isinf(self._search.bounds).any() and self._may_lie_beyond(told.points):
                self._last_gain = math.inf, self.count
            self._follow_gains(ranks[np.isnan(told.checked)], self._search.tol)

    def _take_best(self, told: Evaluations, ranks: Floats) -> None:
        if ranks[first := int(ranks.argmin())] < self.rank or self.best is None:
            self.best = Evaluations(*(each[first : first + 1].copy() for each in told))
            self.rank = float(ranks[first])
        if self._highest <= self.rank:  # once they differ, they always will
            self._highest = ranks.max(initial=self._highest, where=ranks < math.inf)

    def _take_checks(self, checks: Evaluations, method: str) -> None:
        self.failed_checks += int(np.count_nonzero(~np.isfinite(checks.values)))
        for k in np.flatnonzero(np.isfinite(checks.values)):
            value, earlier, last = (
                float(checks.values[k]),
                float(checks.checked[k]),
                self.last_checked,
            )
            if last is None or not np.array_equal(last.points[0], checks.points[k]):
                self.last_checked, self.repeats = checks.take([k]), ()
            if earlier == math.inf and self.repeats:
                earlier = self.repeats[0]
            self.repeats += (value,)
            self.is_checked |= earlier < math.inf
            if _ROUNDING * abs(value) < abs(value - earlier) < math.inf:
                self.noise = max(self.noise, abs(value - earlier))
            self._method = method if self.noise else self._method

    def _may_lie_beyond(self, points: Floats) -> bool:
        """Without a bound, small gains may only mean that the search has not gone far enough."""
        assert self.best is not None
        seen = points if self._covered is None else np.vstack([points, self._covered.T])
        self._covered = covered = np.column_stack([seen.min(axis=0), seen.max(axis=0)])
        best, before = self.best.points[0], self._resting_place
        is_open = np.isinf(self._search.bounds)
        width = covered[:, 1:] - covered[:, :1]
        is_at_edge = np.abs(covered - best[:, None]) <= _EDGE * width
        has_moved = before is None or np.abs(best - before)[:, None] > _STRIDE * width
        if may := bool((is_open & (is_at_edge | has_moved)).any()):
            self._resting_place = best
        return may

    def _follow_gains(self, ranks: Floats, tol: float) -> None:
        """A search that only fails to gain may be exploring. It must also return to the best."""
        margin, dim = tol * max(1.0, abs(self.rank)), self._search.free_dim
        if not (self._is_feasible and self.rank < self._highest):
            return
        if self.rank < self._last_gain[0] - margin:
            self._last_gain, self._near = (self.rank, self.count), 0
        else:
            self._near += int(np.count_nonzero(ranks <= self.rank + margin))
        has_waited = self.count - self._last_gain[1] >= 20 * dim + 50
        is_sure = not self.noise or max(self.noise, self.repeats[-1] - self.rank) <= margin
        self._has_converged = has_waited and self._near > 2 * dim and is_sure

    def result(self, final: bool = True) -> OptimizeResult:
        """Unless it is `final`, the history is a read-only view, which costs nothing to make."""
        history = self._history[: self.count].copy() if final else self._history[: self.count]
        history.flags.writeable = final
        shown, count = self.best, len(self.repeats)
        value, error = math.nan if shown is None else float(shown.values[0]), 0.0
        if self.noise and self.rank > -math.inf:
            shown, value = self.last_checked, sum(each / count for each in self.repeats)
            error = float(np.std(self.repeats, ddof=1)) / count**0.5 if count > 1 else math.nan
        worst = 0.0
        if shown is not None and shown.constraints.size:
            worst = float(
                np.fmin(np.max(shown.constraints + self._search.slack, initial=0.0), np.inf)
            )
        return OptimizeResult(
            x=None if shown is None else shown.points[0].copy(),
            fun=value,
            fun_error=error,
            maxcv=worst,
            method=self._method,
            nfev=self.count,
            nit=self.batches,
            **self.state(),
            history=history,
        )

    def state(self) -> dict[str, object]:
        status, message = self._status()
        if self.noise:
            message += f" The objective is noisy, so fun is the mean of {len(self.repeats)} fresh "
            message += f"value{'s' * (len(self.repeats) > 1)} at x."
        return {"success": status == SUCCESS, "status": status, "message": message}

    def _status(self) -> tuple[int, str]:
        search = self._search
        if not self.is_over:
            return UNDER_WAY, "The search is under way."
        if self.rank == -math.inf:
            return SUCCESS, "The objective returned -inf, which no value can beat."
        if self._has_reached_goal:
            return SUCCESS, "The target is reached."
        ending = " The time of max_seconds is up." * self.is_late
        if not self._is_feasible:
            return NONE_FEASIBLE, f"No point with a finite value met the constraints.{ending}"
        if self.rank == math.inf:
            return (
                NOTHING_FINITE,
                f"The objective returned no finite value, only NaN or +inf.{ending}",
            )
        if self._has_converged:
            reason = "The search has converged within tol"
        elif self.count >= search.limit:
            reason = "The budget is spent" if search.free_dim else "The bounds hold one point"
        elif self.is_stopped:
            return STOPPED, "The callback stopped the search."
        else:
            reason = "The time of max_seconds is up"
        if self._highest == self.rank and self.count > 1:
            return ONE_VALUE, (
                f"The objective returned no finite value but {self.rank!r}, "
                f"so the search had nothing to follow.{ending}"
            )
        if search.target is None:
            return SUCCESS, f"{reason}."
        return TARGET_MISSED, f"{reason}, and the target is not reached."
