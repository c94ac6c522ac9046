"""Points for the places in a batch that the method leaves empty.

They come from side runs that begin at the best point: one of SLSQP, if its slopes fit in a batch,
and then CMA-ES. Whenever all of those wait for values, another begins, so there is always a point.
"""

from collections.abc import Iterator

import numpy as np

from metaopt.inputs.limits import MAX_POPULATION
from metaopt.optimizers.base import Turn
from metaopt.optimizers.catalogue import parse_optimizer
from metaopt.optimizers.cma.state import default_size
from metaopt.search.choice import LARGEST_FULL
from metaopt.search.result import BestSoFar
from metaopt.search.search import Evaluations, Search
from metaopt.search.space import Space
from metaopt.search.stage import Generation, PointJob, posed
from metaopt.solvers.method import Baseline

_MOST_RUNS = 32  # beyond these, and until a value is finite, points are uniform
_ROW = np.zeros(1, np.int64)


class _SideRun:
    """It asks for a generation itself, and has the engine take it only once the values are in."""

    def __init__(
        self, search: Search, space: Space, start: Evaluations, name: str, seed: int
    ) -> None:
        method, self._space = Baseline(*parse_optimizer(name)), space
        budget = 2 * search.budget + 2 * MAX_POPULATION  # it never ends of itself
        self._engine, self._optimizer = method.allocate(1, space.dim, budget, len(search.slack))
        answered = self._answered = list[Generation]()

        def answer(engine: object) -> Generation:
            return answered[0]

        self._engine.load(0, posed(space, search.traits, answer), seed)
        self._optimizer.ask_first(_ROW)
        answered.append(Generation(space, self._engine))
        answered[0].begin_with(start)
        self._tell = self._optimizer.tell_first

    def job(self) -> PointJob:
        if not self._answered[0].missing:
            self._engine.advance(Turn(lambda _: None, self._tell), _ROW, 0)
            self._optimizer.ask(_ROW)
            self._answered[0], self._tell = (
                Generation(self._space, self._engine),
                self._optimizer.tell,
            )
        return self._answered[0]


class Fillers:
    def __init__(self, search: Search, space: Space, seed: int) -> None:
        self._search, self._space, self._rng = search, space, np.random.default_rng(seed)
        self._runs: list[_SideRun] = []

    def jobs(self, best: BestSoFar, size: int) -> Iterator[PointJob]:
        """Enough to fill a batch of this size. Earlier runs go first."""
        yield from (run.job() for run in self._runs)
        while best.best is not None and best.rank < np.inf and len(self._runs) < _MOST_RUNS:
            name, seed = self._next_method(size, best), int(self._rng.integers(2**62))
            self._runs.append(_SideRun(self._search, self._space, best.best, name, seed))
            yield self._runs[-1].job()
        points = self._space.from_unit(self._rng.uniform(-1, 1, (size, self._space.dim)))
        yield PointJob(points, len(self._search.slack))

    def _next_method(self, size: int, best: BestSoFar) -> str:
        dim, is_smooth = self._space.dim, not (best.noise or self._space.integrality.any())
        if not self._runs and is_smooth and dim <= min(size, LARGEST_FULL):
            return "slsqp"
        population = max(default_size(dim), size // (2 if len(self._runs) < 2 else 4))
        return f"{'sep-' * (dim > LARGEST_FULL)}cma-es:population={population}"
