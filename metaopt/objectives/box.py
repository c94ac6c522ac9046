"""A user's bounds and integer mask, and the map between them and the optimizers' box."""

import itertools
import math
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from metaopt.inputs.contracts import without_tensors
from metaopt.inputs.errors import InputError, brief
from metaopt.inputs.limits import MAX_DIM
from metaopt.kernels.arrays import Flags, Floats


class Box:
    """Maps [−1, 1] onto each range. An integer's levels get equal cells, the end ones too."""

    def __init__(self, bounds: Floats, integrality: Flags | None = None) -> None:
        self.lower, self.upper = lower, upper = np.ascontiguousarray(bounds.T)
        self._integers = None if integrality is None or not integrality.any() else integrality
        if self._integers is not None:
            lower, upper = lower - 0.5 * self._integers, upper + 0.5 * self._integers
        self.centre, half = 0.5 * lower + 0.5 * upper, 0.5 * upper - 0.5 * lower
        # Rounding must not keep ±1 from the walls, where optima often lie.
        self.half_width = np.maximum.reduce([half, self.centre - lower, upper - self.centre])
        falls_short = (self.centre - half > lower) | (self.centre + half < upper)
        self.half_width[falls_short] = np.nextafter(self.half_width[falls_short], math.inf)

    def from_unit(self, unit_points: Floats) -> Floats:
        points = unit_points * self.half_width
        points += self.centre
        if self._integers is not None:
            np.floor(points + 0.5, out=points, where=self._integers)
        return np.fmin(np.fmax(points, self.lower, out=points), self.upper, out=points)

    def to_unit(self, points: Floats) -> Floats:
        """Only for a box whose every coordinate has some width."""
        return np.clip((points - self.centre) / self.half_width, -1.0, 1.0)


def checked_bounds(bounds: Any, may_be_open: bool = False) -> Floats:
    """A (lower, upper) row for each coordinate, from pairs or from `scipy.optimize.Bounds`.

    If they `may_be_open`, an infinity or None stands for no bound.
    """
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
    for coordinate, side in np.argwhere(np.isnan(rows)).tolist() if may_be_open else ():
        if bounds[coordinate][side] is None:
            rows[coordinate, side] = math.inf if side else -math.inf
    for coordinate, (lower, upper) in enumerate(rows):
        is_range = lower <= upper and lower < math.inf and upper > -math.inf
        if not (is_range and (may_be_open or -math.inf < lower <= upper < math.inf)):
            raise InputError(
                f"the bounds of coordinate {coordinate} must be "
                f"{'numbers' if may_be_open else 'finite and'} in order, not ({lower}, {upper})"
            )
    return rows


def checked_integrality(integrality: Any, bounds: Floats) -> tuple[Flags, Floats]:
    """Which coordinates are integers, and the bounds narrowed to their whole numbers."""
    expected = f"true or false, once or for each of the {len(bounds)} coordinates"
    flags = real_array("integrality", False if integrality is None else integrality, expected)
    if flags.shape not in ((), (1,), (len(bounds),)) or not np.isin(flags, (0, 1)).all():
        raise InputError(f"integrality must be {expected}, not {brief(integrality)}")
    mask, whole = np.broadcast_to(flags, len(bounds)).astype(np.bool_), bounds.copy()
    whole[mask] = np.column_stack([np.ceil(bounds[mask, 0]), np.floor(bounds[mask, 1])]) + 0.0
    for coordinate in np.flatnonzero(whole[:, 0] > whole[:, 1]):
        raise InputError(
            f"coordinate {coordinate} is an integer, but there is no whole number within its "
            f"bounds {tuple(bounds[coordinate].tolist())}"
        )
    return mask, whole


def real_array(name: str, given: Any, expected: str) -> Floats:
    """A float64 copy of `given`. `expected` completes the sentence "`name` must be …"."""
    try:
        if not np.iscomplexobj(listed := without_tensors(given)):
            return np.array(listed, dtype=np.float64)
    except (TypeError, ValueError, OverflowError, RecursionError):
        pass
    raise InputError(f"{name} must be {expected}, not {brief(given)}")
