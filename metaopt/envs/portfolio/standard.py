"""The members of Portfolio-v0. They have actions and features beyond what any optimizer gets.

A member that has not run yet shows zeros. An untrained agent seldom orders a restart, or it would
never see CMA-ES converge.
"""

import functools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from metaopt.envs.features import PopulationFeatures, decades, level
from metaopt.envs.portfolio.member import Member, starting_size
from metaopt.kernels.arrays import Floats, Ints, Records, record_type
from metaopt.kernels.compile import DirectCalls, kernel
from metaopt.optimizers.base import Board, Optimizer
from metaopt.optimizers.bfgs import BFGS
from metaopt.optimizers.cma.racing import RacingCMAES, Start
from metaopt.optimizers.cma.state import FIRST_SIGMA, CMAState, default_size, variance
from metaopt.optimizers.coordinate import CoordinateParams, CoordinateSearch
from metaopt.optimizers.l_shade import LShade, LShadeParams


class _SmallLShade(LShade):
    @classmethod
    @functools.lru_cache(maxsize=1024)
    def population_size(cls, dim: int, budget: int, params: LShadeParams) -> int:
        return int(starting_size(dim, budget))


class SmallDE(Member):
    """L-SHADE on the starting points, which are few enough to get somewhere in a few periods."""

    kind, params, prefix, adopts_start = _SmallLShade, LShadeParams(), "de-", True
    actions: Mapping[str, float] = {"de-adaptive": 0.6, "de-separable": 0.3, "de-rotated": 0.3}
    feature_names = (*PopulationFeatures.names, "de-f", "de-cr")
    # The centre of CR. NaN leaves it to the memory.
    _CR: Mapping[str, float] = {"de-adaptive": math.nan, "de-separable": 0.0, "de-rotated": 1.0}

    def attach(self, board: Board, max_dim: int, budget: int) -> None:
        super().attach(board, max_dim, budget)
        self._features = PopulationFeatures(board, self.optimizer.population)

    def reset(self, rows: Ints) -> None:
        self.optimizer.begin(rows)
        self.optimizer.tell_first(rows)
        self._features.reset(rows)

    def hand_over(self, rows: Ints, action: str) -> None:
        self.optimizer.fixed_cr[rows] = self._CR[action]

    def observe(self, rows: Ints, scales: Floats, out: Floats) -> None:
        self._features.observe(rows, scales, out)
        memory = self.optimizer.memory
        out[:, -2] = 2 * memory.mean_f[rows].mean(axis=1) - 1
        out[:, -1] = 2 * np.maximum(memory.mean_cr[rows], 0.0).mean(axis=1) - 1


Order = tuple[float, Start]  # an action's odds, and the start that it orders

_CMA_FEATURES = (
    "spread", "gap", "gap-in-spreads", "gain", "narrowing", "step", "condition", "population",
    "age", "restarts", "first-step", "share-planned",
)  # fmt: skip
_TREND = record_type(
    born=np.int64,
    generation=np.int64,
    median=np.float64,
    step=np.float64,
    gain=np.float64,
    narrowing=np.float64,
)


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
        mean_square = 0.0
        for i in range(status.dim):
            mean_square += variance(state, run, i) / status.dim
        step = search.sigma * math.sqrt(mean_square)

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
        out[k, 8] = 2 * math.sqrt(min(search.spent / status.budget, 1.0)) - 1


class RacingMember(Member):
    """The action that is its name goes on where it left off. Each other one orders a new start."""

    kind, params = RacingCMAES, RacingCMAES.Params()

    def __init__(self, name: str, odds: float, first: Start, orders: Mapping[str, Order]) -> None:
        self.prefix, self._first = f"{name}-", first
        self._starts = {self.prefix + key: start for key, (_, start) in orders.items()}
        self.actions = {name: odds} | {self.prefix + key: each for key, (each, _) in orders.items()}
        self.feature_names = tuple(self.prefix + each for each in _CMA_FEATURES)

    def attach(self, board: Board, max_dim: int, budget: int) -> None:
        super().attach(board, max_dim, budget)
        self._trends, self._call = np.zeros(len(board.status), _TREND), DirectCalls()

    def share_memory(self, earlier: Sequence[Member]) -> None:
        """A generation's samples are a quarter of an environment's memory."""
        for other in (each.optimizer.state for each in earlier if each.kind is self.kind):
            cma = self.optimizer
            cma.state = cma.state._replace(normals=other.normals, steps=other.steps)

    def reset(self, rows: Ints) -> None:
        super().reset(rows)
        self.optimizer.starts[rows], self._trends["born"][rows] = self._first, -1

    def hand_over(self, rows: Ints, action: str) -> None:
        if action in self._starts:
            self.optimizer.switch_to(rows, self._starts[action])

    def observe(self, rows: Ints, scales: Floats, out: Floats) -> None:
        cma = self.optimizer
        state = self.board, cma.state, cma.starts, self._trends
        self._call(_observe_cma, *state, scales, np.ascontiguousarray(rows, np.int64), out)


