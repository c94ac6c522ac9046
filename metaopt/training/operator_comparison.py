"""`compare_operators`: tries each of ERL-Re²'s operators on a trained population."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from torch import Tensor

from metaopt.agents.config import require_code_loaded, stored_config
from metaopt.agents.erl import ERLSettings, evolution
from metaopt.agents.erl.evolution import Individual
from metaopt.agents.erl.networks import ERLActor
from metaopt.agents.erl.play import Rollouts, play_heads
from metaopt.files.folders import check_output_folder, whole_folder
from metaopt.files.formats import write_arrays
from metaopt.inputs.errors import InputError, true_or_false, whole_number
from metaopt.inputs.limits import MAX_ENVS
from metaopt.inputs.text_files import PathLike
from metaopt.solvers.trained import load_policy
from metaopt.training.learner import open_learner
from metaopt.training.logs import write_table
from metaopt.training.preflight import require_room_to_learn
from metaopt.workers.local import ProgressBar, usual_torch_defaults

_MAGNITUDES = (0.0, 0.01, 0.05, 0.1, 0.2)  # of proximal mutation

FORMAT = 1
RETURNS_FILE, STATES_FILE, STATES_KIND = "operators.csv", "states.npz", "operator states"


class _Candidate(NamedTuple):
    """A member, or a child of the members at `parents`."""

    operator: str
    parents: tuple[int, ...]
    played: Rollouts
    magnitude: float = np.nan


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
    actor, seeds = cast(ERLActor, policy.actor.float()), rng.integers(2**31, size=episodes).tolist()

    config = replace(config, run=run, learning=settings)
    rows, returns, states = [], [], {}
    with (
        open_learner(config, require_room=require_room_to_learn) as learner,
        usual_torch_defaults(),
    ):
        experience = learner.experience
        experience.layout = actor.layout
        policy.check_environment(experience.envs)
        trials = _try_operators(
            actor,
            settings,
            lambda head: play_heads(experience, actor, head[None], seeds)[0],
            rng,
        )
        for number, trial in enumerate(ProgressBar(trials, unit=" policies", disable=is_quiet)):
            returns.append(float(trial.played.returns[0]))
            rows.append(_row(number, trial, returns))
            states[f"policy_{number}"] = trial.played.states(0)[:, : actor.inputs].numpy()
    with whole_folder(out) as folder:
        write_table(folder / RETURNS_FILE, rows)
        write_arrays(folder / STATES_FILE, STATES_KIND, FORMAT, states)
    return place


def _try_operators(
    actor: ERLActor,
    settings: ERLSettings,
    play: Callable[[Tensor], Rollouts],
    rng: np.random.Generator,
) -> Iterator[_Candidate]:
    """The members in order, then their mutants, then each one's children with the next."""
    members, returns = [], []
    for slot, head in enumerate(actor.heads.detach()[: actor.members]):
        played = play(head)
        members.append(Individual(head, played.states(0)[-evolution.STATES_KEPT :]))
        returns.append(played.returns[0])
        yield _Candidate("member", (slot,), played)

    shares = settings.mutation_fraction, settings.large_mutation_probability
    for slot, member in enumerate(members):
        yield _Candidate(
            "row-mutation", (slot,), play(evolution.mutate_rows(member, *shares, rng).head)
        )
        for magnitude in _MAGNITUDES:
            mutant = evolution.mutate_proximally(member, magnitude, actor, rng)
            yield _Candidate("proximal-mutation", (slot,), play(mutant.head), magnitude)

    for slot in range(len(members) if len(members) > 2 else 1):
        pair = tuple(sorted((slot, (slot + 1) % len(members)), key=lambda k: -returns[k]))
        stronger, weaker = (members[k] for k in pair)
        for child in evolution.cross_rows(stronger, weaker, rng):
            yield _Candidate("row-crossover", pair, play(child.head))
        if actor.critic is not None:
            child = evolution.distil(stronger, weaker, actor, rng)
            yield _Candidate("distillation", pair, play(child.head))


def _row(number: int, trial: _Candidate, returns: list[float]) -> dict[str, Any]:
    row = {"policy": number, "operator": trial.operator, "magnitude": trial.magnitude}
    row["return"] = returns[number]
    parents = () if trial.operator == "member" else trial.parents
    for place, name in enumerate(("parent", "other_parent")):
        slot = parents[place] if place < len(parents) else None
        row[name], row[f"{name}_return"] = (
            (math.nan,) * 2 if slot is None else (slot, returns[slot])
        )
    return row
