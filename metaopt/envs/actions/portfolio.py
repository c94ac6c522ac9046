"""The portfolio: each period goes to one of five optimizers.

They keep their own states, and meet only in the best point so far. So trying one costs a period,
and undoes nothing that another has achieved.
"""

import math

import numpy as np
from gymnasium import spaces

from metaopt.engine.engine import Engine
from metaopt.envs.parts import PeriodicActions
from metaopt.kernels.arrays import Ints
from metaopt.optimizers.cma.racing import RacingCMAES, Start
from metaopt.optimizers.cma.state import FIRST_SIGMA
from metaopt.optimizers.coordinate import CoordinateSearch
from metaopt.optimizers.l_shade import LShade
from metaopt.optimizers.quasi_newton import QuasiNewton

OPTIMIZER_NAMES = ("de", "small-cma", "large-cma", "newton", "coordinate")
_DE, _SMALL, _LARGE, _NEWTON, _COORDINATE = range(len(OPTIMIZER_NAMES))
_SMALL_START, _LARGE_START = Start(0.0, 0.3, True), Start(0.8, 0.25, True)

# Each action's optimizer, its odds for an untrained agent, and what that optimizer is told: the
# centre of CR (NaN leaves it to the memory), a way to start, or whether to start again anywhere.
# Frequent restarts would keep an untrained agent from ever seeing CMA-ES converge.
_ACTIONS: dict[str, tuple[int, float, float | Start | None]] = {
    "de-adaptive": (_DE, 0.6, math.nan),
    "de-separable": (_DE, 0.3, 0.0),
    "de-rotated": (_DE, 0.3, 1.0),
    "small-cma": (_SMALL, 1.5, None),
    "small-cma-local": (_SMALL, 0.1, Start(0.0, 0.02, True)),
    "small-cma-anywhere": (_SMALL, 0.1, Start(0.2, 0.1, False)),
    "large-cma": (_LARGE, 4.0, None),
    "large-cma-local": (_LARGE, 0.07, Start(0.8, 0.015, True)),
    "large-cma-nearby": (_LARGE, 0.07, Start(1.0, 0.08, True)),
    "large-cma-anywhere": (_LARGE, 0.07, Start(0.6, FIRST_SIGMA, False)),
    "large-cma-huge": (_LARGE, 0.07, Start(1.8, 0.3, False)),
    "newton-nearby": (_NEWTON, 0.7, False),
    "newton-anywhere": (_NEWTON, 0.7, True),
    "coordinate": (_COORDINATE, 0.7, None),
}
OPTIMIZER_OF_ACTION = np.array([optimizer for optimizer, _, _ in _ACTIONS.values()])


class _SmallLShade(LShade):
    """Small enough to get somewhere on a share of the budget."""

    @classmethod
    def capacity(cls, dim: int, budget: int) -> int:
        return max(8, min(round(math.sqrt(budget / 8)), 20 + 18 * dim))


class PortfolioActions(PeriodicActions):
    names = tuple(_ACTIONS)
    prior = tuple(odds for _, odds, _ in _ACTIONS.values())
    baselines = ("l-shade", "ipop-cma-es")

    def __init__(self, period: int | None = None) -> None:
        self.space = spaces.Discrete(len(self.names))
        super().__init__(period)

    def capacity(self, dim: int, budget: int) -> int:
        kinds = _SmallLShade, RacingCMAES, QuasiNewton, CoordinateSearch
        return max(kind.capacity(dim, budget) for kind in kinds)

    def attach(self, engine: Engine) -> None:
        self._engine, shape = engine, (engine.board, engine.max_dim, engine.budget)
        self.de = _SmallLShade(*shape)
        self.small_cma = RacingCMAES(*shape, _SMALL_START)
        self.large_cma = RacingCMAES(*shape, _LARGE_START)
        self.large_cma.share_samples_with(self.small_cma)
        self.newton, self.coordinate = QuasiNewton(*shape), CoordinateSearch(*shape)
        self._optimizers = self.de, self.small_cma, self.large_cma, self.newton, self.coordinate
        self.latest = np.zeros(len(engine.used), np.int64)  # each run's last action, or −1

    def start(self, rows: Ints) -> None:
        self._engine.start(self.de, rows)
        for optimizer in self._optimizers[1:]:
            optimizer.tell_first(rows)
        self.latest[rows] = -1

    def apply(self, rows: Ints, actions: Ints) -> None:
        self.latest[rows] = actions
        for action, (number, _, order) in enumerate(_ACTIONS.values()):
            if len(chosen := rows[actions == action]):
                self._prepare(number, order, chosen)
        numbers = OPTIMIZER_OF_ACTION[actions]
        # Probes for noise are not part of a period, or a turn would look as if BFGS had failed.
        probed = self.newton.state.searches["probed"]
        until, earlier = self._period_ends(rows, probed[rows]), probed[rows]
        for number, optimizer in enumerate(self._optimizers):
            if (own := numbers == number).any():
                self._engine.advance(optimizer, rows[own], until[own])
        while (owed := (probed[rows] > earlier) & ~self._engine.finished[rows]).any():
            until, earlier = until + probed[rows] - earlier, probed[rows]
            owed &= self._engine.used[rows] < until
            self._engine.advance(self.newton, rows[owed], until[owed])

    def _prepare(self, number: int, order: float | Start | None, rows: Ints) -> None:
        if isinstance(order, Start):
            (self.small_cma if number == _SMALL else self.large_cma).switch_to(rows, order)
        elif number == _DE:
            self.de.fixed_cr[rows] = order
        elif number == _NEWTON:
            self.newton.resume(rows, anywhere=bool(order))
        elif number == _COORDINATE:
            self.coordinate.resume(rows)
