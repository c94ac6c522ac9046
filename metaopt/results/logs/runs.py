"""A logged run, and its way to and from the arrays of `Results`.

Neither format has a place for seeds or budgets. An export keeps such facts in one more file, which
other readers ignore.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from metaopt.engine.ledger import TARGETS, curve_marks, excess
from metaopt.files.folders import slug
from metaopt.files.formats import Unfit, check_shape, write_json
from metaopt.kernels.arrays import Floats, Ints
from metaopt.results.budgets import exact_key, targets_hit
from metaopt.results.ranks import groups_of
from metaopt.results.results import LARGEST_ERROR, Results, Trace
from metaopt.results.runs_csv import number_rows, runs_table

RECORD_FILE, RECORD_KIND, RECORD_FORMAT = "metaopt-record.txt", "record of an export", 1
_JUST_BELOW = 1 - 1e-9  # a target, which other programs may round differently
# Of one data file's runs. Figures are text, since JSON has no NaN or infinity.
_RECORD_SHAPE = {
    "method": str, "suite": str, "function": int, "instance": [int], "seed": [int],
    "budget": [int], "evaluations": [int], "best": [str], "error": [str], "best_sample": [str],
    "best_seen": [bool], "has_curve": [bool], "is_logged": [bool],
}  # fmt: skip


@dataclass(frozen=True)
class LoggedRun:
    """`values[k]` is the best after `counts[k]` evaluations: an error, unless `best_seen`."""

    method: str
    suite: str
    function: int
    instance: int
    dim: int
    evaluations: int
    counts: Ints
    values: Floats
    best: float = math.nan  # the objective's own value at the end
    error: float = math.nan  # if it is not the last of `values`
    best_sample: float = math.nan
    best_seen: bool = False
    has_curve: bool = True
    exact_at: Ints | None = None  # the counts at which its best is known, if not at all of them
    seed: int | None = None
    budget: int | None = None

    @property
    def problem(self) -> tuple[str, int, int, int]:
        return self.suite, self.function, self.instance, self.dim


def best_so_far(counts: Floats, values: Floats) -> tuple[Ints, Floats]:
    """From rows in any order, those that improve on all earlier ones."""
    order = np.lexsort((values, counts))
    lowest = np.minimum.accumulate(np.fmin(values[order], np.inf))
    improves = np.append(True, lowest[1:] < lowest[:-1])
    return counts[order][improves].astype(np.int64), lowest[improves]


def as_results(runs: Sequence[LoggedRun], marks: Ints) -> Results:
    """Each run must have its seed and its budget."""
    lowest: dict[tuple, float] = {}
    for run in (run for run in runs if run.best_seen):
        lowest[run.problem] = min(run.best, lowest.get(run.problem, math.inf))
    rows, curves = [], np.full((len(runs), len(marks)), np.nan)
    hits = np.zeros((len(runs), len(TARGETS)), np.int64)
    traces: dict[str, Trace] = defaultdict(dict)
    for k, run in enumerate(runs):
        errors = np.maximum(run.values, 0.0)
        error = errors[-1] if math.isnan(run.error) else run.error
        if run.best_seen:
            error = excess(np.array(run.best), np.array(lowest[run.problem]))[()]
            errors = excess(run.values, run.values[-1]) + error
        if run.has_curve:
            hits[k] = np.append(run.counts, 0)[np.searchsorted(-errors, -TARGETS)]
            # Before its first figure a run counts as being there, so that plots keep their scale.
            first = (errors < LARGEST_ERROR).argmax()
            curves[k] = errors[np.maximum(np.searchsorted(run.counts, marks, "right") - 1, first)]
            curves[k, marks >= min(run.evaluations, marks[-1])] = error
            exact = traces[run.method].setdefault(key := exact_key(run.dim), marks)
            if run.exact_at is not None:
                is_known = np.isin(exact, run.exact_at, kind="sort") | (exact >= run.evaluations)
                traces[run.method][key] = exact[is_known]
        rows.append(
            (run.method, *run.problem, run.seed, run.budget, run.evaluations, run.best, error)
        )
    best_seen = np.array([run.best_seen for run in runs])
    bare = Results.bare(runs_table(rows), best_seen, np.array([run.best_sample for run in runs]))
    return replace(bare, marks=marks, curves=curves, hits=hits, traces=dict(traces))


def logged_steps(results: Results, rows: Ints) -> Iterator[tuple[list[int], list[float]]]:
    """Each run's counts and best errors: at the start, at each gain that is known, and at the end.

    Where a target was hit between two marks, the error is that target. Under noise it is COCO's
    best sample. A run without a curve only shows that it ended as it did.
    """
    runs, marks, hits = results.runs[rows], results.marks, results.hits[rows]
    samples, spent = results.best_sample[rows], runs["evaluations"][:, None]
    is_exact = ~results.best_seen[rows, None]
    is_noisy = ~np.isnan(samples)[:, None] & is_exact
    finals = np.where(is_noisy, samples[:, None], runs["error"][:, None])
    # No point of a curve may claim a target before its time.
    unhit = np.append(TARGETS, -1)[targets_hit(hits, marks)]
    curves = results.curves[rows]
    curves = np.where(is_noisy | ((curves <= unhit) & is_exact), np.inf, np.fmin(curves, np.inf))
    counts = np.hstack([np.minimum(marks, spent), np.where(is_exact, hits, 0), spent])
    bounds = np.broadcast_to(_JUST_BELOW * TARGETS, hits.shape)
    errors = np.maximum(np.hstack([curves, bounds, finals]), finals).clip(max=LARGEST_ERROR)
    for count, error, end in zip(counts, errors, spent[:, 0].tolist(), strict=True):
        steps, lowest = (each.tolist() for each in best_so_far(count[count > 0], error[count > 0]))
        yield (steps, lowest) if steps[-1] == end else ([*steps, end], [*lowest, lowest[-1]])


def folders_of(results: Results) -> Iterator[tuple[str, dict[int, dict[int, Ints]]]]:
    """A folder's name for each method on each suite, with its rows by function and dimension."""
    runs, folders = results.runs, dict[tuple[str, str], dict[int, dict[int, Ints]]]()
    for pair in dict.fromkeys(runs[["method", "suite"]].tolist()):
        folders[pair] = {}
    for rows in groups_of(number_rows(runs, ("method", "suite", "function", "dim"))):
        method, suite, function, dim = runs[["method", "suite", "function", "dim"]][rows[0]].item()
        folders[method, suite].setdefault(function, {})[dim] = rows
    for number, (pair, functions) in enumerate(folders.items(), 1):
        yield slug(number, "-".join(pair)), functions


