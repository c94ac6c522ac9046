"""Features of the environments that steer one optimizer, a generation at a time."""

from metaopt.engine.engine import Engine
from metaopt.envs.actions.generation import GenerationActions
from metaopt.envs.features.search import SearchFeatures
from metaopt.kernels.arrays import Floats, Ints


class GenerationFeatures(SearchFeatures):
    """The run, the population and the last action."""

    def __init__(self, engine: Engine, actions: GenerationActions) -> None:
        own_names = tuple(f"last:{name}" for name in actions.names)
        super().__init__(engine, actions.optimizer.population, own_names)
        self._actions = actions

    def _observe_own(self, rows: Ints, out: Floats) -> None:
        out[:] = self._actions.latest[rows]
