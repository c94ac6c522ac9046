"""Trained agents, from their checkpoints."""

import contextlib
import hashlib
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from gymnasium import Env
from gymnasium.vector import VectorEnv

from metaopt.agents.actions import ActionLayout
from metaopt.agents.catalogue import find_agent
from metaopt.errors import InputError, fold, whole_number
from metaopt.reading import PathLike, given_path
from metaopt.solvers.learned import LEARNED, learned_file
from metaopt.solvers.steered import Steered
from metaopt.solvers.trained_policy import TrainedPolicy
from metaopt.storage.checkpoint import (
    BEST,
    LAST,
    PERIODIC_FOLDER,
    Checkpoint,
    checkpoint_file,
    load_checkpoint,
    training_folder,
)
from metaopt.storage.config import CONFIG_FILE
from metaopt.storage.history import read_history
from metaopt.storage.journal import is_unfinished
from metaopt.storage.results import UNFINISHED, About, Trace
from metaopt.storage.stored_config import recipe_of
from metaopt.storage.stored_spaces import build_space
from metaopt.workers.torch_defaults import torch_defaults


def policy_of(checkpoint: Checkpoint, path: PathLike, name: str, seed: int = 0) -> TrainedPolicy:
    config = checkpoint.config
    make_actor = find_agent(config.agent).load().make_actor
    try:
        layout = ActionLayout(build_space(checkpoint.action_space))
        with torch_defaults(device="cpu", gradients=True):
            actor = make_actor(len(checkpoint.features), layout, config.learning, torch.Generator())
        actor.load_state_dict(checkpoint.actor)
    except (RuntimeError, LookupError, TypeError, ValueError, AssertionError):
        raise InputError(
            f"the weights in {path} do not fit a {config.agent} network with its settings, its "
            f"{len(checkpoint.features)} features and its {len(checkpoint.actions)} actions"
        ) from None
    if not all(weights.isfinite().all() for weights in actor.parameters()):
        raise InputError(f"the weights in {path} are not finite")
    return TrainedPolicy(actor, checkpoint, name, seed)


def load_policy(
    path: PathLike, *, env: Env[Any, Any] | VectorEnv[Any, Any, Any] | None = None, seed: int = 0
) -> TrainedPolicy:
    """The policy in a checkpoint file, the best one of a training folder, or "learned".

    Call it on observations to get actions, which it samples with `seed`. Given `env`, a policy that
    was trained with other features or actions is refused.
    """
    given = given_path("path", path)
    is_shipped = isinstance(path, str) and fold(path) == LEARNED
    with learned_file() if is_shipped else contextlib.nullcontext(given) as file:
        policy = policy_of(load_checkpoint(file), path, str(path), whole_number("seed", seed))
    if env is not None:
        policy.check_environment(env)
    return policy


def _about(checkpoint: Checkpoint) -> About:
    config = json.loads(json.dumps(checkpoint.config.table()))  # tuples become lists, as on disk
    kept = ("steps", "seconds", "kept_as", "trained_on", "validated_on")
    training = {"config": config} | {key: getattr(checkpoint, key) for key in kept}
    weights = b"".join(tensor.numpy().tobytes() for tensor in checkpoint.actor.values())
    training["weights"] = hashlib.sha256(weights).hexdigest()[:16]
    return About("agent", "", recipe_of(training), training)


def _history(path: Path) -> Trace:
    folder = training_folder(path) if path.is_dir() else path.absolute().parent
    if not path.is_dir() and folder.name == PERIODIC_FOLDER:
        folder = folder.parent
    return read_history(folder) if (folder / CONFIG_FILE).is_file() else {}


def _is_unfinished(checkpoint: Checkpoint, path: Path) -> bool:
    """Whether its training would still replace it. A step's checkpoint is final."""
    if f"{checkpoint.kept_as}.pt" not in (BEST, LAST):
        return False
    folder = checkpoint_file(path).resolve().parent
    if is_unfinished(folder) and (folder / CONFIG_FILE).is_file():
        return True
    if f"{checkpoint.kept_as}.pt" == LAST:
        return checkpoint.steps < checkpoint.config.run.steps
    with contextlib.suppress(InputError):  # the folder may have been copied without its journal
        last = load_checkpoint(folder / LAST)
        return last.config == checkpoint.config and last.steps < last.config.run.steps
    return False


def load_agent(path: Path, name: str) -> Steered:
    """One from an unfinished training says so in its name, and is no seed of its recipe."""
    checkpoint = load_checkpoint(path, with_parts=True)
    run = checkpoint.config.run
    if not run.is_ours:
        raise InputError(f"{path} was trained on {run.env}, so it cannot minimise a function")
    policy, about = policy_of(checkpoint, path, name), _about(checkpoint)
    if _is_unfinished(checkpoint, path):
        name, training = name.removesuffix(UNFINISHED) + UNFINISHED, about.training
        about = replace(about, recipe=training["weights"], training=training | {"unfinished": True})
    return Steered(name, run.env, run.action_options, policy, about, _history(path))
