"""A search along a direction: a few steps at a time until the lowest is bracketed, then a parabola.

A step is a multiple of the direction. The search starts from its record's `value`.
"""

import math

import numpy as np

from metaopt.kernels.arrays import LANES, Floats, Record
from metaopt.kernels.compile import helper, inline
from metaopt.kernels.lanes import absolute, load, store, where
from metaopt.optimizers.cma.distribution import fold_into_box

LINE_POINTS, _RATIO = 3, 3.0  # steps tried at once, and the factor between them
_SLACK = 1.3  # a step within this factor of the parabola's vertex will do
LONGEST_STEP, FIRST_STEP = 2.0, 0.2  # in the box

LINE_FIELDS = {
    "length": np.float64,  # of the direction, in the box
    "middle": np.float64,  # of the steps to try next
    "at_vertex": np.bool_,  # whether that is the parabola's vertex, which is tried alone
    "tries": np.int64,  # of single steps
    # The best step so far, between its neighbours.
    "steps": (np.float64, (3,)),
    "values": (np.float64, (3,)),
}


@inline
def place_along(
    point: Floats, origin: Floats, multiple: float, direction: Floats, dim: int
) -> None:
    for start in range(0, dim, LANES):
        move = multiple * load(direction, start)
        move = where(absolute(move) < 1e6, move, 0.0)  # extreme values can overflow a direction
        store(point, start, fold_into_box(load(origin, start) + move))


@inline
def begin_line(search: Record) -> None:
    search.middle, search.at_vertex = min(1.0, LONGEST_STEP / search.length), False
    search.tries = 0
    search.steps[0], search.steps[1], search.steps[2] = 0.0, 0.0, math.inf
    search.values[0], search.values[1], search.values[2] = search.value, search.value, math.inf


@inline
def line_step(search: Record, k: int) -> float:
    return search.middle * _RATIO ** (k - 1)


@helper
def bracket(search: Record, step: float, value: float) -> None:
    """Keep the lowest point on the line between its two neighbours."""
    steps, values = search.steps, search.values
    side = 2 if step > steps[1] else 0
    if value < values[1]:
        steps[2 - side], values[2 - side] = steps[1], values[1]
        steps[1], values[1] = step, value
    elif abs(step - steps[1]) < abs(steps[side] - steps[1]):
        steps[side], values[side] = step, value


@helper
def go_on_along_line(search: Record) -> bool:
    """Look further, nearer, or at the vertex of a parabola. Returns False if none is worth it."""
    steps, values = search.steps, search.values
    if steps[1] == 0.0:
        search.middle /= _RATIO**LINE_POINTS
        return search.middle > 1e-5 * min(1.0, FIRST_STEP / search.length)
    if steps[2] == math.inf:
        search.middle *= _RATIO**LINE_POINTS
        return steps[1] * search.length < LONGEST_STEP
    left, right = steps[1] - steps[0], steps[2] - steps[1]
    fall, rise = values[0] - values[1], values[2] - values[1]
    shift = 0.5 * (right * right * fall - left * left * rise) / (right * fall + left * rise)
    search.at_vertex, search.middle = True, steps[1] + shift
    return abs(shift) > 1e-3 * steps[1]


@helper
def go_on_by_parabola(search: Record, value: float, slope: float) -> bool:
    """The same after one step, by the parabola that also has the line's slope at its start."""
    step, is_lowest = search.middle, value < search.values[1]
    bracket(search, step, value)
    search.tries += 1
    bend = (value - search.value - slope * step) / step
    ratio = -0.5 * slope / bend if bend > 0.0 else math.inf  # of its vertex to the step
    if search.steps[1] == 0.0:
        search.middle *= min(max(ratio, 0.02), 0.5) if value < math.inf else 0.2
        return search.tries < 8
    search.middle = min(step * min(ratio, 8.0), 0.5 * (step + search.steps[2]))
    is_far = ratio > _SLACK or (ratio * _SLACK < 1 and search.tries == 1)
    return is_lowest and is_far and step * search.length < LONGEST_STEP
