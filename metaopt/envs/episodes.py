"""A batch of runs that actions steer and features observe, and the budgets that they get.

The Gymnasium environments and the tester both go through `Episodes`, so an agent is tested in the
very code that it trained in.
"""

import inspect
import math
import pkgutil
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metaopt.engine.engine import Engine
from metaopt.envs.parts import ActionSet, FeatureSet
from metaopt.envs.registry import ACTION_OPTIONS, ENVIRONMENTS, NO_OPTIMUM, find_entry
from metaopt.envs.user_parts import find_actions, make_features
from metaopt.inputs.errors import InputError, unknown, whole_number
from metaopt.inputs.limits import checked_budget
from metaopt.kernels.arrays import Ints
from metaopt.objectives.problem import Problem

Observations = NDArray[np.float32]


def make_actions(env: str, options: Mapping[str, Any]) -> ActionSet:
    """The action set that the options of `Episodes` describe."""
    entry, given = find_entry(env), options.get("actions")
    kind, env = find_actions(given or pkgutil.resolve_name(entry.actions)), entry.name
    owner = "this action set" if given else f"the {env} environment"
    options = {key: options[key] for key in options if key not in ("actions", "features")}
    accepted = list(inspect.signature(kind).parameters)
    for name in options:
        if name not in accepted:
            if name in ACTION_OPTIONS.values():
                raise InputError(f"{name} does not apply to {owner}")
            general = ["problems", "budget", "budget_per_dim", "reward", "actions", "features"]
            raise unknown(f"{env} option", name, accepted + general)
    unset = {key: entry.options[key] for key in entry.options if options.get(key) is None}
    return kind(**options | ({} if given else unset))


class Episodes:
    """`actions` and `features` replace the environment's (see `envs.user_parts`).

    `options` go to the action set.
    """

    def __init__(
        self,
        env: str,
        runs: int,
        dims: Sequence[int],
        budget: int,
        *,
        actions: Any = None,
        features: Any = None,
        max_constraints: int = 0,
        **options: Any,
    ) -> None:
        budget, max_dim = checked_budget(budget), max(dims)
        self.actions = make_actions(env, options | {"actions": actions})
        capacity = self.actions.capacity(max_dim, budget)
        self.engine = Engine(runs, max_dim, budget, capacity, max_constraints)
        self.actions.attach(self.engine)
        self.features: FeatureSet = make_features(features, env, self.engine, self.actions)
        if self.features.needs_one_dim and len(dims) > 1:
            raise InputError(f"{env} works in one dimension at a time, not in {list(dims)}")
        members = [self.features.member_axis] if self.features.member_axis else []
        shape = runs, *members, len(self.features.names)
        self.observations: Observations = np.zeros(shape, np.float32)
        variant = f"{find_entry(env).name}{NO_OPTIMUM}"
        self._way_out = f"; {variant} does without it" * (variant in ENVIRONMENTS)
        self.first_errors = np.zeros(runs)  # the best error before the first action

    def begin(
        self,
        rows: Ints,
        problems: Sequence[Problem],
        seeds: Sequence[int],
        budgets: Sequence[int] | None = None,
    ) -> None:
        """Start a run in each of `rows`. One that ends on its starting points observes zeros.

        Its members are still present, so that a mean over them is defined.
        """
        engine = self.engine
        budgets = budgets or [engine.budget] * len(rows)
        for row, problem, seed, budget in zip(rows, problems, seeds, budgets, strict=True):
            engine.load(row, problem, seed, budget)
            if self.features.needs_optimum and np.isnan(engine.ledger.accounts["optimum"][row]):
                raise InputError(
                    f"these features need the optimum, which {problem} does not give{self._way_out}"
                )
        self.actions.start(rows)
        self.observations[rows] = 0.0
        if self.features.member_axis:
            self.observations[rows, :, 0] = 1.0
        going = rows[~engine.finished[rows]]
        self.features.reset(going)
        self.observations[going] = self.features.observe(going)
        self.first_errors[rows] = engine.errors[rows]

    def step(self, rows: Ints, actions: Any) -> None:
        """Apply `actions[k]` to `rows[k]`, which must be unfinished."""
        self.actions.apply(rows, actions)
        self.observations[rows] = self.features.observe(rows)


_VALIDATION_LEVELS = 3


class Budgets:
    """`per_dim` is a number of evaluations per dimension, or the ends of a log-uniform range.

    The range ends sooner where evaluations times dimensions would pass `work_limit`.
    """

    def __init__(
        self, budget: int | None, per_dim: int | Sequence[int] | None, work_limit: int | None = None
    ) -> None:
        self._work = math.inf if work_limit is None else whole_number("work_limit", work_limit, 1)
        if work_limit is not None and not (isinstance(per_dim, list | tuple) and len(per_dim) > 1):
            raise InputError("work_limit applies only to a range of budget_per_dim")
        self._is_fixed = per_dim is None
        if per_dim is None:
            self._low = self._high = checked_budget(budget)
            return
        if budget is not None:
            raise InputError("give budget or budget_per_dim, not both")
        given = per_dim if isinstance(per_dim, list | tuple) else [per_dim]
        ends = [whole_number("budget_per_dim", end, 1) for end in given]
        if len(ends) not in (1, 2) or ends[0] > ends[-1]:
            raise InputError(f"budget_per_dim must be one number or two in order, not {per_dim}")
        self._low, self._high = ends[0], ends[-1]

    def largest(self, dim: int) -> int:
        return self.at(1.0, dim)

    def draw(self, dim: int, rng: np.random.Generator) -> int:
        return self.at(rng.random() if self._low < self._high else 0.0, dim)

    def draw_for_validation(self, dim: int, rng: np.random.Generator) -> int:
        """One of a few levels across the range, so that runs can share a batch."""
        return self.at(
            (math.floor(rng.random() * _VALIDATION_LEVELS) + 0.5) / _VALIDATION_LEVELS, dim
        )

    def at(self, share: float, dim: int) -> int:
        high = max(self._low, min(self._high, self._work / dim**2))
        budget = self._low * (high / self._low) ** share
        return round(budget * (1 if self._is_fixed else dim))
