"""Where the optimum is unknown, errors count from the best value that any run reached."""

import numpy as np

from metaopt.engine.ledger import TARGETS, excess
from metaopt.inputs.errors import InputError
from metaopt.kernels.arrays import Floats, Ints
from metaopt.results.results import Results
from metaopt.results.runs_csv import PROBLEM_COLUMNS, number_rows, problem_name

_ROWS_AT_ONCE = 256


def _move(results: Results, rows: Ints, errors: Floats) -> None:
    old, curves = results.runs["error"][rows, None], results.curves[rows]
    is_moved = (old != errors[:, None]) & ~np.isnan(curves)
    results.curves[rows] = curves = np.where(
        is_moved, excess(curves, old) + errors[:, None], curves
    )
    results.runs["error"][rows] = errors
    # No run knew its targets, so a hit is dated to the first mark that shows it.
    is_hit = curves[:, :, None] <= TARGETS
    results.hits[rows] = results.marks[is_hit.argmax(axis=1)] * is_hit[:, -1]


def measure_from_best_seen(results: Results) -> None:
    """Recompute, in place, every run on a problem whose optimum some run did not know."""
    if not results.best_seen.any():
        return
    runs, problems = results.runs, number_rows(results.runs, PROBLEM_COLUMNS)
    rows = np.flatnonzero(np.isin(problems, problems[results.best_seen]))
    for run in runs[rows[np.isnan(runs["best"][rows])]]:
        raise InputError(
            f"errors on {problem_name(run)} count from the best value seen, so the runs of "
            f"{run['method']} need the column best"
        )
    lowest = np.full(problems.max() + 1, np.inf)
    np.minimum.at(lowest, problems[rows], runs["best"][rows])
    results.best_seen[rows] = True
    for part in np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE)):
        _move(results, part, excess(runs["best"][part], lowest[problems[part]]))
