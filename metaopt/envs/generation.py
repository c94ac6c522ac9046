"""The environments `operator`, `parameter` and `mixed`, which set up every generation."""

from abc import abstractmethod
from typing import Any

import numpy as np
from gymnasium import spaces

from metaopt.engine.engine import Engine
from metaopt.envs.features import PopulationFeatures, RunFeatures
from metaopt.envs.parts import ActionSet, FeatureSet
from metaopt.inputs.errors import choose
from metaopt.kernels.arrays import Floats, Ints
from metaopt.optimizers.de import CROSSOVERS, DE, MUTATIONS
from metaopt.optimizers.pso import PSO

_OPERATORS = tuple(f"{mutation}/{cross}" for mutation in MUTATIONS for cross in CROSSOVERS)
# Each optimizer's continuous settings, which range from 0 to these limits.
_PARAMETERS: dict[str, dict[str, float]] = {
    "de": {"f": 1.0, "cr": 1.0},
    "pso": {"inertia": 1.0, "own_pull": 3.0, "swarm_pull": 3.0},
}


def _unit_box(size: int) -> spaces.Box:
    return spaces.Box(-1.0, 1.0, (size,), np.float32)


class GenerationActions(ActionSet):
    """Writes the optimizer's settings, then runs one generation."""

    kind: Any = DE  # or PSO
    baselines = ("de", "l-shade")

    def capacity(self, dim: int, budget: int) -> int:
        return self.kind.capacity(dim, budget, self.kind.Params())

    def attach(self, engine: Engine) -> None:
        self._engine = engine
        self.optimizer = self.kind(engine.board, engine.max_dim, engine.budget, self.kind.Params())
        self.latest = np.zeros((len(engine.used), len(self.names)))  # one column per name

    def start(self, rows: Ints) -> None:
        self._engine.start(self.optimizer, rows)
        self.latest[rows] = 0.0

    def apply(self, rows: Ints, actions: Any) -> None:
        self.latest[rows] = 0.0
        self._steer(rows, actions)
        self._engine.advance(self.optimizer, rows, 0)

    def most_steps(self, rows: Ints) -> Ints:
        sizes = self.optimizer.population.census["size"][rows]
        return np.maximum(1, (self._engine.budgets[rows] - 1) // sizes)

    @abstractmethod
    def _steer(self, rows: Ints, actions: Any) -> None: ...

    def _set_operators(self, rows: Ints, operators: Ints) -> None:
        settings = self.optimizer.settings
        settings["mutation"][rows], settings["crossover"][rows] = divmod(operators, len(CROSSOVERS))
        self.latest[rows, operators] = 1.0

    def _set_parameters(self, rows: Ints, values: Floats, limits: dict[str, float]) -> None:
        values = np.clip(values.astype(np.float64), -1.0, 1.0)
        settings = self.optimizer.settings
        fields = (settings.dtype.names or ())[-len(limits) :]  # the continuous ones come last
        for column, (field, limit) in enumerate(zip(fields, limits.values(), strict=True)):
            settings[field][rows] = (values[:, column] + 1) / 2 * limit
        self.latest[rows, -len(limits) :] = values


class OperatorActions(GenerationActions):
    """DE's mutation and crossover, at F = 0.5 and CR = 0.9."""

    names = _OPERATORS

    def __init__(self) -> None:
        self.space = spaces.Discrete(len(_OPERATORS))

    def _steer(self, rows: Ints, actions: Ints) -> None:
        self._set_operators(rows, actions)


class ParameterActions(GenerationActions):
    """F and CR of rand/1/bin, or PSO's inertia and pulls. [−1, 1] spans each one's range."""

    def __init__(self, optimizer: str = "de") -> None:
        name = choose("optimizer", optimizer, _PARAMETERS)
        self.kind = DE if name == "de" else PSO
        self.baselines = (name, "l-shade")
        self._limits = _PARAMETERS[name]
        self.names = tuple(self._limits)
        self.space = _unit_box(len(self.names))

    def _steer(self, rows: Ints, actions: Floats) -> None:
        self._set_parameters(rows, actions, self._limits)


class MixedActions(GenerationActions):
    """A DE operator together with its F and CR."""

    names = (*_OPERATORS, *_PARAMETERS["de"])

    def __init__(self) -> None:
        parameters = _unit_box(len(_PARAMETERS["de"]))
        self.space = spaces.Tuple((spaces.Discrete(len(_OPERATORS)), parameters))

    def _steer(self, rows: Ints, actions: tuple[Ints, Floats]) -> None:
        self._set_operators(rows, actions[0])
        self._set_parameters(rows, actions[1], _PARAMETERS["de"])


class GenerationFeatures(FeatureSet):
    """The run, the population and the last action."""

    def __init__(self, engine: Engine, actions: GenerationActions) -> None:
        self._run, self._actions = RunFeatures(engine.board), actions
        self._population = PopulationFeatures(engine.board, actions.optimizer.population)
        last = (f"last:{name}" for name in actions.names)
        self.names = (*RunFeatures.names, *PopulationFeatures.names, *last)

    def reset(self, rows: Ints) -> None:
        self._run.reset(rows)
        self._population.reset(rows)

    def observe(self, rows: Ints) -> Floats:
        run = np.zeros((len(rows), len(RunFeatures.names)))
        population = np.zeros((len(rows), len(PopulationFeatures.names)))
        self._population.observe(rows, self._run.observe(rows, run), population)
        return np.hstack([run, population, self._actions.latest[rows]])
