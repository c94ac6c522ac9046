"""CMA-ES as an optimizer, with plain, IPOP and BIPOP restarts.

IPOP: Auger and Hansen, CEC 2005. BIPOP: Hansen, GECCO 2009.
"""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from metaopt.inputs.limits import MAX_POPULATION
from metaopt.inputs.settings import setting
from metaopt.kernels.arrays import Floats, Ints
from metaopt.kernels.chain import Calls, in_kernels
from metaopt.kernels.compile import helper, inline, kernel
from metaopt.kernels.ranking import sort_indices
from metaopt.kernels.streams import uniform
from metaopt.optimizers.base import Board, Optimizer, OptimizerParams, ask_uniform, has_no_lead
from metaopt.optimizers.cma.distribution import place_mean, sample, update
from metaopt.optimizers.cma.integers import keep_integers_moving
from metaopt.optimizers.cma.noisy import (
    GO_ON,
    GROW,
    START_AGAIN,
    WIDENING,
    NoiseState,
    follow_noise,
    forget_noise,
    new_noise_state,
)
from metaopt.optimizers.cma.state import (
    FIRST_SIGMA,
    CMAState,
    begin_search,
    default_size,
    distribution_has_stalled,
    new_state,
    set_size,
    values_have_stalled,
)
from metaopt.optimizers.constraint_handling import AugmentedLagrangian

_SMALLEST_RETREAT = 1e-12  # of the step size


@dataclass(frozen=True)
class CMAESParams(OptimizerParams):
    sigma: float = setting(FIRST_SIGMA / 2, "the first step, as a share of the box", 1e-6, 1)
    population: int | None = setting(
        None, "points in a generation (λ); auto is 4 + ⌊3·ln D⌋", 4, MAX_POPULATION
    )


@dataclass(frozen=True)
class RestartCMAESParams(CMAESParams):
    growth: float = setting(2.0, "the factor by which a restart enlarges the population", 1, 10)


class Restarts(NamedTuple):
    """The parameters, as kernels take them."""

    sigma: float  # in the unit box
    population: int  # 0 for the default of the run's dimension
    growth: float
    most_growths: int
    bipop: bool


@inline
def _grown_size(rule: Restarts, dim: int, growths: int) -> int:
    size = float(rule.population or default_size(dim))
    for _ in range(min(growths, rule.most_growths)):  # a power may round otherwise in `capacity`
        size *= rule.growth
    return int(size)


