"""A step that lowers a quadratic model, within a radius and the box."""

import math

from metaopt.kernels.arrays import Floats
from metaopt.kernels.compile import helper, inline
from metaopt.optimizers.linear_algebra import add_multiple, clear, dot, multiply

WORKING_ROWS = 4


@inline
def room_along(x: Floats, step: Floats, direction: Floats, dim: int) -> tuple[float, int]:
    """The multiple of `direction` that takes x + step to a wall, and that wall's coordinate."""
    room, wall = math.inf, -1
    for i in range(dim):
        if direction[i] != 0.0:
            its = (math.copysign(1.0, direction[i]) - x[i] - step[i]) / direction[i]
            if its < room:
                room, wall = max(its, 0.0), i
    return room, wall


@helper
def truncated_cg(
    x: Floats,
    gradient: Floats,
    hessian: Floats,
    radius: float,
    step: Floats,
    work: Floats,
    dim: int,
) -> float:
    """Conjugate gradients until the radius (Steihaug, 1983). Returns the model's fall.

    A coordinate that meets a wall stays there, and the others start afresh.
    """
    slope, direction, curved, is_free = work[0], work[1], work[2], work[3]
    clear(step, dim)
    clear(direction, dim)
    for i in range(dim):
        slope[i], is_free[i] = gradient[i], abs(x[i]) < 1.0 or x[i] * gradient[i] > 0.0
    fall, earlier = 0.0, math.inf
    for _ in range(3 * dim):
        square = 0.0
        for i in range(dim):
            square += is_free[i] * slope[i] ** 2
        if not square * radius**2 > 1e-8 * fall**2:
            break
        for i in range(dim):
            direction[i] = is_free[i] * (square / earlier * direction[i] - slope[i])
        multiply(hessian, direction, curved, dim)
        dd, sd = dot(direction, direction, dim), dot(step, direction, dim)
        spare, curvature = max(radius**2 - dot(step, step, dim), 0.0), dot(direction, curved, dim)
        to_edge = spare / (math.sqrt(sd * sd + dd * spare) + sd)
        to_wall, wall = room_along(x, step, direction, dim)
        length = min(to_edge, to_wall, square / curvature if curvature > 0.0 else math.inf)
        if not length < math.inf:
            break
        add_multiple(step, length, direction, dim)
        for i in range(dim):
            slope[i] += length * curved[i]
        fall, earlier = fall + length * (square - 0.5 * length * curvature), square
        if length == to_edge:
            break
        if length == to_wall:
            is_free[wall], earlier = 0.0, math.inf
    return fall
