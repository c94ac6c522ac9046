"""Portfolio-v1, which is to be good at every point of a run, on every kind of problem.

Beyond v0, a run begins in the middle of the box, turns grow with the evaluations used, a member may
hold its turn or be too costly for a run, and the members share an archive.
"""

import math
from typing import Any

import numpy as np

from metaopt.engine.engine import Engine
from metaopt.envs.features import decades
from metaopt.envs.portfolio import archive
from metaopt.envs.portfolio.environment import MEMBERS, PortfolioActions, PortfolioFeatures
from metaopt.envs.portfolio.member import Member, Shared, starting_size
from metaopt.kernels.arrays import Floats, Ints, Records, aligned_zeros
from metaopt.kernels.chain import Calls, calls_of, in_kernels, is_in_kernels
from metaopt.kernels.compile import DirectCalls, kernel
from metaopt.optimizers.base import INFEASIBLE, Board, Turn
from metaopt.optimizers.random_search import RandomSearch

_GROWTH, _FEWEST_TURNS = 0.2, 25  # a period is this share of the evaluations used, up to a limit
_JITTER = 1e-3  # the very middle is often a saddle or a pole


class _MiddleFirst(RandomSearch):
    """A few uniform points. The first place is where a user's x0 goes.

    The second is the middle. The fourth and fifth swap every other coordinate of the two before.
    """

    redraws, is_population = True, False

    def ask_first(self, rows: Ints) -> None:
        status = self.board.status[rows]
        is_first, few = status["used"] == 0, np.rint(np.log2(status["budget"] / status["dim"]))
        more = starting_size(status["dim"], status["budget"])
        counts = more if self.is_population else np.where(is_first, np.clip(few, 5, more), more)
        self._ask_uniform(rows, counts.astype(np.int64))
        points = self.board.points
        points[rows[is_first], 1] *= _JITTER
        rows = rows[is_first & (status["dim"] > 1)]
        points[rows, 3:5, ::2] = points[rows, 1:3, ::2]
        points[rows, 3:5, 1::2] = points[rows, 2:0:-1, 1::2]


@kernel
def _test_separability(board: Board, interactions: Floats, rows: Ints) -> None:
    """Swapping coordinates between two points leaves the sum of a separable function as it was."""
    for run in rows:
        x, f, is_swap = board.points[run], board.values[run], board.asked[run] > 4
        for i in range(board.status[run].dim if is_swap else 0):  # earlier points may stand there
            is_swap &= abs(x[1, i] + x[2, i] - x[3, i] - x[4, i]) < 1e-9
        interactions[run] = 0.0 if board.status[run].dim == 1 else math.nan
        if is_swap:
            changes = abs(f[1] - f[3]) + abs(f[2] - f[4])
            interactions[run] = abs((f[1] - f[3]) + (f[2] - f[4])) / changes


class _Recorded:
    """A turn whose generations go into the archive."""

    def __init__(self, board: Board, shared: Shared, turn: Turn) -> None:
        self._board, self._shared, self._turn, self._call = board, shared, turn, DirectCalls()

    @property
    def turn(self) -> Turn:
        """Not stored, since that cycle would keep a finished batch in memory."""
        tell = self._tell if is_in_kernels(self._turn.tell) else self._tell_in_python
        return Turn(self._turn.ask, tell, self._shared.estimates)

    @in_kernels
    def _tell(self) -> Calls:
        yield archive.record_best, self._board, self._shared.archive
        yield from calls_of(self._turn.tell)

    def _tell_in_python(self, rows: Ints) -> None:
        self._call(archive.record_best, self._board, self._shared.archive, rows)
        self._turn.tell(rows)


