"""Holds a training or a tuning to the problems, the code and the config that it began with."""

import contextlib
import functools
import importlib.metadata
import math
import platform
import sys
import warnings
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, cast

from metaopt.agents.config import CONFIG_FILE, FORMAT, Config
from metaopt.files.fingerprints import Fingerprint, Fingerprints, difference
from metaopt.files.journal import Journal, digest
from metaopt.inputs.errors import InputError
from metaopt.inputs.references import is_reference, resolve
from metaopt.inputs.text_files import read_toml
from metaopt.objectives.parsing import problem_set
from metaopt.solvers.arguments import paths_from, problem_digests
from metaopt.solvers.fingerprints import (
    code_fingerprint,
    method_fingerprints,
    problem_fingerprints,
)
from metaopt.solvers.lookup import find_methods
from metaopt.solvers.tester import UNDERCUT, UndercutWarning
from metaopt.training.footprint import require_room_to_learn
from metaopt.training.learner import Learner, RoomCheck, open_learner
from metaopt.training.tasks import OptimizerTask
from metaopt.training.tuning.settings import TuningConfig


@contextlib.contextmanager
def first_learner(
    config: Config, journal: Journal, require_room: RoomCheck = require_room_to_learn
) -> Iterator[Learner]:
    """An untrained learner, on the problems that the run began with."""
    paths = paths_from(Path(journal.job.directory), asdict(config.run))
    config = replace(config, run=replace(config.run, **paths))
    with open_learner(config, require_room=require_room) as learner:
        _hold_to_code(learner, journal)
        is_tuning, is_new = journal.job.command == "tune", not journal.state_file.exists()
        if _user_problems(journal) and (is_tuning or is_new):
            _try_problems(cast(OptimizerTask, learner.task), journal, is_new)
        yield learner


def keep_config(config: Config | TuningConfig, journal: Journal) -> None:
    """Write config.toml. An edit to it would have no effect, so it is refused."""
    if isinstance(config, TuningConfig):
        journal.hold_to_code(lambda: {"the repair": _part_fingerprint(config.tuning.repair)})
    if not (file := journal.folder / CONFIG_FILE).exists():
        config.save(journal.folder)
    journal.hold_to({CONFIG_FILE: digest(read_toml(file, FORMAT))})


def must_repeat(journal: Journal) -> str | None:
    """Names this machine and release, if on them users' problems must give the same runs again."""
    problems = _user_problems(journal)
    if not problems or any(each.noise != "unlikely" for each in problems.values()):
        return None
    versions = [*map(importlib.metadata.version, ("numpy", "numba", "torch"))]
    return digest([platform.uname(), versions, sys.modules["metaopt"].__version__])


def _hold_to_code(learner: Learner, journal: Journal) -> None:
    config, run = learner.config, learner.config.run
    names = {key: getattr(run, key) for key in ("actions", "features", "reward")}
    journal.hold_to_code(
        lambda: {
            f"the {k}": _part_fingerprint(name)
            for k, name in (names | {"agent": config.agent}).items()
        }
    )
    if run.baselines:
        baselines = find_methods(run.baselines)
        listed = Fingerprint({"their names": digest([each.name for each in baselines])})
        journal.hold_to_code(lambda: {"the list of baselines": listed})
        journal.hold_to_code(functools.partial(method_fingerprints, baselines))
    if run.problems:
        journal.hold_to(problem_digests(run.problems, learner.problems_seen))
        problems = problem_set(run.problems, run.cec_data)
        journal.hold_to_code(functools.partial(problem_fingerprints, problems))
    if not run.is_ours:
        envs: Any = learner.experience.envs
        spec, kind = envs.get_attr("spec")[0], type(envs.get_attr("unwrapped")[0])
        made_with = spec.entry_point, spec.kwargs, spec.max_episode_steps
        things = {"the environment": kind, "the environment's registration": made_with}
        journal.hold_to_code(lambda: {key: code_fingerprint(each) for key, each in things.items()})


def _try_problems(task: OptimizerTask, journal: Journal, is_new: bool) -> None:
    """Refuse a user's problem whose optimum is wrong, or whose values have changed.

    The baselines' validation runs show both, and are due anyway.
    """
    with warnings.catch_warnings():
        if is_new:  # episodes would end at that optimum, with the highest reward
            warnings.simplefilter("error", UndercutWarning)
        try:
            bests = task.validation.rival_runs["random-actions"]["best"].tolist()
        except UndercutWarning as found:
            raise InputError(f"{found.args[1]}{UNDERCUT}; correct that, or leave it out") from None
    journal.forget_state(_user_problems(journal))
    if machine := must_repeat(journal):
        finite = {f"{machine}-{k}": best for k, best in enumerate(bests) if math.isfinite(best)}
        present = Fingerprint(values=finite)
        held = journal.job.fingerprints.get("an objective", present)
        if not difference(held, present) or task.validation.repeats():
            journal.hold_to_code(lambda: {"an objective": present})


def _part_fingerprint(name: str | None) -> Fingerprint:
    if is_reference(name):
        return Fingerprint(code_fingerprint(resolve(name)).parts | {"its name": "own"})
    return Fingerprint({"its name": str(name)})


def _user_problems(journal: Journal) -> Fingerprints:
    return {k: each for k, each in journal.job.fingerprints.items() if "its bounds" in each.parts}
