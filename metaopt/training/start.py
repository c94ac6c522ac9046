"""`train` and `tune`: check the settings, open the journal, and hand over to the trainer or tuner.

torch takes seconds to import, so it comes after that: a run killed meanwhile can be resumed.
"""

import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

from metaopt.agents.catalogue import AgentLike
from metaopt.agents.config import MACHINE_SETTINGS, Config, RunSettings, make_config, stored_config
from metaopt.files.folders import JOB_FILE
from metaopt.files.journal import Job, Journal, is_unfinished, new_journal, reopened_journal
from metaopt.inputs.errors import true_or_false
from metaopt.inputs.text_files import PathLike
from metaopt.training.tuning import TuningConfig, make_tuning_config, stored_tuning_config
from metaopt.workers.pool import Workers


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
    `module:attribute`. "rl-das" stands for PPO with that paper's environment and network.
    `settings` are the keys of a config file, such as `env`, `problems`, `steps`, `seed` and
    `learning_rate`. They override the file `config`.
    """
    return _start(make_config(agent, settings, config), out, progress, settings)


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
    member, and `agent`, `space`, `members`, `interval`, `repair` and the others that
    `metaopt tune pbt --help` lists. Returns the folder.
    """
    resolved = make_tuning_config(strategy, settings, config)
    _warn_if_nobody_is_replaced(resolved)
    return _start(resolved, out, progress, settings)


def train_or_go_on(config: Config, folder: Path) -> None:
    """For a folder that holds nothing, or an unfinished training with this very config."""
    if not is_unfinished(folder):
        _start(config, folder, False, {})
        return
    with reopened_journal(folder, lambda job: None) as journal:
        _run(config, journal, False)


def resume_training(
    journal: Journal, arguments: dict[str, Any], machine: dict[str, Any], progress: bool
) -> None:
    """Go on with a `train` or a `tune`. `machine` holds `workers` and `ray`."""
    read = stored_config if journal.job.command == "train" else stored_tuning_config
    _run(read(arguments, journal.folder / JOB_FILE, **machine), journal, progress)


def _start(
    config: Config | TuningConfig, out: PathLike, progress: bool, settings: dict[str, Any]
) -> Path:
    progress = true_or_false("progress", progress)
    if isinstance(config, TuningConfig):
        command, base, more = "tune", config.base, config.tuning_table()
    else:
        command, base, more = "train", config, {}
    if settings.get("cec_data"):
        _refuse_unread_data(base.run)
    # The journal notes every setting, so that no default has to be worked out again.
    run = {key: value for key, value in asdict(base.run).items() if key not in MACHINE_SETTINGS}
    arguments = {"agent": base.agent} | run | asdict(base.learning) | more
    workers = Workers(base.run.workers, base.run.ray).asked_here
    with new_journal(out, Job(command, arguments, workers)) as journal:
        _run(config, journal, progress)
    return journal.folder


def _run(config: Config | TuningConfig, journal: Journal, progress: bool) -> None:
    if isinstance(config, TuningConfig):
        from metaopt.training.tuning.tuner import run_tuning

        run_tuning(config, journal, progress)
    else:
        from metaopt.training.trainer import run_training

        run_training(config, journal, progress)


def _warn_if_nobody_is_replaced(config: TuningConfig) -> None:
    tuning = config.tuning
    share = tuning.quantile * tuning.members
    reasons = {
        "quantile is too small": share < 1 - 1e-9 if tuning.fitness == "duels" else share == 0,
        "interval leaves a single round": config.rounds == 1,
        "burn_in lasts to the end": tuning.burn_in > config.goal(config.rounds - 1),
        "cooldown lasts to the end": tuning.cooldown >= config.rounds,
    }
    if config.strategy != "random" and (reason := next(filter(reasons.get, reasons), None)):
        warnings.warn(f"{reason}, so only a member that fails will be replaced", stacklevel=3)


def _refuse_unread_data(run: RunSettings) -> None:
    from metaopt.objectives.parsing import read_set_strictly  # Numba is slow to import

    if run.problems:
        read_set_strictly(run.problems, run.cec_data)
