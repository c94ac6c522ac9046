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


@inline
def _turn(a: Floats, b: Floats, cosine: float, sine: float, size: int) -> None:
    for start in range(0, size, LANES):
        first, second = load(a, start), load(b, start)
        store(a, start, cosine * first - sine * second)
        store(b, start, sine * first + cosine * second)


@helper
def diagonalise(matrix: Floats, rows: Floats, size: int) -> None:
    """Jacobi's rotations, in place, on a symmetric matrix. Each also turns two of `rows`."""
    for _ in range(30):
        is_diagonal = True
        for p in range(size):
            for q in range(p):
                pp, qq, pq = matrix[p, p], matrix[q, q], matrix[p, q]
                if not pq * pq > 1e-22 * abs(pp * qq):
                    continue
                is_diagonal, ratio = False, (qq - pp) / (2 * pq)
                tangent = math.copysign(1.0, ratio) / (abs(ratio) + math.sqrt(ratio * ratio + 1))
                cosine = 1 / math.sqrt(tangent * tangent + 1)
                _turn(rows[p], rows[q], cosine, tangent * cosine, size)
                _turn(matrix[p], matrix[q], cosine, tangent * cosine, size)
                matrix[p, p], matrix[q, q] = pp - tangent * pq, qq + tangent * pq
                matrix[p, q] = matrix[q, p] = 0.0
                for i in range(size):
                    matrix[i, p], matrix[i, q] = matrix[p, i], matrix[q, i]
        if is_diagonal:
            return


@inline
def _project_four(
    columns: Floats, j: int, first: int, scale: float, length: int, factors: Floats
) -> None:
    """Take row j out of four rows at once, whose sums hide each other's latency."""
    a = b = c = d = splat(0.0)
    for start in range(0, length, LANES):
        row = load(columns[j], start)
        a += row * load(columns[first], start)
        b += row * load(columns[first + 1], start)
        c += row * load(columns[first + 2], start)
        d += row * load(columns[first + 3], start)
    shares = scale * lane_sum(a), scale * lane_sum(b), scale * lane_sum(c), scale * lane_sum(d)
    for k in range(4):
        factors[first + k] = shares[k]
    for start in range(0, length, LANES):
        row = load(columns[j], start)
        for k in range(4):
            store(columns[first + k], start, load(columns[first + k], start) - shares[k] * row)


@helper
def least_squares(columns: Floats, count: int, length: int, upper: Floats, out: Floats) -> None:
    """The `count` factors that combine those rows of `columns` into the next one most nearly.

    By modified Gram–Schmidt, which overwrites `columns`. One that the earlier ones span gets 0.
    """
    for j in range(count):
        out[j] = dot(columns[j], columns[j], length)
    for first in range(0, count + 1, 4):  # four rows stay in the cache until they are done
        stop = min(first + 4, count + 1)
        done = first if stop == first + 4 else 0
        for j in range(done):
            _project_four(columns, j, first, upper[j, j], length, upper[j])
        for j in range(done, min(stop, count)):
            if j >= first:
                square = dot(columns[j], columns[j], length)
                upper[j, j] = 1 / square if square > 1e-26 * out[j] else 0.0
            for other in range(max(j + 1, first), stop):
                upper[j, other] = upper[j, j] * dot(columns[j], columns[other], length)
                add_multiple(columns[other], -upper[j, other], columns[j], length)
    for j in range(count - 1, -1, -1):
        out[j] = upper[j, count]
        for other in range(j + 1, count):
            out[j] -= upper[j, other] * out[other]
