"""RLDE-AFL (Guo et al., GECCO 2025, arXiv:2503.18061): each member's operators and parameters."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from metaopt.engine.engine import Engine
from metaopt.envs.parts import PRESENT
from metaopt.envs.published.common import PaperActions, PaperFeatures, Singles, finite, unit_shares
from metaopt.envs.published.distances import distances_to
from metaopt.kernels.arrays import (
    LANES,
    Floats,
    Ints,
    Record,
    Records,
    aligned_zeros,
    padded,
    record_type,
)
from metaopt.kernels.chain import Calls, in_kernels
from metaopt.kernels.compile import helper, kernel
from metaopt.kernels.lanes import lane_numbers, lane_sum, load, splat, store, where
from metaopt.kernels.streams import below, uniform, uniform_lanes
from metaopt.optimizers.base import Board, copy_point, progress
from metaopt.optimizers.operators import (
    add_difference,
    best_count,
    cross_binomial,
    cross_exponential,
    draw_other,
    draw_with_archive,
    repair_redraw,
    scale,
    set_column,
)
from metaopt.optimizers.population import Population, PopulationOptimizer, sort_members

_MUTATIONS = (
    "best/1", "best/2", "rand/1", "rand/2", "current-to-best/1", "rand-to-best/1",
    "current-to-rand/1", "current-to-qbest/1", "proximal-rand/1", "topological/1",
    "current-to-qbest/1+archive", "hierarchical", "current/1+archive", "weighted-rand-to-qbest/1",
)  # fmt: skip
_CROSSOVERS = ("bin", "exp", "pbest")
_NUMBERS = ("f", "q", "f2", "cr")
_SETTINGS = record_type(mutation=int, crossover=int, **dict.fromkeys(_NUMBERS, float))
_ELITE_SHARE, _LOWEST_EXPONENT = 0.15, -32
_POWERS_OF_TEN = 10.0 ** np.arange(_LOWEST_EXPONENT, 1 - _LOWEST_EXPONENT)


@helper
def _best_of_some(stream: Record, order: Ints, size: int, share: float) -> int:
    """The best of ⌈share·N⌉ random members: the first rank that a random subset takes."""
    count, rank = max(1, math.ceil(share * size)), 0
    while below(stream, size - rank) >= count:
        rank += 1
    return order[rank]


@helper
def _draw_near(
    stream: Record, distances: Floats, size: int, total: float, taken: tuple[int, int, int]
) -> int:
    """With weight 1 − distance ÷ total."""
    while True:
        j = draw_other(stream, size, taken[0], taken[1], taken[2])
        if uniform(stream) * total <= total - distances[j]:
            return j


@helper
def _best_neighbour(population: Population, run: int, i: int, distances: Floats) -> int:
    """The best of i and its N/10 nearest: going down the ranks, the first with few nearer ones."""
    size, values = population.census[run].size, population.values[run]
    distances[i] = -1.0
    for j in population.order[run]:
        if values[j] >= values[i]:
            break
        nearer = splat(0.0)
        for start in range(0, size, LANES):
            index, apart = lane_numbers() + start, load(distances, start)
            is_nearer = (apart < distances[j]) | ((apart == distances[j]) & (index < j))
            nearer = nearer + where(is_nearer & (index < size), 1.0, 0.0)
        if lane_sum(nearer) <= max(1, size // 10):
            return j
    return i


@helper
def _mutate(
    board: Board,
    population: Population,
    run: int,
    i: int,
    own: Record,
    columns: Floats,
    distances: Floats,
) -> None:
    """`number` is the mutation's place in `_MUTATIONS`, from 1."""
    stream, dim, size = board.streams[run], board.status[run].dim, population.census[run].size
    trial, x, order = board.points[run, i], population.members[run], population.order[run]
    number, f, best, total = own.mutation + 1, own.f, order[0], 0.0
    if number in (9, 10):
        total = distances_to(columns, size, x[i], dim, distances)
    if number == 9:
        r1 = _draw_near(stream, distances, size, total, (i, i, i))
        r2 = _draw_near(stream, distances, size, total, (i, r1, r1))
        r3 = _draw_near(stream, distances, size, total, (i, r1, r2))
    else:
        r1 = draw_other(stream, size, i)
        r2 = draw_other(stream, size, i, r1)
        r3 = draw_other(stream, size, i, r1, r2)
    if number in (8, 11, 12, 14):
        best = _best_of_some(stream, order, size, own.q)
    if number in (11, 12, 13):
        r2 = draw_with_archive(stream, population, run, i, r1)
    if number == 10:
        best = _best_neighbour(population, run, i, distances)

    # Each is a base, then at most three differences.
    base = best if number in (1, 2, 10) else r3 if number in (3, 4, 6, 9) else i
    if number == 14:
        copy_point(x[r1], trial, dim)
        scale(trial, f, dim)
        add_difference(trial, trial, f * own.f2, x[best], x[r2], dim)
    else:
        add_difference(trial, x[base], own.q if number == 12 else f, x[r1], x[r2], dim)
    if number in (2, 4):
        r4 = draw_other(stream, size, i, r1, r2, r3)
        add_difference(trial, trial, f, x[r4], x[draw_other(stream, size, i, r1, r2, r3, r4)], dim)
    elif number in (5, 6, 8, 11, 12):
        add_difference(trial, trial, f, x[best], x[base], dim)
    elif number == 7:
        add_difference(trial, trial, uniform(stream), x[r3], x[i], dim)
    if number == 12:
        second = draw_with_archive(stream, population, run, i, r1)
        add_difference(trial, trial, own.f2, x[r1], x[second], dim)


