"""Evaluates the batches of a search for `minimize`, so that no ending loses a value."""

import contextlib
import copy
import math
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.optimize import OptimizeResult

from metaopt.kernels.arrays import Floats
from metaopt.objectives.constraints import Constraints
from metaopt.objectives.user_function import Objective
from metaopt.search.choice import Choice
from metaopt.search.parallel import MapLike, PartialBatch, batch_evaluator
from metaopt.search.result import BestSoFar
from metaopt.search.schedule import Interruption, Reply, Request, Schedule
from metaopt.search.search import Evaluations, Search

if TYPE_CHECKING:
    from metaopt.search.checkpoint import SearchCheckpoint

_QUIET_SECONDS = 2  # before a progress bar appears


class _SearchOver(Interruption):
    pass


class Driver:
    """`sign` is −1 if the objective is the negative of the user's."""

    def __init__(
        self,
        search: Search,
        objective: Objective,
        limits: Constraints,
        sign: float,
        deadline: float,
    ) -> None:
        self._search, self._objective, self._limits, self._sign = search, objective, limits, sign
        self._best, self._deadline = BestSoFar(search, ""), deadline
        self.wants_to_stop: Callable[[OptimizeResult], bool] | None = None
        self._checkpoint: SearchCheckpoint | None = None
        self._bar: Any = None

    def result(self, final: bool = True) -> OptimizeResult:
        kept = self._checkpoint
        found = kept.log.result() if kept and final else self._best.result(final)
        if self._sign < 0:
            message = found.message.replace(repr(found.fun), repr(-found.fun))
            found.update(fun=-found.fun, history=-found.history, message=message)
        return found

    def keep_in(
        self, path: Path, method: Any, choice: Choice, has_seed: bool, cleanup: contextlib.ExitStack
    ) -> None:
        from metaopt.search.checkpoint import resumed  # a search without one need not load it

        problem = self._search, self._objective, self._limits
        self._checkpoint = kept = cleanup.enter_context(
            resumed(path, *problem, method, choice, has_seed)
        )
        self._objective, self._best = replace(self._objective, note=kept.notes.seen), kept.log.best

    def run(
        self,
        choice: Choice,
        workers: int | MapLike | None,
        progress: bool,
        cleanup: contextlib.ExitStack,
    ) -> None:
        search, kept = self._search, self._checkpoint
        self._evaluate = batch_evaluator(self._objective, workers, cleanup, self._deadline)
        if progress and sys.stderr is not None and sys.stderr.isatty():
            from metaopt.workers.local import ProgressBar

            bar = ProgressBar(
                total=search.limit, initial=self._best.count, unit="eval", delay=_QUIET_SECONDS
            )
            self._bar = cleanup.enter_context(bar)
        with contextlib.suppress(_SearchOver):
            if kept is None:
                self._best = BestSoFar(search, choice.first.name)
                self._end_if_over()
                Schedule(search, choice, self._limits, self._best).run(
                    self._exchange, search.batch_size
                )
            else:
                from metaopt.search.replay import follow

                self._finish_logged(kept)
                follow(kept.log, choice, self._limits, self._exchange_logged, search.batch_size)

    def _exchange(self, request: Request) -> Reply:
        points, checked, method = request
        if not len(points):
            raise _SearchOver
        first, constraints, finished = self._best.count, self._limits(points), PartialBatch(points)
        before = copy.copy(self._best)  # since Ctrl-C may come in the middle of counting
        try:
            self._evaluate_in_parts(points, finished)
            if len(finished.values) < len(points):
                raise _SearchOver
            self._best.add(
                told := Evaluations(points, np.array(finished.values), constraints, checked), method
            )
        except BaseException as error:
            self._best, rows = before, finished.rows()
            if len(rows):
                before.add(
                    Evaluations(
                        points[rows], np.array(finished.values), constraints[rows], checked[rows]
                    ),
                    method,
                )
            before.is_late = isinstance(error, _SearchOver)
            raise
        self._after_batch()
        return Reply(range(first, self._best.count), told, self._search.batch_size)

    def _exchange_logged(self, request: Request) -> int | None:
        (points, checked, method), kept, size = request, self._checkpoint, self._search.batch_size
        if kept is None or not len(points):
            raise _SearchOver
        rows = Evaluations.untold(points, self._limits(points), checked)
        kept.opened(kept.log.add(rows, size, method))
        if kept.advanced_checks and len(points) > 1:
            kept.settle_checks()
        self._finish_logged(kept)
        return size

    def _finish_logged(self, kept: "SearchCheckpoint") -> None:
        if self._best.is_over or not (rows := kept.log.waiting):
            return self._end_if_over()
        finished = PartialBatch(points := kept.log.take(rows).points)
        try:
            self._evaluate_in_parts(points, finished)
        finally:
            kept.tell([rows[k] for k in finished.rows()], finished.values)
        if len(finished.values) < len(points):
            self._best.is_late = True
            raise _SearchOver
        self._after_batch()

    def _evaluate_in_parts(self, points: Floats, finished: PartialBatch) -> None:
        # On a square array, a function that reads points from columns would go unnoticed.
        is_square = self._objective.vectorized and len(points) == points.shape[1] > 1
        for part in (points[:1], points[1:]) if is_square and not self._best.count else (points,):
            self._evaluate(part, finished)

    def _after_batch(self) -> None:
        best = self._best
        if self._bar is not None:
            self._bar.set_postfix_str(f"best {self.result(final=False).fun:.6g}", refresh=False)
            self._bar.update(best.count - self._bar.n)
        if self._deadline < math.inf and not best.is_over:
            best.is_late = time.monotonic() >= self._deadline
        if self.wants_to_stop and self.wants_to_stop(self.result(final=False)):
            best.is_stopped = True
        self._end_if_over()

    def _end_if_over(self) -> None:
        if self._best.is_over:
            raise _SearchOver
