"""A training folder's logs: CSV tables and TensorBoard events."""

import csv
import io
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tensorboardX import SummaryWriter

from metaopt.agents.agent import Metrics
from metaopt.storage.files import write_whole
from metaopt.storage.history import METRICS_FILE

Row = dict[str, float]


class Averager:
    """Averages an agent's metrics between two rows of the log."""

    def __init__(self, action_names: Sequence[str]) -> None:
        self._action_names = action_names
        self._values: dict[str, list[float | np.ndarray]] = defaultdict(list)

    def add(self, metrics: Metrics) -> None:
        for key, value in metrics.items():
            self._values[key].append(value)

    def take(self) -> Row:
        """The means since the last call, with a column for each entry of an array."""
        row = {}
        for key, values in self._values.items():
            mean = np.mean(np.array(values, np.float64), axis=0)
            if mean.ndim == 0:
                row[key] = float(mean)
            else:
                pairs = zip(self._action_names, mean.tolist(), strict=False)
                row |= {f"{key}/{name}": value for name, value in pairs}
        self._values.clear()
        return row


def write_table(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """A CSV file with a column for every key of any row."""
    text = io.StringIO()
    columns = list(dict.fromkeys(key for each in rows for key in each))
    writer = csv.DictWriter(text, columns, restval="nan", lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    write_whole(path, text.getvalue())


class Log:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._events = SummaryWriter(str(folder.absolute()), flush_secs=10)
        self._tables: dict[str, list[Row]] = defaultdict(list)

    def write(self, file: str, *rows: Row) -> None:
        """Add rows. The table is short and may gain columns, so it is written anew."""
        prefix = "" if file == METRICS_FILE else f"{Path(file).stem}/"
        for row in rows:
            for key, value in row.items():
                if key != "steps" and math.isfinite(value):
                    self._events.add_scalar(prefix + key, value, row["steps"])
        self._tables[file] += rows
        write_table(self._folder / file, self._tables[file])

    def close(self) -> None:
        self._events.close()
