"""Spreads a batch's calls of an objective over processes, or over a user's own `map`.

A `map` that fails gives back few values or none. So each evaluation is also appended to a file of
notes, from which a failed batch is recovered.
"""

import contextlib
import functools
import math
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from metaopt.inputs.limits import checked_workers
from metaopt.kernels.arrays import Floats
from metaopt.objectives.user_function import Objective, many_values

if TYPE_CHECKING:
    from metaopt.workers.pool import Workers

MapLike = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
Spread = Callable[[Floats], Iterable[Any]]

_SHARES_PER_PROCESS = 4  # so that one slow point does not leave the others idle


class PartialBatch:
    """The evaluations of a batch so far, in the order asked."""

    def __init__(self, asked: Floats) -> None:
        self._count = len(asked)
        self.values: list[float] = []
        self.skipped: list[int] = []  # the rows that a failure left without a value

    def rows(self) -> list[int]:
        """Those that `values` belong to."""
        return np.delete(np.arange(self._count), self.skipped)[: len(self.values)].tolist()


Evaluate = Callable[[Floats, PartialBatch], None]


def batch_evaluator(
    objective: Objective,
    workers: int | MapLike | None,
    cleanup: contextlib.ExitStack,
    deadline: float,
) -> Evaluate:
    """A function that evaluates points into a `PartialBatch`, until `cleanup` closes.

    One that takes a point at a time stops at the deadline, which is by `time.monotonic`.
    """
    if workers is None or (not callable(workers) and checked_workers(workers) == 1):
        if deadline < math.inf and not objective.vectorized:
            return functools.partial(_until, deadline, objective)
        return lambda points, finished: objective(points, finished.values.append)
    folder = tempfile.TemporaryDirectory(prefix="metaopt-", ignore_cleanup_errors=True)
    notes = Path(cleanup.enter_context(folder), "evaluations")
    notes.touch()
    if callable(workers):
        spread = _through_map(workers, objective, notes)
    else:
        from metaopt.workers.pool import Workers  # a serial search need not load the pool

        spread = _on_processes(cleanup.enter_context(Workers(workers)), objective, notes)
    return functools.partial(_gather, spread, not callable(workers), notes)


def _until(deadline: float, objective: Objective, points: Floats, finished: PartialBatch) -> None:
    for point in points:
        objective(point[None], finished.values.append)
        if time.monotonic() >= deadline:
            return


def _through_map(spread: MapLike, objective: Objective, notes: Path) -> Spread:
    work = functools.partial(_noted_value, objective, notes)
    return lambda points: spread(work, list(points.copy()))


def _on_processes(pool: "Workers", objective: Objective, notes: Path) -> Spread:
    shares = pool.count if objective.vectorized else pool.count * _SHARES_PER_PROCESS
    work = functools.partial(_noted_values, objective, notes)

    def spread(points: Floats) -> list[float]:
        parts = np.array_split(points, min(shares, len(points)))
        with contextlib.closing(pool.map(work, parts)) as done:
            return [value for part in done for value in part]

    return spread


class _Carried(Exception):
    """Holds the objective's own StopIteration, which a `map` would take for its end."""


def _noted_values(objective: Objective, notes: Path, points: Floats) -> list[float]:
    """Runs on a worker."""
    values: list[float] = []

    def keep(value: float) -> None:
        row = np.append(points[len(values)], value)
        values.append(value)
        with contextlib.suppress(OSError), notes.open("ab", buffering=0) as file:
            file.write(row.tobytes())  # fails on another machine

    try:
        objective(points, keep)
    except StopIteration as error:
        raise _Carried(error) from None
    return values


class _Tagged(float):
    """Knows its point, since a `map` may give values back in any order."""

    point: bytes


def _noted_value(objective: Objective, notes: Path, point: Floats) -> _Tagged:
    value = _Tagged(_noted_values(objective, notes, point[None])[0])
    value.point = point.tobytes()
    return value


def _gather(
    spread: Spread, keeps_order: bool, notes: Path, points: Floats, finished: PartialBatch
) -> None:
    returned: list[Any] = []
    try:
        returned.extend(spread(points))
        values = many_values(returned, len(points), "workers must return values of")
        if not keeps_order:
            values = _in_order(notes, points, returned, values)
    except BaseException as error:
        _recover(notes, points, returned, finished)
        if not isinstance(error, _Carried):
            raise
        (carried,) = error.args
    else:
        finished.values += values.tolist()
        with contextlib.suppress(OSError):
            notes.write_bytes(b"")
        return
    raise carried


def _in_order(notes: Path, points: Floats, returned: list[Any], values: Floats) -> Floats:
    """Values that are not the objective's, such as NaN for a failure, fill the gaps in turn."""
    marked = [(each.point, k) for k, each in enumerate(returned) if isinstance(each, _Tagged)]
    if not marked:  # the map has made plain numbers of them
        noted = _by_point(points, _read_notes(notes, points.shape[1]))
        is_same = None not in noted and np.array_equal(np.sort(noted), np.sort(values), True)
        return np.array(noted) if is_same else values
    places = _by_point(points, marked)
    others = iter(sorted(set(range(len(points))).difference(places)))
    return values[[next(others) if place is None else place for place in places]]


def _recover(notes: Path, points: Floats, returned: list[Any], finished: PartialBatch) -> None:
    known = _read_notes(notes, points.shape[1])
    noted = {point for point, _ in known}
    known += [(x.point, x) for x in returned if isinstance(x, _Tagged) and x.point not in noted]
    for row, value in enumerate(_by_point(points, known), len(finished.values)):
        if value is None:
            finished.skipped.append(row)
        else:
            finished.values.append(value)


def _read_notes(notes: Path, dim: int) -> list[tuple[bytes, float]]:
    try:
        noted = notes.read_bytes()
    except OSError:
        return []
    rows = np.frombuffer(noted, count=len(noted) // (8 * (dim + 1)) * (dim + 1))
    return [(row[:-1].tobytes(), row[-1]) for row in rows.reshape(-1, dim + 1)]


def _by_point(points: Floats, known: Iterable[tuple[bytes, Any]]) -> list[Any]:
    """For each point, what is `known` under its bytes, or None. Each entry serves once."""
    found = defaultdict(list)
    for point, entry in known:
        found[point].append(entry)
    return [entries.pop(0) if (entries := found[point.tobytes()]) else None for point in points]
