"""What a member inherits from its ancestors, and its training folder."""

import contextlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from metaopt.agents.checkpoint import BEST, LAST, Checkpoint, periodic_file
from metaopt.agents.config import Config
from metaopt.agents.state import State
from metaopt.training.history import METRICS_FILE, VALIDATION_FILE
from metaopt.training.log import Log, Row
from metaopt.training.tuning.member import Report


@dataclass(frozen=True)
class MemberHistory:
    """Holds only tensors and plain values. Checkpoints are in their `plain` form."""

    state: State | None = None
    outcomes: torch.Tensor | None = None
    last: dict[str, Any] = field(default_factory=dict)
    best: dict[str, Any] = field(default_factory=dict)
    lowest_badness: tuple[float, ...] = (float("inf"),)
    metrics: list[Row] = field(default_factory=list)
    validations: list[Row] = field(default_factory=list)
    tables: dict[str, list[Row]] = field(default_factory=dict)  # the agent's own

    def after(self, report: Report, config: Config) -> "MemberHistory":
        last = report.checkpoint | {"config": config.table()}  # with the names that the user gave
        longer = {file: self.tables.get(file, []) + rows for file, rows in report.tables.items()}
        career = replace(
            self, state=report.state, outcomes=report.outcomes, last=last,
            metrics=[*self.metrics, *report.metrics], tables=self.tables | longer,
            validations=[*self.validations, report.validation],
        )  # fmt: skip
        if report.badness <= self.lowest_badness:
            return replace(career, best=last, lowest_badness=report.badness)
        return career

    def save_checkpoint(self, folder: Path) -> None:
        if self.last:
            Checkpoint.from_plain(self.last, folder).save(
                folder / periodic_file(self.last["steps"])
            )

    def save(self, folder: Path, baselines: Row) -> None:
        """As an ordinary training folder, whose config has the latest values."""
        if not self.last:
            return
        for plain, file in ((self.best, BEST), (self.last, LAST)):
            checkpoint = Checkpoint.from_plain(plain, folder)
            checkpoint.save(folder / file)
        checkpoint.config.save(folder)
        with contextlib.closing(Log(folder)) as log:
            log.write(METRICS_FILE, *self.metrics)
            log.write(VALIDATION_FILE, *(row | baselines for row in self.validations))
            for file, rows in self.tables.items():
                log.write(file, *rows)
