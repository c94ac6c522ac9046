"""NL-SHADE-RSP (Stanovov, Akhmedova and Semenkin, CEC 2021), following the authors' code.

That code has a defect: every success records the generation's last F, uncapped, instead of its own.
It is kept, because without it the published result on CEC2021's f3 is missed.
"""

from metaopt.kernels.arrays import Ints, Records, record_type
from metaopt.kernels.compile import helper, kernel
from metaopt.kernels.streams import below, uniform
from metaopt.optimizers.base import Board, progress
from metaopt.optimizers.memory import Memory, forget_slot, lehmer_mean, remember
from metaopt.optimizers.nl_shade import (
    LEAST_DENOMINATOR,
    NLShade,
    Scratch,
    draw_ranked_controls,
    mutate_by_rank,
)
from metaopt.optimizers.population import (
    EVICT_ANY,
    TIE_ARCHIVES,
    Population,
    relative_gain,
    select_by,
)
from metaopt.optimizers.reduction import Reduction, sort_and_reduce
from metaopt.optimizers.variation import cross_binomial, keep_segment, repair_redraw, segment_length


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
        stream, dim, t = board.streams[run], board.status[run].dim, progress(board, run)
        size, odds = population.census[run].size, state[run].archive_odds
        _, last_f = draw_ranked_controls(stream, population, memory, scratch, run)
        binomial = uniform(stream) < 0.5
        for i in range(size):
            trial, parent = board.points[run, i], population.members[run, i]
            scratch.used_archive[run, i] = mutate_by_rank(
                board, population, run, i, memory.trial_f[run, i], 0.2 + 0.2 * t, odds
            )
            if binomial:
                cross_binomial(stream, trial, parent, max(0.0, 2.0 * t - 1.0), dim)
            else:  # exponential, without wrapping past the last coordinate
                first = below(stream, dim)
                length = segment_length(stream, memory.trial_cr[run, i], dim - first)
                keep_segment(trial, parent, first, length, dim)
            repair_redraw(stream, trial, dim)
            memory.trial_f[run, i] = last_f
        board.asked[run] = size


@helper
def _archive_odds(board: Board, population: Population, used_archive: Ints, run: int) -> float:
    """The archive's share of the mean relative gain, after selection."""
    size, accepted = population.census[run].size, 0
    with_archive = without = 0.0
    for i in range(size):
        if board.values[run, i] == population.values[run, i]:
            gain = relative_gain(population, run, i)
            accepted += used_archive[i]
            with_archive += gain * used_archive[i]
            without += gain * (1 - used_archive[i])
    if with_archive == 0.0:
        return 0.5
    with_archive /= accepted
    without /= max(size - accepted, 1)
    return min(max(with_archive / (with_archive + without), 0.1), 0.9)


@kernel
def _tell(
    board: Board,
    population: Population,
    memory: Memory,
    state: Records,
    scratch: Scratch,
    reduction: Reduction,
    rows: Ints,
) -> None:
    for run in rows:
        select_by(board, population, run, TIE_ARCHIVES, EVICT_ANY)
        state[run].archive_odds = _archive_odds(board, population, scratch.used_archive[run], run)
        census, gains = population.census[run], population.gains[run]
        if census.successes > 0:
            f = lehmer_mean(memory.trial_f[run], gains, census.size, 0.5, LEAST_DENOMINATOR)
            cr = lehmer_mean(memory.trial_cr[run], gains, census.size, 0.5, LEAST_DENOMINATOR)
            remember(memory, run, f, cr)
        else:
            forget_slot(memory, run)
        sort_and_reduce(board, population, run, reduction, EVICT_ANY)


class NLShadeRSP(NLShade):
    archive_rate = 2.1
    first_means = 0.2, 0.2
    state_type = record_type(archive_odds=float)
    first_state = (0.5,)

    @classmethod
    def capacity(cls, dim: int, budget: int) -> int:
        return 30 * dim

    def ask(self, rows: Ints) -> None:
        self._run(_ask, rows, self.population, self.memory, self.state, self.scratch)

    def tell(self, rows: Ints) -> None:
        own = self.state, self.scratch
        self._run(_tell, rows, self.population, self.memory, *own, self.reduction)
