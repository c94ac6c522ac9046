"""Runs with noise or constraints, where optimizers see one value and are judged by another.

An evaluation has a true value, an observed one, and a violation φ = Σ max(0, gₖ). Optimizers get
the observed value, or what ranks an infeasible point. They are judged as COCO judges them:

- Under constraints, by the lowest max(0, f − f_opt) + φ. A point costs two evaluations.
- Under noise, targets count as hit by the true value of any point. But curves and scores are of
  the point that the method returns, and no run ends early, which would give the truth away.
"""

import math
from typing import NamedTuple

import numpy as np

from metaopt.engine.ledger import Ledger, extend_curve, note_hits, note_observed, regroup
from metaopt.kernels.arrays import LANES, Floats, Ints, Records, aligned_zeros
from metaopt.kernels.chain import Calls
from metaopt.kernels.compile import DirectCalls, inline, kernel
from metaopt.objectives.problem import TARGET_ERROR, Evaluator, KernelEvaluator
from metaopt.optimizers.base import OBJECTIVE, VIOLATION, Board, copy_point, feasibility_rank


class _Truths(NamedTuple):
    values: Floats  # of the board's points
    # The estimate that each run would return, as an evaluator takes it.
    estimates: Floats
    counts: Ints


class Judge:
    """Takes the place of a plain evaluation and of `ledger.charge`."""

    def __init__(self, board: Board, ledger: Ledger) -> None:
        runs, _, width = board.points.shape
        self._board, self._ledger, self._call = board, ledger, DirectCalls()
        self._truths = _Truths(
            aligned_zeros(*board.values.shape),
            aligned_zeros(runs, LANES, width),
            np.zeros(runs, np.int64),
        )

    def evaluate(self, evaluator: Evaluator, rows: Ints) -> None:
        board, truths = self._board, self._truths.values
        asked = rows, board.points, board.asked
        evaluator.evaluate(*asked, truths, True)
        evaluator.observe(*asked, truths, board.values, self._ledger.noise, True)
        evaluator.constrain(*asked, board.outputs, True)

    def charge(self, rows: Ints) -> tuple[int, int, int]:
        self._call(_charge, self._board, self._ledger, self._truths.values, rows)
        return self._call(_regroup, self._board, self._ledger, rows)

    def judge_estimates(self, evaluator: Evaluator, estimates: Floats, rows: Ints) -> None:
        """This is no evaluation: the method learns nothing of it."""
        truths, accounts = self._truths, self._ledger.accounts
        if self._call(_take_estimates, accounts, estimates, truths, rows):
            evaluator.evaluate(rows, truths.estimates, truths.counts, truths.values, True)
            self._call(_note_estimates, accounts, truths, rows)

    def evaluating(self, evaluator: KernelEvaluator) -> Calls:
        """`evaluate` and `charge`, for the compiled loop."""
        board, truths = self._board, self._truths.values
        asked = board.points, board.asked
        yield from evaluator.calls(*asked, truths, True)
        yield from evaluator.observing(*asked, truths, board.values, self._ledger.noise, True)
        yield from evaluator.constraining(*asked, board.outputs, True)
        yield _charge, board, self._ledger, truths

    def judging(self, evaluator: KernelEvaluator, estimates: Floats) -> Calls:
        """`judge_estimates`, for the compiled loop."""
        truths, accounts = self._truths, self._ledger.accounts
        yield _take_estimates, accounts, estimates, truths
        yield from evaluator.calls(truths.estimates, truths.counts, truths.values, True)
        yield _note_estimates, accounts, truths


@inline
def _violation(outputs: Floats, count: int) -> float:
    total = 0.0
    for k in range(count):
        if not outputs[k] <= 0.0:
            total += outputs[k]
    return math.inf if math.isnan(total) else total


@inline
def _merit(value: float, violation: float, optimum: float) -> float:
    """The optimum plus COCO's error. Without an optimum, only a feasible point counts."""
    if math.isnan(value) or (violation > 0.0 and math.isnan(optimum)):
        return math.inf
    return value if violation == 0.0 else max(value, optimum) + violation


@kernel
def _charge(board: Board, ledger: Ledger, truths: Floats, rows: Ints) -> None:
    for run in rows:
        status, account, values = board.status[run], ledger.accounts[run], board.values[run]
        for k in range(board.asked[run]):
            violation = 0.0
            status.used += status.cost
            if status.constraints:
                outputs = board.outputs[run, k]
                violation = outputs[VIOLATION] = _violation(outputs, status.constraints)
                outputs[OBJECTIVE] = math.inf if math.isnan(values[k]) else values[k]
                values[k] = feasibility_rank(outputs[OBJECTIVE], violation)
            merit = _merit(truths[run, k], violation, account.optimum)
            account.best_sample = min(account.best_sample, merit)
            note_hits(ledger, run, account.best_sample, status.used)
            extend_curve(ledger, run, account.judged, status.used - 1)
            is_best = note_observed(board, run, k)
            if not account.hides_truth:
                account.judged = account.best_sample
            elif is_best and not account.has_estimate:
                account.judged = merit
        is_solved = not account.hides_truth and account.judged - account.optimum <= TARGET_ERROR
        if is_solved or status.used + status.cost > status.budget:
            account.finished = True
            extend_curve(ledger, run, account.judged, ledger.marks[-1])


@kernel
def _regroup(board: Board, ledger: Ledger, rows: Ints) -> tuple[int, int, int]:
    return regroup(board, ledger, rows)


@kernel
def _take_estimates(accounts: Records, estimates: Floats, truths: _Truths, rows: Ints) -> int:
    total = 0
    for run in rows:
        is_due = accounts[run].hides_truth and not accounts[run].finished
        truths.counts[run] = is_due and not math.isnan(estimates[run, 0])
        if truths.counts[run]:
            copy_point(estimates[run], truths.estimates[run, 0], estimates.shape[1])
            total += 1
    return total


@kernel
def _note_estimates(accounts: Records, truths: _Truths, rows: Ints) -> None:
    for run in rows:
        if truths.counts[run]:
            accounts[run].judged, accounts[run].has_estimate = truths.values[run, 0], True
