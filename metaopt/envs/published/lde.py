"""LDE (Sun, Liu, Bäck and Xu, IEEE TEVC 25(4), 2021): F and CR for each rank of the population."""

import numpy as np
from gymnasium import spaces

from metaopt.engine.engine import Engine
from metaopt.envs.published.common import PaperActions, PaperFeatures, finite, share_of, unit_shares
from metaopt.kernels.arrays import Floats, Ints, Records
from metaopt.kernels.compile import kernel
from metaopt.optimizers.base import Board, progress
from metaopt.optimizers.de import DE, DEParams
from metaopt.optimizers.population import Population, sort_members

_BINS = 5


@kernel
def _set_by_rank(
    board: Board, population: Population, settings: Records, actions: Floats, rows: Ints
) -> None:
    for k, run in enumerate(rows):
        size = population.census[run].size
        sort_members(population, run)
        best = np.ceil(size + (2 - size) * progress(board, run))
        for rank in range(size):
            own = settings[run, population.order[run, rank]]
            own.f, own.cr, own.pbest = actions[k, rank, 0], actions[k, rank, 1], best / size


class LDEActions(PaperActions):
    kind, default_population, has_member_axis = DE, 50, True
    names = ("f", "cr")
    space = spaces.Box(0.0, 1.0, (2,), np.float32)

    def _parameters(self, population: int | None) -> DEParams:
        return DEParams(population=population, mutation="current-to-pbest/1")  # type: ignore[arg-type]

    def attach(self, engine: Engine) -> None:
        super().attach(engine)
        self.optimizer.settings = self.optimizer.settings[:, None].repeat(self.member_axis, axis=1)

    def _steer(self, rows: Ints, actions: Floats) -> None:
        de = self.optimizer
        _set_by_rank(de.board, de.population, de.settings, unit_shares(actions), rows)


@kernel
def _observe(population: Population, history: Floats, rows: Ints, out: Floats) -> None:
    for k, run in enumerate(rows):
        size, order = population.census[run].size, population.order[run]
        sort_members(population, run)
        best = finite(population.values[run, order[0]])
        span = finite(population.values[run, order[size - 1]]) - best
        for rank in range(size):
            out[k, rank] = share_of(finite(population.values[run, order[rank]]) - best, span, 1.0)
            out[k, size + min(int(out[k, rank] * _BINS), _BINS - 1)] += 1.0
        for b in range(_BINS):
            out[k, size + _BINS + b] = history[run, b] / history[run, _BINS]
            history[run, b] += out[k, size + b]
        history[run, _BINS] += 1.0


class LDEFeatures(PaperFeatures):
    """The sorted values within their range, their histogram, and the earlier histograms' mean."""

    def __init__(self, engine: Engine, actions: LDEActions) -> None:
        super().__init__(engine, actions)
        self.limit, counts = (
            actions.member_axis,
            {"value": actions.member_axis, "bin": _BINS, "mean": _BINS},
        )
        self.names = tuple(f"{name}-{k + 1}" for name in counts for k in range(counts[name]))
        self._history = np.zeros((len(engine.used), _BINS + 1))  # their sum, then their number

    def reset(self, rows: Ints) -> None:
        self._history[rows] = [self._actions.member_axis / _BINS] * _BINS + [1.0]

    def observe(self, rows: Ints) -> Floats:
        out = np.zeros((len(rows), len(self.names)))
        _observe(self._optimizer.population, self._history, rows, out)
        return out