def write_record(results: Results, files: dict[str, Ints], folder: Path) -> None:
    """`files` has the rows that each data file holds."""
    record, is_logged, has_curve = {}, results.is_logged, results.has_curve
    for name, rows in files.items():
        runs = results.runs[rows]
        figures = {"best": runs["best"], "error": runs["error"]}
        figures["best_sample"] = results.best_sample[rows]
        record[name] = (
            {key: runs[key][0].item() for key in ("method", "suite", "function")}
            | {key: runs[key].tolist() for key in ("instance", "seed", "budget", "evaluations")}
            | {key: [*map(repr, each.tolist())] for key, each in figures.items()}
            | {"best_seen": results.best_seen[rows].tolist()}
            | {"is_logged": is_logged[rows].tolist()}
            | {"has_curve": has_curve[rows].tolist()}
        )
    write_json(folder / RECORD_FILE, RECORD_KIND, RECORD_FORMAT, {"files": record}, indent=None)


def with_record(runs: Sequence[LoggedRun], record: dict[str, Any]) -> list[LoggedRun]:
    """One data file's runs, with what their export noted of them."""
    check_shape(record, _RECORD_SHAPE)
    if record["evaluations"] != [run.evaluations for run in runs]:
        raise Unfit("it lists other runs than the data beside it; delete it to read those")
    known = []
    for k, run in enumerate(runs):
        facts = {key: record[key] for key in ("method", "suite", "function")}
        facts |= {key: record[key][k] for key in ("instance", "seed", "budget")}
        facts |= {key: record[key][k] for key in ("best_seen", "has_curve")}
        facts |= {key: float(record[key][k]) for key in ("best", "error", "best_sample")}
        marks = run.counts[:0] if record["is_logged"][k] else curve_marks(facts["budget"])
        known.append(replace(run, **facts, exact_at=marks))
    return known
