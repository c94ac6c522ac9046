"""Differential evolution (Storn and Price, 1997), with a choice of mutation and crossover.

Each run's `settings` begin as the parameters. An agent steers it by writing them between
generations.
"""

from dataclasses import dataclass

import numpy as np

from metaopt.inputs.errors import InputError
from metaopt.inputs.settings import setting
from metaopt.kernels.arrays import Floats, Ints, Record, Records, record_type
from metaopt.kernels.compile import inline, kernel
from metaopt.kernels.streams import below
from metaopt.optimizers import parameters
from metaopt.optimizers.base import Board, OptimizerParams
from metaopt.optimizers.operators import (
    add_difference,
    best_count,
    cross_binomial,
    cross_exponential,
    draw_other,
    repair_midpoint,
)
from metaopt.optimizers.population import Population, PopulationOptimizer, sort_members

MUTATIONS = (
    "rand/1", "rand/2", "best/1", "best/2", "current-to-rand/1", "current-to-best/1",
    "current-to-pbest/1", "rand-to-best/2",
)  # fmt: skip
RAND_1, RAND_2, BEST_1, BEST_2, TO_RAND_1, TO_BEST_1, TO_PBEST_1, RAND_TO_BEST_2 = range(8)
CROSSOVERS = ("bin", "exp")
BINOMIAL, EXPONENTIAL = range(2)

_PBEST_SHARE = 0.1
_SETTINGS = record_type(mutation=np.int64, crossover=np.int64, f=np.float64, cr=np.float64)


@dataclass(frozen=True)
class DEParams(OptimizerParams):
    f: float = setting(0.5, "the factor on each difference of members (F)", high=2)
    cr: float = setting(0.9, "the crossover rate (CR)", high=1)
    population: int = parameters.population(50)
    mutation: str = setting("rand/1", "how a mutant is made", choices=MUTATIONS)
    crossover: str = setting("bin", "binomial or exponential", choices=CROSSOVERS)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.mutation.endswith("/2") and self.population < 6:  # a parent and five donors
            raise InputError(
                f"population must be at least 6 for {self.mutation}, not {self.population}"
            )


@inline
def _mutate(
    stream: Record,
    chosen: Record,
    trial: Floats,
    x: Floats,
    order: Ints,
    size: int,
    i: int,
    dim: int,
) -> None:
    mutation, f = chosen.mutation, chosen.f
    r1 = draw_other(stream, size, i)
    r2 = draw_other(stream, size, i, r1)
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
        rank = below(stream, best_count(_PBEST_SHARE, size)) if mutation == TO_PBEST_1 else 0
        add_difference(trial, trial, f, x[order[rank]], x[base], dim)


@kernel
def _ask(board: Board, population: Population, settings: Records, rows: Ints) -> None:
    for run in rows:
        stream, chosen, dim = board.streams[run], settings[run], board.status[run].dim
        members, size = population.members[run], population.census[run].size
        if chosen.mutation not in (RAND_1, RAND_2, TO_RAND_1):
            sort_members(population, run)
        for i in range(size):
            trial = board.points[run, i]
            _mutate(stream, chosen, trial, members, population.order[run], size, i, dim)
            if chosen.crossover == BINOMIAL:
                cross_binomial(stream, trial, members[i], chosen.cr, dim)
            else:
                cross_exponential(stream, trial, members[i], chosen.cr, dim)
            repair_midpoint(trial, members[i], dim)
        board.asked[run] = size


class DE(PopulationOptimizer):
    Params = DEParams

    def __init__(self, board: Board, max_dim: int, budget: int, params: DEParams) -> None:
        super().__init__(board, max_dim, budget, params)
        operators = MUTATIONS.index(params.mutation), CROSSOVERS.index(params.crossover)
        self.settings = np.zeros(len(board.status), _SETTINGS)
        self.settings[:] = *operators, params.f, params.cr

    def ask(self, rows: Ints) -> None:
        self._run(_ask, rows, self.population, self.settings)
