"""The applied suite: problems from physics and engineering, each with a fixed dimension and box.

Functions 1 to 3 are problems 1, 2 and 7 of CEC 2011 (Das and Suganthan). Functions 4 to 8 are
designs from the CEC 2020 real-world suite (Kumar, Wu, Ali, Mallipeddi, Suganthan and Das, A
Test-suite of Non-Convex Constrained Optimization Problems from the Real-World and Some Baseline
Results). All are computed as the organisers' code computes them.

Each constraint is written as a ratio that must not exceed 1, and the excesses are added to the
cost. Their factor is the first power of ten above ten times the best cost: large enough that
breaking a constraint never pays.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from metaopt.inputs.errors import InputError, check_range
from metaopt.kernels.arrays import LANES, Floats, Ints, Records, aligned_zeros, record_type
from metaopt.kernels.chain import Calls
from metaopt.kernels.compile import helper, inline, kernel
from metaopt.kernels.lanes import Lanes, floor, splat, sqrt, store
from metaopt.kernels.maths import cos, maximum, minimum, sin
from metaopt.objectives.problem import KernelEvaluator, Problem, Suite
from metaopt.objectives.tiles import fill_tile, get, put

_ATOMS = 10
_PHASES = 20

_TIMES = np.arange(101) * (2 * np.pi / 100)
_TARGET_SOUND = np.sin(5 * _TIMES - 1.5 * np.sin(4.8 * _TIMES + 2 * np.sin(4.9 * _TIMES)))


class _Definition(NamedTuple):
    title: str
    box: list[tuple[float, float]]
    optimum: float = math.nan  # given only where it is proven


_CLUSTER_BOX = [(0, 4), (0, 4), (0, math.pi)] + [
    (-4 - atom / 4, 4 + atom / 4) for atom in range(_ATOMS - 1) for _ in range(3)
]
_REDUCER_BOX = [(2.6, 3.6), (0.7, 0.8), (17, 28), (7.3, 8.3), (7.3, 8.3), (2.9, 3.9), (5, 5.5)]
_DEFINITIONS = {
    1: _Definition("FM sound", [(-6.4, 6.35)] * 6, 0.0),
    2: _Definition("Lennard-Jones cluster", _CLUSTER_BOX),
    3: _Definition("radar code", [(0, 2 * math.pi)] * _PHASES, 0.5),
    4: _Definition("speed reducer", _REDUCER_BOX),
    5: _Definition("spring", [(0.05, 2), (0.25, 1.3), (2, 15)]),
    # Proven by Yang, Huyck, Karamanoglu and Khan, arXiv:1403.7793.
    6: _Definition("pressure vessel", [(0.51, 99.49)] * 2 + [(10, 200)] * 2, 6059.714335048436),
    7: _Definition("welded beam", [(0.125, 2), (0.1, 10), (0.1, 10), (0.1, 2)]),
    8: _Definition("gear train", [(12, 60)] * 4, (1 / 6.931 - 16 * 19 / (43 * 49)) ** 2),
}
_MAX_DIM = max(len(definition.box) for definition in _DEFINITIONS.values())
_HEADER = record_type(function=np.int64, dim=np.int64)


class AppliedEvaluator(KernelEvaluator):
    def __init__(self, slots: int, max_dim: int) -> None:
        self._headers = np.zeros(slots, _HEADER)
        self._boxes = np.zeros((slots, _MAX_DIM, 2))
        self._tiles = aligned_zeros(slots, 3, _MAX_DIM, LANES)

    def load(self, slot: int, problem: Problem) -> float:
        self._headers[slot] = problem.function, problem.dim
        self._boxes[slot, : problem.dim] = problem.bounds
        return _DEFINITIONS[problem.function].optimum

    def calls(self, points: Floats, counts: Ints, values: Floats, unit_box: bool) -> Calls:
        yield _evaluate, self._headers, self._boxes, self._tiles, points, counts, values, unit_box


@dataclass(frozen=True)  # so that copies are equal
class Applied(Suite):
    name = "applied"
    functions = tuple(_DEFINITIONS)
    evaluator = AppliedEvaluator
    has_instances = False

    def check(self, function: int, instance: int, dim: int) -> None:
        fixed_dim = len(self.bounds(function))
        name = f"applied function {function} ({_DEFINITIONS[function].title})"
        if instance != 1:
            raise InputError(f"{name} has only instance 1, not {instance}")
        if dim != fixed_dim:
            raise InputError(f"{name} has dimension {fixed_dim}, not {dim}")

    def bounds(self, function: int) -> Floats:
        check_range("an applied function", function, 1, len(_DEFINITIONS))
        return np.array(_DEFINITIONS[function].box, np.float64)


@kernel
def _evaluate(
    headers: Records,
    boxes: Floats,
    tiles: Floats,
    points: Floats,
    counts: Ints,
    values: Floats,
    unit_box: bool,
    slots: Ints,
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


@inline
def _value(function: int, tiles: Floats) -> Lanes:
    x = tiles[0]
    if function == 1:
        return fm_sound(x)
    if function == 2:
        return lennard_jones(x)
    if function == 3:
        return radar_code(x, tiles[1], tiles[2])
    if function == 4:
        return speed_reducer(x)
    if function == 5:
        return spring(x)
    if function == 6:
        return pressure_vessel(x)
    if function == 7:
        return welded_beam(x)
    return gear_train(x)


@helper
def fm_sound(x: Floats) -> Lanes:
    """The squared distance to a target wave; x holds three (amplitude, frequency) pairs."""
    total = splat(0.0)
    for sample in range(len(_TIMES)):
        wave = splat(0.0)
        for i in (4, 2, 0):
            wave = get(x, i) * sin(get(x, i + 1) * _TIMES[sample] + wave)
        miss = wave - _TARGET_SOUND[sample]
        total += miss * miss
    return total


@helper
def lennard_jones(x: Floats) -> Lanes:
    """The sum of r⁻¹² − 2r⁻⁶ over all pairs of atoms; x holds three coordinates for each."""
    energy = splat(0.0)
    for one in range(1, _ATOMS):
        for other in range(one):
            square = splat(0.0)
            for axis in range(3):
                gap = get(x, 3 * one + axis) - get(x, 3 * other + axis)
                square += gap * gap
            attraction = 1.0 / (square * square * square)
            energy += attraction * (attraction - 2.0)  # infinite, not NaN, where atoms coincide
    return energy


@helper
def radar_code(x: Floats, cosines: Floats, sines: Floats) -> Lanes:
    """The highest side lobe of a polyphase code; x holds the differences between its phases.

    Each term is the cosine of a difference of two phases, so 20 sines and cosines give all 400.
    """
    phase = splat(0.0)
    put(cosines, 0, splat(1.0))
    put(sines, 0, phase)
    for j in range(1, _PHASES + 1):
        phase += get(x, j - 1)
        put(cosines, j, cos(phase))
        put(sines, j, sin(phase))
    highest = splat(0.5)  # the organisers' code ends on lobes with no term but this one
    for lag in range(1, 2 * _PHASES):
        lobe = splat(0.0 if lag % 2 else 0.5)
        for j in range(lag // 2 + 1, _PHASES + 1):
            k = abs(lag - j)
            lobe += get(cosines, j) * get(cosines, k) + get(sines, j) * get(sines, k)
        highest = maximum(highest, lobe)
    return highest


@helper
def speed_reducer(x: Floats) -> Lanes:
    """RC15: the weight of a gearbox."""
    width, module, teeth = get(x, 0), get(x, 1), get(x, 2)
    length_1, length_2, shaft_1, shaft_2 = get(x, 3), get(x, 4), get(x, 5), get(x, 6)
    face, pinion = width * _square(module), module * teeth
    weight = (
        0.7854 * face * (3.3333 * _square(teeth) + 14.9334 * teeth - 43.0934)
        - 1.508 * width * (_square(shaft_1) + _square(shaft_2))
        + 7.477 * (_cube(shaft_1) + _cube(shaft_2))
        + 0.7854 * (length_1 * _square(shaft_1) + length_2 * _square(shaft_2))
    )
    ratios = (
        27.0 / (face * teeth),  # bending of the teeth
        397.5 / (face * _square(teeth)),  # stress on their surface
        1.93 * _cube(length_1 / shaft_1) / (pinion * shaft_1),  # deflection of each shaft
        1.93 * _cube(length_2 / shaft_2) / (pinion * shaft_2),
        sqrt(16.91e6 + _square(745.0 * length_1 / pinion)) / (110.0 * _cube(shaft_1)),  # stress
        sqrt(157.5e6 + _square(745.0 * length_2 / pinion)) / (85.0 * _cube(shaft_2)),
        pinion / 40.0,
        5.0 * module / width,
        width / (12.0 * module),
        (1.5 * shaft_1 + 1.9) / length_1,
        (1.1 * shaft_2 + 1.9) / length_2,
    )
    return weight + 1e5 * _excess(ratios)


@helper
def spring(x: Floats) -> Lanes:
    """RC17: the weight of a coil spring."""
    wire, coil, turns = get(x, 0), get(x, 1), get(x, 2)
    stress = coil * (4.0 * coil - wire) / (12566.0 * _cube(wire) * (coil - wire))
    ratios = (
        2.0 - _cube(coil / wire) * turns / (71785.0 * wire),  # deflection
        stress + 1.0 / (5108.0 * _square(wire)),
        2.0 - 140.45 * wire / (_square(coil) * turns),  # surge frequency
        (wire + coil) / 1.5,
    )
    return _square(wire) * coil * (turns + 2.0) + _excess(ratios)


@helper
def pressure_vessel(x: Floats) -> Lanes:
    """RC18: the cost of a tank, whose plates come in sixteenths of an inch."""
    shell, head, radius, length = _whole(x, 0) / 16.0, _whole(x, 1) / 16.0, get(x, 2), get(x, 3)
    cost = (
        0.6224 * shell * radius * length
        + 1.7781 * head * _square(radius)
        + _square(shell) * (3.1661 * length + 19.84 * radius)
    )
    volume = math.pi * _square(radius) * (length + 4 / 3 * radius)
    ratios = (0.0193 * radius / shell, 0.00954 * radius / head, 1_296_000.0 / volume)
    return cost + 1e5 * _excess(ratios)  # the box already keeps the length below 240


@helper
def welded_beam(x: Floats) -> Lanes:
    """RC19: the cost of a bar that is welded to a wall and carries a load."""
    weld, seam, height, width = get(x, 0), get(x, 1), get(x, 2), get(x, 3)
    load, span, young, rigidity = 6000.0, 14.0, 30e6, 12e6
    throat = math.sqrt(2.0) * weld * seam
    radius = 0.5 * sqrt(_square(seam) + _square(weld + height))
    direct = load / throat
    torsion = load * (span + 0.5 * seam) / (2.0 * throat * radius)
    shear = sqrt(_square(direct) + direct * torsion * seam / radius + _square(torsion))
    bending = 6.0 * load * span / (width * _square(height))
    buckling_load = (4.013 * young / math.sqrt(30.0) / span**2 * height * _cube(width)) * (
        1.0 - height / (2.0 * span) * math.sqrt(young / (4.0 * rigidity))
    )
    ratios = (
        shear / 13_600.0,
        bending / 30_000.0,
        weld / width,
        bending * span**2 / young / 0.25,  # deflection
        load / buckling_load,
    )
    cost = 1.10471 * _square(weld) * seam + 0.04811 * height * width * (span + seam)
    return cost + 100.0 * _excess(ratios)


@helper
def gear_train(x: Floats) -> Lanes:
    """RC31, but with whole numbers of teeth: how far a train of four gears is from a ratio."""
    return _square(1 / 6.931 - _whole(x, 0) * _whole(x, 1) / (_whole(x, 2) * _whole(x, 3)))


@inline
def _excess(ratios: tuple[Lanes, ...]) -> Lanes:
    total = splat(0.0)
    for ratio in ratios:
        total += maximum(ratio - 1.0, 0.0)
    return total


@inline
def _whole(x: Floats, i: int) -> Lanes:
    return floor(get(x, i) + 0.5)


@inline
def _square(x: Lanes) -> Lanes:
    return x * x


@inline
def _cube(x: Lanes) -> Lanes:
    return x * x * x
