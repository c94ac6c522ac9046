"""Continues a job that was cut short, or trains on."""

import contextlib
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from metaopt.agents.config import CONFIG_FILE, RunSettings, read_config, require_code_loaded
from metaopt.experiments.compare import compare
from metaopt.experiments.journal import unmarked
from metaopt.experiments.league import league
from metaopt.files.fingerprints import Fingerprints, difference
from metaopt.files.folders import JOB_FILE, JOURNAL_FOLDER, REPORT_FILE, holds_nothing, locked
from metaopt.files.formats import Unfit, check_shape
from metaopt.files.journal import (
    Job,
    Journal,
    digest,
    is_unfinished,
    remove_saved_work,
    reopened_journal,
)
from metaopt.inputs.errors import InputError, by_proper_name, fold, true_or_false
from metaopt.inputs.references import NotAskedFor, is_reference
from metaopt.inputs.text_files import PathLike, given_path
from metaopt.objectives.parsing import problem_set, read_set_strictly
from metaopt.objectives.problem_set import DEFAULT_TEST_INSTANCES, describe_problems, spell_problems
from metaopt.results.elo import LEAGUE_FILE
from metaopt.results.results import Results, read_results
from metaopt.solvers.arguments import NAMING_THINGS, as_text, holds_unnamed, paths_from
from metaopt.solvers.fingerprints import method_fingerprints, problem_fingerprints
from metaopt.solvers.lookup import find_methods
from metaopt.training.logs import VALIDATION_FILE
from metaopt.training.start import resume_training
from metaopt.workers.pool import Workers

_COMPARISON = {
    "methods": [str], "problems": str, "cec_data": str | None, "budget": int, "runs": int,
    "seed": int, "controls": bool,
}  # fmt: skip
# The shape of a stored job's arguments, by command. Settings have checks of their own.
_ARGUMENTS = {
    "train": {"agent": str},
    "tune": {"agent": str, "strategy": str, "space": {str: str}},
    "compare": _COMPARISON,
    "league": _COMPARISON,
    "experiment": {"file": str},
}


def resume(
    folder: PathLike,
    *,
    steps: int | None = None,
    workers: int | None = None,
    ray: str | None = None,
    progress: bool = True,
    **again: Any,
) -> Path:
    """Finish the interrupted job in `folder`, and return that folder.

    The result is that of an uninterrupted run. A finished folder is left as it is. `workers`
    defaults to the run's own; `ray` has to be given again. `steps` is a new total for a
    `train` or a `tune`, which then goes on, even if it had finished.

    Stored names are never imported, so import your modules first. Objects that no module holds,
    such as lambdas, and files that have moved, are given `again`: as `methods`, `problems`,
    `baselines`, `pool`, `cec_data`, `reward`, `actions`, `features` or `repair`. Code or data
    that has changed since the run began is refused.
    """
    folder, again = given_path("folder", folder), _checked_again(again)
    progress = true_or_false("progress", progress)
    steps = None if steps is None else RunSettings(steps=steps).steps
    if is_unfinished(folder):
        reopen = reopened_journal
    else:
        Workers(workers, ray)  # checks them
        _check_finished(folder)
        if not _has_more_to_do(folder, steps):
            if key := next((key for key in again if not _is_as_it_ran(folder, key, again)), None):
                raise InputError(
                    f"the run in {folder} has finished, with other {key} than those given"
                )
            return folder
        from metaopt.training.final_state import revived_journal as reopen  # loads torch

    with reopen(folder, _check_job) as journal:
        if steps is not None:
            _replan(journal, steps)
        machine = {"workers": journal.job.workers if workers is None and not ray else workers}
        _continue(journal, _arguments(journal, again), machine | {"ray": ray}, progress)
    return folder


def _has_more_to_do(folder: Path, steps: int | None) -> bool:
    """Whether `steps` takes a finished run further."""
    if steps is None:
        return False
    config = read_config(file) if (file := folder / CONFIG_FILE).is_file() else {}
    return steps != _planned(folder, config)


def _planned(folder: Path, settings: dict[str, Any]) -> Any:
    if "steps" not in settings:
        raise InputError(f"steps applies to a training or a tuning, and {folder} holds neither")
    return settings["steps"]


def _replan(journal: Journal, steps: int) -> None:
    """A total may also fall, so that one with a zero too many can be taken back."""
    if steps != _planned(journal.folder, journal.job.arguments):
        from metaopt.training.final_state import steps_done  # loads torch

        if steps <= (done := steps_done(journal)):
            raise InputError(
                f"steps is the new total, so it must be above the {done:,} that the run in "
                f"{journal.folder} has taken, not {steps:,}"
            )
        journal.job.arguments["steps"] = steps


def _checked_again(again: dict[str, Any]) -> dict[str, Any]:
    """None stands for an argument that is not given."""
    for key in again:
        if fold(key) not in map(fold, NAMING_THINGS):
            raise InputError(
                f"resume takes no {key}: a run keeps its settings but for steps, and only "
                f"{', '.join(NAMING_THINGS)} can be given again"
            )
    proper = by_proper_name("argument", again, NAMING_THINGS)
    return {key: value for key, value in proper.items() if value is not None}


