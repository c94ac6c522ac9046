"""One member's round, as a job that needs neither the caller's disk nor its imports."""

import math
import warnings
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import torch

from metaopt.agents.catalogue import find_agent
from metaopt.agents.config import Config
from metaopt.agents.state import State
from metaopt.inputs.references import is_reference, reference_to, resolve
from metaopt.objectives.parsing import problem_set
from metaopt.training.learner import Diverged, Learner, open_learner
from metaopt.training.log import Row
from metaopt.training.tasks import OptimizerTask
from metaopt.training.tuning.space import Values
from metaopt.workers.local import usual_torch_defaults


class Job(NamedTuple):
    values: Values
    state: State | None  # None for an untrained member
    goal: int  # the steps to reach
    labels: tuple[int, ...]  # seed its episodes and its random numbers


@dataclass(frozen=True)
class Report:
    state: State
    checkpoint: dict[str, Any]
    metrics: list[Row]
    tables: dict[str, list[Row]]  # the agent's own, by file name
    validation: Row
    badness: tuple[float, ...]
    outcomes: torch.Tensor
    warnings: list[str]


class Coach:
    """Runs jobs. It holds as objects whatever the config only names."""

    def __init__(self, model: Learner, device: str = "cpu") -> None:
        base, run = model.config, model.config.run
        # The baselines run once for all members. Without an optimum, errors count from them.
        self._rival_runs = (
            model.task.validation.rival_runs if isinstance(model.task, OptimizerTask) else {}
        )
        run = replace(run, baselines=() if run.is_ours else None, device=device)
        self._base = replace(base, run=run)
        self._agent = find_agent(base.agent).load()
        self._spec = gymnasium.registry.get(run.env)
        names = {key: getattr(run, key) for key in ("actions", "features", "reward")}
        self._parts = {key: resolve(name) for key, name in names.items() if is_reference(name)}
        if run.problems is not None:
            self._parts["problems"] = problem_set(run.problems, run.cec_data)

    def __call__(self, job: Job) -> Report:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            with open_learner(self._config(job.values), *job.labels) as learner:
                if isinstance(learner.task, OptimizerTask):
                    learner.task.validation.rival_runs = self._rival_runs
                metrics, tables = _train(learner, job)
                validation = learner.validate()
                badness = learner.task.badness(validation)
                if not math.isfinite(badness[0]):
                    raise Diverged(f"its validation is not finite after {learner.steps:,} steps")
                return Report(
                    learner.state(), learner.checkpoint().plain(), metrics, tables, validation,
                    badness, torch.tensor(learner.task.outcomes, device="cpu"),
                    [str(each.message) for each in caught if isinstance(each.message, UserWarning)],
                )  # fmt: skip

    def _config(self, values: Values) -> Config:
        if self._spec is not None:
            gymnasium.registry.setdefault(self._spec.id, self._spec)
        names: dict[str, Any] = {key: reference_to(part) for key, part in self._parts.items()}
        run = replace(self._base.run, cec_data=None, **names)
        return Config(reference_to(self._agent), run, replace(self._base.learning, **values))


def _train(learner: Learner, job: Job) -> tuple[list[Row], dict[str, list[Row]]]:
    if job.state is not None:
        # The job's own generators stay, so that two copies of one donor go different ways.
        agent = {k: v for k, v in job.state["agent"].items() if k not in ("rng", "generator")}
        # So do its optimizers' step sizes, which come from the new settings.
        for name, own in vars(learner.agent).items():
            if isinstance(own, torch.optim.Optimizer) and name in agent:
                agent[name] = agent[name] | {"param_groups": own.state_dict()["param_groups"]}
        learner.restore(job.state | {"agent": agent})
        with usual_torch_defaults():
            learner.agent.abandon_episodes()
    rows, episodes = [], learner.experience.episodes
    tables: dict[str, list[Row]] = {}
    while learner.steps < job.goal:
        if row := learner.learn() or (learner.steps >= job.goal and learner.take_row()):
            rows.append(row)
        for file, new in learner.agent.new_rows.items():
            tables.setdefault(file, []).extend(
                {k: np.asarray(v).item() for k, v in x.items()} for x in new
            )
    if (
        rows
        and learner.experience.episodes == episodes
        and learner.steps < learner.config.run.steps
    ):
        warnings.warn(
            "no episode ended within a round, so members never see how episodes end; "
            "raise interval or lower envs",
            stacklevel=1,
        )
    return rows, tables
