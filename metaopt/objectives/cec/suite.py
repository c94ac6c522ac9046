"""A suite of CEC functions, and one kernel for its simple functions, hybrids and compositions.

A function is a list of parts. A frame is a shift and a matrix: a composition has one for each part,
and the parts of a hybrid share one. See `formulas` for the meaning of `stride`.
"""

import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from metaopt.inputs.errors import check_range
from metaopt.inputs.limits import MAX_INSTANCE, MAX_SUITE_DIM
from metaopt.kernels.arrays import LANES, Floats, Ints, Records, aligned_zeros, padded, record_type
from metaopt.kernels.chain import Calls
from metaopt.kernels.compile import inline, kernel
from metaopt.kernels.lanes import Lanes, fma, load, splat, sqrt, store, where
from metaopt.kernels.maths import exp
from metaopt.objectives.cec import definitions, formulas
from metaopt.objectives.cec.definitions import BASICS, MAX_PARTS, Definition, coordinate_scales
from metaopt.objectives.cec.instances import SOURCES, CECInstance, generate_instance, read_instance
from metaopt.objectives.problem import KernelEvaluator, Problem, Suite
from metaopt.objectives.tiles import fill_tile, get, put

SWITCHES = ("bias", "shift", "rotation")  # in the order of the official three-digit labels
_HALF_WIDTH = 100.0

_HEADER = record_type(dim=np.int64, parts=np.int64, frames=np.int64, bias=np.float64)
_PART = record_type(
    formula=np.int64,
    first=np.int64,  # the coordinate at which its block starts
    length=np.int64,
    has_matrix=np.bool_,
    factor=np.float64,
    offset=np.float64,
    decay=np.float64,  # 1/(2Dσ²)
)


class _CECTables(NamedTuple):
    """The problem in each slot."""

    headers: Records
    parts: Records
    vectors: Floats  # per frame: the shift, and the scales that stand in for an absent matrix
    columns: Floats  # per frame: the transposed matrix, with scales and permutation folded in
    tiles: Floats  # working space: x and x − o
    strips: Floats  # strided working space: z, terms, and each part's value, distance and weight


class CECEvaluator(KernelEvaluator):
    def __init__(self, slots: int, max_dim: int) -> None:
        rows = max_dim + 4  # `_rotate` works on five at a time
        self._tables = _CECTables(
            headers=np.zeros(slots, _HEADER),
            parts=np.zeros((slots, MAX_PARTS), _PART),
            vectors=np.zeros((slots, MAX_PARTS, 2, max_dim)),
            columns=aligned_zeros(slots, MAX_PARTS, max_dim, padded(rows)),
            tiles=aligned_zeros(slots, 2, max_dim, LANES),
            strips=aligned_zeros(slots, 5, max(rows, MAX_PARTS) * LANES),
        )

    def load(self, slot: int, problem: Problem) -> float:
        suite, dim, tables = problem.suite, problem.dim, self._tables
        assert isinstance(suite, CECSuite)
        definition = suite.definitions[problem.function - 1]
        parts, scales, sources = _layout(definition, dim, suite.shift, suite.rotation)
        shifts, matrices, order = suite.instance(problem.function, problem.instance, dim)
        frames, bias = definition.frames, float(definition.bias) if suite.bias else 0.0
        tables.headers[slot] = (dim, len(parts), frames, bias)
        tables.parts[slot, : len(parts)] = parts
        tables.vectors[slot, :frames, 0, :dim] = shifts
        tables.vectors[slot, :frames, 1, :dim] = scales
        if definition.kind == "hybrid":
            matrices = matrices[:, order[sources]]
        columns = tables.columns[slot, :frames, :dim, :dim]
        np.multiply(matrices.transpose(0, 2, 1), scales[:, None], out=columns)
        for frame, part in enumerate(definition.parts):
            if (
                BASICS[part.basic].formula == definitions.LUNACEK
            ):  # it mirrors where its shift is negative
                columns[frame, shifts[frame] < 0] *= -1
        return bias

    def calls(self, points: Floats, counts: Ints, values: Floats, unit_box: bool) -> Calls:
        scale = _HALF_WIDTH if unit_box else 1.0
        yield _evaluate, self._tables, points, counts, values, scale