class SmallCMA(RacingMember):
    def __init__(self) -> None:
        orders = {"local": (0.1, Start(0.0, 0.02, True)), "anywhere": (0.1, Start(0.2, 0.1, False))}
        super().__init__("small-cma", 1.5, Start(0.0, 0.3, True), orders)


class LargeCMA(RacingMember):
    def __init__(self) -> None:
        orders = {
            "local": (0.07, Start(0.8, 0.015, True)),
            "nearby": (0.07, Start(1.0, 0.08, True)),
            "anywhere": (0.07, Start(0.6, FIRST_SIGMA, False)),
            "huge": (0.07, Start(1.8, 0.3, False)),
        }
        super().__init__("large-cma", 4.0, Start(0.8, 0.25, True), orders)


@kernel
def _observe_bfgs(
    status: Records, searches: Records, scales: Floats, rows: Ints, out: Floats
) -> None:
    for k, run in enumerate(rows):
        best, search = status[run].best, searches[run]
        if search.searches > 0:
            out[k, 0] = level(search.value - best, scales[k])
            out[k, 1] = level(search.last_gain, scales[k])
            out[k, 2] = decades(search.length, -10.0, 1.0)
            out[k, 3] = decades(1.0 + search.iteration, 0.0, 3.0)
            out[k, 4] = decades(float(search.searches), 0.0, 3.0)
            out[k, 5] = decades(search.iterations / search.searches, 0.0, 2.5)
            out[k, 6] = 2 * math.sqrt(search.repeats / search.searches) - 1
            out[k, 7] = level(search.polished - best, scales[k])


class Newton(Member):
    """BFGS. Its actions say where new searches start."""

    kind, params, prefix = BFGS, BFGS.Params(), "newton-"
    actions: Mapping[str, float] = {"newton-nearby": 0.7, "newton-anywhere": 0.7}
    feature_names: tuple[str, ...] = (
        "newton-gap", "newton-gain", "newton-step", "newton-iteration", "newton-searches",
        "newton-iterations-per-search", "newton-repeats", "newton-unpolished",
    )  # fmt: skip

    def reset(self, rows: Ints) -> None:
        self.optimizer.forget(rows)

    def hand_over(self, rows: Ints, action: str) -> None:
        self.optimizer.resume(rows, anywhere=action == "newton-anywhere")

    def observe(self, rows: Ints, scales: Floats, out: Floats) -> None:
        _observe_bfgs(self.board.status, self.optimizer.state.searches, scales, rows, out)

    def uncounted(self, rows: Ints) -> Ints:
        """Its probes for noise. A turn spent on them would look as if BFGS had failed."""
        return self.optimizer.state.searches["probed"][rows]


@kernel
def _observe_coordinate(
    status: Records, searches: Records, scales: Floats, rows: Ints, out: Floats
) -> None:
    for k, run in enumerate(rows):
        search = searches[run]
        if not math.isnan(search.value):
            out[k, 0] = level(search.value - status[run].best, scales[k])
            out[k, 1] = decades(search.interaction, -4.0, 0.0)
            out[k, 2] = 2 * search.success - 1
            out[k, 3] = decades(1.0 + search.sweeps, 0.0, 2.5)


class Coordinate(Member):
    """The coordinate search, which moves to the best point when another member has found it."""

    kind: type[Optimizer] = CoordinateSearch
    params, prefix = CoordinateParams(bisect_every=0), "coordinate-"
    actions: Mapping[str, float] = {"coordinate": 0.7}
    feature_names = (
        "coordinate-gap", "coordinate-interaction", "coordinate-success", "coordinate-sweeps",
    )  # fmt: skip

    def reset(self, rows: Ints) -> None:
        self.optimizer.forget(rows)

    def hand_over(self, rows: Ints, action: str) -> None:
        self.optimizer.resume(rows)

    def observe(self, rows: Ints, scales: Floats, out: Floats) -> None:
        _observe_coordinate(self.board.status, self.optimizer.state.searches, scales, rows, out)
