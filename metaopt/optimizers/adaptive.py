"""What the adaptive differential evolutions have in common."""

from typing import Any, ClassVar

import numpy as np

from metaopt.kernels.arrays import Ints, record_type
from metaopt.optimizers.base import Board
from metaopt.optimizers.memory import Memory, new_memory, reset_memory
from metaopt.optimizers.population import Population, PopulationOptimizer
from metaopt.optimizers.reduction import Reduction


class AdaptiveDE(PopulationOptimizer):
    """A shrinking population, a memory of F and CR, and one private record per run.

    Given a `host`, it works on the host's population and memory and follows the host's reduction.
    """

    final_size = 4
    nonlinear = False
    first_means = 0.5, 0.5  # of F and CR, in every slot of the memory
    state_type: ClassVar[np.dtype] = record_type()
    first_state: ClassVar[tuple[Any, ...]] = ()

    population: Population
    memory: Memory
    reduction: Reduction

    @classmethod
    def slots(cls, dim: int) -> int:
        """The length of the memory. Must not fall as `dim` grows."""
        return 1

    def __init__(
        self, board: Board, max_dim: int, budget: int, host: "AdaptiveDE | None" = None
    ) -> None:
        runs = len(board.status)
        if host is None:
            super().__init__(board, max_dim, budget)
            self.memory = new_memory(runs, self.slots(max_dim), self.capacity(max_dim, budget))
            self.reduction = Reduction(self.final_size, self.nonlinear, self.archive_rate)
        else:
            self.board, self.population = board, host.population
            self.memory, self.reduction = host.memory, host.reduction
        self.hosted = host is not None
        self.state = np.zeros(runs, self.state_type)
        self.allocate()

    def allocate(self) -> None:
        """Create any further arrays."""

    def reset(self, rows: Ints) -> None:
        """Forget what only this optimizer knows about these rows."""
        self.state[rows] = self.first_state

    def ask_first(self, rows: Ints) -> None:
        super().ask_first(rows)
        slots = np.array([self.slots(dim) for dim in self.board.status["dim"][rows]])
        reset_memory(self.memory, rows, slots, *self.first_means)
        self.reset(rows)

    def ask_generation(self, rows: Ints) -> None:
        """Ask for one trial per member, in the members' order. It need not be told their values."""
        self.ask(rows)
