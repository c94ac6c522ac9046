"""Uniform random search."""

from metaopt.kernels.arrays import Ints
from metaopt.kernels.chain import Calls, in_kernels
from metaopt.kernels.compile import kernel
from metaopt.optimizers.base import Board, Optimizer, OptimizerParams, ask_uniform

_POINTS_PER_ASK = 64


@kernel
def _ask(board: Board, rows: Ints) -> None:
    for run in rows:
        ask_uniform(board, run, _POINTS_PER_ASK)


class RandomSearch(Optimizer):
    @classmethod
    def capacity(cls, dim: int, budget: int, params: OptimizerParams) -> int:
        return _POINTS_PER_ASK

    @in_kernels
    def ask(self) -> Calls:
        yield _ask, self.board

    @in_kernels
    def tell(self) -> Calls:
        return ()  # there is nothing to learn

    def ask_first(self, rows: Ints) -> None:
        self.ask(rows)

    def tell_first(self, rows: Ints) -> None:
        pass