@inline
def _largest_size(rule: Restarts, dim: int, budget: int) -> int:
    """A search of fewer than eight generations would be of no use."""
    return max(
        _grown_size(rule, dim, 0), min(_grown_size(rule, dim, rule.most_growths), budget // 8)
    )


@helper
def _restart(
    board: Board, state: CMAState, rule: Restarts, run: int, size: int, sigma: float, at_best: bool
) -> None:
    status = board.status[run]
    place_mean(board, state, run, at_best)
    size = min(size, _largest_size(rule, status.dim, status.budget))
    begin_search(state, run, size, sigma, status.dim, status.used)


@helper
def _next_bipop_search(
    board: Board, state: CMAState, rule: Restarts, run: int
) -> tuple[int, float]:
    """The size and step of the next search: a small one while those have used less."""
    search, stream = state.searches[run], board.streams[run]
    if search.is_large:
        search.spent_on_large += search.spent
    else:
        search.spent_on_small += search.spent
    search.is_large = search.spent_on_small >= search.spent_on_large
    dim = board.status[run].dim
    if search.is_large:
        search.large_searches = min(search.large_searches + 1, rule.most_growths)
        return _grown_size(rule, dim, search.large_searches), rule.sigma
    growth = rule.growth ** (search.large_searches * uniform(stream) ** 2)
    return int(_grown_size(rule, dim, 0) * growth), rule.sigma * 0.01 ** uniform(stream)


@inline
def _retreats(board: Board, state: CMAState, values: Floats, run: int) -> bool:
    """Go back to the best point with half the step, if a whole generation fell outside its region.

    Outside, values are not finite or are one penalty, the highest value of all.
    """
    search, best = state.searches[run], board.status[run].best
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


@inline
def explores(board: Board, state: CMAState, run: int) -> bool:
    """Ask for uniform points in place of a generation, if nothing shows which way to go."""
    search = state.searches[run]
    search.explores = has_no_lead(board.status[run])
    if search.explores:
        ask_uniform(board, run, search.size)
    return search.explores


@kernel
def _ask(board: Board, state: CMAState, rows: Ints) -> None:
    for run in rows:
        if not explores(board, state, run):
            sample(board, state, run)


@kernel
def _rank(board: Board, state: CMAState, rule: Restarts, values: Floats, rows: Ints) -> None:
    for run in rows:
        search = state.searches[run]
        search.learns = False
        if search.explores:
            _restart(board, state, rule, run, search.size, rule.sigma, True)
        elif not search.waits:
            sort_indices(values[run], search.size, state.order[run])
            search.learns = not _retreats(board, state, values[run], run)


@kernel
def _learn(board: Board, state: CMAState, rows: Ints) -> None:
    for run in rows:
        if state.searches[run].learns:
            update(state, run, board.status[run].dim)


@kernel
def _meet_noise(
    board: Board, state: CMAState, rule: Restarts, noise: NoiseState, rows: Ints
) -> None:
    for run in rows:
        search, status = state.searches[run], board.status[run]
        if not (status.is_noisy and search.learns and search.generation > 0):
            continue
        outcome = follow_noise(state, noise, run, status.dim)
        search.restarts += outcome != GO_ON
        size = min(int(search.size * rule.growth), _largest_size(rule, status.dim, status.budget))
        if outcome == GROW:
            set_size(state, run, size, status.dim)
            search.sigma *= WIDENING
            search.last_advance = search.generation
        elif outcome == START_AGAIN:
            _restart(board, state, rule, run, size, rule.sigma, False)


@kernel
def _restart_if_over(
    board: Board, state: CMAState, rule: Restarts, values: Floats, rows: Ints
) -> None:
    for run in rows:
        search, status, cells = state.searches[run], board.status[run], board.cells[run]
        if not search.learns:
            continue
        search.spent += search.size
        if status.has_integers:
            keep_integers_moving(state, run, cells, status.dim)
        over_allowance = (
            search.spent_on_large > 0
            and not search.is_large
            and search.spent >= search.spent_on_large / 2
        )
        patience = 30 if status.has_integers else 1
        if (
            values_have_stalled(search, values[run], state.order[run], patience, status.dim)
            or distribution_has_stalled(state, run, cells, status.dim)
            or over_allowance
        ):
            search.restarts += 1
            size, sigma = _grown_size(rule, status.dim, search.restarts), rule.sigma
            if rule.bipop:
                size, sigma = _next_bipop_search(board, state, rule, run)
            search.polished = status.best
            _restart(board, state, rule, run, size, sigma, False)


@kernel
def _start_at_best(board: Board, state: CMAState, rule: Restarts, rows: Ints) -> None:
    for run in rows:
        size = _grown_size(rule, board.status[run].dim, 0)
        _restart(board, state, rule, run, size, rule.sigma, True)


class CMAES(Optimizer):
    """A finished search restarts at a random point with the same population size."""

    Params: ClassVar[type[CMAESParams]] = CMAESParams
    bipop, most_growths, handles_noise = False, 9, True

    @classmethod
    def _restarts(cls, params: CMAESParams) -> Restarts:
        growth = params.growth if isinstance(params, RestartCMAESParams) else 1.0
        return Restarts(
            2 * params.sigma, params.population or 0, growth, cls.most_growths, cls.bipop
        )

    @classmethod
    def capacity(cls, dim: int, budget: int, params: CMAESParams) -> int:
        return _largest_size(cls._restarts(params), dim, budget)

    @classmethod
    def factor_rows(cls, dim: int) -> int | None:
        """None for a full C. A variant that keeps less says how many vectors it needs besides."""
        return None

    def __init__(self, board: Board, max_dim: int, budget: int, params: CMAESParams) -> None:
        super().__init__(board, max_dim, budget, params)
        runs, capacity = len(board.status), self.capacity(max_dim, budget, params)
        self.rule = self._restarts(params)
        self.state = new_state(runs, capacity, max_dim, self.factor_rows(max_dim))
        self.noise = new_noise_state(runs * self.handles_noise, max_dim)
        self.estimates = self.noise.estimates if self.handles_noise else None

    def return_into(self, estimates: Floats) -> None:
        """Write its estimates where others do, too."""
        self.noise, self.estimates = self.noise._replace(estimates=estimates), estimates

    def _constraint_handler(self) -> Optimizer:
        return AugmentedLagrangian(self, self.state.searches)

    def tell_first(self, rows: Ints) -> None:
        """Start at the best point evaluated so far."""
        self._forget(rows)
        _start_at_best(self.board, self.state, self.rule, rows)

    @in_kernels
    def ask(self) -> Calls:
        yield from self._sampling()

    @in_kernels
    def tell(self) -> Calls:
        yield from self._telling(self.board.values)

    def _sampling(self) -> Calls:
        yield _ask, self.board, self.state

    def _learning(self) -> Calls:
        yield _learn, self.board, self.state

    def _telling(self, values: Floats) -> Calls:
        yield _rank, self.board, self.state, self.rule, values
        yield from self._learning()
        yield _restart_if_over, self.board, self.state, self.rule, values
        if self.handles_noise:
            yield _meet_noise, self.board, self.state, self.rule, self.noise

    def _forget(self, rows: Ints) -> None:
        searches = self.state.searches
        searches[rows] = 0
        searches["highest"][rows], searches["polished"][rows] = -math.inf, math.inf
        if self.handles_noise:
            forget_noise(self.noise, rows)


class IPOPCMAES(CMAES):
    """Each restart enlarges the population."""

    Params = RestartCMAESParams


class BIPOPCMAES(CMAES):
    """Searches with growing populations share the budget with small, local ones."""

    Params = RestartCMAESParams
    bipop = True
