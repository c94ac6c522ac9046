"""QLPSO (Xu and Pi, Neural Computing and Applications 32, 2020): a neighbourhood for each move."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from metaopt.envs.published.common import MOVE, LastActionFeatures, TurnActions, move_reward
from metaopt.envs.published.distances import distances_to
from metaopt.kernels.arrays import LANES, Floats, Ints, Records, aligned_zeros, padded
from metaopt.kernels.chain import Calls, in_kernels
from metaopt.kernels.compile import helper, kernel
from metaopt.kernels.lanes import lane_sum, load, splat
from metaopt.kernels.streams import below, uniform
from metaopt.optimizers.base import Board
from metaopt.optimizers.operators import scale, set_column
from metaopt.optimizers.population import Population
from metaopt.optimizers.swarm import Particles, Swarm, fly, land, pull

_INERTIA, _PULL, _NEIGHBOURS = 0.729844, 1.49618, (4, 8, 16, 30)


@helper
def _diversity(columns: Floats, size: int, scratch: Floats, dim: int) -> float:
    """The mean distance to the centroid."""
    centroid = scratch[0]
    for coordinate in range(dim):
        total = splat(0.0)
        for start in range(0, size, LANES):
            total = total + load(columns[coordinate], start)
        centroid[coordinate] = lane_sum(total) / size
    return distances_to(columns, size, centroid, dim, scratch[1]) / size


@kernel
def _start(
    board: Board, state: Records, last: Ints, columns: Floats, scratch: Floats, rows: Ints
) -> None:
    for run in rows:
        dim, size = board.status[run].dim, last.shape[1]
        for i in range(size):
            set_column(columns[run], i, board.points[run, i], dim)
            last[run, i] = below(board.streams[run], len(_NEIGHBOURS))
        state[run].member, state[run].scale = 0, _diversity(columns[run], size, scratch, dim)


@kernel
def _ask(
    board: Board, population: Population, particles: Particles, state: Records, rows: Ints
) -> None:
    for run in rows:
        stream, dim, size = board.streams[run], board.status[run].dim, population.census[run].size
        i, reach = state[run].member, min(_NEIGHBOURS[int(state[run].action)], size) // 2
        values, leader = population.values[run], i
        for j in range(i - reach, i + reach + 1):
            other = j + size if j < 0 else j - size if j >= size else j
            leader = other if values[other] < values[leader] else leader
        x, v = particles.positions[run, i], particles.velocities[run, i]
        scale(v, _INERTIA, dim)
        pull(v, _PULL * uniform(stream), population.members[run, leader], x, dim)
        pull(v, _PULL * uniform(stream), population.members[run, i], x, dim)
        fly(x, v, board.points[run, 0], math.inf, dim)
        board.asked[run] = 1


@kernel
def _tell(
    board: Board,
    population: Population,
    particles: Particles,
    state: Records,
    last: Ints,
    columns: Floats,
    scratch: Floats,
    rows: Ints,
) -> None:
    for run in rows:
        own, dim = state[run], board.status[run].dim
        fell = land(board, population, particles, run, own.member, 0)
        set_column(columns[run], own.member, board.points[run, 0], dim)
        diversity = _diversity(columns[run], last.shape[1], scratch, dim)
        own.reward, own.scale = move_reward(fell, diversity > own.scale), diversity
        last[run, own.member] = own.action
        own.member = (own.member + 1) % last.shape[1]


class RingSwarm(Swarm):
    """A run's `scale` is its diversity."""

    def __init__(self, board: Board, max_dim: int, budget: int, params: Any) -> None:
        super().__init__(board, max_dim, budget, params)
        self.state = np.zeros(len(board.status), MOVE)
        self.last = np.zeros_like(self.particles.stagnation)
        columns = aligned_zeros(len(board.status), max_dim, padded(params.population))
        scratch = aligned_zeros(2, padded(max(max_dim, params.population)))
        self._arrays = self.state, self.last, columns, scratch

    def tell_first(self, rows: Ints) -> None:
        super().tell_first(rows)
        self._run(_start, rows, *self._arrays)

    @in_kernels
    def ask(self) -> Calls:
        yield _ask, self.board, self.population, self.particles, self.state

    @in_kernels
    def tell(self) -> Calls:
        yield _tell, self.board, self.population, self.particles, *self._arrays


class QLPSOActions(TurnActions):
    kind, default_population, baselines = RingSwarm, 30, ("pso",)
    names = tuple(f"neighbours-{count}" for count in _NEIGHBOURS)
    space = spaces.Discrete(len(names))


QLPSOFeatures = LastActionFeatures
