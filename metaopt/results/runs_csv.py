"""The table of runs, and runs.csv: written here, and read from spreadsheets and other tools too."""

import functools
import math
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from metaopt.files.csv_files import Cells, CsvTable, unguard, write_csv
from metaopt.inputs.errors import InputError, choose, is_name, located, name_key
from metaopt.inputs.limits import MAX_BUDGET, MAX_SEED, require_memory
from metaopt.kernels.arrays import Flags, Floats, Ints, Records
from metaopt.objectives.problem import TARGET_ERROR
from metaopt.objectives.suites import is_built_in
from metaopt.solvers.run_list import results_needs

COLUMNS: dict[str, type] = {
    "method": str, "suite": str, "function": np.int64, "instance": np.int64, "dim": np.int64,
    "seed": np.int64, "budget": np.int64, "evaluations": np.int64, "best": np.float64,
    "error": np.float64,
}  # fmt: skip
KEY = ["method", "suite", "function", "instance", "dim", "seed"]  # identifies a run
FUNCTION_COLUMNS = ("suite", "dim", "function")
PROBLEM_COLUMNS = (*FUNCTION_COLUMNS, "instance")

# A further column, where some optimum is unknown: what each error counts from.
_REFERENCE, _REFERENCES = "reference", ("optimum", "best-seen")
_BEST_SAMPLE = "best_sample"  # another, where some problem is noisy

_SYNONYMS = {"algorithm": "method", "dimension": "dim", "final-error": "error"}
_LOWEST = {"dim": 1, "budget": 1, "evaluations": 1}
_FEWEST_DIGITS_SHOWN = 3


def runs_table(rows: Sequence[Sequence[Any]]) -> Records:
    """A structured array from rows that hold `COLUMNS` in order."""
    widths = {k: max(len(row[k]) for row in rows) for k in (0, 1)}
    kinds = [(kind, widths[k]) if kind is str else kind for k, kind in enumerate(COLUMNS.values())]
    fields: Any = list(zip(COLUMNS, kinds, strict=True))
    require_memory({f"the names of {len(rows):,} runs": len(rows) * np.dtype(fields).itemsize})
    return np.array([tuple(row) for row in rows], fields)


def number_rows(runs: Records, columns: tuple[str, ...]) -> Ints:
    """A number for each run, equal where the columns are, and rising as they sort."""
    numbers = np.zeros(len(runs), np.int64)
    for column in columns:
        values, codes = np.unique(runs[column], return_inverse=True)
        numbers = np.unique(numbers * len(values) + codes, return_inverse=True)[1]
    return numbers


def problem_name(run: np.void) -> str:
    return f"{run['suite']}:f{run['function']}:i{run['instance']}:d{run['dim']}"


def function_name(run: np.void) -> str:
    """A function in another dimension counts as another."""
    return f"{run['suite']}:f{run['function']}:d{run['dim']}"


def run_keys(runs: Records) -> list[tuple]:
    """What identifies each run, however its names are spelt."""
    return [(name_key(name), name_key(suite), *rest) for name, suite, *rest in runs[KEY].tolist()]


def find_runs(runs: Records, among: Records, best_seen: Flags) -> tuple[Ints, Flags]:
    """Each run's row in `among`, whose flags `best_seen` are, and whether it ended alike there."""
    row_of = {key: row for row, key in enumerate(run_keys(among))}
    rows = np.array([row_of.get(key, -1) for key in run_keys(runs)])
    return rows, (rows >= 0) & same_figures(runs, among[rows], best_seen[rows])


def same_figures(first: Records, second: Records, best_seen: Flags) -> Flags:
    """Whether runs ended alike, allowing for the digits that a spreadsheet drops."""
    same = np.isclose(first["error"], second["error"], rtol=1e-6, atol=TARGET_ERROR / 10)
    # These errors depend on the other runs of their job.
    same[best_seen] = np.isclose(first["best"], second["best"], rtol=1e-8, atol=0)[best_seen]
    for row in np.flatnonzero(~same):
        column = "best" if best_seen[row] else "error"
        same[row] = _is_rounded(float(first[column][row]), float(second[column][row]))
    for column in ("budget", "evaluations"):
        same &= first[column] == second[column]
    return same


