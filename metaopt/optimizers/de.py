"""Differential evolution (Storn and Price, 1997), with a choice of mutation and crossover.

Each run's `settings` begin as the parameters. An agent steers it by writing them between
generations, and may give them a member axis. It can also take three parts of L-SHADE: a shrinking
population, an archive, and an F and a CR for each trial.
"""

from dataclasses import dataclass

import numpy as np

from metaopt.inputs.errors import InputError
from metaopt.inputs.settings import setting
from metaopt.kernels.arrays import Ints, Record, Records, record_type
from metaopt.kernels.chain import Calls, in_kernels
from metaopt.kernels.compile import inline, kernel
from metaopt.kernels.streams import below, cauchy, normal
from metaopt.optimizers import parameters
from metaopt.optimizers.base import Board, OptimizerParams
from metaopt.optimizers.operators import (
    add_difference,
    best_count,
    cross_binomial,
    cross_exponential,
    draw_other,
    draw_with_archive,
    repair_clip,
    repair_midpoint,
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
def _mutate(
    board: Board, population: Population, run: int, i: int, chosen: Record, f: float
) -> None:
    mutation = chosen.mutation
    stream, dim, size = board.streams[run], board.status[run].dim, population.census[run].size
    trial, x, order = board.points[run, i], population.members[run], population.order[run]
    r1 = draw_other(stream, size, i)
    r2 = draw_with_archive(stream, population, run, i, r1)
    r3 = draw_other(stream, size, i, r1, r2)
    if mutation in (RAND_1, RAND_2, RAND_TO_BEST_2):
        base = r3
    else:
        base = order[0] if mutation in (BEST_1, BEST_2) else i
    add_difference(trial, x[base], f, x[r1], x[r2], dim)

    if mutation in (RAND_2, BEST_2, RAND_TO_BEST_2):
        r4 = draw_other(stream, size, i, r1, r2, r3)
        r5 = draw_other(stream, size, i, r1, r2, r3, r4)
        add_difference(trial, trial, f, x[r4], x[r5], dim)

    if mutation == TO_RAND_1:
        add_difference(trial, trial, f, x[r3], x[base], dim)
    elif mutation in (TO_BEST_1, TO_PBEST_1, RAND_TO_BEST_2):
        rank = below(stream, best_count(chosen.pbest, size)) if mutation == TO_PBEST_1 else 0
        add_difference(trial, trial, f, x[order[rank]], x[base], dim)


@kernel
def _ask(
    board: Board, population: Population, settings: Records, dither: float, rows: Ints
) -> None:
    for run in rows:
        stream, dim, by_member = board.streams[run], board.status[run].dim, settings.shape[1] > 1
        members, census = population.members[run], population.census[run]
        # Shrinking waits until here, so that an environment can still read the last trials.
        if census.final_size < census.size:
            sort_and_reduce(board, population, run, EVICT_ANY)
        elif by_member or settings[run, 0].mutation not in (RAND_1, RAND_2, TO_RAND_1):
            sort_members(population, run)
        for i in range(census.size):
            chosen = settings[run, i * by_member]
            f, cr = _dithered(stream, chosen, dither) if dither else (chosen.f, chosen.cr)
            population.controls[run, i, 0], population.controls[run, i, 1] = f, cr
            _mutate(board, population, run, i, chosen, f)
            trial = board.points[run, i]
            if chosen.crossover == BINOMIAL:
                cross_binomial(stream, trial, members[i], cr, dim)
            else:
                cross_exponential(stream, trial, members[i], cr, dim)
            if chosen.clips:
                repair_clip(trial, dim)
            else:
                repair_midpoint(trial, members[i], dim)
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
