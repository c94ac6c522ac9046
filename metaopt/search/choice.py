"""Which method a search runs. The default is `learned`, on the kinds of problem it trained on.

Elsewhere it is the baseline that did best on validation instances (docs/results/wider-problems.md).
"""

from typing import Any

import numpy as np

from metaopt.inputs.errors import fold
from metaopt.inputs.limits import require_memory
from metaopt.optimizers.cma.state import default_size
from metaopt.search.search import Search
from metaopt.solvers.lookup import find_method, with_policy
from metaopt.solvers.method import Method
from metaopt.solvers.shipped import FIRST_POLICY, LEARNED

AUTO = "auto"
LARGEST_FULL = 100  # the dimension up to which methods that cost O(D²) a point are chosen
_LARGEST_SQP, _LARGEST_BFGS = 300, 2_000
_AMPLE = 500  # evaluations per dimension, from which differential evolution pays
_BYTES_PER_VALUE_KEPT = 16  # in a search's history, and in the result's copy of it


class Choice:
    """The method that was named, or with `AUTO` those that suit the search."""

    def __init__(self, search: Search, given: Any) -> None:
        self._search, self.policy = search, ""
        self.is_automatic = isinstance(given, str) and fold(given) == AUTO
        # Each method, with the share of the budget at which its turn ends.
        plan = self._automatic() if self.is_automatic else [(given, 1.0)]
        self.plan = [(find_method(method), end) for method, end in plan]
        self.first = self.plan[0][0]
        # In high dimensions, a uniform point is nearly always further from the optimum.
        self.starts_in_the_middle = self.is_automatic and search.free_dim > LARGEST_FULL

    def keep_policy(self, policy: str) -> None:
        """From now on, `learned` is the policy that a saved search began with."""
        self.policy = policy
        self.plan = [(with_policy(method, policy), end) for method, end in self.plan]
        self.first = self.plan[0][0]

    def check(self, spends_all: bool = False, tries: bool = True) -> None:
        """A search that may be stopped need not have room for the history of its whole budget.

        If it `tries`, a user's optimizer is made once and asked for points.
        """
        search, dim = self._search, self._search.free_dim
        for method, _ in self.plan if dim else ():
            method.check_traits(search.traits)
            state = {f"{method.name} in {dim:,}-D": method.run_bytes(dim, search.budget)}
            history = search.budget * _BYTES_PER_VALUE_KEPT * spends_all
            require_memory(state | {f"the history of {search.budget:,} evaluations": history})
            if tries:
                method.check([dim], search.budget)

    @property
    def turns_for_noise(self) -> bool:
        """`learned` has met noise, but not beside constraints or in batches, nor in 0.1.0."""
        search = self._search
        is_new = search.traits.constraints or search.batch_size or search.free_dim > LARGEST_FULL
        return self.is_automatic and bool(is_new or self.policy == FIRST_POLICY)

    def for_noise(self, is_near: bool) -> Method:
        """It starts with a small step if the best point `is_near` the optimum already."""
        return find_method(self._evolution_strategy(*["sigma=0.01"] * is_near))

    def _automatic(self) -> list[tuple[str, float]]:
        search, dim, traits = self._search, self._search.free_dim, self._search.traits
        suits_sqp = 2 * np.count_nonzero(search.free & ~search.integrality) >= dim
        if dim <= LARGEST_FULL and suits_sqp and search.slack.any():  # it never met an equality
            # SQP alone fails where a function is not smooth, or has many local optima.
            is_ample = search.budget >= _AMPLE * dim
            return [("slsqp", 0.3), ("l-shade", 0.85)] * is_ample + [("slsqp", 1.0)]
        if dim <= LARGEST_FULL:
            return [(LEARNED, 1.0)]
        if traits.constraints and suits_sqp and dim <= _LARGEST_SQP:
            return [("slsqp", 1.0)]
        is_plain = not (traits.constraints or traits.has_integers or search.batch_size)
        if is_plain and dim <= _LARGEST_BFGS and search.budget >= 20 * dim:
            return [(self._evolution_strategy(), 0.7), ("bfgs", 1.0)]
        return [(self._evolution_strategy(), 1.0)]

    def _evolution_strategy(self, *parameters: str) -> str:
        search, dim = self._search, self._search.free_dim or 1
        name = "sep-cma-es" if dim > LARGEST_FULL else "ipop-cma-es"
        if (size := search.batch_size or 1) > default_size(dim):
            parameters += (f"population={size}",)
        return f"{name}:{','.join(parameters)}"
