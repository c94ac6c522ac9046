"""The training loop: learn, log, validate, keep checkpoints."""

import contextlib
import math
import time
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from metaopt.agents.agent import Agent, find_device
from metaopt.agents.dqn import DQN
from metaopt.agents.ppo import PPO
from metaopt.errors import InputError
from metaopt.objectives.parsing import problem_set
from metaopt.objectives.problem_set import TRAINING_INSTANCES
from metaopt.storage.checkpoint import BEST, LAST, PERIODIC_FOLDER, Checkpoint
from metaopt.storage.config import Config, make_config
from metaopt.storage.files import PathLike, check_output_folder, make_output_folder
from metaopt.storage.history import METRICS_FILE, VALIDATION_FILE
from metaopt.storage.provenance import describe_problems
from metaopt.training.log import Averager, Log
from metaopt.training.tasks import GymnasiumTask, OptimizerTask, Task
from metaopt.workers.local import one_torch_thread

_AGENTS: dict[str, type[Agent]] = {"ppo": PPO, "dqn": DQN}
_LOG_ROWS = 100
_FEWEST_EPISODES_IN_A_MEAN = 20


def _problems_seen(config: Config) -> dict[str, Any]:
    run = config.run
    if run.problems is None:
        return {}
    problems = problem_set(run.problems, run.cec_data)
    sets = {
        "trained_on": problems,
        "validated_on": problems.for_validation(run.validation_episodes),
    }
    return {key: describe_problems(each, TRAINING_INSTANCES) for key, each in sets.items()}


class _Trainer:
    def __init__(self, config: Config, task: Task, agent: Agent, folder: Path) -> None:
        self._config, self._task, self._agent, self._folder = config, task, agent, folder
        self._experience = task.experience
        self._log, self._averager = Log(folder), Averager(task.action_names)
        self._lowest_badness: tuple[float, ...] = (math.inf,)
        self._episodes_logged = 0
        self._problems_seen = _problems_seen(config)
        self._began, self._learning_seconds = time.perf_counter(), 0.0

    def run(self, progress: bool) -> None:
        run, experience = self._config.run, self._experience
        bar = tqdm(
            total=run.steps, unit="step", unit_scale=True, disable=not progress, mininterval=1
        )
        with bar, contextlib.closing(self._log):
            bar.set_postfix_str(self._validate())
            while (before := experience.steps) < run.steps:
                began = time.perf_counter()
                metrics = self._agent.learn()
                self._learning_seconds += time.perf_counter() - began
                if not np.isfinite(metrics.get("loss", 0.0)):
                    raise InputError(
                        f"the loss is not finite after {experience.steps:,} steps; check the "
                        f"rewards or lower learning_rate. {self._folder} keeps the checkpoints"
                    )
                self._averager.add(metrics)
                bar.update(min(experience.steps, run.steps) - before)
                is_last = experience.steps >= run.steps
                if is_last or (experience.episodes and self._is_due(before, _LOG_ROWS)):
                    self._log_row()
                if self._is_due(before, run.validations):
                    bar.set_postfix_str(self._validate())
        if not self._agent.optimizer.state:
            warnings.warn(f"{run.steps:,} steps were too few for a single update", stacklevel=3)

    def _is_due(self, before: int, times: int) -> bool:
        """Whether the steps since `before` crossed one of `times` evenly spaced marks."""
        total = self._config.run.steps
        return self._experience.steps * times // total > before * times // total

    def _log_row(self) -> None:
        experience = self._experience
        recent = max(experience.episodes - self._episodes_logged, _FEWEST_EPISODES_IN_A_MEAN)
        self._episodes_logged = experience.episodes
        row = {"episodes": experience.episodes, "mean_return": math.nan}
        for key, values in experience.tallies.items():
            del values[:-recent]
            row[f"mean_{key}"] = float(np.mean(values))
        self._log.write(METRICS_FILE, experience.steps, row | self._averager.take())

    def _validate(self) -> str:
        task, agent, steps = self._task, self._agent, self._experience.steps
        figures = task.validate(agent.policy())
        seconds = round(time.perf_counter() - self._began, 1)
        self._log.write(VALIDATION_FILE, steps, figures | {"seconds": seconds})
        checkpoint = Checkpoint(
            self._config, steps, task.feature_names, task.action_names,
            dict(agent.actor.state_dict()), dict(agent.critic.state_dict()),
            self._learning_seconds, **self._problems_seen,
        )  # fmt: skip
        files = [f"{PERIODIC_FOLDER}/step-{steps}.pt", LAST]
        if steps == 0 or task.badness(figures) <= self._lowest_badness:
            self._lowest_badness = task.badness(figures)
            files.append(BEST)
        for file in files:
            replace(checkpoint, kept_as=Path(file).stem).save(self._folder / file)
        shown = [key for key in figures if key.partition("/")[0] == task.headline]
        return ", ".join(f"{key.rpartition('/')[2]} {figures[key]:.2f}" for key in shown)


def train(
    agent: str,
    out: PathLike,
    *,
    config: PathLike | None = None,
    progress: bool = True,
    **settings: Any,
) -> Path:
    """Train "ppo" or "dqn" into the new or empty folder `out`, and return that folder.

    `settings` are the keys of a config file, such as `env`, `problems`, `steps`, `seed` and
    `learning_rate`. They override the file `config`.
    """
    resolved = make_config(agent, settings, config)
    run = resolved.run
    check_output_folder(out)
    find_device(run.device)
    # Environment i is seeded with seed + i, so neighbouring seeds would share nearly all episodes.
    env_seed, agent_seed = np.random.default_rng(run.seed).integers(2**31, size=2).tolist()
    task = (OptimizerTask if run.is_ours else GymnasiumTask)(resolved, env_seed)
    with contextlib.closing(task.experience.envs), one_torch_thread():
        kind = _AGENTS[resolved.agent]
        learner = kind(task.experience, resolved.learning, run.steps, agent_seed, run.device)
        folder = make_output_folder(out)
        resolved.save(folder)
        _Trainer(resolved, task, learner, folder).run(progress)
    return folder
