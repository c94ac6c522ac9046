"""RL-DAS's environment: which optimizer of a pool has the shared population for the next period.

Guo et al., IEEE Transactions on Systems, Man, and Cybernetics: Systems 54(7), 2024. Version 0 has
the paper's observation: nine landscape features, then how each optimizer has moved the population.
Two probe generations run before each decision, and the engine charges them like any other. Version
1 has scale-free features instead, which need neither probes nor the optimum.
"""

import math
from collections.abc import Sequence

import numpy as np
from gymnasium import spaces

from metaopt.engine.engine import Engine
from metaopt.envs.features import LandscapeFeatures, SearchFeatures
from metaopt.envs.parts import FeatureSet, PeriodicActions
from metaopt.kernels.arrays import LANES, Floats, Ints, aligned_zeros, padded
from metaopt.kernels.compile import helper, kernel
from metaopt.kernels.lanes import lane, lane_numbers, lane_sum, load, splat, sqrt, where
from metaopt.kernels.maths import maximum
from metaopt.kernels.streams import fill_uniform
from metaopt.optimizers.pool import DEFAULT_MEMBERS, Pool, member_names
from metaopt.optimizers.population import Population, sort_members


class PoolActions(PeriodicActions):
    decisions = 10  # with more, what one choice changes is lost in a run's luck

    def __init__(self, pool: Sequence[str] = DEFAULT_MEMBERS, period: int | None = None) -> None:
        self.names = self.baselines = member_names(pool)
        self.space = spaces.Discrete(len(self.names))
        super().__init__(period)

    def capacity(self, dim: int, budget: int) -> int:
        return Pool.capacity(dim, budget, Pool.Params())

    def attach(self, engine: Engine) -> None:
        self._engine = engine
        self.pool = Pool(engine.board, engine.max_dim, engine.budget, Pool.Params(), self.names)
        self.latest = np.zeros(len(engine.used), np.int64)  # each run's last action, or −1

    def start(self, rows: Ints) -> None:
        self._engine.start(self.pool, rows)
        self.latest[rows] = -1

    def apply(self, rows: Ints, actions: Ints) -> None:
        self.latest[rows] = actions
        for action, member in enumerate(self.pool.members):
            chosen = rows[actions == action]
            self._engine.advance(member, chosen, self._period_ends(chosen))


_BINS = 10


@helper
def _ranked_columns(members: Floats, order: Ints, size: int, dim: int, columns: Floats) -> None:
    """Write the members as columns, best first, scaled to a box of width 1."""
    for rank in range(size):
        for i in range(dim):
            columns[i, rank] = 0.5 * members[order[rank], i]


@helper
def _pairwise_distances(columns: Floats, size: int, dim: int) -> tuple[float, float]:
    """The mean and the largest distance among the first `size` columns."""
    total = largest = splat(0.0)
    for one in range(1, size):
        for start in range(0, one, LANES):
            squares = splat(0.0)
            for i in range(dim):
                offset = load(columns[i], start) - columns[i, one]
                squares += offset * offset
            distances = where(lane_numbers() < one - start, sqrt(squares), 0.0)
            total, largest = total + distances, maximum(largest, distances)
    diameter = 0.0
    for k in range(LANES):
        diameter = max(diameter, lane(largest, k))
    return lane_sum(total) / (size * (size - 1) / 2), diameter


@helper
def _cost_distance_correlation(
    columns: Floats, values: Floats, order: Ints, size: int, dim: int
) -> float:
    """Pearson's correlation between a member's cost and its distance to the best one."""
    costs = distances = costs_squared = distances_squared = products = 0.0
    for rank in range(size):
        cost, square = values[order[rank]] - values[order[0]], 0.0
        for i in range(dim):
            square += (columns[i, rank] - columns[i, 0]) ** 2
        costs, costs_squared = costs + cost, costs_squared + cost * cost
        distances, distances_squared = distances + math.sqrt(square), distances_squared + square
        products += cost * math.sqrt(square)
    spreads = (costs_squared - costs**2 / size) * (distances_squared - distances**2 / size)
    return (products - costs * distances / size) / math.sqrt(spreads)


@helper
def _negative_slope(values: Floats, probes: Floats, order: Ints, size: int) -> float:
    """Bin (parent, probe) costs by parent, and sum the negative slopes between the bins' means."""
    total = last_parent = last_probe = 0.0
    for part in range(_BINS):
        first, stop = part * size // _BINS, (part + 1) * size // _BINS
        parent = probe = 0.0
        for i in order[first:stop]:
            parent += values[i] - values[order[0]]
            for generation in range(len(probes)):
                probe += (probes[generation, i] - values[order[0]]) / len(probes)
        parent, probe = parent / (stop - first), probe / (stop - first)
        if part > 0 and parent > last_parent and probe < last_probe:
            total += (probe - last_probe) / (parent - last_parent)
        last_parent, last_probe = parent, probe
    return total


_PROBES = 2
_NAMES = (
    "error-left", "cost-distance-correlation", "dispersion", "diameter", "negative-slope",
    "neutral-probes", "probes-without-gain", "probes-without-loss", "budget-used",
)  # fmt: skip


