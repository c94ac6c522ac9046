"""A search whose points are evaluated elsewhere, and which can be saved and restored."""

import os
import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import Bounds, OptimizeResult

from metaopt.inputs.errors import InputError, true_or_false, whole_number
from metaopt.inputs.limits import MAX_POPULATION, checked_budget
from metaopt.inputs.text_files import PathLike, given_path
from metaopt.kernels.arrays import Floats
from metaopt.objectives.box import real_array
from metaopt.objectives.constraints import Constraints
from metaopt.objectives.user_function import many_values
from metaopt.search.checkpoint import another_search, open_log, read_log, with_settings
from metaopt.search.choice import AUTO, Choice
from metaopt.search.log import SearchLog
from metaopt.search.minimize import DEFAULT_BUDGET
from metaopt.search.replay import Steps, suspended
from metaopt.search.search import Evaluations, Seed, checked_search, checked_seconds
from metaopt.search.search_file import SavedSearch
from metaopt.search.stored_method import StoredMethod
from metaopt.solvers.lookup import MethodLike


class AskTell:
    """`minimize`, for an objective that you evaluate yourself. The arguments are the same.

    >>> search = AskTell([(-5, 5)] * 3, budget=500, method="de")
    >>> while not search.done:
    ...     points = search.ask()
    ...     search.tell(points, [x @ x for x in points])
    >>> search.result().nfev
    500
    """

    def __init__(
        self,
        bounds: ArrayLike | Bounds | None = None,
        *,
        budget: int = DEFAULT_BUDGET,
        method: MethodLike = AUTO,
        seed: Seed = 0,
        x0: ArrayLike | None = None,
        target: float | None = None,
        integrality: ArrayLike | None = None,
        constraints: Any = (),
        scale: ArrayLike | None = None,
        evaluated: tuple[ArrayLike, ArrayLike] | None = None,
        batch_size: int | None = None,
        tol: float | None = None,
        max_seconds: float | None = None,
        checkpoint: PathLike | None = None,
    ) -> None:
        search, limits = checked_search(
            bounds, budget, seed, x0, target, integrality=integrality, constraints=constraints,
            scale=scale, evaluated=evaluated, batch_size=batch_size, tol=tol,
        )  # fmt: skip
        (choice := Choice(search, method)).check()
        path = None if checkpoint is None else given_path("checkpoint", checkpoint)
        if path:
            log, stored, _ = open_log(path, search, method, choice, seed is not None)
            log.check_constraints(limits, another_search(path, "other constraints"))
        else:
            log, stored = SearchLog(search, choice.first.name), StoredMethod.of(method, choice)
        self._begin(log, stored, limits, choice, checked_seconds(max_seconds), path)
        self._save_checkpoint()

    def _begin(
        self,
        log: SearchLog,
        stored: StoredMethod,
        limits: Constraints | None,
        choice: Choice | None,
        seconds: float = np.inf,
        checkpoint: Path | None = None,
    ) -> None:
        self._log, self._stored_method, self._limits, self._choice = log, stored, limits, choice
        self._deadline, self._checkpoint = time.time() + seconds, checkpoint
        self._steps: Steps | None = None
        self._process = 0
        self._restored = log.waiting  # whoever was evaluating these may be gone

    @property
    def done(self) -> bool:
        """Whether the budget, `target`, `tol` or `max_seconds` has ended the search."""
        best = self._log.best
        if not best.is_over and best.count and not self._log.waiting:
            best.is_late = time.time() >= self._deadline
        return best.is_over

    @property
    def points(self) -> Floats:
        """Every point told so far, one in each row, in the order asked."""
        return self._log.told().points

    @property
    def values(self) -> Floats:
        """The values of `points`, as they were told."""
        return self._log.told().values

    @property
    def waiting(self) -> Floats:
        """The points that have been handed out and still lack a value."""
        return self._log.take(self._log.waiting).points

    def ask(self, n: int | None = None) -> Floats:
        """Points to evaluate, shape (n, dim).

        With `n` or a `batch_size`, they are that many new ones, whether or not others wait; fewer
        only at the end of the budget. Otherwise they are those that wait, or else the next batch.
        Points that waited in a file are handed out once more: first, from a `checkpoint`, and
        after `load` only without `n`, when there are no new ones.
        """
        log = self._log
        if log.best.is_over:
            raise InputError(f"there is nothing more to ask: {self.result().message}")
        size = log.search.batch_size if n is None else whole_number("n", n, 1, MAX_POPULATION)
        may_ask = log.count < log.search.limit and (size or not log.waiting)
        has_time = time.time() < self._deadline or not log.waiting
        if self._restored:
            self._restored = sorted({*self._restored} & {*log.waiting})
        is_next = may_ask and has_time and not (self._checkpoint and self._restored)
        if is_next and len(points := self._next_points(size)):
            return points
        count = size if n is None or self._checkpoint else 0
        rows = self._restored[:count] if size else log.waiting
        del self._restored[:count]
        return log.take(rows).points

    def tell(self, points: ArrayLike, values: ArrayLike) -> None:
        """Give the values of any of the waiting points, in any order. NaN marks a failure."""
        log, dim = self._log, len(self._log.search.bounds)
        given = real_array("points", points, "an array of points")
        if given.shape == (0, dim) and np.size(values) == 0:
            return
        if not log.waiting:
            advice = "the search is over" if self.done else "call ask() first"
            raise InputError(f"no point waits for a value; {advice}")
        if given.ndim not in (1, 2) or given.shape[-1] != dim or given.size == 0:
            raise InputError(f"points must have shape ({dim},) or (n, {dim}), not {given.shape}")
        given = given.reshape(-1, dim)
        answers = many_values(values, len(given), "each tell needs")
        log.tell(log.rows_of(given), answers)
        if log.best.is_over:
            self._steps = None
        self._save_checkpoint()

    def result(self) -> OptimizeResult:
        """What `minimize` returns, for the values told so far. Before the first, `x` is None."""
        return self._log.result()

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the search, with the points that wait. The file is replaced in one step.

        Without `overwrite`, a file is refused if it holds evaluations that this search lacks, or
        is not a search.
        """
        saved = SavedSearch.of(self._log, self._stored_method, {})
        saved.save(given_path("path", path), true_or_false("overwrite", overwrite))

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        method: MethodLike | None = None,
        budget: int | None = None,
        constraints: Any = None,
    ) -> "AskTell":
        """Restore a saved search, which may go on to another `budget`.

        Code is never stored, so give your own optimizer as `method`, and the `constraints` again.
        """
        (log, saved), self = read_log(file := given_path("path", path)), cls.__new__(cls)
        stored, choice, limits = saved.stored_method, None, None
        if budget is not None:
            log = with_settings(log, stored, file, budget=checked_budget(budget))
        if method is not None:
            (choice := Choice(log.search, method)).keep_policy(saved.policy)
            choice.check()
            stored = StoredMethod.of(method, choice)
        if constraints is not None or not log.search.slack.size:
            limits = log.search.constraints(constraints)
            log.check_constraints(limits, f"{file} is of a search with other constraints")
        self._begin(log, stored, limits, choice)
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_steps": None}  # a copy brings its own method up to date

    def _save_checkpoint(self) -> None:
        if self._checkpoint:
            self.save(self._checkpoint)

    def _next_points(self, size: int | None) -> Floats:
        log, limits = self._log, self._limits
        if limits is None:
            raise InputError("this search has constraints; give them to AskTell.load to go on")
        # Taken out meanwhile, so that an error or an interrupt leaves no half-advanced run.
        steps, self._steps = self._steps, None
        if steps is None or self._process != os.getpid():  # a fork does not copy its thread
            # Loaded only now, so that a search opens even if its method is gone.
            self._choice = self._choice or self._stored_method.load(log.search)
            points, checked, method = next(steps := suspended(log, self._choice, limits, size))
        else:
            points, checked, method = steps.send(size)
        if len(points):
            log.add(Evaluations.untold(points, limits(points), checked), size, method)
        self._steps, self._process = steps, os.getpid()
        self._save_checkpoint()
        return points.copy()
