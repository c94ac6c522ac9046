"""A user's bounds, and the map between them and the optimizers' box, [−1, 1]."""

import itertools
import math
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from metaopt.contracts import without_tensors
from metaopt.errors import InputError, brief
from metaopt.kernels.arrays import Floats
from metaopt.limits import MAX_DIM


def real_array(name: str, given: Any, expected: str) -> Floats:
    """A float64 copy of `given`. `expected` completes the sentence "`name` must be …"."""
    try:
        if not np.iscomplexobj(plain := without_tensors(given)):
            return np.array(plain, dtype=np.float64)
    except (TypeError, ValueError, OverflowError, RecursionError):
        pass
    raise InputError(f"{name} must be {expected}, not {brief(given)}")


def checked_bounds(bounds: Any) -> Floats:
    """A (lower, upper) row for each coordinate, from pairs or from `scipy.optimize.Bounds`."""
    if hasattr(bounds, "lb") and hasattr(bounds, "ub"):
        lower, upper = without_tensors([bounds.lb, bounds.ub])
        bounds = np.stack(np.broadcast_arrays(np.atleast_1d(lower), upper), axis=-1)
    if isinstance(bounds, Iterator):
        bounds = list(itertools.islice(bounds, MAX_DIM + 1))
    if operator.length_hint(bounds) > MAX_DIM:
        raise InputError(f"bounds may have at most {MAX_DIM:,} coordinates")
    pairs = "(lower, upper) pairs"
    rows = real_array("bounds", bounds, pairs)
    if rows.ndim != 2 or rows.shape[1] != 2 or len(rows) == 0:
        raise InputError(f"bounds must be {pairs}, not an array of shape {rows.shape}")
    for coordinate, (lower, upper) in enumerate(rows):
        if not -math.inf < lower <= upper < math.inf:
            raise InputError(
                f"the bounds of coordinate {coordinate} must be finite and in order, "
                f"not ({lower}, {upper})"
            )
    return rows


class Box:
    def __init__(self, bounds: Floats) -> None:
        self.lower, self.upper = lower, upper = np.ascontiguousarray(bounds.T)
        self.centre, half = 0.5 * lower + 0.5 * upper, 0.5 * upper - 0.5 * lower
        # Rounding must not keep ±1 from the walls, where optima often lie.
        self.half_width = np.maximum.reduce([half, self.centre - lower, upper - self.centre])
        falls_short = (self.centre - half > lower) | (self.centre + half < upper)
        self.half_width[falls_short] = np.nextafter(self.half_width[falls_short], math.inf)

    def from_unit(self, unit_points: Floats) -> Floats:
        points = unit_points * self.half_width
        points += self.centre
        return np.fmin(np.fmax(points, self.lower, out=points), self.upper, out=points)

    def to_unit(self, points: Floats) -> Floats:
        """Only for a box whose every coordinate has some width."""
        return np.clip((points - self.centre) / self.half_width, -1.0, 1.0)
