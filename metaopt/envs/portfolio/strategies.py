"""The evolution strategies of Portfolio-v1. Unlike v0's, they take on noise and constraints.

The action that is a member's name goes on where it left off, and each other one orders a start.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from metaopt.envs.features import decades
from metaopt.envs.portfolio.archive import NICHES, Archive, summarise
from metaopt.envs.portfolio.member import Member
from metaopt.envs.portfolio.standard import RacingMember
from metaopt.kernels.arrays import Flags, Floats, Ints, Records
from metaopt.kernels.chain import Calls, in_kernels
from metaopt.kernels.compile import kernel
from metaopt.optimizers.base import Board, Turn
from metaopt.optimizers.cma.distribution import unfold
from metaopt.optimizers.cma.lq import LQCMAES
from metaopt.optimizers.cma.optimizer import CMAESParams, RestartCMAESParams
from metaopt.optimizers.cma.racing import RacingCMAES, Start, begin_ordered
from metaopt.optimizers.cma.separable import SeparableCMAES
from metaopt.optimizers.cma.state import MEAN, CMAState

_COMMITTED = 0.6  # of the evaluations that an ordered search is sized for


class _GrowingCMAES(RacingCMAES):
    """Under noise, its population grows as that of `ipop-cma-es` does."""

    handles_noise, most_growths = True, 5

    @classmethod
    def capacity(cls, dim: int, budget: int, params: CMAESParams) -> int:
        return super(RacingCMAES, cls).capacity(dim, budget, params)

    @in_kernels
    def sample(self) -> Calls:
        yield from self._sampling()


class _GrowingSeparable(_GrowingCMAES, SeparableCMAES):
    most_growths = 5


class _GrowingLQ(_GrowingCMAES, LQCMAES):
    def tell_first(self, rows: Ints) -> None:
        super().tell_first(rows)
        self.drop_generation(rows)

    def start_again(self, rows: Ints, start: Start) -> None:
        super().start_again(rows, start)
        self.drop_generation(rows)


@kernel
def _begin_among_elite(
    board: Board, state: CMAState, starts: Records, archive: Archive, rows: Ints
) -> None:
    for run in rows:
        deviation = math.sqrt(summarise(archive, run, board.status[run].dim))
        begin_ordered(board, state, starts, run)
        unfold(archive.points[run, NICHES], state.vectors[run, MEAN])
        state.searches[run].sigma = min(max(0.7 * deviation, 0.01), 0.4)


@kernel
def _observe_noise(searches: Records, trends: Records, rows: Ints, out: Floats) -> None:
    for k, run in enumerate(rows):
        if searches[run].size and trends[run].born == searches[run].born:
            out[k, -2] = 2.0 * trends[run].leads - 1
            out[k, -1] = decades(1.0 + trends[run].idle_growths, 0.0, 0.5)


class _Strategy(RacingMember):
    kind: Any = _GrowingCMAES
    params: Any = RestartCMAESParams()

    def __init__(
        self, name: str, odds: float, first: Start, orders: Mapping[str, tuple[float, Start]]
    ) -> None:
        super().__init__(name, odds, first, orders)
        self.feature_names += (f"{name}-leads", f"{name}-idle-growths")

    def attach(self, board: Board, max_dim: int, budget: int) -> None:
        super().attach(board, max_dim, budget)
        self._handler, self._rivals = self.optimizer.handling_constraints(), [self.optimizer]
        self.optimizer.return_into(self.shared.estimates)

    def share_memory(self, earlier: Sequence[Member]) -> None:
        for other in earlier:
            if isinstance(other, _Strategy):
                self._rivals, cma = other._rivals, self.optimizer
                if _GrowingLQ not in (self.kind, other.kind):  # it pauses within a generation
                    samples = other.optimizer.state
                    cma.state = cma.state._replace(normals=samples.normals, steps=samples.steps)
        if self.optimizer not in self._rivals:
            self._rivals.append(self.optimizer)

    def reset(self, rows: Ints) -> None:
        super().reset(rows)
        self._handler.tell_first(rows)

    def hand_over(self, rows: Ints, action: str) -> None:
        """Under noise, a search must beat the others' level before its estimate is the result."""
        super().hand_over(rows, action)
        if len(noisy := rows[self.board.status["is_noisy"][rows]]):
            lowest = np.min([each.noise.trends["lowest"][noisy] for each in self._rivals], axis=0)
            trends = self.optimizer.noise.trends
            trends["leads"][noisy] &= trends["lowest"][noisy] <= lowest
            trends["lowest"][noisy] = lowest

    @property
    def turn(self) -> Turn:
        return Turn(self._handler.ask, self._handler.tell)

    @property
    def axes(self) -> Floats | None:
        return None if self.kind is _GrowingSeparable else self.optimizer.state.factor

    def observe(self, rows: Ints, scales: Floats, out: Floats) -> None:
        super().observe(rows, scales, out)
        _observe_noise(self.optimizer.state.searches, self.optimizer.noise.trends, rows, out)


