"""Finding the member nearest a trial.

The members are mirrored as columns, one row per coordinate, so that a vector measures eight.
"""

import math

from metaopt.kernels.arrays import LANES, Floats
from metaopt.kernels.compile import inline
from metaopt.kernels.lanes import Lanes, lane, lane_numbers, load, splat, where


@inline
def set_column(columns: Floats, index: int, point: Floats, dim: int) -> None:
    for coordinate in range(dim):
        columns[coordinate, index] = point[coordinate]


@inline
def _lowest(x: Lanes) -> float:
    lowest = lane(x, 0)
    for index in range(1, LANES):
        lowest = min(lowest, lane(x, index))
    return lowest


@inline
def nearest_column(columns: Floats, handicaps: Floats, count: int, point: Floats, dim: int) -> int:
    """The first of `count` columns with the least squared distance plus handicap."""
    least, nearest = splat(math.inf), splat(0.0)
    for start in range(0, count, LANES):
        indices = lane_numbers() + start
        distances = where(indices < count, load(handicaps, start), math.inf)
        for coordinate in range(dim):
            difference = load(columns[coordinate], start) - point[coordinate]
            distances += difference * difference
        closer = distances < least
        least, nearest = where(closer, distances, least), where(closer, indices, nearest)
    return int(_lowest(where(least == _lowest(least), nearest, math.inf)))
