"""How precise an objective's values are, from a few of them close together on a line.

Over a short stretch a smooth function is a parabola, so its third differences hold only noise and
rounding (Moré and Wild, SIAM Journal on Scientific Computing 33(3), 2011).
"""

import math

import numpy as np

from metaopt.kernels.arrays import Floats, Record
from metaopt.kernels.compile import helper, inline

_FEWEST_PROBES, MOST_PROBES = 4, 8  # the line's centre included
FINEST, FIRST_SPACING, _FURTHER, WIDEST = 1e-11, 1e-6, 2e-4, 0.1  # in the box
_WIDE, _COARSEST = 1e-3, 2e-2  # of plateaus: wider ones may be no rounding, and are not looked for
_PRECISE = 1e-13  # less noise than this share of the value and the slope is float64's own
AGAIN, NOISY, UNCHANGED = range(3)  # what probes can show

# A search that measures noise has these in its record, and the line's centre has its `value`.
NOISE_FIELDS = {
    "spacing": np.float64,
    "probes": (np.float64, (MOST_PROBES,)),
    "steepness": np.float64,  # along the line
    "noise": np.float64,  # its standard deviation; 0 for a precise objective
    "measured_at": np.float64,  # the value at which it was measured
    "may_be_rugged": np.bool_,  # and not noisy: rough on every scale, like Weierstrass's function
    "is_precise": np.bool_,
}


@inline
def probe_count(search: Record) -> int:
    """Besides the centre. The fewest will do to find that an objective is precise."""
    return (MOST_PROBES if search.noise > 0.0 else _FEWEST_PROBES) - 1


@inline
def probe_position(k: int) -> float:
    """0, −1, 1.4, −1.7, …: uneven, since rounding errors can cancel exactly on an even grid."""
    return math.sqrt(k) * (1 - 2 * (k % 2))


@helper
def _noise_of(values: Floats, count: int) -> float:
    """The noise's standard deviation, for `values[k]` at `probe_position(k)`.

    It is NaN if the values hardly differ: the line may then lie within one step of a rounding.
    """
    repeats = 0
    for k in range(count):
        for earlier in range(k):
            if values[k] == values[earlier]:
                repeats += 1
                break
    if 2 * repeats >= count:
        return math.nan
    noise = 0.0
    for first in range(count - 3):
        difference = norm = 0.0
        for k in range(first, first + 4):
            weight = 1.0
            for other in range(first, first + 4):
                weight /= probe_position(k) - probe_position(other) if other != k else 1.0
            difference += weight * (values[k] - values[0])
            norm += weight * weight
        noise = math.hypot(noise, difference / math.sqrt(norm * (count - 3)))
    return noise


@helper
def _is_rounded(values: Floats, count: int) -> bool:
    """Whether all differences are whole multiples of one step, as after rounding to decimals."""
    least = math.inf
    for k in range(count):
        for earlier in range(k):
            if values[k] != values[earlier]:
                least = min(least, abs(values[k] - values[earlier]))
    for steps in range(1, 100):
        miss = 0.0
        for k in range(count):
            multiple = steps * (values[k] - values[0]) / least
            miss = max(miss, abs(multiple - np.rint(multiple)))
        if miss < 1e-4:
            return True
    return False


@helper
def read_probes(search: Record, values: Floats, count: int) -> int:
    """Take the values at positions 1 to `count`. Returns AGAIN, NOISY or UNCHANGED."""
    search.probes[0], reach = search.value, 0.0
    for k in range(count):
        search.probes[k + 1] = values[k]
        reach = max(reach, abs(values[k] - search.value))
    noise, steepness = _noise_of(search.probes, count + 1), reach / search.spacing
    is_first, search.measured_at = search.noise == 0.0, search.value
    if reach == math.inf:  # a wall
        return UNCHANGED
    if math.isnan(noise):
        widest = _COARSEST if is_first else WIDEST
        if search.spacing < widest:
            search.spacing = min(search.spacing * (10 if reach > 0.0 else 30), widest)
            return AGAIN
        search.is_precise = is_first
        return UNCHANGED
    if search.may_be_rugged and search.spacing == _FURTHER:  # noise would not grow with the spacing
        search.is_precise, search.may_be_rugged = noise > 5 * search.noise, False
        search.spacing, search.noise = FIRST_SPACING, 0.0 if search.is_precise else search.noise
        return UNCHANGED if search.is_precise else NOISY
    if is_first and search.spacing > _WIDE and not _is_rounded(search.probes, count + 1):
        search.is_precise = True  # the plateaus are the function's own shape
        return UNCHANGED
    if is_first and search.spacing == FIRST_SPACING:
        if noise <= _PRECISE * (abs(search.value) + steepness):
            search.is_precise = True
            return UNCHANGED
        search.spacing = FINEST
    search.noise, search.steepness = noise, steepness
    if search.may_be_rugged:
        search.spacing = _FURTHER
        return AGAIN
    return NOISY if count + 1 == MOST_PROBES else AGAIN  # one difference is too rough a measure


@helper
def read_close_up(search: Record, values: Floats, dim: int) -> int:
    """Take the values a step of FINEST along each axis, once the first probes have shown noise.

    A function that is merely rugged has its slopes there. A rounding is level, and noise is steep.
    """
    search.may_be_rugged, search.spacing = True, FIRST_SPACING
    for i in range(dim):
        search.may_be_rugged &= 0 < abs(values[i] - search.value) < 1e3 * FINEST * search.steepness
    return AGAIN
