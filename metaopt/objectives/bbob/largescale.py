"""COCO's bbob-largescale: the 24 functions with rotations that cost O(D), not O(D²).

A rotation permutes the coordinates, turns them in blocks of 40, and permutes them again. Most
values are scaled by min(1, 40/D). The seeds and the order of operations are those of COCO's code.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from metaopt.inputs.limits import MAX_LARGE_SUITE_DIM
from metaopt.kernels.arrays import LANES, Floats, Ints, Records, aligned_zeros, padded, record_type
from metaopt.kernels.chain import Calls
from metaopt.kernels.compile import helper, inline, kernel
from metaopt.kernels.lanes import Lanes, absolute, sqrt, store
from metaopt.kernels.maths import maximum
from metaopt.objectives.bbob import formulas, instances
from metaopt.objectives.bbob.instances import MAX_PEAKS, BBOBInstance
from metaopt.objectives.bbob.suite import BBOB, HALF_WIDTH
from metaopt.objectives.problem import KernelEvaluator, Problem
from metaopt.objectives.tiles import fill_tile, get, put, rotate, sum_of_squares

_BLOCK = 40
_MILLION = 1_000_000
# Each function's rotations, in the order applied. The seeds of the first permutation, the blocks
# and the second permutation lie so many millions above the instance's. None is no permutation.
_ROTATIONS: dict[tuple[int, ...], list[tuple[int | None, int, int | None]]] = {
    (6, 7): [(2, 0, 3), (4, 1, 5)],
    (9, 19): [(2, 0, 3)],
    (10, 11, 12, 14): [(2, 1, 3)],
    (13,): [(5, 0, 6), (3, 1, 4)],
    (15,): [(3, 1, 4), (5, 0, 6)],
    (16, 17, 18): [(5, 1, 6), (3, 0, 4)],
    (21, 22): [(None, 0, None)],
    (23, 24): [(3, 0, 4), (5, 1, 6)],
}
_HEADER = record_type(function=np.int64, dim=np.int64, f_opt=np.float64, likely_peak=np.int64)


class BlockRotation(NamedTuple):
    """x ↦ (B · x[before])[after]. Row i of `blocks` holds the part of B's row i in its block."""

    before: Ints
    blocks: Floats
    after: Ints

    def matrix(self) -> Floats:
        whole = np.zeros((dim := len(self.blocks), dim))
        for start in range(0, dim, _BLOCK):
            part = slice(start, start + _BLOCK)
            whole[part, self.before[part]] = self.blocks[part, : dim - start]
        return whole[self.after]


