"""A saved ask/tell search: its settings and every evaluation, and nothing of a method's insides.

What it holds means the same to every release and on every machine. The file is a NumPy archive of
plain arrays, with a JSON `header`.
"""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metaopt.files.formats import Unfit, check_shape, read_arrays, write_arrays
from metaopt.inputs.errors import InputError
from metaopt.kernels.arrays import Floats, Ints
from metaopt.solvers.lookup import BUILT_IN, TRAINED, USER

KIND, FORMAT = "ask/tell search", 2

_LONGEST_WAIT = 60  # seconds, for another process to finish its save
_HEADER = {
    "budget": int, "seed": int, "target": float | None, "method": str, "method_kind": str,
    "optimizer": str, "resumed_at": int,
}  # fmt: skip
_SETTINGS = ("bounds", "budget", "seed", "x0", "method", "optimizer", "checkpoint")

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
    bounds: Floats
    budget: int
    seed: int
    x0: Floats  # empty if none was given
    target: float | None
    method: str  # its name in messages
    method_kind: str
    optimizer: str  # a built-in one with all its parameters, so that no default matters; else empty
    checkpoint: NDArray[np.uint8]  # a trained method's file, so that its folder need not travel
    points: Floats  # in the order asked
    values: Floats
    told: NDArray[np.bool_]  # only the last batch can have points that wait
    batch_sizes: Ints
    resumed_at: int  # the batches that came before the method's current run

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
        sizes, count = self.batch_sizes, len(self.values)
        return bool(
            self.points.shape == (count, len(self.bounds))
            and self.values.shape == self.told.shape == (count,)
            and (self.points.dtype.kind, self.values.dtype.kind) == ("f", "f")
            and (self.told.dtype.kind, sizes.dtype.kind, sizes.ndim) == ("b", "i", 1)
            and (sizes > 0).all()
            and sizes.sum() == count <= self.budget
            and self.told[: sizes[:-1].sum()].all()
            and (self.x0.dtype.kind, self.checkpoint.dtype) == ("f", np.uint8)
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
        check_shape(header, _HEADER, "header")
        if not (saved := SavedSearch(**header, **arrays)).is_consistent():
            raise Unfit("its points, values and batches do not agree")
        return saved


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
