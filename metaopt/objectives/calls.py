"""Calls a user's objective, and reads what it returns."""

import math
import numbers
import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from metaopt.contracts import without_tensors
from metaopt.errors import InputError
from metaopt.kernels.arrays import Floats

_OBJECTIVE = "the objective must return"


def _real(number: numbers.Real | Decimal) -> float:
    try:
        return float(number)
    except OverflowError:
        return -math.inf if number < 0 else math.inf


def _real_values(returned: Any, demand: str) -> Floats:
    """A float64 copy, in which masked entries are NaN."""
    try:
        values = np.asanyarray(without_tensors(returned))
    except ValueError:  # such as a value with its gradient
        raise InputError(f"{demand} numbers of one shape, not parts of unequal shapes") from None
    if values.dtype.kind in "biuf":
        values = values.astype(np.float64)
        return values.filled(math.nan) if isinstance(values, np.ma.MaskedArray) else values
    for each in values.ravel().tolist():
        if not isinstance(each, numbers.Real | Decimal):
            raise InputError(f"{demand} a real number, not {reprlib.repr(each)}")
    return np.reshape([_real(each) for each in values.flat], values.shape)


def one_value(returned: Any) -> float:
    if isinstance(returned, float):
        return returned
    values = _real_values(returned, _OBJECTIVE)
    if values.size != 1:
        raise InputError(f"{_OBJECTIVE} one number, not shape {values.shape}")
    return float(values.item())


def many_values(returned: Any, count: int, demand: str, hint: str = "") -> Floats:
    """`count` values, as a row or a column. `demand` opens the message if they are not."""
    if isinstance(returned, list | tuple) and len(returned) == count:
        # A plain NaN for a failure may stand among values of shape (1,).
        returned = [x[0] if getattr(x, "shape", None) == (1,) else x for x in returned]
    values = _real_values(returned, demand)
    if values.size != count or max(values.shape, default=1) != count:
        raise InputError(f"{demand} shape ({count},), not shape {values.shape}{hint}")
    return np.asarray(values).reshape(count)


@dataclass(frozen=True)
class Objective:
    fun: Callable[..., Any]
    args: tuple[Any, ...] = ()
    vectorized: bool = False

    def __post_init__(self) -> None:
        if not callable(self.fun):
            raise InputError(f"the objective must be callable, not {self.fun!r}")

    def __call__(self, points: Floats, keep: Callable[[float], object]) -> None:
        """Hand each row's value to `keep` as soon as it is known, so that a failure loses none.

        The function gets a copy of the points, which it may alter or keep.
        """
        fun, args = self.fun, self.args
        if self.vectorized:
            hint = f"; with vectorized=True each row of its {points.shape} argument is a point"
            values = many_values(fun(points.copy(), *args), len(points), _OBJECTIVE, hint)
            for value in values.tolist():
                keep(value)
        else:
            for point in points.copy():
                keep(one_value(fun(point, *args)))
