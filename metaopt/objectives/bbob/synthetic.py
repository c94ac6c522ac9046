"""A generator of training problems, with the shapes and the faults that users' functions have.

An instance combines random BBOB functions, its *parts*, each on at most 40 coordinates. With c the
optimum, u = warp(x) − warp(c), and constraints gⱼ = aⱼ·u + qⱼ‖u‖² − gapⱼ,

    f = f_opt + combination of the parts at u − Σ λⱼgⱼ.

The parts are never negative, and λⱼ is positive only where gapⱼ is 0. So no feasible point is
below f_opt. Without constraints, a coordinate whose optimum lies on a wall gets such a slope.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from metaopt.inputs.errors import check_range
from metaopt.inputs.limits import MAX_INSTANCE
from metaopt.kernels.arrays import (
    LANES,
    Flags,
    Floats,
    Ints,
    Record,
    Records,
    aligned_zeros,
    padded,
    record_type,
)
from metaopt.kernels.chain import Calls
from metaopt.kernels.compile import helper, inline, kernel
from metaopt.kernels.lanes import Lanes, floor, lane, rint, splat, store, where
from metaopt.kernels.maths import exp, log, maximum, minimum
from metaopt.kernels.streams import normal
from metaopt.objectives.bbob.mixtures import DECADES, PartSlots
from metaopt.objectives.bbob.suite import BBOB, HALF_WIDTH, BBOBTables, error_of_tile
from metaopt.objectives.problem import KernelEvaluator, Problem, Suite, Traits
from metaopt.objectives.tiles import fill_tile, get, put, rotate, sum_of_squares

(
    PLAIN, HYBRID, COMPOSED, BADLY_SCALED, GOOD_START, ROUNDED, FLOAT32, UNDEFINED, NOISY, INTEGER,
    CONSTRAINED, DESIGN,
) = _FUNCTIONS = range(1, 13)  # fmt: skip
_MAX_DIM, _PART_DIM, _MOST_PARTS, _MOST_CONSTRAINTS = 200, 40, 6, 12
_ANY = tuple(function for function in BBOB.functions if function != 5)  # f5 has no bottom
_SMOOTH = (1, 2, 6, 8, 9, 10, 11, 12, 14, 21, 22)
_LEVELS = (12, 100, 3, 1000, 6, 2)  # of the integer coordinates, in turn

_PART = record_type(
    place=np.int64,
    size=np.int64,
    axes=(np.int64, _PART_DIM),
    zoom=np.float64,
    weight=np.float64,
    bias=np.float64,
    reach=np.float64,
)
_HEADER = record_type(
    function=np.int64,
    dim=np.int64,
    parts=np.int64,
    constraints=np.int64,
    is_rotated=np.bool_,
    f_opt=np.float64,
    sharpness=np.float64,  # of the borders between a composition's parts
    step=np.float64,  # of the rounding
    added_noise=np.float64,
    relative_noise=np.float64,
)
_CENTRE, _STRETCH, _KNEE, _LEVEL_COUNT, _SLOPE = range(5)
_BEND, _GAP, _MULTIPLIER, _UNIT = range(4)


class _Instances(NamedTuple):
    headers: Records
    parts: Records
    axes: Floats  # indexed by _CENTRE to _SLOPE
    shifts: Floats  # of each part's optimum from the first one's
    rotations: Floats
    normals: Floats
    terms: Floats  # of each constraint, indexed by _BEND to _UNIT
    tiles: Floats  # working space


def _levels(function: int, dim: int) -> Ints:
    """Of each coordinate; 0 for a real one."""
    integers = {INTEGER: dim - dim // 3, DESIGN: dim // 3}.get(function, 0)
    return np.resize(_LEVELS, dim) * (np.arange(dim) < integers)


def _constraint_count(function: int, dim: int) -> int:
    return min(dim + 2, _MOST_CONSTRAINTS) * (function in (CONSTRAINED, DESIGN))


class SyntheticEvaluator(KernelEvaluator):
    def __init__(self, slots: int, max_dim: int) -> None:
        part_dim = max(2, min(max_dim, _PART_DIM))
        self._pool = PartSlots(3 * slots, part_dim)
        self._instances = _Instances(
            headers=np.zeros(slots, _HEADER),
            parts=np.zeros((slots, _MOST_PARTS), _PART),
            axes=np.zeros((slots, 5, max_dim)),
            shifts=np.zeros((slots, _MOST_PARTS, max_dim)),
            rotations=np.zeros((slots, padded(part_dim), part_dim)),
            normals=np.zeros((slots, _MOST_CONSTRAINTS, max_dim)),
            terms=np.zeros((slots, 4, _MOST_CONSTRAINTS)),
            tiles=aligned_zeros(slots, 5, padded(max_dim), LANES),
        )

    def load(self, slot: int, problem: Problem) -> float:
        function, dim, header = problem.function, problem.dim, self._instances.headers[slot]
        for place in self._instances.parts["place"][slot, : header["parts"]].tolist():
            self._pool.remove(place)
        rng = np.random.default_rng([function, problem.instance, dim])
        header["function"], header["dim"] = function, dim
        header["f_opt"] = rng.integers(-500, 500) * (rng.random() < 0.7)
        header["sharpness"], header["step"] = rng.uniform(1, 3), 2.0 ** -rng.integers(0, 20)
        header["added_noise"] = 10 ** rng.uniform(-5, 0.5) * (rng.random() < 0.7)
        has_both = header["added_noise"] == 0 or rng.random() < 0.3
        header["relative_noise"] = 10 ** rng.uniform(-3, -0.3) * has_both
        self._draw_axes(slot, function, dim, rng)
        self._draw_parts(slot, function, dim, rng)
        self._draw_constraints(slot, function, dim, rng)
        return float(header["f_opt"])

    def _draw_axes(self, slot: int, function: int, dim: int, rng: np.random.Generator) -> None:
        levels, centre = _levels(function, dim), rng.uniform(-4.5, 4.5, dim)
        stretch, knee, slope = np.ones(dim), np.zeros(dim), np.zeros(dim)
        if function == GOOD_START:  # a portfolio evaluates the middle, as it would a user's x0
            centre *= 10 ** rng.uniform(-3, -0.7)
        if function == BADLY_SCALED:  # like rates, whose logarithm counts, in far too wide a box
            is_rate, depth = rng.random(dim) < rng.random(), 10 * 10 ** rng.uniform(-4, -0.3, dim)
            centre = np.where(is_rate, depth - HALF_WIDTH, centre)
            knee = is_rate * depth * 10 ** rng.uniform(-2, 1, dim)
            stretch = np.where(is_rate, 1.0, 10 ** (rng.uniform(0, 2.5) * rng.random(dim)))
        if function in (PLAIN, BADLY_SCALED) and rng.random() < 0.3:
            on_wall = (rng.random(dim) < 0.4) & (knee == 0)
            centre = np.where(on_wall, np.copysign(HALF_WIDTH, centre), centre)
            slope = on_wall * -np.sign(centre) * 10 ** rng.uniform(-1, 1, dim)
        cell = 2 * HALF_WIDTH / np.maximum(levels, 1)
        on_level = (np.floor((centre + HALF_WIDTH) / cell) + 0.5) * cell - HALF_WIDTH
        centre = np.where(levels > 0, on_level, centre)
        self._instances.axes[slot, :, :dim] = centre, stretch, knee, levels, slope

    def _draw_parts(self, slot: int, function: int, dim: int, rng: np.random.Generator) -> None:
        made, count = self._instances, -(-dim // _PART_DIM)
        if function in (HYBRID, COMPOSED) or (function != PLAIN and rng.random() < 0.25):
            count = max(count, int(rng.integers(2, _MOST_PARTS + 1)))
        count = count if function == COMPOSED else min(count, dim)
        is_tame = function in (BADLY_SCALED, CONSTRAINED, DESIGN) and rng.random() < 0.8
        kinds = rng.choice(_SMOOTH if is_tame else _ANY, count)
        blocks = np.array_split(rng.permutation(dim), count)
        made.headers["parts"][slot] = count
        is_rotated = count > 1 and dim <= _PART_DIM and rng.random() < 0.6
        made.headers["is_rotated"][slot] = is_rotated = is_rotated and function != COMPOSED
        if is_rotated:
            made.rotations[slot, :dim, :dim] = np.linalg.qr(rng.normal(size=(dim, dim)))[0]
        for k, (part, axes) in enumerate(zip(made.parts[slot], blocks, strict=False)):
            kind, made.shifts[slot, k] = int(kinds[0 if function == PLAIN else k]), 0.0
            excess = DECADES[kind - 1] - 10  # how much higher than most it rises
            if function == COMPOSED:
                axes, excess = rng.permutation(dim)[:_PART_DIM], 2 * excess
                elsewhere = rng.uniform(-4.5, 4.5, dim) - made.axes[slot, _CENTRE, :dim]
                made.shifts[slot, k, :dim] = elsewhere * (k > 0)
            instance = int(rng.integers(10_000, MAX_INSTANCE))  # never one that is for testing
            part["place"] = self._pool.add(Problem(BBOB(), kind, instance, max(2, len(axes))))
            part["size"], part["axes"][: len(axes)] = len(axes), axes
            part["zoom"] = 10 ** rng.uniform(-0.7, 0.5)
            part["weight"] = 10 ** (rng.uniform(-1, 1) - excess / 2)
            part["bias"], part["reach"] = k * rng.uniform(10, 100), 10 ** rng.uniform(-0.4, 0.4)

    def _draw_constraints(
        self, slot: int, function: int, dim: int, rng: np.random.Generator
    ) -> None:
        """All leave one direction open. The first also bounds where UNDEFINED is defined."""
        count = self._instances.headers["constraints"][slot] = _constraint_count(function, dim)
        count, inwards = max(count, 1), rng.normal(size=dim)
        normals = rng.normal(size=(count, dim)) / math.sqrt(dim)
        normals *= -np.sign(normals @ inwards)[:, None]
        is_active = np.arange(count) < rng.integers(1, min(count, dim) + 1)
        is_active &= function != UNDEFINED
        self._instances.normals[slot, :count, :dim] = normals
        self._instances.terms[slot, :, :count] = (
            rng.normal(size=count) * (rng.random() < 0.7) * 0.2 / dim,
            ~is_active * 10 ** rng.uniform(-1.5, 0.7, count),
            is_active * 10 ** rng.uniform(-0.5, 1.5, count),
            10 ** rng.uniform(-1, 2, count),
        )

    def calls(self, points: Floats, counts: Ints, values: Floats, unit_box: bool) -> Calls:
        parts = self._pool.evaluator.tables
        yield _evaluate, self._instances, parts, points, counts, values, unit_box

    def observing(
        self,
        points: Floats,
        counts: Ints,
        truths: Floats,
        values: Floats,
        streams: Records,
        unit_box: bool,
    ) -> Calls:
        yield _add_noise, self._instances.headers, streams, counts, truths, values

    def constraining(self, points: Floats, counts: Ints, outputs: Floats, unit_box: bool) -> Calls:
        yield _constrain, self._instances, points, counts, outputs, unit_box


@dataclass(frozen=True)  # so that copies are equal
class Synthetic(Suite):
    name = "synthetic"
    functions = _FUNCTIONS
    evaluator = SyntheticEvaluator

    def check(self, function: int, instance: int, dim: int) -> None:
        check_range("a synthetic function", function, 1, len(_FUNCTIONS))
        check_range("a synthetic instance", instance, 1, MAX_INSTANCE)
        check_range("a synthetic dimension", dim, 1, _MAX_DIM)

    def bounds(self, function: int) -> Floats:
        return np.array([-HALF_WIDTH, HALF_WIDTH])

    def bounds_in(self, function: int, dim: int) -> Floats:
        levels = _levels(function, dim)[:, None]
        return np.where(levels > 0, (levels - 1) * [0.0, 1.0], self.bounds(function))

    def integrality(self, function: int, dim: int) -> Flags:
        return _levels(function, dim) > 0

    def traits(self, function: int, dim: int) -> Traits:
        has_integers = bool(self.integrality(function, dim).any())
        return Traits(_constraint_count(function, dim), has_integers, function == NOISY)


@helper
def _offsets(made: _Instances, slot: int, points: Floats, first: int, unit_box: bool) -> Lanes:
    """Put u into the slot's first tile. Returns what `fill_tile` does."""
    u, axes, dim = made.tiles[slot, 0], made.axes[slot], made.headers[slot].dim
    poison = fill_tile(u, points, first, HALF_WIDTH if unit_box else 1.0, dim)
    for i in range(dim):
        x, centre, knee, levels = get(u, i), axes[_CENTRE, i], axes[_KNEE, i], axes[_LEVEL_COUNT, i]
        if levels:
            cell = 2 * HALF_WIDTH / levels
            level = floor((x + HALF_WIDTH) / cell if unit_box else x + 0.5)
            x = (minimum(maximum(level, 0.0), levels - 1) + 0.5) * cell - HALF_WIDTH
        if knee:
            ratio = (maximum(x + HALF_WIDTH, 0.0) + knee) / (centre + HALF_WIDTH + knee)
            put(u, i, log(ratio))
        else:
            put(u, i, axes[_STRETCH, i] * (x - centre))
    return poison


