"""Puts a user's ask/tell class on the board, with one instance for each run."""

import contextlib
import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from metaopt.inputs.contracts import Contract, check_contract, class_of, without_tensors
from metaopt.inputs.errors import InputError
from metaopt.kernels.arrays import Floats, Ints
from metaopt.kernels.streams import fill_uniform
from metaopt.optimizers.base import Board, Optimizer, OptimizerParams

OPTIMIZER: Contract = {
    "__init__": ("dim", "budget", "rng"),
    "ask": (),
    "tell": ("points", "values"),
}

_CAPACITY = 1024  # a larger generation goes over the board in several pieces


def check_in_box(asker: str, points: Floats) -> None:
    if not (inside := np.abs(points) <= 1.0).all():
        row, coordinate = np.argwhere(~inside)[0]
        flaw = "NaN" if np.isnan(value := points[row, coordinate]) else f"{value}, out of bounds"
        raise InputError(
            f"{asker} asked for a point whose coordinate {coordinate} is {flaw}; "
            "points must lie within [-1, 1]"
        )


@dataclass
class _Generation:
    points: Floats
    values: Floats
    answered: int = 0


def _ask(instance: Any, dim: int) -> _Generation:
    name, asked = type(instance).__name__, instance.ask()
    demand = f"{name}.ask must return points in an array of shape (n, {dim})"
    try:
        points = np.array(without_tensors(asked), np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{demand}, not this {type(asked).__name__}") from None
    if points.ndim != 2 or points.shape[1] != dim or len(points) == 0:
        raise InputError(f"{demand}, not {'None' if asked is None else points.shape}")
    check_in_box(name, points)
    return _Generation(points, np.empty(len(points)))


@dataclass(frozen=True)
class UserParams(OptimizerParams):
    kind: Any  # the user's class, or a `functools.partial` of it

    def __post_init__(self) -> None:
        kind = class_of(self.kind)
        if not isinstance(kind, type) and not hasattr(kind, "ask"):
            raise InputError(
                f"a method must be a name, a training folder or an ask/tell class, not {kind!r}"
            )
        check_contract("an optimizer", self.kind, OPTIMIZER)

    def check(self, dim: int, budget: int) -> None:
        """Refuse a bad first generation before a long comparison gets to it."""
        _ask(self.kind(dim, budget, np.random.default_rng(0)), dim)


class UserOptimizer(Optimizer):
    Params = UserParams

    @classmethod
    def capacity(cls, dim: int, budget: int, params: UserParams) -> int:
        return min(_CAPACITY, budget)

    def __init__(self, board: Board, max_dim: int, budget: int, params: UserParams) -> None:
        super().__init__(board, max_dim, budget, params)
        self._piece = self.capacity(max_dim, budget, params)
        self.of_run: dict[int, Any] = {}
        self._generators: dict[int, np.random.Generator] = {}
        self._waiting: dict[int, _Generation] = {}

    def ask_first(self, rows: Ints) -> None:
        self._generators |= self._new_generators(rows)
        for run in rows.tolist():
            dim, budget = (int(self.board.status[key][run]) for key in ("dim", "budget"))
            self.of_run[run] = self.params.kind(dim, budget, self._generators[run])
            self._waiting.pop(run, None)
        self.ask(rows)

    def ask(self, rows: Ints) -> None:
        board = self.board
        for run, dim in zip(rows.tolist(), board.status["dim"][rows].tolist(), strict=True):
            if run not in self._waiting:
                self._waiting[run] = _ask(self.of_run[run], dim)
            generation = self._waiting[run]
            piece = generation.points[generation.answered :][: self._piece]
            board.points[run, : len(piece), :dim] = piece
            board.points[run, : len(piece), dim:] = 0.0
            board.asked[run] = len(piece)

    def tell(self, rows: Ints) -> None:
        board = self.board
        for run, count in zip(rows.tolist(), board.asked[rows].tolist(), strict=True):
            generation = self._waiting[run]
            piece = slice(generation.answered, generation.answered + count)
            # Read back, because x0 may have taken the first point's place.
            generation.points[piece] = board.points[run, :count, : generation.points.shape[1]]
            generation.values[piece], generation.answered = board.values[run, :count], piece.stop
            if generation.answered == len(generation.values):
                del self._waiting[run]
                self.of_run[run].tell(generation.points, generation.values)

    tell_first = tell

    @contextlib.contextmanager
    def on_copies(self, rows: Ints) -> Iterator[None]:
        """In the block, copies stand in for these runs' instances, with generators of their own."""
        originals = self.of_run, self._waiting, self._generators
        fresh = {
            id(self._generators.get(run)): new for run, new in self._new_generators(rows).items()
        }
        try:
            self.of_run, self._waiting, self._generators = copy.deepcopy(originals, fresh)
        except Exception as error:
            name = class_of(self.params.kind).__name__
            raise InputError(f"{name} cannot be copied with copy.deepcopy: {error}") from None
        try:
            yield
        finally:
            self.of_run, self._waiting, self._generators = originals

    def _new_generators(self, rows: Ints) -> dict[int, np.random.Generator]:
        entropy = np.empty((len(rows), 2))
        fill_uniform(self.board.streams, rows, entropy)
        generators = map(np.random.default_rng, entropy.view(np.uint64).tolist())
        return dict(zip(rows.tolist(), generators, strict=True))


def as_optimizer(part: Any) -> tuple[type[Optimizer], OptimizerParams]:
    """What runs a user's class: itself if it is batched already, or else `UserOptimizer`."""
    if isinstance(part, type) and issubclass(part, Optimizer):
        return part, part.Params()
    return UserOptimizer, UserParams(part)  # which refuses what is no ask/tell class
