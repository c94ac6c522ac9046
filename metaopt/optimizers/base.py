"""The board that optimizers and the engine share, and the contract of an optimizer.

Optimizers search the unit box, [−1, 1] in each coordinate; the evaluator maps it onto the problem's
own. A point is a row padded with zeros to whole vectors. Every array has the run as its first axis,
and every method takes `rows`, the runs to work on.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from metaopt.inputs.limits import MAX_DIM
from metaopt.inputs.settings import Settings
from metaopt.kernels.arrays import (
    LANES,
    Floats,
    Ints,
    Record,
    Records,
    aligned_zeros,
    padded,
    record_type,
)
from metaopt.kernels.chain import Step
from metaopt.kernels.compile import DirectCalls, helper, inline, kernel
from metaopt.kernels.lanes import lane_numbers, lane_sum, load, splat, store, where
from metaopt.kernels.streams import new_streams, uniform_lanes

STATUS = record_type(
    dim=np.int64,
    budget=np.int64,
    used=np.int64,
    best=np.float64,
    finite=np.int64,  # how many values were below +inf
    ties=np.int64,  # how many of them equal the best
    constraints=np.int64,  # how many the problem has
    cost=np.int64,  # how much `used` rises with each point
    has_integers=np.bool_,
    is_noisy=np.bool_,
)
OBJECTIVE, VIOLATION = -2, -1  # columns of `Board.outputs`
INFEASIBLE = 1e70  # under constraints, finite values from here on stand for infeasible points
_PER_VIOLATION, _LARGEST_VIOLATION = 1e100, 1e40


class Board(NamedTuple):
    status: Records  # kept by the engine
    best_points: Floats  # kept by the engine
    streams: Records
    points: Floats  # an optimizer asks by writing points[run, :asked[run]]
    asked: Ints
    values: Floats  # the engine answers here; NaN has become +inf
    cells: Floats  # the width of each coordinate's integer levels; 0 for a real one
    # Under constraints, `values` holds each point's `feasibility_rank`. Its row here holds each
    # gₖ, which is feasible up to 0, and ends with its OBJECTIVE and its VIOLATION, Σ max(0, gₖ).
    outputs: Floats


def new_board(runs: int, capacity: int, max_dim: int, max_constraints: int = 0) -> Board:
    return Board(
        status=np.zeros(runs, STATUS),
        best_points=aligned_zeros(runs, padded(max_dim)),
        streams=new_streams(runs),
        points=aligned_zeros(runs, padded(capacity), padded(max_dim)),
        asked=np.zeros(runs, np.int64),
        values=aligned_zeros(runs, padded(capacity)),
        cells=aligned_zeros(runs, padded(max_dim)),
        outputs=np.zeros((runs, padded(capacity), max_constraints and max_constraints + 2)),
    )


@dataclass(frozen=True)
class OptimizerParams(Settings):
    """An algorithm's parameters, as in `de:f=0.7`: each a `setting` with the paper's value.

    Kernels check no index, so the ranges must admit only values that run.
    """


class Optimizer(ABC):
    """One algorithm's state for a batch of runs.

    A run is told only whole generations: when its budget or its target ends one, the run is over.
    If `ask` and `tell` are both `in_kernels`, the engine runs generations without Python.
    """

    Params: ClassVar[type[OptimizerParams]] = OptimizerParams
    starting_points = 1  # how many uniform ones `ask_first` asks for, unless it is overridden
    redraws = False  # whether they are drawn again while all values are undefined or on a plateau
    refuses: ClassVar[tuple[str, ...]] = ()  # "constraints" or "integers", as a method of its own
    max_dim = MAX_DIM  # beyond this, its own work takes too long
    estimates: Floats | None = None  # by run, the point that it returns under noise, or NaN

    @classmethod
    @abstractmethod
    def capacity(cls, dim: int, budget: int, params: Any) -> int:
        """The most points that it asks for at once. Must not fall as `dim` grows."""

    def __init__(self, board: Board, max_dim: int, budget: int, params: Any) -> None:
        self.board, self.params = board, params

    def handling_constraints(self) -> "Optimizer":
        """What runs in its place. On its own, it follows the order of `feasibility_rank`."""
        has_constraints = self.board.outputs.size > 0
        return self._constraint_handler() if has_constraints else self

    def _constraint_handler(self) -> "Optimizer":
        return self

    def ask_first(self, rows: Ints) -> None:
        """Ask for the starting points of new runs."""
        self._ask_uniform(rows, np.full(len(rows), self.starting_points))

    @abstractmethod
    def tell_first(self, rows: Ints) -> None:
        """Take the starting points' values. Nothing may be left of these rows' earlier runs."""

    @abstractmethod
    def ask(self, rows: Ints) -> None:
        """Write each run's next points into `board.points`, and their number into `board.asked`."""

    @abstractmethod
    def tell(self, rows: Ints) -> None:
        """Learn from `board.values`, which holds the values of those points."""

    def _ask_uniform(self, rows: Ints, counts: Ints) -> None:
        self._run(_ask_uniform_rows, rows, counts)

    def _run(self, step: Callable[..., None], rows: Ints, *state: Any) -> None:
        """A quicker `step(board, *state, rows)`, for a state whose types never change."""
        self._call(step, self.board, *state, np.ascontiguousarray(rows, np.int64))

    @cached_property
    def _call(self) -> DirectCalls:
        return DirectCalls()


