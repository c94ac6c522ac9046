"""A saved ask/tell search: its settings and every evaluation, and nothing of a method's insides.

What it holds means the same to every release and on every machine. The file is a NumPy archive of
plain arrays, with a JSON `header`.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metaopt.errors import InputError
from metaopt.kernels.arrays import Floats, Ints
from metaopt.storage.array_files import read_arrays, write_arrays
from metaopt.storage.labels import Unfit, check_shape

KIND, FORMAT = "ask/tell search", 1
BUILT_IN, TRAINED, OWN = "built-in", "trained", "own"

_HEADER = {
    "budget": int, "seed": int, "target": float | None, "method": str, "method_kind": str,
    "resumed_at": int,
}  # fmt: skip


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

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = dict(vars(self))
        header = json.dumps({key: arrays.pop(key) for key in _HEADER})
        try:
            write_arrays(path, KIND, FORMAT, {"header": header} | arrays, compress=False)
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
            and self.method_kind in (BUILT_IN, TRAINED, OWN)
        )


def load_search(path: Path) -> SavedSearch:
    with read_arrays(path, KIND, FORMAT) as arrays:
        check_shape(header := json.loads(arrays.pop("header")), _HEADER, "header")
        if not (saved := SavedSearch(**header, **arrays)).is_consistent():
            raise Unfit("its points, values and batches do not agree")
        return saved
