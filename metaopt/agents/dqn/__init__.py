"""Deep Q-learning (Mnih et al., 2015), double (arXiv:1509.06461) and dueling (arXiv:1511.06581).

This module holds its settings and presets, and loads no torch. agent.py holds the learning rule.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from metaopt.agents.settings import (
    ACTIVATIONS,
    GRADIENT_NORM,
    HIDDEN,
    MEMBERS_PRESET,
    PER_GENERATION,
    PORTFOLIOS,
    RL_DAS_PRESET,
    RL_DAS_V0_PRESET,
    SHARED_NOISE,
    STEERING,
    GradientSettings,
    Presets,
)
from metaopt.inputs.errors import InputError, true_or_false
from metaopt.inputs.limits import MAX_WIDTH
from metaopt.inputs.settings import setting

_COMMON = {
    "envs": 256, "gamma": 1.0, "critic_sees_error": True, "replay_size": 500_000,
    "batch_size": 512, "updates_per_step": 2, "epsilon_start": 0.5, "epsilon_end": 0.03,
}  # fmt: skip
_STEERING = _COMMON | {
    "steps": 300_000, "hidden": (64, 64), "batch_size": 256, "updates_per_step": 3,
    "target_interval": 60,
}  # fmt: skip
_RL_DAS = _STEERING | RL_DAS_PRESET | {
    "envs": 256, "n_step": 2, "updates_per_step": 8, "target_interval": 50, "epsilon_start": 1.0,
    "epsilon_end": 0.3, "exploration_share": 0.6,
}  # fmt: skip
_MEMBERS = _STEERING | MEMBERS_PRESET | {
    "replay_size": 30_000, "batch_size": 128, "updates_per_step": 1,
}  # fmt: skip
_PER_GENERATION = _COMMON | {"steps": 3_000_000, "n_step": 20, "updates_per_step": 1}


@dataclass(frozen=True)
class DQNSettings(GradientSettings):
    presets: ClassVar[Presets] = {
        **dict.fromkeys(PORTFOLIOS, _COMMON | {"steps": 1_000_000}),
        "rl-das": _RL_DAS,
        "rl-das-v0": _COMMON
        | RL_DAS_V0_PRESET
        | {"n_step": 10, "batch_size": 256, "steps": 200_000},
        **dict.fromkeys(STEERING, _STEERING),
        "members": _MEMBERS,
        **dict.fromkeys(PER_GENERATION, _PER_GENERATION),
    }
    default_space: ClassVar[Mapping[str, str]] = {
        "learning_rate": "log:1e-4:5e-3",
        "epsilon_end": "log:0.01:0.2",
        "target_interval": "log:20:500",
    }

    hidden: tuple[int, ...] = setting((128, 128), HIDDEN, 1, MAX_WIDTH, fixed=True)
    activation: str = setting("relu", "of the hidden layers", choices=ACTIVATIONS, fixed=True)
    max_gradient_norm: float = setting(10.0, GRADIENT_NORM)
    double: bool = setting(True, "pick the next action online, and value it with the target")
    dueling: bool = setting(True, "learn a state value and advantages", fixed=True)
    n_step: int = setting(5, "rewards summed before bootstrapping", 1)
    replay_size: int = setting(100_000, "transitions kept", 1, fixed=True)
    batch_size: int = setting(128, "transitions in each update", 1)
    updates_per_step: int = setting(2, "updates after each step of all environments", 1)
    target_interval: int = setting(
        100, "updates between copies to the target network; 1 is no target", 1
    )
    epsilon_start: float = setting(1.0, "the first share of random actions", high=1)
    epsilon_end: float = setting(0.02, "the last share of random actions", high=1)
    exploration_share: float = setting(
        0.3, "the part of training over which ε moves between the two", high=1, positive=True
    )
    shared_noise: float = setting(0.0, SHARED_NOISE, high=1)
    epsilon_decay: float = setting(
        1.0, "a further factor on ε for each 1,024 episodes", high=1, positive=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.replay_size < max(self.batch_size, self.envs):
            raise InputError(
                f"replay_size ({self.replay_size}) must be at least batch_size "
                f"({self.batch_size}) and envs ({self.envs})"
            )
        if self.critic_sees_error and not self.dueling:
            raise InputError("critic_sees_error needs dueling, which keeps the state value apart")

    @classmethod
    def preset(cls, env: str, given: Mapping[str, Any]) -> dict[str, Any]:
        preset = super().preset(env, given)
        if not true_or_false("dueling", given.get("dueling", True)):
            preset["critic_sees_error"] = False
        return preset
