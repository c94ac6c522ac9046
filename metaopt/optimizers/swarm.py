"""The parts of a particle swarm whose velocity rule is written by each variant.

The population holds each particle's best point, p. The swarm's best, g, is the board's best point.
A variant scales a velocity, adds its pulls, and calls `fly`; once the value is in, it calls `land`.
"""

from typing import Any, NamedTuple

import numpy as np

from metaopt.kernels.arrays import LANES, Floats, Ints, Record, aligned_zeros, padded
from metaopt.kernels.compile import helper, inline, kernel
from metaopt.kernels.lanes import load, store
from metaopt.kernels.maths import maximum, minimum
from metaopt.kernels.streams import uniform_lanes
from metaopt.optimizers.base import Board, copy_point, draw_point, progress
from metaopt.optimizers.operators import add_difference, repair_clip, scale
from metaopt.optimizers.population import Population, PopulationOptimizer, place


class Particles(NamedTuple):
    positions: Floats
    velocities: Floats
    values: Floats  # at the positions
    stagnation: Ints  # moves since p improved


@inline
def falling_inertia(board: Board, run: int) -> float:
    """Shi and Eberhart's, from 0.9 to 0.4."""
    return 0.9 - 0.5 * progress(board, run)


@inline
def pull(v: Floats, weight: float, target: Floats, x: Floats, dim: int) -> None:
    add_difference(v, v, weight, target, x, dim)


@helper
def pull_unevenly(
    stream: Record, v: Floats, weight: float, target: Floats, x: Floats, dim: int
) -> None:
    """With a uniform factor for each coordinate."""
    for start in range(0, dim, LANES):
        way = load(target, start) - load(x, start)
        store(v, start, load(v, start) + weight * uniform_lanes(stream) * way)


@helper
def fly(x: Floats, v: Floats, point: Floats, limit: float, dim: int) -> None:
    """Write x + v, within the speed limit and the box, into `point`."""
    for start in range(0, dim, LANES):
        speed = minimum(maximum(load(v, start), -limit), limit)
        store(v, start, speed)
        store(point, start, load(x, start) + speed)
    repair_clip(point, dim)


@helper
def land(
    board: Board, population: Population, particles: Particles, run: int, i: int, slot: int
) -> bool:
    """Particle i takes the point in `slot` of the board. Returns whether its value fell."""
    point, value, dim = board.points[run, slot], board.values[run, slot], board.status[run].dim
    fell = value < particles.values[run, i]
    copy_point(point, particles.positions[run, i], dim)
    particles.values[run, i] = value
    particles.stagnation[run, i] += 1
    if value < population.values[run, i]:
        place(population, run, i, point, value, dim)
        particles.stagnation[run, i] = 0
    return fell


@kernel
def _launch(board: Board, particles: Particles, speed: float, rows: Ints) -> None:
    for run in rows:
        dim = board.status[run].dim
        for i in range(particles.positions.shape[1]):
            copy_point(board.points[run, i], particles.positions[run, i], dim)
            particles.values[run, i], particles.stagnation[run, i] = board.values[run, i], 0
            draw_point(board.streams[run], particles.velocities[run, i], dim)
            scale(particles.velocities[run, i], speed, dim)


class Swarm(PopulationOptimizer):
    first_speed = 0.0  # velocities start uniform within ± this, where the box is 2 wide

    def __init__(self, board: Board, max_dim: int, budget: int, params: Any) -> None:
        super().__init__(board, max_dim, budget, params)
        shape = len(board.status), params.population
        positions, velocities = aligned_zeros(2, *shape, padded(max_dim))
        stagnation = np.zeros(shape, np.int64)
        self.particles = Particles(positions, velocities, np.zeros(shape), stagnation)

    def tell_first(self, rows: Ints) -> None:
        super().tell_first(rows)
        self._run(_launch, rows, self.particles, self.first_speed)
