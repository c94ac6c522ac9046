"""Keeps a search in a file as it goes, so that the same call can go on from there.

Writing the whole file after each evaluation would take too long. So between two such saves, batches
and values are appended to a file of notes beside it, which counts as part of the search.
"""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from metaopt.files.fingerprints import Fingerprint, difference
from metaopt.inputs.errors import InputError
from metaopt.kernels.arrays import Floats
from metaopt.objectives.code_digest import digests
from metaopt.objectives.constraints import Constraints
from metaopt.objectives.user_function import Objective
from metaopt.search.choice import Choice
from metaopt.search.log import LoggedBatch, SearchLog
from metaopt.search.search import Evaluations, Search
from metaopt.search.search_file import SavedSearch, load_search
from metaopt.search.stored_method import StoredMethod

# A note is a row of numbers: its kind, two figures, a point and its constraints.
_HEAD, _ASKED, _LAST_ASKED, _TOLD, _SEEN = range(5)
# The least time between two saves: in seconds, and in their own duration.
_PAUSE, _PAUSE_IN_SAVES = 1.0, 30
_MOST_DRAWS = 12  # by which a noisy objective is recognised


@dataclass(frozen=True)
class Notes:
    path: Path
    width: int

    @classmethod
    def beside(cls, path: Path, search: Search) -> "Notes":
        return cls(
            path.with_name(f".{path.name}.notes"), 3 + len(search.bounds) + len(search.slack)
        )

    def append(self, kind: Any, first: Any, second: Any, rest: Floats | None = None) -> None:
        rows = np.zeros((np.size(first), self.width))
        rows[:, 0], rows[:, 1], rows[:, 2] = kind, first, second
        if rest is not None:
            rows[:, 3 : 3 + rest.shape[-1]] = rest
        with self.path.open("ab", buffering=0) as file:
            file.write(rows.tobytes())

    def seen(self, point: Floats, value: float) -> None:
        """For whoever evaluates, as soon as a value is known. It fails on another machine."""
        with contextlib.suppress(OSError):
            self.append(_SEEN, value, 0, point)

    def add_to(self, log: SearchLog) -> None:
        """Unless they follow another save than the one that the log was read from."""
        content = self.path.read_bytes() if self.path.is_file() else b""
        rows = np.frombuffer(content, count=len(content) // (8 * self.width) * self.width)
        rows, dim = rows.reshape(-1, self.width), len(log.search.bounds)
        if rows[:1, :3].tolist() != [[_HEAD, log.count, len(log.arrivals)]]:
            return
        asked: list[Floats] = []
        seen: list[Floats] = []
        for row in rows[1:]:
            if row[0] == _TOLD:
                log.tell([int(row[1])], [row[2]])
            else:
                (seen if row[0] == _SEEN else asked).append(row)
            if row[0] == _LAST_ASKED:
                _, checked, _, *rest = np.array(asked).T
                points, constraints = np.hsplit(np.transpose(rest), [dim])
                batch = Evaluations.untold(points, constraints, checked)
                log.add(batch, int(row[2]) or None, log.batches[-1].method)
                asked, seen = [], []
        for row in seen:
            with contextlib.suppress(InputError):  # its batch was told whole after all
                log.tell(log.rows_of(row[None, 3 : 3 + dim]), [row[1]])


def read_log(path: Path) -> tuple[SearchLog, SavedSearch]:
    log = (saved := load_search(path)).log(path)
    Notes.beside(path, log.search).add_to(log)
    return log, saved


def with_settings(log: SearchLog, method: StoredMethod, path: Path, **changes: Any) -> SearchLog:
    """With another budget, batch size, target or tolerance.

    A method has planned for its budget, so with another it starts again from the best points.
    """
    if (budget := changes.get("budget", log.search.budget)) < log.count:
        raise InputError(f"{path} holds {log.count:,} points, more than the budget of {budget:,}")
    plan = budget, changes.get("batch_size", log.search.batch_size)
    is_replanned = plan != (log.search.budget, log.search.batch_size)
    resumed_at = len(log.batches) if is_replanned else log.resumed_at
    return replace(SavedSearch.of(log, method, {}), resumed_at=resumed_at, **changes).log(path)


def open_log(
    path: Path, search: Search, given: Any, choice: Choice, has_seed: bool
) -> tuple[SearchLog, StoredMethod, dict[str, str]]:
    """The search in the file with the digests of its objective, or else a new one.

    `choice`, which was made from the method `given`, takes over the file's policy.
    """
    new = SearchLog(search, choice.first.name)
    if not (path.is_file() and path.stat().st_size):
        return new, StoredMethod.of(given, choice), {}
    log, saved = read_log(path)
    choice.keep_policy(saved.policy)
    ours = SavedSearch.of(new, method := StoredMethod.of(given, choice), {})
    words = {
        "integrality": "other integer coordinates", "bounds": "other bounds", "x0": "another x0",
        "slack": "other constraints", "scale": "another scale",
        "method": f"the method {saved.method}",
        "earlier_points": "other earlier points", "earlier_values": "other earlier values",
    } | ({"seed": f"the seed {saved.seed}"} if has_seed else {})  # fmt: skip
    if len(saved.bounds) != len(ours.bounds):
        words = {"bounds": f"{len(saved.bounds)} coordinates"}
    for key, text in words.items():
        theirs = vars(saved)[key]
        if not np.array_equal(theirs, vars(ours)[key], equal_nan=isinstance(theirs, np.ndarray)):
            raise InputError(another_search(path, text))
    changes = {key: getattr(search, key) for key in ("budget", "batch_size", "target", "tol")}
    return with_settings(log, method, path, **changes), method, saved.code


def another_search(path: Path, what: str) -> str:
    return f"the checkpoint {path} is of another search, with {what}; give another path"


class SearchCheckpoint:
    """Keeps the files up with the log. `code` gives the objective's digests."""

    def __init__(
        self, path: Path, log: SearchLog, method: StoredMethod, code: Callable[[], dict[str, str]]
    ) -> None:
        self._path, self.log, self._method, self._take_code = path, log, method, code
        self.notes, self._code = Notes.beside(path, log.search), code()
        self._saved: tuple[object, ...] = ()  # what a note cannot say
        self._next_save = 0.0
        self.advanced_checks = 0  # repeats that were made on resuming

    def save(self) -> None:
        began, log, now = time.monotonic(), self.log, self._take_code()
        # What changes as the objective runs, such as a counter, does not define it.
        self._code = {key: each for key, each in self._code.items() if now.get(key) == each}
        SavedSearch.of(log, self._method, self._code).save(self._path)
        self.notes.path.unlink(missing_ok=True)
        self._saved = log.resumed_at, log.batches[-1].method if log.batches else None
        ended = time.monotonic()
        self._next_save = ended + max(_PAUSE, _PAUSE_IN_SAVES * (ended - began)) * bool(
            log.arrivals
        )

    def opened(self, batch: LoggedBatch) -> None:
        if self._saved != (self.log.resumed_at, batch.method) or time.monotonic() > self._next_save:
            self.save()
            return self.begin_notes()
        kinds = np.append(np.full(len(batch.told) - 1, _ASKED), _LAST_ASKED)
        rest = np.hstack([batch.rows.points, batch.rows.constraints])
        self.notes.append(kinds, batch.rows.checked, batch.size or 0, rest)

    def begin_notes(self) -> None:
        self.notes.append(_HEAD, self.log.count, len(self.log.arrivals))

    def settle_checks(self) -> None:
        """A value that repeated on resuming stands for a check for noise, so the budget holds."""
        batch = self.log.batches[-1]
        for k in np.flatnonzero(np.isfinite(batch.rows.checked))[: self.advanced_checks].tolist():
            if not self.log.best.noise and self.log.best.repeats:
                self.tell([batch.first + k], [batch.rows.checked[k]])
                self.advanced_checks -= 1

    def tell(self, rows: list[int], values: list[float]) -> None:
        self.log.tell(rows, values)
        self.notes.append(_TOLD, rows, values)


@contextlib.contextmanager
def resumed(
    path: Path,
    search: Search,
    objective: Objective,
    limits: Constraints,
    method: Any,
    choice: Choice,
    has_seed: bool,
) -> Iterator[SearchCheckpoint]:
    """The checkpoint of `minimize`, which is saved whole at the end, however that comes."""

    def code() -> dict[str, str]:
        return digests((objective.fun, objective.args))[0]

    with _only_user(path):
        log, stored, earlier_code = open_log(path, search, method, choice, has_seed)
        log.check_constraints(limits, another_search(path, "other constraints"))
        now = Fingerprint(dict.fromkeys(earlier_code, "") | code())
        may_differ = not earlier_code or difference(Fingerprint(earlier_code), now)
        calls = _check_objective(path, log, objective) if may_differ else 0
        (kept := SearchCheckpoint(path, log, stored, code)).save()
        kept.advanced_checks = calls
        kept.begin_notes()
        try:
            yield kept
        finally:
            kept.save()


def _check_objective(path: Path, log: SearchLog, objective: Objective) -> int:
    """Its code or data may have changed, so it must repeat a value. Returns the calls made."""
    told = log.told()
    if not len((told := told.take(np.isfinite(told.values))).values):
        return 0
    usual, best = np.argsort(told.ranks, kind="stable")[[len(told.values) // 2, 0]]
    row = usual if log.best.noise else best  # which is returned, unless it is only the luckiest
    values, before = list[float](), float(told.values[row])
    rounding = 1e-6 * abs(before) + 1e-12 * abs(told.values[usual])
    # Under noise it draws until the earlier value is a likely one: at most some 5σ off.
    for _ in range(_MOST_DRAWS if log.best.noise or not log.best.is_checked else 1):
        objective(told.points[[row]], values.append)
        finite = [each for each in values if math.isfinite(each)]
        if finite and abs(np.median(finite) - before) <= rounding + 1.5 * np.ptp(finite):
            return len(values)
    what = f"another objective: a value was {before:.9g} there, and is now {values[0]:.9g}"
    raise InputError(another_search(path, what))


@contextlib.contextmanager
def _only_user(path: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout  # slow to import

    lock = path.with_name(f".{path.name}.running")
    with contextlib.ExitStack() as held:
        try:
            held.enter_context(FileLock(lock, timeout=0))
        except Timeout:
            raise InputError(f"another search is running on the checkpoint {path}") from None
        except (OSError, ValueError) as error:
            raise InputError(f"cannot write {path}: {getattr(error, 'strerror', error)}") from None
        held.callback(lock.unlink, missing_ok=True)
        yield
