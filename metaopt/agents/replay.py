"""A replay buffer of n-step transitions."""

from collections import deque
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from metaopt.agents.experience import Transition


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
