"""Runs a batch of episodes here, or in shares on workers.

An episode follows from its problem, seed, budget and actions alone. So it may run anywhere, and
one whose worker is lost, or whose training is resumed, is rebuilt by taking its actions again.
"""

import concurrent.futures
import contextlib
import functools
import itertools
import warnings
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from metaopt.envs.episodes import Episodes, Observations
from metaopt.kernels.arrays import Ints, Records, record_type
from metaopt.objectives.problem import Problem, Suite
from metaopt.objectives.problem_set import ProblemSet
from metaopt.objectives.suites import problem
from metaopt.objectives.user_function import function_problem
from metaopt.workers.pool import MOST_LOSSES, Workers
from metaopt.workers.worker import CannotShip, Reply, Worker, WorkerLost, answer

Start = tuple[Problem, int, int]  # with its seed and budget
_Numbered = tuple[int, ...]  # a start as its suite's number, function, instance, dim, seed, budget
_Report = tuple[bytes, bytes]  # observations and `_STATUS`; arrays would be slower to pickle
_History = deque[tuple[int, Ints, Any]]  # step, rows, actions

NO_ROWS = np.zeros(0, np.int64)
_STATUS = record_type(
    best=np.float64,
    error=np.float64,  # NaN if the optimum is unknown
    first_error=np.float64,
    published_reward=np.float64,
    used=np.int64,
    budget=np.int64,
    most_steps=np.int64,
    finished=np.bool_,
    knows_optimum=np.bool_,
)
_WHOLE_STATUS = np.dtype((np.void, _STATUS.itemsize))  # copies ten times as fast as its fields
_LASTING = [name for name in _STATUS.names or () if name != "published_reward"]
_HERE = -1
_WARM_UP_BUDGET = 300
_LONGEST_WAIT = 30  # seconds, for workers that a busy cluster has no room for


def _take(actions: Any, which: Any) -> Any:
    return tuple(part[which] for part in actions) if isinstance(actions, tuple) else actions[which]


def _joined(history: _History) -> Any:
    """In a few small arrays, since an episode may have a step for each evaluation."""

    def join(parts: Sequence[Any]) -> Any:
        if isinstance(parts[0], tuple):
            return tuple(map(join, zip(*parts, strict=True)))
        whole = np.concatenate(parts)
        is_whole = whole.dtype.kind == "i"
        return whole.astype(np.min_scalar_type(-1 - np.abs(whole).max())) if is_whole else whole

    if not history:
        return []
    steps, rows, actions = zip(*history, strict=True)
    return {"steps": [*steps], "counts": [*map(len, rows)], "taken": (join(rows), join(actions))}


def _parted(stored: Any) -> _History:
    def widened(part: Any) -> Any:
        if isinstance(part, tuple):
            return tuple(map(widened, part))
        return part.astype(np.int64) if part.dtype.kind == "i" else part

    if isinstance(stored, list):
        return deque(stored)
    rows, actions = widened(stored["taken"])
    ends = [0, *itertools.accumulate(stored["counts"])]
    parts = itertools.starmap(slice, itertools.pairwise(ends))
    pairs = zip(stored["steps"], parts, strict=True)
    return deque((step, rows[part], _take(actions, part)) for step, part in pairs)


class _EpisodeServer:
    """Episodes, behind calls that take and give plain data."""

    def __init__(self, make: Callable[[int], Episodes], suites: Sequence[Suite], size: int) -> None:
        self.episodes, self._suites = make(size), suites

    def __call__(
        self, stepped: Ints, actions: Any, begun: Ints, starts: list[_Numbered]
    ) -> _Report:
        status = self.advance(stepped, actions, begun, starts)
        return self.episodes.observations[np.append(stepped, begun)].tobytes(), status.tobytes()

    def advance(self, stepped: Ints, actions: Any, begun: Ints, starts: list[_Numbered]) -> Records:
        episodes, engine = self.episodes, self.episodes.engine
        # A noisy function may end sooner when its episode is rebuilt.
        if (going := ~engine.finished[stepped]).any():
            episodes.step(stepped[going], actions if going.all() else _take(actions, going))
        if starts:
            problems = [Problem(self._suites[suite], *numbers) for suite, *numbers, _, _ in starts]
            episodes.begin(begun, problems, [s[-2] for s in starts], [s[-1] for s in starts])
        rows = np.concatenate([stepped, begun])
        status: Records = np.zeros(len(rows), _STATUS)
        status["best"], status["error"] = engine.board.status["best"][rows], engine.errors[rows]
        status["first_error"], status["used"] = episodes.first_errors[rows], engine.used[rows]
        status["most_steps"] = episodes.actions.most_steps(rows)
        status["finished"], status["budget"] = engine.finished[rows], engine.budgets[rows]
        if episodes.actions.published_rewards is not None:
            status["published_reward"][: len(stepped)] = episodes.actions.published_rewards[stepped]
        status["knows_optimum"] = ~np.isnan(engine.ledger.accounts["optimum"][rows])
        return status


