"""The local searches of Portfolio-v1."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from metaopt.envs.features import decades, level
from metaopt.envs.portfolio.member import Member
from metaopt.envs.portfolio.standard import Coordinate, Newton
from metaopt.kernels.arrays import Flags, Floats, Ints, Records
from metaopt.kernels.compile import kernel
from metaopt.optimizers.base import Board
from metaopt.optimizers.bfgs import BFGSParams
from metaopt.optimizers.bobyqa import BOBYQA, BOBYQAParams
from metaopt.optimizers.coordinate import CoordinateParams
from metaopt.optimizers.linear_algebra import dot, set_multiple
from metaopt.optimizers.slsqp import SLSQP, SLSQPParams
from metaopt.optimizers.unmixing import UnmixedSearch, UnmixingParams


@kernel
def _inherit(status: Records, axes: Floats, factor: Floats, rows: Ints) -> None:
    for run in rows:
        dim, is_whole = status[run].dim, True
        for i in range(dim):
            is_whole &= 0.0 < dot(axes[run, i], axes[run, i], dim) < math.inf
        for i in range(dim if is_whole else 0):
            length = math.sqrt(dot(axes[run, i], axes[run, i], dim))
            set_multiple(factor[run, i], 1 / length, axes[run, i], dim)


@kernel
def _observe_precision(searches: Records, scales: Floats, rows: Ints, out: Floats) -> None:
    for k, run in enumerate(rows):
        if searches[run].probed:
            out[k, -2] = level(searches[run].noise, scales[k])
            out[k, -1] = decades(float(searches[run].probed), 0.0, 3.0)


class InheritingNewton(Newton):
    """When it takes over the best point, it also takes the axes that the finder has learned."""

    params = BFGSParams(line="parabola")
    actions: Mapping[str, float] = {"newton-nearby": 2.5, "newton-anywhere": 0.7}
    feature_names = (*Newton.feature_names, "newton-noise", "newton-probes")

    def hand_over(self, rows: Ints, action: str) -> None:
        state = self.optimizer.state
        earlier = state.searches["searches"][rows]
        super().hand_over(rows, action)
        begun = rows[state.searches["searches"][rows] > earlier]
        finders = self.shared.finders[begun]
        for number in set(finders.tolist()) - {-1}:
            if (axes := self.all_axes[number]) is not None:
                _inherit(self.board.status, axes, state.factor, begun[finders == number])

    def observe(self, rows: Ints, scales: Floats, out: Floats) -> None:
        super().observe(rows, scales, out)
        _observe_precision(self.optimizer.state.searches, scales, rows, out)


class SeparableCoordinate(Coordinate):
    """On a function that seems separable, it keeps the turn for as long as it gains."""

    params = CoordinateParams(bisect_every=3, ambition=0.02, opening="parabola")

    def holds(self, rows: Ints) -> Flags:
        searches = self.optimizer.state.searches[rows]
        is_separable = (self.shared.interactions[rows] < 1e-6) & (searches["interaction"] < 1e-2)
        return is_separable & (searches["success"] > 0.3)


class Unmixed(Coordinate):
    """The coordinate search along axes of its own. "unmix" finds them, and gives them a trial."""

    kind, params, prefix = UnmixedSearch, UnmixingParams(), "unmixed-"
    actions: Mapping[str, float] = {"unmixed": 0.5, "unmix": 0.25}
    feature_names = ("unmixed-gap", "unmixed-interaction", "unmixed-success", "unmixed-sweeps")
    max_dim, stand_in = 50, "coordinate"
    _TRIAL = 12  # sweeps

    def hand_over(self, rows: Ints, action: str) -> None:
        is_new = (self.optimizer.axes.measures["rounds"][rows] == 0) | (action == "unmix")
        self.optimizer.resume(rows[is_new], measures=True)
        self.optimizer.resume(rows[~is_new])

    def holds(self, rows: Ints) -> Flags:
        measures = self.optimizer.axes.measures[rows]
        return (measures["row"] >= 0) | (measures["sweeps_left"] > self.params.sweeps - self._TRIAL)

    @property
    def axes(self) -> Floats:
        return self.optimizer.axes.directions


class _LocalMember(Member):
    """It sets out anew from the best point whenever another member has improved on that."""

    def attach(self, board: Board, max_dim: int, budget: int) -> None:
        super().attach(board, max_dim, budget)
        self._known = np.zeros(len(board.status))  # the best value when it last set out or gained
        self._before = np.zeros(len(board.status))

    def reset(self, rows: Ints) -> None:
        self._known[rows] = math.nan

    def _take_over(self, rows: Ints, from_best: bool, anew: bool = False) -> None:
        best, known = self.board.status["best"][rows], self._known[rows]
        if len(new := rows[np.isnan(known) | (from_best & (best < known)) | anew]):
            self.optimizer.tell_first(new)
            self._known[new] = self.board.status["best"][new]
        self._before[rows] = best

    def pause(self, rows: Ints) -> None:
        best = self.board.status["best"][rows]
        self._known[rows] = np.where(best < self._before[rows], best, self._known[rows])


@kernel
def _observe_sqp(
    status: Records, searches: Records, known: Floats, scales: Floats, rows: Ints, out: Floats
) -> None:
    for k, run in enumerate(rows):
        if not math.isnan(known[run]):
            search = searches[run]
            out[k, 0] = level(known[run] - status[run].best, scales[k])
            out[k, 1] = level(abs(search.value - status[run].best), scales[k])
            out[k, 2] = level(search.fall, scales[k])
            out[k, 3] = decades(1.0 + search.iteration / status[run].dim, 0.0, 1.5)
            out[k, 4] = decades(1.0 + search.halts, 0.0, 1.0)
            out[k, 5] = decades(search.share, -4.0, 0.0)


class SQP(_LocalMember):
    """SLSQP, the one member that models constraints. Its actions say where new searches start."""

    kind, params, prefix = SLSQP, SLSQPParams(), "sqp-"
    actions: Mapping[str, float] = {"sqp-nearby": 1.5, "sqp-anywhere": 0.4}
    feature_names = ("sqp-lag", "sqp-gap", "sqp-fall", "sqp-iteration", "sqp-halts", "sqp-step")

    def attach(self, board: Board, max_dim: int, budget: int) -> None:
        super().attach(board, max_dim, budget)
        self._held = np.zeros(len(board.status), np.int64)  # the search that its turn began with

    def reset(self, rows: Ints) -> None:
        super().reset(rows)
        self.optimizer.state.searches[rows] = 0

    def hand_over(self, rows: Ints, action: str) -> None:
        self.optimizer.params = SLSQPParams(nearby=float(action == "sqp-nearby"))
        self._take_over(rows, action == "sqp-nearby")
        self._held[rows] = self.optimizer.state.searches["searches"][rows]

    def holds(self, rows: Ints) -> Flags:
        """It nears a constrained optimum from outside, where another's gain would cut it off."""
        searches, status = self.optimizer.state.searches[rows], self.board.status[rows]
        is_on_course = (searches["searches"] == self._held[rows]) & (searches["halts"] == 0)
        is_young = searches["iteration"] < 20 + 4 * status["dim"]
        return (status["constraints"] > 0) & is_on_course & is_young

    @property
    def axes(self) -> Floats:
        return self.optimizer.state.factor

    def observe(self, rows: Ints, scales: Floats, out: Floats) -> None:
        _observe_sqp(
            self.board.status, self.optimizer.state.searches, self._known, scales, rows, out
        )


