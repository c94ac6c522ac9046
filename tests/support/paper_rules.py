"""Holds a published agent's environment against its rules, written out in plain NumPy.

The rules are a generator that takes a `Replay`. It yields an observation and the last step's
reward, and is sent the next action. Every point that it evaluates must be the environment's next.
"""

import math
from collections import Counter, deque
from itertools import pairwise

import numpy as np

from metaopt import function_problem
from metaopt.envs.episodes import Episodes
from metaopt.envs.registry import find_entry
from metaopt.envs.rewards import PUBLISHED, REWARDS, Progress
from metaopt.kernels.streams import fill_uniform, new_streams, seed_stream

OPTIMUM = -3.0  # below every value, so that no run ends early
_ROWS = np.arange(2)  # the last is the one that is checked


def bumps(x):
    z = x - 0.7 * np.cos(np.arange(len(x)) + 1.0)
    return float(20 * z @ z + np.sum(1 - np.cos(25 * z))) - 2.95


def terraces(x):
    """Values often tie."""
    return float(math.ceil(bumps(x)))


def slope(x):
    """It falls, with ripples, towards a corner."""
    return float(np.sum(1.1 - x + 0.1 * np.sin(40 * x)))


def norm(vectors):
    return np.linalg.norm(vectors, axis=-1)


def ranked(values):
    return np.argsort(values, kind="stable")


def choices(count):
    return lambda rng: rng.integers(count)


def shares(*shape):
    """Some lie outside [0, 1]."""
    return lambda rng: rng.uniform(-0.1, 1.1, shape)


class Replay:
    """One run's random numbers, evaluations and best point. `seen` counts the branches taken."""

    def __init__(self, problem, seed, budget, size, log):
        self.dim, self.budget, self.size, self._log = problem.dim, budget, size, log
        self.used, self.best, self.g, self.seen = 0, math.inf, None, Counter()
        self.diagonal = 2 * math.sqrt(self.dim)
        self._streams, self._numbers, self._normals, self._cauchys = new_streams(1), deque(), [], []
        seed_stream(self._streams, 0, seed, str(problem))

    @property
    def t(self):
        return self.used / self.budget

    def uniform(self):
        if not self._numbers:
            fill_uniform(self._streams, _ROWS[:1], numbers := np.empty((1, 1024)))
            self._numbers.extend(numbers[0].tolist())
        return self._numbers.popleft()

    def uniforms(self, count=None):
        """One for each coordinate. They are drawn by eights."""
        count = count or self.dim
        return np.array([self.uniform() for _ in range(count + -count % 8)][:count])

    def below(self, count):
        return int(self.uniform() * 2**32) * count >> 32

    def other(self, count, *taken):
        while (index := self.below(count)) in taken:
            pass
        return index

    def others(self, how_many, count, *taken):
        for _ in range(how_many):
            taken += (self.other(count, *taken),)
        return list(taken[-how_many:])

    def normal(self):
        if not self._normals:
            radius, angle = np.sqrt(-2 * np.log(1 - self.uniforms(8))), 2 * np.pi * self.uniforms(8)
            self._normals = [*radius * np.cos(angle), *radius * np.sin(angle)]
        return self._normals.pop()

    def cauchy(self):
        self._cauchys = self._cauchys or list(1 / np.tan(np.pi * self.uniforms(16)))
        return self._cauchys.pop()

    def points(self, count):
        return np.array([2 * self.uniforms() - 1 for _ in range(count)])

    def evaluate(self, points):
        """Returns the environment's own points and values, so that rounding does not pile up."""
        theirs, values = map(np.array, zip(*(self._log.popleft() for _ in points), strict=True))
        assert np.abs(theirs - points).max() < 1e-9, f"other points after {self.used} evaluations"
        self.used += len(points)
        if values.min() < self.best:
            self.best, self.g = values.min(), theirs[values.argmin()].copy()
        return theirs, values

    def evaluate_one(self, point):
        points, values = self.evaluate([point])
        return points[0], values[0]

    def start(self):
        return self.evaluate(self.points(self.size))

    def note(self, **branches):
        self.seen.update({name: int(np.any(taken)) for name, taken in branches.items()})

    def clip(self, points):
        self.note(clipped=np.abs(points) > 1)
        return np.clip(points, -1, 1)

    def limit(self, v, share_of_width):
        self.note(too_fast=np.abs(v) > 2 * share_of_width)
        return np.clip(v, -2 * share_of_width, 2 * share_of_width)

    def binomial(self, mutant, parent, cr):
        certain = self.below(self.dim)
        return np.where((self.uniforms() < cr) | (np.arange(self.dim) == certain), mutant, parent)


