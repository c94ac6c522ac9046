"""A saved ask/tell search: its settings and every evaluation, and nothing of a method's insides.

What it holds means the same to every release and on every machine. The file is a NumPy archive of
plain arrays, with a JSON `header`.
"""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metaopt.files.formats import Unfit, check_shape, read_arrays, write_arrays
from metaopt.inputs.errors import InputError, located
from metaopt.kernels.arrays import Flags, Floats, Ints
from metaopt.search.choice import AUTO
from metaopt.search.log import SearchLog
from metaopt.search.search import Evaluations, checked_search
from metaopt.search.stored_method import StoredMethod
from metaopt.solvers.lookup import BUILT_IN, TRAINED, USER, learned_policy
from metaopt.solvers.shipped import FIRST_POLICY, LEARNED

KIND, FORMAT = "ask/tell search", 4

_LONGEST_WAIT = 60  # seconds, for another process to finish its save
_HEADER = {
    "budget": int, "seed": int, "target": float | None, "method": str, "method_kind": str,
    "optimizer": str, "resumed_at": int, "batch_size": int | None, "tol": float | None,
    "checks_from": int, "code": {str: str}, "policy": str,
}  # fmt: skip
_SETTINGS = (
    "bounds", "budget", "seed", "x0", "method", "optimizer", "checkpoint", "integrality", "slack",
    "batch_size", "earlier_points", "policy",
)  # fmt: skip

# Format 1 holds only a method's name. These are the parameters that the name stood for.
_SHRINKING = "population=auto,final_population=4"
_FORMAT_1_PARAMETERS = {
    "de": "f=0.5,cr=0.9,population=50,mutation=rand/1,crossover=bin",
    "pso": "inertia=0.7298,cognitive=1.49618,social=1.49618,population=40",
    "jade": "population=100,pbest=0.05,archive=1,learning_rate=0.1,initial_f=0.5,initial_cr=0.5",
    "shade": "population=100,pbest=0.2,archive=1,memory=100,initial_f=0.5,initial_cr=0.5",
    "l-shade": f"{_SHRINKING},pbest=0.11,archive=2.6,memory=6,initial_f=0.5,initial_cr=0.5",
    "jso": f"{_SHRINKING},pbest=0.25,archive=1,memory=5,initial_f=0.3,initial_cr=0.8",
    "nl-shade-rsp": f"{_SHRINKING},pbest=0.2,archive=2.1,memory=auto,initial_f=0.2,initial_cr=0.2",
    "nl-shade-lbc": f"{_SHRINKING},pbest=0.2,archive=1,memory=auto,initial_f=0.5,initial_cr=0.9",
    "l-srtde": f"{_SHRINKING},memory=5,initial_cr=1",
    "madde": f"{_SHRINKING},pbest=0.18,archive=2.3,memory=auto,initial_f=0.2,initial_cr=0.2,"
    "qbest_rate=0.01",
    "jde21": "population=170,tau=0.1,max_age=0.1,initial_f=0.5,initial_cr=0.9",
    "cma-es": "sigma=0.2,population=auto",
    "ipop-cma-es": "sigma=0.2,population=auto,growth=2",
    "bipop-cma-es": "sigma=0.2,population=auto,growth=2",
    "random-search": "",
}


