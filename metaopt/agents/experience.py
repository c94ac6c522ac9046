"""An agent's experience: transitions from a vector environment."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import iterate
from numpy.typing import NDArray

from metaopt.agents.networks.actions import ActionLayout, Flags
from metaopt.inputs.contracts import without_tensors
from metaopt.inputs.errors import InputError
from metaopt.kernels.arrays import Floats
from metaopt.workers.local import TorchDefaults, torch_defaults

Singles = NDArray[np.float32]
EnvMaker = Callable[[int, str | None], VectorEnv[Any, Any, Any]]  # takes a count and a render mode


class Transition(NamedTuple):
    """One step of every environment. `next_observations` never comes from after a reset."""

    observations: Singles
    actions: Floats
    rewards: Floats
    next_observations: Singles
    terminated: Flags
    ended: Flags  # terminated or truncated
    valid: Flags  # false for an environment that is waiting for the others


class Experience:
    """Steps the environments, resets those that end, and notes the figures of their episodes.

    The `info` entries named in `hints` are privileged: they follow an observation's `visible`
    columns, and only a critic may read them. Those named in `logged` are noted at the end of each
    episode. `make_envs` makes more environments of the same kind, for `spare`. A `layout` is
    needed for a member axis, and the hints are then repeated for each member that is observed.

    `masks` go with `observations`, and `next_masks` with the latest transition's
    `next_observations`. Both are None until an environment gives an `info["action_mask"]`.
    """

    has_idle_core = False  # whether a worker on this machine waits while the agent updates

    def __init__(
        self,
        envs: VectorEnv[Any, Any, Any],
        seed: int,
        hints: Sequence[str] = (),
        logged: Sequence[str] = (),
        action_prior: Sequence[float] | None = None,
        make_envs: EnvMaker | None = None,
        layout: ActionLayout | None = None,
    ) -> None:
        if envs.metadata.get("autoreset_mode") != AutoresetMode.DISABLED:
            raise InputError("agents reset environments themselves, so autoreset must be disabled")
        if not envs.single_observation_space.is_np_flattenable:
            raise InputError(f"agents cannot read observations in {envs.single_observation_space}")
        self.envs, self.count = envs, envs.num_envs
        self.layout = layout or ActionLayout(envs.single_action_space)
        self._members = [self.layout.members] if self.layout.shared else []
        self.visible = spaces.flatdim(envs.single_observation_space) // math.prod(self._members)
        self.hints = len(hints)
        # How often each choice is worth trying before anything is known, up to a factor.
        self.action_prior = np.array(action_prior or [1.0] * self.layout.logits)
        self._hint_keys, self._logged, self._make_envs = hints, logged, make_envs
        self._spares: dict[tuple[int, str | None], Experience] = {}
        self._defaults = TorchDefaults.present()._asdict()  # the program's, for its environments
        self._start(seed)

    def _start(self, seed: int | list[int]) -> None:
        self.steps = self.episodes = 0
        self.episode_figures: dict[str, list[float]] = defaultdict(list)
        self.abandon_episodes(seed)

    def abandon_episodes(self, seed: int | list[int] | None = None) -> None:
        self._returns = np.zeros(self.count)
        self.waiting = np.zeros(self.count, np.bool_)
        self.is_under_way = False  # whether any environment is in the middle of an episode
        self.masks: Flags | None = None
        self.next_masks: Flags | None = None
        self.observations = self._reset(~self.waiting, seed=seed)

    def _reset(self, rows: Flags, **keywords: Any) -> Singles:
        with torch_defaults(**self._defaults):
            raw, info = self.envs.reset(**keywords)
        self._note_masks(info, rows, rows)
        return self._flatten(raw, info)

    def _note_masks(self, info: dict[str, Any], rows: Flags, acting: Flags) -> None:
        """Renew the masks of these rows, of which the `acting` ones must have a choice left."""
        if self.masks is not None:
            self.masks = self.masks | rows[:, None]
        if "action_mask" in info and self.layout.choices:
            given = self.layout.read_masks(info["action_mask"], rows & info["_action_mask"], acting)
            self.masks = given if self.masks is None else self.masks & given

    def step(self, actions: Floats, together: bool = False) -> Transition:
        """With `together`, no new episode counts until every environment has ended its own."""
        actions = np.asarray(without_tensors(actions))
        in_space = self.layout.to_space(actions)
        with torch_defaults(**self._defaults):
            raw, rewards, terminated, truncated, info = self.envs.step(in_space)
        valid, ended = ~self.waiting, terminated | truncated
        after = self._flatten(raw, info)
        transition = Transition(
            self.observations, actions, rewards, after, terminated, ended, valid
        )
        self.steps += int(valid.sum())
        self._returns += rewards
        self._note_episodes(ended & valid, info)
        self._note_masks(info, np.ones_like(ended), ~ended)
        self.next_masks = self.masks

        restart = ended
        if together:
            self.waiting = self.waiting | ended
            if self.waiting.all():
                restart, self.waiting = self.waiting, ~self.waiting
            elif self.envs.metadata.get("ended_rows_rest"):
                restart = np.zeros_like(ended)
        self.observations, self.is_under_way = after, not restart.all()
        if restart.any():
            self._returns[restart] = 0.0
            fresh = self._reset(restart, options={"reset_mask": restart})
            self.observations = where_rows(restart, fresh, after)
        return transition

    def whole_episodes(self, act: Callable[[Singles], Floats]) -> list[Transition]:
        """One episode of every environment. Not to be mixed with single steps."""
        goal, transitions = self.episodes + self.count, []
        while self.episodes < goal:
            transitions.append(self.step(act(self.observations), together=True))
        return transitions

    def spare(self, seeds: Sequence[int], render_mode: str | None = None) -> "Experience":
        """Further environments, one for each seed, which start afresh and count for themselves.

        The next call may reuse them. They follow from their seeds alone, and so are no state.
        """
        if self._make_envs is None:
            raise InputError("this agent needs an experience that can make more environments")
        if (key := (len(seeds), render_mode)) not in self._spares:
            with torch_defaults(**self._defaults):
                envs = self._make_envs(*key)
                self._spares[key] = Experience(
                    envs, 0, self._hint_keys, self._logged, layout=self.layout
                )
        self._spares[key]._start([int(seed) for seed in seeds])
        return self._spares[key]

    def count_episodes_of(self, spare: "Experience") -> None:
        self.episodes += spare.episodes
        for key, values in spare.episode_figures.items():
            self.episode_figures[key] += values

    def close(self) -> None:
        for each in (self, *self._spares.values()):
            each.envs.close()

    def state_dict(self) -> dict[str, Any]:
        """Its counters and figures, which outlast the episodes under way."""
        return {
            "steps": self.steps,
            "episodes": self.episodes,
            "tallies": dict(self.episode_figures),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps, self.episodes = state["steps"], state["episodes"]
        self.episode_figures = defaultdict(list, state["tallies"])

    def snapshot(self) -> tuple[Any, ...]:
        """Its part in the episodes under way."""
        return self.observations, self._returns, self.waiting, self.is_under_way, self.masks

    def restore(self, snapshot: tuple[Any, ...]) -> None:
        self.observations, self._returns, self.waiting, self.is_under_way = snapshot[:4]
        self.masks = snapshot[4] if len(snapshot) > 4 else self.masks

    def _note_episodes(self, ended: Flags, info: dict[str, Any]) -> None:
        if not ended.any():
            return
        self.episodes += int(ended.sum())
        self.episode_figures["return"] += self._returns[ended].tolist()
        for key in self._logged:
            self.episode_figures[key] += info[key][ended].tolist()

    def _flatten(self, raw: Any, info: dict[str, Any]) -> Singles:
        space = self.envs.single_observation_space
        if not isinstance(space, spaces.Box):
            raw = [
                spaces.flatten(space, each) for each in iterate(self.envs.observation_space, raw)
            ]
        flat = np.empty((self.count, *self._members, self.visible + self.hints), np.float32)
        flat[..., : self.visible] = np.reshape(raw, (*flat.shape[:-1], -1))
        for column, key in enumerate(self._hint_keys, self.visible):
            flat[..., column].T[:] = info[key]
        return flat


def where_rows(flags: Flags, chosen: Singles, otherwise: Singles) -> Singles:
    return np.where(flags.reshape(-1, *[1] * (chosen.ndim - 1)), chosen, otherwise)
