"""The results of a comparison, in memory and on disk."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from metaopt.engine.outcome import log_error
from metaopt.kernels.arrays import Floats, Ints, Records
from metaopt.storage.files import write_whole

FORMAT = 1
RUNS_FILE, CURVES_FILE = "runs.csv", "curves.npz"
CONTROLS = ("random", "constant", "blind")
COLUMNS = {
    "method": str, "suite": str, "function": np.int64, "instance": np.int64, "dim": np.int64,
    "seed": np.int64, "budget": np.int64, "evaluations": np.int64, "best": np.float64,
    "error": np.float64,
}  # fmt: skip


def runs_table(rows: Sequence[Sequence[Any]]) -> Records:
    """A structured array from rows that hold `COLUMNS` in order."""
    widths = {k: max(len(row[k]) for row in rows) for k in (0, 1)}
    kinds = [(kind, widths[k]) if kind is str else kind for k, kind in enumerate(COLUMNS.values())]
    fields: Any = list(zip(COLUMNS, kinds, strict=True))
    return np.array([tuple(row) for row in rows], fields)


@dataclass(frozen=True)
class About:
    """What a method is."""

    role: str = "baseline"  # or "agent", or one of `CONTROLS`
    agent: str = ""  # the agent that a control belongs to
    recipe: str = ""  # shared by agents that differ only in their training seed
    training: dict[str, Any] = field(default_factory=dict)  # an agent's config and problems


@dataclass(frozen=True)
class Results:
    """Row k of each array belongs to run k."""

    runs: Records  # the columns of runs.csv
    marks: Ints  # evaluation counts
    curves: Floats  # the best error after each of those counts
    hits: Ints  # the evaluation that first reached each of `engine.ledger.TARGETS`; 0 if none did
    about: dict[str, About] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(self.runs["method"].tolist()))

    def scores(self) -> dict[str, float]:
        """Each method's mean of log10(max(error, 1e-8)). Lower is better."""
        logs, names = log_error(self.runs["error"]), self.runs["method"]
        return {method: float(logs[names == method].mean()) for method in self.methods}

    def save(self, folder: Path) -> None:
        arrays = io.BytesIO()
        np.savez_compressed(
            arrays, format=FORMAT, marks=self.marks, curves=self.curves, hits=self.hits
        )
        write_whole(folder / CURVES_FILE, arrays.getvalue())
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([COLUMNS, *self.runs.tolist()])
        write_whole(folder / RUNS_FILE, text.getvalue())