class AnytimeActions(PortfolioActions):
    known = MEMBERS
    default_pool = (
        "small-cma", "large-cma", "lq-cma", "sep-cma", "newton", "coordinate", "unmixed", "sqp",
        "trust", "srtde", "shade-de",
    )  # fmt: skip

    def __init__(self, pool: Any = None, period: int | None = None) -> None:
        super().__init__(pool, period)
        for member in self.members:
            if member.stand_in not in self.names:
                member.stand_in, member.max_dim, member.horizon = "", None, math.inf

    def attach(self, engine: Engine) -> None:
        board = engine.board
        shelf = archive.new_archive(len(board.status), engine.max_dim)
        estimates, finders = aligned_zeros(*board.best_points.shape), np.zeros_like(board.asked)
        self.shared = Shared(shelf, estimates, finders, np.zeros(len(finders)))
        for member in self.members:
            member.shared = self.shared
        super().attach(engine)
        all_axes = [each.axes for each in self.members]
        for member in self.members:
            member.all_axes = all_axes
        self._starting_points = first = _MiddleFirst(board, engine.max_dim, engine.budget, None)
        first.is_population = any(each.adopts_start for each in self.members)
        self._turns = [
            [_Recorded(board, self.shared, turn) for turn in (each.opening, each.turn) if turn]
            for each in self.members
        ]
        self.spent = np.zeros((len(self.members), len(board.status)), np.int64)

    def start(self, rows: Ints) -> None:
        super().start(rows)
        archive.begin_archive(self._engine.board, self.shared.archive, rows)
        self.shared.estimates[rows], self.spent[:, rows] = math.nan, 0
        self.shared.finders[rows] = -1
        _test_separability(self._engine.board, self.shared.interactions, rows)

    def apply(self, rows: Ints, actions: Ints) -> None:
        self.latest[rows] = actions = self._with_stand_ins(rows, actions)
        self.shared.archive.ledgers["turn_best"][rows] = math.inf
        used, best = self._engine.used, self._engine.board.status["best"]
        before = best[rows]
        for action in set(actions.tolist()):
            its, number = rows[actions == action], self.member_of_action[action]
            self.spent[number, its] -= used[its]
            self.members[number].hand_over(its, self.names[action])
            self._take_turn(self.members[number], self._turns[number], its)
            self.members[number].pause(its)
            self.spent[number, its] += used[its]
        gains = best[rows] < before
        self.shared.finders[rows[gains]] = self.member_of_action[actions[gains]]

    def _with_stand_ins(self, rows: Ints, actions: Ints) -> Ints:
        actions, numbers = actions.copy(), self.member_of_action[actions]
        for number, member in enumerate(self.members):
            if member.stand_in and len(its := np.flatnonzero(numbers == number)):
                actions[its[member.left(rows[its]) <= 0]] = self.names.index(member.stand_in)
        return actions

    def _take_turn(self, member: Member, turns: list[_Recorded], rows: Ints) -> None:
        engine, (*opening, turn) = self._engine, [each.turn for each in turns]
        for first in opening:
            engine.advance(first, rows, 0)
        while len(rows):
            uncounted = member.uncounted(rows)
            until = member.turn_ends(rows, self._period_ends(rows))
            engine.advance(turn, rows, until)
            is_owed = engine.used[rows] < until + member.uncounted(rows) - uncounted
            rows = rows[(is_owed | member.holds(rows)) & ~engine.finished[rows]]

    def uncounted(self, rows: Ints) -> Ints:
        return np.zeros(len(rows), np.int64)

    def _period_ends(self, rows: Ints, uncounted: int | Ints = 0) -> Ints:
        if self._period:
            return super()._period_ends(rows)
        status = self._engine.board.status[rows]
        length = np.minimum(_GROWTH * status["used"], status["budget"] / _FEWEST_TURNS)
        return status["used"] + np.maximum(length, self._shortest(status)).astype(np.int64)

    def _shortest(self, status: Records) -> Ints:
        return np.maximum(status["dim"] + 1, 4) * status["cost"]

    def most_steps(self, rows: Ints) -> Ints:
        if self._period:
            return super().most_steps(rows)
        status = self._engine.board.status[rows]
        shortest = self._shortest(status)
        growing = np.log(status["budget"] / shortest).clip(0) / math.log(1 + _GROWTH)
        steps = np.minimum(status["budget"] / shortest, growing + _FEWEST_TURNS)
        return np.ceil(steps).astype(np.int64)


