"""Global-best particle swarm optimization, with Clerc and Kennedy's (2002) constriction values.

The population holds each particle's best point. A particle that leaves the box stops at its wall.
Three parameters, all off by default, depart from it:
- with `pbest`, one of the best few particles attracts, as in JADE, so the swarm stays varied;
- `linearity` moves the random factors towards one for all coordinates, which follows rotated
  valleys (Wilke, Kok and Groenwold, 2007);
- with `cr` below 1, a particle tries its position in only some coordinates, and its best point in
  the others, as in Kennedy's bare-bones swarm (2003). That suits separable functions.
"""

from dataclasses import dataclass

import numpy as np

from metaopt.inputs.settings import setting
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
from metaopt.kernels.compile import inline, kernel
from metaopt.kernels.lanes import Lanes, absolute, load, store, where
from metaopt.kernels.maths import maximum, minimum
from metaopt.kernels.streams import below, uniform, uniform_lanes
from metaopt.optimizers import parameters
from metaopt.optimizers.base import Board, OptimizerParams, copy_point, draw_point
from metaopt.optimizers.operators import best_count, cross_binomial
from metaopt.optimizers.population import Population, PopulationOptimizer, sort_members

_SETTINGS = record_type(
    inertia=float, cognitive=float, social=float, cr=float, pbest=float, linearity=float
)


@dataclass(frozen=True)
class PSOParams(OptimizerParams):
    inertia: float = setting(0.7298, "the share of its velocity that a particle keeps (w)", high=2)
    cognitive: float = setting(1.49618, "the pull towards a particle's best point (c1)", high=5)
    social: float = setting(1.49618, "the pull towards the swarm's best point (c2)", high=5)
    population: int = parameters.population(40, low=2)
    cr: float = setting(
        1.0, "the share of coordinates in which a particle tries its position", high=1
    )
    pbest: float = parameters.pbest(0.0)
    linearity: float = setting(0.0, "how far all coordinates share their random factors", high=1)


@kernel
def _launch(board: Board, positions: Floats, velocities: Floats, rows: Ints) -> None:
    """Start each particle with half the way to a random point as its velocity."""
    for run in rows:
        dim = board.status[run].dim
        for i in range(positions.shape[1]):
            x, v = positions[run, i], velocities[run, i]
            copy_point(board.points[run, i], x, dim)
            draw_point(board.streams[run], v, dim)
            for start in range(0, dim, LANES):
                store(v, start, 0.5 * (load(v, start) - load(x, start)))


@inline
def _factors(stream: Record, shared: float, linearity: float) -> Lanes:
    return shared + (1.0 - linearity) * uniform_lanes(stream)


@kernel
def _ask(
    board: Board,
    population: Population,
    settings: Records,
    positions: Floats,
    velocities: Floats,
    rows: Ints,
) -> None:
    for run in rows:
        stream, size, by_member = board.streams[run], positions.shape[1], settings.shape[1] > 1
        if by_member or settings[run, 0].pbest:
            sort_members(population, run)
        for i in range(size):
            chosen = settings[run, i * by_member]
            leader, linearity, r1, r2 = board.best_points[run], chosen.linearity, 0.0, 0.0
            if chosen.pbest:
                rank = below(stream, best_count(chosen.pbest, size))
                leader = population.members[run, population.order[run, rank]]
            if linearity:
                r1, r2 = linearity * uniform(stream), linearity * uniform(stream)
            for start in range(0, board.status[run].dim, LANES):
                x = load(positions[run, i], start)
                to_personal_best = load(population.members[run, i], start) - x
                to_leader = load(leader, start) - x
                v = chosen.inertia * load(velocities[run, i], start)
                v += chosen.cognitive * _factors(stream, r1, linearity) * to_personal_best
                v += chosen.social * _factors(stream, r2, linearity) * to_leader
                moved = minimum(maximum(x + v, -1.0), 1.0)
                store(velocities[run, i], start, where(absolute(x + v) > 1.0, 0.0, v))
                store(positions[run, i], start, moved)
                store(board.points[run, i], start, moved)
            if chosen.cr < 1.0:
                trial, best = board.points[run, i], population.members[run, i]
                cross_binomial(stream, trial, best, chosen.cr, board.status[run].dim)
        board.asked[run] = size


class PSO(PopulationOptimizer):
    Params = PSOParams

    def __init__(self, board: Board, max_dim: int, budget: int, params: PSOParams) -> None:
        super().__init__(board, max_dim, budget, params)
        runs = len(board.status)
        # An agent may write them between generations, and give them a member axis.
        self.settings = np.zeros(runs, _SETTINGS)
        self.settings[:] = tuple(getattr(params, name) for name in _SETTINGS.names or ())
        self._positions = aligned_zeros(runs, params.population, padded(max_dim))
        self._velocities = aligned_zeros(runs, params.population, padded(max_dim))

    def tell_first(self, rows: Ints) -> None:
        super().tell_first(rows)
        _launch(self.board, self._positions, self._velocities, rows)

    @in_kernels
    def ask(self) -> Calls:
        settings = self.settings.reshape(len(self.settings), -1)
        yield _ask, self.board, self.population, settings, self._positions, self._velocities
