"""Users' action sets, feature sets and rewards, given as objects or as `module:attribute`.

Such a class serves one run, and imports nothing from metaopt. The adapters here make a batch of it.
A class that follows the batched contracts of `envs.parts` is used as it is.
"""

import functools
import math
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from metaopt.engine.engine import Engine
from metaopt.envs.members import MemberActions, MemberFeatures
from metaopt.envs.parts import ActionSet, FeatureSet, PeriodicActions
from metaopt.envs.registry import find_entry
from metaopt.envs.rewards import REWARDS, Progress, Reward
from metaopt.envs.user_checks import checked_features, names_and_space
from metaopt.envs.user_members import UserMemberActions, UserMemberFeatures
from metaopt.inputs.contracts import (
    accepts,
    check_contract,
    checked_names,
    class_of,
    derives_from,
)
from metaopt.inputs.errors import InputError, choose
from metaopt.inputs.references import is_reference, resolve
from metaopt.kernels.arrays import Floats, Ints
from metaopt.objectives.user_function import many_values
from metaopt.optimizers.user import OPTIMIZER, UserOptimizer, UserParams


def _one_action(space: Any, actions: Any, k: int) -> Any:
    if isinstance(space, spaces.Tuple):
        return tuple(_one_action(*pair, k) for pair in zip(space, actions, strict=True))
    if isinstance(space, spaces.Discrete):
        return int(actions[k])
    return np.clip(actions[k], space.low, space.high).astype(np.float64)


class UserActions(PeriodicActions):
    def __init__(self, part: Any, period: int | None = None) -> None:
        check_contract("an action set", part, {**OPTIMIZER, "act": ("action",)})
        self._params, kind = UserParams(part), class_of(part)
        self.names, self.space = names_and_space(kind)
        super().__init__(period)

    def capacity(self, dim: int, budget: int) -> int:
        return UserOptimizer.capacity(dim, budget, self._params)

    def attach(self, engine: Engine) -> None:
        self._engine = engine
        self.instances = UserOptimizer(engine.board, engine.max_dim, engine.budget, self._params)

    def start(self, rows: Ints) -> None:
        self._engine.start(self.instances, rows)

    def apply(self, rows: Ints, actions: Any) -> None:
        for k, run in enumerate(rows.tolist()):
            self.instances.of_run[run].act(_one_action(self.space, actions, k))
        until = self._period_ends(rows)
        self._engine.advance(self.instances, rows, until)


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
    optimizer: Any  # this run's instance of a user's action set, or else None


class UserFeatures(FeatureSet):
    """The features of `built_in` come first, if it is given."""

    def __init__(
        self, part: Any, engine: Engine, actions: ActionSet, built_in: FeatureSet | None = None
    ) -> None:
        check_contract("a feature set", part, {"__init__": (), "observe": ("run",)})
        self._part, self._board, self._built_in = part, engine.board, built_in
        self._optimizers = actions.instances.of_run if isinstance(actions, UserActions) else {}
        self._observers: dict[int, Any] = {}
        self.names = self._user_names = checked_names(class_of(part))
        if built_in:
            self.names, self.limit = built_in.names + self.names, max(built_in.limit, 1.0)
            self.needs_optimum, self.needs_one_dim = built_in.needs_optimum, built_in.needs_one_dim

    def reset(self, rows: Ints) -> None:
        self._observers |= {run: self._part() for run in rows.tolist()}
        if self._built_in:
            self._built_in.reset(rows)

    def observe(self, rows: Ints) -> Floats:
        out = np.reshape([*map(self._observe, rows.tolist())], (-1, len(self._user_names)))
        return np.hstack([self._built_in.observe(rows), out]) if self._built_in else out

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
        observer = self._observers[run]
        return checked_features(observer, observer.observe(self._view(run)), self._user_names)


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


def find_actions(given: Any) -> Callable[..., ActionSet]:
    if derives_from(part := resolve(given), ActionSet):
        return part
    by_member = hasattr(class_of(part), "steer") and not hasattr(class_of(part), "act")
    return functools.partial(UserMemberActions if by_member else UserActions, part)


def make_features(given: Any, env: str, engine: Engine, actions: ActionSet) -> FeatureSet:
    if given is None:
        entry = find_entry(env)
        # An environment's features read the state of its action set.
        if isinstance(actions, pkgutil.resolve_name(entry.actions)):
            return pkgutil.resolve_name(entry.features)(engine, actions)
        if isinstance(actions, MemberActions):
            return MemberFeatures(engine, actions)
        return UserFeatures(BasicFeatures, engine, actions)
    if derives_from(part := resolve(given), FeatureSet):
        return part(engine, actions)
    keeps = getattr(class_of(part), "keep_built_in", False)
    built_in = make_features(None, env, engine, actions) if keeps else None
    if hasattr(class_of(part), "observe_members") and not hasattr(class_of(part), "observe"):
        return UserMemberFeatures(part, engine, actions, built_in)
    if built_in and built_in.member_axis:
        raise InputError(f"{env}'s features are by member, so they go only with observe_members")
    return UserFeatures(part, engine, actions, built_in)


def _checked_reward(reward: Reward, progress: Progress) -> Floats:
    name, count = getattr(reward, "__name__", "given"), len(progress.after)
    if count == 0:
        return np.zeros(0)
    demand = f"the reward {name} must return"
    rewards = many_values(reward(progress), count, demand, "; it gets one entry for each run")
    for k in np.flatnonzero(~np.isfinite(rewards)):
        raise InputError(
            f"the reward {name} is {rewards[k]} where the error goes from {progress.before[k]:g} "
            f"to {progress.after[k]:g}; it must be finite"
        )
    return rewards


def find_reward(given: Any) -> Reward:
    if isinstance(given, str) and not is_reference(given):
        return REWARDS[choose("reward", given, REWARDS)]
    if not callable(reward := resolve(given)) or not accepts(reward, ["progress"]):
        raise InputError(f"a reward must be a name or a function of the progress, not {reward!r}")
    return functools.partial(_checked_reward, reward)