@helper
def _constraint(made: _Instances, slot: int, j: int, square: Lanes) -> Lanes:
    total = made.terms[slot, _BEND, j] * square - made.terms[slot, _GAP, j]
    for i in range(made.headers[slot].dim):
        total += made.normals[slot, j, i] * get(made.tiles[slot, 0], i)
    return total


@inline
def _combination(made: _Instances, tables: BBOBTables, slot: int, u: Floats, count: int) -> Lanes:
    """The parts' sum or, in a composition, their mean weighted by nearness (Shepard, 1968)."""
    header, tiles = made.headers[slot], made.tiles[slot]
    total = weights = splat(0.0)
    for k in range(header.parts):
        part, shifts = made.parts[slot, k], made.shifts[slot, k]
        put(tiles[2], 1, splat(tables.vectors[part.place, 0, 1]))  # BBOB has no 1-D functions
        for i in range(part.size):
            offset = get(u, part.axes[i]) - shifts[part.axes[i]]
            put(tiles[2], i, tables.vectors[part.place, 0, i] + part.zoom * offset)
        error = error_of_tile(tables, part.place, count, tiles[2], tiles[3], tiles[4])
        error = part.weight * maximum(error, 0.0)
        if header.function == COMPOSED:
            square = splat(1e-60)
            for i in range(header.dim):
                square += (get(u, i) - shifts[i]) * (get(u, i) - shifts[i])
            nearness = exp(-header.sharpness * log(square / part.reach))
            error, weights = nearness * (error + part.bias), weights + nearness
        total += error
    return total / weights if header.function == COMPOSED else total


