"""Trained agents, from their checkpoints."""

from pathlib import Path
from typing import Any

import gymnasium
import torch

from metaopt.agents.actions import ActionLayout
from metaopt.agents.networks import Actor
from metaopt.agents.policy import Policy
from metaopt.envs.episodes import make_actions
from metaopt.errors import InputError
from metaopt.solvers.steered import Steered
from metaopt.storage.checkpoint import Checkpoint, load_checkpoint
from metaopt.storage.files import PathLike


def _policy(checkpoint: Checkpoint, path: PathLike) -> Policy:
    run, learning = checkpoint.config.run, checkpoint.config.learning
    space: gymnasium.Space[Any]
    if run.is_ours:
        space = make_actions(run.env, run.action_options).space
    else:
        with gymnasium.make(run.env) as env:
            space = env.action_space
    layout = ActionLayout(space)
    actor = Actor(len(checkpoint.features), layout, learning, torch.Generator())
    try:
        actor.load_state_dict(checkpoint.actor)
    except RuntimeError:
        raise InputError(f"the network in {path} does not fit the actions of {run.env}") from None
    return Policy(actor, layout, getattr(learning, "sample_at_test", False))


def load_policy(path: PathLike) -> Policy:
    """The policy in a checkpoint file, or the best one of a training folder."""
    return _policy(load_checkpoint(Path(path)), path)


def load_agent(path: Path, name: str) -> Steered:
    checkpoint = load_checkpoint(path)
    run = checkpoint.config.run
    if not run.is_ours:
        raise InputError(f"{path} was trained on {run.env}, so it cannot minimise a function")
    policy = _policy(checkpoint, path)
    return Steered(
        name, run.env, run.action_options, policy, checkpoint.features, checkpoint.actions
    )
