"""The settings that agents share. Each learning rule extends them in its folder's __init__.py.

A field's default is the agent's *general default*, which suits small Gymnasium tasks. A *preset*
replaces some of them for one environment; presets were chosen on validation instances. Stored files
that are older than a setting get its general default, so that must behave as before it existed.
"""

# ruff: noqa: RUF009 (`setting` makes a field, not a shared default)

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from metaopt.inputs.errors import InputError, choose
from metaopt.inputs.limits import MAX_ENVS, MAX_WIDTH
from metaopt.inputs.references import is_reference
from metaopt.inputs.settings import Schedule, Settings, setting

HIDDEN, ACTIVATIONS = "widths of the hidden layers", ("tanh", "relu")
NETWORKS = ("mlp", "rl-das", "attention", "gleet", "rlde-afl")
OR_A_SCHEDULE = "or a schedule such as 0:1e-3,1e6:1e-4"
SHARED_NOISE = "with a member axis, the share of members that explore alike in a step"
GRADIENT_NORM = "gradients are clipped to this; 0 is off"

# By environment, as "operator-v0" for an older version, or by a recipe's name for its preset. They
# may hold a run's settings too.
Presets = Mapping[str, Mapping[str, Any]]
STEERING = ("operator", "parameter", "mixed")
PORTFOLIOS = ("portfolio", "portfolio-v0")
PER_GENERATION = tuple(f"{env}-v0" for env in STEERING)  # these decide in every generation
STEPS_PER_ENV = 400  # the fewest in a short training, so that episodes end
# An episode is costly and its outcome noisy, so one large validation picks better than many small.
RL_DAS_PRESET = {"envs": 128, "steps": 60_000, "validations": 1, "validation_episodes": 400}
# A step holds a row for every member, so fewer of them fit.
MEMBERS_PRESET = {
    "envs": 64, "steps": 200_000, "hidden": (32, 32), "validations": 4, "shared_noise": 0.85,
}  # fmt: skip
RL_DAS_NETWORK = {"network": "rl-das", "hidden": (64, 16), "activation": "tanh"}
RL_DAS_V0_PRESET = RL_DAS_NETWORK | {
    "envs": 128, "steps": 300_000, "validations": 3, "validation_episodes": 100,
}  # fmt: skip


def fitted_to_steps(preset: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """A short run gets fewer environments, so that episodes end."""
    if "envs" in preset and "steps" in given:
        return {**preset, "envs": min(preset["envs"], max(1, given["steps"] // STEPS_PER_ENV))}
    return dict(preset)


@dataclass(frozen=True)
class AgentSettings(Settings):
    """What every agent has. A subclass inherits the presets of the class that it extends."""

    default_env: ClassVar[str] = "portfolio"
    presets: ClassVar[Presets] = {
        **{env: {"envs": 256, "gamma": 1.0, "steps": 1_000_000} for env in PORTFOLIOS},
        "rl-das": RL_DAS_PRESET | {"gamma": 1.0},
        "rl-das-v0": {"envs": 128, "gamma": 1.0, "steps": 300_000},
        **{env: {"envs": 256, "gamma": 1.0, "steps": 300_000} for env in STEERING},
        **{env: {"envs": 256, "gamma": 1.0, "steps": 6_000_000} for env in PER_GENERATION},
    }
    default_space: ClassVar[Mapping[str, str]] = {}  # what `tune` varies unless told otherwise

    envs: int = setting(16, "environments stepped together", 1, MAX_ENVS)
    network: str = setting(
        "mlp", f"what comes before the hidden layers: {', '.join(NETWORKS)}, or module:attribute",
        fixed=True,
    )  # fmt: skip
    hidden: tuple[int, ...] = setting((64, 64), HIDDEN, 1, MAX_WIDTH, fixed=True)
    activation: str = setting("tanh", "of the hidden layers", choices=ACTIVATIONS, fixed=True)
    gamma: float = setting(0.99, "the discount per step", high=1)
    critic_sees_error: bool = setting(
        False, "let the state value, but never the policy, read the run's log error", fixed=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not is_reference(self.network):
            object.__setattr__(self, "network", choose("network", self.network, NETWORKS))
        if self.network == "rlde-afl" and self.critic_sees_error:
            raise InputError("critic_sees_error does not apply to the rlde-afl network")

    @classmethod
    def preset(cls, env: str, given: Mapping[str, Any]) -> dict[str, Any]:
        """The preset for `env`, if there is one, fitted to the settings that the user has `given`.

        Of the given values, only `steps` and `budget` have been converted yet.
        """
        return fitted_to_steps(cls.presets.get(env, {}), given)

    @property
    def samples(self) -> bool:
        """Whether the policy samples its actions when tested."""
        return False

    def overruled(self) -> dict[str, str]:
        """Each setting that has no effect, with the setting that is the reason."""
        return {}


@dataclass(frozen=True)
class GradientSettings(AgentSettings):
    """What PPO and DQN share."""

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
