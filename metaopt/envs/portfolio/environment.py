"""The portfolio: each period goes to one of five optimizers.

They keep their own states, and meet only in the best point so far. So trying one costs a period,
and undoes nothing that another has achieved.

Features of the portfolio: the run, each optimizer's state and record, and the last action.

An optimizer that has not run yet shows zeros.
"""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from metaopt.engine.engine import Engine
from metaopt.envs.features import SearchFeatures, decades, level
from metaopt.envs.parts import PeriodicActions
from metaopt.kernels.arrays import Floats, Ints, Records, record_type
from metaopt.kernels.compile import kernel
from metaopt.optimizers.base import Board
from metaopt.optimizers.cma.racing import RacingCMAES, Start
from metaopt.optimizers.cma.state import FIRST_SIGMA, CMAState, default_size
from metaopt.optimizers.coordinate import CoordinateSearch
from metaopt.optimizers.l_shade import LShade, LShadeParams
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
    def capacity(cls, dim: int, budget: int, params: LShadeParams) -> int:
        return max(8, min(round(math.sqrt(budget / 8)), 20 + 18 * dim))


class PortfolioActions(PeriodicActions):
    names = tuple(_ACTIONS)
    prior = tuple(odds for _, odds, _ in _ACTIONS.values())
    baselines = ("l-shade", "ipop-cma-es")

    def __init__(self, period: int | None = None) -> None:
        self.space = spaces.Discrete(len(self.names))
        super().__init__(period)

    def capacity(self, dim: int, budget: int) -> int:
        kinds: tuple[Any, ...] = _SmallLShade, RacingCMAES, QuasiNewton, CoordinateSearch
        return max(kind.capacity(dim, budget, kind.Params()) for kind in kinds)

    def attach(self, engine: Engine) -> None:
        self._engine, shape = engine, (engine.board, engine.max_dim, engine.budget)
        self.de = _SmallLShade(*shape, LShadeParams())
        self.small_cma = RacingCMAES(*shape, RacingCMAES.Params(), _SMALL_START)
        self.large_cma = RacingCMAES(*shape, RacingCMAES.Params(), _LARGE_START)
        self.large_cma.share_samples_with(self.small_cma)
        self.newton = QuasiNewton(*shape, QuasiNewton.Params())
        self.coordinate = CoordinateSearch(*shape, CoordinateSearch.Params())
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


_CMA_NAMES = (
    "spread", "gap", "gap-in-spreads", "gain", "narrowing", "step", "condition", "population",
    "age", "restarts", "first-step", "share-planned",
)  # fmt: skip
_LOCAL_NAMES = (
    "newton-gap", "newton-gain", "newton-step", "newton-iteration", "newton-searches",
    "newton-iterations-per-search", "newton-repeats", "newton-unpolished",
    "coordinate-gap", "coordinate-interaction", "coordinate-success", "coordinate-sweeps",
)  # fmt: skip
_RECORD_NAMES = ("share", "idle", "best-gain", "gain-trend", "found-best")
_TREND = record_type(
    born=np.int64,
    generation=np.int64,
    median=np.float64,
    step=np.float64,
    gain=np.float64,
    narrowing=np.float64,
)
_RECORD = record_type(
    spent=np.int64,
    idle=np.int64,  # evaluations that it has spent since it last lowered the best value
    gain=np.float64,  # by how much it did
    earlier_gain=np.float64,
)
_SEEN = record_type(used=np.int64, best=np.float64, finder=np.int64)


@kernel
def _observe_cma(
    board: Board,
    state: CMAState,
    starts: Records,
    trends: Records,
    scales: Floats,
    rows: Ints,
    out: Floats,
) -> None:
    for k, run in enumerate(rows):
        status, search, trend = board.status[run], state.searches[run], trends[run]
        if search.size == 0:
            continue
        out[k, 9] = decades(1.0 + search.restarts, 0.0, 2.0)
        out[k, 10] = decades(starts[run].sigma, -2.0, 0.0)
        out[k, 11] = starts[run].share - 1
        if search.generation == 0:
            continue
        spread = search.latest_median - search.latest_best
        variance = 0.0
        for i in range(status.dim):
            variance += state.covariance[run, i, i] / status.dim
        step = search.sigma * math.sqrt(variance)

        # The trend covers the last step in which this search ran.
        if trend.born != search.born:
            trend.gain, trend.narrowing = math.inf, step / starts[run].sigma
        elif trend.generation != search.generation:
            trend.gain = (trend.median - search.latest_median) / spread
            trend.narrowing = step / trend.step
        trend.born, trend.generation = search.born, search.generation
        trend.median, trend.step = search.latest_median, step

        gap = search.latest_best - status.best
        out[k, 0] = level(spread, scales[k])
        out[k, 1] = level(search.best - status.best, scales[k])
        out[k, 2] = decades(gap / spread, -2.0, 3.0)
        out[k, 3] = decades(trend.gain, -2.0, 3.0)
        out[k, 4] = decades(trend.narrowing, -1.5, 0.5)
        out[k, 5] = decades(step, -10.0, 0.0)
        out[k, 6] = decades(search.condition, 0.0, 8.0)
        out[k, 7] = decades(search.size / default_size(status.dim), 0.0, 1.5)
        out[k, 8] = 2 * math.sqrt(search.spent / status.budget) - 1


