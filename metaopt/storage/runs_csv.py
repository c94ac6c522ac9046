"""runs.csv: written here, and read from here, from spreadsheets and from other tools."""

import csv
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metaopt.errors import InputError, check_range, choose, fold, is_name
from metaopt.kernels.arrays import Ints, Records
from metaopt.limits import MAX_BUDGET, MAX_ROWS
from metaopt.objectives.problem import TARGET_ERROR
from metaopt.objectives.suites import SUITES
from metaopt.storage.csv_text import unguard, write_csv

COLUMNS = {
    "method": str, "suite": str, "function": np.int64, "instance": np.int64, "dim": np.int64,
    "seed": np.int64, "budget": np.int64, "evaluations": np.int64, "best": np.float64,
    "error": np.float64,
}  # fmt: skip
KEY = ["method", "suite", "function", "instance", "dim", "seed"]  # identifies a run
PROBLEM_COLUMNS = ("suite", "dim", "function", "instance")

Flags = NDArray[np.bool_]

# A further column, where some optimum is unknown: what each error counts from.
_REFERENCE, _REFERENCES = "reference", ("optimum", "best-seen")

_BYTES_PER_RUN = 4_000  # its row and curve, and the copies that a report makes
_SYNONYMS = {"algorithm": "method", "dimension": "dim", "final-error": "error"}
_REQUIRED = [column for column in COLUMNS if column != "best"]
_LOWEST = {"dim": 1, "budget": 1, "evaluations": 1}
_WHOLE = re.compile(r"[0-9]+([.,]0{1,2}|(\.[0-9]+)?[eE]\+?[0-9]{1,2})?")


def results_needs(rows: int) -> dict[str, int]:
    """For `require_memory`. Refuses more rows than any results may have."""
    if rows > MAX_ROWS:
        raise InputError(f"that makes {rows:,} runs in all; results may hold {MAX_ROWS:,}")
    return {f"the results of {rows:,} runs": rows * _BYTES_PER_RUN}


def runs_table(rows: Sequence[Sequence[Any]]) -> Records:
    """A structured array from rows that hold `COLUMNS` in order."""
    widths = {k: max(len(row[k]) for row in rows) for k in (0, 1)}
    kinds = [(kind, widths[k]) if kind is str else kind for k, kind in enumerate(COLUMNS.values())]
    fields: Any = list(zip(COLUMNS, kinds, strict=True))
    return np.array([tuple(row) for row in rows], fields)


def run_keys(runs: Records) -> list[tuple]:
    """What identifies each run, however its names are spelt."""
    return [(fold(method), fold(suite), *numbers) for method, suite, *numbers in runs[KEY].tolist()]


def number_rows(runs: Records, columns: tuple[str, ...]) -> Ints:
    """A number for each run, equal where the columns are, and rising as they sort."""
    numbers = np.zeros(len(runs), np.int64)
    for column in columns:
        values, codes = np.unique(runs[column], return_inverse=True)
        numbers = np.unique(numbers * len(values) + codes, return_inverse=True)[1]
    return numbers


def problem_name(run: np.void) -> str:
    return f"{run['suite']}:f{run['function']}:i{run['instance']}:d{run['dim']}"


def same_figures(first: Records, second: Records, best_seen: Flags) -> Flags:
    """Whether runs ended alike, allowing for the digits that a spreadsheet drops."""
    same = np.isclose(first["error"], second["error"], rtol=1e-6, atol=TARGET_ERROR / 10)
    # These errors depend on the other runs of their job.
    same[best_seen] = np.isclose(first["best"], second["best"], rtol=1e-8, atol=0)[best_seen]
    for column in ("budget", "evaluations"):
        same &= first[column] == second[column]
    return same


def write_runs(path: Path, runs: Records, best_seen: Flags) -> None:
    rows = [list(COLUMNS), *runs.tolist()]
    if best_seen.any():
        marks = [_REFERENCE, *(_REFERENCES[each] for each in best_seen.tolist())]
        rows = [(*row, mark) for row, mark in zip(rows, marks, strict=True)]
    write_csv(path, rows)


def _name(column: str, text: str) -> str:
    name = unguard(" ".join(text.split()))
    if not is_name(name):
        raise InputError(f"{column} must be a name without control characters, not {text!r}")
    return fold(name) if column == "suite" and fold(name) in SUITES else name


