"""Drives optimizers over a batch of runs. Nothing else calls an objective."""

import math
import weakref

import numpy as np
from numpy.typing import NDArray

from metaopt.engine.judging import Judge
from metaopt.engine.ledger import (
    Ledger,
    Outcome,
    charge,
    cut_to_budget,
    error_of,
    new_ledger,
    regroup,
)
from metaopt.inputs.errors import InputError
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
    board: Board, ledger: Ledger, ask: Ints, evaluate: Ints, tell: Ints, charges: bool, queue: Ints
) -> int:
    """`Engine._drive_in_python` on chains. Returns how many have left the head of the queue."""
    left, room, work = 0, 1, 0
    while left < len(queue) and work < _BYTES_BETWEEN_SIGNALS:
        head = queue[left : left + room]
        size = len(head)
        run_chain(ask, head, size)
        cut_to_budget(board.status, board.asked, head)
        run_chain(evaluate, head, size)
        going, unfinished, footprint = (
            charge(board, ledger, head) if charges else regroup(board, ledger, head)
        )
        run_chain(tell, head, unfinished)
        room, work = max(1, size * _FIRST_LEVEL_BYTES // footprint), work + footprint
        for k in range(going - 1, -1, -1):
            head[size - going + k] = head[k]
        left += size - going
    return left


class Engine:
    """Slots for `runs` runs, each with its own problem, random stream and budget.

    `max_dim`, `budget` and `max_constraints` are the largest that any of them may have.
    """

    def __init__(
        self, runs: int, max_dim: int, budget: int, capacity: int, max_constraints: int = 0
    ) -> None:
        self.max_dim, self.budget = max_dim, budget
        self.board = new_board(runs, capacity, max_dim, max_constraints)
        self.ledger = new_ledger(runs, budget)
        self.estimates: Floats | None = None  # of the optimizer that it last advanced
        self._judge: Judge | None = None
        # By their class, and whether their runs need the judge.
        self._evaluators: dict[tuple[type[Evaluator], bool], Evaluator] = {}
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
        """Each run's error so far, as it is judged; NaN where the optimum is unknown.

        Under noise this is the truth, which no feature may read.
        """
        return error_of(self._judged_values(), self.ledger.accounts["optimum"])

    @property
    def observed_errors(self) -> Floats:
        return error_of(self.board.status["best"], self.ledger.accounts["optimum"])

    def load(self, run: int, problem: Problem, seed: int, budget: int | None = None) -> None:
        """Begin a run, whose random numbers depend on `seed` and `problem` alone."""
        board, ledger, budget = self.board, self.ledger, budget or self.budget
        constraints, has_integers, is_noisy, cost = problem.traits
        if budget < cost:
            raise InputError(
                f"a point of {problem} costs {cost} evaluations; the budget is {budget}"
            )
        assert constraints <= max(board.outputs.shape[2] - 2, 0)
        if (is_judged := is_noisy or constraints > 0) and self._judge is None:
            self._judge = Judge(board, ledger)
        if (key := (problem.suite.evaluator, is_judged)) not in self._evaluators:
            self._evaluators[key] = key[0](len(board.status), self.max_dim)
            self._evaluators[key].attach(weakref.ref(self))
        self._evaluator_number[run] = list(self._evaluators).index(key)
        optimum = self._evaluators[key].load(run, problem)
        judging = is_judged, is_noisy, False, math.inf, math.inf
        ledger.accounts[run], ledger.hits[run] = (optimum, 0, 0, 0, False, *judging), 0
        traits = constraints, cost, has_integers, is_noisy
        board.status[run] = problem.dim, budget, 0, math.inf, 0, 0, *traits
        board.best_points[run] = board.cells[run] = 0.0
        if has_integers:
            levels = np.ptp(problem.bounds, axis=1) + 1
            board.cells[run, : problem.dim] = problem.integrality * 2 / levels
        seed_stream(board.streams, run, seed, str(problem))
        if is_noisy:
            seed_stream(ledger.noise, run, seed, str(problem), "noise")

    def leave(self, run: int, count: int) -> None:
        """Change a run's budget, so that `count` evaluations remain after the points asked.

        This is for an evaluator that shares the budget with others, while it answers.
        """
        status = self.board.status[run]
        status["budget"] = min(status["used"] + self.board.asked[run] + count, self.budget)

    def note_outside(self, run: int, point: Floats, value: float) -> None:
        """A new best point, which those others have found."""
        status = self.board.status[run]
        status["best"], status["ties"], status["finite"] = value, 1, status["finite"] + 1
        self.board.best_points[run, : len(point)] = point

    def start(self, optimizer: Optimizer, rows: Ints) -> None:
        """Evaluate the optimizer's starting points; if it `redraws`, until they give a lead."""

        def is_lost(rows: Ints) -> NDArray[np.bool_]:
            return has_no_lead(self.board.status[rows]) & optimizer.redraws

        def tell(rows: Ints) -> None:
            optimizer.tell_first(rows[~is_lost(rows)])

        self.estimates = None
        while len(rows):
            self._drive(optimizer.ask_first, tell, rows, 0)
            rows = rows[is_lost(rows) & ~self.finished[rows]]

    def advance(self, optimizer: Optimizer | Turn, rows: Ints, until: int | Ints) -> None:
        """Run whole generations, at least one, until a run has used `until` evaluations or ends."""
        self.estimates = getattr(optimizer, "estimates", None)
        self._drive(optimizer.ask, optimizer.tell, rows, until)

    def outcome(self, rows: Ints) -> Outcome:
        accounts = self.ledger.accounts[rows]
        return Outcome(
            evaluations=self.used[rows],
            best=self._judged_values()[rows],
            optimum=accounts["optimum"].copy(),
            curves=self.ledger.curves[rows],
            hits=self.ledger.hits[rows],
            best_sample=np.where(accounts["hides_truth"], accounts["best_sample"], math.nan),
        )

    def _judged_values(self) -> Floats:
        best, accounts = self.board.status["best"], self.ledger.accounts
        return np.where(accounts["is_judged"], accounts["judged"], best) if self._judge else best

    def _drive(self, ask: Step, tell: Step, rows: Ints, until: int | Ints) -> None:
        self.ledger.accounts["pause_at"][rows] = until
        queue = rows[~self.finished[rows]].astype(np.int64, copy=False)
        if not (len(queue) and is_in_kernels(ask) and is_in_kernels(tell)):
            if self._judge:
                is_judged = self.ledger.accounts["is_judged"][queue]
                self._drive_in_python(ask, tell, queue[is_judged], self._judge)
                queue = queue[~is_judged]
            return self._drive_in_python(ask, tell, queue)
        board, chain = self.board, self._chain
        for evaluator, rest in self._by_evaluator(queue):
            judge = self._judge if self.ledger.accounts["is_judged"][rest[0]] else None
            if not is_only_kernels(evaluator):
                self._drive_in_python(ask, tell, rest, judge)
                continue
            calls = evaluator.calls(board.points, board.asked, board.values, True)
            evaluating = chain(evaluator, judge.evaluating(evaluator) if judge else calls)
            telling = chain(tell, calls_of(tell))
            if judge and self.estimates is not None and board.status["is_noisy"][rest].any():
                telling = np.append(telling, chain(judge, judge.judging(evaluator, self.estimates)))
            chains = chain(ask, calls_of(ask)), evaluating, telling, judge is None
            while len(rest):
                rest = rest[self._call(_drive_in_kernels, board, self.ledger, *chains, rest) :]

    def _drive_in_python(
        self, ask: Step, tell: Step, queue: Ints, judge: Judge | None = None
    ) -> None:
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
                if judge:
                    judge.evaluate(evaluator, its_rows)
                else:
                    evaluator.evaluate(its_rows, board.points, board.asked, board.values, True)
            going, unfinished, footprint = (
                judge.charge(head) if judge else call(charge, board, ledger, head)
            )
            tell(head if unfinished == size else head[:unfinished])
            if judge and self.estimates is not None:
                for evaluator, its_rows in shares:
                    judge.judge_estimates(evaluator, self.estimates, its_rows)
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