def _is_rounded(first: float, second: float) -> bool:
    """Whether either is the other as a spreadsheet shows it, which may be as short as 1.23E-05."""
    return any(
        abs(float(f"{full:.{digits}g}") - short) <= math.ulp(short)
        for full, short in ((first, second), (second, first))
        for digits in range(_FEWEST_DIGITS_SHOWN, 16)
    )


def write_runs(path: Path, runs: Records, best_seen: Flags, best_sample: Floats) -> None:
    rows = [list(COLUMNS), *runs.tolist()]
    if not np.isnan(best_sample).all():
        errors = [
            _BEST_SAMPLE,
            *("" if math.isnan(each) else each for each in best_sample.tolist()),
        ]
        rows = [(*row, error) for row, error in zip(rows, errors, strict=True)]
    if best_seen.any():
        marks = [_REFERENCE, *(_REFERENCES[each] for each in best_seen.tolist())]
        rows = [(*row, mark) for row, mark in zip(rows, marks, strict=True)]
    write_csv(path, rows)


def read_runs(path: Path) -> tuple[Records, Flags, Floats, tuple[str, ...]]:
    """The runs, which lack an optimum, their best samples, and a note on any unread columns."""
    further: dict[str, type] = {_BEST_SAMPLE: np.float64, _REFERENCE: str}
    table = CsvTable(path, COLUMNS | further, ("best", *further), _SYNONYMS)
    with located(path):
        require_memory(results_needs(table.most_rows))
    read_cell = functools.lru_cache(4096)(functools.partial(_cell, table))  # most cells repeat
    if not (rows := list(table.read(functools.partial(_run, read_cell)))):
        raise InputError(f"{path} holds no runs")
    unread = ", ".join(table.unread)
    notes = (f"These columns of {path} were not read: {unread}.",) * bool(unread)
    best_seen, best_sample = (np.array([row[k] for row in rows]) for k in (-2, -1))
    return runs_table([row[:-2] for row in rows]), best_seen, best_sample, notes


def _run(read_cell: Callable[[str, str], Any], cells: Cells) -> list:
    """The figures in `COLUMNS`, whether the optimum is unknown, and the best sample."""
    run: dict[str, Any] = {c: read_cell(c, cells.get(c, "")) for c in COLUMNS}
    reference = "-".join(cells.get(_REFERENCE, "").split()) or _REFERENCES[0]
    best_seen = choose(_REFERENCE, reference, _REFERENCES) == _REFERENCES[1]
    if best_seen and math.isnan(run["best"]):
        raise InputError("an error from the best value seen needs a number in the column best")
    if run["error"] < -TARGET_ERROR or (math.isnan(run["error"]) and not best_seen):
        raise InputError(
            f"error must be the distance above the optimum, not {cells['error']!r}; if that is "
            f"unknown, write {_REFERENCES[1]} in a column {_REFERENCE}"
        )
    run["error"] = max(run["error"], 0.0)
    return [*run.values(), best_seen, read_cell(_BEST_SAMPLE, cells.get(_BEST_SAMPLE, ""))]


def _cell(table: CsvTable, column: str, text: str) -> str | float:
    if COLUMNS.get(column) is str:
        return _name(column, text)
    if COLUMNS.get(column) is np.int64:
        highest = MAX_SEED if column == "seed" else MAX_BUDGET
        return table.whole(column, text, _LOWEST.get(column, 0), highest)
    return table.real(column, text)


def _name(column: str, text: str) -> str:
    if not (name := unguard(" ".join(unicodedata.normalize("NFC", text).split()))):
        raise InputError(f"{column} is empty")
    if not is_name(name):
        raise InputError(f"{column} must be a name without control characters, not {text!r}")
    return name_key(name) if column == "suite" and is_built_in(name_key(name)) else name