class Flock:
    """Positions and their values, velocities, and best points and their values."""

    def __init__(self, run, share_of_width):
        self.x, self.f = run.start()
        self.p, self.fp = self.x.copy(), self.f.copy()
        self.v = 2 * share_of_width * run.points(run.size)

    def land(self, i, point, value):
        """Returns whether the particle's value fell, and whether its best point improved."""
        fell, improved = value < self.f[i], value < self.fp[i]
        self.x[i], self.f[i] = point, value
        if improved:
            self.p[i], self.fp[i] = point, value
        return fell, improved


def move_reward(run, fell, spread):
    reward = {(True, True): 2, (True, False): 1, (False, True): 0, (False, False): -2}[fell, spread]
    run.seen[f"reward {reward}"] += 1
    return reward


def correlation(a, b):
    return np.corrcoef(a, b)[0, 1] if np.ptp(a) and np.ptp(b) else 0.0


def entropy(values):
    changes, found = np.diff(values), []
    for epsilon in [0, *np.abs(changes).max() / 2 ** np.arange(8)]:
        codes = (np.sign(changes) * (np.abs(changes) > epsilon)).tolist()
        pairs = Counter(pair for pair in pairwise(codes) if pair[0] != pair[1])
        found.append(-sum(n / len(values) * math.log(n / len(values), 6) for n in pairs.values()))
    return max(found)


def act(episodes, draw, rng, rows=_ROWS):
    """Take a random step in each row, and return the last row's action."""
    each = [draw(rng) for _ in rows]
    is_tuple = isinstance(each[0], tuple)
    episodes.step(
        rows, tuple(map(np.array, zip(*each, strict=True))) if is_tuple else np.array(each)
    )
    return each[-1]


def follow(env, rules, draw, *, dim, size, steps, budget, objective=bumps, seed=0):
    """Check `steps` steps with actions from `draw`, and return the branches that the rules took.

    The run shares its batch with another, and its row has held an earlier run: one of a higher
    dimension, if the features allow that.
    """
    log, rng = deque(), np.random.default_rng(seed)

    def logged(x):
        log.append((x.copy(), objective(x)))
        return log[-1][1]

    other_dim = dim if env.startswith(("rlde-afl", "rl-pso")) else dim + 3
    other = function_problem(lambda x: float(x @ x), [(-1, 2)] * other_dim, -1.0, "other")
    problem = function_problem(logged, [(-1, 1)] * dim, OPTIMUM, "logged")
    episodes = Episodes(env, len(_ROWS), sorted({dim, other_dim}), 10**6, population=size)
    episodes.begin(_ROWS, [other, other], [1, 2])
    for _ in range(min(steps, 15)):
        act(episodes, draw, rng)
    episodes.begin(_ROWS[-1:], [problem], [seed], [budget])

    run = Replay(problem, seed, budget, size, log)
    expected = rules(run)
    np.testing.assert_allclose(episodes.observations[-1], next(expected)[0], 1e-5, 1e-6)
    for step in range(steps):
        before = episodes.engine.errors
        action = act(episodes, draw, rng)
        assert not episodes.engine.finished.any()
        observation, reward = expected.send(action)
        assert not log and run.used == episodes.engine.used[-1]
        np.testing.assert_allclose(episodes.observations[-1], observation, 1e-5, 1e-6)
        assert math.isclose(_rewards(env, episodes, before)[-1], reward, abs_tol=1e-12), step
    return {name for name, count in run.seen.items() if count}


def _rewards(env, episodes, before):
    if (name := find_entry(env).reward) == PUBLISHED:
        return episodes.actions.published_rewards
    return REWARDS[name](
        Progress(episodes.first_errors, before, episodes.engine.errors, *[None] * 4)
    )
