"""A training's logs: written as CSV tables and TensorBoard events, and read back for plots."""

import contextlib
import math
import time
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from metaopt.files.csv_files import Cells, CsvTable, write_csv
from metaopt.inputs.errors import InputError
from metaopt.inputs.limits import MAX_SETTING
from metaopt.kernels.arrays import Floats
from metaopt.results.results import Trace

METRICS_FILE, VALIDATION_FILE = "metrics.csv", "validation.csv"

LogRow = dict[str, float]


class Log:
    """Writes the logs. It replaces the folder's events, and each table that it writes to."""

    def __init__(self, folder: Path) -> None:
        from tensorboardX.event_file_writer import EventsWriter  # loads torch; readers need none

        self._folder = folder
        self.tables: dict[str, list[LogRow]] = {}
        for events in folder.glob("events.out.tfevents.*"):
            events.unlink()
        # SummaryWriter's thread would die on a full disk, and leave this one waiting for it.
        self._events = EventsWriter(str(folder.absolute() / "events"))

    def write(self, file: str, *rows: LogRow) -> None:
        """Add rows. The table is short and may gain columns, so it is written anew."""
        if Path(file).name != file or not file.endswith(".csv"):
            raise InputError(f"a table needs a plain file name that ends in .csv, not {file!r}")
        if not rows:
            return
        self._write_events("" if file == METRICS_FILE else f"{Path(file).stem}/", rows)
        self.tables.setdefault(file, []).extend(rows)
        write_table(self._folder / file, self.tables[file])

    def close(self) -> None:
        self._events.close()

    def _write_events(self, prefix: str, rows: Sequence[LogRow]) -> None:
        from tensorboardX.proto.event_pb2 import Event
        from tensorboardX.summary import scalar

        for row in rows:
            when = {"wall_time": time.time(), "step": int(row["steps"])}
            for key, value in row.items():
                if key != "steps" and math.isfinite(value):
                    self._events.write_event(Event(summary=scalar(prefix + key, value), **when))
        self._events.flush()


def write_table(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """A CSV file with a column for every key of any row."""
    columns = list(dict.fromkeys(key for each in rows for key in each))
    write_csv(path, [columns, *([row.get(key, math.nan) for key in columns] for row in rows)])


def read_table(path: Path) -> list[LogRow]:
    """The inverse of `write_table`."""
    names = (name.partition("/") for name in CsvTable(path, {"steps": int}).header if name)
    # After the slash stands a user's name for an action or a method, which keeps its spelling.
    columns = ["_".join(figure.lower().split()) + slash + rest for figure, slash, rest in names]
    table = CsvTable(path, dict.fromkeys(columns, float), {*columns} - {"steps"})

    def number(column: str, text: str) -> float:
        is_count = column in ("steps", "episodes", "generation")
        return (
            table.whole(column, text, 0, 2 * MAX_SETTING) if is_count else table.real(column, text)
        )

    def row(cells: Cells) -> LogRow:
        return {column: number(column, text) for column, text in cells.items()}

    return [*table.read(row)]


def read_history(folder: Path) -> Trace:
    """Rows of (steps, value) for the return and the validation score, where their logs exist."""
    history = {}
    for file, column in ((METRICS_FILE, "mean_return"), (VALIDATION_FILE, "score")):
        try:
            if (path := folder / file).exists():
                history[column] = _curve(path, column)
        except InputError as error:  # the checkpoints are as good without it
            warnings.warn(f"{error}; its curve is left out", stacklevel=2)
    with contextlib.suppress(InputError):  # random actions on the same runs, to measure a gap by
        history["random_score"] = _curve(folder / VALIDATION_FILE, "score/random-actions")[:1]
    return history


def _curve(path: Path, column: str) -> Floats:
    table = CsvTable(path, {"steps": int, column: float})

    def pair(cells: Cells) -> tuple[int, float]:
        steps = table.whole("steps", cells["steps"], 0, 2 * MAX_SETTING)
        return steps, table.real(column, cells[column])

    return np.array(sorted(table.read(pair), key=lambda each: each[0]), np.float64).reshape(-1, 2)
