"""Drives optimizers over a batch of runs. Nothing else calls an objective."""

import math

import numpy as np
from numpy.typing import NDArray

from metaopt.engine.ledger import Ledger, Outcome, charge, cut_to_budget, error_of, new_ledger
from metaopt.kernels.arrays import Floats, Ints
from metaopt.kernels.chain import Chain, Step, calls_of, is_in_kernels, run_chain
from metaopt.kernels.compile import DirectCalls, kernel
from metaopt.kernels.streams import seed_stream
from metaopt.objectives.problem import Evaluator, Problem, is_only_kernels
from metaopt.optimizers.base import Board, Optimizer, Turn, has_no_lead, new_board

# The runs that go through a generation together: as many as stay in a core's own cache, but
# enough to spread the cost of a call from Python. In compiled code they stay in its first level.
_CACHE_BYTES, _FIRST_LEVEL_BYTES = 500_000, 40_000
_FEWEST_TOGETHER = 4
_BYTES_BETWEEN_SIGNALS = 200_000_000  # some hundredths of a second, after which Ctrl-C gets through


@kernel
def _drive_in_kernels(
    board: Board, ledger: Ledger, ask: Ints, evaluate: Ints, tell: Ints, queue: Ints
) -> int:
    """`Engine._drive_in_python` on chains. Returns how many have left the head of the queue."""
    left, room, work = 0, 1, 0
    while left < len(queue) and work < _BYTES_BETWEEN_SIGNALS:
        head = queue[left : left + room]
        size = len(head)
        run_chain(ask, head, size)
        cut_to_budget(board.status, board.asked, head)
        run_chain(evaluate, head, size)
        going, unfinished, footprint = charge(board, ledger, head)
        run_chain(tell, head, unfinished)
        room, work = max(1, size * _FIRST_LEVEL_BYTES // footprint), work + footprint
        for k in range(going - 1, -1, -1):
            head[size - going + k] = head[k]
        left += size - going
    return left


class Engine:
    """Slots for `runs` runs, each with its own problem, random stream and budget.

    `max_dim` and `budget` are the largest that any of them may have.
    """

    def __init__(self, runs: int, max_dim: int, budget: int, capacity: int) -> None:
        self.max_dim, self.budget = max_dim, budget
        self.board = new_board(runs, capacity, max_dim)
        self.ledger = new_ledger(runs, budget)
        self._evaluators: dict[type[Evaluator], Evaluator] = {}
        self._evaluator_number = np.zeros(runs, np.int64)
        self._call, self._chain = DirectCalls(), Chain()

    @property
    def finished(self) -> NDArray[np.bool_]:
        return self.ledger.accounts["finished"]

    @property
    def used(self) -> Ints:
        return self.board.status["used"]

    @property
    def budgets(self) -> Ints:
        return self.board.status["budget"]

    @property
    def errors(self) -> Floats:
        """Each run's best error so far; NaN where the optimum is unknown."""
        return error_of(self.board.status["best"], self.ledger.accounts["optimum"])

    def load(self, run: int, problem: Problem, seed: int, budget: int | None = None) -> None:
        """Begin a run, whose random numbers depend on `seed` and `problem` alone."""
        kind = problem.suite.evaluator
        if kind not in self._evaluators:
            self._evaluators[kind] = kind(len(self.board.status), self.max_dim)
        self._evaluator_number[run] = list(self._evaluators).index(kind)
        self.ledger.accounts[run] = self._evaluators[kind].load(run, problem), 0, 0, 0, False
        self.ledger.hits[run] = 0
        self.board.status[run] = problem.dim, budget or self.budget, 0, math.inf, 0, 0
        self.board.best_points[run] = 0.0
        seed_stream(self.board.streams, run, seed, str(problem))

    def start(self, optimizer: Optimizer, rows: Ints) -> None:
        """Evaluate the optimizer's starting points; if it `redraws`, until they give a lead."""

        def is_lost(rows: Ints) -> NDArray[np.bool_]:
            return has_no_lead(self.board.status[rows]) & optimizer.redraws

        def tell(rows: Ints) -> None:
            optimizer.tell_first(rows[~is_lost(rows)])

        while len(rows):
            self._drive(optimizer.ask_first, tell, rows, 0)
            rows = rows[is_lost(rows) & ~self.finished[rows]]

    def advance(self, optimizer: Optimizer | Turn, rows: Ints, until: int | Ints) -> None:
        """Run whole generations, at least one, until a run has used `until` evaluations or ends."""
        self._drive(optimizer.ask, optimizer.tell, rows, until)

    def outcome(self, rows: Ints) -> Outcome:
        return Outcome(
            evaluations=self.used[rows],
            best=self.board.status["best"][rows],
            optimum=self.ledger.accounts["optimum"][rows],
            curves=self.ledger.curves[rows],
            hits=self.ledger.hits[rows],
        )

    def _drive(self, ask: Step, tell: Step, rows: Ints, until: int | Ints) -> None:
        self.ledger.accounts["pause_at"][rows] = until
        queue = rows[~self.finished[rows]].astype(np.int64, copy=False)
        if not (len(queue) and is_in_kernels(ask) and is_in_kernels(tell)):
            return self._drive_in_python(ask, tell, queue)
        board, chain = self.board, self._chain
        for evaluator, rest in self._by_evaluator(queue):
            if not is_only_kernels(evaluator):
                self._drive_in_python(ask, tell, rest)
                continue
            calls = evaluator.calls(board.points, board.asked, board.values, True)
            chains = chain(ask, calls_of(ask)), chain(evaluator, calls), chain(tell, calls_of(tell))
            while len(rest):
                rest = rest[self._call(_drive_in_kernels, board, self.ledger, *chains, rest) :]

    def _drive_in_python(self, ask: Step, tell: Step, queue: Ints) -> None:
        board, ledger, call = self.board, self.ledger, self._call
        room, size = 8 * _FEWEST_TOGETHER, 0
        # The runs at the head go on until they pause or end; then others take their places.
        while wanted := min(room, len(queue)):
            if size != wanted:
                size, head = wanted, queue[:wanted]
                shares = self._by_evaluator(head)
            ask(head)
            call(cut_to_budget, board.status, board.asked, head)
            for evaluator, its_rows in shares:
                evaluator.evaluate(its_rows, board.points, board.asked, board.values, True)
            going, unfinished, footprint = call(charge, board, ledger, head)
            tell(head if unfinished == size else head[:unfinished])
            room = max(_FEWEST_TOGETHER, size * _CACHE_BYTES // footprint)
            if going < size:
                queue, size = queue[size - going :], 0
                queue[:going] = head[:going]

    def _by_evaluator(self, rows: Ints) -> list[tuple[Evaluator, Ints]]:
        evaluators = list(self._evaluators.values())
        if len(evaluators) == 1:
            return [(evaluators[0], rows)]
        numbers = self._evaluator_number[rows]
        return [(evaluators[k], rows[numbers == k]) for k in sorted(set(numbers.tolist()))]
