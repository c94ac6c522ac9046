"""What a finished training or tuning keeps, and the journal that takes it further from there."""

import contextlib
import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from metaopt.agents.agent import pack
from metaopt.agents.checkpoint import (
    BEST_MEMBER,
    LAST,
    load_checkpoint,
    read_tensor_file,
    training_folder,
    write_tensor_file,
)
from metaopt.agents.config import CONFIG_FILE, read_config, stored_config
from metaopt.agents.erl import OPERATOR_FILE
from metaopt.agents.replay import with_recent_replay
from metaopt.files.folders import locked
from metaopt.files.journal import FORMAT, Job, Journal, is_unfinished, stored_job, until_finished
from metaopt.inputs.errors import InputError
from metaopt.training.logs import METRICS_FILE, VALIDATION_FILE, read_table

FINAL_STATE, _KIND = "last.state", "final state"
STATE_KINDS = {"train": "training state", "tune": "tuning state"}  # by command
_KEPT_TRANSITIONS = 50_000  # of a replay buffer, which may hold hundreds of megabytes


def keep_final_state(journal: Journal, state: dict[str, Any]) -> None:
    """`state` is what the journal would hold at the end."""
    journal.forget_state(journal.job.fingerprints)
    table = {"job": asdict(journal.job), "state": with_recent_replay(state, _KEPT_TRANSITIONS)}
    write_tensor_file(journal.folder / FINAL_STATE, _KIND, FORMAT, table)


@contextlib.contextmanager
def revived_journal(folder: Path, check: Callable[[Job], None]) -> Iterator[Journal]:
    """Of a finished run, as if it had been stopped at its end.

    If it is refused before its config has changed, the run stays finished.
    """
    with locked(folder):
        if is_unfinished(folder):
            raise InputError(f"another run has just been stopped in {folder}; try again")
        config = read_config(folder / CONFIG_FILE)
        if (file := folder / FINAL_STATE).exists():
            with read_tensor_file(file, _KIND, FORMAT) as table:
                job, state = stored_job(table["job"], check), table["state"]
        else:
            job, state = _from_last_checkpoint(folder, config)
        for member in _trained_on_alone(folder) if job.command == "tune" else ():
            raise InputError(
                f"{member} has trained on by itself, and the tuning would overwrite it; move that "
                "folder elsewhere first"
            )
        journal = Journal(folder, job)
        write_tensor_file(journal.state_file, STATE_KINDS[job.command], FORMAT, state)
        journal.save()
        try:
            with until_finished(journal):
                yield journal
        except InputError:
            if read_config(folder / CONFIG_FILE) == config:
                journal.remove()
            raise


def steps_done(journal: Journal) -> int:
    if not journal.state_file.exists():
        return 0
    with read_tensor_file(journal.state_file, STATE_KINDS[journal.job.command], FORMAT) as state:
        if "population" in state:
            return max(member["steps"] for member in state["population"]["members"])
        counter = state.get("checkpoint") or state["learner"]["agent"]["experience"]
        return int(counter["steps"])


def _trained_on_alone(tuning: Path) -> list[Path]:
    members = [tuning / BEST_MEMBER, *tuning.glob("*/[0-9]*")]
    return [each for each in members if is_unfinished(each) or (each / FINAL_STATE).exists()]


def _from_last_checkpoint(folder: Path, config: dict[str, Any]) -> tuple[Job, dict[str, Any]]:
    """For a tuning's member, a training of release 0.1.0, or one whose state was deleted."""
    if training_folder(folder) != folder:
        raise InputError(
            f"the tuning in {folder} has no {FINAL_STATE}, so only a member can train on, such as "
            f"{folder / BEST_MEMBER}"
        )
    last = load_checkpoint(folder / LAST)
    job = Job("train", last.config.table())
    if stored_config(config, folder / CONFIG_FILE).table() != job.arguments:
        raise Journal(folder, job).changed(CONFIG_FILE)
    logs = (METRICS_FILE, VALIDATION_FILE, OPERATOR_FILE)
    tables = {file: read_table(folder / file) for file in logs if (folder / file).exists()}
    warnings.warn(
        f"{folder} has no {FINAL_STATE}, so the policy goes on from {LAST}, and all else that the "
        "agent had learned, such as its critic, starts afresh",
        stacklevel=1,
    )
    episodes = max((row.get("episodes", 0) for row in tables.get(METRICS_FILE, ())), default=0)
    so_far = pack(((math.inf,), {}, tables))
    return job, {"checkpoint": last.table(), "episodes": int(episodes), "trainer": so_far}