@kernel
def _describe_population(
    population: Population, columns: Floats, rows: Ints, dim: int, out: Floats, extremes: Floats
) -> None:
    """Features 2 to 4, and where the best and the worst member are."""
    for k, run in enumerate(rows):
        sort_members(population, run)
        order, size = population.order[run], population.census[run].size
        _ranked_columns(population.members[run], order, size, dim, columns)
        values = population.values[run]
        out[k, 1] = _cost_distance_correlation(columns, values, order, size, dim)
        mean, diameter = _pairwise_distances(columns, size, dim)
        out[k, 2] = _pairwise_distances(columns, size // 10, dim)[0] - mean
        out[k, 3] = diameter / math.sqrt(dim)
        for i in range(dim):
            extremes[k, 0, i], extremes[k, 1, i] = columns[i, 0], columns[i, size - 1]


@kernel
def _describe_probes(population: Population, probes: Floats, rows: Ints, out: Floats) -> None:
    """Features 5 to 8."""
    for k, run in enumerate(rows):
        values, size = population.values[run], population.census[run].size
        out[k, 4] = _negative_slope(values, probes[k], population.order[run], size)
        for generation in range(_PROBES):
            neutral = better = worse = 0
            for i in range(size):
                change = probes[k, generation, i] - values[i]
                neutral, better, worse = (
                    neutral + (abs(change) < 1),
                    better + (change < 0),
                    worse + (change > 0),
                )
            out[k, 5] += neutral / size / _PROBES
            out[k, 6] += (better == 0) / _PROBES
            out[k, 7] += (worse == 0) / _PROBES


class RLDASFeatures(FeatureSet):
    limit = 10.0  # only the negative slope can go beyond it
    needs_optimum = True
    needs_one_dim = True

    def __init__(self, engine: Engine, actions: PoolActions) -> None:
        self._engine, self._actions, self._population = engine, actions, actions.pool.population
        runs, dim, members = len(engine.used), engine.max_dim, len(actions.names)
        self.names = _NAMES + tuple(
            f"{name}:{extreme}-moved-{i}"
            for name in actions.names
            for extreme in ("best", "worst")
            for i in range(dim)
        )
        self._capacity = actions.capacity(dim, engine.budget)
        self._columns = aligned_zeros(dim, padded(self._capacity))
        self._first_errors = np.zeros(runs)
        self._extremes = np.zeros((runs, 2, dim))
        self._moves = np.zeros((runs, members, 2, dim))  # summed over each optimizer's periods
        self._periods = np.zeros((runs, members, 1, 1))

    def reset(self, rows: Ints) -> None:
        self._first_errors[rows] = self._engine.observed_errors[rows]
        self._moves[rows] = self._periods[rows] = 0.0

    def observe(self, rows: Ints) -> Floats:
        engine, out = self._engine, np.zeros((len(rows), len(self.names)))
        extremes = np.zeros((len(rows), 2, engine.max_dim))
        _describe_population(self._population, self._columns, rows, engine.max_dim, out, extremes)
        _describe_probes(self._population, self._probe(rows), rows, out)
        out[engine.finished[rows], 4:8] = 0.0  # their probes were cut short
        with np.errstate(invalid="ignore"):
            out[:, 0] = engine.observed_errors[rows] / self._first_errors[rows]
        out[:, 8] = engine.used[rows] / engine.budgets[rows]
        out[:, len(_NAMES) :] = self._mean_moves(rows, extremes).reshape(
            out[:, len(_NAMES) :].shape
        )
        return np.clip(np.nan_to_num(out), -self.limit, self.limit)

    def _probe(self, rows: Ints) -> Floats:
        """The trials' values in two generations, each made by a randomly chosen optimizer."""
        engine, probes = self._engine, self._actions.pool.probes
        uniforms = np.empty((len(rows), _PROBES))
        fill_uniform(engine.board.streams, rows, uniforms)
        values = np.empty((len(rows), _PROBES, self._capacity))
        for generation, chosen in enumerate((uniforms.T * len(probes)).astype(np.int64)):
            for member, probe in enumerate(probes):
                engine.advance(probe, rows[chosen == member], 0)
            values[:, generation] = engine.board.values[rows, : self._capacity]
        return values

    def _mean_moves(self, rows: Ints, extremes: Floats) -> Floats:
        has_run = self._actions.latest[rows] >= 0
        moved = rows[has_run]
        member = self._actions.latest[moved]
        self._moves[moved, member] += extremes[has_run] - self._extremes[moved]
        self._periods[moved, member] += 1
        self._extremes[rows] = extremes
        return self._moves[rows] / np.maximum(self._periods[rows], 1)


class PoolFeatures(FeatureSet):
    """The run, the population, the landscape, and how each optimizer has been used."""

    def __init__(self, engine: Engine, actions: PoolActions) -> None:
        state = engine.board, actions.pool.population
        self._actions, self._parts = actions, (SearchFeatures(*state), LandscapeFeatures(*state))
        use = (f"{kind}:{name}" for kind in ("last", "share") for name in actions.names)
        self.names = (*SearchFeatures.names, *LandscapeFeatures.names, *use)
        self._turns = np.zeros((len(engine.used), len(actions.names)))

    def reset(self, rows: Ints) -> None:
        for part in self._parts:
            part.reset(rows)
        self._turns[rows] = 0.0

    def observe(self, rows: Ints) -> Floats:
        last = self._actions.latest[rows, None] == np.arange(self._turns.shape[1])
        self._turns[rows] += last
        shares = self._turns[rows] / np.maximum(self._turns[rows].sum(axis=1, keepdims=True), 1)
        return np.hstack([*(part.observe(rows) for part in self._parts), last, shares])
