"""What a portfolio asks of a member, and the member that any optimizer becomes.

Members keep their own states, and meet only in the best point so far. So trying one costs a period,
and undoes nothing that another has achieved.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from metaopt.envs.features import decades, level
from metaopt.envs.portfolio.archive import Archive
from metaopt.envs.user_checks import checked_features
from metaopt.inputs.contracts import check_contract, checked_names, class_of
from metaopt.kernels.arrays import Flags, Floats, Ints
from metaopt.kernels.compile import kernel
from metaopt.optimizers.base import Board, Optimizer, OptimizerParams, Turn, squared_distance


def starting_size(dim: int | Ints, budget: int | Ints) -> Ints:
    """How many uniform points a portfolio's run begins with."""
    return np.clip(np.rint(np.sqrt(budget / 8)), 8, 20 + 18 * dim).astype(np.int64)


class Shared(NamedTuple):
    """What the members of Portfolio-v1 have in common, besides the board."""

    archive: Archive
    estimates: Floats  # by run, the point that the portfolio returns under noise, or NaN
    finders: Ints  # by run, the number of the member that found the best point, or −1
    interactions: Floats  # by run, how far the starting points were from separable, or NaN


class Member:
    """An `Optimizer` that takes turns with others. Like it, a member serves a batch of runs.

    A turn is `hand_over`, then generations until the period ends. A subclass sets the four
    attributes without a default, and overrides what it needs. Its `kind` is an optimizer of
    `metaopt.optimizers`, or a new one that is written beside it.
    """

    kind: type[Optimizer]
    params: OptimizerParams
    prefix: str  # of the features that the portfolio records for every member, as in "de-share"
    actions: Mapping[str, float]  # the ways to give it a turn, with an untrained agent's odds
    feature_names: tuple[str, ...] = ()
    adopts_start = False  # whether the starting points are its population, of `starting_size`
    # One whose own work is costly leaves its turns to the action `stand_in` beyond `max_dim`, and
    # once the run has used `horizon` evaluations, if the pool has that action.
    max_dim: int | None = None
    horizon = math.inf
    stand_in = ""
    shared: Shared  # Portfolio-v1 sets these two
    all_axes: Sequence[Floats | None]  # by member

    def capacity(self, dim: int, budget: int) -> int:
        return self.kind.capacity(min(dim, self.max_dim or dim), budget, self.params)

    def attach(self, board: Board, max_dim: int, budget: int) -> None:
        """Make the optimizer and any arrays of the member's."""
        self.board = board
        self.optimizer: Any = self.kind(
            board, min(max_dim, self.max_dim or max_dim), budget, self.params
        )

    def share_memory(self, earlier: Sequence["Member"]) -> None:
        """It may use the others' working space, since only one has a run's turn at a time."""

    def reset(self, rows: Ints) -> None:
        """Forget earlier runs. The board holds the new ones' starting points and their values.

        The default suits an optimizer that sets out from the best point, as a `LocalSearch` does.
        """
        self.optimizer.tell_first(rows)

    def hand_over(self, rows: Ints, action: str) -> None:
        """A turn begins. `board.best_points` and `board.status` tell what the others have found."""

    @property
    def turn(self) -> Turn:
        return Turn(self.optimizer.ask, self.optimizer.tell)

    @property
    def opening(self) -> Turn | None:
        """A generation that comes before each turn."""
        return None

    @property
    def axes(self) -> Floats | None:
        """By run, rows that it has learned to be conjugate, for another to set out with."""
        return None

    def turn_ends(self, rows: Ints, ends: Ints) -> Ints:
        """The evaluations at which it pauses, given those at which the period ends."""
        return ends

    def holds(self, rows: Ints) -> Flags | bool:
        """Whether it keeps the turn for another period."""
        return False

    def pause(self, rows: Ints) -> None:
        """Its turn has ended."""

    def left(self, rows: Ints) -> Floats:
        """The share of its horizon, which is 0 for a run with too many dimensions."""
        status = self.board.status
        fits = status["dim"][rows] <= (self.max_dim or math.inf)
        return fits * np.maximum(1 - status["used"][rows] / self.horizon, 0.0)

    def observe(self, rows: Ints, scales: Floats, out: Floats) -> None:
        """Write its features for `rows[k]`, within [−1, 1], into `out[k]`, which starts as zeros.

        This follows the start and every turn, whoever had it. Dividing a difference of values by
        `scales[k]`, as `features.level` does, frees it of the objective's units.
        """

    def uncounted(self, rows: Ints) -> int | Ints:
        """How many of its evaluations so far belong to no period."""
        return 0


