"""DE-DQN (Tan and Li, Applied Soft Computing, 2021): a mutation for each generation."""

import numpy as np
from gymnasium import spaces

from metaopt.engine.engine import Engine
from metaopt.envs.published.common import PaperFeatures
from metaopt.envs.published.walks import WALK_FEATURES, WalkingActions
from metaopt.kernels.arrays import LANES, Floats, Ints
from metaopt.kernels.compile import kernel
from metaopt.kernels.lanes import load, store
from metaopt.kernels.maths import maximum, minimum
from metaopt.kernels.streams import uniform_lanes
from metaopt.optimizers.base import Board
from metaopt.optimizers.de import DE, MUTATIONS, DEParams
from metaopt.optimizers.population import Population


@kernel
def _ask_walk(board: Board, population: Population, rows: Ints) -> None:
    """The paper's walk wraps round the members' bounding box, so its points are uniform there."""
    for run in rows:
        x, size = population.members[run], population.census[run].size
        for start in range(0, board.status[run].dim, LANES):
            low = high = load(x[0], start)
            for i in range(1, size):
                low, high = minimum(low, load(x[i], start)), maximum(high, load(x[i], start))
            for k in range(size):
                inside = low + uniform_lanes(board.streams[run]) * (high - low)
                store(board.points[run, k], start, minimum(inside, high))
        board.asked[run] = size


class DEDQNActions(WalkingActions):
    kind, from_population = DE, False
    names = ("rand/1", "current-to-rand/1", "best/2")
    space = spaces.Discrete(len(names))

    def _parameters(self, population: int | None) -> DEParams:
        return DEParams(f=0.5, cr=0.5, population=population)  # type: ignore[arg-type]

    def attach(self, engine: Engine) -> None:
        super().attach(engine)
        self.optimizer.settings["clips"] = True
        self._ages = np.ones((len(engine.used), self.params.population))

    def start(self, rows: Ints) -> None:
        super().start(rows)
        self._ages[rows] = 1.0

    def most_steps(self, rows: Ints) -> Ints:
        return np.maximum(1, super().most_steps(rows) // 2)

    def _steer(self, rows: Ints, actions: Ints) -> None:
        mutations = np.array([*map(MUTATIONS.index, self.names)])
        self.optimizer.settings["mutation"][rows] = mutations[actions]

    def _ask_walk(self, rows: Ints) -> None:
        self._call(_ask_walk, self._engine.board, self.optimizer.population, rows)

    def _earned(self, rows: Ints) -> Floats:
        members = rows, slice(self.params.population)
        accepted = self.optimizer.population.values[members] == self._engine.board.values[members]
        self._ages[rows] = ages = np.where(accepted, 1.0, self._ages[rows] + 1)
        return (1 / ages).mean(axis=1)


class DEDQNFeatures(PaperFeatures):
    names = WALK_FEATURES
    _actions: DEDQNActions

    def observe(self, rows: Ints) -> Floats:
        return self._actions.walked[rows]
