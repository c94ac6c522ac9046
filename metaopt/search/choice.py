"""Which method a search runs. The default is `learned`, where that has trained on the kind of problem.

Elsewhere it is the baseline that did best on validation instances (docs/results/wider-problems.md).
"""

from typing import Any

from metaopt.inputs.errors import fold
from metaopt.inputs.limits import require_memory
from metaopt.optimizers.cma.state import default_size
from metaopt.search.search import Search
from metaopt.solvers.lookup import find_method
from metaopt.solvers.method import Method
from metaopt.solvers.shipped import LEARNED

AUTO = "auto"
LARGEST_FULL = 100  # the dimension up to which methods that cost O(D²) a point are chosen
_LARGEST_SQP = 300
_AMPLE = 700  # evaluations per dimension, from which on differential evolution pays
_BYTES_PER_VALUE_KEPT = 16  # in a search's history, and in the result's copy of it


class Choice:
    """The method that was named, or with `AUTO` those that suit the search."""

    def __init__(self, search: Search, given: Any) -> None:
        self._search = search
        self.is_automatic = isinstance(given, str) and fold(given) == AUTO
        # Each method, with the share of the budget at which its turn ends.
        plan = self._automatic() if self.is_automatic else [(given, 1.0)]
        self.plan = [(find_method(method), end) for method, end in plan]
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

    def for_noise(self, is_near: bool) -> Method:
        """It starts with a small step if the best point `is_near` the optimum already."""
        return find_method(self._evolution_strategy(*["sigma=0.01"] * is_near))

    def _automatic(self) -> list[tuple[str, float]]:
        search, dim = self._search, self._search.free_dim
        is_ample = search.budget >= _AMPLE * dim and dim <= LARGEST_FULL
        if search.traits.constraints and dim <= _LARGEST_SQP:
            reals = search.free & ~search.integrality
            if 2 * reals.sum() >= dim:  # SQP alone fails where a function is not smooth
                return (
                    [("slsqp", 0.3), ("l-shade", 0.85), ("slsqp", 1.0)]
                    if is_ample
                    else [("slsqp", 1.0)]
                )
            if is_ample and reals.any():
                return [("l-shade", 0.8), ("slsqp", 1.0)]
        if search.traits.constraints or search.traits.has_integers or dim > LARGEST_FULL:
            return [("l-shade" if is_ample else self._evolution_strategy(), 1.0)]
        return [(LEARNED, 1.0)]

    def _evolution_strategy(self, *parameters: str) -> str:
        dim, size = self._search.free_dim, self._search.batch_size or 0
        if size > default_size(dim):
            parameters += (f"population={size}",)
        name = "sep-cma-es" if dim > LARGEST_FULL else "ipop-cma-es"
        return f"{name}:{','.join(parameters)}"
