"""RL-HPSDE (Tan et al., Swarm and Evolutionary Computation, 2022): L-SHADE with four strategies."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from metaopt.envs.published.common import PaperFeatures, Singles
from metaopt.envs.published.walks import WalkingActions
from metaopt.kernels.arrays import LANES, Floats, Ints, Records
from metaopt.kernels.chain import Calls, in_kernels
from metaopt.kernels.compile import kernel
from metaopt.kernels.lanes import absolute, lane_numbers, load, store, where
from metaopt.kernels.streams import below, cauchy, normal, uniform_lanes
from metaopt.optimizers.adaptive import (
    AdaptiveDE,
    AdaptiveParams,
    Memory,
    draw_cr,
    draw_slot,
    forget_slot,
    lehmer_mean,
    remember,
)
from metaopt.optimizers.base import Board
from metaopt.optimizers.operators import cross_binomial, draw_other, mutate_to_pbest, repair_clip
from metaopt.optimizers.population import (
    EVICT_ANY,
    TIE_LOSES,
    Population,
    select_by,
    sort_and_reduce,
)

_WALK, _STRIDE = 201, 0.1  # a step is up to 5% of the box's width
_FUNNEL, _RUGGED = 0.15, 0.5  # the thresholds of FDC and of entropy


@dataclass(frozen=True)
class HPSDEParams(AdaptiveParams):
    population: int | None = None
    final_population: int = 4

    def __post_init__(self) -> None:
        pass  # the action set has checked it


@kernel
def _ask(board: Board, population: Population, memory: Memory, state: Records, rows: Ints) -> None:
    for run in rows:
        stream, size, dim = board.streams[run], population.census[run].size, board.status[run].dim
        x, (is_levy, to_best) = population.members[run], divmod(state[run].action, 2)
        for i in range(size):
            slot = draw_slot(stream, memory, run)
            mean = memory.mean_f[run, slot]
            f = mean + 0.1 * (1.0 / normal(stream) ** 2 if is_levy else cauchy(stream))
            f = memory.trial_f[run, i] = min(2.0 * mean - f if f < 0.0 else f, 1.0)
            cr = memory.trial_cr[run, i] = draw_cr(stream, memory.mean_cr[run, slot])
            r1 = draw_other(stream, size, i)
            r2 = draw_other(stream, size, i, r1)
            target = population.order[run, 0] if to_best else draw_other(stream, size, i, r1, r2)
            mutate_to_pbest(board.points[run, i], x, i, target, r1, r2, f, f, dim)
            cross_binomial(stream, board.points[run, i], x[i], cr, dim)
            repair_clip(board.points[run, i], dim)
        board.asked[run] = size


@kernel
def _tell(board: Board, population: Population, memory: Memory, state: Records, rows: Ints) -> None:
    for run in rows:
        select_by(board, population, run, TIE_LOSES, EVICT_ANY)
        census, gains = population.census[run], population.gains[run]
        state[run].accepted = census.successes / census.size
        if census.successes:
            f = lehmer_mean(memory.trial_f[run], gains, census.size, 0.5)
            remember(memory, run, f, lehmer_mean(memory.trial_cr[run], gains, census.size, 0.0))
        else:
            forget_slot(memory, run)
        sort_and_reduce(board, population, run, EVICT_ANY)


@kernel
def _ask_walk(board: Board, rows: Ints) -> None:
    """Malan and Engelbrecht's progressive walk, which crosses the box and turns at its walls."""
    for run in rows:
        stream, dim, points = board.streams[run], board.status[run].dim, board.points[run]
        on_the_wall = below(stream, dim)
        for start in range(0, dim, LANES):
            side = where(uniform_lanes(stream) < 0.5, -1.0, 1.0)
            side = where(lane_numbers() < dim - start, side, 0.0)
            x = side * where(lane_numbers() == on_the_wall - start, 1.0, uniform_lanes(stream))
            for k in range(_WALK):
                store(points[k], start, x)
                x = load(points[k], start) - side * _STRIDE * uniform_lanes(stream)
                is_out = absolute(x) > 1.0
                x, side = where(is_out, -2.0 * side - x, x), where(is_out, 0.0 - side, side)
        board.asked[run] = _WALK


class HPSDE(AdaptiveDE):
    first_state: ClassVar = {"action": 0, "accepted": math.nan}

    @classmethod
    def population_size(cls, dim: int, budget: int, params: Any) -> int:
        return params.population or 18 * dim

    @classmethod
    def slots(cls, dim: int, params: Any) -> int:
        return max(1, dim // 2)

    @in_kernels
    def ask(self) -> Calls:
        yield _ask, self.board, *self.arrays

    @in_kernels
    def tell(self) -> Calls:
        yield _tell, self.board, *self.arrays


class RLHPSDEActions(WalkingActions):
    kind, default_population, from_population = HPSDE, None, True
    names = tuple(f"current-to-{x}/1/{f}" for f in ("cauchy", "levy") for x in ("rand", "best"))
    space = spaces.Discrete(len(names))

    def _parameters(self, population: int | None) -> HPSDEParams:
        return HPSDEParams(population)

    def capacity(self, dim: int, budget: int) -> int:
        return max(super().capacity(dim, budget), _WALK)

    def most_steps(self, rows: Ints) -> Ints:
        return np.maximum(1, self._engine.budgets[rows] // (_WALK + self.params.final_population))

    def _steer(self, rows: Ints, actions: Ints) -> None:
        self.optimizer.state["action"][rows] = actions

    def _ask_walk(self, rows: Ints) -> None:
        self._call(_ask_walk, self._engine.board, rows)

    def _earned(self, rows: Ints) -> Floats:
        return self.optimizer.state["accepted"][rows]


class RLHPSDEFeatures(PaperFeatures):
    names = ("smooth", "smooth-funnel", "rugged", "rugged-funnel")
    _actions: RLHPSDEActions

    def observe(self, rows: Ints) -> Singles:
        fdc, entropy = self._actions.walked[rows, :2].T
        return np.eye(len(self.names))[(fdc > _FUNNEL) + 2 * (entropy >= _RUGGED)]
