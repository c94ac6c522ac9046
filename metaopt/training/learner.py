"""An agent on its task: learns, validates and makes checkpoints, and writes no file."""

import contextlib
import math
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from metaopt.agents.agent import Metrics, State, find_device, pack, unpack
from metaopt.agents.catalogue import find_agent
from metaopt.agents.checkpoint import Checkpoint
from metaopt.agents.config import Config
from metaopt.agents.experience import Experience
from metaopt.inputs.contracts import without_tensors
from metaopt.inputs.errors import InputError
from metaopt.objectives.parsing import problem_set
from metaopt.objectives.problem_set import TRAINING_INSTANCES, describe_problems
from metaopt.training.logs import LogRow
from metaopt.training.tasks import GymnasiumTask, OptimizerTask, Task
from metaopt.workers.local import one_torch_thread, usual_torch_defaults

_LOG_ROWS = 100
_FEWEST_EPISODES_IN_A_MEAN = 100
_TIMES = "seconds/"  # these metrics are summed, and kept out of metrics.csv so that it repeats

RoomCheck = Callable[[Config, Experience], None]


class Diverged(InputError):
    """The loss, the weights or the validation are no longer finite."""


class Learner:
    """`state` is what a tuning's members pass on. `snapshot` adds the episodes under way."""

    @usual_torch_defaults()
    def __init__(self, config: Config, task: Task, agent_seed: int) -> None:
        run = config.run
        self.config, self.task, self.experience = config, task, task.experience
        kind = find_agent(config.agent).load()
        self.agent = kind(task.experience, config.learning, run.steps, agent_seed, run.device)
        self.times = {"seconds": 0.0}  # spent learning, without validation
        self._averager = _Averager(task.action_names)
        self._episodes_logged = self._steps_before = 0

    @property
    def steps(self) -> int:
        return self.experience.steps

    @usual_torch_defaults()
    def learn(self) -> LogRow | None:
        """One iteration. Returns a row for metrics.csv when one is due."""
        self._steps_before, began = self.steps, time.perf_counter()
        try:
            metrics = self.agent.learn()
        except (ValueError, RuntimeError):
            self.check_weights()  # NaN weights give actions that an environment refuses
            raise
        self.times["seconds"] += time.perf_counter() - began
        if not isinstance(metrics, Mapping) or self.steps == self._steps_before:
            raise InputError(
                f"learn() of {self.config.agent} must step its experience, and return a dict"
            )
        metrics = {key: without_tensors(value) for key, value in metrics.items()}
        for key, value in metrics.items():
            if "loss" in key and not np.isfinite(value).all():
                raise Diverged(f"the {key} is not finite after {self.steps:,} steps")
        for key in [key for key in metrics if key.startswith(_TIMES)]:
            self.times[key] = self.times.get(key, 0.0) + float(metrics.pop(key))
        self._averager.add(metrics)
        is_last = self.steps >= self.config.run.steps
        if is_last or (self.experience.episodes and self.crossed_a_mark(_LOG_ROWS)):
            return self.take_row()
        return None

    def crossed_a_mark(self, marks: int) -> bool:
        """Whether the last iteration crossed one of so many evenly spaced marks."""
        total = self.config.run.steps
        return self.steps * marks // total > self._steps_before * marks // total

    def take_row(self) -> LogRow:
        """The means since the last row."""
        experience = self.experience
        recent = max(experience.episodes - self._episodes_logged, _FEWEST_EPISODES_IN_A_MEAN)
        self._episodes_logged = experience.episodes
        row = {"steps": self.steps, "episodes": experience.episodes, "mean_return": math.nan}
        for key, values in experience.episode_figures.items():
            del values[:-recent]
            row[f"mean_{key}"] = float(np.mean(values))
        return row | self._averager.take()

    def check_weights(self) -> None:
        if not all(each.isfinite().all() for each in self.agent.actor.state_dict().values()):
            raise Diverged(f"the weights are not finite after {self.steps:,} steps")

    def validate(self) -> LogRow:
        """A row for validation.csv, without the baselines."""
        self.check_weights()
        with usual_torch_defaults():
            policy = self.agent.policy()
        figures = self.task.validate(policy)
        return {"steps": self.steps} | figures | {k: round(t, 2) for k, t in self.times.items()}

    @usual_torch_defaults()
    def checkpoint(self) -> Checkpoint:
        task = self.task
        return Checkpoint(
            self.config, self.steps, task.feature_names, task.action_names,
            self.agent.layout.describe(),
            {key: each.cpu().clone() for key, each in self.agent.actor.state_dict().items()},
            self.times["seconds"], **self.problems_seen,
        )  # fmt: skip

    @usual_torch_defaults()
    def state(self) -> State:
        """Complete just after a row was taken, but for the environments."""
        return {"agent": self.agent.state(), "times": dict(self.times)}

    @usual_torch_defaults()
    def restore(self, state: State) -> None:
        self.agent.restore(state["agent"])
        self.times, self._episodes_logged = dict(state["times"]), self.experience.episodes

    @usual_torch_defaults()
    def start_from(self, checkpoint: Checkpoint, episodes: int) -> None:
        self.agent.start_from(checkpoint.actor)
        self.experience.steps, self.times["seconds"] = checkpoint.steps, checkpoint.seconds
        self.experience.episodes = self._episodes_logged = episodes

    def snapshot(self) -> State:
        """All that the next iteration depends on."""
        log = self._episodes_logged, self._averager.snapshot()
        episodes = self.experience.snapshot(), self.task.snapshot()
        return self.state() | {"log": pack(log), "episodes": pack(episodes)}

    def resume(self, snapshot: State, refusal: InputError | None = None) -> None:
        """Raises `refusal`, if any, where the episodes under way do not repeat but new runs do."""
        self.restore(snapshot)
        self._episodes_logged, unlogged = unpack(snapshot["log"])
        self._averager.restore(unlogged)
        in_experience, in_envs = unpack(snapshot["episodes"])
        if self.task.restore(in_envs):
            self.experience.restore(in_experience)
            return
        if refusal and isinstance(self.task, OptimizerTask) and self.task.validation.repeats():
            raise refusal
        warnings.warn(
            f"{self.config.run.env} did not repeat its episodes from their seeds and actions. They "
            "start afresh, so the result will differ from an uninterrupted run's",
            stacklevel=2,
        )
        self.experience.abandon_episodes()
        with usual_torch_defaults():
            self.agent.abandon_episodes()

    @cached_property
    def problems_seen(self) -> dict[str, Any]:
        run = self.config.run
        if run.problems is None:
            return {}
        problems = problem_set(run.problems, run.cec_data)
        sets = {
            "trained_on": problems,
            "validated_on": problems.for_validation(run.validation_episodes),
        }
        return {key: describe_problems(each, TRAINING_INSTANCES) for key, each in sets.items()}


