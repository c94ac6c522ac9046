"""The built-in environments: their names, Gymnasium ids, parts and defaults."""

import re
from dataclasses import dataclass

import gymnasium

from metaopt.inputs.errors import fold, unknown

ACTION_OPTIONS = ("period", "optimizer", "pool")  # each is taken by some of the action sets


@dataclass(frozen=True)
class Entry:
    """The parts are `module:attribute` paths, so that registering loads no kernel."""

    id: str
    actions: str
    features: str
    problems: str = "bbob:d10"
    budget: int = 20_000
    reward: str = "log-error"


_GENERATION_FEATURES = "metaopt.envs.generation:GenerationFeatures"

ENVIRONMENTS = {
    "portfolio": Entry(
        "metaopt/Portfolio-v0",
        "metaopt.envs.portfolio.environment:PortfolioActions",
        "metaopt.envs.portfolio.environment:PortfolioFeatures",
    ),
    "rl-das": Entry(
        "metaopt/RLDAS-v0",
        "metaopt.envs.rl_das:PoolActions",
        "metaopt.envs.rl_das:RLDASFeatures",
        problems="cec2021:f2:d10",  # Schwefel
        budget=200_000,
        reward="descent",
    ),
    "operator": Entry(
        "metaopt/Operator-v0",
        "metaopt.envs.generation:OperatorActions",
        _GENERATION_FEATURES,
    ),
    "parameter": Entry(
        "metaopt/Parameter-v0",
        "metaopt.envs.generation:ParameterActions",
        _GENERATION_FEATURES,
    ),
    "mixed": Entry(
        "metaopt/Mixed-v0", "metaopt.envs.generation:MixedActions", _GENERATION_FEATURES
    ),
}


def find_environment(name: object) -> str:
    """One of our names, or else the Gymnasium id that `name` stands for."""
    if isinstance(name, str):
        for ours, entry in ENVIRONMENTS.items():
            if fold(name) in (ours, fold(entry.id), fold(entry.id).removesuffix("-v0")):
                return ours
        if re.fullmatch(r"\w[\w.]*:[\w/.-]+", name):  # module:id, which Gymnasium imports
            return name
        for spec in sorted(gymnasium.registry.values(), key=lambda spec: -(spec.version or 0)):
            if fold(name) in (fold(spec.id), fold(spec.id).removesuffix(f"-v{spec.version}")):
                return spec.id
    raise unknown("environment", name, [*ENVIRONMENTS, *gymnasium.registry])


def register() -> None:
    for name, entry in ENVIRONMENTS.items():
        if entry.id not in gymnasium.registry:
            gymnasium.register(
                entry.id,
                entry_point="metaopt.envs.vector:OptimizerEnv",
                vector_entry_point="metaopt.envs.vector:OptimizerVectorEnv",
                kwargs={"env": name},
            )