@kernel
def _describe_generation(
    board: Board, has_run: NDArray[np.bool_], latest: Floats, rows: Ints
) -> None:
    """Note the last generation of a turn, before another member takes the board."""
    for run in rows:
        if not has_run[run]:
            continue
        dim, best_point = board.status[run].dim, board.best_points[run]
        lowest, highest, squares = math.inf, -math.inf, 0.0
        for k in range(board.asked[run]):
            value, point = board.values[run, k], board.points[run, k]
            if value < math.inf:
                lowest, highest = min(lowest, value), max(highest, value)
            squares += squared_distance(point, best_point, dim)
        latest[run, 0], latest[run, 1] = lowest, highest - lowest
        latest[run, 2], has_run[run] = squares / (board.asked[run] * dim), False


@kernel
def _observe_generation(
    board: Board, latest: Floats, scales: Floats, rows: Ints, out: Floats
) -> None:
    for k, run in enumerate(rows):
        if not math.isnan(latest[run, 0]):
            out[k, 0] = level(latest[run, 0] - board.status[run].best, scales[k])
            out[k, 1] = level(latest[run, 1], scales[k])
            out[k, 2] = decades(latest[run, 2], -20.0, 0.0)


class OptimizerMember(Member):
    """Any optimizer, unchanged. Its first turn starts it, and so does its action "NAME:restart".

    The best point so far then takes the place of its first point, as `x0` does in `minimize`.
    Its features describe its latest generation.
    """

    def __init__(self, name: str, kind: type[Optimizer], params: OptimizerParams) -> None:
        self.kind, self.params, self.prefix = kind, params, f"{name}:"
        self._restart = f"{name}:restart"
        self.actions = {name: 1.0, self._restart: 0.1}
        self.feature_names = (f"{name}:gap", f"{name}:spread", f"{name}:distance")

    def attach(self, board: Board, max_dim: int, budget: int) -> None:
        super().attach(board, max_dim, budget)
        self.optimizer = self.optimizer.handling_constraints()
        self._has_started, self._has_run = np.zeros((2, len(board.status)), np.bool_)
        self._latest = np.zeros((len(board.status), 3))

    def reset(self, rows: Ints) -> None:
        self._has_started[rows], self._has_run[rows], self._latest[rows] = False, False, math.nan

    def hand_over(self, rows: Ints, action: str) -> None:
        self._has_started[rows] &= action != self._restart
        self._has_run[rows] = True

    @property
    def turn(self) -> Turn:
        return Turn(self._ask, self._tell)

    def _ask(self, rows: Ints) -> None:
        if (has_started := self._has_started[rows]).all():
            return self.optimizer.ask(rows)
        self.optimizer.ask(rows[has_started])
        self.optimizer.ask_first(new := rows[~has_started])
        self.board.points[new, 0] = self.board.best_points[new]

    def _tell(self, rows: Ints) -> None:
        if (has_started := self._has_started[rows]).all():
            return self.optimizer.tell(rows)
        self.optimizer.tell(rows[has_started])
        self.optimizer.tell_first(rows[~has_started])
        self._has_started[rows] = True

    def observe(self, rows: Ints, scales: Floats, out: Floats) -> None:
        _describe_generation(self.board, self._has_run, self._latest, rows)
        _observe_generation(self.board, self._latest, scales, rows, out)


class UserMember(OptimizerMember):
    """A user's ask/tell class. With `feature_names` and `observe()`, it adds features."""

    def __init__(self, name: str, kind: type[Optimizer], params: Any) -> None:
        super().__init__(name, kind, params)
        self._reported: tuple[str, ...] = ()
        if hasattr(users := class_of(params.kind), "feature_names"):
            check_contract("a member with features", params.kind, {"observe": ()})
            self._reported = checked_names(users, "feature_names")
        self.feature_names += tuple(self.prefix + each for each in self._reported)

    def observe(self, rows: Ints, scales: Floats, out: Floats) -> None:
        super().observe(rows, scales, out)
        for k in np.flatnonzero(self._has_started[rows]) if self._reported else ():
            instance = self.optimizer.of_run[int(rows[k])]
            out[k, 3:] = checked_features(instance, instance.observe(), self._reported)
