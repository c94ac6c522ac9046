"""COCO's bbob-noisy: eight BBOB functions under Gaussian, uniform and Cauchy noise.

Hansen, Finck, Ros and Auger, INRIA RR-6869. As in COCO's code, noise does not vanish near the
optimum. COCO seeds its generator anew for each draw, with consecutive numbers. That makes the draws
of one evaluation depend on each other, and measurably changes the noise's distribution. So it is
done here too, from a seed that the run's own stream gives for each evaluation.
"""

import math
from dataclasses import dataclass

import numpy as np

from metaopt.kernels.arrays import LANES, Floats, Ints, Record, Records, record_type
from metaopt.kernels.chain import Calls
from metaopt.kernels.compile import helper, inline, kernel
from metaopt.kernels.lanes import Lanes, absolute, load, splat, sqrt, store, where
from metaopt.kernels.maths import cos_turns, exp, log, maximum
from metaopt.kernels.streams import below
from metaopt.objectives.bbob import formulas
from metaopt.objectives.bbob.instances import first_two_uniforms, graded
from metaopt.objectives.bbob.suite import BBOB, BBOBEvaluator
from metaopt.objectives.problem import Problem, Traits
from metaopt.objectives.tiles import fill_tile, get

# The BBOB function of each three, which have these kinds of noise. The first two are moderate.
BASES = (1, 8, 1, 8, 7, 10, 14, 17, 19, 21)
_GAUSSIAN, _UNIFORM, _CAUCHY = range(3)
_OWN_PENALTY = {7: 1.0, 17: 10.0, 21: 1.0}  # outside the box, where this suite has its own

_NOISE = record_type(
    dim=np.int64,
    kind=np.int64,
    strength=np.float64,  # β, and Cauchy's α
    f_opt=np.float64,
    factor=np.float64,  # on the BBOB function's error
    own_penalty=np.float64,
)


class NoisyEvaluator(BBOBEvaluator):
    def __init__(self, slots: int, max_dim: int) -> None:
        super().__init__(slots, max_dim)
        self._noises = np.zeros(slots, _NOISE)

    def load(self, slot: int, problem: Problem) -> float:
        (triple, kind), dim = divmod(problem.function - 101, 3), problem.dim
        base = BASES[triple]
        f_opt = super().load(slot, Problem(BBOB(), base, problem.instance, dim))
        if base == 10:
            self.tables.vectors[slot, 1, :dim] = graded(1e8, dim)
        strength, factor = 0.01 if triple < 2 else 1.0, 0.1 if base == 19 else 1.0
        self._noises[slot] = dim, kind, strength, f_opt, factor, _OWN_PENALTY.get(base, 0.0)
        return f_opt

    def calls(self, points: Floats, counts: Ints, values: Floats, unit_box: bool) -> Calls:
        yield from super().calls(points, counts, values, unit_box)
        yield _adjust, self._noises, self.tables.tiles, points, counts, values, unit_box

    def observing(
        self,
        points: Floats,
        counts: Ints,
        truths: Floats,
        values: Floats,
        streams: Records,
        unit_box: bool,
    ) -> Calls:
        asked = self.tables.tiles, points, counts
        yield _add_noise, self._noises, streams, *asked, truths, values, unit_box


@dataclass(frozen=True)  # so that copies are equal
class NoisyBBOB(BBOB):
    name = "bbob-noisy"
    functions = range(101, 131)
    evaluator = NoisyEvaluator

    def traits(self, function: int, dim: int) -> Traits:
        return Traits(is_noisy=True)


@inline
def _outside(tile: Floats, points: Floats, first: int, unit_box: bool, dim: int) -> Lanes:
    """f_pen. A run never leaves the box."""
    if unit_box:
        return splat(0.0)
    fill_tile(tile, points, first, 1.0, dim)
    return formulas.penalty(tile, dim)


@kernel
def _adjust(
    noises: Records,
    tiles: Floats,
    points: Floats,
    counts: Ints,
    values: Floats,
    unit_box: bool,
    slots: Ints,
) -> None:
    for slot in slots:
        noise = noises[slot]
        if noise.factor != 1.0 or (noise.own_penalty and not unit_box):
            for first in range(0, counts[slot], LANES):
                outside = _outside(tiles[slot, 0], points[slot], first, unit_box, noise.dim)
                error = load(values[slot], first) - noise.f_opt - noise.own_penalty * outside
                store(values[slot], first, noise.f_opt + noise.factor * error)


@helper
def _draw(stream: Record, seeds: int, tile: Floats) -> None:
    """Two rows of uniform numbers for each of so many consecutive seeds."""
    for k in range(LANES):
        seed = 1 + below(stream, 2**30)
        for row in range(seeds):
            tile[2 * row, k], tile[2 * row + 1, k] = first_two_uniforms(seed + row)


@inline
def _normal(tile: Floats, row: int) -> Lanes:
    return sqrt(-2.0 * log(get(tile, row))) * cos_turns(get(tile, row + 1))


@inline
def _disturbed(error: Lanes, noise: Record, stream: Record, tile: Floats) -> Lanes:
    _draw(stream, 2 if noise.kind == _UNIFORM else 1, tile)
    if noise.kind == _GAUSSIAN:
        return error * exp(noise.strength * _normal(tile, 0))
    if noise.kind == _UNIFORM:
        alpha = noise.strength * (0.49 + 1 / noise.dim)
        room = maximum(math.log(1e9) - log(error + 1e-99), 0.0)
        return error * exp(noise.strength * log(get(tile, 0)) + alpha * get(tile, 2) * room)
    is_outlier = get(tile, 0) < (0.2 if noise.strength == 1.0 else 0.05)
    _draw(stream, 2, tile)
    outlier = where(is_outlier, _normal(tile, 0) / (absolute(_normal(tile, 2)) + 1e-199), 0.0)
    return error + noise.strength * maximum(1000.0 + outlier, 0.0)


@kernel
def _add_noise(
    noises: Records,
    streams: Records,
    tiles: Floats,
    points: Floats,
    counts: Ints,
    truths: Floats,
    values: Floats,
    unit_box: bool,
    slots: Ints,
) -> None:
    for slot in slots:
        noise = noises[slot]
        for first in range(0, counts[slot], LANES):
            error = maximum(load(truths[slot], first) - noise.f_opt, 0.0)
            outside = _outside(tiles[slot, 0], points[slot], first, unit_box, noise.dim)
            seen = _disturbed(error, noise, streams[slot], tiles[slot, 0])
            store(values[slot], first, noise.f_opt + (seen + 1.01e-8 + 100.0 * outside))
