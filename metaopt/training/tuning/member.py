"""One member's round, as a job for a worker that has neither the caller's disk nor its imports."""

import math
import warnings
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import torch

from metaopt.agents.agent import State
from metaopt.agents.catalogue import find_agent
from metaopt.agents.config import Config
from metaopt.inputs.references import is_reference, reference_to, resolve
from metaopt.objectives.parsing import problem_set
from metaopt.solvers.arguments import as_text
from metaopt.training.learner import Diverged, Learner, open_learner
from metaopt.training.logs import LogRow
from metaopt.training.preflight import require_room_to_learn
from metaopt.training.tasks import OptimizerTask
from metaopt.training.tuning.space import Values
from metaopt.workers.local import usual_torch_defaults


class RoundJob(NamedTuple):
    values: Values
    state: State | None  # None for an untrained member
    goal: int  # the steps to reach
    labels: tuple[int, ...]  # seed its episodes and its random numbers


@dataclass(frozen=True)
class RoundResult:
    state: State
    checkpoint: dict[str, Any]
    metrics: list[LogRow]
    tables: dict[str, list[LogRow]]  # the agent's further logs, by file name
    validation: LogRow
    badness: tuple[float, ...]
    outcomes: torch.Tensor
    warnings: list[str]


class MemberTrainer:
    """Runs jobs. It holds as objects whatever the config only names, so that they travel too."""

    def __init__(self, model: Learner, device: str = "cpu") -> None:
        base, run = model.config, model.config.run
        # The baselines run once for all members. Without an optimum, errors count from them.
        self._rival_runs = (
            model.task.validation.rival_runs if isinstance(model.task, OptimizerTask) else {}
        )
        run = replace(run, baselines=() if run.is_ours else None, device=device)
        self._base = replace(base, run=run)
        self._agent = find_agent(base.agent).load()
        network = base.learning.network
        self._network = {"network": resolve(network)} if is_reference(network) else {}
        self._spec = gymnasium.registry.get(run.env)
        names = {key: getattr(run, key) for key in ("actions", "features", "reward")}
        self._parts = {key: resolve(name) for key, name in names.items() if is_reference(name)}
        self._pool = run.pool and run.action_options["pool"]
        if run.problems is not None:
            self._parts["problems"] = problem_set(run.problems, run.cec_data)

    def __call__(self, job: RoundJob) -> RoundResult:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            config = self._config(job.values)
            with open_learner(config, *job.labels, require_room=require_room_to_learn) as learner:
                if isinstance(learner.task, OptimizerTask):
                    learner.task.validation.rival_runs = self._rival_runs
                if job.state is not None:
                    _take_over(learner, job.state)
                metrics, tables = _train(learner, job.goal)
                validation = learner.validate()
                badness = learner.task.badness(validation)
                if not math.isfinite(badness[0]):
                    raise Diverged(f"its validation is not finite after {learner.steps:,} steps")
                return RoundResult(
                    learner.state(), learner.checkpoint().table(), metrics, tables, validation,
                    badness, torch.tensor(learner.task.outcomes, device="cpu"),
                    [str(each.message) for each in caught if isinstance(each.message, UserWarning)],
                )  # fmt: skip

    def _config(self, values: Values) -> Config:
        if self._spec is not None:
            gymnasium.registry.setdefault(self._spec.id, self._spec)
        names: dict[str, Any] = {key: reference_to(part) for key, part in self._parts.items()}
        names["pool"] = as_text("pool", self._pool)
        run = replace(self._base.run, cec_data=None, **names)
        network: Any = {key: reference_to(part) for key, part in self._network.items()}
        learning = replace(self._base.learning, **values, **network)
        return Config(reference_to(self._agent), run, learning)


def _take_over(learner: Learner, state: State) -> None:
    """Go on from a member's state, with the learner's own settings and fresh episodes."""
    # The learner's generators stay, so that two copies of one donor go different ways.
    agent = {k: v for k, v in state["agent"].items() if k not in ("rng", "generator")}
    # So do its optimizers' step sizes, which come from the new settings.
    for name, value in vars(learner.agent).items():
        if isinstance(value, torch.optim.Optimizer) and name in agent:
            agent[name] = agent[name] | {"param_groups": value.state_dict()["param_groups"]}
    learner.restore(state | {"agent": agent})
    with usual_torch_defaults():
        learner.agent.abandon_episodes()


def _train(learner: Learner, goal: int) -> tuple[list[LogRow], dict[str, list[LogRow]]]:
    """Returns the rows for metrics.csv, and those for the agent's further logs."""
    rows, episodes_before = [], learner.experience.episodes
    tables: dict[str, list[LogRow]] = {}
    while learner.steps < goal:
        if row := learner.learn() or (learner.steps >= goal and learner.take_row()):
            rows.append(row)
        for file, new_rows in learner.agent.new_rows.items():
            tables.setdefault(file, []).extend(
                {key: np.asarray(value).item() for key, value in each.items()} for each in new_rows
            )
    is_last_round = learner.steps >= learner.config.run.steps
    if rows and learner.experience.episodes == episodes_before and not is_last_round:
        warnings.warn(
            "no episode ended within a round, so members never see how episodes end; "
            "raise interval or lower envs",
            stacklevel=1,
        )
    return rows, tables
