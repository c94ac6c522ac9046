"""Every batch of a search, with the values that have arrived, and the order in which they did."""

import bisect
import copy
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import OptimizeResult

from metaopt.inputs.errors import InputError
from metaopt.kernels.arrays import Flags, Floats
from metaopt.objectives.constraints import Constraints
from metaopt.search.result import BestSoFar
from metaopt.search.search import Evaluations, Search


class LoggedBatch(NamedTuple):
    rows: Evaluations  # a value is NaN until it is told
    told: Flags
    first: int  # the number of its first row
    size: int | None  # that was asked for
    method: str
    arrived: int  # how many values had been told before it


class SearchLog:
    """`best` holds the batches that are complete."""

    def __init__(self, search: Search, method: str) -> None:
        self.search, self.best = search, BestSoFar(search, method)
        self.batches: list[LoggedBatch] = []
        self.arrivals: list[int] = []  # the rows that have been told
        self.count = 0  # of the rows
        self.resumed_at = 0  # the batches that came before the current schedule
        self.checks_from = 0  # the rows of a release that made no checks for noise
        self._unfinished: dict[int, LoggedBatch] = {}

    def add(self, rows: Evaluations, size: int | None, method: str) -> LoggedBatch:
        told = np.zeros(len(rows.values), np.bool_)
        batch = LoggedBatch(rows, told, self.count, size, method, len(self.arrivals))
        self.batches.append(batch)
        self._unfinished[batch.first], self.count = batch, self.count + len(told)
        return batch

    def tell(self, rows: Sequence[int], values: Sequence[float] | Floats) -> None:
        batch = None
        for row, value in zip(rows, values, strict=True):
            if batch is None or not 0 <= row - batch.first < len(batch.told):
                batch = self._batch_of(row)
                missing = len(batch.told) - np.count_nonzero(batch.told)
            batch.rows.values[row - batch.first], batch.told[row - batch.first] = value, True
            self.arrivals.append(row)
            if not (missing := missing - 1):
                del self._unfinished[batch.first]
                self.best.add(batch.rows, batch.method)

    def take(self, rows: Sequence[int]) -> Evaluations:
        """`rows` must be in order."""
        parts, start = [self.search.earlier.take(slice(0))], 0
        while start < len(rows):
            batch = self._batch_of(rows[start])
            stop = bisect.bisect_left(rows, batch.first + len(batch.told), start)
            parts.append(batch.rows.take(np.subtract(rows[start:stop], batch.first)))
            start = stop
        return Evaluations.joined(parts)

    def told(self) -> Evaluations:
        """The rows that have their values, in the order asked."""
        return self.take(sorted(self.arrivals))

    @property
    def waiting(self) -> list[int]:
        found = (batch.first + np.flatnonzero(~batch.told) for batch in self._unfinished.values())
        return [row for rows in found for row in rows.tolist()]

    def rows_of(self, points: Floats) -> list[int]:
        """Where each point waits. Adding 0.0 makes one number of −0.0 and 0.0."""
        places, waiting = defaultdict(list), self.waiting
        for row, point in zip(waiting[::-1], self.take(waiting).points[::-1] + 0.0, strict=True):
            places[point.tobytes()].append(row)
        rows = []
        for number, point in enumerate(points + 0.0):
            if not (candidates := places[point.tobytes()]):
                raise InputError(
                    f"row {number} of points does not wait for a value; tell each point once, "
                    "with every digit that ask() gave"
                )
            rows.append(candidates.pop())
        return rows

    def check_constraints(self, limits: Constraints, fault: str) -> None:
        """Refuse other constraints than those whose values it holds."""
        is_same = np.array_equal(limits.slack, self.search.slack)
        if is_same and (best := self.best.best):
            is_same = np.allclose(limits(best.points), best.constraints, 1e-6, 1e-9, equal_nan=True)
        if not is_same:
            raise InputError(fault)

    def result(self) -> OptimizeResult:
        """With the values of unfinished batches too. Those cannot end the search."""
        if not (partial := [each for each in self._unfinished.values() if each.told.any()]):
            return self.best.result()
        best = copy.deepcopy(self.best, {id(self.search): self.search})
        for batch in partial:
            best.add(batch.rows.take(batch.told), batch.method)
        state = best.state() if self.best.is_over else self.best.state()
        return OptimizeResult(best.result() | state)

    def _batch_of(self, row: int) -> LoggedBatch:
        return self.batches[bisect.bisect_right(self.batches, row, key=lambda each: each.first) - 1]
