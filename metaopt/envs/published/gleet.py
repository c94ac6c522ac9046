"""GLEET (Ma et al., GECCO 2024, arXiv:2404.08239): how each particle splits its pull."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from metaopt.engine.engine import Engine
from metaopt.envs.parts import PRESENT
from metaopt.envs.published.common import (
    PaperActions,
    PaperFeatures,
    Singles,
    diagonal,
    finite,
    share_of,
    unit_shares,
)
from metaopt.kernels.arrays import LANES, Floats, Ints, Records, record_type
from metaopt.kernels.chain import Calls, in_kernels
from metaopt.kernels.compile import kernel
from metaopt.kernels.lanes import absolute, lane_sum, load, splat, store, where
from metaopt.kernels.streams import uniform
from metaopt.optimizers.base import Board, progress
from metaopt.optimizers.operators import scale
from metaopt.optimizers.population import Population
from metaopt.optimizers.swarm import Particles, Swarm, falling_inertia, fly, land, pull

_PULL, _SPEED, _LIMIT = 4.1, 0.2, 1e4
_OWN = (
    "error", "behind-g", "behind-p", "budget-left", "stagnation", "g-stagnation", "to-g", "to-p",
    "cosine",
)  # fmt: skip
_COUNT = len(_OWN)
_RUN = record_type(
    zero=np.float64,  # the value whose error is 0
    first_error=np.float64,
    best=np.float64,
    stagnation=np.int64,
    at_best=(np.float32, (_COUNT,)),
)


@kernel
def _ask(
    board: Board, population: Population, particles: Particles, splits: Floats, rows: Ints
) -> None:
    for run in rows:
        stream, dim, w = board.streams[run], board.status[run].dim, falling_inertia(board, run)
        for i in range(splits.shape[1]):
            x, v, a = particles.positions[run, i], particles.velocities[run, i], splits[run, i]
            scale(v, w, dim)
            pull(v, _PULL * a * uniform(stream), population.members[run, i], x, dim)
            pull(v, _PULL * (1.0 - a) * uniform(stream), board.best_points[run], x, dim)
            fly(x, v, board.points[run, i], _SPEED, dim)
            # As in SPSO 2011, it bounces off a wall, or a whole swarm could stick there.
            for start in range(0, dim, LANES):
                speed = load(v, start)
                store(v, start, where(absolute(load(x, start) + speed) > 1.0, -0.5 * speed, speed))
        board.asked[run] = splits.shape[1]


@kernel
def _tell(
    board: Board, population: Population, particles: Particles, stalls: Ints, rows: Ints
) -> None:
    for run in rows:
        for i in range(stalls.shape[1]):
            fell = land(board, population, particles, run, i, i)
            stalls[run, i] = 0 if fell else stalls[run, i] + 1


class SplitPullSwarm(Swarm):
    first_speed = _SPEED

    def __init__(self, board: Board, max_dim: int, budget: int, params: Any) -> None:
        super().__init__(board, max_dim, budget, params)
        self.splits = np.zeros_like(self.particles.values)
        self.stalls = np.zeros_like(self.particles.stagnation)  # moves since its value fell

    def tell_first(self, rows: Ints) -> None:
        super().tell_first(rows)
        self.stalls[rows] = 0

    @in_kernels
    def ask(self) -> Calls:
        yield _ask, self.board, self.population, self.particles, self.splits

    @in_kernels
    def tell(self) -> Calls:
        yield _tell, self.board, self.population, self.particles, self.stalls


class GLEETActions(PaperActions):
    kind, has_member_axis, baselines = SplitPullSwarm, True, ("pso",)
    names = ("own_share",)
    space = spaces.Box(0.0, 1.0, (1,), np.float32)

    def _steer(self, rows: Ints, actions: Floats) -> None:
        self.optimizer.splits[rows] = unit_shares(actions[..., 0])


@kernel
def _observe(
    board: Board,
    population: Population,
    particles: Particles,
    stalls: Ints,
    runs: Records,
    at_p: Singles,
    rows: Ints,
    out: Singles,
) -> None:
    for k, run in enumerate(rows):
        status, own, size, leader = board.status[run], runs[run], stalls.shape[1], 0
        own.stagnation = 0 if finite(status.best) < own.best else own.stagnation + 1
        own.best, generations, unit = finite(status.best), status.budget / size, own.first_error
        for i in range(size):
            row, value = out[k, i], finite(particles.values[run, i])
            leader = i if population.values[run, i] < population.values[run, leader] else leader
            squares_g = squares_p = products = splat(0.0)
            for start in range(0, status.dim, LANES):
                x = load(particles.positions[run, i], start)
                to_g = load(board.best_points[run], start) - x
                to_p = load(population.members[run, i], start) - x
                squares_g, squares_p = squares_g + to_g * to_g, squares_p + to_p * to_p
                products = products + to_g * to_p
            from_g, from_p = math.sqrt(lane_sum(squares_g)), math.sqrt(lane_sum(squares_p))
            row[0], row[1] = 1.0, share_of(value - own.zero, unit, _LIMIT)
            row[2] = share_of(value - own.best, unit, _LIMIT)
            row[3] = share_of(value - finite(population.values[run, i]), unit, _LIMIT)
            row[4], row[5] = 1.0 - progress(board, run), stalls[run, i] / generations
            row[6], row[7] = own.stagnation / generations, from_g / diagonal(status.dim)
            row[8] = from_p / diagonal(status.dim)
            row[9] = lane_sum(products) / (from_g * from_p + 1e-5)
            for j in range(_COUNT):
                if particles.stagnation[run, i] == 0:
                    at_p[run, i, j] = row[1 + j]
                row[1 + _COUNT + j] = at_p[run, i, j]
        for j in range(_COUNT):
            if own.stagnation == 0:
                own.at_best[j] = out[k, leader, 1 + j]
            for i in range(size):
                out[k, i, 1 + 2 * _COUNT + j] = own.at_best[j]


class GLEETFeatures(PaperFeatures):
    """Nine of the particle: now; when its p last improved; and the best's, when g last did."""

    needs_optimum, limit = True, _LIMIT
    names = (PRESENT, *(when + name for when in ("", "at-p:", "at-g:") for name in _OWN))

    def __init__(self, engine: Engine, actions: GLEETActions) -> None:
        super().__init__(engine, actions)
        self.member_axis, self._runs = actions.member_axis, np.zeros(len(engine.used), _RUN)
        self._at_p = np.zeros((len(engine.used), self.member_axis, _COUNT), np.float32)

    def reset(self, rows: Ints) -> None:
        values = np.sort(self._optimizer.particles.values[rows]).clip(-1e150, 1e150)
        runs, zero = self._runs, self._zero(rows, values)
        runs["zero"][rows], runs["first_error"][rows] = zero, values[:, 0] - zero
        runs["best"][rows] = math.inf

    def observe(self, rows: Ints) -> Singles:
        out = np.empty((len(rows), self.member_axis, len(self.names)), np.float32)
        swarm = self._optimizer
        arrays = swarm.board, swarm.population, swarm.particles, swarm.stalls
        self._call(_observe, *arrays, self._runs, self._at_p, rows, out)
        return out

    def _zero(self, rows: Ints, first_values: Floats) -> Floats:
        return self._engine.ledger.accounts["optimum"][rows]


class GLEETNoOptimumFeatures(GLEETFeatures):
    """The optimum is guessed as far below the best starting value as their median is above it."""

    needs_optimum = False

    def _zero(self, rows: Ints, first_values: Floats) -> Floats:
        defined = (self._optimizer.particles.values[rows] < math.inf).sum(axis=1)
        return 2 * first_values[:, 0] - first_values[np.arange(len(rows)), defined // 2]
