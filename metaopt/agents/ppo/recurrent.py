"""PPO with an LSTM, trained on fragments of episodes from stored and refreshed states."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from metaopt.agents.agent import Metrics
from metaopt.agents.experience import Experience
from metaopt.agents.networks.actions import Flags
from metaopt.agents.networks.layers import Trunk
from metaopt.agents.ppo import RecurrentPPOSettings
from metaopt.agents.ppo.agent import PPO, Reader, Rollout
from metaopt.agents.ppo.losses import RolloutBatch
from metaopt.kernels.arrays import Ints


class RecurrentPPO(PPO):
    settings_type = RecurrentPPOSettings
    settings: RecurrentPPOSettings

    def __init__(
        self,
        experience: Experience,
        settings: RecurrentPPOSettings,
        steps: int,
        seed: int,
        device: str = "cpu",
    ) -> None:
        super().__init__(experience, settings, steps, seed, device)
        self._critic_memory = torch.zeros_like(self._memory)
        # For each trunk, its memory before each step of the rollout and after the last.
        self._memories: dict[Trunk | None, Tensor] = {}

    def abandon_episodes(self) -> None:
        super().abandon_episodes()
        self._critic_memory = torch.zeros_like(self._memory)

    def learn(self) -> Metrics:
        actor, critic = self.actor.trunk, self.critic.trunk
        self._memories = {actor: self._memory[None].clone(), critic: self._critic_memory[None]}
        metrics = super().learn()
        self._memory, self._critic_memory = (self._memories[t][-1].clone() for t in (actor, critic))
        return metrics

    def _reader(self, rollout: Rollout) -> Reader:
        return partial(self._replay, rollout)

    def _replay(self, rollout: Rollout, trunk: Trunk) -> Tensor:
        """Play the rollout through `trunk`, and store its memories."""
        steps, cut, observations, _ = rollout
        inputs, finals = trunk(observations).split([cut.size, int(cut.sum())])
        kept = self.tensor(steps.valid & ~steps.ended)[..., None]
        before, after = [self._memories[trunk][0]], []
        for now, keeps in zip(inputs.unflatten(0, cut.shape), kept, strict=True):
            after.append(trunk.remember(now, before[-1]))
            before.append(after[-1] * keeps)
        self._memories[trunk], memories = torch.stack(before), torch.stack(after)
        at_finals = trunk.remember(finals, memories[self.tensor(cut).bool()])
        return torch.cat([memories.flatten(0, 1), at_finals])[:, : trunk.width]

    def _minibatches(
        self, rollout: Rollout, batch: RolloutBatch
    ) -> Iterator[tuple[RolloutBatch, Reader]]:
        settings, steps = self.settings, rollout.steps
        rows, filled = (
            torch.as_tensor(each, device=self.device)
            for each in fragments(steps.ended, steps.valid, settings.lstm_fragment)
        )
        size = settings.minibatch_size or steps.valid.sum() / settings.minibatches
        interval = math.ceil(settings.lstm_refresh / size)
        for epoch in range(settings.epochs):
            for number, chosen in enumerate(
                self._split_epoch(rows.shape[1], settings.lstm_fragment)
            ):
                if number % interval == 0 and (epoch or number):
                    batch = self._prepare(rollout, batch)
                places, is_filled = rows[:, chosen], filled[:, chosen]
                read = partial(self._unroll, batch.observations, places, is_filled)
                yield batch.take(places[is_filled]), read

    def _unroll(self, observations: Tensor, rows: Tensor, filled: Tensor, trunk: Trunk) -> Tensor:
        inputs = trunk(observations[rows.flatten()]).unflatten(0, rows.shape)
        return trunk.unroll(inputs, self._memories[trunk].flatten(0, 1)[rows[0]])[filled]


def fragments(ended: Flags, valid: Flags, length: int) -> tuple[Ints, Flags]:
    """Cuts each episode into parts of `length` steps, of which the last may be shorter.

    The flags are by time and environment. Returns the flat row of each place, by place and
    fragment, and whether a step fills it.
    """
    times = np.arange(len(ended))[:, None]
    follows_an_end = np.roll(ended | ~valid, 1, axis=0)
    began = np.maximum.accumulate(np.where(follows_an_end, times, 0), axis=0)
    starts, envs = np.nonzero(valid & ((times - began) % length == 0))
    places = starts + times[:length]
    inside = np.minimum(places, len(ended) - 1)
    filled = (places == inside) & (began[inside, envs] == began[starts, envs])
    return inside * ended.shape[1] + envs, filled