@kernel
def _ask(
    board: Board,
    population: Population,
    settings: Records,
    columns: Floats,
    distances: Floats,
    rows: Ints,
) -> None:
    for run in rows:
        stream, dim, size = board.streams[run], board.status[run].dim, population.census[run].size
        x = population.members[run]
        sort_members(population, run)
        for i in range(size):
            set_column(columns, i, x[i], dim)
        for i in range(size):
            own, trial = settings[run, i], board.points[run, i]
            _mutate(board, population, run, i, own, columns, distances)
            repair_redraw(stream, trial, dim)
            if own.crossover == 0:
                cross_binomial(stream, trial, x[i], own.cr, dim)
            elif own.crossover == 1:
                cross_exponential(stream, trial, x[i], own.cr, dim)
            else:
                elite = x[population.order[run, below(stream, best_count(_ELITE_SHARE, size))]]
                for start in range(0, dim, LANES):
                    takes = uniform_lanes(stream) < own.cr
                    store(trial, start, where(takes, load(elite, start), load(trial, start)))
        board.asked[run] = size


class ManyOperatorDE(PopulationOptimizer):
    archive_rate = 3.0

    def __init__(self, board: Board, max_dim: int, budget: int, params: Any) -> None:
        super().__init__(board, max_dim, budget, params)
        size = params.population
        self.settings = np.zeros((len(board.status), size), _SETTINGS)
        self._scratch = aligned_zeros(max_dim, padded(size)), aligned_zeros(padded(size))

    @in_kernels
    def ask(self) -> Calls:
        yield _ask, self.board, self.population, self.settings, *self._scratch


class RLDEAFLActions(PaperActions):
    kind, has_member_axis = ManyOperatorDE, True
    names = (*_MUTATIONS, *_CROSSOVERS, *_NUMBERS)
    space = spaces.Tuple((
        spaces.Discrete(len(_MUTATIONS)), spaces.Discrete(len(_CROSSOVERS)),
        spaces.Box(0.0, 1.0, (len(_NUMBERS),), np.float32),
    ))  # fmt: skip

    def _steer(self, rows: Ints, actions: tuple[Ints, Ints, Floats]) -> None:
        columns = *actions[:2], *np.moveaxis(unit_shares(actions[2]), -1, 0)
        for name, column in zip(("mutation", "crossover", *_NUMBERS), columns, strict=True):
            self.optimizer.settings[name][rows] = column


@kernel
def _observe(board: Board, population: Population, zeros: Floats, rows: Ints, out: Singles) -> None:
    for k, run in enumerate(rows):
        for i in range(population.census[run].size):
            row, error = out[k, i], finite(population.values[run, i]) - finite(zeros[k])
            exponent = math.floor(math.log10(error)) + 1 if error > 0.0 else _LOWEST_EXPONENT
            exponent = min(max(exponent, _LOWEST_EXPONENT), -_LOWEST_EXPONENT)
            row[0], row[1] = 1.0, progress(board, run)
            row[2] = min(max(error, 0.0) / _POWERS_OF_TEN[exponent - _LOWEST_EXPONENT], 1.0)
            row[3] = exponent / -_LOWEST_EXPONENT
            for coordinate in range(board.status[run].dim):
                row[4 + coordinate] = 0.5 * population.members[run, i, coordinate] + 0.5


class RLDEAFLFeatures(PaperFeatures):
    """t; the member's error as mantissa · 10^(32 · exponent); and its coordinates, in [0, 1]."""

    needs_optimum = needs_one_dim = True

    def __init__(self, engine: Engine, actions: RLDEAFLActions) -> None:
        super().__init__(engine, actions)
        coordinates = (f"x{k + 1}" for k in range(engine.max_dim))
        self.names = (PRESENT, "budget-used", "mantissa", "exponent", *coordinates)
        self.member_axis = actions.member_axis

    def observe(self, rows: Ints) -> Singles:
        out = np.empty((len(rows), self.member_axis, len(self.names)), np.float32)
        _observe(self._engine.board, self._optimizer.population, self._zeros(rows), rows, out)
        return out

    def _zeros(self, rows: Ints) -> Floats:
        return self._engine.ledger.accounts["optimum"][rows]


class RLDEAFLNoOptimumFeatures(RLDEAFLFeatures):
    """Errors count from the best value so far."""

    needs_optimum = False

    def _zeros(self, rows: Ints) -> Floats:
        return self._engine.board.status["best"][rows]
