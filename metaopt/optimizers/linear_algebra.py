"""Dense linear algebra for kernels, which may not allocate. Rows are padded with zeros."""

import math

from metaopt.kernels.arrays import LANES, Floats, Ints
from metaopt.kernels.compile import helper, inline
from metaopt.kernels.lanes import lane_sum, load, splat, store


@inline
def dot(a: Floats, b: Floats, dim: int) -> float:
    total = splat(0.0)
    for start in range(0, dim, LANES):
        total += load(a, start) * load(b, start)
    return lane_sum(total)


@inline
def add_multiple(target: Floats, multiple: float, source: Floats, dim: int) -> None:
    for start in range(0, dim, LANES):
        store(target, start, load(target, start) + multiple * load(source, start))


@inline
def set_multiple(target: Floats, multiple: float, source: Floats, dim: int) -> None:
    for start in range(0, dim, LANES):
        store(target, start, multiple * load(source, start))


@inline
def clear(target: Floats, dim: int) -> None:
    for start in range(0, dim, LANES):
        store(target, start, splat(0.0))


@helper
def multiply(matrix: Floats, vector: Floats, out: Floats, size: int) -> None:
    """out = matrixᵀ · vector, for a square matrix."""
    for start in range(0, size, LANES):
        total = splat(0.0)
        for i in range(size):
            total += vector[i] * load(matrix[i], start)
        store(out, start, total)


@helper
def invert(matrix: Floats, size: int, pivots: Ints) -> bool:
    """In place, by Gauss–Jordan elimination with partial pivoting. Returns False if singular."""
    for k in range(size):
        best = k
        for i in range(k + 1, size):
            best = i if abs(matrix[i, k]) > abs(matrix[best, k]) else best
        pivots[k], scale = best, 1 / matrix[best, k]
        if not 0.0 < abs(scale) < math.inf:
            return False
        matrix[best, k] = 1.0
        for start in range(0, size, LANES):
            pivot_row = scale * load(matrix[best], start)
            store(matrix[best], start, load(matrix[k], start))
            store(matrix[k], start, pivot_row)
        for i in range(size):
            multiple = matrix[i, k]
            if i != k and multiple != 0.0:
                add_multiple(matrix[i], -multiple, matrix[k], size)
                matrix[i, k] = -multiple * scale
    for k in range(size - 1, -1, -1):
        for i in range(size if pivots[k] != k else 0):
            matrix[i, k], matrix[i, pivots[k]] = matrix[i, pivots[k]], matrix[i, k]
    return True


@helper
def least_squares(columns: Floats, count: int, length: int, upper: Floats, out: Floats) -> None:
    """The `count` factors that combine those rows of `columns` into the next one most nearly.

    By modified Gram–Schmidt, which overwrites `columns`. One that the earlier ones span gets 0.
    """
    for j in range(count):
        out[j] = dot(columns[j], columns[j], length)
    for j in range(count):
        square = dot(columns[j], columns[j], length)
        scale = 1 / square if square > 1e-26 * out[j] else 0.0
        for other in range(j + 1, count + 1):
            upper[j, other] = scale * dot(columns[j], columns[other], length)
            add_multiple(columns[other], -upper[j, other], columns[j], length)
    for j in range(count - 1, -1, -1):
        out[j] = upper[j, count]
        for other in range(j + 1, count):
            out[j] -= upper[j, other] * out[other]