@kernel
def _observe_local(
    status: Records, newtons: Records, coordinates: Records, scales: Floats, rows: Ints, out: Floats
) -> None:
    for k, run in enumerate(rows):
        best, newton, coordinate = status[run].best, newtons[run], coordinates[run]
        if newton.searches > 0:
            out[k, 0] = level(newton.value - best, scales[k])
            out[k, 1] = level(newton.last_gain, scales[k])
            out[k, 2] = decades(newton.length, -10.0, 1.0)
            out[k, 3] = decades(1.0 + newton.iteration, 0.0, 3.0)
            out[k, 4] = decades(float(newton.searches), 0.0, 3.0)
            out[k, 5] = decades(newton.iterations / newton.searches, 0.0, 2.5)
            out[k, 6] = 2 * math.sqrt(newton.repeats / newton.searches) - 1
            out[k, 7] = level(newton.polished - best, scales[k])
        if not math.isnan(coordinate.value):
            out[k, 8] = level(coordinate.value - best, scales[k])
            out[k, 9] = decades(coordinate.interaction, -4.0, 0.0)
            out[k, 10] = 2 * coordinate.success - 1
            out[k, 11] = decades(1.0 + coordinate.sweeps, 0.0, 2.5)


@kernel
def _observe_records(
    status: Records,
    newtons: Records,
    records: Records,
    seen: Records,
    latest: Ints,
    scales: Floats,
    rows: Ints,
    out: Floats,
) -> None:
    """`latest[k]` is the optimizer that `rows[k]` has just run, or −1."""
    for k, run in enumerate(rows):
        now, before = status[run], seen[run]
        used = now.used - newtons[run].probed  # probes for noise say nothing about an optimizer
        if latest[k] >= 0:
            record = records[run, latest[k]]
            record.spent += used - before.used
            record.idle += used - before.used
            if now.best < before.best:
                record.earlier_gain, record.gain = record.gain, before.best - now.best
                record.idle, before.finder = 0, latest[k]
        before.used, before.best = used, now.best
        for number in range(records.shape[1]):
            record, own = records[run, number], out[k, number * len(_RECORD_NAMES) :]
            own[0] = math.sqrt(record.spent / now.budget)
            own[1] = math.sqrt(record.idle / now.budget)
            own[2] = level(record.gain, scales[k]) if record.gain > 0 else 0.0
            own[3] = decades(record.gain / record.earlier_gain, -3.0, 3.0) if record.gain > 0 else 0
            own[4] = record.gain > 0 and number == before.finder


class PortfolioFeatures(SearchFeatures):
    def __init__(self, engine: Engine, actions: PortfolioActions) -> None:
        groups = [
            [f"small-cma-{name}" for name in _CMA_NAMES],
            [f"large-cma-{name}" for name in _CMA_NAMES],
            [*_LOCAL_NAMES],
            [f"{optimizer}-{name}" for optimizer in OPTIMIZER_NAMES for name in _RECORD_NAMES],
            ["de-f", "de-cr"],
            [f"last:{name}" for name in actions.names],
        ]
        super().__init__(engine, actions.de.population, tuple(np.concatenate(groups).tolist()))
        self._group_ends = np.cumsum([len(group) for group in groups[:-1]])
        self._actions, runs = actions, len(engine.used)
        self._trends = np.zeros((2, runs), _TREND)
        self._records = np.zeros((runs, len(OPTIMIZER_NAMES)), _RECORD)
        self._seen = np.zeros(runs, _SEEN)

    def reset(self, rows: Ints) -> None:
        super().reset(rows)
        self._trends["born"][:, rows] = -1
        self._records[rows] = 0

    def _observe_own(self, rows: Ints, out: Floats) -> None:
        actions, board, scales = self._actions, self._board, self._histories["scale"][rows]
        *cma_columns, local, records, de, last = np.split(out, self._group_ends, axis=1)
        searches = actions.small_cma, actions.large_cma
        for cma, trends, columns in zip(searches, self._trends, cma_columns, strict=True):
            _observe_cma(board, cma.state, cma.starts, trends, scales, rows, columns)
        newtons, coordinates = actions.newton.state.searches, actions.coordinate.state.searches
        _observe_local(board.status, newtons, coordinates, scales, rows, local)
        taken = actions.latest[rows]
        latest = np.where(taken < 0, -1, OPTIMIZER_OF_ACTION[taken])
        _observe_records(
            board.status, newtons, self._records, self._seen, latest, scales, rows, records
        )
        de[:, 0] = 2 * actions.de.memory.mean_f[rows].mean(axis=1) - 1
        de[:, 1] = 2 * np.maximum(actions.de.memory.mean_cr[rows], 0.0).mean(axis=1) - 1
        last[:] = taken[:, None] == np.arange(len(actions.names))
