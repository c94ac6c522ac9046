"""The one kernel that evaluates simple functions, hybrids and compositions from tables.

A function is a list of parts. A frame is a shift and a matrix: a composition has one for each part,
and the parts of a hybrid share one. See `formulas` for the meaning of `stride`.
"""

from typing import NamedTuple

import numpy as np

from metaopt.kernels.arrays import LANES, Floats, Ints, Records, aligned_zeros, padded, record_type
from metaopt.kernels.compile import inline, kernel
from metaopt.kernels.lanes import Lanes, fma, load, splat, sqrt, store, where
from metaopt.kernels.maths import exp
from metaopt.objectives.cec import definitions as basics
from metaopt.objectives.cec import formulas
from metaopt.objectives.tiles import fill_tile, get, put

HEADER = record_type(dim=np.int64, parts=np.int64, frames=np.int64, bias=np.float64)
PART = record_type(
    formula=np.int64,
    first=np.int64,  # the coordinate at which its block starts
    length=np.int64,
    has_matrix=np.bool_,
    factor=np.float64,
    offset=np.float64,
    decay=np.float64,  # 1/(2Dσ²)
)


class Tables(NamedTuple):
    """The problem in each slot."""

    headers: Records
    parts: Records
    vectors: Floats  # per frame: the shift, and the scales that stand in for an absent matrix
    columns: Floats  # per frame: the transposed matrix, with scales and permutation folded in
    tiles: Floats  # working space: x and x − o
    strips: Floats  # strided working space: z, terms, and each part's value, distance and weight


def new_tables(slots: int, max_parts: int, max_dim: int) -> Tables:
    rows = max_dim + 4  # `_rotate` works on five at a time
    return Tables(
        headers=np.zeros(slots, HEADER),
        parts=np.zeros((slots, max_parts), PART),
        vectors=np.zeros((slots, max_parts, 2, max_dim)),
        columns=aligned_zeros(slots, max_parts, max_dim, padded(rows)),
        tiles=aligned_zeros(slots, 2, max_dim, LANES),
        strips=aligned_zeros(slots, 5, max(rows, max_parts) * LANES),
    )


@inline
def _rotate(columns: Floats, y: Floats, z: Floats, dim: int, stride: int) -> None:
    """z = matrix · y. Both branches add a coordinate's products in the same order."""
    if stride == 1:
        for i in range(0, dim, LANES):
            a = splat(0.0)
            for j in range(dim):
                a = fma(load(columns[j], i), y[j, 0], a)
            store(z, i, a)
        return
    for block in range((dim + 4) // 5):  # independent sums hide latency; five divide 10 and 20
        i = 5 * block
        a = b = c = d = e = splat(0.0)
        for j in range(dim):
            coordinate, entries = get(y, j), columns[j, i:]
            a = fma(coordinate, entries[0], a)
            b = fma(coordinate, entries[1], b)
            c = fma(coordinate, entries[2], c)
            d = fma(coordinate, entries[3], d)
            e = fma(coordinate, entries[4], e)
        store(z, i * LANES, a)
        store(z, (i + 1) * LANES, b)
        store(z, (i + 2) * LANES, c)
        store(z, (i + 3) * LANES, d)
        store(z, (i + 4) * LANES, e)


@inline
def _basic(
    formula: int, z: Floats, terms: Floats, n: int, stride: int, y: Floats, origin: Floats
) -> Lanes:
    if formula == basics.SCHWEFEL:
        return formulas.schwefel(z, terms, n, stride)
    if formula == basics.ROSENBROCK:
        return formulas.rosenbrock(z, n, stride)
    if formula == basics.GRIEWANK:
        return formulas.griewank(z, terms, n, stride)
    if formula == basics.GRIEWANK_ROSENBROCK:
        return formulas.griewank_rosenbrock(z, terms, n, stride)
    if formula == basics.HAPPY_CAT or formula == basics.HGBAT:
        return formulas.cat_or_bat(z, n, stride, formula == basics.HAPPY_CAT)
    if formula == basics.KATSUURA:
        return formulas.katsuura(z, terms, n, stride)
    if formula == basics.SCHAFFER_F6:
        return formulas.schaffer_f6(z, terms, n, stride)
    if formula == basics.SCHAFFER_F7:
        return formulas.schaffer_f7(z, terms, n, stride)
    if formula == basics.LEVY:
        return formulas.levy(z, terms, n, stride)

    squares = formulas.squares(z, n, stride)
    if formula == basics.SQUARES:
        return squares
    if formula == basics.ZAKHAROV:
        return squares + formulas.zakharov(z, n, stride)
    ripple = formulas.ripple(z, terms, n, stride)
    if formula == basics.ACKLEY:
        return formulas.ackley(squares, ripple, n)
    if formula == basics.LUNACEK:
        return formulas.funnels(y, origin, n) + 10.0 * ripple
    return squares + 10.0 * ripple


@inline
def _blend(values: Floats, distances: Floats, weights: Floats, count: int, stride: int) -> Lanes:
    """A composition's weighted mean. On entry, `weights` holds d/(2Dσ²) for each part."""
    for at in range(0, count * stride, LANES):
        distance = load(distances, at)
        root = exp(-0.5 * load(weights, at))  # its square underflows where the official code does
        store(weights, at, where(distance == 0.0, 1e99, root * root / sqrt(distance)))
    weight_sum = weighted = plain = splat(0.0)
    for part in range(count):
        weight, value = load(weights, part * stride), load(values, part * stride)
        weight_sum, weighted, plain = weight_sum + weight, weighted + weight * value, plain + value
    return where(weight_sum == 0.0, plain * (1 / count), weighted / weight_sum)


@kernel
def evaluate(
    tables: Tables, slots: Ints, points: Floats, counts: Ints, out: Floats, scale: float
) -> None:
    tiles, strips = tables.tiles[slots[0]], tables.strips[slots[0]]  # no other thread holds it
    x, y, z, terms = tiles[0], tiles[1], strips[0], strips[1]
    values, distances, weights = strips[2], strips[3], strips[4]
    for slot in slots:
        header = tables.headers[slot]
        dim = header.dim
        for first in range(0, counts[slot], LANES):
            if counts[slot] - first > 1:
                stride, poison = LANES, fill_tile(x, points[slot], first, scale, dim)
            else:
                stride, poison = 1, splat(0.0)
                for i in range(dim):
                    put(x, i, splat(points[slot, first, i] * scale))
                    poison += get(x, i) * 0.0

            total = splat(0.0)
            for index in range(header.parts):
                part, origin = tables.parts[slot, index], tables.vectors[slot, index, 0]
                if index < header.frames:
                    distance = splat(0.0)
                    for i in range(dim):
                        offset = get(x, i) - origin[i]
                        put(y, i, offset)
                        distance += offset * offset
                    store(distances, index * stride, distance)
                    store(weights, index * stride, distance * part.decay)
                    if part.has_matrix:
                        _rotate(tables.columns[slot, index], y, z, dim, stride)
                    else:
                        for i in range(dim):
                            store(z, i * stride, get(y, i) * tables.vectors[slot, index, 1, i])
                block = z[part.first * stride :]
                value = _basic(part.formula, block, terms, part.length, stride, y, origin)
                store(values, index * stride, part.factor * value + part.offset)
                total += value
            if header.frames > 1:
                total = _blend(values, distances, weights, header.frames, stride)
            store(out[slot], first, total + poison + header.bias)
