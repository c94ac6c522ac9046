"""What plots show of a method: an agent's actions and states, and a population in 2-D."""

from collections import defaultdict

import numpy as np

from metaopt.agents.networks.actions import ActionLayout
from metaopt.envs.episodes import Observations
from metaopt.kernels.arrays import Floats
from metaopt.objectives.suites import problem
from metaopt.objectives.user_function import function_problem
from metaopt.results.results import Trace
from metaopt.solvers.method import Method, Run
from metaopt.solvers.policy_method import PolicyMethod
from metaopt.solvers.run_list import RunList
from metaopt.solvers.tester import Recording
from metaopt.training.logs import read_history

_SAMPLED_STATES, _SHARE_BINS = 2_000, 100
_SHOWN_PROBLEM, _LARGEST_BUDGET = ("bbob", 21, 1, 2), 2_000
_SNAPSHOTS, _POINTS_IN_A_SNAPSHOT, _GRID = (0.0, 0.1, 0.3, 1.0), 40, 81


class Recorder:
    """Gathers an agent's recordings."""

    def __init__(self, agent: PolicyMethod, runs: RunList) -> None:
        self._history = read_history(agent.folder) if agent.folder else {}
        self._agent, self._actions = agent, agent.action_set(runs.problems.dims[0], runs.budget)
        self._taken: dict[tuple[int, int], Floats] = {}  # by dimension and step
        self._states: dict[tuple[int, int], tuple[Observations, float]] = {}

    def add(self, recording: Recording) -> None:
        self._states |= recording.states
        for dim, step, flat in recording.taken:
            self._taken[dim, step] = np.concatenate([self._taken.get((dim, step), flat[:0]), flat])

    def schedule(self) -> dict[int, list[Floats]]:
        """By dimension, then step: the actions taken, sorted so that batching leaves no mark."""
        schedule = defaultdict(list)
        for dim, step in sorted(self._taken):
            taken = self._taken[dim, step]
            schedule[dim].append(taken[np.lexsort(taken.reshape(len(taken), -1).T)])
        return dict(schedule)

    def trace(self) -> Trace:
        """Its training curves, its actions by step, and its states."""
        if not self._taken:
            return self._history
        layout, schedule = ActionLayout(self._actions.space), self.schedule().values()
        steps = np.arange(max(map(len, schedule)))
        bins = np.array_split(steps, min(len(steps), _SHARE_BINS))
        pooled = (
            np.concatenate([flat for each in schedule for flat in each[part[0] : part[-1] + 1]])
            for part in bins
        )
        actions = {
            "action_names": np.array(self._actions.names),
            "choices": np.array(layout.choices, np.int64),
            "decisions": np.array([part.mean() + 1 for part in bins]),
            "shares": np.array([layout.summary(flat) for flat in pooled]),
        }
        return self._history | actions | self._embedding()

    def _embedding(self) -> Trace:
        """The last hidden layer's first two principal components, then the action."""
        embed = getattr(self._agent.chooser, "embed", None)
        if embed is None or len(self._states) < 2:
            return {}
        keys = sorted(self._states)
        shape = self._states[keys[0]][0].shape  # that of another dimension may differ
        keys = [key for key in keys if self._states[key][0].shape == shape]
        picks = np.random.default_rng(0).permutation(len(keys))[:_SAMPLED_STATES]
        observations, actions = zip(*(self._states[keys[pick]] for pick in picks), strict=True)
        hidden = embed(np.array(observations))
        centred = np.pad(hidden - hidden.mean(axis=0), ((0, 0), (0, 1)))  # a layer may be 1 wide
        directions = np.linalg.eigh(centred.T @ centred).eigenvectors[:, :-3:-1]
        return {"embedding": np.column_stack([centred @ directions, actions]).astype(np.float32)}


def trace_population(method: Method, budget: int) -> Trace:
    """Snapshots of one extra run on a 2-D function; nothing if the method cannot run in 2-D.

    It takes no more than the comparison's `budget`: a user's optimizer may be slow beyond that.
    """
    budget = min(budget, _LARGEST_BUDGET)
    shown, points = problem(*_SHOWN_PROBLEM), []

    def logged(point: Floats) -> float:
        points.append(point.copy())
        return float(shown(point))

    try:
        method.check([2], budget)
        watched = function_problem(logged, shown.bounds, shown.optimum)
        method.run([Run(watched, 0)], budget)
    except Exception:  # a user's optimizer may be written for its own problems alone
        return {}
    size = min(_POINTS_IN_A_SNAPSHOT, len(points))
    ends = np.array([size + int(share * (len(points) - size)) for share in _SNAPSHOTS])
    axis = np.linspace(shown.bounds[0, 0], shown.bounds[0, 1], _GRID)
    errors = shown(np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)) - shown.optimum
    return {
        "showcase": np.array(str(shown)),
        "axis": axis,
        "landscape": np.reshape(errors, (_GRID, _GRID)).astype(np.float32),
        "snapshot_ends": ends,
        "snapshots": np.array([points[end - size : end] for end in ends]),
    }
