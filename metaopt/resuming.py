"""Continues a training, a search, a comparison or a league that was cut short."""

import contextlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from metaopt.errors import InputError, choose
from metaopt.evaluation.arguments import NAMING_THINGS, as_text, holds_unnamed, paths_from
from metaopt.evaluation.contest import Contest
from metaopt.reading import PathLike, given_path
from metaopt.reports.comparison import run_comparison
from metaopt.reports.standings import LEAGUE_FILE, run_league
from metaopt.storage.config import Config
from metaopt.storage.files import JOB_FILE, JOURNAL_FOLDER, REPORT_FILE, locked
from metaopt.storage.history import VALIDATION_FILE
from metaopt.storage.journal import Journal, is_unfinished, remove_saved_work, reopened_journal
from metaopt.storage.stored_config import require_code_loaded, stored_config
from metaopt.workers.pool import Workers


def _check_finished(folder: Path) -> None:
    if not folder.is_dir():
        raise InputError(f"there is no folder {folder} to resume")
    if not any((folder / file).is_file() for file in (VALIDATION_FILE, REPORT_FILE, LEAGUE_FILE)):
        raise InputError(
            f"{folder} holds no run to resume; if it was a report, or was stopped at its very "
            "start, start it again"
        )
    # A kill may have come while the journal was being removed.
    if (folder / JOURNAL_FOLDER).is_dir():
        with contextlib.suppress(OSError), locked(folder):
            remove_saved_work(folder)


def _arguments(journal: Journal, again: dict[str, Any]) -> dict[str, Any]:
    """The job's, with those given `again` in their place. Nothing stored is imported."""
    arguments, source = dict(journal.job.arguments), journal.folder / JOB_FILE
    named = [key for key in NAMING_THINGS if arguments.get(key)]
    given = {choose("argument to give again", key, named): value for key, value in again.items()}
    stored = {key: value for key, value in arguments.items() if key not in given}
    for key in (key for key in named if holds_unnamed(stored.get(key))):
        try:
            require_code_loaded({key: stored[key]}, source)
        except InputError as error:
            raise InputError(f"{error}; give it again: metaopt.resume(folder, {key}=...)") from None
    require_code_loaded(stored | paths_from(Path(journal.job.directory), stored), source)
    return arguments | {key: as_text(key, value) for key, value in given.items()}


def _config(arguments: dict[str, Any], journal: Journal, machine: dict[str, Any]) -> Config:
    config = stored_config(arguments, journal.folder / JOB_FILE)
    return replace(config, run=replace(config.run, **machine))


def _continue(
    journal: Journal, arguments: dict[str, Any], machine: dict[str, Any], progress: bool
) -> None:
    command = journal.job.command
    # These two are imported here, since a comparison of baselines needs no torch.
    if command == "train":
        from metaopt.training.trainer import run_training

        run_training(_config(arguments, journal, machine), journal, progress)
    elif command == "tune":
        from metaopt.training.tuning.search import run_search
        from metaopt.training.tuning.settings import stored_search_config

        config = stored_search_config(arguments, lambda base: _config(base, journal, machine))
        run_search(config, journal, progress)
    else:
        contest = Contest(**arguments | paths_from(Path(journal.job.directory), arguments))
        run = run_comparison if command == "compare" else run_league
        run(contest, Workers(machine["workers"], machine["ray"]), journal, progress)


def resume(
    folder: PathLike,
    *,
    workers: int | None = None,
    ray: str | None = None,
    progress: bool = True,
    **again: Any,
) -> Path:
    """Finish the interrupted `train`, `tune`, `compare` or `league` in `folder`, and return that.

    The result is that of an uninterrupted run. A finished folder is left as it is. `workers`
    defaults to the run's own; `ray` has to be given again.

    Stored names are never imported, so import your modules first. Objects that no module holds,
    such as lambdas, and files that have moved, are given `again`: as `methods`, `problems`,
    `baselines`, `cec_data`, `reward`, `actions`, `features` or `repair`.
    """
    folder = given_path("folder", folder)
    if not is_unfinished(folder):
        _check_finished(folder)
        return folder
    with reopened_journal(folder) as journal:
        machine = {"workers": journal.job.workers if workers is None and not ray else workers}
        _continue(journal, _arguments(journal, again), machine | {"ray": ray}, progress)
    return folder
