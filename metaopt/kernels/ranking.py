"""Sorting a population by its values."""

from metaopt.kernels.arrays import LANES, Floats, Ints
from metaopt.kernels.compile import helper
from metaopt.kernels.lanes import lane, lane_numbers, load, splat, where


@helper
def sort_indices(values: Floats, count: int, order: Ints) -> None:
    """Write the stable ascending order of `values[:count]`, which hold no NaN, into `order`.

    Each value's rank is counted, eight at a time. That is quadratic, but has no branch to
    mispredict, which matters more at the size of a population.
    """
    for start in range(0, count, LANES):
        mine = load(values, start)
        stop = min(start + LANES, count)
        ranks = splat(0.0)
        for other in range(start):
            ranks += where(mine >= values[other], 1.0, 0.0)
        for other in range(start, stop):
            earlier_tie = (mine == values[other]) & (lane_numbers() > other - start)
            ranks += where((mine > values[other]) | earlier_tie, 1.0, 0.0)
        for other in range(stop, count):
            ranks += where(mine > values[other], 1.0, 0.0)
        for index in range(start, stop):
            order[int(lane(ranks, index - start))] = index
