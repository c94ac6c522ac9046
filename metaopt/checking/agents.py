"""Checks an agent, by training it briefly twice, and by resuming it."""

import functools
import tempfile
import warnings
from pathlib import Path
from typing import Any

import torch

from metaopt.agents.checkpoint import (
    LAST,
    from_bytes,
    load_checkpoint,
    periodic_checkpoints,
    to_bytes,
)
from metaopt.agents.config import make_config
from metaopt.checking.findings import Findings
from metaopt.objectives.suites import problem
from metaopt.solvers.lookup import find_method
from metaopt.solvers.method import Run
from metaopt.training.learner import open_learner
from metaopt.training.start import train

_BRIEFLY: dict[str, Any] = {
    "problems": "bbob:f24:d2", "budget": 400, "steps": 2_000, "envs": 16, "validations": 1,
    "validation_episodes": 1, "baselines": (),
}  # fmt: skip


def _weights(file: Path) -> torch.Tensor:
    return torch.cat([each.ravel().double() for each in load_checkpoint(file).actor.values()])


def _first_and_last_weights(agent: Any, settings: dict[str, Any]) -> list[torch.Tensor]:
    with tempfile.TemporaryDirectory() as out, warnings.catch_warnings(action="ignore"):
        folder = train(agent, out, progress=False, **_BRIEFLY | settings)
        sphere = problem("bbob", 1, 1, 2)  # has an optimum, which some features need
        find_method(folder / LAST).run([Run(sphere, 0)], _BRIEFLY["budget"])
        return [_weights(periodic_checkpoints(folder)[0]), _weights(folder / LAST)]


def _resumes_alike(agent: Any, settings: dict[str, Any]) -> bool:
    config, ends, saved = make_config(agent, _BRIEFLY | settings), [], None
    for _ in range(2):
        with warnings.catch_warnings(action="ignore"), open_learner(config) as learner:
            if saved is None:
                while learner.steps < config.run.steps // 2:
                    learner.learn()
                saved = to_bytes(learner.snapshot())
            else:
                learner.resume(from_bytes(saved))
            while learner.steps < config.run.steps:
                learner.learn()
            ends.append(learner.checkpoint().actor.values())
    return all(map(torch.equal, *ends))


def check_agent(agent: Any, settings: dict[str, Any], findings: Findings) -> None:
    training = functools.partial(_first_and_last_weights, agent, settings)
    if (weights := findings.attempt(training)) is None:
        return
    first, last = weights
    if last.isnan().any():
        findings.add("its weights become NaN")
    elif torch.equal(first, last):
        findings.add(f"its actor has not changed after {_BRIEFLY['steps']:,} steps")
    elif (again := findings.attempt(training)) and not torch.equal(again[1], last):
        findings.add("it is not repeatable: the same seed gives other weights")
    elif findings.attempt(functools.partial(_resumes_alike, agent, settings), "resuming") is False:
        findings.add("its state is incomplete: a resumed training ends with other weights")
