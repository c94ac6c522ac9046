"""NRLPSO (Li et al., Swarm and Evolutionary Computation, 2023): one of four rules for each move.

g′ and p′ are random picks among the five positions that were nearest to g, and to the particle's p,
when the generation began.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from metaopt.envs.published.common import (
    TURN,
    LastActionFeatures,
    TurnActions,
    move_reward,
    share_of,
)
from metaopt.envs.published.distances import distances_to, squared_distances
from metaopt.kernels.arrays import (
    LANES,
    Floats,
    Ints,
    Record,
    Records,
    aligned_zeros,
    padded,
    record_type,
)
from metaopt.kernels.chain import Calls, in_kernels
from metaopt.kernels.compile import helper, kernel
from metaopt.kernels.lanes import lane, lane_numbers, lane_sum, load, splat, store, where
from metaopt.kernels.maths import maximum, minimum
from metaopt.kernels.ranking import lowest_indices
from metaopt.kernels.streams import below, uniform, uniform_lanes
from metaopt.optimizers.base import Board, Turn, copy_point, progress, squared_distance
from metaopt.optimizers.operators import repair_clip, scale, set_column
from metaopt.optimizers.population import Population, place
from metaopt.optimizers.swarm import Particles, Swarm, fly, land, pull, pull_unevenly

_EXPLORE, _EXPLOIT, _CONVERGE, _JUMP = range(4)
_OWN_PULLS, _SWARM_PULLS = (2.2, 2.1, 2.0, 1.8), (1.8, 1.8, 2.0, 2.2)
_SPEED, _NEAREST, _PATIENCE = 0.2, 5, 2
_LEAST_RISE = 1e-9  # of diversity, so that rounding earns nothing
_STATE = record_type(**TURN, chaos=float, inertia=float, moved=int, farthest=int, best=float)


class Neighbours(NamedTuple):
    nearest: Ints  # by run: for each p, and last for g
    listed: Floats  # by run: the positions when the generation began
    columns: Floats  # by run: the positions, side by side
    remoteness: Floats  # by run: each particle's summed distance to the others
    scratch: Floats


@helper
def _begin_generation(
    board: Board, population: Population, x: Floats, near: Neighbours, own: Record, run: int
) -> None:
    dim, size, columns, apart = board.status[run].dim, len(x), near.columns[run], near.scratch[0]
    own.chaos = 4.0 * own.chaos * (1.0 - own.chaos)
    own.inertia = 0.6 - progress(board, run) * (0.4 * own.chaos + 0.198)
    for i in range(size):
        copy_point(x[i], near.listed[run, i], dim)
        set_column(columns, i, x[i], dim)
    for i in range(size + 1):
        centre = population.members[run, i] if i < size else board.best_points[run]
        for start in range(0, size, LANES):
            squares = squared_distances(columns, start, centre, dim)
            store(apart, start, where(lane_numbers() == i - start, math.inf, squares))
        lowest_indices(apart, size, near.nearest[run, i])
    for i in range(size):  # afresh, so that rounding does not pile up
        near.remoteness[run, i] = distances_to(columns, size, x[i], dim, apart)


@helper
def _relocate(x: Floats, near: Neighbours, run: int, i: int, point: Floats, dim: int) -> None:
    size, columns, sums = len(x), near.columns[run], near.remoteness[run]
    before, after = near.scratch[0], near.scratch[1]
    distances_to(columns, size, x[i], dim, before)
    copy_point(point, x[i], dim)
    set_column(columns, i, point, dim)
    total = distances_to(columns, size, point, dim, after)
    for start in range(0, size, LANES):
        store(sums, start, load(sums, start) + load(after, start) - load(before, start))
    sums[i] = total


@helper
def _diversity(sums: Floats, size: int, i: int) -> float:
    lows = highs = splat(sums[i])
    for start in range(0, size, LANES):
        each = where(lane_numbers() < size - start, load(sums, start), sums[i])
        lows, highs = minimum(lows, each), maximum(highs, each)
    least = most = sums[i]
    for k in range(LANES):
        least, most = min(least, lane(lows, k)), max(most, lane(highs, k))
    return share_of(sums[i] - least, most - least, 1.0)


@kernel
def _start(board: Board, state: Records, last: Ints, rows: Ints) -> None:
    for run in rows:
        state[run].member, state[run].chaos = 0, uniform(board.streams[run])
        for i in range(last.shape[1]):
            last[run, i] = below(board.streams[run], 4)


@kernel
def _ask(
    board: Board,
    population: Population,
    particles: Particles,
    near: Neighbours,
    state: Records,
    rows: Ints,
) -> None:
    for run in rows:
        stream, dim, own = board.streams[run], board.status[run].dim, state[run]
        positions, i, action = particles.positions[run], own.member, int(own.action)
        if i == 0:
            _begin_generation(board, population, positions, near, own, run)
        x, v = positions[i], particles.velocities[run, i]
        p, g, products = population.members[run, i], board.best_points[run], splat(0.0)
        for start in range(0, dim, LANES):
            products = products + load(p, start) * load(g, start)
        opposed = lane_sum(products) < 0.0  # seen from the box's centre
        near_p = near.listed[run, near.nearest[run, i, below(stream, _NEAREST)]]
        near_g = near.listed[run, near.nearest[run, len(positions), below(stream, _NEAREST)]]
        scale(v, own.inertia, dim)
        if action == _JUMP:
            pull_unevenly(stream, v, _OWN_PULLS[action], near_p, x, dim)
            pull_unevenly(stream, v, _SWARM_PULLS[action], near_g, x, dim)
        else:
            first = _OWN_PULLS[action] * uniform(stream) * (opposed or action == _EXPLORE)
            second = _SWARM_PULLS[action] * uniform(stream) * (opposed or action != _EXPLORE)
            pull(v, first, p if opposed and action != _EXPLOIT else near_p, x, dim)
            to_g = action == _CONVERGE or (opposed and action == _EXPLOIT)
            pull(v, second, g if to_g else near_g, x, dim)
        fly(x, v, board.points[run, 0], _SPEED, dim)
        board.asked[run] = 1


@kernel
def _tell(
    board: Board,
    population: Population,
    particles: Particles,
    near: Neighbours,
    state: Records,
    last: Ints,
    rows: Ints,
) -> None:
    for run in rows:
        own, sums, dim = state[run], near.remoteness[run], board.status[run].dim
        i, size = own.member, last.shape[1]
        before = _diversity(sums, size, i)
        _relocate(particles.positions[run], near, run, i, board.points[run, 0], dim)
        fell = land(board, population, particles, run, i, 0)
        own.reward = move_reward(fell, _diversity(sums, size, i) > before + _LEAST_RISE)
        last[run, i] = own.action
        own.moved, own.member = i, (i + 1) % size


@kernel
def _ask_mutant(
    board: Board, population: Population, near: Neighbours, state: Records, of_g: bool, rows: Ints
) -> None:
    for run in rows:
        own, x, dim = state[run], near.listed[run], board.status[run].dim
        centre = board.best_points[run] if of_g else population.members[run, own.moved]
        mutant, nearest, least, most = board.points[run, 0], 0, math.inf, 0.0
        for j in near.nearest[run, len(x) if of_g else own.moved]:  # the centre may have moved
            apart = squared_distance(centre, x[j], dim)
            if apart < least:
                nearest, least = j, apart
            if apart >= most:
                own.farthest, most = j, apart
        for start in range(0, dim, LANES):
            way = load(x[nearest], start) - load(x[own.farthest], start)
            store(mutant, start, load(centre, start) + uniform_lanes(board.streams[run]) * way)
        repair_clip(mutant, dim)
        own.best = board.status[run].best if of_g else population.values[run, own.moved]
        board.asked[run] = 1


@kernel
def _tell_mutant(
    board: Board,
    population: Population,
    particles: Particles,
    near: Neighbours,
    state: Records,
    of_g: bool,
    rows: Ints,
) -> None:
    """A better one replaces p, or through the board g. Any other moves the farthest there."""
    for run in rows:
        own, x, dim = state[run], particles.positions[run], board.status[run].dim
        mutant, value = board.points[run, 0], board.values[run, 0]
        if value >= own.best:
            _relocate(x, near, run, own.farthest, mutant, dim)
            particles.values[run, own.farthest] = value
        elif not of_g:
            place(population, run, own.moved, mutant, value, dim)
            particles.stagnation[run, own.moved] = 0


class NeighbourhoodSwarm(Swarm):
    def __init__(self, board: Board, max_dim: int, budget: int, params: Any) -> None:
        super().__init__(board, max_dim, budget, params)
        runs, size = self.particles.values.shape
        self.state, self.last = np.zeros(runs, _STATE), np.zeros((runs, size), np.int64)
        nearest = np.zeros((runs, size + 1, _NEAREST), np.int64)
        listed = aligned_zeros(*self.particles.positions.shape)
        by_member = (aligned_zeros(*rows, padded(size)) for rows in [(runs, max_dim), [runs], [2]])
        self.neighbours = Neighbours(nearest, listed, *by_member)
        self._arrays = self.population, self.particles, self.neighbours, self.state

    def tell_first(self, rows: Ints) -> None:
        super().tell_first(rows)
        self._run(_start, rows, self.state, self.last)

    @in_kernels
    def ask(self) -> Calls:
        yield _ask, self.board, *self._arrays

    @in_kernels
    def tell(self) -> Calls:
        yield _tell, self.board, *self._arrays, self.last

    def mutation(self, of_g: bool) -> Turn:
        read = self.population, self.neighbours, self.state
        return Turn(
            lambda rows: self._run(_ask_mutant, rows, *read, of_g),
            lambda rows: self._run(_tell_mutant, rows, *self._arrays, of_g),
        )


class NRLPSOActions(TurnActions):
    """Once a particle's p has stood for two moves, mutations of p and of g follow each move."""

    kind, baselines = NeighbourhoodSwarm, ("pso",)
    names = ("explore", "exploit", "converge", "jump-out")
    space = spaces.Discrete(len(names))

    def apply(self, rows: Ints, actions: Ints) -> None:
        super().apply(rows, actions)
        swarm = self.optimizer
        rows = rows[swarm.particles.stagnation[rows, swarm.state["moved"][rows]] >= _PATIENCE]
        for of_g in (False, True):
            if len(rows := rows[~self._engine.finished[rows]]):
                self._evaluate(swarm.mutation(of_g), rows)


NRLPSOFeatures = LastActionFeatures
