"""Distances from a point to all members, eight members at a time.

`columns` holds the members side by side, with one row per coordinate, padded to whole vectors.
"""

from metaopt.kernels.arrays import LANES, Floats
from metaopt.kernels.compile import helper, inline
from metaopt.kernels.lanes import Lanes, lane_numbers, lane_sum, load, splat, sqrt, store, where


@inline
def squared_distances(columns: Floats, start: int, point: Floats, dim: int) -> Lanes:
    """To the eight members from `start` on."""
    total = splat(0.0)
    for coordinate in range(dim):
        offset = load(columns[coordinate], start) - point[coordinate]
        total = total + offset * offset
    return total


@helper
def distances_to(columns: Floats, size: int, point: Floats, dim: int, out: Floats) -> float:
    """Write them into `out`, with zeros as its padding, and return their sum."""
    total = splat(0.0)
    for start in range(0, size, LANES):
        apart = sqrt(squared_distances(columns, start, point, dim))
        apart = where(lane_numbers() < size - start, apart, 0.0)
        store(out, start, apart)
        total = total + apart
    return lane_sum(total)
