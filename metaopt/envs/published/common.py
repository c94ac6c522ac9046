"""What the published agents' environments share. Their rules are in docs/reference/published.md.

In comments, N is the number of members, D the dimension and t the share of the budget used.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from metaopt.engine.engine import Engine
from metaopt.envs.parts import ActionSet, FeatureSet
from metaopt.inputs.errors import whole_number
from metaopt.inputs.limits import MAX_POPULATION
from metaopt.kernels.arrays import Floats, Ints, record_type
from metaopt.kernels.compile import DirectCalls, inline
from metaopt.optimizers.base import Optimizer, OptimizerParams, Turn, squared_distance

Singles = NDArray[Any]  # float32, as observations are

_LARGEST_VALUE = 1e150  # its square is finite
# Every environment that takes a step per evaluation keeps these for each run.
TURN = {"member": np.int64, "action": np.float64, "reward": np.float64}
MOVE = record_type(**TURN, scale=np.float64)


@dataclass(frozen=True)
class PaperParams(OptimizerParams):
    population: int | None = None

    def __post_init__(self) -> None:
        pass  # the action set has checked it


@inline
def finite(value: float) -> float:
    return min(max(value, -_LARGEST_VALUE), _LARGEST_VALUE)


@inline
def share_of(part: float, whole: float, limit: float) -> float:
    """part ÷ whole within ± limit, or 0 where the whole is 0."""
    return min(max(part / whole, -limit), limit) if whole > 0.0 else 0.0


@inline
def distance(a: Floats, b: Floats, dim: int) -> float:
    return math.sqrt(squared_distance(a, b, dim))


@inline
def diagonal(dim: int) -> float:
    return 2.0 * math.sqrt(dim)


@inline
def move_reward(value_fell: bool, diversity_rose: bool) -> float:
    """QLPSO's and NRLPSO's."""
    if value_fell:
        return 2.0 if diversity_rose else 1.0
    return 0.0 if diversity_rose else -2.0


def unit_shares(actions: NDArray[Any]) -> Floats:
    """Continuous actions span [0, 1], as in the papers."""
    return np.clip(actions, 0.0, 1.0, dtype=np.float64)


class PaperActions(ActionSet):
    """Runs its paper's optimizer for a generation at each step."""

    kind: ClassVar[type[Optimizer]]
    default_population: ClassVar[int | None] = 100
    fewest = 6  # a parent and five donors
    has_member_axis = False
    baselines = ("l-shade",)

    def __init__(self, population: int | None = None) -> None:
        given = self.default_population if population is None else population
        if given is not None:
            given = whole_number("population", given, self.fewest, MAX_POPULATION)
        self.params = self._parameters(given)
        if self.has_member_axis:
            self.member_axis = self.params.population

    def _parameters(self, population: int | None) -> Any:
        return PaperParams(population)

    def capacity(self, dim: int, budget: int) -> int:
        return self.kind.capacity(dim, budget, self.params)

    def attach(self, engine: Engine) -> None:
        self._engine = engine
        self.optimizer: Any = self.kind(engine.board, engine.max_dim, engine.budget, self.params)

    def start(self, rows: Ints) -> None:
        self._engine.start(self.optimizer, rows)

    def apply(self, rows: Ints, actions: Any) -> None:
        self._steer(rows, actions)
        self._engine.advance(self.optimizer, rows, 0)

    def most_steps(self, rows: Ints) -> Ints:
        return np.maximum(1, (self._engine.budgets[rows] - 1) // self.params.population)

    @abstractmethod
    def _steer(self, rows: Ints, actions: Any) -> None: ...


class TurnActions(PaperActions):
    """The members take turns, one evaluation at each step. The optimizer's `state` has `TURN`."""

    is_dense = True

    @property
    def published_rewards(self) -> Floats:
        return self.optimizer.state["reward"]

    def apply(self, rows: Ints, actions: Any) -> None:
        self._steer(rows, actions)
        self._evaluate(Turn(self.optimizer.ask, self.optimizer.tell), rows)

    def most_steps(self, rows: Ints) -> Ints:
        return np.maximum(1, self._engine.budgets[rows] - self.params.population)

    def _steer(self, rows: Ints, actions: Any) -> None:
        self.optimizer.state["action"][rows] = actions

    def _evaluate(self, turn: Turn, rows: Ints) -> None:
        """The engine tells no run that has ended, but its last move earns a reward too."""
        self._engine.advance(Turn(turn.ask, lambda _: None), rows, 0)
        turn.tell(rows)


class PaperFeatures(FeatureSet):
    def __init__(self, engine: Engine, actions: PaperActions) -> None:
        self._engine, self._actions, self._optimizer = engine, actions, actions.optimizer
        self._call = DirectCalls()

    def reset(self, rows: Ints) -> None:
        pass

    def _progress(self, rows: Ints) -> Floats:
        return self._engine.used[rows] / self._engine.budgets[rows]


class LastActionFeatures(PaperFeatures):
    """One-hot: what the particle whose turn it is did last. The optimizer keeps that in `last`."""

    def __init__(self, engine: Engine, actions: PaperActions) -> None:
        super().__init__(engine, actions)
        self.names = tuple(f"last:{name}" for name in actions.names)
        self._one_hot = np.eye(len(self.names), dtype=np.float32)

    def observe(self, rows: Ints) -> Singles:
        optimizer = self._optimizer
        return self._one_hot[optimizer.last[rows, optimizer.state["member"][rows]]]
