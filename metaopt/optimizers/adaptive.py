"""The base of the adaptive differential evolutions, and their memory of successful F and CR values.

The memory is SHADE's (Tanabe and Fukunaga, CEC 2013). `l_shade.py` is the shortest model for a new
variant: its parameters, a kernel that asks, a kernel that is told, and the class that calls them.
"""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, ClassVar, NamedTuple

import numpy as np

from metaopt.inputs.errors import InputError
from metaopt.inputs.limits import MAX_SETTING
from metaopt.kernels.arrays import Floats, Ints, Record, Records, record_type
from metaopt.kernels.chain import Calls, in_kernels
from metaopt.kernels.compile import helper, inline, kernel
from metaopt.kernels.streams import below, cauchy, normal
from metaopt.optimizers.base import Board, OptimizerParams
from metaopt.optimizers.population import (
    EVICT_ANY,
    Population,
    PopulationOptimizer,
    select,
    sort_and_reduce,
)

TERMINAL = -1.0  # in place of a mean CR: this slot yields CR = 0
_POSITION = record_type(slots=np.int64, cursor=np.int64)


class Memory(NamedTuple):
    position: Records
    mean_f: Floats
    mean_cr: Floats
    trial_f: Floats  # what each member's latest trial used
    trial_cr: Floats


class AdaptiveParams(OptimizerParams):
    """What `AdaptiveDE` reads. A variant declares those that users may set; the rest stay so."""

    population: int | None
    final_population: int = MAX_SETTING  # a population never grows, so it keeps its size
    archive: float = 0.0
    memory: int | None = 1
    initial_f: float = 0.5
    initial_cr: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        first, final = self.population, self.final_population
        if first and "final_population" in self.names() and final > first:
            raise InputError(f"final_population must be at most population, {first}, not {final}")


class AdaptiveDE(PopulationOptimizer):
    """A shrinking population with an archive, a memory of F and CR, and a record for each run.

    A variant sets `Params`, and writes `ask` and `tell` as kernels that take `arrays`. The record,
    `state[run]`, has a field for each parameter of type int, float or bool, and for each key of
    `first_state`. Given a `host`, as in a `Pool`, it works on the host's population and memory.
    """

    nonlinear = False  # whether the population shrinks along t^(1 − t) instead of t
    # Whether it can join a `Pool`. Others then change the population between its turns, so it must
    # call `ensure_sorted` before it reads the order, and end `tell` with `sort_and_reduce`. Members
    # of one pool that use `population.controls` share them.
    can_share = False
    first_state: ClassVar[Mapping[str, Any]] = {}  # what else a run keeps, with its first values

    population: Population
    memory: Memory

    @classmethod
    def slots(cls, dim: int, params: Any) -> int:
        """The length of the memory. Must not fall as `dim` grows."""
        return params.memory

    def __init__(
        self, board: Board, max_dim: int, budget: int, params: Any, host: "AdaptiveDE | None" = None
    ) -> None:
        runs, self.hosted = len(board.status), host is not None
        if host is None:
            self.archive_rate = params.archive
            super().__init__(board, max_dim, budget, params)
            census = self.population.census
            census["final_size"], census["nonlinear"] = params.final_population, self.nonlinear
            means = np.zeros((2, runs, self.slots(max_dim, params)))
            trials = np.zeros((2, runs, self.capacity(max_dim, budget, params)))
            self.memory = Memory(np.zeros(runs, _POSITION), *means, *trials)
        else:
            self.board, self.params = board, params
            self.population, self.memory = host.population, host.memory
        self._first = _first_record(params, self.first_state)
        self.state = np.zeros(runs, self._first.dtype)
        self.arrays = self.population, self.memory, self.state
        self.allocate()

    def allocate(self) -> None:
        """Create any further arrays."""

    def reset(self, rows: Ints) -> None:
        """Forget what only this optimizer knows about these rows."""
        self.state[rows] = self._first

    def begin(self, rows: Ints) -> None:
        super().begin(rows)
        memory, params, dims = self.memory, self.params, self.board.status["dim"][rows]
        memory.position["slots"][rows] = [self.slots(dim, params) for dim in dims]
        memory.position["cursor"][rows] = 0
        memory.mean_f[rows], memory.mean_cr[rows] = params.initial_f, params.initial_cr
        self.reset(rows)

    @in_kernels
    def tell(self) -> Calls:
        """By default it selects and shrinks, and learns nothing."""
        yield _select_and_reduce, self.board, self.population

    def ask_generation(self, rows: Ints) -> None:
        """Ask for one trial per member, in the members' order. It need not be told their values."""
        self.ask(rows)


