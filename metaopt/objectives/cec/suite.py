"""A suite of CEC functions, and the evaluator that writes its problems into the kernel's tables."""

import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from metaopt.inputs.errors import check_range
from metaopt.inputs.limits import MAX_INSTANCE, MAX_SUITE_DIM
from metaopt.kernels.arrays import Floats, Ints, Records
from metaopt.kernels.compile import DirectCalls
from metaopt.objectives.cec import kernel
from metaopt.objectives.cec.definitions import (
    BASICS,
    LUNACEK,
    MAX_PARTS,
    Definition,
    coordinate_scales,
)
from metaopt.objectives.cec.instances import SOURCES, Instance, generate_instance, read_instance
from metaopt.objectives.problem import Evaluator, Problem, Suite

SWITCHES = ("bias", "shift", "rotation")  # in the order of the official three-digit labels
_HALF_WIDTH = 100.0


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
    return _Layout(np.array(records, kernel.PART), per_frame, np.array(sources, np.int64))


class CECEvaluator(Evaluator):
    def __init__(self, slots: int, max_dim: int) -> None:
        self._tables = kernel.new_tables(slots, MAX_PARTS, max_dim)
        self._call = DirectCalls()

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
            if BASICS[part.basic].formula == LUNACEK:  # it mirrors where its shift is negative
                columns[frame, shifts[frame] < 0] *= -1
        return bias

    def evaluate(
        self, slots: Ints, points: Floats, counts: Ints, values: Floats, unit_box: bool
    ) -> None:
        scale = _HALF_WIDTH if unit_box else 1.0
        self._call(kernel.evaluate, self._tables, slots, points, counts, values, scale)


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
    _official: dict[tuple[int, int], Instance] = field(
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

    def instance(self, function: int, number: int, dim: int) -> Instance:
        """An instance's shifts, matrices and permutation, with the switches applied."""
        definition, key = self.definitions[function - 1], (function, dim)
        if number == 0 and key not in self._official:
            self._official[key] = read_instance(self.family, function, dim, definition, self.data)
        shifts, matrices, order = (
            self._official[key]
            if number == 0
            else generate_instance(self.family, function, number, dim, definition)
        )
        return Instance(
            shifts if self.shift else np.zeros_like(shifts),
            matrices if self.rotation else np.broadcast_to(np.eye(dim), matrices.shape),
            order,
        )
