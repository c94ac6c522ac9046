"""What `train` and `tune` note in their journal, and check there before they go on."""

import contextlib
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Protocol

from metaopt.evaluation.arguments import paths_from, problem_digests
from metaopt.storage.config import CONFIG_FILE, FORMAT, MACHINE_SETTINGS, Config
from metaopt.storage.files import PathLike
from metaopt.storage.journal import Job, Journal, digest, new_journal
from metaopt.toml_files import read_toml
from metaopt.training.learner import Learner, open_learner
from metaopt.workers.pool import Workers


class _Saved(Protocol):
    def save(self, folder: Path) -> None: ...


def training_journal(
    command: str, config: Config, out: PathLike, **more: Any
) -> AbstractContextManager[Journal]:
    """It notes every setting, so that no default has to be worked out again."""
    run = {key: value for key, value in asdict(config.run).items() if key not in MACHINE_SETTINGS}
    arguments = {"agent": config.agent} | run | asdict(config.learning) | more
    workers = Workers(config.run.workers, config.run.ray).asked_here
    return new_journal(out, Job(command, arguments, workers))


@contextlib.contextmanager
def first_learner(config: Config, journal: Journal) -> Iterator[Learner]:
    """An untrained learner, on the problems that the run began with."""
    paths = paths_from(Path(journal.job.directory), asdict(config.run))
    with open_learner(replace(config, run=replace(config.run, **paths))) as learner:
        if problems := learner.config.run.problems:
            journal.hold_to(problem_digests(problems, learner.problems_seen))
        yield learner


def keep_config(config: _Saved, journal: Journal) -> None:
    """Write config.toml. An edit to it would have no effect, so it is refused."""
    if not (file := journal.folder / CONFIG_FILE).exists():
        config.save(journal.folder)
    journal.hold_to({CONFIG_FILE: digest(read_toml(file, FORMAT))})
