"""The one place where evaluations are counted and the best so far is recorded."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from metaopt.kernels.arrays import LANES, Floats, Ints, Records, record_type
from metaopt.kernels.compile import inline, kernel
from metaopt.kernels.streams import new_streams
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
    # Under noise or constraints; see `judging`.
    is_judged=np.bool_,
    hides_truth=np.bool_,
    has_estimate=np.bool_,
    judged=np.float64,  # the value that counts
    best_sample=np.float64,
)


class Ledger(NamedTuple):
    """What the engine knows of each run and optimizers may not, such as its optimum."""

    accounts: Records
    marks: Ints  # the evaluation counts at which curves are recorded
    curves: Floats  # the best value after exactly that many evaluations
    hits: Ints  # the evaluation that first reached each target; 0 if none has
    noise: Records  # a random stream for each run


@dataclass(frozen=True)
class Outcome:
    """What finished runs leave behind, with one row per run."""

    evaluations: Ints
    best: Floats
    optimum: Floats  # NaN if unknown
    curves: Floats  # the best value at each of `curve_marks(budget)`
    hits: Ints  # the evaluation that first reached each of `TARGETS`; 0 if none did
    best_sample: Floats  # under noise, the lowest true value of any point; else NaN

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
        noise=new_streams(runs),
    )


@kernel
def cut_to_budget(status: Records, asked: Ints, rows: Ints) -> None:
    for run in rows:
        left, cost = status[run].budget - status[run].used, status[run].cost
        if asked[run] * cost > left:
            asked[run] = left // cost


@inline
def extend_curve(ledger: Ledger, run: int, value: float, through: int) -> None:
    account = ledger.accounts[run]
    while (
        account.marks_filled < len(ledger.marks) and ledger.marks[account.marks_filled] <= through
    ):
        ledger.curves[run, account.marks_filled] = value
        account.marks_filled += 1


@inline
def note_hits(ledger: Ledger, run: int, value: float, used: int) -> None:
    account = ledger.accounts[run]
    error = value - account.optimum
    while account.targets_hit < len(TARGETS) and error <= TARGETS[account.targets_hit]:
        ledger.hits[run, account.targets_hit] = used
        account.targets_hit += 1


@inline
def note_observed(board: Board, run: int, k: int) -> bool:
    """Enter the value of point k, which has just been charged. Returns whether it is the best."""
    status, values = board.status[run], board.values[run]
    if math.isnan(values[k]):
        values[k] = math.inf
    status.finite += values[k] < math.inf
    if values[k] >= status.best and status.used > status.cost:
        status.ties += values[k] == status.best
        return False
    status.best, status.ties = values[k], 1
    copy_point(board.points[run, k], board.best_points[run], status.dim)
    return True


@inline
def regroup(board: Board, ledger: Ledger, rows: Ints) -> tuple[int, int, int]:
    """Reorder `rows`: going on, then paused, then finished.

    Returns how many go on, how many are unfinished, and an estimate of the bytes that they used.
    """
    going = unfinished = footprint = 0
    for k in range(len(rows)):
        run = rows[k]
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


@kernel
def charge(board: Board, ledger: Ledger, rows: Ints) -> tuple[int, int, int]:
    """Take the values in order, as if evaluated one by one, up to the first that solves a run."""
    for run in rows:
        status, account = board.status[run], ledger.accounts[run]
        for k in range(board.asked[run]):
            status.used += 1
            earlier = status.best
            if note_observed(board, run, k):
                extend_curve(ledger, run, earlier, status.used - 1)
                note_hits(ledger, run, status.best, status.used)
                if status.best - account.optimum <= TARGET_ERROR:
                    account.finished = True
                    break
        if account.finished or status.used == status.budget:
            account.finished = True
            extend_curve(ledger, run, status.best, ledger.marks[-1])
    return regroup(board, ledger, rows)
