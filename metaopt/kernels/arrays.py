"""Array types and allocation for kernels."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Records = NDArray[Any]  # a structured array with one record per run
Record = Any  # one of its records; writing to a field writes to the array

LANES = 8  # float64 values in one vector
_CACHE_LINE = 64


def padded(length: int) -> int:
    """`length` rounded up to whole vectors."""
    return -(-length // LANES) * LANES


def aligned_zeros(*shape: int) -> Floats:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    spare = np.zeros(size + LANES)
    start = -spare.ctypes.data % _CACHE_LINE // spare.itemsize
    return spare[start : start + size].reshape(shape)


def record_type(**fields: Any) -> np.dtype:
    """A structured dtype from `name=type` pairs."""
    return np.dtype(list(fields.items()), align=True)
