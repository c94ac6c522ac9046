"""The environment `members`: DE or PSO, with features and settings for each member."""

import math
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from metaopt.engine.engine import Engine
from metaopt.envs.features import decades
from metaopt.envs.parts import PRESENT, FeatureSet
from metaopt.envs.steering import ACTION_NAMES, SteeringActions
from metaopt.kernels.arrays import Floats, Ints, Records, record_type
from metaopt.kernels.chain import Calls, calls_of, in_kernels
from metaopt.kernels.compile import kernel
from metaopt.optimizers.base import Board, progress, squared_distance
from metaopt.optimizers.population import (
    EVICT_ANY,
    Population,
    gain_over,
    sort_and_reduce,
    sort_members,
)

_MEMBER = record_type(
    stagnation=np.int64,  # generations since it improved
    rank=np.int64,
    ranked=np.int64,  # in entry k: where the member of rank k was before the population shrank
)


@kernel
def _follow_members(
    board: Board, population: Population, records: Records, settings: Records, rows: Ints
) -> None:
    """End a generation. A member that takes a dropped one's place brings its records along."""
    for run in rows:
        census, order, own = population.census[run], population.order[run], records[run]
        sort_members(population, run)
        for i in range(census.size):
            own[i].stagnation = 0 if population.gains[run, i] > 0.0 else own[i].stagnation + 1
            own[i].ranked = order[i]
        if census.final_size:
            sort_and_reduce(board, population, run, EVICT_ANY)
        for rank in range(census.size):
            now, before = order[rank], own[rank].ranked
            own[now].rank, own[now].stagnation = rank, own[before].stagnation
            population.gains[run, now] = population.gains[run, before]
            settings[run, now] = settings[run, before]


class MemberActions(SteeringActions):
    """Each member's F and CR, or its inertia, pulls and CR."""

    defaults: ClassVar = {
        "de": {**SteeringActions.defaults["de"], "dither": 0.0},
        "pso": SteeringActions.defaults["pso"],
    }
    steered: ClassVar = {"de": ("f", "cr"), "pso": ("inertia", "cognitive", "social", "cr")}

    def __init__(self, optimizer: str = "de", period: int | None = None) -> None:
        super().__init__(optimizer, period)
        self.member_axis = self._params.population  # type: ignore[attr-defined]
        self.names = tuple(ACTION_NAMES.get(field, field) for field in self.steered[self.family])
        self.space = spaces.Box(-1.0, 1.0, (len(self.names),), np.float32)

    def attach(self, engine: Engine) -> None:
        super().attach(engine)
        self._first_settings = self.optimizer.settings[:1].copy()
        self.optimizer.settings = self.optimizer.settings[:, None].repeat(self.member_axis, axis=1)
        self.records = np.zeros(self.optimizer.settings.shape, _MEMBER)

    def start(self, rows: Ints) -> None:
        super().start(rows)
        self.optimizer.settings[rows] = self._first_settings
        self.records["stagnation"][rows] = 0
        order = self.optimizer.population.order[rows, : self.member_axis]
        self.records["rank"][rows[:, None], order] = np.arange(self.member_axis)

    def _steer(self, rows: Ints, actions: Any) -> None:
        shares = (np.clip(actions, -1.0, 1.0, dtype=np.float64) + 1) / 2
        for k, field in enumerate(self.steered[self.family]):
            low, high = self.ranges[field]
            self.optimizer.settings[field][rows] = low + shares[..., k] * (high - low)

    @in_kernels
    def _tell(self) -> Calls:
        steered = self.optimizer
        yield from calls_of(steered.tell)
        yield _follow_members, steered.board, steered.population, self.records, steered.settings


@kernel
def _observe(
    board: Board, population: Population, records: Records, rows: Ints, out: Floats
) -> None:
    for k, run in enumerate(rows):
        size, dim, order = population.census[run].size, board.status[run].dim, population.order[run]
        x, values = population.members[run], population.values[run]
        gap, spread = gain_over(values[order[size // 2]], values[order[0]]), 0.0
        for i in range(size):
            spread += squared_distance(x[i], x[order[0]], dim) / size
        successes, diversity = population.census[run].successes, decades(spread / dim, -20.0, 0.0)
        for i in range(size):
            row, own = out[k, i], records[run, i]
            distance = math.sqrt(squared_distance(x[i], x[order[0]], dim) / spread) if spread else 0
            row[0], row[1], row[2] = 1.0, 2 * progress(board, run) - 1, diversity
            row[3], row[4] = 2 * min(successes / size, 1.0) - 1, 2 * own.rank / (size - 1) - 1
            behind, gain = gain_over(values[i], values[order[0]]), population.gains[run, i]
            row[5] = 2 * behind / (behind + gap) - 1 if behind else -1.0
            row[6] = 2 * distance / (distance + 1) - 1
            row[7] = 2 * gain / (gain + gap) - 1 if gain else -1.0
            row[8] = 2 * own.stagnation / (own.stagnation + 5) - 1
        for i in range(size, out.shape[1]):
            out[k, i, 0] = -1.0


class MemberFeatures(FeatureSet):
    """Three of the run, then five of the member. Gaps and gains are against the median's gap."""

    names: tuple[str, ...] = (
        PRESENT, "budget-used", "diversity", "success-rate", "rank", "gap", "distance", "gain",
        "stagnation",
    )  # fmt: skip

    def __init__(self, engine: Engine, actions: MemberActions) -> None:
        self._arrays = engine.board, actions.optimizer.population, actions.records
        self.member_axis = actions.member_axis

    def reset(self, rows: Ints) -> None:
        pass

    def observe(self, rows: Ints) -> NDArray[np.float32]:
        out = np.zeros((len(rows), self.member_axis, len(self.names)), np.float32)
        _observe(*self._arrays, rows, out)  # type: ignore[arg-type]
        return out
