"""Small problems that keep every point asked of them, and refuse a bad one."""

import math
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from metaopt.kernels.arrays import Floats, Ints
from metaopt.objectives.problem import Evaluator, Problem, Suite
from metaopt.optimizers.user import check_in_box


def _bowl(points: Floats) -> Floats:
    """Its lowest point lies on a wall, which draws a method out of the box."""
    return np.sum((points - np.linspace(1.0, -0.3, points.shape[1])) ** 2, axis=1)


# No value is negative. The keys complete the phrase "on …".
FUNCTIONS: dict[str, Callable[[Floats], Floats]] = {
    "a bowl": _bowl,
    "a constant function": lambda points: np.ones(len(points)),
    "a function with values near 1e308": lambda points: 1.7e308 * np.sin(9 * points[:, 0]) ** 2,
    "a function that is often NaN": lambda x: np.where(x[:, 0] > -0.2, math.nan, _bowl(x)),
    "a function that is always NaN": lambda points: np.full(len(points), math.nan),
    # Starting points are drawn again until they differ, so only these two reach later steps.
    "a function that turns constant": lambda points: np.ones(len(points)),
    "a function that turns NaN": lambda points: np.full(len(points), math.nan),
}


class _ProbeEvaluator(Evaluator):
    def __init__(self, slots: int, max_dim: int) -> None:
        self._problems: dict[int, Problem] = {}
        self._started: set[int] = set()

    def load(self, slot: int, problem: Problem) -> float:
        assert isinstance(problem.suite, Probes)
        self._problems[slot], self._suite = problem, problem.suite
        return problem.suite.optimum

    def evaluate(
        self, slots: Ints, points: Floats, counts: Ints, values: Floats, unit_box: bool
    ) -> None:
        for slot in slots:
            problem = self._problems[slot]
            asked = points[slot, : counts[slot], : problem.dim].copy()
            check_in_box("it", asked)
            name, function = [*FUNCTIONS.items()][problem.function]
            is_early = "turns" in name and slot not in self._started
            self._started.add(slot)
            self._suite.note(problem, asked)
            values[slot, : len(asked)] = 1 + _bowl(asked) if is_early else function(asked)


class Probes(Suite):
    """They claim a negative `optimum`, which no run reaches and so no run should depend on."""

    name, functions, evaluator = "probe", range(len(FUNCTIONS)), _ProbeEvaluator

    def __init__(self, optimum: float) -> None:
        self.optimum = optimum
        self.notes: dict[tuple[int, int], bytes] = defaultdict(bytes)  # by function and instance

    def note(self, problem: Problem, array: np.ndarray) -> None:
        self.notes[problem.function, problem.instance] += array.tobytes()

    def check(self, function: int, instance: int, dim: int) -> None:
        """Every instance and dimension exists."""

    def bounds(self, function: int) -> Floats:
        return np.array([-1.0, 1.0])