@inline
def _error(made: _Instances, tables: BBOBTables, slot: int, header: Record, count: int) -> Lanes:
    u, dim = made.tiles[slot, 0], header.dim
    if header.is_rotated:
        rotate(made.rotations[slot], u, made.tiles[slot, 1], dim)
    error = _combination(made, tables, slot, made.tiles[slot, int(header.is_rotated)], count)
    square = sum_of_squares(u, 0, dim)
    for i in range(dim):
        error += made.axes[slot, _SLOPE, i] * get(u, i)
    for j in range(header.constraints):
        if made.terms[slot, _MULTIPLIER, j]:
            error -= made.terms[slot, _MULTIPLIER, j] * _constraint(made, slot, j, square)
    if header.function == UNDEFINED:
        return where(_constraint(made, slot, 0, square) > 0.0, math.nan, error)
    return rint(error / header.step) * header.step if header.function == ROUNDED else error


@kernel
def _evaluate(
    made: _Instances,
    tables: BBOBTables,
    points: Floats,
    counts: Ints,
    values: Floats,
    unit_box: bool,
    slots: Ints,
) -> None:
    for slot in slots:
        header = made.headers[slot]
        for first in range(0, counts[slot], LANES):
            poison = _offsets(made, slot, points[slot], first, unit_box)
            error = _error(made, tables, slot, header, counts[slot] - first)
            store(values[slot], first, header.f_opt + error + poison)
        for k in range(counts[slot] if header.function == FLOAT32 else 0):
            values[slot, k] = np.float32(values[slot, k])


@kernel
def _constrain(
    made: _Instances, points: Floats, counts: Ints, outputs: Floats, unit_box: bool, slots: Ints
) -> None:
    for slot in slots:
        header = made.headers[slot]
        for first in range(0, counts[slot] if header.constraints else 0, LANES):
            _offsets(made, slot, points[slot], first, unit_box)
            square = sum_of_squares(made.tiles[slot, 0], 0, header.dim)
            for j in range(header.constraints):
                g = made.terms[slot, _UNIT, j] * _constraint(made, slot, j, square)
                for k in range(min(LANES, counts[slot] - first)):
                    outputs[slot, first + k, j] = lane(g, k)


@kernel
def _add_noise(
    headers: Records, streams: Records, counts: Ints, truths: Floats, values: Floats, slots: Ints
) -> None:
    for slot in slots:
        header, stream = headers[slot], streams[slot]
        for k in range(counts[slot]):
            value = truths[slot, k]
            if header.function == NOISY:
                error = (value - header.f_opt) * math.exp(header.relative_noise * normal(stream))
                value = header.f_opt + error + header.added_noise * normal(stream)
            values[slot, k] = value
