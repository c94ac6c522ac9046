"""Holds a training or a search to the problems and the config that it began with."""

import contextlib
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Protocol

from metaopt.evaluation.arguments import paths_from, problem_digests
from metaopt.storage.config import CONFIG_FILE, FORMAT, Config
from metaopt.storage.journal import Journal, digest
from metaopt.toml_files import read_toml
from metaopt.training.footprint import require_room_to_learn
from metaopt.training.learner import Learner, RoomCheck, open_learner


class _Saved(Protocol):
    def save(self, folder: Path) -> None: ...


@contextlib.contextmanager
def first_learner(
    config: Config, journal: Journal, require_room: RoomCheck = require_room_to_learn
) -> Iterator[Learner]:
    """An untrained learner, on the problems that the run began with."""
    paths = paths_from(Path(journal.job.directory), asdict(config.run))
    config = replace(config, run=replace(config.run, **paths))
    with open_learner(config, require_room=require_room) as learner:
        if problems := learner.config.run.problems:
            journal.hold_to(problem_digests(problems, learner.problems_seen))
        yield learner


def keep_config(config: _Saved, journal: Journal) -> None:
    """Write config.toml. An edit to it would have no effect, so it is refused."""
    if not (file := journal.folder / CONFIG_FILE).exists():
        config.save(journal.folder)
    journal.hold_to({CONFIG_FILE: digest(read_toml(file, FORMAT))})
