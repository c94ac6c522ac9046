"""`train` and `tune`: check the settings and open the journal.

torch takes seconds to import, so it comes after that: a run killed meanwhile can be resumed.
"""

import warnings
from contextlib import AbstractContextManager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from metaopt.agents.catalogue import AgentLike
from metaopt.agents.config import MACHINE_SETTINGS, Config, make_config
from metaopt.files.journal import Job, Journal, new_journal
from metaopt.inputs.errors import InputError, true_or_false
from metaopt.inputs.text_files import PathLike
from metaopt.training.tuning.settings import SearchConfig, make_search_config
from metaopt.workers.pool import Workers


def _journal(
    command: str, config: Config, out: PathLike, **more: Any
) -> AbstractContextManager[Journal]:
    """It notes every setting, so that no default has to be worked out again."""
    run = {key: value for key, value in asdict(config.run).items() if key not in MACHINE_SETTINGS}
    arguments = {"agent": config.agent} | run | asdict(config.learning) | more
    workers = Workers(config.run.workers, config.run.ray).asked_here
    return new_journal(out, Job(command, arguments, workers))


def _refuse_unread_data(config: Config, settings: dict[str, Any]) -> None:
    if settings.get("cec_data") and (problems := config.run.problems):
        from metaopt.objectives.parsing import read_set, unread_data  # Numba is slow to import

        if fault := unread_data(read_set(problems, config.run.cec_data), config.run.cec_data):
            raise InputError(fault)


def train(
    agent: AgentLike,
    out: PathLike,
    *,
    config: PathLike | None = None,
    progress: bool = True,
    **settings: Any,
) -> Path:
    """Train an agent into the new or empty folder `out`, and return that folder.

    `agent` is "ppo", "recurrent-ppo", "dqn", "erl-re2", or a subclass of `Agent`, itself or as
    `module:attribute`. `settings` are the keys of a config file, such as `env`, `problems`,
    `steps`, `seed` and `learning_rate`. They override the file `config`.
    """
    resolved, progress = make_config(agent, settings, config), true_or_false("progress", progress)
    _refuse_unread_data(resolved, settings)
    with _journal("train", resolved, out) as journal:
        from metaopt.training.trainer import run_training

        run_training(resolved, journal, progress)
    return journal.folder


def _warn_if_nobody_is_replaced(config: SearchConfig) -> None:
    search = config.search
    share = search.quantile * search.members
    reasons = {
        "quantile is too small": share < 1 - 1e-9 if search.fitness == "duels" else share == 0,
        "interval leaves a single round": config.rounds == 1,
        "burn_in lasts to the end": search.burn_in > config.goal(config.rounds - 1),
        "cooldown lasts to the end": search.cooldown >= config.rounds,
    }
    if config.strategy != "random" and (reason := next(filter(reasons.get, reasons), None)):
        warnings.warn(f"{reason}, so only a member that fails will be replaced", stacklevel=3)


def tune(
    strategy: str,
    out: PathLike,
    *,
    config: PathLike | None = None,
    progress: bool = True,
    **settings: Any,
) -> Path:
    """Train a population with "pbt", "pb2" or "random" into the new or empty folder `out`.

    `settings` override the file `config`. They are those of `train`, with `steps` counted per
    member, and `agent`, `space`, `members`, `interval`, `repair` and the rest of `SearchSettings`.
    Returns the folder.
    """
    resolved = make_search_config(strategy, settings, config)
    progress = true_or_false("progress", progress)
    _refuse_unread_data(resolved.base, settings)
    _warn_if_nobody_is_replaced(resolved)
    with _journal("tune", resolved.base, out, **resolved.own_table()) as journal:
        from metaopt.training.tuning.tuner import run_search

        run_search(resolved, journal, progress)
    return journal.folder