_PROBLEM_NAMES = (
    "used-per-dim", "left-per-dim", "high-dim", "noisy", "integers", "constraints", "feasible",
    "undefined", "ties", "on-walls", "off-middle", "idle-per-dim", "gain-in-elite-gaps",
    "interaction",
)  # fmt: skip


@kernel
def _observe_problem(board: Board, shared: Shared, last: Floats, out: Floats, rows: Ints) -> None:
    """`last[run]` has the best value at the last step, and the evaluations used when it fell."""
    shelf = shared.archive
    for k, run in enumerate(rows):
        status, point = board.status[run], board.best_points[run]
        integers = walls = square = 0.0
        for i in range(status.dim):
            integers += (board.cells[run, i] > 0.0) / status.dim
            walls += (abs(point[i]) > 0.98) / status.dim
            square += point[i] ** 2 / status.dim
        gain, count = last[run, 0] - status.best, shelf.ledgers[run].count
        if gain > 0.0:
            last[run, 0], last[run, 1] = status.best, status.used
        out[k, 0] = decades(status.used / status.dim, 0.0, 4.5)
        out[k, 1] = decades((status.budget - status.used) / status.dim, 0.0, 4.5)
        out[k, 2] = decades(float(status.dim), 1.0, 2.5)
        out[k, 3], out[k, 4] = status.is_noisy, integers
        if status.constraints:
            out[k, 5] = 0.75 + decades(1.0 + status.constraints / status.dim, 0.0, 0.7) / 4
        out[k, 6] = not (status.constraints and status.best >= INFEASIBLE)
        out[k, 7] = math.sqrt(max(1 - status.finite * status.cost / status.used, 0.0))
        out[k, 8] = decades(float(status.ties), 0.0, 3.0)
        out[k, 9], out[k, 10] = walls, decades(square, -5.0, 0.0)
        out[k, 11] = decades((status.used - last[run, 1]) / status.dim, 0.0, 4.0)
        if gain > 0.0 and count:
            gap = shelf.values[run, shelf.order[run, min(count, archive.ELITE) - 1]] - status.best
            out[k, 12] = 0.5 + 0.5 * decades(gain / gap, -4.0, 1.0)
        if not math.isnan(shared.interactions[run]):
            out[k, 13] = decades(shared.interactions[run], -6.0, 0.0)


class AnytimeFeatures(PortfolioFeatures):
    """Also the kind of problem, the archive, and each member's evaluations per dimension."""

    def __init__(self, engine: Engine, actions: AnytimeActions) -> None:
        super().__init__(engine, actions)
        self._board, self._anytime, self._call = engine.board, actions, DirectCalls()
        spent = (f"{member.prefix}spent" for member in actions.members)
        self.names += (*_PROBLEM_NAMES, *archive.FEATURE_NAMES, *spent)
        self._last = np.zeros((len(engine.used), 2))

    def reset(self, rows: Ints) -> None:
        super().reset(rows)
        self._run.mend_scales(rows)
        self._last[rows, 0], self._last[rows, 1] = self._status["best"][rows], 0

    def observe(self, rows: Ints) -> Floats:
        first, shelf = super().observe(rows), self._anytime.shared.archive
        rows = np.ascontiguousarray(rows, np.int64)
        problem, kept = (
            np.zeros((len(rows), len(n))) for n in (_PROBLEM_NAMES, archive.FEATURE_NAMES)
        )
        self._call(archive.observe_archive, self._board, shelf, self._run.scales(rows), kept, rows)
        self._call(_observe_problem, self._board, self._anytime.shared, self._last, problem, rows)
        per_dim = self._anytime.spent[:, rows].T / self._status["dim"][rows, None]
        return np.hstack([first, problem, kept, np.minimum(np.log10(1 + per_dim) / 4, 1.0)])
