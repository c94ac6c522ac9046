"""One extra run in 2-D, which shows where a method places its points."""

import numpy as np

from metaopt.kernels.arrays import Floats
from metaopt.objectives.function import function_problem
from metaopt.objectives.suites import problem
from metaopt.solvers.method import Method, Run
from metaopt.storage.results import Trace

_SHOWCASE, _LARGEST_BUDGET = ("bbob", 21, 1, 2), 2_000
_SNAPSHOTS, _POINTS_IN_A_SNAPSHOT, _GRID = (0.0, 0.1, 0.3, 1.0), 40, 81


def trace_population(method: Method, budget: int) -> Trace:
    """Snapshots of one extra run on a 2-D function; nothing if the method cannot run in 2-D.

    It takes no more than the comparison's `budget`: a user's optimizer may be slow beyond that.
    """
    budget = min(budget, _LARGEST_BUDGET)
    showcase, points = problem(*_SHOWCASE), []

    def logged(point: Floats) -> float:
        points.append(point.copy())
        return float(showcase(point))

    try:
        method.check([2], budget)
        watched = function_problem(logged, showcase.bounds, showcase.optimum)
        method.run([Run(watched, 0)], budget)
    except Exception:  # a user's optimizer may be written for its own problems alone
        return {}
    size = min(_POINTS_IN_A_SNAPSHOT, len(points))
    ends = np.array([size + int(share * (len(points) - size)) for share in _SNAPSHOTS])
    axis = np.linspace(showcase.bounds[0, 0], showcase.bounds[0, 1], _GRID)
    errors = showcase(np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)) - showcase.optimum
    return {
        "showcase": np.array(str(showcase)),
        "axis": axis,
        "landscape": np.reshape(errors, (_GRID, _GRID)).astype(np.float32),
        "snapshot_ends": ends,
        "snapshots": np.array([points[end - size : end] for end in ends]),
    }
