"""Records how a method behaves: an agent's actions and embeddings, and where points are placed."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from metaopt.agents.actions import ActionLayout
from metaopt.engine.engine import Engine
from metaopt.envs.episodes import Observations
from metaopt.envs.parts import ActionSet
from metaopt.errors import InputError
from metaopt.kernels.arrays import Floats, Ints
from metaopt.objectives.function import function_problem
from metaopt.objectives.suites import problem
from metaopt.solvers.method import Method, Run
from metaopt.solvers.steered import Steered
from metaopt.storage.results import Trace

_SAMPLED_RUNS, _SAMPLED_STATES, _SHARE_BINS = 48, 2_000, 100
_SHOWCASE, _SHOWCASE_BUDGET = ("bbob", 21, 1, 2), 2_000
_SNAPSHOTS, _POINTS_IN_A_SNAPSHOT, _GRID = (0.0, 0.1, 0.3, 1.0), 40, 81


class Recorder:
    """Runs an agent, and keeps its actions and some of its observations."""

    def __init__(self, agent: Steered, planned: Sequence[Run]) -> None:
        self._agent = agent
        picks = np.linspace(0, len(planned) - 1, _SAMPLED_RUNS).astype(int)
        self._sampled = {planned[pick]: int(pick) for pick in picks}
        self._taken: list[tuple[int, int, Floats]] = []  # dimension, step, flat actions
        self._states: dict[tuple[int, int], tuple[Observations, float]] = {}  # by run and step

    def run(self, runs: Sequence[Run], budget: int) -> Engine:
        """`runs` share one dimension. Threads may call this at the same time."""
        numbers = np.array([self._sampled.get(run, -1) for run in runs])

        def watch(step: int, rows: Ints, observations: Observations, flat: Floats) -> None:
            self._taken.append((runs[0].problem.dim, step, flat.astype(np.float32)))
            for k in np.flatnonzero(numbers[rows] >= 0):
                self._states[numbers[rows[k]], step] = observations[k].copy(), flat[k, 0]

        return self._agent.run(runs, budget, watch)

    def schedule(self) -> dict[int, list[Floats]]:
        """By dimension, then step: the actions taken, sorted so that batching leaves no mark."""
        parts, schedule = defaultdict(list), defaultdict(list)
        for dim, step, flat in self._taken:
            parts[dim, step].append(flat)
        for dim, step in sorted(parts):
            taken = np.concatenate(parts[dim, step])
            schedule[dim].append(taken[np.lexsort(taken.T)])
        return dict(schedule)

    def trace(self, actions: ActionSet) -> Trace:
        if not self._taken:
            return {}
        layout, schedule = ActionLayout(actions.space), self.schedule().values()
        steps = np.arange(max(map(len, schedule)))
        bins = np.array_split(steps, min(len(steps), _SHARE_BINS))
        pooled = (
            np.concatenate([flat for each in schedule for flat in each[part[0] : part[-1] + 1]])
            for part in bins
        )
        return {
            "action_names": np.array(actions.names),
            "choices": np.array(layout.choices, np.int64),
            "decisions": np.array([part.mean() + 1 for part in bins]),
            "shares": np.array([layout.summary(flat) for flat in pooled]),
        } | self._embedding()

    def _embedding(self) -> Trace:
        """The last hidden layer's first two principal components, then the action."""
        embed = getattr(self._agent.chooser, "embed", None)
        if embed is None or len(self._states) < 2:
            return {}
        keys = sorted(self._states)
        picks = np.random.default_rng(0).permutation(len(keys))[:_SAMPLED_STATES]
        observations, actions = zip(*(self._states[keys[pick]] for pick in picks), strict=True)
        hidden = embed(np.array(observations))
        centred = np.pad(hidden - hidden.mean(axis=0), ((0, 0), (0, 1)))  # a layer may be 1 wide
        directions = np.linalg.eigh(centred.T @ centred).eigenvectors[:, :-3:-1]
        return {"embedding": np.column_stack([centred @ directions, actions]).astype(np.float32)}


def trace_population(method: Method) -> Trace:
    """Snapshots of one extra run on a 2-D function; nothing if the method cannot run in 2-D."""
    showcase, points = problem(*_SHOWCASE), []

    def logged(point: Floats) -> float:
        points.append(point.copy())
        return float(showcase(point))

    try:
        method.check([2], _SHOWCASE_BUDGET)
        watched = function_problem(logged, showcase.bounds, showcase.optimum)
        method.run([Run(watched, 0)], _SHOWCASE_BUDGET)
    except InputError:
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
