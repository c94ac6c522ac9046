"""`check`: tells what kind of part a user has written, and has it tried out."""

import dataclasses
from typing import Any

import numpy as np

from metaopt.checking.findings import Findings
from metaopt.checking.runs import check_environment, check_runs
from metaopt.envs.portfolio.environment import MEMBERS
from metaopt.envs.registry import find_entry
from metaopt.envs.rewards import Progress
from metaopt.envs.user_parts import find_reward
from metaopt.inputs.contracts import class_of
from metaopt.inputs.errors import InputError, fold
from metaopt.inputs.references import resolve
from metaopt.kernels.arrays import Floats
from metaopt.optimizers.catalogue import names_optimizer
from metaopt.solvers.lookup import find_method
from metaopt.solvers.method import Baseline

# The first error, and the errors before and after the step. The first two differ only in the gain.
_STEPS = [(100, 10, 10), (100, 10, 0.1), (100, 1e-7, 0), (1e300, 1e300, 1e300), (1e300, 1e300, 1)]

# Each role, with the attributes that give it away. The first that fits is taken.
_TELLING_ATTRIBUTES = {
    "an agent": ("learn",),
    "an action set": ("act", "apply", "steer"),
    "a portfolio member": ("feature_names",),
    "an optimizer": ("ask", "tell"),
    "a feature set": ("observe", "observe_members"),
}

# The keywords of `check` that each role can be tried with.
_KEYWORDS = {
    "an agent": ("env", "actions", "features", "reward"),
    "a feature set": ("env", "actions"),
    "an action set": ("env", "features"),
}


def check(
    part: Any,
    *,
    env: str = "portfolio",
    actions: Any = None,
    features: Any = None,
    reward: Any = None,
) -> None:
    """Try out your own optimizer, portfolio member, action set, feature set, reward or agent.

    Raises an InputError that lists what it breaks. `part` is the class or function, or
    `module:attribute`, or a built-in optimizer's or member's name. An agent is tried in `env`, with
    any `actions`, `features` and `reward` that you give. Features take `actions` in the same way,
    and actions take `features`.
    """
    given, part, findings = part, find_part(part), Findings()
    role, entry = role_of(part), find_entry(env)
    env = entry.id
    keywords = {"actions": actions, "features": features, "reward": reward}
    others = {key: each for key, each in keywords.items() if each is not None}
    for key in others if entry.name == "portfolio" else [*others, "env"]:
        if key not in _KEYWORDS.get(role, ()):
            roles = " or ".join(sorted(each for each, keys in _KEYWORDS.items() if key in keys))
            verb = "apply" if key.endswith("s") else "applies"
            raise InputError(f"{key} {verb} to {roles}, not to {role}")
    others |= {key: resolve(others[key]) for key in ("actions", "features") if key in others}
    if role == "an agent":
        from metaopt.checking.agents import check_agent  # torch takes seconds to import

        check_agent(part, {"env": env} | others, findings)
    elif role == "a feature set":
        check_environment(env, {"features": part} | others, findings, tries_actions=False)
    elif role == "an action set":
        check_environment(env, {"actions": part} | others, findings, tries_actions=True)
    elif role == "a portfolio member":
        check_environment(env, {"pool": [part]}, findings, tries_actions=False)
    elif role == "a reward":
        _check_reward(part, findings)
    elif method := findings.attempt(lambda: find_method(part)):
        check_runs(method, findings)
    if findings.faults:
        name = given if isinstance(given, str) else getattr(class_of(part), "__name__", "it")
        numbered = (f"({k}) {fault}" for k, fault in enumerate(findings.faults, 1))
        raise InputError(f"{name} fails as {role}: {' '.join(numbered)}")


def find_part(given: Any) -> Any:
    if names_optimizer(given):
        return find_method(given)
    return resolve(MEMBERS.get(fold(given), given) if isinstance(given, str) else given)


def role_of(part: Any) -> str:
    if isinstance(part, Baseline):
        return "an optimizer"
    if {"forward", "ask", "observe", "steer"}.intersection(dir(class_of(part))) == {"forward"}:
        raise InputError("a network needs no check: a training tries it before it starts")
    for role, marks in _TELLING_ATTRIBUTES.items():
        if any(hasattr(class_of(part), mark) for mark in marks):
            return role
    if callable(part) and not isinstance(class_of(part), type):
        return "a reward"
    raise InputError(
        f"{part!r} is no part: an optimizer has ask and tell, an action set also act, a feature "
        "set observe, an agent learn, and a reward is a function"
    )


def _check_reward(given: Any, findings: Findings) -> None:
    """On steps that range from no gain to the largest possible."""

    def rewards(rows: slice = slice(None)) -> Floats:
        paid = find_reward(given)(progress := _progress(rows))
        if not np.array_equal(dataclasses.astuple(progress), dataclasses.astuple(_progress(rows))):
            findings.add("it alters the arrays that it is given")
        return paid

    if (paid := findings.attempt(rewards)) is None:
        return
    if paid[1] < paid[0]:
        findings.add("it pays less for a gain than for none; agents maximise the reward")
    if not np.array_equal(findings.attempt(rewards), paid):  # type: ignore[arg-type]
        findings.add("it is not repeatable: the same step gets another reward")
        return
    alone = findings.attempt(lambda: [rewards(slice(k, k + 1))[0] for k in range(len(_STEPS))])
    if alone is not None and not np.allclose(alone, paid, rtol=1e-9, atol=0):
        findings.add("a run's reward depends on the other runs in its batch")


def _progress(rows: slice) -> Progress:
    first, before, after = np.array(_STEPS, np.float64)[rows].T.copy()
    steps = np.full(len(first), 3)
    return Progress(first, before, after, after == 0, steps, 10 * steps, steps / 30)
