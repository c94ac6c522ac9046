"""The one place where evaluations are counted and the best so far is recorded."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from metaopt.kernels.arrays import LANES, Floats, Ints, Records, record_type
from metaopt.kernels.compile import inline, kernel
from metaopt.objectives.problem import TARGET_ERROR
from metaopt.optimizers.base import Board, copy_point

# COCO's 51 targets, from 1e2 down to 1e-8.
TARGETS = np.append(10.0 ** np.linspace(2, -7.8, 50), TARGET_ERROR)

_ACCOUNT = record_type(
    optimum=np.float64,  # NaN if unknown
    pause_at=np.int64,
    marks_filled=np.int64,
    targets_hit=np.int64,
    finished=np.bool_,
)


class Ledger(NamedTuple):
    """What the engine knows of each run and optimizers may not, such as its optimum."""

    accounts: Records
    marks: Ints  # the evaluation counts at which curves are recorded
    curves: Floats  # the best value after exactly that many evaluations
    hits: Ints  # the evaluation that first reached each target; 0 if none has


@dataclass(frozen=True)
class Outcome:
    """What finished runs leave behind, with one row per run."""

    evaluations: Ints
    best: Floats
    optimum: Floats  # NaN if unknown
    curves: Floats  # the best value at each of `curve_marks(budget)`
    hits: Ints  # the evaluation that first reached each of `TARGETS`; 0 if none did

    @property
    def error(self) -> Floats:
        return error_of(self.best, self.optimum)


def error_of(values: Floats, optimum: Floats) -> Floats:
    """The distance above the optimum; rounding can put a value just below it."""
    return np.maximum(values - optimum, 0.0)


def excess(values: Floats, reference: Floats) -> Floats:
    """How far values lie above the reference. +inf never reaches it, even if it is +inf too."""
    with np.errstate(invalid="ignore", over="ignore"):
        return np.where(values == np.inf, np.inf, np.fmax(values - reference, 0.0))


def log_error(errors: Floats) -> Floats:
    """log10 of the error, floored at the target. Its mean over runs is the score."""
    return np.log10(np.maximum(errors, TARGET_ERROR))


def curve_marks(budget: int) -> Ints:
    """Counts from 1 to `budget`, dense enough for both a linear and a logarithmic axis."""
    counts = np.concatenate([np.geomspace(1, budget, 50), np.linspace(0, budget, 101)])
    return np.unique(np.maximum(np.rint(counts), 1).astype(np.int64))


def new_ledger(runs: int, budget: int) -> Ledger:
    marks = curve_marks(budget)
    return Ledger(
        accounts=np.zeros(runs, _ACCOUNT),
        marks=marks,
        curves=np.zeros((runs, len(marks))),
        hits=np.zeros((runs, len(TARGETS)), np.int64),
    )


@kernel
def cut_to_budget(status: Records, asked: Ints, rows: Ints) -> None:
    for run in rows:
        asked[run] = min(asked[run], status[run].budget - status[run].used)


@inline
def _extend_curve(ledger: Ledger, run: int, value: float, through: int) -> None:
    account = ledger.accounts[run]
    while (
        account.marks_filled < len(ledger.marks) and ledger.marks[account.marks_filled] <= through
    ):
        ledger.curves[run, account.marks_filled] = value
        account.marks_filled += 1


@inline
def _charge_run(board: Board, ledger: Ledger, run: int) -> None:
    """Take the values in order, as if evaluated one by one, up to the first that solves the run."""
    status, account, values = board.status[run], ledger.accounts[run], board.values[run]
    for k in range(board.asked[run]):
        status.used += 1
        if math.isnan(values[k]):
            values[k] = math.inf
        status.finite += values[k] < math.inf
        if values[k] >= status.best and status.used > 1:
            status.ties += values[k] == status.best
            continue
        _extend_curve(ledger, run, status.best, status.used - 1)
        status.best, status.ties = values[k], 1
        copy_point(board.points[run, k], board.best_points[run], status.dim)
        error = status.best - account.optimum
        while account.targets_hit < len(TARGETS) and error <= TARGETS[account.targets_hit]:
            ledger.hits[run, account.targets_hit] = status.used
            account.targets_hit += 1
        if error <= TARGET_ERROR:
            account.finished = True
            break
    if account.finished or status.used == status.budget:
        account.finished = True
        _extend_curve(ledger, run, status.best, ledger.marks[-1])


@kernel
def charge(board: Board, ledger: Ledger, rows: Ints) -> tuple[int, int, int]:
    """Charge a generation, and reorder `rows`: going on, then paused, then finished.

    Returns how many go on, how many are unfinished, and an estimate of the bytes that they used.
    """
    going = unfinished = footprint = 0
    for k in range(len(rows)):
        run = rows[k]
        _charge_run(board, ledger, run)
        # About four arrays with a row per point, and four square matrices.
        dim = board.status[run].dim
        footprint += 4 * (board.asked[run] + dim) * (dim + -dim % LANES) * board.points.itemsize
        if ledger.accounts[run].finished:
            continue
        rows[k], rows[unfinished] = rows[unfinished], run
        if board.status[run].used < ledger.accounts[run].pause_at:
            rows[unfinished], rows[going] = rows[going], run
            going += 1
        unfinished += 1
    return going, unfinished, footprint