@dataclass(frozen=True, eq=False)
class SavedSearch:
    """The fields of `Search`, of `StoredMethod` and of `SearchLog`, as plain arrays."""

    bounds: Floats
    integrality: Flags
    slack: Floats
    budget: int
    seed: int
    x0: Floats  # empty if none was given
    scale: Floats
    earlier_points: Floats
    earlier_values: Floats
    earlier_constraints: Floats
    batch_size: int | None
    target: float | None
    tol: float | None
    method: str
    method_kind: str
    optimizer: str
    checkpoint: NDArray[np.uint8]
    policy: str
    points: Floats  # in the order asked
    values: Floats
    constraints: Floats
    checked: Floats
    told: Flags
    arrivals: Ints
    batch_sizes: Ints
    batch_asks: Ints  # the size that was asked for; 0 for the method's own
    batch_methods: NDArray[np.str_]
    batch_arrived: Ints
    resumed_at: int
    checks_from: int
    code: dict[str, str]  # digests of the objective, if `minimize` saved it

    @classmethod
    def of(cls, log: SearchLog, method: StoredMethod, code: dict[str, str]) -> "SavedSearch":
        search, batches = log.search, log.batches
        rows = Evaluations.joined([search.earlier.take(slice(0)), *(each.rows for each in batches)])
        return cls(
            search.bounds, search.integrality, search.slack, search.budget, search.seed,
            np.zeros(0) if search.x0 is None else search.x0, search.scale,
            search.earlier.points, search.earlier.values, search.earlier.constraints,
            search.batch_size, search.target, search.tol, *method, *rows,
            told=np.concatenate([np.zeros(0, np.bool_), *(each.told for each in batches)]),
            arrivals=np.array(log.arrivals, np.int64),
            batch_sizes=np.array([len(each.told) for each in batches], np.int64),
            batch_asks=np.array([each.size or 0 for each in batches], np.int64),
            batch_methods=np.array([each.method for each in batches], str),
            batch_arrived=np.array([each.arrived for each in batches], np.int64),
            resumed_at=log.resumed_at, checks_from=log.checks_from, code=code,
        )  # fmt: skip

    @property
    def stored_method(self) -> StoredMethod:
        return StoredMethod(
            self.method, self.method_kind, self.optimizer, self.checkpoint, self.policy
        )

    def log(self, path: Path) -> SearchLog:
        with located(path):
            search, _ = checked_search(
                self.bounds, self.budget, self.seed, self.x0 if self.x0.size else None, self.target,
                integrality=self.integrality, evaluated=(self.earlier_points, self.earlier_values),
                scale=None if np.isnan(self.scale).all() else self.scale,
                batch_size=self.batch_size, tol=self.tol,
            )  # fmt: skip
        earlier = search.earlier._replace(constraints=self.earlier_constraints)
        name = str(self.batch_methods[0]) if len(self.batch_methods) else self.method
        log = SearchLog(replace(search, slack=self.slack, earlier=earlier), name)
        log.resumed_at, log.checks_from = self.resumed_at, self.checks_from
        log.best.is_checked |= self.checks_from > 0  # so that a finished search stays finished
        rows = Evaluations.untold(self.points, self.constraints, self.checked)
        ends = [*self.batch_arrived[1:], len(self.arrivals)]
        for k, size in enumerate(self.batch_sizes.tolist()):
            batch = rows.take(slice(log.count, log.count + size))
            log.add(batch, int(self.batch_asks[k]) or None, str(self.batch_methods[k]))
            arrived = self.arrivals[self.batch_arrived[k] : ends[k]]
            log.tell(arrived.tolist(), self.values[arrived])
        return log

    def save(self, path: Path, overwrite: bool = False) -> None:
        """Unless told to `overwrite`, replace only a file of which nothing is lost."""
        arrays: dict[str, Any] = dict(vars(self))
        header = json.dumps({key: arrays.pop(key) for key in _HEADER})
        try:
            with _only_writer(path):  # or another could save between the check and the write
                if not overwrite and path.is_file() and path.stat().st_size:
                    self._check_replaces(path)
                write_arrays(path, KIND, FORMAT, {"header": header} | arrays, compress=False)
        except InputError:
            raise
        except (OSError, ValueError) as error:
            raise InputError(f"cannot write {path}: {getattr(error, 'strerror', error)}") from None

    def is_consistent(self) -> bool:
        sizes, count, dim, width = (
            self.batch_sizes,
            len(self.values),
            len(self.bounds),
            len(self.slack),
        )
        reals = self.points, self.values, self.constraints, self.checked, self.x0, self.slack
        wholes = sizes, self.batch_asks, self.batch_arrived, self.arrivals
        arrived = np.append(self.batch_arrived, len(self.arrivals))
        return bool(
            self.points.shape == (count, dim)
            and self.constraints.shape == (count, width)
            and self.earlier_constraints.shape == (len(self.earlier_values), width)
            and self.values.shape == self.told.shape == self.checked.shape == (count,)
            and all(each.dtype.kind == "f" for each in (*reals, self.earlier_constraints))
            and all((each.dtype.kind, each.ndim) == ("i", 1) for each in wholes)
            and (self.told.dtype.kind, self.checkpoint.dtype) == ("b", np.uint8)
            and sizes.shape
            == self.batch_asks.shape
            == self.batch_methods.shape
            == arrived[1:].shape
            and (sizes > 0).all()
            and sizes.sum() == count <= self.budget
            and np.array_equal(np.sort(self.arrivals), np.flatnonzero(self.told))
            and arrived[0] == 0
            and (np.diff(arrived) >= 0).all()
            and (self.arrivals < np.repeat(np.cumsum(sizes), np.diff(arrived))).all()
            and self.resumed_at in range(len(sizes) + 1)
            and self.method_kind in (BUILT_IN, TRAINED, USER)
        )

    def _check_replaces(self, path: Path) -> None:
        advice = "save under another name, or replace it with overwrite=True"
        try:
            old = load_search(path)
        except InputError as error:
            raise InputError(f"{error}; {advice}") from None
        rows = slice(min(len(old.values), len(self.values)))
        asked, held = np.zeros((2, len(old.values)), np.bool_)
        if len(old.bounds) == len(self.bounds):
            asked[rows] = (old.points[rows] == self.points[rows]).all(axis=1)
            theirs, ours = old.values[rows], self.values[rows]
            held[rows] = self.told[rows] & ((theirs == ours) | np.isnan(theirs) & np.isnan(ours))
        advice = f"that this search lacks; go on from AskTell.load, {advice}"
        if lost := np.count_nonzero(old.told & ~(asked & held)):
            raise InputError(f"{path} holds {lost:,} evaluations {advice}")
        # They may be under evaluation elsewhere. Only the same search would ask for them again.
        is_same = all(np.array_equal(vars(old)[key], vars(self)[key]) for key in _SETTINGS)
        if lost := np.count_nonzero(~asked[rows] if is_same else ~asked):
            raise InputError(f"{path} holds {lost:,} waiting points {advice}")


