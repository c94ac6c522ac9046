"""A batch of runs that actions steer and features observe.

The Gymnasium environments and the tester both go through this class, so an agent is tested in the
very code that it trained in.
"""

import inspect
import pkgutil
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metaopt.engine.engine import Engine
from metaopt.envs.own import find_actions, make_features
from metaopt.envs.parts import ActionSet, FeatureSet
from metaopt.envs.registry import ACTION_OPTIONS, ENVIRONMENTS
from metaopt.errors import InputError, choose, unknown
from metaopt.kernels.arrays import Ints
from metaopt.limits import checked_budget
from metaopt.objectives.problem import Problem

Observations = NDArray[np.float32]


def make_actions(env: str, options: Mapping[str, Any]) -> ActionSet:
    """The action set that the options of `Episodes` describe."""
    kind = find_actions(options.get("actions") or pkgutil.resolve_name(ENVIRONMENTS[env].actions))
    owner = "this action set" if options.get("actions") else f"the {env} environment"
    options = {key: options[key] for key in options if key not in ("actions", "features")}
    accepted = list(inspect.signature(kind).parameters)
    for name in options:
        if name not in accepted:
            if name in ACTION_OPTIONS:
                raise InputError(f"{name} does not apply to {owner}")
            general = ["problems", "budget", "budget_per_dim", "reward", "actions", "features"]
            raise unknown(f"{env} option", name, accepted + general)
    return kind(**options)


class Episodes:
    """`actions` and `features` replace the environment's own (see `envs.own`).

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
        **options: Any,
    ) -> None:
        env = choose("environment", env, ENVIRONMENTS)
        budget, max_dim = checked_budget(budget), max(dims)
        self.actions = make_actions(env, options | {"actions": actions})
        self.engine = Engine(runs, max_dim, budget, self.actions.capacity(max_dim, budget))
        self.actions.attach(self.engine)
        self.features: FeatureSet = make_features(features, env, self.engine, self.actions)
        if self.features.needs_one_dim and len(dims) > 1:
            raise InputError(f"{env} works in one dimension at a time, not in {list(dims)}")
        self.observations: Observations = np.zeros((runs, len(self.features.names)), np.float32)
        self.first_errors = np.zeros(runs)  # the best error before the first action

    def begin(
        self,
        rows: Ints,
        problems: Sequence[Problem],
        seeds: Sequence[int],
        budgets: Sequence[int] | None = None,
    ) -> None:
        """Start a run in each of `rows`. One that ends on its starting points observes zeros."""
        engine = self.engine
        budgets = budgets or [engine.budget] * len(rows)
        for row, problem, seed, budget in zip(rows, problems, seeds, budgets, strict=True):
            engine.load(row, problem, seed, budget)
            if self.features.needs_optimum and np.isnan(engine.ledger.accounts["optimum"][row]):
                raise InputError(f"these features need the optimum, which {problem} does not give")
        self.actions.start(rows)
        self.observations[rows] = 0.0
        going = rows[~engine.finished[rows]]
        self.features.reset(going)
        self.observations[going] = self.features.observe(going)
        self.first_errors[rows] = engine.errors[rows]

    def step(self, rows: Ints, actions: Any) -> None:
        """Apply `actions[k]` to `rows[k]`, which must be unfinished."""
        self.actions.apply(rows, actions)
        self.observations[rows] = self.features.observe(rows)
