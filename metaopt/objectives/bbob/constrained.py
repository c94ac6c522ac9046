"""COCO's bbob-constrained: nine objectives, each under six numbers of constraints.

With v = T(x − x_opt), the constraints are linear in v, and make v = 0 satisfy the KKT conditions.
The instances follow COCO's code, also where it differs from the suite's document.
"""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from metaopt.inputs.limits import MAX_CONSTRAINED_SUITE_DIM
from metaopt.kernels.arrays import LANES, Floats, Ints, Records, aligned_zeros, padded, record_type
from metaopt.kernels.chain import Calls
from metaopt.kernels.compile import helper, kernel
from metaopt.kernels.lanes import Lanes, lane, store
from metaopt.objectives.bbob import formulas, instances
from metaopt.objectives.bbob.suite import BBOB, HALF_WIDTH
from metaopt.objectives.problem import KernelEvaluator, Problem, Traits
from metaopt.objectives.tiles import fill_tile, get, rotate, shift

_SPHERE, _ELLIPSOID, _SLOPE, _TURNED_ELLIPSOID, _DISCUS, _CIGAR, _POWERS = range(7)
_RASTRIGIN, _TURNED_RASTRIGIN = 7, 8
_FACTORS = (10.0, 1e-4, 10.0, 1e-4, 1e-4, 1e-4, 100.0, 10.0, 10.0)
_HEADER = record_type(
    objective=np.int64, dim=np.int64, count=np.int64, bias=np.float64, factor=np.float64
)