def _check_job(job: Job) -> None:
    if (shape := _ARGUMENTS.get(job.command)) is None:
        raise Unfit(f"there is no command {job.command!r}")
    check_shape(job.arguments, shape, "arguments")
    if shape is _COMPARISON and (others := job.arguments.keys() - _COMPARISON.keys()):
        raise Unfit(f"{job.command} has no argument {min(others)!r}")


def _arguments(journal: Journal, again: dict[str, Any]) -> dict[str, Any]:
    """The job's, with those given `again` in their place. Nothing stored is imported."""
    arguments, source = dict(journal.job.arguments), journal.folder / JOB_FILE
    named = [key for key in NAMING_THINGS if arguments.get(key)]
    named = [key for key in named if key != "network" or is_reference(arguments[key])]
    if key := min(again.keys() - named, default=""):
        raise InputError(f"the run in {journal.folder} began without {key}, and cannot change")
    stored = {key: value for key, value in arguments.items() if key not in again}
    located = stored | paths_from(Path(journal.job.directory), stored)
    for key in (key for key in named if key in stored):
        try:
            require_code_loaded({key: located[key]}, source)
        except InputError as error:
            if isinstance(error, NotAskedFor) or holds_unnamed(stored[key]):
                way = "or " * isinstance(error, NotAskedFor) + "give it again"
                raise InputError(f"{error}; {way}: metaopt.resume(folder, {key}=...)") from None
    require_code_loaded(located, source)
    arguments |= {key: as_text(key, value) for key, value in again.items()}
    if "cec_data" in again:
        found = arguments | paths_from(Path(journal.job.directory), arguments)
        read_set_strictly(found["problems"], found["cec_data"])
    return arguments


def _continue(
    journal: Journal, arguments: dict[str, Any], machine: dict[str, Any], progress: bool
) -> None:
    command = journal.job.command
    if command in ("train", "tune"):
        resume_training(journal, arguments, machine, progress)
    elif command == "experiment":
        from metaopt.experiments.grid import experiment

        journal = replace(journal, folder=journal.folder.absolute())
        with contextlib.chdir(journal.job.directory):  # the file's paths start there
            experiment(arguments["file"], journal, **machine, progress=progress)
    else:
        arguments |= paths_from(Path(journal.job.directory), arguments)
        controls = arguments.pop("controls")
        run = partial(compare, controls=controls) if command == "compare" else league
        run(**arguments, **machine, out=journal, progress=progress)


def _check_finished(folder: Path) -> None:
    if not folder.is_dir():
        raise InputError(f"there is no folder {folder} to resume")
    if not any((folder / file).is_file() for file in (VALIDATION_FILE, REPORT_FILE, LEAGUE_FILE)):
        raise InputError(
            f"{folder} holds no run to resume; if it was a report, or was stopped at its very "
            "start, start it again" + " in a new or empty folder" * (not holds_nothing(folder))
        )
    # A kill may have come while the journal was being removed.
    if (folder / JOURNAL_FOLDER).is_dir():
        with contextlib.suppress(OSError), locked(folder):
            remove_saved_work(folder)


def _is_as_it_ran(folder: Path, key: str, again: dict[str, Any]) -> bool:
    """Whether an argument for a finished run only repeats the run's, as a job's script would."""
    if (file := folder / CONFIG_FILE).is_file():
        texts = as_text(key, again[key]), read_config(file).get(key)
        return len({re.sub(r"#\d+", "", str(each)) for each in texts}) == 1
    if not (results := read_results(folder)).jobs:
        return False
    if key == "methods":
        return _has_methods(results, again[key])
    return key in ("problems", "cec_data") and _has_problems(results, again)


def _has_methods(results: Results, given: Any) -> bool:
    methods, stored = find_methods(given), results.jobs[0]["settings"]["methods"]
    names = dict.fromkeys(re.sub(r"@\d+$", "", unmarked(name)) for name in stored)
    is_same = [*names] == [unmarked(each.name) for each in methods]
    return is_same and _agree(results.fingerprints, method_fingerprints(methods))


def _has_problems(results: Results, again: dict[str, Any]) -> bool:
    """CEC data that is given alone is tried on the official instances that ran."""
    groups = results.jobs[0]["settings"]["problems"]
    official = [group | {"instances": [[0, 0]]} for group in groups if not group["instances"][0][0]]
    if not (given := again.get("problems") or spell_problems(official)):
        return False
    problems = problem_set(given, again.get("cec_data"))
    described = describe_problems(problems, DEFAULT_TEST_INSTANCES)
    is_same = "problems" not in again or digest(described) == digest(groups)
    return is_same and _agree(results.fingerprints, problem_fingerprints(problems))


def _agree(stored: Fingerprints, present: Fingerprints) -> bool:
    return not any(difference(stored.get(name, each), each) for name, each in present.items())
