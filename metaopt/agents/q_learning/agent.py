"""Q-learning: draw actions from softmax Q, and move each entry towards its one-step target."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from metaopt.agents.agent import Agent, Metrics
from metaopt.agents.experience import Experience, Singles
from metaopt.agents.networks.actions import ActionLayout
from metaopt.agents.networks.actor import Actor, to_floats
from metaopt.agents.networks.layers import SINGLES
from metaopt.agents.q_learning import QLearningSettings
from metaopt.inputs.errors import InputError
from metaopt.kernels.arrays import Floats, Ints

_STEPS_AT_A_TIME = 32  # of all environments


class QTable(Actor):
    def __init__(self, inputs: int, layout: ActionLayout) -> None:
        super().__init__(inputs, layout)
        self.values = nn.Parameter(torch.zeros(inputs, layout.outputs, **SINGLES))

    def forward(self, observations: Tensor) -> Tensor:
        return observations[:, : self.inputs] @ self.values


class QLearning(Agent):
    settings_type = QLearningSettings
    settings: QLearningSettings

    def __init__(
        self, experience: Experience, settings: Any, steps: int, seed: int, device: str = "cpu"
    ) -> None:
        layout = experience.layout
        if len(layout.choices) != 1 or layout.continuous or layout.members:
            raise InputError(f"q-learning needs one discrete action for a run, not {layout}")
        if settings.action_is_state and experience.visible != layout.outputs:
            raise InputError("action_is_state needs as many states as actions")
        super().__init__(experience, settings, steps, seed, device)
        self._states(experience.observations)

    @classmethod
    def make_actor(cls, inputs: int, layout: ActionLayout, *_: Any) -> QTable:
        return QTable(inputs, layout)

    def learn(self) -> Metrics:
        settings, experience, table = self.settings, self.experience, to_floats(self.actor.values)
        rate = settings.learning_rate * (
            1 - self.progress * (1 - settings.final_learning_rate_share)
        )
        left = -(-(self.total_steps - experience.steps) // experience.count)
        steps = [self._step(table, rate) for _ in range(np.clip(left, 1, _STEPS_AT_A_TIME))]
        self.actor.values.data.copy_(self.tensor(table))
        actions, rewards, errors = map(np.concatenate, zip(*steps, strict=True))
        return {
            "learning_rate": rate, "loss": np.mean(errors**2), "mean_reward": rewards.mean(),
            "action": self.layout.summary(actions), "q_value": table.mean(axis=0),
        }  # fmt: skip

    def _step(self, table: Floats, rate: float) -> tuple[Floats, Floats, Floats]:
        """Environments that try the same entry at once move it by the mean of their errors."""
        experience, states = self.experience, self._states(self.experience.observations)
        logits = _allowed(table[states], experience.masks)
        flat = self.layout.sample(logits, np.zeros(0), self.rng.random((len(states), 1)))
        step, actions = experience.step(flat), flat[:, 0].astype(np.int64)
        later = actions if self.settings.action_is_state else self._states(step.next_observations)
        ahead = _allowed(table[later], experience.next_masks).max(axis=1)
        errors = (
            step.rewards + self.settings.gamma * ~step.terminated * ahead - table[states, actions]
        )
        entries = states * table.shape[1] + actions
        total, count = (np.bincount(entries, each, table.size) for each in (errors, None))
        table += (rate * total / np.maximum(count, 1)).reshape(table.shape)
        return flat, step.rewards, errors

    def _states(self, observations: Singles) -> Ints:
        """A run that has ended on its starting points observes zeros."""
        seen = observations[:, : self.experience.visible]
        if ((seen != 0) & (seen != 1)).any() or seen.sum(axis=1).max() > 1:
            raise InputError("q-learning needs observations that are one of a few states; use dqn")
        return seen.argmax(axis=1)


def _allowed(values: Floats, masks: Any) -> Floats:
    return values if masks is None else np.where(masks, values, -np.inf)
