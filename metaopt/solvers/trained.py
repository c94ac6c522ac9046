"""Checkpoints put to use: as a method, or as a policy in a Gymnasium loop of the user's own."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import Env, Space, spaces
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import batch_space, iterate
from numpy.typing import ArrayLike, NDArray

from metaopt.agents.catalogue import find_agent
from metaopt.agents.checkpoint import (
    BEST,
    LAST,
    PERIODIC_FOLDER,
    Checkpoint,
    checkpoint_file,
    load_checkpoint,
    training_folder,
)
from metaopt.agents.config import CONFIG_FILE
from metaopt.agents.networks.actions import ActionLayout
from metaopt.agents.networks.actor import Actor
from metaopt.agents.networks.policy import Policy
from metaopt.envs.episodes import Episodes
from metaopt.envs.parts import with_member_axis
from metaopt.files.journal import is_unfinished
from metaopt.inputs.errors import InputError, fold, whole_number
from metaopt.inputs.text_files import PathLike
from metaopt.kernels.arrays import Floats
from metaopt.objectives.box import real_array
from metaopt.solvers.method import UNFINISHED
from metaopt.solvers.policy_method import PolicyMethod, about_agent
from metaopt.solvers.shipped import LEARNED, agent_path, shipped_file
from metaopt.workers.local import torch_defaults

_UP_TO_X1 = 5  # of RLDE-AFL's features, those that every dimension has


class TrainedPolicy(Policy):
    """Call it on observations to get actions. `config` holds the settings of its training."""

    def __init__(self, actor: Actor, checkpoint: Checkpoint, name: str, seed: int = 0) -> None:
        super().__init__(actor, checkpoint.config.learning.samples)
        self.feature_names, self.action_names = (*checkpoint.features,), (*checkpoint.actions,)
        self.action_space = with_member_axis(self.layout.space, self.layout.members)
        self.config, self.steps = checkpoint.config.table(), checkpoint.steps
        self._name, self._rng = name, np.random.default_rng(seed)
        self._env_id = checkpoint.config.run.env_id
        self._has_names = checkpoint.config.run.is_ours  # other environments' are only numbered

    def __call__(
        self, observations: ArrayLike, memory: Floats | None = None, *, action_mask: Any = None
    ) -> Any:
        """Actions for a vector environment's observations, or one action for one observation.

        A recurrent policy needs `memory` from `new_memory`, and updates it in place. `action_mask`
        is the entry of that name in the environment's `info`.
        """
        given = real_array("observations", observations, "an array of numbers")
        is_single = given.ndim == 1 + self.layout.shared
        rows = given[None] if is_single else given
        self._check_shape(rows)
        shape = (*rows.shape[:1], self.memory_size)
        if memory is not None and getattr(memory, "shape", None) != shape:
            raise InputError("memory must come from new_memory, with a row for each observation")
        uniforms = self._rng.random(self.layout.shape(rows))
        masks = None
        if action_mask is not None:
            every = np.ones(len(rows), np.bool_)  # a row that has ended may allow nothing
            batch = [action_mask] if is_single else action_mask
            masks = self.layout.read_masks(batch, every, ~every)
        actions = self.layout.to_space(self.act(rows, uniforms, memory, masks))
        if is_single:
            return next(iterate(batch_space(self.action_space), actions))
        return actions

    def act(
        self,
        observations: NDArray[Any],
        uniforms: Floats,
        memory: Floats | None = None,
        masks: NDArray[np.bool_] | None = None,
    ) -> Floats:
        self._check_shape(observations)
        return super().act(observations, uniforms, memory, masks)

    def check_fit(self, place: str, episodes: Episodes) -> None:
        """Refuse an environment, called `place`, that has other features or actions."""
        features = self.feature_names, episodes.features.names
        if self.actor.fits_any_dim:
            features = features[0][:_UP_TO_X1], features[1][:_UP_TO_X1]
        for kind, trained, found in (
            ("features", *features),
            ("actions", self.action_names, episodes.actions.names),
        ):
            if trained != tuple(found):
                raise InputError(
                    f"{self._name} was trained with other {kind} than those of {place}: "
                    f"{_first_difference(trained, found)}; it trained on {self._env_id}"
                )
        layout = ActionLayout.of(episodes)
        members = self.layout.members if layout.shared and self.layout.shared else layout.members
        self._check_space(place, with_member_axis(layout.space, members))

    def check_environment(self, env: object) -> None:
        if not isinstance(env, Env | VectorEnv):
            raise InputError(f"env must be a Gymnasium environment, not {env!r}")
        place, prefix = env.spec.id if env.spec else "env", "single_" * isinstance(env, VectorEnv)
        space, inner = getattr(env, f"{prefix}action_space"), env.unwrapped
        count = spaces.flatdim(getattr(env, f"{prefix}observation_space"))
        episodes = getattr(getattr(inner, "batch", inner), "episodes", None)
        if self._has_names and isinstance(episodes, Episodes):
            self.check_fit(place, episodes)
            if self.layout.shared:  # which fits any number of members
                return
        if count != len(self.feature_names):
            raise InputError(
                f"{self._name} was trained with other features than those of {place}: "
                f"{len(self.feature_names)} against {count}"
            )
        self._check_space(place, space)

    def _check_shape(self, observations: NDArray[Any]) -> None:
        count, shape = len(self.feature_names), observations.shape
        fits = shape[-1:] == (count,) or (self.actor.fits_any_dim and shape[-1:] >= (_UP_TO_X1,))
        if len(shape) != 2 + self.layout.shared or not fits:
            raise InputError(
                f"{self._name} was trained on {self.config['env']} with {count} features, so "
                f"observations must have shape (n, {'members, ' * self.layout.shared}{count}), "
                f"not {shape}"
            )

    def _check_space(self, place: str, space: Space[Any]) -> None:
        if space != self.action_space:
            shown = " ".join(f"{self.action_space} against {space}".split())
            raise InputError(
                f"{self._name} was trained with other actions than those of {place}: {shown}"
            )


def load_policy(
    path: PathLike, *, env: Env[Any, Any] | VectorEnv[Any, Any, Any] | None = None, seed: int = 0
) -> TrainedPolicy:
    """The policy in a checkpoint file, the best of a training folder, or a shipped one by name.

    Call it on observations to get actions, which it samples with `seed`. Given `env`, a policy that
    was trained with other features or actions is refused.
    """
    is_learned = isinstance(path, str) and fold(path) == LEARNED
    file = shipped_file(LEARNED) if is_learned else agent_path("path", path)
    policy = policy_of(load_checkpoint(file), path, str(path), whole_number("seed", seed))
    if env is not None:
        policy.check_environment(env)
    return policy


def load_agent(path: Path, name: str) -> PolicyMethod:
    """One from an unfinished training says so in its name, and is no seed of its recipe."""
    checkpoint = load_checkpoint(path, with_parts=True)
    run = checkpoint.config.run
    if not run.is_ours:
        raise InputError(f"{path} was trained on {run.env}, so it cannot minimise a function")
    policy = policy_of(checkpoint, path, name)
    about = about_agent(checkpoint.table(), (each.numpy() for each in checkpoint.actor.values()))
    if _is_unfinished(checkpoint, path):
        name, training = name.removesuffix(UNFINISHED) + UNFINISHED, about.training
        about = replace(about, recipe=training["weights"], training=training | {"unfinished": True})
    return PolicyMethod(
        name, run.env_id, run.action_options, policy, about, _folder_with_logs(path)
    )


@functools.cache
def load_shipped(name: str) -> PolicyMethod:
    agent = load_agent(shipped_file(name), name)
    # Without a recipe, it is never pooled with a user's own training of the same config.
    return replace(agent, about=replace(agent.about, recipe=""))


def policy_of(checkpoint: Checkpoint, path: PathLike, name: str, seed: int = 0) -> TrainedPolicy:
    config = checkpoint.config
    make_actor = find_agent(config.agent).load().make_actor
    try:
        layout = ActionLayout.from_description(checkpoint.action_space)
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


def _first_difference(trained: Sequence[str], found: Sequence[str]) -> str:
    pairs = zip_longest(map(repr, trained), map(repr, found), fillvalue="none")
    expected, other = next(pair for pair in pairs if pair[0] != pair[1])
    return f"{len(trained)} against {len(found)}, and {expected} in place of {other}"


def _folder_with_logs(path: Path) -> Path | None:
    folder = training_folder(path) if path.is_dir() else path.absolute().parent
    if not path.is_dir() and folder.name == PERIODIC_FOLDER:
        folder = folder.parent
    return folder if (folder / CONFIG_FILE).is_file() else None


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
