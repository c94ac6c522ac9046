"""Spreads a batch's calls of an objective over processes, or over a user's own `map`."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from metaopt.kernels.arrays import Floats
from metaopt.limits import EVERY_CORE, checked_workers
from metaopt.objectives.calls import Objective, many_values
from metaopt.workers.local import usable_cores
from metaopt.workers.pool import Workers

MapLike = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
Evaluate = Callable[[Floats], Floats]

_SHARES_PER_PROCESS = 4  # so that one slow point does not leave the others idle


class _Carried(Exception):
    """Holds the objective's own StopIteration, which a `map` would take for its end."""


def _carrying(objective: Objective, points: Floats) -> Floats:
    try:
        return objective(points)
    except StopIteration as error:
        raise _Carried(error) from None


def _value_of(objective: Objective, point: Floats) -> float:
    return float(_carrying(objective, point[None])[0])


def _gather(spread: MapLike, work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    try:
        return list(spread(work, items))
    except _Carried as carried:
        (error,) = carried.args
    raise error


def _through_map(spread: MapLike, objective: Objective, points: Floats) -> Floats:
    values = _gather(spread, functools.partial(_value_of, objective), list(points.copy()))
    return many_values(values, len(points), "workers must return values of")


@contextlib.contextmanager
def _on_processes(objective: Objective, count: int) -> Iterator[Evaluate]:
    shares = count if objective.vectorized else count * _SHARES_PER_PROCESS
    work = functools.partial(_carrying, objective)

    def evaluate(points: Floats) -> Floats:
        parts = np.array_split(points, min(shares, len(points)))
        return np.concatenate(_gather(pool.map, work, parts))

    with Workers(count) as pool:
        yield evaluate


def spreading(
    objective: Objective, workers: int | MapLike | None
) -> contextlib.AbstractContextManager[Evaluate]:
    """A function from a batch of points to their values, for as long as the context lasts."""
    if callable(workers):
        return contextlib.nullcontext(functools.partial(_through_map, workers, objective))
    count = 1 if workers is None else checked_workers(workers)  # unasked, users' code stays here
    if count == 1:
        return contextlib.nullcontext(objective)
    return _on_processes(objective, usable_cores() if count == EVERY_CORE else count)