def _permutation(dim: int, seed: int | None) -> Ints:
    """Each coordinate in turn swaps with another within a third of the dimension."""
    order = [*range(dim)]
    if dim > _BLOCK and seed is not None:
        draws = instances.uniform_rows(1, seed + 1000 * np.arange(1, dim + 1))[:, 0].tolist()
        for one, draw in zip(
            np.argsort(instances.uniforms(dim, seed)).tolist(), draws, strict=True
        ):
            low, high = max(one - dim // 3, 0), min(one + dim // 3, dim - 1)
            other = low + int(draw * (high - low))
            other += other >= one
            order[one], order[other] = order[other], order[one]
    return np.array(order)


def _block_rotation(dim: int, seed: int, offsets: tuple[int | None, ...]) -> BlockRotation:
    before, first, after = (None if k is None else seed + k * _MILLION for k in offsets)
    blocks = np.zeros((dim, _BLOCK))
    for number, start in enumerate(range(0, dim, _BLOCK)):
        size = min(_BLOCK, dim - start)
        block = instances.rotation(size, (first or 0) + number * _MILLION)
        blocks[start : start + size, :size] = block
    return BlockRotation(_permutation(dim, before), blocks, _permutation(dim, after))


@functools.lru_cache(maxsize=1)  # a batch loads the runs on one problem in a row
def make_large_instance(
    function: int, number: int, dim: int
) -> tuple[BBOBInstance, list[BlockRotation]]:
    instance, seed = instances.unrotated_instance(function, number, dim)
    listed = next((each for key, each in _ROTATIONS.items() if function in key), [])
    rotations = [_block_rotation(dim, seed, offsets) for offsets in listed]
    if function == 9:
        instance.x_opt *= 0.75
    elif function == 19:
        instance.x_opt = rotations[0].matrix().sum(axis=0) / 2
    elif function in (21, 22):
        instances.add_peaks(instance, function, seed, rotations[0].matrix())
    return instance, rotations


class _LargeTables(NamedTuple):
    headers: Records
    vectors: Floats  # x_opt, the diagonal, and the weights of f7's steps
    orders: Ints  # for each of two rotations, `before` and `after`
    blocks: Floats
    peaks: Floats  # scales, centres
    tiles: Floats  # working space


class LargeScaleEvaluator(KernelEvaluator):
    def __init__(self, slots: int, max_dim: int) -> None:
        self._tables = _LargeTables(
            headers=np.zeros(slots, _HEADER),
            vectors=np.zeros((slots, 3, max_dim)),
            orders=np.zeros((slots, 2, 2, max_dim), np.int64),
            blocks=np.zeros((slots, 2, padded(max_dim), _BLOCK)),
            peaks=np.zeros((slots, 2, MAX_PEAKS, max_dim)),
            tiles=aligned_zeros(slots, 4, padded(max_dim), LANES),
        )

    def load(self, slot: int, problem: Problem) -> float:
        dim, tables = problem.dim, self._tables
        instance, rotations = make_large_instance(problem.function, problem.instance, dim)
        tables.headers[slot] = problem.function, dim, instance.f_opt, 0
        tables.vectors[slot, :, :dim] = (
            instance.x_opt,
            instance.diagonal,
            instances.graded(1e4, dim),
        )
        for k, (before, blocks, after) in enumerate(rotations):
            tables.orders[slot, k, :, :dim], tables.blocks[slot, k, :dim] = (before, after), blocks
        if (scales := instance.peak_scales) is not None:
            tables.peaks[slot, :, : len(scales), :dim] = scales, instance.peak_centres
        return instance.f_opt

    def calls(self, points: Floats, counts: Ints, values: Floats, unit_box: bool) -> Calls:
        yield _evaluate, self._tables, points, counts, values, HALF_WIDTH if unit_box else 1.0


@dataclass(frozen=True)  # so that copies are equal
class LargeScaleBBOB(BBOB):
    name = "bbob-largescale"
    evaluator = LargeScaleEvaluator
    max_dim = MAX_LARGE_SUITE_DIM


@kernel
def _evaluate(
    tables: _LargeTables, points: Floats, counts: Ints, values: Floats, scale: float, slots: Ints
) -> None:
    tiles = tables.tiles[slots[0]]  # no other thread holds this slot
    for slot in slots:
        header = tables.headers[slot]
        for first in range(0, counts[slot], LANES):
            poison = fill_tile(tiles[0], points[slot], first, scale, header.dim)
            unrounded = _transform(tables, slot, tiles)
            error = _error(tables, slot, counts[slot] - first, tiles, unrounded)
            store(values[slot], first, error + poison + header.f_opt)


@helper
def _turn(orders: Ints, blocks: Floats, z: Floats, spare: Floats, dim: int) -> None:
    """A `BlockRotation` of z, in place."""
    for i in range(dim):
        put(spare, i, get(z, orders[0, i]))
    for start in range(0, dim, _BLOCK):
        size = min(_BLOCK, dim - start)
        rotate(blocks[start:], spare[start:], z[start:], size)
    for i in range(dim):
        put(spare, i, get(z, orders[1, i]))
    for i in range(dim):
        put(z, i, get(spare, i))


@inline
def _transform(tables: _LargeTables, slot: int, tiles: Floats) -> Lanes:
    """From x in the first tile to z in the second. Returns z₀ as it was before f7's rounding."""
    function, dim = tables.headers[slot].function, tables.headers[slot].dim
    x_opt, diagonal = tables.vectors[slot, 0], tables.vectors[slot, 1]
    x, z, spare = tiles[0], tiles[1], tiles[2]
    orders, blocks = tables.orders[slot], tables.blocks[slot]
    if function == 24:
        formulas.centre_on_funnel(x, x_opt, tiles[3], dim)
    for i in range(dim):
        origin = 0.0 if function in (19, 21, 22, 24) else x_opt[i]
        put(z, i, get(tiles[3] if function == 24 else x, i) - origin)
    if function > 5 and function not in (8, 20):
        _turn(orders[0], blocks[0], z, spare, dim)
    if function in (2, 3, 4, 10, 11, 15, 16):
        formulas.oscillate(z, spare, dim)
    if function in (3, 12, 15, 17, 18):
        formulas.skew(z, spare, 0.2 if function in (3, 15) else 0.5, dim)
    if function in (15, 16, 17, 18):
        _turn(orders[1], blocks[1], z, spare, dim)
    if function in (3, 4, 6, 7, 13, 15, 16, 17, 18, 23, 24):
        formulas.stretch(z, diagonal, dim)
    unrounded = get(z, 0)
    if function == 7:
        formulas.round_to_steps(z, dim)
    if function in (6, 7, 12, 13, 15, 16, 23, 24):
        last = 0 if function in (12, 15, 16) else 1
        _turn(orders[last], blocks[last], z, spare, dim)
    return unrounded


@inline
def _error(tables: _LargeTables, slot: int, points: int, tiles: Floats, unrounded: Lanes) -> Lanes:
    header, x, z, spare = tables.headers[slot], tiles[0], tiles[1], tiles[2]
    function, dim = header.function, header.dim
    x_opt, diagonal = tables.vectors[slot, 0], tables.vectors[slot, 1]
    scaling, axes = min(1.0, _BLOCK / dim), -(-dim // _BLOCK)  # so many axes are special
    if function in (1, 11, 12, 13):
        few, rest = sum_of_squares(z, 0, axes), sum_of_squares(z, axes, dim)
        if function == 13:
            return scaling * (few + 100.0 * sqrt(rest))
        return scaling * (
            (1e6 if function == 11 else 1.0) * few + (1e6 if function == 12 else 1.0) * rest
        )
    if function in (2, 10):
        return scaling * formulas.weighted_squares(z, diagonal, dim)
    if function in (3, 15):
        return scaling * formulas.rastrigin(z, dim)
    if function == 5:
        return scaling * formulas.linear_slope(x, x_opt, diagonal, dim)
    if function == 6:
        return formulas.attractive_sector(z, spare, x_opt, scaling, dim)
    if function in (8, 9):
        return scaling * formulas.rosenbrock(z, 1.0, 1.0, dim)
    if function == 14:
        return scaling * formulas.different_powers(z, dim)
    if function == 19:
        return formulas.griewank_rosenbrock(z, dim)
    if function == 20:
        return formulas.schwefel(x, x_opt, diagonal, dim)
    outside = formulas.penalty(x, dim)
    if function == 4:
        return scaling * formulas.bueche_rastrigin(z, dim) + 100.0 * outside
    if function == 7:
        steps = formulas.weighted_squares(z, tables.vectors[slot, 2], dim)
        return scaling * 0.1 * maximum(steps, absolute(unrounded) * (dim * 1e-4)) + outside
    if function == 24:
        return scaling * formulas.lunacek(tiles[3], z, dim) + 1e4 * outside
    return formulas.rugged(header, tables.peaks[slot], points, z, spare, outside)
