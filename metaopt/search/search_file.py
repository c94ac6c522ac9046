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

KIND, FORMAT = "ask/tell search", 1

_LONGEST_WAIT = 60  # seconds, for another process to finish its save
_HEADER = {
    "budget": int, "seed": int, "target": float | None, "method": str, "method_kind": str,
    "resumed_at": int,
}  # fmt: skip
_SETTINGS = ("bounds", "budget", "seed", "x0", "method", "checkpoint")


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


@dataclass(frozen=True, eq=False)
class SavedSearch:
    bounds: Floats
    budget: int
    seed: int
    x0: Floats  # empty if none was given
    target: float | None
    method: str
    method_kind: str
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
        check_shape(header := json.loads(arrays.pop("header")), _HEADER, "header")
        if not (saved := SavedSearch(**header, **arrays)).is_consistent():
            raise Unfit("its points, values and batches do not agree")
        return saved