def _active_count(function: int, dim: int) -> int:
    """Half as many again are inactive at the optimum."""
    return (1, 2, 6, 6 + dim // 2, 6 + dim, 6 + 3 * dim)[(function - 1) % 6]


def _constraint_count(function: int, dim: int) -> int:
    return _active_count(function, dim) * 3 // 2


class _ConstrainedInstance(NamedTuple):
    """The objective is bias + base(matrix·v − centre), and the constraints are normals·v − gaps."""

    x_opt: Floats
    centre: Floats
    weights: Floats  # of the squares, or of the slope
    matrix: Floats
    bias: float
    normals: Floats
    gaps: Floats


@functools.lru_cache(maxsize=1)  # a batch loads the runs on one problem in a row
def _make_instance(function: int, number: int, dim: int) -> _ConstrainedInstance:
    objective, seed = (function - 1) // 6, function + 20_000 * number
    x_opt = instances.default_x_opt(dim, function + 10_000 * number)
    centre: Floats = instances.default_x_opt(dim, seed + 1_000_000 * (objective == _CIGAR))
    is_turned = objective >= _TURNED_ELLIPSOID and objective != _RASTRIGIN
    matrix: Floats = instances.rotation(dim, seed + 1_000_000) if is_turned else np.eye(dim)
    is_first = np.arange(dim) == 0
    weights: Floats = {
        _SPHERE: np.ones(dim),
        _SLOPE: instances.graded(100, dim),
        _DISCUS: np.where(is_first, 1e6, 1.0),
        _CIGAR: np.where(is_first, 1.0, 1e6),
    }.get(objective, instances.graded(1e12, dim))
    if objective >= _RASTRIGIN:  # v = 0 is a local optimum
        centre = np.trunc(10 * instances.uniforms(dim, seed) - 5)
        centre = centre if centre.any() else np.arange(dim, dtype=np.float64) % 9 - 4
        rising: Floats = -centre
    elif objective == _POWERS:
        centre = matrix @ centre * (0.01 / math.hypot(*centre))
        powers = np.linspace(2, 6, dim)
        rising = -powers * np.abs(centre) ** (powers - 1) * np.sign(centre)
    else:
        centre = matrix @ centre
        rising = -weights * (np.sign(centre) if objective == _SLOPE else centre)
    # COCO's feasible start lies along the gradient, most of the way to a wall.
    start = matrix.T @ rising
    walls = np.where(start > 0, HALF_WIDTH, -HALF_WIDTH) - x_opt
    start *= (0.75 + 0.25 * instances.uniforms(1, seed + 412)[0]) / (start / walls).max()
    normals, gaps = _draw_constraints(function, number, start)
    bias = instances.f_opt(instances.seed_of(function, number))
    return _ConstrainedInstance(x_opt, centre, weights, matrix, bias, normals, gaps)


def _draw_constraints(function: int, number: int, start: Floats) -> tuple[Floats, Floats]:
    dim, seed = len(start), function + 10_000 * number
    active, count = _active_count(function, dim), _constraint_count(function, dim)
    shared = _seeded_uniforms(np.array([seed]), 2 * count + 1)[0].tolist()
    draws, weights = iter(shared), iter(shared)
    factor = 100.0 * 10.0 ** next(draws)
    # An inactive constraint has the seed of the active one before it, and a distance.
    numbers, distances = [1], [0.0]
    while len(numbers) < count:
        inactive_left = count - active - (len(numbers) - numbers[-1])
        is_active = numbers[-1] < active and next(draws) + 1e-23 > inactive_left / count
        numbers.append(numbers[-1] + is_active)
        distances.append(0.0 if is_active else 0.01 + 2.0 * next(draws))
    own = _seeded_uniforms(seed + 50_000 * np.array(numbers), 2 * dim + 1)
    normals = np.sqrt(-2 * np.log(own[:, 1::2]) / dim) * np.cos(2 * math.pi * own[:, 2::2])
    main = numbers.index(-number % active + 1)  # the one against the gradient
    normals[main] = -start / np.linalg.norm(start)
    normals *= factor * 100.0 ** own[:, :1]
    lengths = np.linalg.norm(normals, axis=1)
    gaps = np.array(distances) * lengths
    normals[normals @ start > gaps] *= -1.0
    if active > 1:  # so that no constraint gives the gradient away
        blend = sum(next(weights) * normals[k] for k in np.flatnonzero(gaps == 0) if k != main)
        overlap = float(blend @ normals[main])
        share = min(dim, lengths[main] ** 2 / overlap) if overlap > 0 else dim
        normals[main] -= share * (1 + next(weights)) / (2 + 1 / dim) * blend
        normals[main] *= lengths[main] / np.linalg.norm(normals[main])
    return normals, gaps


def _seeded_uniforms(seeds: Ints, count: int) -> Floats:
    """The first outputs of COCO's newer generator, up to 595, which are what it is seeded with."""
    out = np.empty((len(seeds), count))
    _fill_seeded(seeds, out)
    return out


@kernel
def _fill_seeded(seeds: Ints, out: Floats) -> None:
    for row in range(len(seeds)):
        state = seeds[row] & 0xFFFFFFFF
        for i in range(12 + out.shape[1]):
            if i >= 12:
                out[row, i - 12] = state / 0xFFFFFFFF
            state = (1812433253 * (state ^ (state >> 30)) + i + 1) & 0xFFFFFFFF


class _ConstrainedTables(NamedTuple):
    headers: Records
    vectors: Floats  # x_opt, centre, weights
    matrices: Floats
    normals: Floats
    gaps: Floats
    tiles: Floats  # working space


class ConstrainedEvaluator(KernelEvaluator):
    def __init__(self, slots: int, max_dim: int) -> None:
        dim = min(max_dim, MAX_CONSTRAINED_SUITE_DIM)
        most = _constraint_count(6, dim)
        self._tables = _ConstrainedTables(
            headers=np.zeros(slots, _HEADER),
            vectors=np.zeros((slots, 3, dim)),
            matrices=np.zeros((slots, padded(dim), dim)),
            normals=np.zeros((slots, padded(most), dim)),
            gaps=np.zeros((slots, most)),
            tiles=aligned_zeros(slots, 3, padded(dim), LANES),
        )

    def load(self, slot: int, problem: Problem) -> float:
        objective, dim, tables = (problem.function - 1) // 6, problem.dim, self._tables
        made = _make_instance(problem.function, problem.instance, dim)
        count = len(made.gaps)
        tables.headers[slot] = objective, dim, count, made.bias, _FACTORS[objective]
        tables.vectors[slot, :, :dim] = made.x_opt, made.centre, made.weights
        tables.matrices[slot, :dim, :dim] = made.matrix
        tables.normals[slot, :count, :dim], tables.gaps[slot, :count] = made.normals, made.gaps
        return _optimum(tables, slot)

    def calls(self, points: Floats, counts: Ints, values: Floats, unit_box: bool) -> Calls:
        yield _evaluate, self._tables, points, counts, values, HALF_WIDTH if unit_box else 1.0

    def constraining(self, points: Floats, counts: Ints, outputs: Floats, unit_box: bool) -> Calls:
        yield _constrain, self._tables, points, counts, outputs, HALF_WIDTH if unit_box else 1.0


@dataclass(frozen=True)  # so that copies are equal
class ConstrainedBBOB(BBOB):
    name = "bbob-constrained"
    functions = range(1, 55)
    evaluator = ConstrainedEvaluator
    max_dim = MAX_CONSTRAINED_SUITE_DIM

    def traits(self, function: int, dim: int) -> Traits:
        return Traits(constraints=_constraint_count(function, dim), cost=2)


@helper
def _to_v(tables: _ConstrainedTables, slot: int, tiles: Floats) -> None:
    """From x in the first tile to v in the second."""
    objective, dim = tables.headers[slot].objective, tables.headers[slot].dim
    shift(tiles[0], tables.vectors[slot, 0], tiles[1], dim)
    if objective in (_ELLIPSOID, _TURNED_ELLIPSOID, _DISCUS) or objective >= _RASTRIGIN:
        formulas.oscillate(tiles[1], tiles[2], dim)
    if objective == _CIGAR or objective >= _RASTRIGIN:
        formulas.skew(tiles[1], tiles[2], 0.2, dim)


@helper
def _value(tables: _ConstrainedTables, slot: int, tiles: Floats) -> Lanes:
    header, centre, weights = tables.headers[slot], tables.vectors[slot, 1], tables.vectors[slot, 2]
    dim, z = header.dim, tiles[2]
    _to_v(tables, slot, tiles)
    rotate(tables.matrices[slot], tiles[1], z, dim)
    shift(z, centre, z, dim)
    if header.objective == _SLOPE:  # which COCO does not shift
        base = formulas.linear_slope(tiles[0], centre, weights, dim)
    elif header.objective == _POWERS:
        base = formulas.different_powers(z, dim)
    elif header.objective >= _RASTRIGIN:
        base = formulas.rastrigin(z, dim)
    else:
        base = formulas.weighted_squares(z, weights, dim)
    return header.factor * (base + header.bias)


@kernel
def _optimum(tables: _ConstrainedTables, slot: int) -> float:
    tiles = tables.tiles[slot]
    for i in range(tables.headers[slot].dim):
        tiles[0, i, 0] = tables.vectors[slot, 0, i]
    return lane(_value(tables, slot, tiles), 0)


@kernel
def _evaluate(
    tables: _ConstrainedTables,
    points: Floats,
    counts: Ints,
    values: Floats,
    scale: float,
    slots: Ints,
) -> None:
    tiles = tables.tiles[slots[0]]  # no other thread holds this slot
    for slot in slots:
        for first in range(0, counts[slot], LANES):
            poison = fill_tile(tiles[0], points[slot], first, scale, tables.headers[slot].dim)
            store(values[slot], first, _value(tables, slot, tiles) + poison)


@kernel
def _constrain(
    tables: _ConstrainedTables,
    points: Floats,
    counts: Ints,
    outputs: Floats,
    scale: float,
    slots: Ints,
) -> None:
    tiles = tables.tiles[slots[0]]
    for slot in slots:
        header, normals, gaps = tables.headers[slot], tables.normals[slot], tables.gaps[slot]
        for first in range(0, counts[slot], LANES):
            poison = fill_tile(tiles[0], points[slot], first, scale, header.dim)
            _to_v(tables, slot, tiles)
            for row in range(0, header.count, 2):  # two sums hide each other's latency
                one, two = poison, poison
                for i in range(header.dim):
                    one += normals[row, i] * get(tiles[1], i)
                    two += normals[row + 1, i] * get(tiles[1], i)
                for k in range(LANES):
                    outputs[slot, first + k, row] = lane(one, k) - gaps[row]
                for k in range(LANES * (row + 1 < header.count)):
                    outputs[slot, first + k, row + 1] = lane(two, k) - gaps[row + 1]
