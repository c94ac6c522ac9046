"""A buffer of past transitions, for agents that learn off-policy."""

from collections import deque
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from metaopt.agents.experience import Singles, Transition, where_rows
from metaopt.agents.networks.actions import Flags


class Sample(NamedTuple):
    """Arrays or tensors. The target is `returns + discounts · value(later_observations)`."""

    observations: Any
    actions: Any
    returns: Any
    discounts: Any  # 0 after a termination
    later_observations: Any


class ReplayBuffer:
    """The latest `capacity` n-step transitions."""

    def __init__(self, capacity: int, n_step: int, gamma: float) -> None:
        self._capacity, self._n_step, self._gamma = capacity, n_step, gamma
        self._window: deque[Transition] = deque(maxlen=n_step)
        self._columns: list[NDArray[np.float32]] = []
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, self._capacity)

    def add(self, transition: Transition, next_masks: Flags | None = None) -> None:
        """Take a step of every environment, and store the one from n − 1 steps before.

        Masks become further columns of the later observations. Steps without one allow everything.
        """
        if next_masks is not None:
            later = np.hstack([transition.next_observations, next_masks])
            transition = transition._replace(next_observations=later)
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
        self._columns[-1], later = _equally_wide(self._columns[-1], rows.later_observations)
        rows = rows._replace(later_observations=later)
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
            later = where_rows(step.ended, *_equally_wide(step.next_observations, later))
        return Sample(step.observations, step.actions, returns, discounts, later)


def _equally_wide(one: Singles, other: Singles) -> tuple[Singles, Singles]:
    """With ones where either lacks the other's mask."""
    if (lack := other.shape[1] - one.shape[1]) > 0:
        return np.pad(one, ((0, 0), (0, lack)), constant_values=1), other
    return _equally_wide(other, one)[::-1] if lack else (one, other)


def with_recent_replay(state: Any, count: int) -> Any:
    """The state of agents, with only the latest `count` transitions in any buffer's part."""
    if type(state) is list:
        return [with_recent_replay(each, count) for each in state]
    if type(state) is not dict:
        return state
    if state.keys() != {"added", "columns", "window"}:
        return {key: with_recent_replay(each, count) for key, each in state.items()}
    if (held := min(map(len, state["columns"]), default=0)) <= count:
        return state
    places = torch.arange(state["added"] - count, state["added"], device="cpu") % held
    return state | {"added": count, "columns": [each[places] for each in state["columns"]]}
