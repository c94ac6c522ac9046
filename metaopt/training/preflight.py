"""Checks before a training or a tuning starts or goes on.

It must fit in memory, by an estimate from the settings, and it must have the problems, the code and
the config that it began with.
"""

import contextlib
import functools
import importlib.metadata
import itertools
import math
import platform
import sys
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, cast

from metaopt.agents.config import CONFIG_FILE, Config, read_config
from metaopt.agents.experience import Experience
from metaopt.agents.ppo import PPOSettings
from metaopt.agents.settings import AgentSettings
from metaopt.files.fingerprints import Fingerprint, Fingerprints, difference
from metaopt.files.journal import Journal, digest
from metaopt.inputs.errors import InputError
from metaopt.inputs.limits import array_bytes, require_memory
from metaopt.inputs.references import is_reference, resolve
from metaopt.objectives.parsing import problem_set
from metaopt.solvers.arguments import paths_from, problem_digests
from metaopt.solvers.fingerprints import (
    code_fingerprint,
    method_fingerprints,
    problem_fingerprints,
)
from metaopt.solvers.lookup import learned_policy, with_policy
from metaopt.solvers.method import Method
from metaopt.solvers.shipped import FIRST_POLICY, POLICY_INPUT
from metaopt.solvers.tester import UNDERCUT, UndercutWarning
from metaopt.training.learner import Learner, RoomCheck, open_learner
from metaopt.training.tasks import OptimizerTask
from metaopt.training.tuning import TuningConfig
from metaopt.workers.pool import Workers

_FLOAT = 4  # bytes
_ATTENTION, _ATTENTION_WIDTH = ("attention", "gleet", "rlde-afl"), 200
_COPIES_OF_A_WEIGHT = 5  # itself, its gradient, Adam's two moments, and a checkpoint or a target
_COPIES_OF_AN_OBSERVATION = 6  # before and after a step, each as collected, stacked and filtered


@contextlib.contextmanager
def first_learner(config: Config, journal: Journal, require_room: RoomCheck) -> Iterator[Learner]:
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
    file = journal.folder / CONFIG_FILE
    if CONFIG_FILE in journal.job.inputs and file.exists():
        journal.hold_to({CONFIG_FILE: digest(written := read_config(file))})
        if written["steps"] == journal.job.arguments["steps"]:
            return
    if journal.job.inputs.pop(CONFIG_FILE, None):
        journal.save()  # so that a kill before the new digest is noted does not look like an edit
    config.save(journal.folder)
    journal.hold_to({CONFIG_FILE: digest(read_config(file))})


def must_repeat(journal: Journal) -> str | None:
    """Names this machine and release, if on them users' problems must give the same runs again."""
    problems = _user_problems(journal)
    if not problems or any(each.noise != "unlikely" for each in problems.values()):
        return None
    versions = [*map(importlib.metadata.version, ("numpy", "numba", "torch"))]
    return digest([platform.uname(), versions, sys.modules["metaopt"].__version__])


def require_room_to_learn(config: Config, experience: Experience) -> None:
    require_memory(_needs(config, experience))


def require_room_to_tune(
    tuning: TuningConfig, pool: Workers, config: Config, experience: Experience
) -> None:
    """Judged by the top of each range. All members' states are kept here, and saved as one."""
    require_room_to_learn(config, experience)
    members = tuning.tuning.members
    with contextlib.suppress(InputError):  # a repair may refuse this corner
        highest = {name: max(each.points) for name, each in tuning.space.ranges.items()}
        config = tuning.of_member(tuning.space.settle(highest))
    needs, at_once = _needs(config, experience), min(pool.count, members) * (pool.ray is None)
    networks, _, replay, _ = needs.values()
    filled = min(1.0, config.run.steps / (_count(config.learning, "replay_size") or 1))
    require_memory(
        {f"{name}, times {at_once:,} at once": at_once * size for name, size in needs.items()}
        | {f"the states of {members:,} members": 2 * members * (networks + filled * replay)}
    )


