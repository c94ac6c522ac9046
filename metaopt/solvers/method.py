"""A method: anything that can take a batch of runs to their end."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from metaopt.engine.engine import Engine
from metaopt.inputs.limits import array_bytes
from metaopt.objectives.problem import Problem
from metaopt.optimizers.base import Optimizer
from metaopt.optimizers.plain import UserOptimizer


class Run(NamedTuple):
    problem: Problem
    seed: int


class Method(ABC):
    name: str

    def check(self, dims: Sequence[int], budget: int) -> None:  # noqa: B027
        """Raise an InputError if it cannot run in these dimensions."""

    @abstractmethod
    def run(self, runs: Sequence[Run], budget: int) -> Engine:
        """Finish every run. Row k of the returned engine holds run k."""

    @abstractmethod
    def unstarted_run(self, dim: int, budget: int) -> object:
        """All that one run allocates."""

    def run_bytes(self, dim: int, budget: int) -> int:
        return array_bytes(f"{self.name} in {dim:,}-D", lambda: self.unstarted_run(dim, budget))


@dataclass(frozen=True)
class Baseline(Method):
    """An optimizer left to itself."""

    name: str
    optimizer: type[Optimizer] | UserOptimizer

    def check(self, dims: Sequence[int], budget: int) -> None:
        if isinstance(self.optimizer, UserOptimizer):
            for dim in dims:
                self.optimizer.check(dim, budget)

    def unstarted_run(self, dim: int, budget: int) -> object:
        engine = Engine(1, dim, budget, self.optimizer.capacity(dim, budget))
        return engine, self.optimizer(engine.board, dim, budget)

    def run(self, runs: Sequence[Run], budget: int) -> Engine:
        max_dim = max(run.problem.dim for run in runs)
        engine = Engine(len(runs), max_dim, budget, self.optimizer.capacity(max_dim, budget))
        optimizer = self.optimizer(engine.board, max_dim, budget)
        rows = np.arange(len(runs))
        for row, (problem, seed) in enumerate(runs):
            engine.load(row, problem, seed)
        engine.start(optimizer, rows)
        engine.advance(optimizer, rows, budget)
        return engine
