"""How an agent's continuous values become those of a Box.

[−1, 1] spans a *window* of each value: its bounds, if it has both. Past an *open* end of the
window the scale goes on, and from `KNEE` on it grows exponentially, to reach any size.
"""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from metaopt.kernels.arrays import Floats

KNEE = 5.0  # a lower one biases a normal's mean, by stretching one of its tails
# A bound stands for infinity if it is this many times the size of the Box's smallest value, or
# the last of a type of 32 bits or more, which is how Gymnasium stores an integer's infinity.
_FAR, _LARGEST_INT32 = 1e15, 2**31 - 1


def _largest(dtype: Any) -> float:
    if dtype.kind == "f":
        return float(min(np.finfo(dtype).max, np.finfo(np.float64).max))
    top = 1 if dtype.kind == "b" else np.iinfo(dtype).max
    return float(top) if float(top) == top else math.nextafter(top, 0)  # 64 bits round upwards


def _other_end(low: Floats) -> Floats:
    """Of a window that is open above: about 0 if there is room, and else close to the bound."""
    return low + 2 * np.maximum(np.maximum(-low, low / 10), 1)


class BoxScale:
    """Without `opens`, it is that of release 0.1.0: linear, with [−1, 1] where a bound lacks."""

    @np.errstate(over="ignore", invalid="ignore")
    def __init__(self, box: spaces.Box, opens: bool = True) -> None:
        self._box, self._opens = box, opens
        low, high = (each.astype(np.float64).ravel() for each in (box.low, box.high))
        largest = _largest(box.dtype)
        self._limits = np.maximum(low, -largest - 1), np.minimum(high, largest)
        size = np.maximum(np.abs(np.clip(0, low, high)), 1)
        far = np.minimum(_FAR * size, max(largest, _LARGEST_INT32))
        self.open_below, self.open_above = (low <= -far) & opens, (high >= far) & opens
        is_plain = self.open_below & self.open_above
        if not opens:
            is_plain = ~(box.bounded_below & box.bounded_above).ravel()
        self.bounded = ~(is_plain | self.open_below | self.open_above)
        start = np.where(self.open_below, -_other_end(-high), low)
        end = np.where(self.open_above, _other_end(low), high)
        self._start = np.where(is_plain, -1.0, start.clip(*self._limits))
        width = np.where(is_plain, 1.0, end.clip(*self._limits)) - self._start
        # Rounded as the Box's own type subtracts, which is what stored policies were trained on.
        rounded = width.astype(box.dtype) if box.dtype.kind == "f" else width
        self._width = np.where(np.isfinite(rounded), rounded, width)

    @np.errstate(over="ignore")
    def __call__(self, units: Floats) -> Any:
        """From a row of values for each action."""
        box = self._box
        if self._opens and not self.bounded.all():
            beyond = np.sign(units) * KNEE * np.exp(np.abs(units) / KNEE - 1)
            units = np.where(~self.bounded & (np.abs(units) > KNEE), beyond, units)
        values = (self._start + (units + 1) / 2 * self._width).clip(*self._limits)
        values = values.reshape(len(units), *box.shape)
        if box.dtype.kind == "f":
            return values.astype(box.dtype)
        return np.rint(values).astype(box.dtype).clip(box.low, box.high)  # floats miss large ones
