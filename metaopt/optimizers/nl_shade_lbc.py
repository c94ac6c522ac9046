"""NL-SHADE-LBC (Stanovov, Akhmedova and Semenkin, CEC 2022), following the authors' code."""

import math
from dataclasses import dataclass

from metaopt.kernels.arrays import Floats, Ints, Records
from metaopt.kernels.chain import Calls, in_kernels
from metaopt.kernels.compile import helper, kernel
from metaopt.optimizers import parameters
from metaopt.optimizers.adaptive import (
    AdaptiveParams,
    Memory,
    draw_f,
    forget_slot,
    remember_halfway,
)
from metaopt.optimizers.base import Board, progress
from metaopt.optimizers.nl_shade_rsp import (
    LEAST_DENOMINATOR,
    NLShade,
    Scratch,
    draw_ranked_controls,
    mutate_by_rank,
)
from metaopt.optimizers.operators import cross_binomial, is_inside, repair_midpoint
from metaopt.optimizers.population import (
    EVICT_WORSE,
    TIE_ARCHIVES,
    Population,
    select_by,
    sort_and_reduce,
)

_ARCHIVE_ODDS = 0.5
_ATTEMPTS = 100  # at a trial inside the box


@dataclass(frozen=True)
class NLShadeLBCParams(AdaptiveParams):
    population: int | None = parameters.population(None, "23·D")
    final_population: int = parameters.final_population(4)
    pbest: float = parameters.pbest(0.2, help="the best members' share; ×1.5 at the end", high=0.5)
    archive: float = parameters.archive(1.0)
    memory: int | None = parameters.memory(None, "20·D")
    initial_f: float = parameters.initial_f(0.5)
    initial_cr: float = parameters.initial_cr(0.9)


@kernel
def _ask(
    board: Board,
    population: Population,
    memory: Memory,
    state: Records,
    scratch: Scratch,
    rows: Ints,
) -> None:
    for run in rows:
        stream, dim = board.streams[run], board.status[run].dim
        size, first_share = population.census[run].size, state[run].pbest
        pbest_share = first_share + 0.5 * first_share * progress(board, run)
        last_slot, _ = draw_ranked_controls(stream, population, memory, scratch, run)
        for i in range(size):
            trial, parent = board.points[run, i], population.members[run, i]
            for attempt in range(_ATTEMPTS):
                if attempt > 0:
                    memory.trial_f[run, i] = draw_f(stream, memory.mean_f[run, last_slot])
                f = memory.trial_f[run, i]
                mutate_by_rank(board, population, run, i, f, pbest_share, _ARCHIVE_ODDS)
                cross_binomial(stream, trial, parent, memory.trial_cr[run, i], dim)
                if is_inside(trial, dim):
                    break
            repair_midpoint(trial, parent, dim)
        board.asked[run] = size


@helper
def biased_mean(samples: Floats, gains: Floats, count: int, exponent: float) -> float:
    """The generalised Lehmer mean Σw·s^e / Σw·s^(e − 1.5)."""
    numerator = denominator = total = 0.0
    for i in range(count):
        if gains[i] == 0.0:
            continue
        if samples[i] == 0.0 and exponent < 1.5:
            return 0.0  # the denominator is infinite
        term = gains[i] * samples[i] ** (exponent - 1.5)
        numerator += term * samples[i] * math.sqrt(samples[i])
        denominator += term
        total += gains[i]
    return numerator / denominator if denominator > LEAST_DENOMINATOR * total else 0.5


@kernel
def _tell(board: Board, population: Population, memory: Memory, state: Records, rows: Ints) -> None:
    for run in rows:
        select_by(board, population, run, TIE_ARCHIVES, EVICT_WORSE)
        census, gains, t = population.census[run], population.gains[run], progress(board, run)
        if census.successes > 0:
            f = biased_mean(memory.trial_f[run], gains, census.size, 3.5 - 2.0 * t)
            cr = biased_mean(memory.trial_cr[run], gains, census.size, 1.0 + 0.5 * t)
            remember_halfway(memory, run, f, cr)
        else:
            forget_slot(memory, run)
        sort_and_reduce(board, population, run, EVICT_WORSE)


class NLShadeLBC(NLShade):
    Params = NLShadeLBCParams

    @classmethod
    def population_size(cls, dim: int, budget: int, params: NLShadeLBCParams) -> int:
        return params.population or 23 * dim

    @in_kernels
    def ask(self) -> Calls:
        yield _ask, self.board, *self.arrays, self.scratch

    @in_kernels
    def tell(self) -> Calls:
        yield _tell, self.board, *self.arrays
