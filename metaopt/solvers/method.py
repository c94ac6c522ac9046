"""A method: anything that can take a batch of runs to their end."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from metaopt.engine.engine import Engine
from metaopt.inputs.errors import InputError
from metaopt.inputs.limits import array_bytes
from metaopt.objectives.problem import Problem, Traits
from metaopt.optimizers.base import Optimizer, OptimizerParams
from metaopt.optimizers.catalogue import is_built_in, spell_value
from metaopt.optimizers.user import UserParams

CONTROLS = ("random", "constant", "blind")
TUNED = "constant-tuned"  # ends the name of the constant that a search has found
UNFINISHED = " (unfinished)"  # ends the name of an agent from an unfinished training


@dataclass(frozen=True)
class About:
    """What results record of a method, besides its name."""

    role: str = "baseline"  # or "agent", or one of `CONTROLS`
    agent: str = ""  # the agent that a control belongs to
    recipe: str = ""  # shared by agents that differ only in their training seed
    training: dict[str, Any] = field(default_factory=dict)  # an agent's config and problems
    parameters: dict[str, Any] = field(default_factory=dict)  # all of a baseline's

    @property
    def spelt_parameters(self) -> dict[str, str]:
        return {name: spell_value(value) for name, value in self.parameters.items()}


class Run(NamedTuple):
    problem: Problem
    seed: int


def most_constraints(runs: Sequence[Run]) -> int:
    return max(run.problem.traits.constraints for run in runs)


class Method(ABC):
    name: str

    def check(self, dims: Sequence[int], budget: int) -> None:  # noqa: B027
        """Raise an InputError if it cannot run in these dimensions."""

    def check_traits(self, traits: Traits) -> None:  # noqa: B027
        """Raise an InputError if it cannot take this kind of problem."""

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
    optimizer: type[Optimizer]
    params: OptimizerParams

    @property
    def parameters(self) -> dict[str, Any]:
        """All of them, to be stored. None stands for the paper's rule."""
        return {} if isinstance(self.params, UserParams) else asdict(self.params)

    @property
    def user_code(self) -> Any:
        """The user's class, or None for a built-in optimizer."""
        if isinstance(self.params, UserParams):
            return self.params.kind
        return None if is_built_in(self.optimizer) else self.optimizer

    def check(self, dims: Sequence[int], budget: int) -> None:
        if isinstance(self.params, UserParams):
            for dim in dims:
                self.params.check(dim, budget)

    def check_traits(self, traits: Traits) -> None:
        present = {"constraints": traits.constraints, "integers": traits.has_integers}
        for trait in filter(present.get, self.optimizer.refuses):
            raise InputError(
                f"{self.name} needs a smooth function on a box, so it cannot take {trait}; "
                "use slsqp, l-shade or ipop-cma-es"
            )

    def allocate(
        self, runs: int, max_dim: int, budget: int, max_constraints: int = 0
    ) -> tuple[Engine, Optimizer]:
        if max_dim > (most := self.optimizer.max_dim):
            raise InputError(
                f"{self.name} takes at most {most:,} dimensions, not {max_dim:,}; "
                "use sep-cma-es or lm-ma-es"
            )
        capacity = self.optimizer.capacity(max_dim, budget, self.params)
        engine = Engine(runs, max_dim, budget, capacity, max_constraints)
        optimizer = self.optimizer(engine.board, max_dim, budget, self.params)
        return engine, optimizer.handling_constraints()

    def unstarted_run(self, dim: int, budget: int) -> object:
        return self.allocate(1, dim, budget)

    def run(self, runs: Sequence[Run], budget: int) -> Engine:
        max_dim = max(run.problem.dim for run in runs)
        engine, optimizer = self.allocate(len(runs), max_dim, budget, most_constraints(runs))
        rows = np.arange(len(runs))
        for row, (problem, seed) in enumerate(runs):
            engine.load(row, problem, seed)
        engine.start(optimizer, rows)
        engine.advance(optimizer, rows, budget)
        return engine
