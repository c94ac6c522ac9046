"""BBOB functions under penalised constraints, which is how users often pose their problems.

An instance adds linear constraints that are all active at the optimum. Each costs little on its
feasible side, as the objective's slope would, and much on the other. So the optimum stays, at the
bottom of a sharp and lopsided valley.
"""

from typing import NamedTuple

import numpy as np

from metaopt.kernels.arrays import LANES, Floats, Ints, aligned_zeros, padded
from metaopt.kernels.chain import Calls
from metaopt.kernels.compile import kernel
from metaopt.kernels.lanes import load, splat, store, where
from metaopt.objectives.bbob.instances import make_instance
from metaopt.objectives.bbob.suite import BBOB, HALF_WIDTH, BBOBEvaluator
from metaopt.objectives.problem import Problem
from metaopt.objectives.tiles import fill_tile, get

_MOST_CONSTRAINTS = 8


class _Constraints(NamedTuple):
    sizes: Ints  # the dimension and the number of constraints
    normals: Floats
    terms: Floats  # each one's offset, feasible slope and infeasible slope
    tiles: Floats  # working space


class KinkedEvaluator(BBOBEvaluator):
    def __init__(self, slots: int, max_dim: int) -> None:
        super().__init__(slots, max_dim)
        self._constraints = _Constraints(
            sizes=np.zeros((slots, 2), np.int64),
            normals=np.zeros((slots, _MOST_CONSTRAINTS, max_dim)),
            terms=np.zeros((slots, 3, _MOST_CONSTRAINTS)),
            tiles=aligned_zeros(slots, padded(max_dim), LANES),
        )

    def load(self, slot: int, problem: Problem) -> float:
        dim, loaded = problem.dim, self._constraints
        rng = np.random.default_rng([problem.function, problem.instance, dim])
        count = int(rng.integers(1, min(dim, _MOST_CONSTRAINTS) + 1))
        normals = rng.normal(size=(count, dim)) / np.sqrt(dim)
        x_opt = make_instance(problem.function, problem.instance, dim).x_opt
        slopes = 10 ** rng.uniform(-0.5, 1.5, count)
        loaded.sizes[slot] = dim, count
        loaded.normals[slot, :count, :dim] = normals
        loaded.terms[slot, :, :count] = -normals @ x_opt, slopes, slopes * 10 ** rng.uniform(0, 4)
        return super().load(slot, problem)

    def calls(self, points: Floats, counts: Ints, values: Floats, unit_box: bool) -> Calls:
        yield from super().calls(points, counts, values, unit_box)
        scale = HALF_WIDTH if unit_box else 1.0
        yield _add_penalties, self._constraints, points, counts, values, scale


class KinkedBBOB(BBOB):
    name = "kinked-bbob"
    evaluator = KinkedEvaluator


@kernel
def _add_penalties(
    loaded: _Constraints, points: Floats, counts: Ints, values: Floats, scale: float, slots: Ints
) -> None:
    tile = loaded.tiles[slots[0]]
    for slot in slots:
        dim, terms = loaded.sizes[slot, 0], loaded.terms[slot]
        for first in range(0, counts[slot], LANES):
            fill_tile(tile, points[slot], first, scale, dim)
            total = load(values[slot], first)
            for k in range(loaded.sizes[slot, 1]):
                excess = splat(terms[0, k])
                for i in range(dim):
                    excess += loaded.normals[slot, k, i] * get(tile, i)
                total += excess * where(excess > 0.0, terms[2, k], -terms[1, k])
            store(values[slot], first, total)
