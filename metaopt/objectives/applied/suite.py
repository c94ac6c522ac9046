"""The applied suite: each problem's box and proven optimum, and the batched evaluator."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from metaopt.inputs.errors import InputError, check_range
from metaopt.kernels.arrays import LANES, Floats, Ints, Records, aligned_zeros, record_type
from metaopt.kernels.compile import inline, kernel
from metaopt.kernels.lanes import Lanes, store
from metaopt.kernels.maths import maximum, minimum
from metaopt.objectives.applied import designs, physics
from metaopt.objectives.problem import Evaluator, Problem, Suite
from metaopt.objectives.tiles import fill_tile, get, put


class _Definition(NamedTuple):
    title: str
    box: list[tuple[float, float]]
    optimum: float = math.nan  # given only where it is proven


_CLUSTER_BOX = [(0, 4), (0, 4), (0, math.pi)] + [
    (-4 - atom / 4, 4 + atom / 4) for atom in range(physics.ATOMS - 1) for _ in range(3)
]
_REDUCER_BOX = [(2.6, 3.6), (0.7, 0.8), (17, 28), (7.3, 8.3), (7.3, 8.3), (2.9, 3.9), (5, 5.5)]
_DEFINITIONS = {
    1: _Definition("FM sound", [(-6.4, 6.35)] * 6, 0.0),
    2: _Definition("Lennard-Jones cluster", _CLUSTER_BOX),
    3: _Definition("radar code", [(0, 2 * math.pi)] * physics.PHASES, 0.5),
    4: _Definition("speed reducer", _REDUCER_BOX),
    5: _Definition("spring", [(0.05, 2), (0.25, 1.3), (2, 15)]),
    # Proven by Yang, Huyck, Karamanoglu and Khan, arXiv:1403.7793.
    6: _Definition("pressure vessel", [(0.51, 99.49)] * 2 + [(10, 200)] * 2, 6059.714335048436),
    7: _Definition("welded beam", [(0.125, 2), (0.1, 10), (0.1, 10), (0.1, 2)]),
    8: _Definition("gear train", [(12, 60)] * 4, (1 / 6.931 - 16 * 19 / (43 * 49)) ** 2),
}
_MAX_DIM = max(len(definition.box) for definition in _DEFINITIONS.values())
_HEADER = record_type(function=np.int64, dim=np.int64)


@inline
def _value(function: int, tiles: Floats) -> Lanes:
    x = tiles[0]
    if function == 1:
        return physics.fm_sound(x)
    if function == 2:
        return physics.lennard_jones(x)
    if function == 3:
        return physics.radar_code(x, tiles[1], tiles[2])
    if function == 4:
        return designs.speed_reducer(x)
    if function == 5:
        return designs.spring(x)
    if function == 6:
        return designs.pressure_vessel(x)
    if function == 7:
        return designs.welded_beam(x)
    return designs.gear_train(x)


@kernel
def _evaluate(
    headers: Records,
    boxes: Floats,
    tiles: Floats,
    slots: Ints,
    points: Floats,
    counts: Ints,
    values: Floats,
    unit_box: bool,
) -> None:
    for slot in slots:
        header, x = headers[slot], tiles[slot, 0]
        for first in range(0, counts[slot], LANES):
            poison = fill_tile(x, points[slot], first, 1.0, header.dim)
            for i in range(header.dim if unit_box else 0):
                lower, upper = boxes[slot, i, 0], boxes[slot, i, 1]
                stretched = 0.5 * (lower + upper) + 0.5 * (upper - lower) * get(x, i)
                put(x, i, minimum(maximum(stretched, lower), upper))
            store(values[slot], first, _value(header.function, tiles[slot]) + poison)


class AppliedEvaluator(Evaluator):
    def __init__(self, slots: int, max_dim: int) -> None:
        self._headers = np.zeros(slots, _HEADER)
        self._boxes = np.zeros((slots, _MAX_DIM, 2))
        self._tiles = aligned_zeros(slots, 3, _MAX_DIM, LANES)

    def load(self, slot: int, problem: Problem) -> float:
        self._headers[slot] = problem.function, problem.dim
        self._boxes[slot, : problem.dim] = problem.bounds
        return _DEFINITIONS[problem.function].optimum

    def evaluate(
        self, slots: Ints, points: Floats, counts: Ints, values: Floats, unit_box: bool
    ) -> None:
        _evaluate(self._headers, self._boxes, self._tiles, slots, points, counts, values, unit_box)


@dataclass(frozen=True)  # so that copies are equal
class Applied(Suite):
    name = "applied"
    functions = tuple(_DEFINITIONS)
    evaluator = AppliedEvaluator
    has_instances = False

    def check(self, function: int, instance: int, dim: int) -> None:
        own_dim = len(self.bounds(function))
        name = f"applied function {function} ({_DEFINITIONS[function].title})"
        if instance != 1:
            raise InputError(f"{name} has only instance 1, not {instance}")
        if dim != own_dim:
            raise InputError(f"{name} has dimension {own_dim}, not {dim}")

    def bounds(self, function: int) -> Floats:
        check_range("an applied function", function, 1, len(_DEFINITIONS))
        return np.array(_DEFINITIONS[function].box, np.float64)
