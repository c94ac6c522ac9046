"""A checkpoint's policy, for use in a Gymnasium loop of the user's own."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from gymnasium import Env, Space, spaces
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import batch_space, iterate
from numpy.typing import ArrayLike, NDArray

from metaopt.agents.actor import Actor
from metaopt.agents.policy import Policy
from metaopt.errors import InputError
from metaopt.kernels.arrays import Floats
from metaopt.objectives.box import real_array
from metaopt.storage.checkpoint import Checkpoint


def _first_difference(trained: Sequence[str], found: Sequence[str]) -> str:
    pairs = zip_longest(map(repr, trained), map(repr, found), fillvalue="none")
    own, other = next(pair for pair in pairs if pair[0] != pair[1])
    return f"{len(trained)} against {len(found)}, and {own} in place of {other}"


class TrainedPolicy(Policy):
    """Call it on observations to get actions. `config` holds the settings of its training."""

    def __init__(self, actor: Actor, checkpoint: Checkpoint, name: str, seed: int = 0) -> None:
        super().__init__(actor, checkpoint.config.learning.samples)
        self.feature_names, self.action_names = (*checkpoint.features,), (*checkpoint.actions,)
        self.action_space = self.layout.space
        self.config, self.steps = checkpoint.config.table(), checkpoint.steps
        self._name, self._rng = name, np.random.default_rng(seed)
        self._has_names = checkpoint.config.run.is_ours  # other environments' are only numbered

    def __call__(self, observations: ArrayLike, memory: Floats | None = None) -> Any:
        """Actions for a vector environment's observations, or one action for one observation.

        A recurrent policy needs `memory` from `new_memory`, and updates it in place.
        """
        given = real_array("observations", observations, "an array of numbers")
        rows = given[None] if given.ndim == 1 else given
        shape = (*rows.shape[:1], self.memory_size)
        if memory is not None and getattr(memory, "shape", None) != shape:
            raise InputError("memory must come from new_memory, with a row for each observation")
        uniforms = self._rng.random((*rows.shape[:1], self.layout.width))
        actions = self.layout.to_space(self.act(rows, uniforms, memory))
        if given.ndim == 1:
            return next(iterate(batch_space(self.action_space), actions))
        return actions

    def act(
        self, observations: NDArray[Any], uniforms: Floats, memory: Floats | None = None
    ) -> Floats:
        count = len(self.feature_names)
        if observations.shape[1:] != (count,):
            raise InputError(
                f"{self._name} was trained on {self.config['env']} with {count} features, so "
                f"observations must have shape (n, {count}), not {observations.shape}"
            )
        return super().act(observations, uniforms, memory)

    def check_fit(
        self, place: str, features: Sequence[str], actions: Sequence[str], space: Space[Any]
    ) -> None:
        """Refuse an environment, called `place`, that has other features or actions."""
        for kind, trained, found in (
            ("features", self.feature_names, tuple(features)),
            ("actions", self.action_names, tuple(actions)),
        ):
            if trained != found:
                raise InputError(
                    f"{self._name} was trained with other {kind} than those of {place}: "
                    f"{_first_difference(trained, found)}"
                )
        self._check_space(place, space)

    def check_environment(self, env: object) -> None:
        if not isinstance(env, Env | VectorEnv):
            raise InputError(f"env must be a Gymnasium environment, not {env!r}")
        place, prefix = env.spec.id if env.spec else "env", "single_" * isinstance(env, VectorEnv)
        space, inner = getattr(env, f"{prefix}action_space"), env.unwrapped
        count = spaces.flatdim(getattr(env, f"{prefix}observation_space"))
        if self._has_names and hasattr(inner, "feature_names") and hasattr(inner, "action_names"):
            self.check_fit(place, inner.feature_names, inner.action_names, space)
        if count != len(self.feature_names):
            raise InputError(
                f"{self._name} was trained with other features than those of {place}: "
                f"{len(self.feature_names)} against {count}"
            )
        self._check_space(place, space)

    def _check_space(self, place: str, space: Space[Any]) -> None:
        if space != self.action_space:
            shown = " ".join(f"{self.action_space} against {space}".split())
            raise InputError(
                f"{self._name} was trained with other actions than those of {place}: {shown}"
            )