@dataclass(frozen=True)
class CECSuite(Suite):
    """Functions built from the basic ones, under one setting of the three switches."""

    family: str  # seeds the instances, so that they are the same under every setting
    definitions: tuple[Definition, ...] = field(repr=False, hash=False)
    fingerprint: str = ""  # tells apart users' suites of the same name
    bias: bool = True
    shift: bool = True
    rotation: bool = True
    data: Path | None = field(default=None, compare=False)
    # Filled by `check`. It travels with a pickled suite, so a worker needs no files.
    _official: dict[tuple[int, int], CECInstance] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    evaluator = CECEvaluator

    def __post_init__(self) -> None:
        digits = "".join(str(int(getattr(self, switch))) for switch in SWITCHES)
        words = (self.family, self.fingerprint, "" if digits == "111" else digits)
        object.__setattr__(self, "name", "-".join(filter(None, words)))
        object.__setattr__(self, "functions", range(1, len(self.definitions) + 1))

    def check(self, function: int, instance: int, dim: int) -> None:
        check_range(f"a {self.family} function", function, 1, len(self.definitions))
        lowest = 0 if self.family in SOURCES else 1
        check_range(f"a {self.family} instance", instance, lowest, MAX_INSTANCE)
        min_dim = self.definitions[function - 1].min_dim
        check_range(
            f"the dimension of {self.family} function {function}", dim, min_dim, MAX_SUITE_DIM
        )
        if instance == 0:
            self.instance(function, instance, dim)

    def bounds(self, function: int) -> Floats:
        return np.array([-_HALF_WIDTH, _HALF_WIDTH])

    def instance(self, function: int, number: int, dim: int) -> CECInstance:
        """An instance's shifts, matrices and permutation, with the switches applied."""
        definition, key = self.definitions[function - 1], (function, dim)
        if number == 0 and key not in self._official:
            self._official[key] = read_instance(self.family, function, dim, definition, self.data)
        shifts, matrices, order = (
            self._official[key]
            if number == 0
            else generate_instance(self.family, function, number, dim, definition)
        )
        return CECInstance(
            shifts if self.shift else np.zeros_like(shifts),
            matrices if self.rotation else np.broadcast_to(np.eye(dim), matrices.shape),
            order,
        )


class _Layout(NamedTuple):
    """What all instances of a function share."""

    parts: Records
    scales: Floats  # (frames, dim)
    sources: Ints  # which of a hybrid's permuted coordinates stands at each place


@functools.lru_cache(maxsize=1024)
def _layout(definition: Definition, dim: int, shift: bool, rotate: bool) -> _Layout:
    is_hybrid = definition.kind == "hybrid"
    records, scales, sources = [], [], list[int]()
    for part, length in zip(definition.parts, definition.lengths(dim), strict=True):
        first = len(sources)
        if is_hybrid:
            sources += range(length) if part.reads_first else range(first, first + length)
        has_matrix = is_hybrid or (rotate and part.rotated)  # a hybrid's holds its permutation
        offset = part.offset if shift else 0.0
        decay = 1 / (2 * dim * part.sigma**2)
        formula = BASICS[part.basic].formula
        records.append((formula, first, length, has_matrix, part.factor, offset, decay))
        scales.append(coordinate_scales(part.basic, length))
    per_frame = np.concatenate(scales).reshape(definition.frames, dim)
    return _Layout(np.array(records, _PART), per_frame, np.array(sources, np.int64))


@kernel
def _evaluate(
    tables: _CECTables, points: Floats, counts: Ints, out: Floats, scale: float, slots: Ints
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
    if formula == definitions.SCHWEFEL:
        return formulas.schwefel(z, terms, n, stride)
    if formula == definitions.ROSENBROCK:
        return formulas.rosenbrock(z, n, stride)
    if formula == definitions.GRIEWANK:
        return formulas.griewank(z, terms, n, stride)
    if formula == definitions.GRIEWANK_ROSENBROCK:
        return formulas.griewank_rosenbrock(z, terms, n, stride)
    if formula == definitions.HAPPY_CAT or formula == definitions.HGBAT:
        return formulas.cat_or_bat(z, n, stride, formula == definitions.HAPPY_CAT)
    if formula == definitions.KATSUURA:
        return formulas.katsuura(z, terms, n, stride)
    if formula == definitions.SCHAFFER_F6:
        return formulas.schaffer_f6(z, terms, n, stride)
    if formula == definitions.SCHAFFER_F7:
        return formulas.schaffer_f7(z, terms, n, stride)
    if formula == definitions.LEVY:
        return formulas.levy(z, terms, n, stride)

    squares = formulas.squares(z, n, stride)
    if formula == definitions.SQUARES:
        return squares
    if formula == definitions.ZAKHAROV:
        return squares + formulas.zakharov(z, n, stride)
    ripple = formulas.ripple(z, terms, n, stride)
    if formula == definitions.ACKLEY:
        return formulas.ackley(squares, ripple, n)
    if formula == definitions.LUNACEK:
        return formulas.funnels(y, origin, n) + 10.0 * ripple
    return squares + 10.0 * ripple


@inline
def _blend(values: Floats, distances: Floats, weights: Floats, count: int, stride: int) -> Lanes:
    """A composition's weighted mean. On entry, `weights` holds d/(2Dσ²) for each part."""
    for at in range(0, count * stride, LANES):
        distance = load(distances, at)
        root = exp(-0.5 * load(weights, at))  # its square underflows where the official code does
        store(weights, at, where(distance == 0.0, 1e99, root * root / sqrt(distance)))
    weight_sum = weighted = value_sum = splat(0.0)
    for part in range(count):
        weight, value = load(weights, part * stride), load(values, part * stride)
        weight_sum, weighted, value_sum = (
            weight_sum + weight,
            weighted + weight * value,
            value_sum + value,
        )
    return where(weight_sum == 0.0, value_sum * (1 / count), weighted / weight_sum)
