"""The environments `operator`, `parameter` and `mixed`, which set up one DE or PSO as it runs."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from metaopt.engine.engine import Engine
from metaopt.envs.features import LandscapeFeatures, SearchFeatures, decades
from metaopt.envs.parts import FeatureSet, PeriodicActions
from metaopt.inputs.errors import InputError, choose
from metaopt.kernels.arrays import Floats, Ints, Records, record_type
from metaopt.kernels.chain import Calls, calls_of, in_kernels
from metaopt.kernels.compile import DirectCalls, kernel
from metaopt.optimizers.base import Board, Turn, squared_distance
from metaopt.optimizers.catalogue import parse_optimizer
from metaopt.optimizers.de import CROSSOVERS, EXPONENTIAL, MUTATIONS
from metaopt.optimizers.population import Population

_OPERATORS = tuple(f"{mutation}/{cross}" for mutation in MUTATIONS for cross in CROSSOVERS)
ACTION_NAMES = {"cognitive": "own_pull", "social": "swarm_pull"}  # other settings keep theirs

# Sums over the generations of a step. A trial's weight is its share of its generation's gain.
_TRIALS = record_type(
    count=np.int64,
    successes=np.int64,
    weight=np.float64,
    f=np.float64,  # by how much the weighted trials' exceeded the mean of all
    cr=np.float64,
)


@kernel
def _note_trials(population: Population, trials: Records, rows: Ints) -> None:
    for run in rows:
        census, noted = population.census[run], trials[run]
        noted.count += census.size
        noted.successes += census.successes
        total = f = cr = weighted_f = weighted_cr = 0.0
        for i in range(census.size):
            gain, controls = population.gains[run, i], population.controls[run, i]
            total, f, cr = total + gain, f + controls[0], cr + controls[1]
            weighted_f += gain * controls[0]
            weighted_cr += gain * controls[1]
        if total > 0.0:
            noted.weight += 1.0
            noted.f += weighted_f / total - f / census.size
            noted.cr += weighted_cr / total - cr / census.size


def _unit_box(size: int) -> spaces.Box:
    return spaces.Box(-1.0, 1.0, (size,), np.float32)


class SteeringActions(PeriodicActions):
    """Writes the optimizer's settings, then runs it for a period.

    `optimizer` is a method with any parameters that the agent does not set, as in de:population=30.
    Those that it leaves out come from `defaults`, and then from the method.
    """

    decisions = 20
    defaults: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "de": {
            "f": 0.6, "cr": 0.95, "population": 70, "mutation": "current-to-pbest/1",
            "final_population": 6, "archive": 2.0, "dither": 0.1,
        },
        "pso": {"population": 30, "pbest": 0.2, "linearity": 0.75},
    }  # fmt: skip
    # What a continuous action from −1 to 1 spans.
    ranges: ClassVar[Mapping[str, tuple[float, float]]] = {
        "f": (0, 1), "cr": (0, 1), "inertia": (0.5, 1), "cognitive": (0.5, 2), "social": (0.5, 2),
    }  # fmt: skip
    steered: ClassVar[Mapping[str, tuple[str, ...]]]  # by optimizer, what the agent sets

    def __init__(self, optimizer: str = "de", period: int | None = None) -> None:
        self.family = choose("optimizer", str(optimizer).partition(":")[0], self.steered)
        defaults = dict(self.defaults.get(self.family, {}))
        if final := defaults.pop("final_population", None):  # a smaller population keeps its size
            first: Any = parse_optimizer(optimizer, defaults).params
            defaults["final_population"] = min(final, first.population)
        label, self._kind, self._params = parse_optimizer(optimizer, defaults)
        for pair in label.partition(":")[2].split(","):
            if (name := pair.partition("=")[0]) in self.steered[self.family]:
                raise InputError(f"the agent sets {name} here, so optimizer cannot")
        if "mutation" in self.steered[self.family]:
            size = self._params.final_population or self._params.population  # type: ignore[attr-defined]
            if size < 6:  # a parent and five donors
                raise InputError(f"{label} has too few members; some operators need 6")
        self.baselines = (self.family, "l-shade")
        super().__init__(period)

    def capacity(self, dim: int, budget: int) -> int:
        return self._kind.capacity(dim, budget, self._params)

    def attach(self, engine: Engine) -> None:
        self._engine, self._call = engine, DirectCalls()
        self.optimizer: Any = self._kind(engine.board, engine.max_dim, engine.budget, self._params)
        self.latest = np.zeros((len(engine.used), len(self.names)))  # one column per name
        self.trials = np.zeros(len(engine.used), _TRIALS)

    def start(self, rows: Ints) -> None:
        self._engine.start(self.optimizer, rows)
        self.latest[rows] = self.trials[rows] = 0

    def apply(self, rows: Ints, actions: Any) -> None:
        self.latest[rows] = self.trials[rows] = 0
        self._steer(rows, actions)
        self._engine.advance(Turn(self.optimizer.ask, self._tell), rows, self._period_ends(rows))

    def most_steps(self, rows: Ints) -> Ints:
        """A step takes at least a generation, of a population that may shrink on the way."""
        census = self.optimizer.population.census[rows]
        fewest = np.where(census["final_size"] > 0, census["final_size"], census["size"])
        generations = np.maximum(1, (self._engine.budgets[rows] - 1) // fewest)
        return np.minimum(generations, super().most_steps(rows))

    @abstractmethod
    def _steer(self, rows: Ints, actions: Any) -> None: ...

    @in_kernels
    def _tell(self) -> Calls:
        yield from calls_of(self.optimizer.tell)
        yield _note_trials, self.optimizer.population, self.trials

    def _set_operators(self, rows: Ints, operators: Ints) -> None:
        settings = self.optimizer.settings
        settings["mutation"][rows], settings["crossover"][rows] = divmod(operators, len(CROSSOVERS))
        self.latest[rows, operators] = 1.0

    def _set_parameters(self, rows: Ints, values: Floats) -> None:
        values = np.clip(values.astype(np.float64), -1.0, 1.0)
        count = values.shape[1]
        for field, column in zip(self.steered[self.family][-count:], values.T, strict=True):
            low, high = self.ranges[field]
            self.optimizer.settings[field][rows] = low + (column + 1) / 2 * (high - low)
        self.latest[rows, -count:] = values


class OperatorActions(SteeringActions):
    """DE's mutation and crossover."""

    names = _OPERATORS
    steered: ClassVar = {"de": ("mutation", "crossover")}
    # Exponential crossover takes this share of CR. At the whole of it the two crossovers hardly
    # differ, and no action suits a separable function.
    exponential_share = 0.4

    def __init__(self, optimizer: str = "de", period: int | None = None) -> None:
        super().__init__(optimizer, period)
        self.space = spaces.Discrete(len(_OPERATORS))

    def _steer(self, rows: Ints, actions: Ints) -> None:
        self._set_operators(rows, actions)
        settings = self.optimizer.settings
        shares = np.where(settings["crossover"][rows] == EXPONENTIAL, self.exponential_share, 1.0)
        settings["cr"][rows] = shares * self.optimizer.params.cr


