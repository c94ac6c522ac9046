"""The built-in environments: their names, versions, Gymnasium ids, parts and defaults."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium

from metaopt.inputs.errors import InputError, fold, unknown

# Options that some of the action sets take, by their names as settings of training. There,
# `population` is left to users' agents.
ACTION_OPTIONS = {
    "period": "period", "optimizer": "optimizer", "pool": "pool", "env_population": "population",
}  # fmt: skip
NO_OPTIMUM = "-no-optimum"  # ends the name of a variant whose features do without the optimum


@dataclass(frozen=True)
class Entry:
    """One version of an environment. Stored trainings rely on it, so a change makes a new one.

    The parts are `module:attribute` paths, so that registering loads no kernel.
    """

    name: str
    id: str
    actions: str
    features: str
    problems: str = "bbob:d10"
    budget: int = 20_000
    reward: str = "log-error"
    options: Mapping[str, Any] = field(default_factory=dict)  # of its action set, unless given

    @property
    def version(self) -> int:
        return int(self.id.rpartition("-v")[2])


_PORTFOLIO, _RL_DAS = "metaopt.envs.portfolio.environment:", "metaopt.envs.rl_das:"
_ANYTIME = "metaopt.envs.portfolio.anytime:"
_STEERING = "metaopt.envs.steering:"
_POOL = ("nl-shade-rsp", "madde", "jde21")
_EACH_GENERATION = {"period": 1}
_MEMBERS = "metaopt.envs.members:"


def _paper(name: str, title: str, reward: str = "published", variant: str = "") -> Entry:
    """A published agent's, from its module in envs/published."""
    parts = f"metaopt.envs.published.{name.replace('-', '_')}:{title}"
    more = variant.title().replace("-", "")
    id = f"metaopt/{title}{more}-v0"
    return Entry(name + variant, id, f"{parts}Actions", f"{parts}{more}Features", reward=reward)


# Oldest first.
VERSIONS = (
    Entry("portfolio", "metaopt/Portfolio-v0", f"{_PORTFOLIO}PortfolioActions",
          f"{_PORTFOLIO}PortfolioFeatures"),
    Entry("portfolio", "metaopt/Portfolio-v1", f"{_ANYTIME}AnytimeActions",
          f"{_ANYTIME}AnytimeFeatures"),
    Entry("rl-das", "metaopt/RLDAS-v0", f"{_RL_DAS}PoolActions", f"{_RL_DAS}RLDASFeatures",
          "cec2021:f2:d10", 200_000, "descent", {"period": 2500, "pool": _POOL}),
    Entry("rl-das", "metaopt/RLDAS-v1", f"{_RL_DAS}PoolActions", f"{_RL_DAS}PoolFeatures",
          "cec2021:d10", 200_000, options={"pool": _POOL}),
    Entry("operator", "metaopt/Operator-v0", f"{_STEERING}OperatorActionsV0",
          f"{_STEERING}SteeringFeaturesV0", options=_EACH_GENERATION),
    Entry("operator", "metaopt/Operator-v1", f"{_STEERING}OperatorActions",
          f"{_STEERING}SteeringFeatures"),
    Entry("parameter", "metaopt/Parameter-v0", f"{_STEERING}ParameterActionsV0",
          f"{_STEERING}SteeringFeaturesV0", options=_EACH_GENERATION | {"optimizer": "de"}),
    Entry("parameter", "metaopt/Parameter-v1", f"{_STEERING}ParameterActions",
          f"{_STEERING}SteeringFeatures", options={"optimizer": "de"}),
    Entry("mixed", "metaopt/Mixed-v0", f"{_STEERING}MixedActionsV0",
          f"{_STEERING}SteeringFeaturesV0", options=_EACH_GENERATION),
    Entry("mixed", "metaopt/Mixed-v1", f"{_STEERING}MixedActions", f"{_STEERING}SteeringFeatures"),
    Entry("members", "metaopt/Members-v0", f"{_MEMBERS}MemberActions", f"{_MEMBERS}MemberFeatures",
          options={"optimizer": "de"}),
    _paper("de-ddqn", "DEDDQN"),
    _paper("de-dqn", "DEDQN"),
    _paper("lde", "LDE", "relative-improvement"),
    _paper("rl-hpsde", "RLHPSDE"),
    _paper("rlde-afl", "RLDEAFL", "descent"),
    _paper("rlde-afl", "RLDEAFL", "descent", NO_OPTIMUM),
    _paper("gleet", "GLEET", "descent-percent"),
    _paper("gleet", "GLEET", "descent-percent", NO_OPTIMUM),
    _paper("rlepso", "RLEPSO", "improved-or-not"),
    _paper("qlpso", "QLPSO"),
    _paper("rl-pso", "RLPSO"),
    _paper("nrlpso", "NRLPSO"),
)  # fmt: skip
ENVIRONMENTS = {entry.name: entry for entry in VERSIONS}  # the newest version of each


def _spellings() -> dict[str, Entry]:
    return {
        spelling: entry
        for entry in VERSIONS
        for versioned in (fold(entry.id), f"{entry.name}-v{entry.version}")
        for spelling in (versioned, versioned.rpartition("-v")[0])
    }


def find_entry(name: object, version: int | None = None) -> Entry:
    """By name or id. Without a version, here or in the name, it is the newest."""
    if not (entry := _spellings().get(fold(name)) if isinstance(name, str) else None):
        raise unknown("environment", name, ENVIRONMENTS)
    if version is None:
        return entry
    found = _spellings().get(f"{entry.name}-v{version}")
    if found is None:
        newest = ENVIRONMENTS[entry.name].version
        raise InputError(f"{entry.name} has no version {version}; the newest is {newest}")
    if entry is not found and names_version(name):
        raise InputError(f"{name} is version {entry.version}, so env_version cannot be {version}")
    return found


def names_version(name: object) -> bool:
    return bool(re.search(r"-v\d+$", fold(str(name))))


def is_ours(name: object) -> bool:
    return isinstance(name, str) and fold(name) in _spellings()


def find_gymnasium_id(name: object) -> str:
    """The id that `name` stands for, which is not one of ours."""
    if isinstance(name, str):
        if re.fullmatch(r"\w[\w.]*:[\w/.-]+", name):  # module:id, which Gymnasium imports
            return name
        for spec in sorted(gymnasium.registry.values(), key=lambda spec: -(spec.version or 0)):
            if fold(name) in (fold(spec.id), fold(spec.id).removesuffix(f"-v{spec.version}")):
                return spec.id
    raise unknown("environment", name, [*ENVIRONMENTS, *gymnasium.registry])


def register() -> None:
    for entry in VERSIONS:
        if entry.id not in gymnasium.registry:
            gymnasium.register(
                entry.id,
                entry_point="metaopt.envs.vector:OptimizerEnv",
                vector_entry_point="metaopt.envs.vector:OptimizerVectorEnv",
                kwargs={"env": entry.id},
            )
