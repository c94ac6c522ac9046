"""RL-PSO (Wu and Wang, Engineering Optimization, 2022): the swarm's pull in each move."""

from typing import Any

import numpy as np
from gymnasium import spaces

from metaopt.engine.engine import Engine
from metaopt.envs.published.common import (
    MOVE,
    PaperFeatures,
    TurnActions,
    finite,
    share_of,
    unit_shares,
)
from metaopt.kernels.arrays import Floats, Ints, Records
from metaopt.kernels.chain import Calls, in_kernels
from metaopt.kernels.compile import kernel
from metaopt.kernels.streams import uniform
from metaopt.optimizers.base import Board
from metaopt.optimizers.operators import scale
from metaopt.optimizers.population import Population
from metaopt.optimizers.swarm import Particles, Swarm, falling_inertia, fly, land, pull

_PULL, _SPEED, _LARGEST_REWARD = 2.05, 0.2, 1e3


@kernel
def _ask(
    board: Board, population: Population, particles: Particles, state: Records, rows: Ints
) -> None:
    for run in rows:
        i, dim = state[run].member, board.status[run].dim
        x, v = particles.positions[run, i], particles.velocities[run, i]
        scale(v, falling_inertia(board, run), dim)
        pull(v, _PULL * uniform(board.streams[run]), population.members[run, i], x, dim)
        pull(v, _PULL * state[run].action, board.best_points[run], x, dim)
        fly(x, v, board.points[run, 0], _SPEED, dim)
        board.asked[run] = 1


@kernel
def _tell(
    board: Board, population: Population, particles: Particles, state: Records, rows: Ints
) -> None:
    for run in rows:
        own = state[run]
        drop = finite(particles.values[run, own.member]) - finite(board.values[run, 0])
        span = finite(own.scale) - finite(board.status[run].best)
        own.reward = share_of(drop, span, _LARGEST_REWARD)
        land(board, population, particles, run, own.member, 0)
        own.member = (own.member + 1) % population.census[run].size


class MoveByMoveSwarm(Swarm):
    """A run's `scale` is its worst starting value that is defined."""

    first_speed = _SPEED

    def __init__(self, board: Board, max_dim: int, budget: int, params: Any) -> None:
        super().__init__(board, max_dim, budget, params)
        self.state = np.zeros(len(board.status), MOVE)

    def tell_first(self, rows: Ints) -> None:
        super().tell_first(rows)
        self.state["member"][rows] = 0
        values = self.particles.values[rows]
        self.state["scale"][rows] = values.max(axis=1, where=values < np.inf, initial=-np.inf)

    @in_kernels
    def ask(self) -> Calls:
        yield _ask, self.board, self.population, self.particles, self.state

    @in_kernels
    def tell(self) -> Calls:
        yield _tell, self.board, self.population, self.particles, self.state


class RLPSOActions(TurnActions):
    kind, baselines = MoveByMoveSwarm, ("pso",)
    names = ("swarm_pull",)
    space = spaces.Box(0.0, 1.0, (1,), np.float32)

    def _steer(self, rows: Ints, actions: Floats) -> None:
        super()._steer(rows, unit_shares(actions[:, 0]))


class RLPSOFeatures(PaperFeatures):
    """The coordinates of g, then of the particle whose turn it is, in [−1, 1]."""

    needs_one_dim = True

    def __init__(self, engine: Engine, actions: RLPSOActions) -> None:
        super().__init__(engine, actions)
        self.names = tuple(f"{point}{k + 1}" for point in "gx" for k in range(engine.max_dim))

    def observe(self, rows: Ints) -> Floats:
        swarm, dim = self._optimizer, self._engine.max_dim
        x = swarm.particles.positions[rows, swarm.state["member"][rows], :dim]
        return np.hstack([swarm.board.best_points[rows, :dim], x])
