"""Global-best particle swarm optimization, with Clerc and Kennedy's (2002) constriction values.

The population holds each particle's best point. A particle that leaves the box stops at its wall.
"""

from dataclasses import dataclass

import numpy as np

from metaopt.inputs.settings import setting
from metaopt.kernels.arrays import LANES, Floats, Ints, Records, aligned_zeros, padded, record_type
from metaopt.kernels.compile import kernel
from metaopt.kernels.lanes import absolute, load, store, where
from metaopt.kernels.maths import maximum, minimum
from metaopt.kernels.streams import uniform_lanes
from metaopt.optimizers import parameters
from metaopt.optimizers.base import Board, OptimizerParams, copy_point, draw_point
from metaopt.optimizers.population import Population, PopulationOptimizer

_SETTINGS = record_type(inertia=np.float64, cognitive=np.float64, social=np.float64)


@dataclass(frozen=True)
class PSOParams(OptimizerParams):
    inertia: float = setting(0.7298, "the share of its velocity that a particle keeps (w)", high=2)
    cognitive: float = setting(1.49618, "the pull towards a particle's best point (c1)", high=5)
    social: float = setting(1.49618, "the pull towards the swarm's best point (c2)", high=5)
    population: int = parameters.population(40, low=2)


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
        stream, chosen = board.streams[run], settings[run]
        for i in range(positions.shape[1]):
            for start in range(0, board.status[run].dim, LANES):
                x = load(positions[run, i], start)
                to_personal_best = load(population.members[run, i], start) - x
                to_global_best = load(board.best_points[run], start) - x
                v = chosen.inertia * load(velocities[run, i], start)
                v += chosen.cognitive * uniform_lanes(stream) * to_personal_best
                v += chosen.social * uniform_lanes(stream) * to_global_best
                moved = minimum(maximum(x + v, -1.0), 1.0)
                store(velocities[run, i], start, where(absolute(x + v) > 1.0, 0.0, v))
                store(positions[run, i], start, moved)
                store(board.points[run, i], start, moved)
        board.asked[run] = positions.shape[1]


class PSO(PopulationOptimizer):
    Params = PSOParams

    def __init__(self, board: Board, max_dim: int, budget: int, params: PSOParams) -> None:
        super().__init__(board, max_dim, budget, params)
        runs = len(board.status)
        self.settings = np.zeros(runs, _SETTINGS)  # an agent may write them between generations
        self.settings[:] = params.inertia, params.cognitive, params.social
        self._positions = aligned_zeros(runs, params.population, padded(max_dim))
        self._velocities = aligned_zeros(runs, params.population, padded(max_dim))

    def tell_first(self, rows: Ints) -> None:
        super().tell_first(rows)
        _launch(self.board, self._positions, self._velocities, rows)

    def ask(self, rows: Ints) -> None:
        self._run(_ask, rows, self.population, self.settings, self._positions, self._velocities)
