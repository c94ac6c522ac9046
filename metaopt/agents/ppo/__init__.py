"""Proximal policy optimization (Schulman et al., arXiv:1707.06347), with or without an LSTM.

This module holds its settings and presets, and loads no torch. agent.py holds the learning rule.
"""

# ruff: noqa: RUF009 (`setting` makes a field, not a shared default)

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from metaopt.agents.settings import (
    ACTIVATIONS,
    HIDDEN,
    MEMBERS_PRESET,
    OR_A_SCHEDULE,
    PER_GENERATION,
    PORTFOLIOS,
    RL_DAS_NETWORK,
    RL_DAS_PRESET,
    RL_DAS_V0_PRESET,
    SHARED_NOISE,
    GradientSettings,
    Presets,
)
from metaopt.inputs.errors import InputError, whole_number
from metaopt.inputs.limits import MAX_WIDTH
from metaopt.inputs.settings import Schedule, setting

_MOST_OVERSHOOT = 1.1
# Stored configs rely on these: the first stands for an unset fragment, and they hold the second
# even where there is no KL penalty.
_UNSET_FRAGMENT, _IDLE_KL_TARGET = 64, 0.01
_SHORTEST_FRAGMENT = 16

_COMMON = {
    "envs": 256, "fragment": 32, "epochs": 4, "minibatches": 6, "learning_rate": 2e-3, "gamma": 1.0,
    "gae_lambda": 0.9, "critic_sees_error": True, "sample_at_test": True, "first_log_std": -0.5,
}  # fmt: skip
_PORTFOLIO = _COMMON | {
    "steps": 1_000_000, "activation": "relu", "learning_rate": 1.5e-3, "minibatches": 8,
    "gae_lambda": 0.65, "entropy": 0.012,
}  # fmt: skip
# A choice pays only if it is kept up, and a policy that samples keeps changing its mind. So these
# explore widely in training, and take their likeliest action when tested.
_STEERING = _COMMON | {
    "steps": 300_000, "fragment": 20, "activation": "relu", "minibatches": 8, "entropy": 0.03,
    "continuous_entropy": 0.003, "sample_at_test": False,
}  # fmt: skip
_RL_DAS = _COMMON | RL_DAS_PRESET | {
    "fragment": 10, "activation": "relu", "minibatches": 4, "gae_lambda": 0.5, "entropy": 0.01,
    "sample_at_test": False,
}  # fmt: skip
# The paper's reward and its 80 decisions hide what a choice is worth. Its critic sees little.
_RL_DAS_RECIPE = _RL_DAS | RL_DAS_NETWORK | {
    "problems": "cec2021:d10", "reward": "log-error", "period": 20_000, "gae_lambda": 0.8,
}  # fmt: skip
_RL_DAS_DECISIONS = 10
_PER_GENERATION = _COMMON | {"steps": 6_000_000, "fragment": 64, "gae_lambda": 0.97}
_RECURRENT = {"truncated_normal": True, "conditional_heads": True, "first_log_std": 0.0}


