"""RL-DAS's pool (Guo et al., IEEE Trans. SMC: Systems 54(7), 2024).

Several optimizers take turns on one population, archive and memory, so that a switch loses
nothing. Each runs the kernels of its stand-alone form, and keeps its private state between turns.
"""

from collections.abc import Callable, Sequence

from metaopt.inputs.errors import InputError, choose
from metaopt.kernels.arrays import Ints
from metaopt.optimizers.adaptive import AdaptiveDE
from metaopt.optimizers.base import Board, Optimizer
from metaopt.optimizers.catalogue import OPTIMIZERS
from metaopt.optimizers.l_srtde import LSrtde

DEFAULT_MEMBERS = ("nl-shade-rsp", "madde", "jde21")
# L-SRTDE is left out because it needs a second population, which the others would not keep up.
SHARERS: dict[str, type[AdaptiveDE]] = {
    name: kind
    for name, kind in OPTIMIZERS.items()
    if issubclass(kind, AdaptiveDE) and kind is not LSrtde
}

Step = Callable[[Ints], None]


def member_names(given: Sequence[str]) -> tuple[str, ...]:
    """The built-in spelling of each name, if they can form a pool."""
    if isinstance(given, str) or not isinstance(given, Sequence) or len(given) == 0:
        raise InputError(f"a pool needs a list of one or more optimizers, not {given!r}")
    names = tuple(choose("optimizer", name, OPTIMIZERS) for name in given)
    for name in names:
        if name not in SHARERS:
            raise InputError(f"{name} cannot share a population; choose from {', '.join(SHARERS)}")
        if names.count(name) > 1:
            raise InputError(f"{name} is in the pool more than once")
    return names


class Pool(AdaptiveDE):
    """Start the pool, then advance any of its `members` or `probes` on any rows, in any sequence.

    A probe asks for one trial per member of the population, in their order, and learns nothing
    from the values. At every pause `population.values` holds the members' true values, but
    `population.order` may be out of date. Advancing the pool itself advances its first member.
    """

    final_size = 30
    nonlinear = True
    archive_rate = 2.1
    first_means = 0.2, 0.2

    @classmethod
    def capacity(cls, dim: int, budget: int) -> int:
        return 170

    @classmethod
    def slots(cls, dim: int) -> int:
        return 20 * dim

    def __init__(
        self, board: Board, max_dim: int, budget: int, names: Sequence[str] = DEFAULT_MEMBERS
    ) -> None:
        self.names = member_names(names)
        super().__init__(board, max_dim, budget)
        self.optimizers = [SHARERS[name](board, max_dim, budget, self) for name in self.names]
        self.members = [_Turn(board, each.ask, each.tell) for each in self.optimizers]
        self.probes = [_Turn(board, each.ask_generation, _ignore) for each in self.optimizers]

    def reset(self, rows: Ints) -> None:
        for optimizer in self.optimizers:
            optimizer.reset(rows)

    def ask(self, rows: Ints) -> None:
        self.members[0].ask(rows)

    def tell(self, rows: Ints) -> None:
        self.members[0].tell(rows)


def _ignore(rows: Ints) -> None:
    """A probe's values are for the caller alone."""


class _Turn(Optimizer):
    """Continues runs that the pool has started."""

    def __init__(self, board: Board, ask: Step, tell: Step) -> None:
        self.board, self._ask, self._tell = board, ask, tell

    @classmethod
    def capacity(cls, dim: int, budget: int) -> int:
        return Pool.capacity(dim, budget)

    def ask_first(self, rows: Ints) -> None:
        raise RuntimeError("start the pool, not one of its members or probes")

    tell_first = ask_first

    def ask(self, rows: Ints) -> None:
        self._ask(rows)

    def tell(self, rows: Ints) -> None:
        self._tell(rows)
