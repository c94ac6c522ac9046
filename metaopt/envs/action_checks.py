"""Checks the actions that callers hand to an environment."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from metaopt.contracts import without_tensors
from metaopt.errors import InputError
from metaopt.kernels.arrays import Ints


def checked_actions(space: Space[Any], actions: Any, count: int, rows: Ints) -> Any:
    """Of a batch of `count` actions, those for `rows`. Continuous ones may lie outside the box."""
    if isinstance(space, spaces.Tuple):
        if not isinstance(actions, tuple | list) or len(actions) != len(space):
            raise InputError(f"an action must be a tuple of {len(space)} parts, as in {space}")
        pairs = zip(space, actions, strict=True)
        return tuple(checked_actions(part, given, count, rows) for part, given in pairs)
    shape = (count, *(space.shape or ()))
    try:
        array = np.asarray(without_tensors(actions))
    except ValueError:
        raise InputError(f"expected actions of shape {shape}, not rows of unequal length") from None
    if array.shape != shape:
        raise InputError(f"expected actions of shape {shape}, not {array.shape}")
    array = array[rows]
    if isinstance(space, spaces.Discrete):
        if array.dtype.kind not in "iu":
            raise InputError(f"actions must be whole numbers, not {array.dtype}")
        if len(wrong := array[(array < 0) | (array >= space.n)]):
            raise InputError(f"an action must be from 0 to {space.n - 1}, not {wrong[0]}")
        return array.astype(np.int64)
    if (array.dtype.kind not in "iuf" and array.dtype != space.dtype) or np.isnan(array).any():
        raise InputError("actions must be numbers, and not NaN")
    return array