@dataclass(frozen=True)
class PPOSettings(GradientSettings):
    presets: ClassVar[Presets] = {
        **dict.fromkeys(PORTFOLIOS, _PORTFOLIO),
        "rl-das": _RL_DAS,
        "rl-das-recipe": _RL_DAS_RECIPE,
        "rl-das-v0": _COMMON
        | RL_DAS_V0_PRESET
        | {"gae_lambda": 1.0, "fragment": 80, "entropy": 0.01},
        "operator": _STEERING,
        "parameter": _STEERING,
        "mixed": _STEERING | {"entropy": 0.02},
        "members": _STEERING | MEMBERS_PRESET | {"epochs": 2},
        **dict.fromkeys(PER_GENERATION, _PER_GENERATION),
    }
    default_space: ClassVar[Mapping[str, str]] = {
        "learning_rate": "log:1e-4:1e-2",
        "entropy": "log:1e-4:3e-2",
        "clip": "linear:0.1:0.5",
        "gae_lambda": "linear:0.8:1",
    }

    activation: str = setting(
        "tanh", "of the hidden layers", choices=(*ACTIVATIONS, "leaky-relu"), fixed=True
    )
    batch_size: int | None = setting(
        None, "steps between updates; unless set, one fragment or episode per environment", 1
    )
    fragment: int | None = setting(
        None, "steps of an environment in a row; unless set, batch_size / envs, or else 64", 1
    )
    whole_episodes: bool = setting(False, "collect whole episodes instead of fragments")
    epochs: int = setting(10, "passes over each batch", 1)
    minibatches: int = setting(4, "minibatches in each pass", 1)
    minibatch_size: int | None = setting(None, "steps in a minibatch, instead of their number", 1)
    shuffle: bool = setting(True, "shuffle the batch before each pass")
    critic: bool = setting(True, "learn a state value", fixed=True)
    gae: bool = setting(True, "estimate advantages by GAE, instead of from whole returns")
    gae_lambda: float = setting(0.95, "GAE's λ; 1 gives Monte Carlo returns", high=1)
    clip: float = setting(0.2, "the probability ratio is clipped to 1 ± this", positive=True)
    clip_each_head: bool = setting(False, "clip each head's ratio, instead of their product")
    joint_ratio: bool = setting(False, "clip one ratio for all members, instead of each member's")
    shared_noise: float = setting(0.0, SHARED_NOISE, high=1)
    normalize_advantages: bool = setting(True, "standardise the advantages of each batch")
    refresh_targets: bool = setting(False, "work out values and advantages anew for each pass")
    kl_penalty: float = setting(0.0, "the first weight of the KL divergence; 0 is off")
    kl_target: float = setting(0.01, "the divergence that this weight adapts to", positive=True)
    value_weight: float = setting(0.5, "the weight of the squared value error")
    value_clip: float = setting(
        0.0, "clip changes of value to ± this and take the larger loss; 0 is off"
    )
    value_loss_cap: float = setting(0.0, "cap each squared value error at this; 0 is off")
    entropy: Schedule = setting(0.003, f"the weight of the entropy bonus, {OR_A_SCHEDULE}")
    continuous_entropy: Schedule | None = setting(None, "another weight for continuous actions")
    shared_layers: bool = setting(False, "the critic uses the actor's layers", fixed=True)
    free_log_std: bool = setting(True, "deviations do not depend on the state", fixed=True)
    first_log_std: float = setting(0.0, "where a free log std starts", -20, 20, fixed=True)
    truncated_normal: bool = setting(
        False, "draw bounded values from truncated normals, instead of clipping", fixed=True
    )
    tanh_means: bool = setting(False, "keep the means within the actions' range", fixed=True)
    deviation_range: tuple[float, ...] = setting(
        (), "the least and most deviation, as shares of an action's range", high=1, fixed=True
    )
    head_hidden: tuple[int, ...] = setting(
        (), "widths of further layers for each of the policy's heads", 1, MAX_WIDTH, fixed=True
    )
    value_hidden: tuple[int, ...] = setting(
        (), "widths of further layers for the state value", 1, MAX_WIDTH, fixed=True
    )
    conditional_heads: bool = setting(False, "later heads see the first choice", fixed=True)
    normalize_observations: bool = setting(True, "use the mean/std filter", fixed=True)
    normalize_values: bool = setting(True, "standardise the critic's targets", fixed=True)
    sample_at_test: bool = setting(False, "sample actions when tested, instead of the likeliest")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.gae and not self.critic:
            raise InputError("gae needs the critic; turn both off, and whole_episodes on")
        if not self.gae and not self.whole_episodes and self.gamma:
            raise InputError("without gae, returns need whole_episodes, or a gamma of 0")
        ends = self.deviation_range
        if ends and (len(ends) != 2 or ends[0] >= ends[1]):
            raise InputError(f"deviation_range must be two rising numbers, not {[*ends]}")
        if self.truncated_normal and (ends or self.tanh_means):
            raise InputError("truncated_normal goes with neither tanh_means nor deviation_range")
        if self.network == "rlde-afl" and self.normalize_observations:
            raise InputError("the rlde-afl network needs normalize_observations off")
        if self.whole_episodes and self.batch_size is None:
            return  # the batch's size is up to the episodes
        batch = self.batch_size or self.steps_per_batch
        if self.steps_per_batch > _MOST_OVERSHOOT * batch:
            raise InputError(
                f"{self.envs} envs with fragments of {self.steps_per_fragment} collect "
                f"{self.steps_per_batch:,} steps, over 10% more than batch_size ({batch:,})"
            )
        name = "minibatches" if self.minibatch_size is None else "minibatch_size"
        if (size := getattr(self, name)) > batch:
            raise InputError(f"{name} ({size:,}) must be at most the batch's {batch:,} steps")

    @classmethod
    def preset(cls, env: str, given: Mapping[str, Any]) -> dict[str, Any]:
        preset = super().preset(env, given)
        if "period" in preset and "budget" in given:
            preset["period"] = -(-given["budget"] // _RL_DAS_DECISIONS)
        elif "budget_per_dim" in given:
            preset.pop("period", None)
        if "batch_size" in given and preset.pop("fragment", None):  # few envs for a small batch
            batch = whole_number("batch_size", given["batch_size"], 1)
            preset["envs"] = min(preset["envs"], max(1, batch // _SHORTEST_FRAGMENT))
        return preset

    @property
    def samples(self) -> bool:
        return self.sample_at_test

    @property
    def recurrent_width(self) -> int:
        return 0

    @property
    def steps_per_fragment(self) -> int:
        if self.fragment is None and self.batch_size is not None:
            return math.ceil(self.batch_size / self.envs)
        return self.fragment or _UNSET_FRAGMENT

    @property
    def steps_per_batch(self) -> int:
        """With whole episodes, the fewest."""
        if self.whole_episodes:
            return self.batch_size or 1
        one_round = self.envs * self.steps_per_fragment
        return one_round * math.ceil((self.batch_size or 1) / one_round)

    def overruled(self) -> dict[str, str]:
        reasons = (
            ("fragment", "whole_episodes", self.whole_episodes),
            ("minibatches", "minibatch_size", self.minibatch_size is not None),
            ("gae_lambda", "gae", not self.gae),
            ("kl_target", "kl_penalty", not self.kl_penalty and self.kl_target != _IDLE_KL_TARGET),
            ("first_log_std", "free_log_std", not self.free_log_std),
        )
        return super().overruled() | {name: reason for name, reason, holds in reasons if holds}


@dataclass(frozen=True)
class RecurrentPPOSettings(PPOSettings):
    presets: ClassVar[Presets] = {
        env: {**preset, **_RECURRENT, "lstm_fragment": min(preset["fragment"] // 2, 16)}
        for env, preset in PPOSettings.presets.items()
    }

    hidden: tuple[int, ...] = setting((64,), f"{HIDDEN} before the LSTM", 1, MAX_WIDTH, fixed=True)
    lstm_width: int = setting(64, "the LSTM's units", 1, 16_384, fixed=True)
    lstm_fragment: int = setting(16, "steps that gradients flow back through", 1)
    lstm_refresh: int = setting(10_000, "steps trained on between replays of the batch", 1)

    @property
    def recurrent_width(self) -> int:
        return self.lstm_width
