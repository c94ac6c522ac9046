"""The best of a search so far, in the user's own coordinates, and whether the search is over."""

import math

import numpy as np
from scipy.optimize import OptimizeResult

from metaopt.kernels.arrays import Floats
from metaopt.solvers.search import Search

# 99 is SciPy's own number for a stop by the callback.
UNDER_WAY, SUCCESS, TARGET_MISSED, NOTHING_FINITE, ONE_VALUE, STOPPED = -1, 0, 1, 2, 3, 99


class Tally:
    """Keeps the very point that was evaluated, which the optimizers' box could only round to."""

    def __init__(self, search: Search) -> None:
        self._search = search
        self._limit = search.budget if search.free_dim else 1
        self._goal = -math.inf if search.target is None else search.target
        self._history = np.empty(0)  # has room to grow
        self.count = self.batches = 0
        self.point: Floats | None = None
        self.value = math.nan  # as the objective returned it
        self._best = math.inf  # the same, with +inf for NaN
        self._highest = -math.inf  # of the finite values
        self.is_stopped = False

    @property
    def is_over(self) -> bool:
        return self.count >= self._limit or self._best <= self._goal or self.is_stopped

    def add(self, points: Floats, values: Floats) -> None:
        start, stop = self.count, self.count + len(values)
        if stop > len(self._history):
            self._history = np.concatenate([self._history[:start], np.empty(stop)])
        lowest = self._history[start:stop]
        np.minimum.accumulate(np.fmin(values, self._best), out=lowest)
        if lowest[-1] < self._best or self.point is None:
            first = lowest.argmin()
            self.point, self.value = points[first].copy(), float(values[first])
            self._best = float(lowest[first])
        if self._highest <= self._best:  # once they differ, they always will
            self._highest = values.max(initial=self._highest, where=values < math.inf)
        self.count, self.batches = stop, self.batches + 1

    def result(self, final: bool = True) -> OptimizeResult:
        """Unless it is `final`, the history is a read-only view, which costs nothing to make."""
        history = self._history[: self.count].copy() if final else self._history[: self.count]
        history.flags.writeable = final
        return OptimizeResult(
            x=None if self.point is None else self.point.copy(),
            fun=self.value,
            nfev=self.count,
            nit=self.batches,
            **self.state(),
            history=history,
        )

    def state(self) -> dict[str, object]:
        status, message = self._status()
        return {"success": status == SUCCESS, "status": status, "message": message}

    def _status(self) -> tuple[int, str]:
        if not self.is_over:
            return UNDER_WAY, "The search is under way."
        if self._best == math.inf:
            return NOTHING_FINITE, "The objective returned no finite value, only NaN or +inf."
        if self._best == -math.inf:
            return SUCCESS, "The objective returned -inf, which no value can beat."
        if self._best <= self._goal:
            return SUCCESS, "The target is reached."
        if self.count < self._limit:
            return STOPPED, "The callback stopped the search."
        if self._highest == self._best and self.count > 1:
            return ONE_VALUE, (
                f"The objective returned no finite value but {self._best!r}, "
                "so the search had nothing to follow."
            )
        reason = "The budget is spent" if self._search.free_dim else "The bounds hold one point"
        if self._search.target is None:
            return SUCCESS, f"{reason}."
        return TARGET_MISSED, f"{reason}, and the target is not reached."
