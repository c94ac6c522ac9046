"""All that a tuning has found so far, and the files that hold it."""

import contextlib
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from metaopt.agents.agent import State
from metaopt.agents.checkpoint import (
    BEST,
    BEST_MEMBER,
    LAST,
    Checkpoint,
    periodic_file,
    read_tensor_file,
    write_tensor_file,
)
from metaopt.agents.config import Config
from metaopt.files.formats import write_json
from metaopt.files.journal import Journal
from metaopt.training.final_state import STATE_KINDS
from metaopt.training.logs import METRICS_FILE, VALIDATION_FILE, Log, LogRow, write_table
from metaopt.training.tuning.member import RoundResult
from metaopt.training.tuning.population import AgentPopulation, PopulationMember

FORMAT = 1
LINEAGE_FILE, SCHEDULES_FILE = "lineage.json", "schedules.json"
MEMBERS_FOLDER = "members"
_PLAIN_FIELDS = ("next_round", "setbacks", "best", "metrics", "validations", "has_ranks")


@dataclass(frozen=True)
class MemberHistory:
    """What a member has done, or inherited from its donors.

    It holds only tensors and plain values, so its checkpoints are tables.
    """

    state: State | None = None
    outcomes: torch.Tensor | None = None
    last: dict[str, Any] = field(default_factory=dict)
    best: dict[str, Any] = field(default_factory=dict)
    lowest_badness: tuple[float, ...] = (float("inf"),)
    metrics: list[LogRow] = field(default_factory=list)
    validations: list[LogRow] = field(default_factory=list)
    tables: dict[str, list[LogRow]] = field(default_factory=dict)  # the agent's further logs

    def after(self, result: RoundResult, config: Config) -> "MemberHistory":
        last = result.checkpoint | {"config": config.table()}  # with the names that the user gave
        longer = {file: self.tables.get(file, []) + rows for file, rows in result.tables.items()}
        history = replace(
            self, state=result.state, outcomes=result.outcomes, last=last,
            metrics=[*self.metrics, *result.metrics], tables=self.tables | longer,
            validations=[*self.validations, result.validation],
        )  # fmt: skip
        if result.badness <= self.lowest_badness:
            return replace(history, best=last, lowest_badness=result.badness)
        return history

    def save_checkpoint(self, folder: Path) -> None:
        if self.last:
            checkpoint = Checkpoint.from_table(self.last, folder)
            checkpoint.save(folder / periodic_file(checkpoint.steps))

    def save(self, folder: Path, baselines: LogRow) -> None:
        """As an ordinary training folder, whose config has the latest values."""
        if not self.last:
            return
        # The best may date from a shorter plan, and would then not count as a seed of this one.
        best = self.best | {"config": self.best["config"] | {"steps": self.last["config"]["steps"]}}
        for table, file in ((best, BEST), (self.last, LAST)):
            checkpoint = Checkpoint.from_table(table, folder)
            checkpoint.save(folder / file)
        checkpoint.config.save(folder)
        with contextlib.closing(Log(folder)) as log:
            log.write(METRICS_FILE, *self.metrics)
            log.write(VALIDATION_FILE, *(row | baselines for row in self.validations))
            for file, rows in self.tables.items():
                log.write(file, *rows)


@dataclass
class TuningRecord:
    population: AgentPopulation
    histories: list[MemberHistory]
    next_round: int = 0
    setbacks: int = 0  # how often all members have failed at once
    best: int = 0
    metrics: list[LogRow] = field(default_factory=list)
    validations: list[LogRow] = field(default_factory=list)
    has_ranks: bool = True  # release 0.1.0 scored problems without an optimum in decades

    def state(self) -> dict[str, Any]:
        population = self.population
        return {name: getattr(self, name) for name in _PLAIN_FIELDS} | {
            "careers": [vars(history) for history in self.histories],
            "population": {
                "members": [asdict(member) for member in population.members],
                "lineage": population.lineage,
                "gains": population.gains,
            },
        }

    def save(self, journal: Journal) -> None:
        """The state comes first: the other files can be made again from it."""
        write_tensor_file(journal.state_file, STATE_KINDS["tune"], FORMAT, self.state())
        self.save_tables(journal.folder)

    def restore(self, journal: Journal) -> None:
        with read_tensor_file(journal.state_file, STATE_KINDS["tune"], FORMAT) as state:
            population, stored = self.population, state["population"]
            population.members = [PopulationMember(**each) for each in stored["members"]]
            population.lineage, population.gains = stored["lineage"], stored["gains"]
            self.histories = [MemberHistory(**each) for each in state["careers"]]
            state.setdefault("has_ranks", False)
            for name in _PLAIN_FIELDS:
                setattr(self, name, state[name])

    def save_tables(self, folder: Path) -> None:
        for file, rows in ((METRICS_FILE, self.metrics), (VALIDATION_FILE, self.validations)):
            if rows:
                write_table(folder / file, rows)
        lineage = {"best": self.best, "events": self.population.lineage}
        write_json(folder / LINEAGE_FILE, "lineage", FORMAT, lineage)
        schedules = {"best": self.best, "members": [m.schedule for m in self.population.members]}
        write_json(folder / SCHEDULES_FILE, "schedules", FORMAT, schedules)

    def training_folders(self, folder: Path) -> dict[Path, MemberHistory]:
        folders = {folder / MEMBERS_FOLDER / str(k): each for k, each in enumerate(self.histories)}
        return folders | {folder / BEST_MEMBER: self.histories[self.best]}


def is_checkpoint_round(number: int) -> bool:
    """Rounds 2⌊i^1.6⌋: 0, 2, 6, 10, 18, 26, 34 and so on."""
    return any(2 * int(i**1.6) == number for i in range(int(number**0.625) + 2))