class LocalSearch(Optimizer):
    """Sets out from the best point so far. It takes two points to notice a plateau."""

    starting_points = 2
    redraws = True


class Turn(NamedTuple):
    """A way to go on with runs that an optimizer has started."""

    ask: Step
    tell: Step
    estimates: Floats | None = None


@inline
def progress(board: Board, run: int) -> float:
    """The share of the budget used."""
    return board.status[run].used / board.status[run].budget


@inline
def feasibility_rank(value: float, violation: float) -> float:
    """Deb's rules as one number: feasible points by their value, then the rest by their violation.

    So the gain between two points is the fall in violation if the parent was infeasible, and
    otherwise the fall in value.
    """
    if violation == 0.0:
        return min(value, 0.5 * INFEASIBLE) if value < math.inf else math.inf
    rank = max(_PER_VIOLATION * min(violation, _LARGEST_VIOLATION), INFEASIBLE)
    return rank if violation < math.inf else math.inf


@inline
def has_no_lead(status: Any) -> Any:
    """Whether no value is finite, or the best is a plateau that holds half of the finite ones.

    Nothing then shows which way to go, and uniform points are the best guess. It takes one run's
    status, or an array of them.
    """
    is_plateau = (status["ties"] > 1) & (2 * status["ties"] >= status["finite"])
    return is_plateau | (status["best"] == math.inf)


@inline
def copy_point(source: Floats, target: Floats, dim: int) -> None:
    for start in range(0, dim, LANES):
        store(target, start, load(source, start))


@inline
def squared_distance(a: Floats, b: Floats, dim: int) -> float:
    total = splat(0.0)
    for start in range(0, dim, LANES):
        difference = load(a, start) - load(b, start)
        total += difference * difference
    return lane_sum(total)


@inline
def draw_point(stream: Record, point: Floats, dim: int) -> None:
    """A uniform point in the unit box."""
    for start in range(0, dim, LANES):
        coordinates = 2.0 * uniform_lanes(stream) - 1.0
        store(point, start, where(lane_numbers() < dim - start, coordinates, 0.0))


@helper
def ask_uniform(board: Board, run: int, count: int) -> None:
    """Ask for uniform points. Every method starts this way, so all start from the same points."""
    for index in range(count):
        draw_point(board.streams[run], board.points[run, index], board.status[run].dim)
    board.asked[run] = count


@kernel
def _ask_uniform_rows(board: Board, counts: Ints, rows: Ints) -> None:
    for k, run in enumerate(rows):
        ask_uniform(board, run, counts[k])