def load_search(path: Path) -> SavedSearch:
    with read_arrays(path, KIND, FORMAT) as arrays:
        header = json.loads(arrays.pop("header"))
        if "optimizer" not in header:
            header["optimizer"] = _optimizer_of_format_1(header["method"], header["method_kind"])
        if "checks_from" not in header:
            header |= {
                "batch_size": None,
                "tol": None,
                "checks_from": len(arrays["values"]),
                "code": {},
            }
            arrays |= _arrays_since_format_2(arrays, header["method"])
        if "policy" not in header:
            header["policy"] = _policy_of_format_3(header, arrays["batch_methods"].tolist())
        check_shape(header, _HEADER, "header")
        if not (saved := SavedSearch(**header, **arrays)).is_consistent():
            raise Unfit("its points, values and batches do not agree")
        return saved


def _policy_of_format_3(header: dict[str, Any], batch_methods: list[str]) -> str:
    """An `auto` that has run only baselines began with no policy, and so takes the present one."""
    if header["method_kind"] != BUILT_IN or header["method"] not in (LEARNED, AUTO):
        return ""
    if LEARNED in batch_methods or not batch_methods:
        return FIRST_POLICY
    from metaopt.solvers.learned import load_learned

    return learned_policy(load_learned())


def _arrays_since_format_2(arrays: dict[str, Any], method: str) -> dict[str, Any]:
    """Such a search had a finite box, and each batch waited for the one before."""
    (count, dim), sizes = arrays["points"].shape, arrays["batch_sizes"]
    none = Evaluations.none(dim, 0)
    return {
        "integrality": np.zeros(dim, np.bool_), "slack": np.zeros(0), "scale": np.full(dim, np.nan),
        "earlier_points": none.points, "earlier_values": none.values,
        "earlier_constraints": none.constraints, "constraints": np.zeros((count, 0)),
        "checked": np.full(count, np.nan), "arrivals": np.flatnonzero(arrays["told"]),
        "batch_asks": np.zeros_like(sizes), "batch_methods": np.full(len(sizes), method),
        "batch_arrived": np.cumsum(sizes) - sizes,
    }  # fmt: skip


def _optimizer_of_format_1(name: str, kind: str) -> str:
    is_classical = kind == BUILT_IN and name in _FORMAT_1_PARAMETERS
    return f"{name}:{_FORMAT_1_PARAMETERS[name]}".removesuffix(":") if is_classical else ""


@contextlib.contextmanager
def _only_writer(path: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout  # slow to import

    lock = path.with_name(f".{path.name}.lock")
    try:
        with FileLock(lock, timeout=_LONGEST_WAIT):
            try:
                yield
            finally:
                with contextlib.suppress(OSError):
                    lock.unlink()  # whoever waits for it notices, and makes another
    except Timeout:
        raise InputError(f"cannot write {path}: another save holds {lock}") from None
