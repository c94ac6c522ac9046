"""Deep Q-learning (Mnih et al., 2015), double (arXiv:1509.06461) and dueling (arXiv:1511.06581).

A replay buffer of n-step transitions.
"""

import copy
from collections import deque
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from metaopt.agents.actor_critic import EPOCH, ActorCritic, mean_of_each
from metaopt.agents.agent import Metrics
from metaopt.agents.experience import Experience, Transition
from metaopt.agents.networks.layers import Critic, Trunk
from metaopt.agents.settings import DQNSettings
from metaopt.inputs.errors import InputError
from metaopt.kernels.arrays import Floats


class Sample(NamedTuple):
    """The target is `returns + discounts · value(later_observations)`."""

    observations: NDArray[Any]
    actions: NDArray[Any]
    returns: NDArray[Any]
    discounts: NDArray[Any]
    later_observations: NDArray[Any]


class Replay:
    def __init__(self, capacity: int, n_step: int, gamma: float) -> None:
        self._capacity, self._n_step, self._gamma = capacity, n_step, gamma
        self._window: deque[Transition] = deque(maxlen=n_step)
        self._columns: list[NDArray[np.float32]] = []
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, self._capacity)

    def add(self, transition: Transition) -> None:
        """Take a step of every environment, and store the one from n − 1 steps before."""
        self._window.append(transition)
        if len(self._window) == self._n_step:
            self._store(self._oldest())

    def add_episodes(self, steps: Transition) -> None:
        """Store every valid step, from arrays by episode and time. They need not have ended."""
        rewards = np.where(steps.valid, steps.rewards, 0)
        returns = rewards.copy()
        for ahead in range(1, min(self._n_step, rewards.shape[1])):
            returns[:, :-ahead] += self._gamma**ahead * rewards[:, ahead:]
        now = episodes, times = np.nonzero(steps.valid)
        summed = np.minimum(self._n_step, steps.valid.sum(axis=1)[episodes] - times)
        last = episodes, times + summed - 1
        discounts, later = self._gamma**summed * ~steps.terminated[last], steps.next_observations
        self._store(
            Sample(
                steps.observations[now], steps.actions[now], returns[now], discounts, later[last]
            )
        )

    def sample(self, count: int, rng: np.random.Generator) -> Sample:
        places = rng.integers(len(self), size=count)
        return Sample(*(column[places] for column in self._columns))

    def abandon_episodes(self) -> None:
        self._window.clear()

    def state_dict(self) -> dict[str, Any]:
        return {
            "added": self._added,
            "columns": [torch.from_numpy(column[: len(self)]) for column in self._columns],
            "window": [[torch.tensor(x, device="cpu") for x in step] for step in self._window],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._added, self._columns = state["added"], self._allocate(state["columns"])
        for column, stored in zip(self._columns, state["columns"], strict=True):
            column[: len(stored)] = stored.numpy()
        self._window.clear()
        self._window.extend(
            Transition(*(part.numpy() for part in step)) for step in state["window"]
        )

    def _store(self, rows: Sample) -> None:
        self._columns = self._columns or self._allocate(rows)
        places = (self._added + np.arange(len(rows.returns))) % self._capacity
        for column, entries in zip(self._columns, rows, strict=True):
            column[places] = entries
        self._added += len(places)

    def _allocate(self, like: Iterable[Any]) -> list[NDArray[np.float32]]:
        return [np.zeros((self._capacity, *column.shape[1:]), np.float32) for column in like]

    def _oldest(self) -> Sample:
        """Sum backwards through the window, starting afresh wherever an episode ended."""
        newest = self._window[-1]
        returns, discounts = np.zeros(len(newest.rewards)), np.ones(len(newest.rewards))
        later = newest.next_observations
        for step in reversed(self._window):
            returns = step.rewards + self._gamma * ~step.ended * returns
            discounts = self._gamma * np.where(step.ended, ~step.terminated, discounts)
            later = np.where(step.ended[:, None], step.next_observations, later)
        return Sample(step.observations, step.actions, returns, discounts, later)


class DQN(ActorCritic):
    settings_type = DQNSettings
    settings: DQNSettings

    def __init__(
        self,
        experience: Experience,
        settings: DQNSettings,
        steps: int,
        seed: int,
        device: str = "cpu",
    ) -> None:
        if len(experience.layout.choices) != 1 or experience.layout.continuous:
            raise InputError(
                f"dqn needs one discrete action, not {experience.layout.space}; use ppo"
            )
        super().__init__(experience, settings, steps, seed, device)
        # All actions start tied: random weights would give a greedy agent arbitrary favourites.
        nn.init.zeros_(self.actor.head.weight)
        trunk = Trunk(experience.visible, self.layout, settings, self.generator, experience.hints)
        self._add_critic(Critic(trunk, self.generator))
        self._target_actor, self._target_critic = copy.deepcopy((self.actor, self.critic))
        self._replay = Replay(settings.replay_size, settings.n_step, settings.gamma)
        self._updates = 0

    @property
    def epsilon(self) -> float:
        settings = self.settings
        moved = min(self.progress / settings.exploration_share, 1.0)
        linear = settings.epsilon_start + moved * (settings.epsilon_end - settings.epsilon_start)
        return linear * settings.epsilon_decay ** (self.experience.episodes // EPOCH)

    def q_values(self, observations: Tensor, of_target: bool = False) -> Tensor:
        outputs = (self._target_actor if of_target else self.actor)(observations)
        if not self.settings.dueling:
            return outputs
        values = (self._target_critic if of_target else self.critic)(observations)
        return values + outputs - outputs.mean(dim=1, keepdim=True)

    def abandon_episodes(self) -> None:
        self._replay.abandon_episodes()

    def learn(self) -> Metrics:
        metrics: Metrics = {
            "learning_rate": self._schedule_learning_rate(),
            "epsilon": self.epsilon,
        }
        with torch.no_grad():
            q_values = self.q_values(self.tensor(self.experience.observations)).cpu().numpy()
        greedy = self.layout.likeliest(q_values, self.rng.random((len(q_values), 1)))
        transition = self.experience.step(self._explore(greedy))
        self._replay.add(transition)
        if len(self._replay) >= self.settings.batch_size:
            metrics |= mean_of_each([self._update() for _ in range(self.settings.updates_per_step)])
        return metrics | {
            "mean_reward": transition.rewards.mean(),
            "action": self.layout.summary(transition.actions),
            "q_value": q_values.mean(axis=0),
        }

    def _explore(self, greedy: Floats) -> Floats:
        prior = self.experience.action_prior
        random = self.rng.choice(len(prior), size=greedy.shape, p=prior / prior.sum())
        return np.where(self.rng.random(greedy.shape) < self.epsilon, random, greedy)

    def _update(self) -> dict[str, Tensor]:
        settings = self.settings
        if self._updates % settings.target_interval == 0:
            self._target_actor.load_state_dict(self.actor.state_dict())
            self._target_critic.load_state_dict(self.critic.state_dict())
        self._updates += 1
        sample = self._replay.sample(settings.batch_size, self.rng)
        observations, actions, returns, discounts, later = map(self.tensor, sample)
        with torch.no_grad():
            later_values = self.q_values(later, of_target=True)
            chooser = self.actor(later) if settings.double else later_values
            best = later_values.gather(1, chooser.argmax(dim=1, keepdim=True))[:, 0]
        taken = self.q_values(observations).gather(1, actions.long())[:, 0]
        # Squared, not Huber: returns here are skewed, and it is their mean that counts.
        loss = nn.functional.mse_loss(taken, returns + discounts * best)
        return self._descend(loss) | {"loss": loss}
