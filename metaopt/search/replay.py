"""Brings a method to where a search stands, by running it again on the values already told.

The engine's loop calls for its values, but an ask/tell search is sent them. So the loop runs on a
thread of its own, which works only while the caller waits for it: nothing is in the background.
"""

import queue
import sys
import threading
import warnings
from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from metaopt.kernels.arrays import Floats
from metaopt.search.search import AskedPoints, BestSoFar, Search
from metaopt.solvers.method import Method

Steps = Generator[AskedPoints, Floats, None]

# As a share of each range: far above another processor's rounding, far below another draw.
_SAME_POINT = 1e-6


class Evaluations(NamedTuple):
    points: Floats
    values: Floats


class SearchReplay:
    """Follows `log` as it grows. The method's run began after its first `resumed_at` batches."""

    _batch: AskedPoints  # what the method asks for now
    _done: int  # the batches of the log that lie behind it

    def __init__(
        self, search: Search, method: Method, log: list[Evaluations], resumed_at: int
    ) -> None:
        self._search, self._method, self._log = search, method, log
        self._begin(resumed_at)

    def next_points(self) -> Floats:
        while self._done < len(self._log):
            points, values = self._log[self._done]
            if not _is_same(self._search, self._batch, points):
                self._begin(len(self._log))
                warnings.warn(
                    f"{self._method.name} no longer repeats the saved run; every evaluation is "
                    "kept, and the search goes on afresh from the best point",
                    stacklevel=4,
                )
                break
            self._batch.replace(points)  # or differences in rounding would build up
            self._batch, self._done = self._steps.send(values), self._done + 1
        return self._batch.points.copy()

    def _begin(self, resumed_at: int) -> None:
        search, method, earlier = self._search, self._method, self._log[:resumed_at]
        self._steps = _continued(search, method, earlier) if earlier else _suspended(search, method)
        self._batch = next(self._steps)
        self.resumed_at = self._done = resumed_at


def _suspended(search: Search, method: Method) -> Steps:
    """Yields each batch, and is sent its values. Closing or dropping it ends the thread."""
    requests: queue.SimpleQueue[AskedPoints | BaseException | None] = queue.SimpleQueue()
    replies: queue.SimpleQueue[Floats | None] = queue.SimpleQueue()

    def answer(batch: AskedPoints) -> Floats | None:
        requests.put(batch)
        return replies.get()

    def work() -> None:
        try:
            search.run(method, answer)
            requests.put(None)
        except BaseException as error:
            requests.put(error)

    thread = threading.Thread(target=work, name="metaopt-search", daemon=True)
    thread.start()
    try:
        while isinstance(request := requests.get(), AskedPoints):
            replies.put((yield request))
        if request is not None:
            raise request
    finally:
        replies.put(None)
        if not sys.is_finalizing() and thread is not threading.current_thread():
            thread.join()


def _continued(search: Search, method: Method, earlier: Sequence[Evaluations]) -> Steps:
    """A run on what is left of the budget, from the best earlier point, whose value is known."""
    best = BestSoFar(search)
    for told in earlier:
        best.add(*told)
    budget, seed = search.budget - best.count + 1, search.seed + best.count
    steps = _suspended(replace(search, budget=budget, seed=seed, x0=best.point), method)
    others = next(steps).without_first()
    batch = steps.send(np.append(best.value, (yield others) if len(others.points) else []))
    while True:
        batch = steps.send((yield batch))


def _is_same(search: Search, batch: AskedPoints, points: Floats) -> bool:
    lower, upper = search.bounds.T
    slack = _SAME_POINT * upper - _SAME_POINT * lower + 2 * np.spacing(np.abs(points))
    return batch.points.shape == points.shape and bool(
        (np.abs(0.5 * batch.points - 0.5 * points) <= 0.5 * slack).all()
    )
