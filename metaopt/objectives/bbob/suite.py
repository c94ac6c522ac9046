"""The BBOB suite and its batched evaluator."""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from metaopt.inputs.errors import check_range
from metaopt.inputs.limits import MAX_INSTANCE, MAX_SUITE_DIM
from metaopt.kernels.arrays import LANES, Floats, Ints, Records, aligned_zeros, padded, record_type
from metaopt.kernels.chain import Calls
from metaopt.kernels.compile import inline, kernel
from metaopt.kernels.lanes import Lanes, absolute, store
from metaopt.kernels.maths import maximum
from metaopt.objectives.bbob import formulas
from metaopt.objectives.bbob.instances import MAX_PEAKS, make_instance
from metaopt.objectives.problem import Evaluator, KernelEvaluator, Problem, Suite
from metaopt.objectives.tiles import fill_tile, get, rotate, shift, sum_of_squares

HALF_WIDTH = 5.0
_HEADER = record_type(
    function=np.int64, instance=np.int64, dim=np.int64, f_opt=np.float64, likely_peak=np.int64
)


class BBOBTables(NamedTuple):
    """The fields of `BBOBInstance`, for every slot."""

    headers: Records
    vectors: Floats  # x_opt, diagonal
    matrices: Floats  # inner, outer
    peaks: Floats  # scales, centres
    tiles: Floats  # working space
    shared: Floats  # working space: the points of a tile that several slots fill, then its values


class BBOBEvaluator(KernelEvaluator):
    def __init__(self, slots: int, max_dim: int) -> None:
        self.tables = BBOBTables(
            headers=np.zeros(slots, _HEADER),
            vectors=np.zeros((slots, 2, max_dim)),
            matrices=np.zeros((slots, 2, padded(max_dim), max_dim)),
            peaks=np.zeros((slots, 2, MAX_PEAKS, max_dim)),
            tiles=aligned_zeros(slots, 3, padded(max_dim), LANES),
            shared=aligned_zeros(slots, LANES + 1, padded(max_dim)),
        )

    def load(self, slot: int, problem: Problem) -> float:
        dim, tables = problem.dim, self.tables
        instance = make_instance(problem.function, problem.instance, dim)
        tables.headers[slot] = (problem.function, problem.instance, dim, instance.f_opt, 0)
        tables.vectors[slot, :, :dim] = instance.x_opt, instance.diagonal
        for target, source in (
            (tables.matrices[slot, 0], instance.inner),
            (tables.matrices[slot, 1], instance.outer),
            (tables.peaks[slot, 0], instance.peak_scales),
            (tables.peaks[slot, 1], instance.peak_centres),
        ):
            if source is not None:
                target[: len(source), :dim] = source
        return instance.f_opt

    def calls(self, points: Floats, counts: Ints, values: Floats, unit_box: bool) -> Calls:
        scale = HALF_WIDTH if unit_box else 1.0
        yield _evaluate, self.tables, points, counts, values, scale


@dataclass(frozen=True)  # so that copies are equal
class BBOB(Suite):
    name = "bbob"
    functions = range(1, 25)
    evaluator: ClassVar[type[Evaluator]] = BBOBEvaluator
    max_dim = MAX_SUITE_DIM

    def check(self, function: int, instance: int, dim: int) -> None:
        check_range(f"a {self.name} function", function, self.functions[0], self.functions[-1])
        check_range(f"a {self.name} instance", instance, 1, MAX_INSTANCE)
        check_range(f"a {self.name} dimension", dim, 2, self.max_dim)

    def bounds(self, function: int) -> Floats:
        return np.array([-HALF_WIDTH, HALF_WIDTH])