class ParameterActions(SteeringActions):
    """DE's F and CR, or PSO's inertia, pulls and CR."""

    steered: ClassVar = {"de": ("f", "cr"), "pso": ("inertia", "cognitive", "social", "cr")}

    def __init__(self, optimizer: str = "de", period: int | None = None) -> None:
        super().__init__(optimizer, period)
        self.names = tuple(ACTION_NAMES.get(field, field) for field in self.steered[self.family])
        self.space = _unit_box(len(self.names))

    def _steer(self, rows: Ints, actions: Floats) -> None:
        self._set_parameters(rows, actions)


class MixedActions(SteeringActions):
    """A DE operator together with its F and CR."""

    names = (*_OPERATORS, "f", "cr")
    steered: ClassVar = {"de": ("mutation", "crossover", "f", "cr")}

    def __init__(self, optimizer: str = "de", period: int | None = None) -> None:
        super().__init__(optimizer, period)
        self.space = spaces.Tuple((spaces.Discrete(len(_OPERATORS)), _unit_box(2)))

    def _steer(self, rows: Ints, actions: tuple[Ints, Floats]) -> None:
        self._set_operators(rows, actions[0])
        self._set_parameters(rows, actions[1])


# Version 0 steers the textbook DE and PSO.
class OperatorActionsV0(OperatorActions):
    defaults: ClassVar = {}
    exponential_share = 1.0


