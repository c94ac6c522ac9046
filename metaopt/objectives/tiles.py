"""Tiles: eight points side by side, as a (dim, 8) array with one vector per coordinate.

With the points in the lanes, a formula is vector code whatever the dimension.
"""

from metaopt.kernels.arrays import Floats
from metaopt.kernels.compile import helper, inline
from metaopt.kernels.lanes import Lanes, load, load_column, splat, store


@inline
def get(tile: Floats, coordinate: int) -> Lanes:
    return load(tile[coordinate], 0)


@inline
def put(tile: Floats, coordinate: int, value: Lanes) -> None:
    store(tile[coordinate], 0, value)


@inline
def fill_tile(tile: Floats, points: Floats, first: int, scale: float, dim: int) -> Lanes:
    """Load eight scaled points. Returns NaN for those with a NaN coordinate, and 0 for the rest."""
    poison = splat(0.0)
    for i in range(dim):
        coordinate = load_column(points, first, i) * scale
        put(tile, i, coordinate)
        poison += coordinate * 0.0
    return poison


@helper
def shift(source: Floats, origin: Floats, target: Floats, dim: int) -> None:
    """target = source − origin."""
    for i in range(dim):
        put(target, i, get(source, i) - origin[i])


@helper
def rotate(matrix: Floats, source: Floats, target: Floats, dim: int) -> None:
    """target = matrix · source. Both have their rows padded to a multiple of four."""
    for i in range(0, dim, 4):  # four independent sums hide the latency of each
        a = b = c = d = splat(0.0)
        for j in range(dim):
            coordinate = get(source, j)
            a = a + matrix[i, j] * coordinate
            b = b + matrix[i + 1, j] * coordinate
            c = c + matrix[i + 2, j] * coordinate
            d = d + matrix[i + 3, j] * coordinate
        put(target, i, a)
        put(target, i + 1, b)
        put(target, i + 2, c)
        put(target, i + 3, d)


@helper
def sum_of_squares(tile: Floats, first: int, stop: int) -> Lanes:
    total = splat(0.0)
    for i in range(first, stop):
        total += get(tile, i) * get(tile, i)
    return total
