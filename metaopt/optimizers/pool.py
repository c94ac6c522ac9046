"""RL-DAS's pool (Guo et al., IEEE Trans. SMC: Systems 54(7), 2024).

Several optimizers take turns on one population, archive and memory, so that a switch loses
nothing. Each runs the kernels of its stand-alone form, and keeps its private state between turns.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from metaopt.inputs.errors import InputError
from metaopt.kernels.arrays import Ints
from metaopt.optimizers import parameters
from metaopt.optimizers.adaptive import AdaptiveDE, AdaptiveParams
from metaopt.optimizers.base import Board, Turn
from metaopt.optimizers.catalogue import OPTIMIZERS, optimizer_class, parse_optimizer

DEFAULT_MEMBERS = ("nl-shade-rsp", "madde", "jde21")


def sharers() -> list[str]:
    """The built-in optimizers that can join a pool."""
    return [name for name in OPTIMIZERS if _can_share(optimizer_class(name))]


def _can_share(kind: type) -> bool:
    return issubclass(kind, AdaptiveDE) and kind.can_share


def member_names(given: Sequence[str]) -> tuple[str, ...]:
    """The label of each optimizer with its parameters, if they can form a pool."""
    if isinstance(given, str) or not isinstance(given, Sequence) or len(given) == 0:
        raise InputError(f"a pool needs a list of one or more optimizers, not {given!r}")
    members = [parse_optimizer(str(each)) for each in given]
    names = tuple(member.label for member in members)
    for name, kind, _ in members:
        if not _can_share(kind):
            able = ", ".join(sharers())  # which imports every optimizer
            raise InputError(f"{name} cannot share a population; choose from {able}")
        if names.count(name) > 1:
            raise InputError(f"{name} is in the pool more than once")
        if shared := re.search(f"[:,]({'|'.join(PoolParams.names())})=", name):
            raise InputError(f"{name} cannot set {shared[1]}, which a pool's members share")
    return names


@dataclass(frozen=True)
class PoolParams(AdaptiveParams):
    population: int = parameters.population(170)
    final_population: int = parameters.final_population(30)
    archive: float = parameters.archive(2.1)
    memory: int | None = parameters.memory(None, "20·D")
    initial_f: float = parameters.initial_f(0.2)
    initial_cr: float = parameters.initial_cr(0.2)


class Pool(AdaptiveDE):
    """Start the pool, then advance any of its `members` or `probes` on any rows, in any sequence.

    A probe asks for one trial per member of the population, in their order, and learns nothing
    from the values. At every pause `population.values` holds the members' true values, but
    `population.order` may be out of date. Advancing the pool itself advances its first member.
    """

    Params = PoolParams
    nonlinear = True

    @classmethod
    def slots(cls, dim: int, params: PoolParams) -> int:
        return params.memory or 20 * dim

    def __init__(
        self,
        board: Board,
        max_dim: int,
        budget: int,
        params: PoolParams,
        names: Sequence[str] = DEFAULT_MEMBERS,
    ) -> None:
        self.names = member_names(names)
        super().__init__(board, max_dim, budget, params)
        members: list[Any] = [parse_optimizer(name) for name in self.names]
        self.optimizers = [kind(board, max_dim, budget, its, self) for _, kind, its in members]
        self.members = [Turn(each.ask, each.tell) for each in self.optimizers]
        self.probes = [Turn(each.ask_generation, _ignore) for each in self.optimizers]

    def reset(self, rows: Ints) -> None:
        for optimizer in self.optimizers:
            optimizer.reset(rows)

    def ask(self, rows: Ints) -> None:
        self.members[0].ask(rows)

    def tell(self, rows: Ints) -> None:
        self.members[0].tell(rows)


def _ignore(rows: Ints) -> None:
    """A probe's values are for the caller alone."""