def _whole(column: str, text: str) -> int:
    # 20.000 and 20,000 are refused: each is twenty in some countries and 20000 in others.
    if not _WHOLE.fullmatch(text) or not (value := float(text.replace(",", "."))).is_integer():
        raise InputError(f"{column} must be a whole number in plain digits, not {text!r}")
    number = int(text) if text.isdigit() else int(value)
    check_range(
        column, number, _LOWEST.get(column, 0), 2**63 - 1 if column == "seed" else MAX_BUDGET
    )
    return number


def _real(column: str, text: str, delimiter: str) -> float:
    if text.upper() in ("", "NA", "N/A"):
        return math.nan
    spelt = text.replace("−", "-")
    try:
        value = float(spelt.replace(",", ".") if delimiter == ";" else spelt)
    except ValueError:
        raise InputError(f"{column} must be a number such as 1234.5, not {text!r}") from None
    if column == "error" and value < -TARGET_ERROR:
        raise InputError(f"error must be the distance above the optimum, not {text!r}")
    return max(value, 0.0) if column == "error" else value


def _cell(column: str, text: str, delimiter: str) -> str | float:
    if COLUMNS[column] is str:
        return _name(column, text)
    return _whole(column, text) if COLUMNS[column] is np.int64 else _real(column, text, delimiter)


def _run(texts: dict[str, str], delimiter: str) -> list:
    """The figures in `COLUMNS`, then whether the error counts from the best value seen."""
    run: dict[str, Any] = {c: _cell(c, texts.get(c, ""), delimiter) for c in COLUMNS}
    reference = "-".join(texts.get(_REFERENCE, "").split()) or _REFERENCES[0]
    best_seen = choose(_REFERENCE, reference, _REFERENCES) == _REFERENCES[1]
    if best_seen and math.isnan(run["best"]):
        raise InputError("an error from the best value seen needs a number in the column best")
    if math.isnan(run["error"]) and not best_seen:
        raise InputError(
            f"error must be the distance above the optimum, not {texts['error']!r}; if that is "
            f"unknown, write {_REFERENCES[1]} in a column {_REFERENCE}"
        )
    return [*run.values(), best_seen]


def _column_names(cells: Sequence[str]) -> list[str]:
    names = (fold("-".join(cell.split())) for cell in cells)
    return [_SYNONYMS.get(name, name) for name in names]


def _find_header(lines: Sequence[str]) -> tuple[int, str, list[str]]:
    """The line, delimiter and names that best fit our columns; a title may stand above."""
    candidates = [
        (number, delimiter, _column_names(cells))
        for number, line in enumerate(lines[:20])
        for delimiter in ",;\t|"
        for cells in csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    ]
    start, delimiter, names = max(
        candidates, key=lambda each: len(COLUMNS.keys() & each[2]), default=(0, ",", [])
    )
    if missing := [column for column in _REQUIRED if column not in names]:
        raise InputError(f"these columns are missing: {', '.join(missing)}")
    if twice := [column for column in (*COLUMNS, _REFERENCE) if names.count(column) > 1]:
        raise InputError(f"the column {twice[0]} appears twice")
    return start, delimiter, names


def _places(names: list[str]) -> dict[str, int]:
    return {column: names.index(column) for column in (*COLUMNS, _REFERENCE) if column in names}


def _rows(lines: Sequence[str], start: int, delimiter: str, names: list[str]) -> Iterator[list]:
    places = _places(names)
    reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        cells = [cell.strip() for cell in cells]
        if not any(cells):
            continue
        # Files that were joined end to end repeat their header, with or without the reference.
        header = [] if cells[-1][:1].isdigit() else _column_names(cells)
        if {*header, _REFERENCE} == {*names, _REFERENCE}:
            names, places = header, _places(header)
            continue
        try:
            if len(cells) <= max(places.values()) or any(cells[len(names) :]):
                raise InputError(f"expected {len(names)} cells, not {len(cells)}")
            yield _run({column: cells[place] for column, place in places.items()}, delimiter)
        except InputError as error:
            raise InputError(f"line {start + 1 + reader.line_num}: {error}") from None


def read_runs(path: Path) -> tuple[Records, Flags, tuple[str, ...]]:
    """The runs, which of them lack an optimum, and a note on any columns that were not read."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            lines = file.readlines()
        start, delimiter, names = _find_header(lines)
        rows = list(_rows(lines, start, delimiter, names))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV in UTF-8") from None
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None
    if not rows:
        raise InputError(f"{path} holds no runs")
    unread = ", ".join(name for name in names if name and name not in (*COLUMNS, _REFERENCE))
    notes = (f"These columns of {path} were not read: {unread}.",) * bool(unread)
    return runs_table([row[:-1] for row in rows]), np.array([row[-1] for row in rows]), notes