@kernel
def _evaluate(
    tables: BBOBTables, points: Floats, counts: Ints, values: Floats, scale: float, slots: Ints
) -> None:
    """Neighbours with the same problem share a tile for the points that whole tiles leave over."""
    tiles, shared = tables.tiles[slots[0]], tables.shared[slots[0]]  # no other thread holds it
    filled = first_sharer = 0
    for place, slot in enumerate(slots):
        header, count = tables.headers[slot], counts[slot]
        rest, waits = count % LANES, False
        if filled + rest > 0 and place + 1 < len(slots):
            other = tables.headers[slots[place + 1]]
            waits = filled + rest + counts[slots[place + 1]] % LANES <= LANES
            waits &= other.function == header.function and other.instance == header.instance
            waits &= other.dim == header.dim
        if filled == 0:
            first_sharer = place
        if filled or waits:
            count -= rest
            for k in range(rest):
                for i in range(header.dim):
                    shared[filled + k, i] = points[slot, count + k, i]
            filled += rest
        for first in range(0, count + (filled > 0 and not waits), LANES):
            source, out, start, size = points[slot], values[slot], first, count - first
            if first == count:
                source, out, start, size = shared, shared[LANES], 0, filled
            poison = fill_tile(tiles[0], source, start, scale, header.dim)
            error = error_of_tile(tables, slot, size, tiles[0], tiles[1], tiles[2])
            store(out, start, error + poison + header.f_opt)
        if filled and not waits:
            filled = 0
            for sharer in slots[first_sharer : place + 1]:
                for k in range(counts[sharer] - counts[sharer] % LANES, counts[sharer]):
                    values[sharer, k] = shared[LANES, filled]
                    filled += 1
            filled = 0


@inline
def error_of_tile(
    tables: BBOBTables, slot: int, points: int, x: Floats, y: Floats, z: Floats
) -> Lanes:
    """f − f_opt for the first `points` of the tile `x`, with `y` and `z` as working space."""
    function, dim = tables.headers[slot].function, tables.headers[slot].dim
    x_opt, diagonal = tables.vectors[slot, 0], tables.vectors[slot, 1]
    inner, outer = tables.matrices[slot, 0], tables.matrices[slot, 1]

    if function == 5:
        return formulas.linear_slope(x, x_opt, diagonal, dim)
    if function == 20:
        return formulas.schwefel(x, x_opt, diagonal, dim)

    # The linear part: z = inner·(x − x_opt), unless the function lacks one of the two.
    if function <= 4 or function == 8:
        shift(x, x_opt, z, dim)
    elif function in (9, 19, 21, 22):
        rotate(inner, x, z, dim)
    else:
        if function == 24:
            formulas.centre_on_funnel(x, x_opt, y, dim)
        else:
            shift(x, x_opt, y, dim)
        rotate(inner, y, z, dim)

    if function in (2, 3, 4, 10, 11, 15, 16):
        formulas.oscillate(z, y, dim)
    if function in (3, 12, 15, 17, 18):
        formulas.skew(z, y, 0.2 if function in (3, 15) else 0.5, dim)
    if function in (3, 4):
        formulas.stretch(z, diagonal, dim)
    unrounded = get(z, 0)
    if function == 7:
        formulas.round_to_steps(z, dim)
    if function in (7, 12, 15, 16, 17, 18):
        rotate(outer, z, y, dim)
        z, y = y, z

    first = get(z, 0)
    if function == 1:
        return sum_of_squares(z, 0, dim)
    if function in (2, 10):
        return formulas.weighted_squares(z, diagonal, dim)
    if function in (3, 15):
        return formulas.rastrigin(z, dim)
    if function == 6:
        return formulas.attractive_sector(z, y, x_opt, 1.0, dim)
    if function == 8:
        return formulas.rosenbrock(z, max(1.0, math.sqrt(dim) / 8), 1.0, dim)
    if function == 9:
        return formulas.rosenbrock(z, 1.0, 0.5, dim)
    if function == 11:
        return 1e6 * first * first + sum_of_squares(z, 1, dim)
    if function == 12:
        return first * first + 1e6 * sum_of_squares(z, 1, dim)
    if function == 13:
        return formulas.sharp_ridge(z, dim)
    if function == 14:
        return formulas.different_powers(z, dim)
    if function == 19:
        return formulas.griewank_rosenbrock(z, dim)

    penalty = formulas.penalty(x, dim)
    if function == 4:
        return formulas.bueche_rastrigin(z, dim) + 100.0 * penalty
    if function == 7:
        steps = formulas.weighted_squares(z, diagonal, dim)
        return 0.1 * maximum(steps, absolute(unrounded) * 1e-4) + penalty
    if function == 24:
        return formulas.lunacek(y, z, dim) + 1e4 * penalty
    return formulas.rugged(tables.headers[slot], tables.peaks[slot], points, z, y, penalty)