@contextlib.contextmanager
def open_learner(
    config: Config, *labels: int, require_room: RoomCheck | None = None
) -> Iterator[Learner]:
    """An untrained learner, seeded by the config's seed and `labels`."""
    run = config.run
    find_device(run.device)
    # Environment i is seeded with seed + i, so neighbouring seeds would share nearly all episodes.
    rng = np.random.default_rng([run.seed, *labels])
    env_seed, agent_seed = rng.integers(2**31, size=2).tolist()
    task = (OptimizerTask if run.is_ours else GymnasiumTask)(config, env_seed)
    with contextlib.closing(task.experience), one_torch_thread():
        if require_room:  # first, since large networks take long to make
            require_room(config, task.experience)
        yield Learner(config, task, agent_seed)


class _Averager:
    """Averages an agent's metrics between two rows of the log."""

    def __init__(self, action_names: Sequence[str]) -> None:
        self._action_names = action_names
        self._values: dict[str, list[float | np.ndarray]] = defaultdict(list)

    def add(self, metrics: Metrics) -> None:
        for key, value in metrics.items():
            self._values[key].append(value)

    def take(self) -> LogRow:
        """The means since the last call, with a column for each entry of an array."""
        row = {}
        for key, values in self.snapshot().items():
            mean = values.mean(axis=0)
            if mean.ndim == 0:
                row[key] = float(mean)
            else:
                pairs = zip(self._action_names, mean.tolist(), strict=False)
                row |= {f"{key}/{name}": value for name, value in pairs}
        self._values.clear()
        return row

    def snapshot(self) -> dict[str, np.ndarray]:
        return {key: np.array(values, np.float64) for key, values in self._values.items()}

    def restore(self, snapshot: Mapping[str, np.ndarray]) -> None:
        self._values = defaultdict(list, {key: [*values] for key, values in snapshot.items()})
