"""A user's plain features: a class that looks at one run. Also the ones that suit any actions."""

import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from metaopt.contracts import check_contract, checked_names, class_of, without_tensors
from metaopt.engine.engine import Engine
from metaopt.envs.parts import ActionSet, FeatureSet
from metaopt.envs.plain_actions import PlainActions
from metaopt.errors import InputError
from metaopt.kernels.arrays import Floats, Ints


class ClippedFeatureWarning(UserWarning):
    """A feature left [−1, 1]. That should not end a long training."""


@dataclass(frozen=True)
class RunView:
    """What a feature may know. The arrays are copies, and nothing here leads to the optimum."""

    dim: int
    budget: int
    used: int
    best: float  # +inf until a value is finite
    best_point: Floats
    points: Floats  # the latest generation, within [−1, 1]
    values: Floats  # NaN has become +inf
    optimizer: Any  # this run's instance of a plain action set, or else None


class PlainFeatures(FeatureSet):
    """The features of `built_in` come first, if it is given."""

    def __init__(
        self, part: Any, engine: Engine, actions: ActionSet, built_in: FeatureSet | None = None
    ) -> None:
        check_contract("a feature set", part, {"__init__": (), "observe": ("run",)})
        self._part, self._board, self._built_in = part, engine.board, built_in
        self._optimizers = actions.instances.of_run if isinstance(actions, PlainActions) else {}
        self._observers: dict[int, Any] = {}
        self.names = self._own_names = checked_names(class_of(part))
        if built_in:
            self.names, self.limit = built_in.names + self.names, max(built_in.limit, 1.0)
            self.needs_optimum, self.needs_one_dim = built_in.needs_optimum, built_in.needs_one_dim

    def reset(self, rows: Ints) -> None:
        self._observers |= {run: self._part() for run in rows.tolist()}
        if self._built_in:
            self._built_in.reset(rows)

    def observe(self, rows: Ints) -> Floats:
        own = np.reshape([self._observe(run) for run in rows.tolist()], (-1, len(self._own_names)))
        return np.hstack([self._built_in.observe(rows), own]) if self._built_in else own

    def _view(self, run: int) -> RunView:
        board = self._board
        status, count = board.status[run], board.asked[run]
        dim, values = int(status["dim"]), np.fmin(board.values[run, :count], math.inf)
        return RunView(
            dim, int(status["budget"]), int(status["used"]), float(status["best"]),
            board.best_points[run, :dim].copy(), board.points[run, :count, :dim].copy(), values,
            self._optimizers.get(run),
        )  # fmt: skip

    def _observe(self, run: int) -> Floats:
        observer, names = self._observers[run], self._own_names
        owner, returned = type(observer).__name__, observer.observe(self._view(run))
        demand = f"{owner}.observe must return a number for each name, shape ({len(names)},)"
        try:
            features = np.atleast_1d(np.array(without_tensors(returned), np.float64))
        except (TypeError, ValueError):
            raise InputError(f"{demand}, not this {type(returned).__name__}") from None
        if features.shape != (len(names),) or returned is None:
            raise InputError(f"{demand}, not {'None' if returned is None else features.shape}")
        for k in np.flatnonzero(~(np.abs(features) <= 1.0)):
            if np.isnan(features[k]):
                raise InputError(f"{owner}'s feature {names[k]} is NaN")
            message = f"{owner}'s feature {names[k]} leaves [-1, 1], and is clipped"
            warnings.warn(message, ClippedFeatureWarning, stacklevel=1)
        return features.clip(-1.0, 1.0)


def _decades(ratio: float, low: float, high: float) -> float:
    """Map log10(ratio) from [low, high] onto [−1, 1], clipped."""
    return float(np.interp(math.log10(max(ratio, 1e-300)), (low, high), (-1.0, 1.0)))


class BasicFeatures:
    """They need nothing but the run, so they go with any action set."""

    names = (
        "budget-used", "budget-per-dim", "dim", "last-gain", "stagnation", "gap", "diversity",
    )  # fmt: skip

    def __init__(self) -> None:
        self._best, self._improved_at, self._scale = math.inf, 0, 0.0

    def observe(self, run: RunView) -> list[float]:
        gain = self._best - run.best if run.best < self._best else 0.0
        self._best, self._improved_at = run.best, run.used if gain else self._improved_at
        median = float(np.sort(run.values)[len(run.values) // 2])
        gap = median - run.best if median > run.best else 0.0
        if not self._scale and gap < math.inf:
            self._scale = gap
        scale = self._scale or 1.0
        return [
            2 * run.used / run.budget - 1,
            _decades(run.budget / run.dim, 1.0, 5.0),
            _decades(run.dim, 0.0, 2.0),
            _decades(gain / scale, -16.0, 2.0),
            2 * math.sqrt((run.used - self._improved_at) / run.budget) - 1,
            _decades(gap / scale, -16.0, 2.0),
            _decades(float(np.mean((run.points - run.best_point) ** 2)), -20.0, 0.0),
        ]
