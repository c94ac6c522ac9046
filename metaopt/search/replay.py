"""Brings a schedule to where a search stands, by running it again on the values already told.

The engine's loop calls for its values, but an ask/tell search is sent them. So there the loop runs
on a thread of its own, which works only while the caller waits for it: nothing is in the
background.
"""

import contextlib
import queue
import sys
import threading
import warnings
from collections.abc import Callable, Generator

import numpy as np

from metaopt.objectives.constraints import Constraints
from metaopt.search.choice import Choice
from metaopt.search.log import SearchLog
from metaopt.search.result import BestSoFar
from metaopt.search.schedule import Interruption, Reply, Request, Schedule
from metaopt.search.search import Evaluations

# Puts a request with points into the log, and returns the size of the next batch when it is due.
Live = Callable[[Request], int | None]
Steps = Generator[Request, int | None, None]

# As a share of each range: far above another processor's rounding, far below another draw.
_SAME_POINT = 1e-6


class _Diverged(Interruption):
    pass


def follow(
    log: SearchLog, choice: Choice, limits: Constraints, live: Live, size: int | None
) -> None:
    """Until `live` raises. `size` is that of the first batch that the log lacks."""
    while True:
        with contextlib.suppress(_Diverged):
            _Replay(log, choice, limits, live, size).run()
        log.resumed_at = len(log.batches)
        warnings.warn(
            f"{choice.first.name} no longer repeats the saved run; every evaluation is kept, and "
            "the search goes on afresh from the best points",
            stacklevel=4,
        )


class _Replay:
    def __init__(
        self, log: SearchLog, choice: Choice, limits: Constraints, live: Live, size: int | None
    ) -> None:
        self._log, self._choice, self._limits, self._live, self._size = (
            log,
            choice,
            limits,
            live,
            size,
        )
        self._best = BestSoFar(log.search, choice.first.name)
        self._next, self._arrived = log.resumed_at, 0  # the batch that is due, and the values given

    def run(self) -> None:
        log, (_, before, size) = self._log, self._reply()
        count = log.batches[self._next].first if self._next < len(log.batches) else log.count
        schedule = Schedule(
            log.search, self._choice, self._limits, self._best, before, count, log.checks_from
        )
        schedule.run(self._exchange, size)

    def _exchange(self, request: Request) -> Reply:
        log = self._log
        if self._next == len(log.batches):
            self._size = self._live(request)
        elif not _is_same(log, request, log.batches[self._next].rows):
            raise _Diverged
        self._next += len(request.points) > 0
        return self._reply()

    def _reply(self) -> Reply:
        log, start = self._log, self._arrived
        self._arrived, size = len(log.arrivals), self._size
        if self._next < len(log.batches):
            self._arrived, size = log.batches[self._next].arrived, log.batches[self._next].size
        rows = sorted(log.arrivals[start : self._arrived])
        told = log.take(rows)
        if rows:
            self._best.add(told, "")
        is_stretch = rows and rows[-1] - rows[0] == len(rows) - 1
        return Reply(range(rows[0], rows[-1] + 1) if is_stretch else rows, told, size)


def _is_same(log: SearchLog, request: Request, stored: Evaluations) -> bool:
    points = stored.points
    if (
        request.points.shape != points.shape
        or (np.isnan(request.checked) != np.isnan(stored.checked)).any()
    ):
        return False
    lower, upper = log.search.bounds.T
    width = _SAME_POINT * upper - _SAME_POINT * lower
    slack = np.where(width < np.inf, width, _SAME_POINT * np.maximum(np.abs(points), 1.0))
    slack += 2 * np.spacing(np.abs(points))
    return bool((np.abs(0.5 * request.points - 0.5 * points) <= 0.5 * slack).all())


def suspended(log: SearchLog, choice: Choice, limits: Constraints, size: int | None) -> Steps:
    """Yields each request, and is sent the next size. Closing or dropping it ends the thread."""
    requests: queue.SimpleQueue[Request | BaseException] = queue.SimpleQueue()
    sizes: queue.SimpleQueue[int | Interruption | None] = queue.SimpleQueue()

    def live(request: Request) -> int | None:
        requests.put(request)
        if isinstance(size := sizes.get(), Interruption):
            raise Interruption
        return size

    def work() -> None:
        try:
            follow(log, choice, limits, live, size)
        except BaseException as error:
            requests.put(error)

    thread = threading.Thread(target=work, name="metaopt-search", daemon=True)
    thread.start()
    try:
        while isinstance(request := requests.get(), Request):
            sizes.put((yield request))
        raise request
    finally:
        sizes.put(Interruption())
        if not sys.is_finalizing() and thread is not threading.current_thread():
            thread.join()