class QuickCMA(_Strategy):
    def __init__(self) -> None:
        orders = {
            "local": (0.15, Start(0.0, 0.02, True)),
            "anywhere": (0.1, Start(0.1, 0.1, False)),
        }
        super().__init__("small-cma", 1.5, Start(0.0, 0.3, True), orders)


class PatientCMA(_Strategy):
    """An order holds the turn for most of its search: a large population pays only at its end."""

    def __init__(self) -> None:
        orders = {
            "fine": (0.06, Start(0.5, 0.004, True)),
            "local": (0.06, Start(0.75, 0.015, True)),
            "local-brief": (0.08, Start(0.25, 0.025, True)),
            "nearby": (0.06, Start(0.9, 0.12, True)),
            "nearby-brief": (0.08, Start(0.3, 0.08, True)),
            "elite": (0.08, Start(0.5, 0.15, True)),
            "wide": (0.08, Start(0.55, 0.2, True)),
            "anywhere": (0.08, Start(0.4, 0.4, False)),
            "huge": (0.04, Start(1.6, 0.1, True)),
        }
        super().__init__("large-cma", 2.5, Start(0.6, 0.25, True), orders)

    def attach(self, board: Board, max_dim: int, budget: int) -> None:
        super().attach(board, max_dim, budget)
        self._holds_until, self._ordered_at = np.zeros((2, len(board.status)), np.int64)

    def hand_over(self, rows: Ints, action: str) -> None:
        cma, status, share = self.optimizer, self.board.status[rows], 0.0
        if start := self._starts.get(action):
            cma.start_again(rows, start)
            share = _COMMITTED * min(start.share, 1.0)
        super().hand_over(rows, action)
        self._among_elite = action.endswith("elite")
        self._ordered_at[rows] = status["used"]
        self._holds_until[rows] = status["used"] + share * (status["budget"] - status["used"])

    @property
    def opening(self) -> Turn:
        return Turn(self._ask_first, self._handler.tell)

    def _ask_first(self, rows: Ints) -> None:
        cma = self.optimizer
        if not self._among_elite:
            return cma.ask(rows)
        self._call(_begin_among_elite, self.board, cma.state, cma.starts, self.shared.archive, rows)
        cma.sample(rows)

    def holds(self, rows: Ints) -> Flags:
        searches = self.optimizer.state.searches
        is_due = self.board.status["used"][rows] < self._holds_until[rows]
        return is_due & (searches["born"][rows] == self._ordered_at[rows])


class SurrogateCMA(_Strategy):
    """lq-CMA-ES. A fit costs O(D⁶), so it is for the start."""

    kind, max_dim, horizon, stand_in = _GrowingLQ, 12, 2_000, "small-cma"

    def __init__(self) -> None:
        orders = {"local": (0.08, Start(0.0, 0.04, True)), "wide": (0.08, Start(0.4, 0.35, True))}
        super().__init__("lq-cma", 0.8, Start(0.0, 0.3, True), orders)
        self.feature_names = (
            *self.feature_names[:-2],
            "lq-cma-left",
            *self.feature_names[-2:],
        )

    def observe(self, rows: Ints, scales: Floats, out: Floats) -> None:
        super().observe(rows, scales, out)
        out[:, -3] = self.left(rows)


class DiagonalCMA(_Strategy):
    kind = _GrowingSeparable

    def __init__(self) -> None:
        super().__init__("sep-cma", 0.6, Start(0.15, 0.25, True), {})
