"""CMA-ES as an optimizer, with plain, IPOP and BIPOP restarts.

IPOP: Auger and Hansen, CEC 2005. BIPOP: Hansen, GECCO 2009.
"""

import math
from typing import NamedTuple

from metaopt.kernels.arrays import Ints
from metaopt.kernels.compile import helper, inline, kernel
from metaopt.kernels.ranking import sort_indices
from metaopt.kernels.streams import uniform
from metaopt.optimizers.base import Board, Optimizer, ask_uniform, has_no_lead
from metaopt.optimizers.cma.sampling import place_mean, sample
from metaopt.optimizers.cma.state import (
    FIRST_SIGMA,
    State,
    begin_search,
    default_size,
    new_state,
)
from metaopt.optimizers.cma.stopping import distribution_has_stalled, values_have_stalled
from metaopt.optimizers.cma.update import update

_SMALLEST_RETREAT = 1e-12  # of the step size


class Restarts(NamedTuple):
    doublings: int  # how often the population may double
    bipop: bool = False


@inline
def _largest_size(dim: int, budget: int, doublings: int) -> int:
    """A search of fewer than eight generations would be of no use."""
    return max(default_size(dim), min(default_size(dim) << doublings, budget // 8))


@helper
def _restart(
    board: Board, state: State, rule: Restarts, run: int, size: int, sigma: float, at_best: bool
) -> None:
    status = board.status[run]
    place_mean(board, state, run, at_best)
    size = min(size, _largest_size(status.dim, status.budget, rule.doublings))
    begin_search(state, run, size, sigma, status.dim, status.used)


@helper
def _next_bipop_search(board: Board, state: State, rule: Restarts, run: int) -> tuple[int, float]:
    """The size and step of the next search: a small one while those have used less."""
    search, stream = state.searches[run], board.streams[run]
    if search.is_large:
        search.spent_on_large += search.spent
    else:
        search.spent_on_small += search.spent
    search.is_large = search.spent_on_small >= search.spent_on_large
    size = default_size(board.status[run].dim)
    if search.is_large:
        search.large_searches = min(search.large_searches + 1, rule.doublings)
        return size << search.large_searches, FIRST_SIGMA
    growth = 2.0 ** (search.large_searches * uniform(stream) ** 2)
    return int(size * growth), FIRST_SIGMA * 0.01 ** uniform(stream)


@inline
def _retreats(board: Board, state: State, run: int) -> bool:
    """Go back to the best point with half the step, if a whole generation fell outside its region.

    Outside, values are not finite or are one penalty, the highest value of all.
    """
    search, values, best = state.searches[run], board.values[run], board.status[run].best
    for k in range(search.size):
        if search.highest < values[k] < math.inf:
            search.highest = values[k]
    lowest = values[state.order[run, 0]]
    is_outside = lowest >= search.highest and lowest > best
    if not (is_outside and best < search.polished and search.sigma > _SMALLEST_RETREAT):
        return False
    place_mean(board, state, run, True)
    search.sigma *= 0.5
    search.generation += 1
    return True


@kernel
def _ask(board: Board, state: State, rows: Ints) -> None:
    for run in rows:
        search = state.searches[run]
        search.explores = has_no_lead(board.status[run])
        if search.explores:
            ask_uniform(board, run, search.size)
        else:
            sample(board, state, run)


@kernel
def _tell(board: Board, state: State, rule: Restarts, rows: Ints) -> None:
    for run in rows:
        search, dim = state.searches[run], board.status[run].dim
        values, order = board.values[run], state.order[run]
        if search.explores:
            _restart(board, state, rule, run, search.size, FIRST_SIGMA, True)
            continue
        sort_indices(values, search.size, order)
        if _retreats(board, state, run):
            continue
        update(state, run, dim)
        search.spent += search.size
        over_allowance = (
            search.spent_on_large > 0
            and not search.is_large
            and search.spent >= search.spent_on_large / 2
        )
        if (
            values_have_stalled(search, values, order, dim)
            or distribution_has_stalled(state, run, dim)
            or over_allowance
        ):
            size, sigma = 2 * search.size, FIRST_SIGMA
            if rule.bipop:
                size, sigma = _next_bipop_search(board, state, rule, run)
            search.restarts += 1
            search.polished = board.status[run].best
            _restart(board, state, rule, run, size, sigma, False)


@kernel
def _start_at_best(board: Board, state: State, rule: Restarts, rows: Ints) -> None:
    for run in rows:
        _restart(board, state, rule, run, default_size(board.status[run].dim), FIRST_SIGMA, True)


class CMAES(Optimizer):
    """A finished search restarts at a random point with the same population size."""

    rule = Restarts(doublings=0)

    @classmethod
    def capacity(cls, dim: int, budget: int) -> int:
        return _largest_size(dim, budget, cls.rule.doublings)

    def __init__(self, board: Board, max_dim: int, budget: int) -> None:
        super().__init__(board, max_dim, budget)
        self.state = new_state(len(board.status), self.capacity(max_dim, budget), max_dim)

    def tell_first(self, rows: Ints) -> None:
        """Start at the best point evaluated so far."""
        self._forget(rows)
        _start_at_best(self.board, self.state, self.rule, rows)

    def share_samples_with(self, other: "CMAES") -> None:
        """Save memory, where a run never has a generation of both waiting for its values."""
        theirs = other.state
        self.state = self.state._replace(normals=theirs.normals, steps=theirs.steps)

    def ask(self, rows: Ints) -> None:
        self._run(_ask, rows, self.state)

    def tell(self, rows: Ints) -> None:
        self._run(_tell, rows, self.state, self.rule)

    def _forget(self, rows: Ints) -> None:
        searches = self.state.searches
        searches[rows] = 0
        searches["highest"][rows], searches["polished"][rows] = -math.inf, math.inf


class IPOPCMAES(CMAES):
    """Each restart doubles the population."""

    rule = Restarts(doublings=9)


class BIPOPCMAES(CMAES):
    """Searches with doubling populations share the budget with small, local ones."""

    rule = Restarts(doublings=9, bipop=True)