def _warm_server(recipe: Callable[[int], _EpisodeServer], size: int) -> _EpisodeServer:
    """Loads the kernels before it takes rows, so that the learner does not wait for that.

    The learner compiles the suite's and the features' first, so a worker begins with the actions'.
    """
    episodes = recipe(1).episodes
    engine, actions, rows = episodes.engine, episodes.actions, np.arange(1)
    choices = 0 if actions.is_dense else getattr(actions.space, "n", 0)  # of a Discrete space
    bowl = function_problem(np.linalg.norm, [(-1, 2)] * engine.max_dim)
    with contextlib.suppress(Exception):  # these problems may not suit the parts
        for action in range(choices):
            engine.load(0, bowl, 0, min(engine.budget, _WARM_UP_BUDGET))
            actions.start(rows)
            if not engine.finished[0]:
                actions.apply(rows, np.array([action]))
        episodes.begin(rows, [problem("bbob", 24, 1, engine.max_dim)], [0])
    return recipe(size)


@dataclass
class _Share:
    """The rows that one worker takes whenever it is ready for them."""

    number: int
    first: int
    end: int
    worker: Worker
    held: Reply
    false_starts: int = 0


class Runners:
    """`observations` and `status` hold every row, wherever it runs."""

    def __init__(self, make: Callable[[int], Episodes], size: int, problems: ProblemSet) -> None:
        suites = list({id(group.suite): group.suite for group in problems.groups}.values())
        self._suites = suites
        self._suite_numbers = {id(suite): number for number, suite in enumerate(suites)}
        self.recipe = functools.partial(_EpisodeServer, make, suites)
        self._here = self.recipe(size)
        self.local = self._here.episodes
        self.observations: Observations = self.local.observations  # workers fill in their rows
        self.status: Records = np.zeros(size, _STATUS)
        self._shares: list[_Share] = []
        self._runs_on = np.full(size, _HERE)  # a share's number
        self._starts: list[_Numbered] = [()] * size
        self._step, self._began_at = 0, np.zeros(size, np.int64)
        self._history = _History()
        self._keeps_history = False

    def spread(self, workers: Workers) -> None:
        """Episodes that begin from now on can be rebuilt, and go to the workers."""
        self._keeps_history, size = True, len(self.status)
        count = min(workers.count, size)
        ends = [size * k // count for k in range(count + 1)][workers.caller_works :]
        if len(ends) < 2:
            return
        self._workers = workers
        maker = functools.partial(_warm_server, self.recipe, -(-size // count))
        self._maker = workers.pack(maker, workers.caller_works)
        for number, (first, end) in enumerate(itertools.pairwise(ends) if self._maker else ()):
            worker = workers.worker(number)
            self._shares.append(
                _Share(number, first, end, worker, worker.hold("episodes", self._maker))
            )
        if not workers.caller_works:
            self.wait()

    def wait(self) -> None:
        """Until the workers have started."""
        concurrent.futures.wait([share.held for share in self._shares], _LONGEST_WAIT)

    def advance(self, stepped: Ints, actions: Any, begun: Ints, starts: Sequence[Start]) -> None:
        """Apply `actions[k]` to `stepped[k]`, and start `starts[k]` in another row, `begun[k]`."""
        if starts:
            self._place(begun, starts)
        if self._keeps_history and len(stepped):
            self._history.append((self._step, stepped, actions))
            oldest = self._began_at[stepped].min()
            while self._history[0][0] < oldest:
                self._history.popleft()
        self._step += 1
        self._began_at[begun] = self._step

        def part(number: int) -> tuple[Ints, Any, Ints, list[_Numbered]]:
            which, fresh = self._runs_on[stepped] == number, begun[self._runs_on[begun] == number]
            return stepped[which], _take(actions, which), fresh, [self._starts[k] for k in fresh]

        asked = []
        for share in self._shares:
            going, taken, fresh, numbered = part(share.number)
            if len(rows := np.concatenate([going, fresh])):
                request = going - share.first, taken, fresh - share.first, numbered
                asked.append((share, rows, share.worker.call_urgently("episodes", *request)))
        self._run_here(*part(_HERE))
        for share, rows, reply in asked:
            try:
                self._note(rows, answer(reply))
            except WorkerLost:
                self._take_back(share, rows)

    def snapshot(self) -> dict[str, Any]:
        return {
            "starts": [*self._starts],
            "step": self._step,
            "began_at": self._began_at.copy(),
            "history": _joined(self._history) if self.local.actions.is_dense else [*self._history],
            "observations": self.observations.copy(),
            "status": {name: self.status[name].copy() for name in _LASTING},
        }

    def restore(self, snapshot: dict[str, Any]) -> bool:
        """Rebuild its episodes here. Returns whether they came out as they were."""
        self._starts, self._step = [*snapshot["starts"]], snapshot["step"]
        self._began_at, self._history = snapshot["began_at"].copy(), _parted(snapshot["history"])
        self.observations[:], self._runs_on[:] = snapshot["observations"], _HERE
        for name, column in snapshot["status"].items():
            self.status[name] = column
        self._rebuild(np.flatnonzero(~self.status["finished"]))
        pairs = [(self.status[name], column) for name, column in snapshot["status"].items()]
        pairs.append((self.observations, snapshot["observations"]))
        return all(np.array_equal(now, then, equal_nan=True) for now, then in pairs)

    def numbers_of(self, each: Problem) -> tuple[int, ...]:
        return self._suite_numbers[id(each.suite)], each.function, each.instance, each.dim

    def problem_at(self, numbers: Sequence[int]) -> Problem:
        return Problem(self._suites[numbers[0]], *numbers[1:])

    def _place(self, rows: Ints, starts: Sequence[Start]) -> None:
        for row, (each, seed, budget) in zip(rows.tolist(), starts, strict=True):
            self._starts[row] = *self.numbers_of(each), seed, budget
        self._runs_on[rows] = _HERE
        for share in [*self._shares]:
            if self._is_ready(share):
                self._runs_on[rows[(share.first <= rows) & (rows < share.end)]] = share.number

    def _run_here(self, stepped: Ints, actions: Any, begun: Ints, starts: list[_Numbered]) -> None:
        if len(rows := np.concatenate([stepped, begun])):
            status = self._here.advance(stepped, actions, begun, starts)
            self.status.view(_WHOLE_STATUS)[rows] = status.view(_WHOLE_STATUS)

    def _note(self, rows: Ints, report: _Report) -> None:
        shape = len(rows), *self.observations.shape[1:]
        self.observations[rows] = np.frombuffer(report[0], np.float32).reshape(shape)
        self.status.view(_WHOLE_STATUS)[rows] = np.frombuffer(report[1], _WHOLE_STATUS)

    def _is_ready(self, share: _Share) -> bool:
        if not share.worker.is_idle:
            return False
        try:
            answer(share.held)
            if not share.worker.is_lost:
                share.false_starts = 0
                return True
        except (WorkerLost, CannotShip) as error:
            share.false_starts += 1
            if share.false_starts == MOST_LOSSES or isinstance(error, CannotShip):
                if not self._workers.caller_works:
                    raise
                warnings.warn(f"a worker takes no part: {error}", stacklevel=2)
                self._shares.remove(share)
                return False
        self._take_back(share, NO_ROWS)
        return False

    def _take_back(self, share: _Share, unanswered: Ints) -> None:
        """Rebuild a lost worker's episodes, and start another worker for the next ones."""
        is_due = ~self.status["finished"]
        is_due[unanswered] = True
        rows = np.flatnonzero((self._runs_on == share.number) & is_due)
        self._runs_on[share.first : share.end] = _HERE
        share.worker = self._workers.worker(share.number)
        share.held = share.worker.hold("episodes", self._maker)
        self._rebuild(rows)

    def _rebuild(self, rows: Ints) -> None:
        self._run_here(NO_ROWS, NO_ROWS, rows, [self._starts[row] for row in rows])
        for step, stepped, actions in self._history:
            which = np.isin(stepped, rows) & (self._began_at[stepped] <= step)
            self._run_here(stepped[which], _take(actions, which), NO_ROWS, [])
