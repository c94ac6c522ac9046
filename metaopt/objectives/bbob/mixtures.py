"""MA-BBOB: random affine mixtures of BBOB functions, with the instances of ioh's `ManyAffine`.

The generator is Vermetten, Ye, Bäck and Doerr's; the constants are those of IOHexperimenter's
many_affine.hpp. With each part fᵢ moved so that all share one optimum,

    log₁₀ f = 10 Σ wᵢ (log₁₀ fᵢ + 8) / sᵢ − 8,

which is a product of powers of the parts.
"""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from metaopt.inputs.errors import InputError, check_range
from metaopt.inputs.limits import MAX_INSTANCE, MAX_SUITE_DIM
from metaopt.kernels.arrays import LANES, Floats, Ints, Records, aligned_zeros, padded, record_type
from metaopt.kernels.chain import Calls
from metaopt.kernels.compile import kernel
from metaopt.kernels.lanes import splat, store
from metaopt.kernels.maths import exp, log, maximum, minimum
from metaopt.objectives.bbob.instances import uniforms
from metaopt.objectives.bbob.suite import BBOB, HALF_WIDTH, BBOBEvaluator, BBOBTables, error_of_tile
from metaopt.objectives.problem import KernelEvaluator, Problem, Suite
from metaopt.objectives.tiles import fill_tile, get, put, shift

_BBOB = BBOB()
_FUNCTIONS = len(_BBOB.functions)
_GALLAGHER = (21, 22)
# sᵢ: how many decades each BBOB function spans above 1e-8.
DECADES = np.array([
    11.0, 17.5, 12.3, 12.6, 11.5, 15.3, 12.1, 15.3, 15.2, 17.4, 13.4, 20.4,
    12.9, 10.4, 12.3, 10.3, 9.8, 10.6, 10.0, 14.7, 10.7, 10.8, 9.0, 12.1,
])  # fmt: skip
_THRESHOLD = 0.85  # a function that draws less is left out
_LOWEST, _HIGHEST = 1e-12, 1e20  # each part is clipped to these
_OPTIMUM_SEED, _WEIGHT_SEED = 1_000, 2_000

_HEADER = record_type(
    dim=np.int64,
    count=np.int64,
    log_factor=np.float64,
    places=(np.int64, _FUNCTIONS),  # the parts' slots in the pool
    powers=(np.float64, _FUNCTIONS),
)


class MixtureEvaluator(KernelEvaluator):
    def __init__(self, slots: int, max_dim: int) -> None:
        self._headers = np.zeros(slots, _HEADER)
        self._centres = np.zeros((slots, max_dim))
        self._tiles = aligned_zeros(slots, 4, padded(max_dim), LANES)
        self._pool = PartSlots(5 * slots, max_dim)

    def load(self, slot: int, problem: Problem) -> float:
        header, instance, dim = self._headers[slot], problem.instance, problem.dim
        for place in header["places"][: header["count"]].tolist():
            self._pool.remove(place)
        weights = mixture_weights(instance)
        chosen = np.flatnonzero(weights)
        powers = 10 * weights[chosen] / DECADES[chosen]
        total = float(powers.sum())
        header["dim"], header["count"] = dim, len(chosen)
        header["log_factor"] = log_factor = math.log(1e8) * (total - 1)
        header["powers"][: len(chosen)] = powers
        header["places"][: len(chosen)] = [
            self._pool.add(Problem(_BBOB, index + 1, instance, dim)) for index in chosen.tolist()
        ]
        self._centres[slot, :dim] = 8 * uniforms(dim, _OPTIMUM_SEED + instance) - 4
        return math.exp(log_factor + total * math.log(_LOWEST))

    def calls(self, points: Floats, counts: Ints, values: Floats, unit_box: bool) -> Calls:
        tables = self._headers, self._centres, self._pool.evaluator.tables, self._tiles
        scale = HALF_WIDTH if unit_box else 1.0
        yield _evaluate, *tables, points, counts, values, scale


@dataclass(frozen=True)  # so that copies are equal
class MABBOB(Suite):
    """One function, whose every instance is another mixture."""

    name = "ma-bbob"
    functions = (1,)
    evaluator = MixtureEvaluator

    def check(self, function: int, instance: int, dim: int) -> None:
        if function != 1:
            raise InputError(
                f"ma-bbob has only function 1, not {function}; its instances are the mixtures"
            )
        check_range("an ma-bbob instance", instance, 1, MAX_INSTANCE)
        check_range("an ma-bbob dimension", dim, 2, MAX_SUITE_DIM)

    def bounds(self, function: int) -> Floats:
        return _BBOB.bounds(function)


def mixture_weights(instance: int) -> Floats:
    """The weight of each BBOB function. They sum to 1, and at least two are positive."""
    weights = uniforms(_FUNCTIONS, _WEIGHT_SEED + instance)
    largest = np.argsort(weights)[-2:]
    weights[largest] = np.maximum(weights[largest], _THRESHOLD)
    weights[weights < _THRESHOLD] = 0.0
    return weights / weights.sum()


class PartSlots:
    """BBOB slots shared by all mixtures: a mixture has under four parts on average, not 24.

    Gallagher's functions take slots from one end and the rest from the other. Most of a slot is
    room for peaks, and the system commits no memory to room that is never written.
    """

    def __init__(self, size: int, max_dim: int) -> None:
        self.evaluator = BBOBEvaluator(size, max_dim)
        self._max_dim = max_dim
        self._free = deque(range(size))
        self._held: dict[int, Problem] = {}

    def add(self, part: Problem) -> int:
        if not self._free:
            self._grow()
        place = self._free.popleft() if part.function in _GALLAGHER else self._free.pop()
        self._held[place] = part
        self.evaluator.load(place, part)
        return place

    def remove(self, place: int) -> None:
        has_peaks = self._held.pop(place).function in _GALLAGHER
        (self._free.appendleft if has_peaks else self._free.append)(place)

    def _grow(self) -> None:
        size = len(self._held)
        self.evaluator = BBOBEvaluator(2 * size, self._max_dim)
        self._free.extend(range(size, 2 * size))
        for place, part in self._held.items():
            self.evaluator.load(place, part)


@kernel
def _evaluate(
    headers: Records,
    centres: Floats,
    parts: BBOBTables,
    tiles: Floats,
    points: Floats,
    counts: Ints,
    values: Floats,
    scale: float,
    slots: Ints,
) -> None:
    spare = tiles[slots[0]]  # no other thread holds this slot
    centred, moved = spare[0], spare[1]
    for slot in slots:
        header = headers[slot]
        for first in range(0, counts[slot], LANES):
            poison = fill_tile(centred, points[slot], first, scale, header.dim)
            shift(centred, centres[slot], centred, header.dim)
            level = splat(header.log_factor)
            for k in range(header.count):
                place = header.places[k]
                for i in range(header.dim):
                    put(moved, i, get(centred, i) + parts.vectors[place, 0, i])
                error = error_of_tile(parts, place, counts[slot] - first, moved, spare[2], spare[3])
                level += header.powers[k] * log(minimum(maximum(error, _LOWEST), _HIGHEST))
            store(values[slot], first, exp(level) + poison)
