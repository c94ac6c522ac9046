"""Reads a training folder's logs back, for plots."""

import warnings
from pathlib import Path

import numpy as np

from metaopt.files.csv_files import Cells, CsvTable
from metaopt.inputs.errors import InputError
from metaopt.inputs.limits import MAX_SETTING
from metaopt.kernels.arrays import Floats
from metaopt.results.results import Trace

METRICS_FILE, VALIDATION_FILE = "metrics.csv", "validation.csv"


def _curve(path: Path, column: str) -> Floats:
    table = CsvTable(path, {"steps": int, column: float})

    def pair(cells: Cells) -> tuple[int, float]:
        steps = table.whole("steps", cells["steps"], 0, 2 * MAX_SETTING)
        return steps, table.real(column, cells[column])

    return np.array(sorted(table.read(pair), key=lambda each: each[0]), np.float64).reshape(-1, 2)


def read_history(folder: Path) -> Trace:
    """Rows of (steps, value) for the return and the validation score, where their logs exist."""
    history = {}
    for file, column in ((METRICS_FILE, "mean_return"), (VALIDATION_FILE, "score")):
        try:
            if (path := folder / file).exists():
                history[column] = _curve(path, column)
        except InputError as error:  # the checkpoints are as good without it
            warnings.warn(f"{error}; its curve is left out", stacklevel=2)
    return history
