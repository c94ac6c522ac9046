"""Reads a training folder's logs back, for plots."""

import csv
from pathlib import Path

import numpy as np

from metaopt.errors import InputError
from metaopt.storage.results import Trace

METRICS_FILE, VALIDATION_FILE = "metrics.csv", "validation.csv"


def read_history(folder: Path) -> Trace:
    """Rows of (steps, value) for the return and the validation score, where their logs exist."""
    history = {}
    for file, column in ((METRICS_FILE, "mean_return"), (VALIDATION_FILE, "score")):
        if (path := folder / file).is_file():
            try:
                rows = csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines())
                pairs = [(float(row["steps"]), float(row[column])) for row in rows]
            except (KeyError, TypeError, ValueError):
                raise InputError(f"{path} needs numbers under steps and {column}") from None
            history[column] = np.array(pairs).reshape(-1, 2)
    return history