@kernel
def _observe_trust(
    status: Records,
    searches: Records,
    values: Floats,
    known: Floats,
    scales: Floats,
    rows: Ints,
    out: Floats,
) -> None:
    for k, run in enumerate(rows):
        if not math.isnan(known[run]):
            search = searches[run]
            out[k, 0] = level(known[run] - status[run].best, scales[k])
            out[k, 1] = level(values[run, search.best] - status[run].best, scales[k])
            out[k, 2] = level(search.fall, scales[k])
            out[k, 3] = decades(search.rho, -6.0, 0.0)
            out[k, 4] = decades(search.delta / search.rho, 0.0, 2.0)


class TrustRegion(_LocalMember):
    """BOBYQA. Its own work is some 50 times that of the others, so it is for the start."""

    kind, params, prefix = BOBYQA, BOBYQAParams(), "trust-"
    actions: Mapping[str, float] = {"trust": 1.0, "trust-wide": 0.15, "trust-narrow": 0.1}
    feature_names = (
        "trust-lag", "trust-gap", "trust-fall", "trust-radius", "trust-reach", "trust-left",
    )  # fmt: skip
    max_dim, horizon, stand_in = 12, 500, "newton-nearby"
    _RADII: Mapping[str, float] = {"trust": 0.08, "trust-wide": 0.22, "trust-narrow": 0.01}

    def reset(self, rows: Ints) -> None:
        super().reset(rows)
        self.optimizer.models.searches[rows] = 0

    def hand_over(self, rows: Ints, action: str) -> None:
        self.optimizer.params = BOBYQAParams(self._RADII[action])
        self._take_over(rows, True, anew=action != "trust")

    def observe(self, rows: Ints, scales: Floats, out: Floats) -> None:
        models: Any = self.optimizer.models
        state = models.searches, models.values, self._known
        _observe_trust(self.board.status, *state, scales, rows, out)
        out[:, -1] = self.left(rows)
