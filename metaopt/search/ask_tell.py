"""A search whose points are evaluated elsewhere, and which can be saved and restored."""

import copy
import os
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import Bounds, OptimizeResult

from metaopt.inputs.contracts import without_tensors
from metaopt.inputs.errors import InputError, located, true_or_false
from metaopt.inputs.text_files import PathLike, given_path
from metaopt.kernels.arrays import Floats
from metaopt.objectives.box import real_array
from metaopt.objectives.user_function import many_values
from metaopt.optimizers.catalogue import parse_optimizer, spell
from metaopt.search.minimize import DEFAULT_BUDGET
from metaopt.search.replay import Evaluations, SearchReplay
from metaopt.search.search import BestSoFar, Search, Seed, checked_search
from metaopt.search.search_file import SavedSearch, load_search
from metaopt.solvers.lookup import (
    BUILT_IN,
    DEFAULT_METHOD,
    TRAINED,
    MethodLike,
    find_method,
    method_kind,
)
from metaopt.solvers.method import Baseline, Method
from metaopt.solvers.shipped import LEARNED, agent_path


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
        bounds: ArrayLike | Bounds,
        *,
        budget: int = DEFAULT_BUDGET,
        method: MethodLike = DEFAULT_METHOD,
        seed: Seed = 0,
        x0: ArrayLike | None = None,
        target: float | None = None,
    ) -> None:
        self._begin(checked_search(bounds, budget, seed, x0, without_tensors(target)))
        self._use(method)

    @property
    def done(self) -> bool:
        """Whether the budget is spent or the target reached."""
        return self._best_so_far.is_over

    @property
    def points(self) -> Floats:
        """Every point told so far, one in each row, in the order asked."""
        return np.concatenate([told.points for told in [*self._log, self._told_of_batch()]])

    @property
    def values(self) -> Floats:
        """The values of `points`, as they were told."""
        return np.concatenate([told.values for told in [*self._log, self._told_of_batch()]])

    def ask(self) -> Floats:
        """The points that wait for values, shape (n, dim). Once none waits, the next batch."""
        if self.done:
            raise InputError(f"there is nothing more to ask: {self.result().message}")
        if not self._waits.any():
            self._open(self._next_points())
        return self._batch.points[self._waits]

    def tell(self, points: ArrayLike, values: ArrayLike) -> None:
        """Give the values of any of the waiting points, in any order. NaN marks a failure."""
        if not self._waits.any():
            advice = "the search is over" if self.done else "call ask() first"
            raise InputError(f"no point waits for a value; {advice}")
        dim = len(self._search.bounds)
        given = real_array("points", points, "an array of points")
        if given.ndim not in (1, 2) or given.shape[-1] != dim or given.size == 0:
            raise InputError(f"points must have shape ({dim},) or (n, {dim}), not {given.shape}")
        given = given.reshape(-1, dim)
        answers, rows = many_values(values, len(given), "each tell needs"), self._rows_of(given)
        self._batch.values[rows], self._waits[rows] = answers, False
        self._close_if_complete()

    def result(self) -> OptimizeResult:
        """What `minimize` returns, for the values told so far. Before the first, `x` is None."""
        if len((partial := self._told_of_batch()).values) == 0:
            return self._best_so_far.result()
        best = copy.deepcopy(self._best_so_far)
        best.add(*partial)
        return OptimizeResult(best.result() | self._best_so_far.state())

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the search, with the points that wait. The file is replaced in one step.

        Without `overwrite`, a file is refused if it holds evaluations that this search lacks, or
        is not a search.
        """
        search, batches = self._search, [*self._log, self._batch]
        SavedSearch(
            search.bounds, search.budget, search.seed,
            np.zeros(0) if search.x0 is None else search.x0, search.target,
            *self._stored_method,
            points=np.concatenate([batch.points for batch in batches]),
            values=np.concatenate([batch.values for batch in batches]),
            told=np.append(np.ones(self._best_so_far.count, np.bool_), ~self._waits),
            batch_sizes=np.array([n for batch in batches if (n := len(batch.values))], np.int64),
            resumed_at=self._resumed_at,
        ).save(given_path("path", path), true_or_false("overwrite", overwrite))  # fmt: skip

    @classmethod
    def load(cls, path: PathLike, *, method: MethodLike | None = None) -> "AskTell":
        """Restore a saved search. Your own optimizer is never stored, so give it as `method`."""
        saved, self = load_search(given_path("path", path)), cls.__new__(cls)
        x0 = saved.x0 if saved.x0.size else None
        with located(path):
            self._begin(checked_search(saved.bounds, saved.budget, saved.seed, x0, saved.target))
        stored = _StoredMethod(saved.method, saved.method_kind, saved.optimizer, saved.checkpoint)
        self._stored_method, self._resumed_at = stored, saved.resumed_at
        for stop, size in zip(np.cumsum(saved.batch_sizes), saved.batch_sizes, strict=True):
            part = slice(stop - size, stop)
            self._batch = Evaluations(saved.points[part], saved.values[part])
            self._waits = ~saved.told[part]
            self._close_if_complete()
        if method is not None:
            self._use(method)
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_replay": None}  # a copy brings its own method up to date

    def _begin(self, search: Search) -> None:
        self._search, self._best_so_far = search, BestSoFar(search)
        self._log: list[Evaluations] = []  # the complete batches
        self._method: Method | None = None
        self._replay: SearchReplay | None = None
        self._resumed_at = self._process = 0
        self._open(np.zeros((0, len(search.bounds))))

    def _use(self, given: Any) -> None:
        self._method = find_method(given)
        self._search.check(self._method)
        self._stored_method = _StoredMethod.of(given, self._method)

    def _next_points(self) -> Floats:
        # Taken out meanwhile, so that an error or an interrupt leaves no half-advanced run.
        replay, self._replay = self._replay, None
        if replay is None or self._process != os.getpid():  # a fork does not copy its thread
            # Loaded only now, so that a search opens even if its method is gone.
            self._method = self._method or self._stored_method.load(self._search)
            replay = SearchReplay(self._search, self._method, self._log, self._resumed_at)
        points = replay.next_points()
        self._replay, self._resumed_at, self._process = replay, replay.resumed_at, os.getpid()
        return points

    def _open(self, points: Floats) -> None:
        self._batch = Evaluations(points, np.full(len(points), np.nan))
        self._waits = np.ones(len(points), np.bool_)

    def _close_if_complete(self) -> None:
        if self._waits.any():
            return
        self._log.append(self._batch)
        self._best_so_far.add(*self._batch)
        self._open(self._batch.points[:0])
        if self.done:
            self._replay = None

    def _told_of_batch(self) -> Evaluations:
        return Evaluations(self._batch.points[~self._waits], self._batch.values[~self._waits])

    def _rows_of(self, points: Floats) -> list[int]:
        """Where each point waits in the batch. Adding 0.0 makes one number of −0.0 and 0.0."""
        places = defaultdict(list)
        for row in np.flatnonzero(self._waits)[::-1]:
            places[(self._batch.points[row] + 0.0).tobytes()].append(row)
        rows = []
        for number, point in enumerate(points + 0.0):
            if not (candidates := places[point.tobytes()]):
                raise InputError(
                    f"row {number} of points does not wait for a value; tell each point once, "
                    "with every digit that ask() gave"
                )
            rows.append(candidates.pop())
        return rows


class _StoredMethod(NamedTuple):
    """What a `SavedSearch` holds of its method, in that order."""

    name: str
    kind: str
    optimizer: str
    checkpoint: NDArray[np.uint8]

    @classmethod
    def of(cls, given: MethodLike, method: Method) -> "_StoredMethod":
        kind, optimizer, checkpoint = method_kind(given), "", b""
        if kind == BUILT_IN and isinstance(method, Baseline):
            optimizer = spell(method.name.partition(":")[0], method.parameters)
        elif kind == TRAINED:
            from metaopt.agents.checkpoint import checkpoint_file  # it loads torch

            checkpoint = checkpoint_file(agent_path("method", given)).read_bytes()
        return cls(method.name, kind, optimizer, np.frombuffer(checkpoint, np.uint8))

    def load(self, search: Search) -> Method:
        """Never imports a user's code, whatever the file names."""
        try:
            search.check(method := self._method())
        except InputError as error:
            raise InputError(f"{error}; give AskTell.load a method to go on with") from None
        return method

    def _method(self) -> Method:
        if self.optimizer:
            return replace(Baseline(*parse_optimizer(self.optimizer)), name=self.name)
        if (self.kind, self.name) == (BUILT_IN, LEARNED):
            return find_method(LEARNED)
        if self.kind != TRAINED:
            raise InputError(f"this search used {self.name}, which is not built in")
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, "agent.pt")).write_bytes(self.checkpoint.tobytes())
            try:
                return find_method(file, self.name)
            except InputError as error:
                cause = str(error).replace(str(file), f"the saved agent {self.name}")
                raise InputError(cause) from None
