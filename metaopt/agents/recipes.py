"""The published methods, each as a learning rule with its settings, on its paper's environment.

docs/reference/published.md says where these depart from the papers, and why.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from metaopt.envs.registry import NO_OPTIMUM
from metaopt.inputs.errors import fold


@dataclass(frozen=True)
class Recipe:
    agent: str
    env: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    preset: str = ""  # of the agent, which `settings` override


_PLAIN_DQN = {
    "dueling": False, "n_step": 1, "epsilon_start": 0.1, "epsilon_end": 0.1, "learning_rate": 1e-4,
    "final_learning_rate_share": 1.0, "updates_per_step": 1,
}  # fmt: skip
_PLAIN_GRADIENT = {
    "minibatches": 1, "normalize_advantages": False, "normalize_observations": False,
    "normalize_values": False, "entropy": 0.0, "final_learning_rate_share": 1.0,
    "joint_ratio": True, "sample_at_test": True, "hidden": (), "activation": "relu",
    "free_log_std": False,
}  # fmt: skip
# With one pass over a batch the ratio is 1, so PPO's gradient is REINFORCE's.
_REINFORCE = _PLAIN_GRADIENT | {"critic": False, "gae": False, "epochs": 1, "max_gradient_norm": 0}
_BOUNDED_GAUSSIAN = {"tanh_means": True, "deviation_range": (0.01, 0.7)}
_SHORT_SEGMENTS = _PLAIN_GRADIENT | _BOUNDED_GAUSSIAN | {
    "fragment": 10, "epochs": 3, "gae_lambda": 1.0, "refresh_targets": True, "value_weight": 1.0,
    "gamma": 0.999, "clip": 0.1, "value_clip": 0.1, "max_gradient_norm": 0.1,
}  # fmt: skip
_TURNS = {"validations": 2, "validation_episodes": 64}  # a run takes 20,000 steps
_BY_PARTICLE = _TURNS | {
    "envs": 256, "gamma": 0.8, "learning_rate": 1.0, "final_learning_rate_share": 0.1,
    "action_is_state": True, "sample_at_test": True, "steps": 10_000_000,
}  # fmt: skip
_GLEET = _SHORT_SEGMENTS | {
    "network": "gleet", "shared_layers": True, "head_hidden": (32, 8), "value_hidden": (32, 16),
    "activation": "leaky-relu", "normalize_values": True, "envs": 16, "learning_rate": 1e-4,
    "steps": 64_000, "validations": 2, "validation_episodes": 64,
}  # fmt: skip
_RLDE_AFL = _SHORT_SEGMENTS | {
    "network": "rlde-afl", "shared_layers": True, "head_hidden": (32,), "value_hidden": (16, 8),
    "deviation_range": (0.1, 0.7), "gamma": 0.99, "clip": 0.2, "value_clip": 0.2,
    "max_gradient_norm": 1.0, "envs": 1, "learning_rate": 1e-4, "steps": 8_000, "validations": 2,
    "validation_episodes": 24,
}  # fmt: skip

RECIPES = {
    "rl-das": Recipe("ppo", "metaopt/RLDAS-v0", preset="rl-das-recipe"),
    "de-ddqn": Recipe("dqn", "metaopt/DEDDQN-v0", _PLAIN_DQN | _TURNS | {
        "hidden": (100,) * 4, "target_interval": 1_000, "envs": 64, "batch_size": 128,
        "steps": 4_000_000,
    }),
    "de-dqn": Recipe("dqn", "metaopt/DEDQN-v0", _PLAIN_DQN | {
        "hidden": (10, 10), "gamma": 0.8, "double": False, "target_interval": 1, "envs": 64,
        "batch_size": 64, "replay_size": 6_400, "steps": 1_000_000,
    }),
    "lde": Recipe("recurrent-ppo", "metaopt/LDE-v0", _REINFORCE | {
        "whole_episodes": True, "lstm_width": 50, "lstm_fragment": 50, "deviation_range": (0, 1),
        "learning_rate": 5e-3, "envs": 32, "steps": 2_000_000,
    }),
    "rl-hpsde": Recipe("q-learning", "metaopt/RLHPSDE-v0", {
        "envs": 256, "learning_rate": 0.8, "gamma": 0.5, "sample_at_test": True, "steps": 300_000,
    }),
    "rlde-afl": Recipe("ppo", "metaopt/RLDEAFL-v0", _RLDE_AFL),
    f"rlde-afl{NO_OPTIMUM}": Recipe("ppo", "metaopt/RLDEAFLNoOptimum-v0", _RLDE_AFL),
    "gleet": Recipe("ppo", "metaopt/GLEET-v0", _GLEET),
    f"gleet{NO_OPTIMUM}": Recipe("ppo", "metaopt/GLEETNoOptimum-v0", _GLEET),
    "rlepso": Recipe("ppo", "metaopt/RLEPSO-v0", _SHORT_SEGMENTS | {
        "head_hidden": (64, 32), "value_hidden": (16, 8), "envs": 64, "learning_rate": 3e-4,
        "env_population": 100, "steps": 1_000_000, "validation_episodes": 128,
    }),
    "qlpso": Recipe("q-learning", "metaopt/QLPSO-v0", _BY_PARTICLE),
    "rl-pso": Recipe("ppo", "metaopt/RLPSO-v0", _REINFORCE | _BOUNDED_GAUSSIAN | _TURNS | {
        "gamma": 0.0, "fragment": 4, "head_hidden": (32, 8), "envs": 256, "learning_rate": 1e-4,
        "steps": 10_000_000,
    }),
    "nrlpso": Recipe("q-learning", "metaopt/NRLPSO-v0", _BY_PARTICLE),
}  # fmt: skip


def find_recipe(given: object) -> Recipe | None:
    return RECIPES.get(fold(given)) if isinstance(given, str) else None
