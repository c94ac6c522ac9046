"""The agents' settings. The defaults suit small Gymnasium tasks; `storage.presets` has ours."""

# ruff: noqa: RUF009 (`setting` makes a field, not a shared default)

import math
from dataclasses import dataclass
from typing import ClassVar

from metaopt.inputs.errors import InputError
from metaopt.inputs.limits import MAX_ENVS, MAX_WIDTH
from metaopt.inputs.settings import Schedule, Settings, setting

_HIDDEN, _ACTIVATIONS = "widths of the hidden layers", ("tanh", "relu")
OR_A_SCHEDULE = "or a schedule such as 0:1e-3,1e6:1e-4"
GRADIENT_NORM = "gradients are clipped to this; 0 is off"
_MOST_OVERSHOOT = 1.1
# Stored configs rely on these: the first stands for an unset fragment, and they hold the second
# even where there is no KL penalty.
_UNSET_FRAGMENT, _IDLE_KL_TARGET = 64, 0.01


@dataclass(frozen=True)
class AgentSettings(Settings):
    """What every agent has."""

    usual_env: ClassVar[str] = "portfolio"

    envs: int = setting(16, "environments stepped together", 1, MAX_ENVS)
    network: str = setting("mlp", "the network's body", choices=("mlp", "rl-das"), fixed=True)
    hidden: tuple[int, ...] = setting((64, 64), _HIDDEN, 1, MAX_WIDTH, fixed=True)
    activation: str = setting("tanh", "of the hidden layers", choices=_ACTIVATIONS, fixed=True)
    gamma: float = setting(0.99, "the discount per step", high=1)
    critic_sees_error: bool = setting(
        False, "let the state value, but never the policy, read the run's log error", fixed=True
    )

    @property
    def samples(self) -> bool:
        """Whether the policy samples its actions when tested."""
        return False

    def overruled(self) -> dict[str, str]:
        """Each setting that has no effect, with the setting that is the reason."""
        return {}


@dataclass(frozen=True)
class GradientSettings(AgentSettings):
    update_rule: str = setting("adam", "of the weights", choices=("adam", "rmsprop"), fixed=True)
    learning_rate: Schedule = setting(1e-3, f"the first step size, {OR_A_SCHEDULE}", positive=True)
    final_learning_rate_share: float = setting(
        0.05, "the learning rate falls linearly to this share of itself", high=1
    )
    learning_rate_decay: float = setting(
        1.0, "a further factor on it for each 1,024 episodes", high=1, positive=True
    )
    max_gradient_norm: float = setting(0.5, GRADIENT_NORM)
    joint_gradient_norm: bool = setting(False, "clip both networks' gradients as one")

    def overruled(self) -> dict[str, str]:
        falls = ["final_learning_rate_share", "learning_rate_decay"]
        return dict.fromkeys(falls, "learning_rate") if type(self.learning_rate) is tuple else {}


@dataclass(frozen=True)
class PPOSettings(GradientSettings):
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
    conditional_heads: bool = setting(False, "later heads see the first choice", fixed=True)
    normalize_observations: bool = setting(True, "use the mean/std filter", fixed=True)
    normalize_values: bool = setting(True, "standardise the critic's targets", fixed=True)
    sample_at_test: bool = setting(False, "sample actions when tested, instead of the likeliest")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.gae and not self.critic:
            raise InputError("gae needs the critic; turn both off, and whole_episodes on")
        if not self.gae and not self.whole_episodes:
            raise InputError("without gae, returns need whole_episodes")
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

    @property
    def samples(self) -> bool:
        return self.sample_at_test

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
    hidden: tuple[int, ...] = setting((64,), f"{_HIDDEN} before the LSTM", 1, MAX_WIDTH, fixed=True)
    lstm_width: int = setting(64, "the LSTM's units", 1, 16_384, fixed=True)
    lstm_fragment: int = setting(16, "steps that gradients flow back through", 1)
    lstm_refresh: int = setting(10_000, "steps trained on between replays of the batch", 1)


@dataclass(frozen=True)
class DQNSettings(GradientSettings):
    hidden: tuple[int, ...] = setting((128, 128), _HIDDEN, 1, MAX_WIDTH, fixed=True)
    activation: str = setting("relu", "of the hidden layers", choices=_ACTIVATIONS, fixed=True)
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
