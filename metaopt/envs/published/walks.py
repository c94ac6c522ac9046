"""Random walks, which DE-DQN and RL-HPSDE pay for at each step, and their features."""

import math
from abc import abstractmethod
from typing import Any

import numpy as np

from metaopt.engine.engine import Engine
from metaopt.envs.published.common import PaperActions, distance, finite, share_of
from metaopt.kernels.arrays import Floats, Ints, padded
from metaopt.kernels.compile import DirectCalls, helper, kernel
from metaopt.kernels.ranking import sort_indices
from metaopt.optimizers.base import Board, Turn
from metaopt.optimizers.population import Population

WALK_FEATURES = ("fdc", "entropy", "autocorrelation", "falls")


@helper
def _centre(values: Floats, count: int) -> float:
    """Subtract their mean. Returns their length as a vector."""
    first, mean, squares = values[0], 0.0, 0.0
    for k in range(count):
        values[k] -= first  # so that equal values leave exact zeros
        mean += values[k] / count
    for k in range(count):
        values[k] -= mean
        squares += values[k] ** 2
    return math.sqrt(squares)


@helper
def _entropy(f: Floats, count: int, pairs: Ints) -> float:
    """Malan and Engelbrecht's ruggedness: the largest over nine thresholds."""
    largest = entropy = 0.0
    for k in range(count - 1):
        largest = max(largest, abs(f[k + 1] - f[k]))
    for halvings in range(9):
        threshold, before = largest / (1 << halvings) if halvings < 8 else 0.0, 0
        for pair in range(9):
            pairs[pair] = 0
        for k in range(count - 1):
            code = 1 + (f[k + 1] - f[k] > threshold) - (f[k + 1] - f[k] < -threshold)
            pairs[3 * before + code] += k > 0 and code != before
            before = code
        total = 0.0
        for pair in range(9):
            if pairs[pair]:
                total -= pairs[pair] / count * math.log(pairs[pair] / count) / math.log(6.0)
        entropy = max(entropy, total)
    return entropy


@kernel
def _describe(
    board: Board,
    population: Population,
    from_population: bool,
    scratch: Floats,
    order: Ints,
    out: Floats,
    rows: Ints,
) -> None:
    f, d = scratch[0], scratch[1]
    for run in rows:
        count, dim, best = board.asked[run], board.status[run].dim, 0
        for k in range(count):
            f[k] = finite(board.values[run, k])
            best = k if f[k] < f[best] else best
        centre = board.points[run, best]
        if from_population:
            centre = population.members[run, population.order[run, 0]]
        for k in range(count):
            d[k] = distance(board.points[run, k], centre, dim)
        out[run, 1], falls = _entropy(f, count, order), 0
        if not from_population:  # only DE-DQN reads the falls
            sort_indices(d, count, order)
            for k in range(count - 1):
                falls += f[order[k + 1]] < f[order[k]]
        f_length, d_length = _centre(f, count), _centre(d, count)
        with_distance = with_next = 0.0
        for k in range(count):
            with_distance += f[k] * d[k]
            with_next += f[k] * f[k + 1] if k + 1 < count else 0.0
        out[run, 0] = share_of(with_distance, f_length * d_length, 1.0)
        out[run, 2], out[run, 3] = share_of(with_next, f_length**2, 1.0), falls / count


class WalkingActions(PaperActions):
    """Walks after the start and after each generation. `walked` has the `WALK_FEATURES`."""

    from_population: bool  # whether distances are to the best member, or to the walk's best point

    @property
    def published_rewards(self) -> Floats:
        return self._rewards

    def attach(self, engine: Engine) -> None:
        super().attach(engine)
        runs, room = engine.board.values.shape
        self.walked, self._rewards = np.zeros((runs, len(WALK_FEATURES))), np.zeros(runs)
        self._scratch = np.zeros((2, room)), np.zeros(padded(max(room, 9)), np.int64)
        self._call = DirectCalls()

    def start(self, rows: Ints) -> None:
        super().start(rows)
        self.walked[rows] = 0.0
        self._engine.advance(Turn(self._ask_walk, self._tell_walk), rows, 0)

    def apply(self, rows: Ints, actions: Any) -> None:
        super().apply(rows, actions)
        self._rewards[rows] = 0.0  # where the run ended before its generation was told
        going = rows[~self._engine.finished[rows]]
        self._rewards[going] = self._earned(going)
        self._engine.advance(Turn(self._ask_walk, self._tell_walk), going, 0)

    @abstractmethod
    def _ask_walk(self, rows: Ints) -> None: ...

    @abstractmethod
    def _earned(self, rows: Ints) -> Floats:
        """By the generation that has just been told."""

    def _tell_walk(self, rows: Ints) -> None:
        given = self._engine.board, self.optimizer.population, self.from_population
        self._call(_describe, *given, *self._scratch, self.walked, rows)
