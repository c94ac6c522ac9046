"""One member's round, as a job that needs neither the caller's disk nor its imports.

What a member inherits from its ancestors, and its training folder.
"""

import contextlib
import math
import warnings
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import torch

from metaopt.agents.agent import State
from metaopt.agents.catalogue import find_agent
from metaopt.agents.checkpoint import BEST, LAST, Checkpoint, periodic_file
from metaopt.agents.config import Config
from metaopt.inputs.references import is_reference, reference_to, resolve
from metaopt.objectives.parsing import problem_set
from metaopt.training.learner import Diverged, Learner, open_learner
from metaopt.training.logs import METRICS_FILE, VALIDATION_FILE, Log, Row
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


@dataclass(frozen=True)
class MemberHistory:
    """Holds only tensors and plain values. Checkpoints are in their `plain` form."""

    state: State | None = None
    outcomes: torch.Tensor | None = None
    last: dict[str, Any] = field(default_factory=dict)
    best: dict[str, Any] = field(default_factory=dict)
    lowest_badness: tuple[float, ...] = (float("inf"),)
    metrics: list[Row] = field(default_factory=list)
    validations: list[Row] = field(default_factory=list)
    tables: dict[str, list[Row]] = field(default_factory=dict)  # the agent's own

    def after(self, report: Report, config: Config) -> "MemberHistory":
        last = report.checkpoint | {"config": config.table()}  # with the names that the user gave
        longer = {file: self.tables.get(file, []) + rows for file, rows in report.tables.items()}
        career = replace(
            self, state=report.state, outcomes=report.outcomes, last=last,
            metrics=[*self.metrics, *report.metrics], tables=self.tables | longer,
            validations=[*self.validations, report.validation],
        )  # fmt: skip
        if report.badness <= self.lowest_badness:
            return replace(career, best=last, lowest_badness=report.badness)
        return career

    def save_checkpoint(self, folder: Path) -> None:
        if self.last:
            Checkpoint.from_plain(self.last, folder).save(
                folder / periodic_file(self.last["steps"])
            )

    def save(self, folder: Path, baselines: Row) -> None:
        """As an ordinary training folder, whose config has the latest values."""
        if not self.last:
            return
        for plain, file in ((self.best, BEST), (self.last, LAST)):
            checkpoint = Checkpoint.from_plain(plain, folder)
            checkpoint.save(folder / file)
        checkpoint.config.save(folder)
        with contextlib.closing(Log(folder)) as log:
            log.write(METRICS_FILE, *self.metrics)
            log.write(VALIDATION_FILE, *(row | baselines for row in self.validations))
            for file, rows in self.tables.items():
                log.write(file, *rows)
