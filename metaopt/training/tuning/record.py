"""All that a search has found so far, and the files that show it."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

from metaopt.agents.checkpoint import BEST_MEMBER, read_tensor_file, write_tensor_file
from metaopt.files.formats import write_json
from metaopt.files.journal import Journal
from metaopt.training.logs import METRICS_FILE, VALIDATION_FILE, Row, write_table
from metaopt.training.tuning.member import MemberHistory
from metaopt.training.tuning.population import Member, Population

FORMAT = 1
LINEAGE_FILE, SCHEDULES_FILE = "lineage.json", "schedules.json"
MEMBERS_FOLDER = "members"


def is_checkpoint_round(number: int) -> bool:
    """Rounds 2⌊i^1.6⌋: 0, 2, 6, 10, 18, 26, 34 and so on."""
    return any(2 * int(i**1.6) == number for i in range(int(number**0.625) + 2))


@dataclass
class Record:
    population: Population
    careers: list[MemberHistory]
    next_round: int = 0
    setbacks: int = 0  # how often all members have failed at once
    best: int = 0
    metrics: list[Row] = field(default_factory=list)
    validations: list[Row] = field(default_factory=list)
    has_ranks: bool = True  # release 0.1.0 scored problems without an optimum in decades

    def save(self, journal: Journal) -> None:
        """The state comes first: the other files can be made again from it."""
        population = self.population
        state = vars(self) | {
            "careers": [vars(career) for career in self.careers],
            "population": {
                "members": [asdict(member) for member in population.members],
                "lineage": population.lineage,
                "gains": population.gains,
            },
        }
        write_tensor_file(journal.state_file, "tuning state", FORMAT, state)
        self.save_tables(journal.folder)

    def restore(self, journal: Journal) -> None:
        with read_tensor_file(journal.state_file, "tuning state", FORMAT) as state:
            population, stored = self.population, state.pop("population")
            population.members = [Member(**each) for each in stored["members"]]
            population.lineage, population.gains = stored["lineage"], stored["gains"]
            self.careers = [MemberHistory(**each) for each in state.pop("careers")]
            state.setdefault("has_ranks", False)
            for name in vars(self).keys() - {"population", "careers"}:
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
        own = {folder / MEMBERS_FOLDER / str(k): each for k, each in enumerate(self.careers)}
        return own | {folder / BEST_MEMBER: self.careers[self.best]}
