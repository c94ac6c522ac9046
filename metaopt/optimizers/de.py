"""Differential evolution (Storn and Price, 1997), with a choice of mutation and crossover.

Each run's `settings` begin as the parameters. An agent steers it by writing them between
generations, and may give them a member axis. It can also take three parts of L-SHADE: a shrinking
population, an archive, and an F and a CR for each trial.
"""

from dataclasses import dataclass

import numpy as np

from metaopt.inputs.errors import InputError
from metaopt.inputs.settings import setting
from metaopt.kernels.arrays import LANES, Ints, Record, Records, record_type
from metaopt.kernels.chain import Calls, in_kernels
from metaopt.kernels.compile import inline, kernel
from metaopt.kernels.lanes import load, store, where
from metaopt.kernels.streams import below, cauchy, normal
from metaopt.optimizers import parameters
from metaopt.optimizers.base import Board, OptimizerParams
from metaopt.optimizers.operators import (
    best_count,
    binomial_mask,
    clipped,
    draw_other,
    draw_with_archive,
    midpoint_if_outside,
    segment_length,
    segment_mask,
)
from metaopt.optimizers.population import (
    EVICT_ANY,
    Population,
    PopulationOptimizer,
    sort_and_reduce,
    sort_members,
)

MUTATIONS = (
    "rand/1", "rand/2", "best/1", "best/2", "current-to-rand/1", "current-to-best/1",
    "current-to-pbest/1", "rand-to-best/2",
)  # fmt: skip
RAND_1, RAND_2, BEST_1, BEST_2, TO_RAND_1, TO_BEST_1, TO_PBEST_1, RAND_TO_BEST_2 = range(8)
CROSSOVERS = ("bin", "exp")
BINOMIAL, EXPONENTIAL = range(2)

_PBEST_SHARE = 0.1
_SETTINGS = record_type(mutation=int, crossover=int, f=float, cr=float, pbest=float, clips=bool)


@dataclass(frozen=True)
class DEParams(OptimizerParams):
    f: float = setting(0.5, "the factor on each difference of members (F)", high=2)
    cr: float = setting(0.9, "the crossover rate (CR)", high=1)
    population: int = parameters.population(50)
    mutation: str = setting("rand/1", "how a mutant is made", choices=MUTATIONS)
    crossover: str = setting("bin", "binomial or exponential", choices=CROSSOVERS)
    final_population: int | None = parameters.final_population(
        None, help="members at the end, after shrinking linearly; auto keeps them all"
    )
    archive: float = parameters.archive(0.0)
    dither: float = setting(0.0, "how far each trial's F and CR scatter around f and cr", high=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.final_population or 0) > self.population:
            raise InputError(
                f"final_population must be at most population, {self.population}, "
                f"not {self.final_population}"
            )
        name = "final_population" if self.final_population else "population"
        if self.mutation.endswith("/2") and (size := getattr(self, name)) < 6:  # and five donors
            raise InputError(f"{name} must be at least 6 for {self.mutation}, not {size}")


@inline
def _dithered(stream: Record, chosen: Record, dither: float) -> tuple[float, float]:
    """As in JADE, F is Cauchy and CR is normal. F passes 1 only as far as its centre does."""
    f = 0.0
    while f <= 0.0:
        f = chosen.f + dither * cauchy(stream)
    return min(f, max(chosen.f, 1.0)), min(max(chosen.cr + dither * normal(stream), 0.0), 1.0)


@inline
def _draw_donors(
    stream: Record, population: Population, run: int, i: int, chosen: Record
) -> tuple[int, ...]:
    """A base, one or two pairs whose differences are added, and a member to move towards, or −1."""
    mutation, size, order = chosen.mutation, population.census[run].size, population.order[run]
    r1 = draw_other(stream, size, i)
    r2 = draw_with_archive(stream, population, run, i, r1)
    r3 = draw_other(stream, size, i, r1, r2)
    base, r4, r5, goal = r3, -1, -1, -1
    if mutation not in (RAND_1, RAND_2, RAND_TO_BEST_2):
        base = order[0] if mutation in (BEST_1, BEST_2) else i
    if mutation in (RAND_2, BEST_2, RAND_TO_BEST_2):
        r4 = draw_other(stream, size, i, r1, r2, r3)
        r5 = draw_other(stream, size, i, r1, r2, r3, r4)
    if mutation == TO_RAND_1:
        goal = r3
    elif mutation in (TO_BEST_1, TO_PBEST_1, RAND_TO_BEST_2):
        goal = order[below(stream, best_count(chosen.pbest, size)) if mutation == TO_PBEST_1 else 0]
    return base, r1, r2, r4, r5, goal


@inline
def _ask_trial(
    board: Board, population: Population, run: int, i: int, chosen: Record, f: float, cr: float
) -> None:
    """Mutation, crossover and repair in one pass, which is quicker than three."""
    stream, dim, x = board.streams[run], board.status[run].dim, population.members[run]
    base, r1, r2, r4, r5, goal = _draw_donors(stream, population, run, i, chosen)
    is_binomial, clips, first = chosen.crossover == BINOMIAL, chosen.clips, below(stream, dim)
    length = 0 if is_binomial else segment_length(stream, cr, dim)
    for start in range(0, dim, LANES):
        origin, parent = load(x[base], start), load(x[i], start)
        mutant = origin + f * (load(x[r1], start) - load(x[r2], start))
        if r4 >= 0:
            mutant += f * (load(x[r4], start) - load(x[r5], start))
        if goal >= 0:
            mutant += f * (load(x[goal], start) - origin)
        if is_binomial:
            trial = where(binomial_mask(stream, cr, first - start), mutant, parent)
        else:
            trial = where(segment_mask(first - start, length, dim), mutant, parent)
        trial = clipped(trial) if clips else midpoint_if_outside(trial, parent)
        store(board.points[run, i], start, trial)


@kernel
def _ask(
    board: Board, population: Population, settings: Records, dither: float, rows: Ints
) -> None:
    for run in rows:
        stream, census = board.streams[run], population.census[run]
        by_member = settings.shape[1] > 1
        # Shrinking waits until here, so that an environment can still read the last trials.
        if census.final_size < census.size:
            sort_and_reduce(board, population, run, EVICT_ANY)
        elif by_member or settings[run, 0].mutation not in (RAND_1, RAND_2, TO_RAND_1):
            sort_members(population, run)
        for i in range(census.size):
            chosen = settings[run, i * by_member]
            f, cr = _dithered(stream, chosen, dither) if dither else (chosen.f, chosen.cr)
            population.controls[run, i, 0], population.controls[run, i, 1] = f, cr
            _ask_trial(board, population, run, i, chosen, f, cr)
        board.asked[run] = census.size


class DE(PopulationOptimizer):
    Params = DEParams

    def __init__(self, board: Board, max_dim: int, budget: int, params: DEParams) -> None:
        self.archive_rate = params.archive
        super().__init__(board, max_dim, budget, params)
        self.population.census["final_size"] = params.final_population or params.population
        operators = MUTATIONS.index(params.mutation), CROSSOVERS.index(params.crossover)
        self.settings = np.zeros(len(board.status), _SETTINGS)
        self.settings[:] = *operators, params.f, params.cr, _PBEST_SHARE, False

    @in_kernels
    def ask(self) -> Calls:
        settings = self.settings.reshape(len(self.settings), -1)
        yield _ask, self.board, self.population, settings, self.params.dither
