"""The contracts of an environment's replaceable parts."""

from abc import ABC, abstractmethod
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from metaopt.engine.engine import Engine
from metaopt.inputs.errors import whole_number
from metaopt.kernels.arrays import Floats, Ints

PRESENT = "present"


def with_member_axis(space: gymnasium.Space[Any], members: int) -> gymnasium.Space[Any]:
    return batch_space(space, members) if members else space


class ActionSet(ABC):
    """Owns the optimizers, and runs them as told. It is made from the environment's options.

    With `member_axis` above 0, a run's action has a *member axis* of that length, and `space` and
    `names` describe one member's part of it.
    """

    member_axis = 0
    space: gymnasium.Space[Any]
    names: tuple[str, ...]  # of the discrete choices, then of the continuous parameters
    prior: tuple[float, ...] | None = None  # relative odds of the choices for an untrained agent
    baselines: tuple[str, ...] = ()  # the built-in methods that an agent is validated beside

    @property
    def published_rewards(self) -> Floats | None:
        """By run, what the last step earned, if its paper has a reward of its own."""
        return None

    @property
    def is_dense(self) -> bool:
        """Whether it takes about as many decisions as evaluations."""
        return self.member_axis > 0

    @abstractmethod
    def capacity(self, dim: int, budget: int) -> int:
        """The most points that its optimizers ask for at once."""

    @abstractmethod
    def attach(self, engine: Engine) -> None:
        """Make the optimizers, on the engine's board."""

    @abstractmethod
    def start(self, rows: Ints) -> None:
        """Evaluate the starting points of freshly loaded runs."""

    @abstractmethod
    def apply(self, rows: Ints, actions: Any) -> None:
        """Take one step; `actions[k]` is for `rows[k]`."""

    @abstractmethod
    def most_steps(self, rows: Ints) -> Ints:
        """The length of these episodes, if they spend their whole budget."""


class PeriodicActions(ActionSet):
    """Decides every `period` evaluations; by default, `decisions` times in a budget."""

    decisions = 40
    _engine: Engine

    def __init__(self, period: int | None) -> None:
        self._period = None if period is None else whole_number("period", period, 1)

    def most_steps(self, rows: Ints) -> Ints:
        return -(-self._engine.budgets[rows] // self._periods(rows))

    def _period_ends(self, rows: Ints, uncounted: int | Ints = 0) -> Ints:
        """The next multiple of the period, so that one period's overshoot shortens the next."""
        periods, used = self._periods(rows), self._engine.used[rows] - uncounted
        return ((used // periods + 1) * periods + uncounted).astype(np.int64)

    def _periods(self, rows: Ints) -> int | Ints:
        return self._period or -(-self._engine.budgets[rows] // self.decisions)


class FeatureSet(ABC):
    """Turns the state of runs into observations.

    With `member_axis` above 0, a run's observation has a row for each of so many members.
    The first feature is then `PRESENT`: 1, or −1 once the population has dropped that member.
    """

    member_axis = 0
    names: tuple[str, ...]
    limit = 1.0  # every feature lies within ±limit
    needs_optimum = False
    needs_one_dim = False  # whether their number depends on the dimension

    @abstractmethod
    def __init__(self, engine: Engine, actions: Any) -> None: ...

    @abstractmethod
    def reset(self, rows: Ints) -> None:
        """Note the state of runs that have just started."""

    @abstractmethod
    def observe(self, rows: Ints) -> NDArray[Any]:
        """An observation for each run. Called once after the start and once after each step."""