@kernel
def _select_and_reduce(board: Board, population: Population, rows: Ints) -> None:
    for run in rows:
        select(board, population, run)
        sort_and_reduce(board, population, run, EVICT_ANY)


def _first_record(params: AdaptiveParams, first_state: Mapping[str, Any]) -> Records:
    keys = [field.name for field in fields(params) if field.type in (int, float, bool)]
    numbers = {key: getattr(params, key) for key in keys}
    first = {key: np.asarray(value) for key, value in {**numbers, **first_state}.items()}
    layout = record_type(**{key: (value.dtype, value.shape) for key, value in first.items()})
    return np.array(tuple(first.values()), layout)


@inline
def draw_uncapped_f(stream: Record, mean: float) -> float:
    """Cauchy around `mean`, drawn until it is positive."""
    while True:
        f = mean + 0.1 * cauchy(stream)
        if f > 0.0:
            return f


@inline
def draw_f(stream: Record, mean: float) -> float:
    return min(draw_uncapped_f(stream, mean), 1.0)


@inline
def draw_cr(stream: Record, mean: float, deviation: float = 0.1) -> float:
    """Normal around `mean`, clipped to [0, 1]."""
    if mean < 0.0:
        return 0.0
    return min(max(mean + deviation * normal(stream), 0.0), 1.0)


@inline
def draw_slot(stream: Record, memory: Memory, run: int) -> int:
    return below(stream, memory.position[run].slots)


@inline
def draw_controls(
    stream: Record, memory: Memory, run: int, i: int, mean_f: float, mean_cr: float
) -> tuple[float, float]:
    """F and CR for member i's trial, which are noted for the memory's update."""
    f = memory.trial_f[run, i] = draw_f(stream, mean_f)
    cr = memory.trial_cr[run, i] = draw_cr(stream, mean_cr)
    return f, cr


@inline
def recall_controls(stream: Record, memory: Memory, run: int, i: int) -> tuple[float, float]:
    """`draw_controls` around a random slot."""
    slot = draw_slot(stream, memory, run)
    return draw_controls(
        stream, memory, run, i, memory.mean_f[run, slot], memory.mean_cr[run, slot]
    )


@helper
def weighted_mean(samples: Floats, weights: Floats, count: int) -> float:
    """Σws / Σw, for weights that are not all zero."""
    weighted = total = 0.0
    for i in range(count):
        weighted += weights[i] * samples[i]
        total += weights[i]
    return weighted / total


@helper
def lehmer_mean(
    samples: Floats, weights: Floats, count: int, fallback: float, least: float = 0.0
) -> float:
    """Σws² / Σws, or `fallback` unless Σws / Σw is above `least`."""
    numerator = denominator = total = 0.0
    for i in range(count):
        numerator += weights[i] * samples[i] * samples[i]
        denominator += weights[i] * samples[i]
        total += weights[i]
    return numerator / denominator if denominator > least * total else fallback


@inline
def lehmer_means(memory: Memory, run: int, gains: Floats, count: int) -> tuple[float, float]:
    """L-SHADE's means of the successful F and CR values."""
    f = lehmer_mean(memory.trial_f[run], gains, count, 0.5)
    return f, lehmer_mean(memory.trial_cr[run], gains, count, TERMINAL)


@inline
def remember(memory: Memory, run: int, f: float, cr: float) -> None:
    """Write the slot under the cursor, and advance it."""
    position = memory.position[run]
    memory.mean_f[run, position.cursor] = f
    memory.mean_cr[run, position.cursor] = cr
    position.cursor = (position.cursor + 1) % position.slots


@inline
def remember_halfway(memory: Memory, run: int, f: float, cr: float) -> None:
    """`remember` the average of the slot's old values and the new."""
    slot = memory.position[run].cursor
    old_f, old_cr = memory.mean_f[run, slot], memory.mean_cr[run, slot]
    remember(memory, run, 0.5 * (old_f + f), 0.5 * (old_cr + cr))


@inline
def forget_slot(memory: Memory, run: int) -> None:
    """After a generation without a success, reset the slot under the cursor, which stays."""
    slot = memory.position[run].cursor
    memory.mean_f[run, slot] = memory.mean_cr[run, slot] = 0.5
