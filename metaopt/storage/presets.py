"""Defaults that depend on the environment. They were chosen on validation instances."""

from typing import Any

_PPO = {
    "envs": 256, "fragment": 32, "epochs": 4, "minibatches": 6, "learning_rate": 2e-3, "gamma": 1.0,
    "gae_lambda": 0.9, "critic_sees_error": True, "sample_at_test": True,
}  # fmt: skip
_DQN = {
    "envs": 256, "gamma": 1.0, "critic_sees_error": True, "replay_size": 500_000,
    "batch_size": 512, "updates_per_step": 2, "epsilon_start": 0.5, "epsilon_end": 0.03,
}  # fmt: skip

_PER_GENERATION = {
    "ppo": _PPO | {"steps": 6_000_000, "fragment": 64, "gae_lambda": 0.97},
    "dqn": _DQN | {"steps": 3_000_000, "n_step": 20, "updates_per_step": 1},
}

# RL-DAS's network, with settings that learn in minutes. The authors' are in runs/rl-das-*.toml.
_RL_DAS = {
    "envs": 128, "network": "rl-das", "hidden": (64, 16), "activation": "tanh",
    "steps": 300_000, "validations": 3, "validation_episodes": 100,
}  # fmt: skip

PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    "portfolio": {"ppo": _PPO | {"steps": 1_000_000}, "dqn": _DQN | {"steps": 1_000_000}},
    "rl-das": {
        "ppo": _PPO | _RL_DAS | {"gae_lambda": 1.0, "fragment": 80, "entropy": 0.01},
        "dqn": _DQN | _RL_DAS | {"n_step": 10, "batch_size": 256, "steps": 200_000},
    },
    "operator": _PER_GENERATION,
    "parameter": _PER_GENERATION,
    "mixed": _PER_GENERATION,
}
