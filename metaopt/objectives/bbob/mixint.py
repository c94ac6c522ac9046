"""COCO's bbob-mixint: BBOB with four fifths of the coordinates made integers.

They have 2, 4, 8 and 16 levels, which are spaced so that one of them meets the optimum. From 50-D
on, the functions are those of bbob-largescale.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from metaopt.inputs.errors import InputError
from metaopt.inputs.limits import MAX_LARGE_SUITE_DIM
from metaopt.kernels.arrays import Flags, Floats, Ints, Records, aligned_zeros, record_type
from metaopt.kernels.chain import Calls
from metaopt.kernels.compile import kernel
from metaopt.objectives.bbob.instances import make_instance
from metaopt.objectives.bbob.largescale import LargeScaleEvaluator, make_large_instance
from metaopt.objectives.bbob.suite import BBOB, HALF_WIDTH, BBOBEvaluator
from metaopt.objectives.problem import KernelEvaluator, Problem, Traits

_LEVELS = (2, 4, 8, 16)
_LARGE = 50
# The value of each function is multiplied by 10 to this power.
_POWERS = (0, -3, -1, -1, 0, -2, 0, -2, -2, -3, -2, -4, -1, 0, -1, 0, 1, 0, 1, -1, 0, 0, 1, -1)
_HEADER = record_type(dim=np.int64, factor=np.float64)


class _Grids(NamedTuple):
    headers: Records
    axes: Floats  # for each integer: its levels, their spacing, and where level 0 lies
    counts: Ints  # for the evaluator of small dimensions, and for that of large ones


class MixedIntegerEvaluator(KernelEvaluator):
    def __init__(self, slots: int, max_dim: int) -> None:
        self._grids = _Grids(
            np.zeros(slots, _HEADER), np.zeros((slots, 3, max_dim)), np.zeros((2, slots), np.int64)
        )
        self._inner: list[KernelEvaluator] = [BBOBEvaluator(slots, min(max_dim, _LARGE))]
        if max_dim >= _LARGE:
            self._inner.append(LargeScaleEvaluator(slots, max_dim))
        self._counts = [*self._grids.counts]
        self._moved = aligned_zeros(slots, 0, 0)  # the points as the inner functions get them

    def load(self, slot: int, problem: Problem) -> float:
        numbers, dim = (problem.function, problem.instance, problem.dim), problem.dim
        instance = make_large_instance(*numbers)[0] if dim >= _LARGE else make_instance(*numbers)
        levels = np.repeat(_LEVELS, dim // 5)
        optimum, spacing = instance.x_opt[: len(levels)], 8 / (levels + 1)
        if problem.function == 20:  # COCO places the levels by a constant with another last digit
            optimum = np.copysign(4.2096874633 / 2, optimum)
        best_level = np.clip(np.floor((optimum + 4) / spacing - 0.5 + 1e-7), 0, levels - 1)
        self._grids.axes[slot, :, : len(levels)] = levels, spacing, optimum - best_level * spacing
        self._grids.headers[slot] = dim, (factor := 10.0 ** _POWERS[problem.function - 1])
        return factor * self._inner[dim >= _LARGE].load(slot, problem)

    def calls(self, points: Floats, counts: Ints, values: Floats, unit_box: bool) -> Calls:
        if (moved := self._moved).shape != points.shape:
            moved = self._moved = aligned_zeros(*points.shape)
        yield _move, self._grids, points, counts, moved, unit_box
        for inner, its_counts in zip(self._inner, self._counts, strict=False):
            yield from inner.calls(moved, its_counts, values, False)
        yield _scale, self._grids.headers, counts, values


@dataclass(frozen=True)  # so that copies are equal
class MixedIntegerBBOB(BBOB):
    name = "bbob-mixint"
    evaluator = MixedIntegerEvaluator
    max_dim = MAX_LARGE_SUITE_DIM

    def check(self, function: int, instance: int, dim: int) -> None:
        super().check(function, instance, dim)
        if dim % 5:
            raise InputError(f"a {self.name} dimension must be a multiple of 5, not {dim}")

    def bounds_in(self, function: int, dim: int) -> Floats:
        fifths = [*((0.0, levels - 1.0) for levels in _LEVELS), (-HALF_WIDTH, HALF_WIDTH)]
        return np.repeat(fifths, dim // 5, axis=0)

    def integrality(self, function: int, dim: int) -> Flags:
        return np.arange(dim) < dim - dim // 5

    def traits(self, function: int, dim: int) -> Traits:
        return Traits(has_integers=True)


@kernel
def _move(
    grids: _Grids, points: Floats, counts: Ints, moved: Floats, unit_box: bool, slots: Ints
) -> None:
    for slot in slots:
        dim, axes = grids.headers[slot].dim, grids.axes[slot]
        grids.counts[0, slot] = counts[slot] if dim < _LARGE else 0
        grids.counts[1, slot] = counts[slot] - grids.counts[0, slot]
        for k in range(counts[slot]):
            x, out = points[slot, k], moved[slot, k]
            for i in range(dim - dim // 5):
                level = np.floor(0.5 * (x[i] + 1.0) * axes[0, i] if unit_box else x[i] + 0.5)
                level = level if math.isnan(level) else min(max(level, 0.0), axes[0, i] - 1.0)
                out[i] = axes[2, i] + level * axes[1, i]
            for i in range(dim - dim // 5, dim):
                out[i] = HALF_WIDTH * x[i] if unit_box else x[i]


@kernel
def _scale(headers: Records, counts: Ints, values: Floats, slots: Ints) -> None:
    for slot in slots:
        for k in range(counts[slot]):
            values[slot, k] *= headers[slot].factor