class ParameterActionsV0(ParameterActions):
    defaults: ClassVar = {}
    steered: ClassVar = {"de": ("f", "cr"), "pso": ("inertia", "cognitive", "social")}
    ranges: ClassVar = {
        "f": (0, 1), "cr": (0, 1), "inertia": (0, 1), "cognitive": (0, 3), "social": (0, 3),
    }  # fmt: skip


class MixedActionsV0(MixedActions):
    defaults: ClassVar = {}


class SteeringFeaturesV0(FeatureSet):
    """The run, the population and the last action."""

    def __init__(self, engine: Engine, actions: SteeringActions) -> None:
        self._search = SearchFeatures(engine.board, actions.optimizer.population)
        self._actions = actions
        self.names = (*SearchFeatures.names, *(f"last:{name}" for name in actions.names))

    def reset(self, rows: Ints) -> None:
        self._search.reset(rows)

    def observe(self, rows: Ints) -> Floats:
        return np.hstack([self._search.observe(rows), self._actions.latest[rows]])


_TRIAL_NAMES = ("step-success-rate", "reach", "f-lead", "cr-lead")


@kernel
def _observe_trials(
    board: Board, population: Population, trials: Records, rows: Ints, out: Floats
) -> None:
    for k, run in enumerate(rows):
        noted, size, dim = trials[run], population.census[run].size, board.status[run].dim
        best, of_trials, of_members = population.members[run, population.order[run, 0]], 0.0, 0.0
        for i in range(size):
            of_trials += squared_distance(board.points[run, i], best, dim)
            of_members += squared_distance(population.members[run, i], best, dim)
        if noted.count:
            out[k, 0] = decades(noted.successes / noted.count, -3.0, 0.0)
            out[k, 1] = decades(of_trials / of_members, -1.0, 2.0)
        if noted.weight:
            out[k, 2] = min(max(4 * noted.f / noted.weight, -1.0), 1.0)
            out[k, 3] = min(max(8 * noted.cr / noted.weight, -1.0), 1.0)


class SteeringFeatures(SteeringFeaturesV0):
    """Also the landscape as the population finds it, and how the last step's trials fared.

    `reach` is how far the trials lay from the best member, against the members. The leads say
    whether trials with a higher F or CR gained more, which is what SHADE adapts by.
    """

    def __init__(self, engine: Engine, actions: SteeringActions) -> None:
        super().__init__(engine, actions)
        self._board = engine.board
        self._landscape = LandscapeFeatures(engine.board, actions.optimizer.population)
        self._of_trials = _TRIAL_NAMES[: 4 if actions.family == "de" else 2]
        self.names += (*LandscapeFeatures.names, *self._of_trials)

    def reset(self, rows: Ints) -> None:
        super().reset(rows)
        self._landscape.reset(rows)

    def observe(self, rows: Ints) -> Floats:
        first, actions = super().observe(rows), self._actions
        trials = np.zeros((len(rows), len(_TRIAL_NAMES)))
        _observe_trials(self._board, actions.optimizer.population, actions.trials, rows, trials)
        return np.hstack([first, self._landscape.observe(rows), trials[:, : len(self._of_trials)]])