def user_parts(config: Config) -> dict[str, Any]:
    """The settings that may name a user's code."""
    run = config.run
    names = {f"the {key}": getattr(run, key) for key in ("actions", "features", "reward")}
    names["the agent"] = config.agent
    if is_reference(config.learning.network):
        names["the network"] = config.learning.network
    if run.pool:
        names["the pool's size"] = str(len(run.pool))
        names |= {f"the pool's member {k}": name for k, name in enumerate(run.pool, 1)}
    return names


def part_fingerprints(config: Config) -> Fingerprints:
    return {key: _part_fingerprint(name) for key, name in user_parts(config).items()}


def _hold_to_code(learner: Learner, journal: Journal) -> None:
    run = learner.config.run
    journal.hold_to_code(functools.partial(part_fingerprints, learner.config))
    if run.baselines:
        baselines = _baselines_as_they_began(cast(OptimizerTask, learner.task), journal)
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


def _baselines_as_they_began(task: OptimizerTask, journal: Journal) -> list[Method]:
    """Also makes the task validate against them, so that `learned` keeps its policy."""
    inputs, (random_actions, *baselines) = journal.job.inputs, task.validation.rivals
    policy = inputs.get(POLICY_INPUT, FIRST_POLICY if inputs else "")
    baselines = [with_policy(each, policy) for each in baselines]
    task.validation.rivals = [random_actions, *baselines]
    for found in filter(None, map(learned_policy, baselines)):
        inputs[POLICY_INPUT] = found
    return baselines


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


def _needs(config: Config, experience: Experience) -> dict[str, int]:
    settings = config.learning
    floats = _floats(settings, experience, config.run.steps)
    envs = array_bytes("the environments", lambda: experience.envs) // experience.count
    needs = {name: _FLOAT * count for name, count in floats.items()}
    return needs | {f"{settings.envs:,} environments": envs * settings.envs}


def _floats(settings: AgentSettings, experience: Experience, steps: int) -> dict[str, int]:
    inputs, outputs = experience.visible + experience.hints, experience.layout.outputs
    widths, memory = [inputs, *settings.hidden], _count(settings, "lstm_width")
    actor = _weights([*widths, outputs]) + 4 * memory * (widths[-1] + memory)
    critic_widths = [inputs, *getattr(settings, "critic_hidden", ())]
    # Critics with widths of their own come as two pairs of twins.
    critics = 4 * _weights(critic_widths) or actor * (not getattr(settings, "shared_layers", False))
    heads = _count(settings, "population_size") * widths[-1] * outputs
    batch = _count(settings, "batch_size")
    if isinstance(settings, PPOSettings):
        batch = min(settings.steps_per_batch, steps + settings.envs)
    per_step = _COPIES_OF_AN_OBSERVATION * inputs + 2 * sum(widths + critic_widths) + 8 * memory
    replay = _count(settings, "replay_size")
    seen, acting = experience.observations[0].size // inputs, experience.layout.members or 1
    per_step *= seen
    if settings.network in _ATTENTION:  # the scores of each pair, and the layers of each token
        per_step += seen * (seen + _ATTENTION_WIDTH) * (inputs if "afl" in settings.network else 4)
    stored = 2 * seen * inputs + acting * experience.layout.width + 2
    return {
        "the networks": _COPIES_OF_A_WEIGHT * (actor + critics) + heads,
        f"a batch of {batch:,} steps": batch * per_step,
        f"a replay buffer of {replay:,} steps": replay * stored,
    }


def _weights(widths: Sequence[int]) -> int:
    return sum(inputs * outputs for inputs, outputs in itertools.pairwise(widths))


def _count(settings: AgentSettings, name: str) -> int:
    """A setting that only some agents have."""
    return value if isinstance(value := getattr(settings, name, 0), int) else 0
