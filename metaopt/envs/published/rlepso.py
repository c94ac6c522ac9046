"""RLEPSO (Yin et al., ACAI 2021): the weights of four pulls, for each of five groups of particles.

A particle follows an exemplar as in CLPSO, a point as in FDR-PSO, the swarm's best and its own.
"""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from metaopt.envs.published.common import PaperActions, PaperFeatures, finite, unit_shares
from metaopt.kernels.arrays import LANES, Floats, Ints, Record, aligned_zeros, padded
from metaopt.kernels.chain import Calls, in_kernels
from metaopt.kernels.compile import helper, kernel
from metaopt.kernels.lanes import absolute, load, splat, store, where
from metaopt.kernels.streams import below, uniform
from metaopt.optimizers.base import Board, draw_point
from metaopt.optimizers.operators import scale
from metaopt.optimizers.population import Population, sort_members
from metaopt.optimizers.swarm import Particles, Swarm, fly, land, pull_unevenly

_GROUPS, _SPEED, _PATIENCE = 5, 0.4, 7


@helper
def _draw_sources(
    stream: Record, values: Floats, size: int, i: int, sources: Ints, dim: int
) -> None:
    """Whose best point each coordinate of the exemplar follows."""
    chance = 0.05 + 0.45 * math.exp(10.0 * i / (size - 1)) / (math.exp(10.0) - 1.0)
    for coordinate in range(dim):
        sources[coordinate] = i
        if uniform(stream) < chance:
            one, other = below(stream, size), below(stream, size)
            sources[coordinate] = one if values[one] <= values[other] else other


@helper
def _steepest(population: Population, run: int, i: int, x: Floats, out: Floats, dim: int) -> None:
    """In each coordinate, the other best point that gains the most over p for its distance."""
    p, values, size = population.members[run], population.values[run], population.census[run].size
    order, own, better = population.order[run], finite(values[i]), 0
    while finite(values[order[better]]) < own:
        better += 1
    rivals = better if better > 0 else size  # if any is better, no other could be steeper
    for start in range(0, dim, LANES):
        # Slopes are compared as fractions, since a division takes four times as long.
        rise, span, found, here = splat(-1.0), splat(0.0), load(p[i], start), load(x, start)
        for j in order[:rivals]:
            if j != i:
                other, gain = load(p[j], start), splat(own - finite(values[j]))
                gap = absolute(here - other) + 1e-30
                is_steeper = gain * span > rise * gap
                found = where(is_steeper, other, found)
                rise, span = where(is_steeper, gain, rise), where(is_steeper, gap, span)
        store(out, start, found)


@kernel
def _ask(
    board: Board,
    population: Population,
    particles: Particles,
    actions: Floats,
    sources: Ints,
    target: Floats,
    rows: Ints,
) -> None:
    for run in rows:
        stream, dim, size = board.streams[run], board.status[run].dim, population.census[run].size
        sort_members(population, run)
        for i in range(size):
            x, v, p = particles.positions[run, i], particles.velocities[run, i], population.members
            a = actions[run, i % _GROUPS]
            total = a[0] + a[1] + a[2] + a[3]
            strength = 8.0 * a[5] / total if total else 0.0
            scale(v, 0.1 + 0.8 * a[4], dim)
            for coordinate in range(len(target)):
                source = sources[run, i, coordinate] if coordinate < dim else -1
                target[coordinate] = p[run, source, coordinate] if source >= 0 else 0.0
            pull_unevenly(stream, v, strength * a[0], target, x, dim)
            _steepest(population, run, i, x, target, dim)
            pull_unevenly(stream, v, strength * a[1], target, x, dim)
            pull_unevenly(stream, v, strength * a[2], board.best_points[run], x, dim)
            pull_unevenly(stream, v, strength * a[3], p[run, i], x, dim)
            if uniform(stream) < 0.02 * a[6] * particles.stagnation[run, i]:
                draw_point(stream, x, dim)
            fly(x, v, board.points[run, i], _SPEED, dim)
        board.asked[run] = size


@kernel
def _tell(
    board: Board, population: Population, particles: Particles, sources: Ints, is_first: bool,
    rows: Ints,
) -> None:  # fmt: skip
    for run in rows:
        stream, dim, size = board.streams[run], board.status[run].dim, population.census[run].size
        for i in range(0 if is_first else size):
            land(board, population, particles, run, i, i)
        for i in range(size):
            if is_first or particles.stagnation[run, i] > _PATIENCE:
                _draw_sources(stream, population.values[run], size, i, sources[run, i], dim)
                particles.stagnation[run, i] = 0


class EnsembleSwarm(Swarm):
    first_speed = _SPEED

    def __init__(self, board: Board, max_dim: int, budget: int, params: Any) -> None:
        super().__init__(board, max_dim, budget, params)
        runs = len(board.status)
        self.actions, self._target = np.zeros((runs, _GROUPS, 7)), aligned_zeros(padded(max_dim))
        self.sources = np.zeros((runs, params.population, max_dim), np.int64)

    def tell_first(self, rows: Ints) -> None:
        super().tell_first(rows)
        self._run(_tell, rows, self.population, self.particles, self.sources, True)

    @in_kernels
    def ask(self) -> Calls:
        arrays = self.actions, self.sources, self._target
        yield _ask, self.board, self.population, self.particles, *arrays

    @in_kernels
    def tell(self) -> Calls:
        yield _tell, self.board, self.population, self.particles, self.sources, False


class RLEPSOActions(PaperActions):
    kind, default_population, member_axis, baselines = EnsembleSwarm, 40, _GROUPS, ("pso",)
    names = ("exemplar", "steepest", "swarm_pull", "own_pull", "inertia", "strength", "restarts")
    space = spaces.Box(0.0, 1.0, (len(names),), np.float32)

    def _steer(self, rows: Ints, actions: Floats) -> None:
        self.optimizer.actions[rows] = unit_shares(actions)


class RLEPSOFeatures(PaperFeatures):
    """2t − 1 alone, so a policy is a schedule."""

    names = ("budget-used",)

    def observe(self, rows: Ints) -> Floats:
        return 2 * self._progress(rows)[:, None] - 1
