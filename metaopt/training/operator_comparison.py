"""`compare_operators`: ERL-Re²'s operator test on a saved population."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from metaopt.agents.config import require_code_loaded, stored_config
from metaopt.agents.erl.networks import Lineup
from metaopt.agents.erl.operator_trials import Trial, try_operators
from metaopt.agents.erl.play import play_heads
from metaopt.agents.erl.settings import ERLSettings
from metaopt.files.folders import check_output_folder, whole_folder
from metaopt.files.formats import write_arrays
from metaopt.inputs.errors import InputError, true_or_false, whole_number
from metaopt.inputs.limits import MAX_ENVS
from metaopt.inputs.text_files import PathLike
from metaopt.solvers.trained import load_policy
from metaopt.training.learner import open_learner
from metaopt.training.log import write_table
from metaopt.workers.local import ProgressBar, usual_torch_defaults

FORMAT = 1
RETURNS_FILE, STATES_FILE, STATES_KIND = "operators.csv", "states.npz", "operator states"


def _row(number: int, trial: Trial, returns: list[float]) -> dict[str, Any]:
    row = {"policy": number, "operator": trial.operator, "magnitude": trial.magnitude}
    row["return"] = returns[number]
    parents = () if trial.operator == "member" else trial.parents
    for place, name in enumerate(("parent", "other_parent")):
        slot = parents[place] if place < len(parents) else None
        row[name], row[f"{name}_return"] = (
            (math.nan,) * 2 if slot is None else (slot, returns[slot])
        )
    return row


def compare_operators(
    path: PathLike, out: PathLike, *, episodes: int = 10, seed: int = 0, progress: bool = True
) -> Path:
    """Try each crossover and mutation on the population in an erl-re2 folder or checkpoint.

    Parents and children play the same `episodes`. Their mean returns go to operators.csv in the new
    or empty folder `out`, and the states that they visit to states.npz. Returns that folder.
    """
    episodes = whole_number("episodes", episodes, 1, MAX_ENVS)
    rng = np.random.default_rng(whole_number("seed", seed))
    is_quiet, policy = not true_or_false("progress", progress), load_policy(path)
    config = stored_config(policy.config, path)
    if not (isinstance(config.learning, ERLSettings) and config.learning.evolution):
        raise InputError(f"{path} holds no population; train erl-re2 with evolution on")
    require_code_loaded(config.table(), path)
    place = check_output_folder(out)
    run = replace(config.run, device="cpu", workers=1, baselines=() if config.run.is_ours else None)
    settings = replace(config.learning, envs=1, render=False)
    lineup, seeds = cast(Lineup, policy.actor.float()), rng.integers(2**31, size=episodes).tolist()

    rows, returns, states = [], [], {}
    with (
        open_learner(replace(config, run=run, learning=settings)) as learner,
        usual_torch_defaults(),
    ):
        experience = learner.experience
        experience.layout = lineup.layout
        policy.check_environment(experience.envs)
        trials = try_operators(
            lineup,
            settings,
            lambda head: play_heads(experience, lineup, head[None], seeds)[0],
            rng,
        )
        for number, trial in enumerate(ProgressBar(trials, unit=" policies", disable=is_quiet)):
            returns.append(float(trial.played.returns[0]))
            rows.append(_row(number, trial, returns))
            states[f"policy_{number}"] = trial.played.states(0)[:, : lineup.inputs].numpy()
    with whole_folder(out) as folder:
        write_table(folder / RETURNS_FILE, rows)
        write_arrays(folder / STATES_FILE, STATES_KIND, FORMAT, states)
    return place
