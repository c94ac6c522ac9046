"""Landscape statistics of a sorted population, as RL-DAS observes them."""

import math

from metaopt.kernels.arrays import LANES, Floats, Ints
from metaopt.kernels.compile import helper
from metaopt.kernels.lanes import lane, lane_numbers, lane_sum, load, splat, sqrt, where
from metaopt.kernels.maths import maximum

_BINS = 10


@helper
def ranked_columns(members: Floats, order: Ints, size: int, dim: int, columns: Floats) -> None:
    """Write the members as columns, best first, scaled to a box of width 1."""
    for rank in range(size):
        for i in range(dim):
            columns[i, rank] = 0.5 * members[order[rank], i]


@helper
def pairwise_distances(columns: Floats, size: int, dim: int) -> tuple[float, float]:
    """The mean and the largest distance among the first `size` columns."""
    total = largest = splat(0.0)
    for one in range(1, size):
        for start in range(0, one, LANES):
            squares = splat(0.0)
            for i in range(dim):
                offset = load(columns[i], start) - columns[i, one]
                squares += offset * offset
            distances = where(lane_numbers() < one - start, sqrt(squares), 0.0)
            total, largest = total + distances, maximum(largest, distances)
    diameter = 0.0
    for k in range(LANES):
        diameter = max(diameter, lane(largest, k))
    return lane_sum(total) / (size * (size - 1) / 2), diameter


@helper
def cost_distance_correlation(
    columns: Floats, values: Floats, order: Ints, size: int, dim: int
) -> float:
    """Pearson's correlation between a member's cost and its distance to the best one."""
    costs = distances = costs_squared = distances_squared = products = 0.0
    for rank in range(size):
        cost, square = values[order[rank]] - values[order[0]], 0.0
        for i in range(dim):
            square += (columns[i, rank] - columns[i, 0]) ** 2
        costs, costs_squared = costs + cost, costs_squared + cost * cost
        distances, distances_squared = distances + math.sqrt(square), distances_squared + square
        products += cost * math.sqrt(square)
    spreads = (costs_squared - costs**2 / size) * (distances_squared - distances**2 / size)
    return (products - costs * distances / size) / math.sqrt(spreads)


@helper
def negative_slope(values: Floats, probes: Floats, order: Ints, size: int) -> float:
    """Bin (parent, probe) costs by parent, and sum the negative slopes between the bins' means."""
    total = last_parent = last_probe = 0.0
    for part in range(_BINS):
        first, stop = part * size // _BINS, (part + 1) * size // _BINS
        parent = probe = 0.0
        for i in order[first:stop]:
            parent += values[i] - values[order[0]]
            for generation in range(len(probes)):
                probe += (probes[generation, i] - values[order[0]]) / len(probes)
        parent, probe = parent / (stop - first), probe / (stop - first)
        if part > 0 and parent > last_parent and probe < last_probe:
            total += (probe - last_probe) / (parent - last_parent)
        last_parent, last_probe = parent, probe
    return total
