"""Sorting a population by its values."""

from metaopt.kernels.arrays import LANES, Floats, Ints
from metaopt.kernels.compile import helper
from metaopt.kernels.lanes import lane_numbers, load, ones_where, splat_entry, whole_lane


@helper
def sort_indices(values: Floats, count: int, order: Ints) -> None:
    """Write the stable ascending order of `values[:count]`, which hold no NaN, into `order`.

    Each value's rank is counted, eight at a time. That is quadratic, but has no branch to
    mispredict, which matters more at the size of a population.
    """
    for start in range(0, count, LANES):
        mine = load(values, start)
        stop = min(start + LANES, count)
        ranks = ones_where(mine < mine)
        for other in range(start):
            ranks = ranks + ones_where(mine >= splat_entry(values, other))
        for other in range(start, stop):
            earlier_tie = (mine == splat_entry(values, other)) & (lane_numbers() > other - start)
            ranks = ranks + ones_where(earlier_tie)
        for other in range(start, count):
            ranks = ranks + ones_where(mine > splat_entry(values, other))
        for index in range(start, stop):
            order[whole_lane(ranks, index - start)] = index


@helper
def lowest_indices(values: Floats, count: int, order: Ints) -> None:
    """Fill `order` with the start of the stable ascending order of `values[:count]`."""
    for index in range(count):
        place = min(index, len(order))
        while place > 0 and values[order[place - 1]] > values[index]:
            if place < len(order):
                order[place] = order[place - 1]
            place -= 1
        if place < len(order):
            order[place] = index
