"""The agents' settings. The defaults suit small Gymnasium tasks; `storage.presets` has ours."""

from dataclasses import dataclass

from metaopt.errors import InputError
from metaopt.settings import Settings, setting


@dataclass(frozen=True)
class AgentSettings(Settings):
    envs: int = setting(16, "environments stepped together", 1)
    network: str = setting("mlp", "the network's body", choices=("mlp", "rl-das"))
    hidden: tuple[int, ...] = setting((64, 64), "widths of the hidden layers", 1, 65_536)
    activation: str = setting("tanh", "of the hidden layers", choices=("tanh", "relu"))
    learning_rate: float = setting(1e-3, "Adam's first step size", positive=True)
    final_learning_rate_share: float = setting(
        0.05, "the learning rate falls linearly to this share of itself", high=1
    )
    learning_rate_decay: float = setting(
        1.0, "a further factor on it for each 1,024 episodes", high=1, positive=True
    )
    gamma: float = setting(0.99, "the discount per step", high=1)
    max_gradient_norm: float = setting(0.5, "gradients are clipped to this", positive=True)
    critic_sees_error: bool = setting(
        False, "let the state value, but never the policy, read the run's log error"
    )


@dataclass(frozen=True)
class PPOSettings(AgentSettings):
    fragment: int = setting(64, "steps per environment between updates", 1)
    whole_episodes: bool = setting(False, "collect one episode per environment instead")
    epochs: int = setting(10, "passes over each batch", 1)
    minibatches: int = setting(4, "minibatches in each pass", 1)
    gae_lambda: float = setting(0.95, "GAE's λ; 1 gives Monte Carlo returns", high=1)
    clip: float = setting(0.2, "the probability ratio is clipped to 1 ± this", positive=True)
    value_clip: float = setting(
        0.0, "clip changes of value to ± this and take the larger loss; 0 is off"
    )
    entropy: float = setting(0.003, "the weight of the entropy bonus")
    normalise: bool = setting(True, "standardise observations and value targets")
    sample_at_test: bool = setting(False, "sample actions when tested, instead of the likeliest")


@dataclass(frozen=True)
class DQNSettings(AgentSettings):
    hidden: tuple[int, ...] = setting((128, 128), "widths of the hidden layers", 1, 65_536)
    activation: str = setting("relu", "of the hidden layers", choices=("tanh", "relu"))
    max_gradient_norm: float = setting(10.0, "gradients are clipped to this", positive=True)
    double: bool = setting(True, "pick the next action online, and value it with the target")
    dueling: bool = setting(True, "learn a state value and advantages")
    n_step: int = setting(5, "rewards summed before bootstrapping", 1)
    replay_size: int = setting(100_000, "transitions kept", 1)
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


AGENT_SETTINGS: dict[str, type[AgentSettings]] = {"ppo": PPOSettings, "dqn": DQNSettings}
