"""Defaults that depend on the environment. They were chosen on validation instances."""

from typing import Any

from metaopt.agents.catalogue import AGENTS
from metaopt.agents.settings import AgentSettings

_PPO = {
    "envs": 256, "fragment": 32, "epochs": 4, "minibatches": 6, "learning_rate": 2e-3, "gamma": 1.0,
    "gae_lambda": 0.9, "critic_sees_error": True, "sample_at_test": True, "first_log_std": -0.5,
}  # fmt: skip
_RECURRENT = _PPO | {"truncated_normal": True, "conditional_heads": True, "first_log_std": 0.0}
_DQN = {
    "envs": 256, "gamma": 1.0, "critic_sees_error": True, "replay_size": 500_000,
    "batch_size": 512, "updates_per_step": 2, "epsilon_start": 0.5, "epsilon_end": 0.03,
}  # fmt: skip

_PORTFOLIO_PPO = {
    "steps": 1_000_000, "activation": "relu", "learning_rate": 1.5e-3, "minibatches": 8,
    "gae_lambda": 0.65, "entropy": 0.012,
}  # fmt: skip

_PER_GENERATION = {
    "ppo": _PPO | {"steps": 6_000_000, "fragment": 64, "gae_lambda": 0.97},
    "recurrent-ppo": _RECURRENT | {"steps": 3_000_000, "fragment": 64, "gae_lambda": 0.97},
    "dqn": _DQN | {"steps": 3_000_000, "n_step": 20, "updates_per_step": 1},
}

# RL-DAS's network, with settings that learn in minutes. The authors' are in runs/rl-das-*.toml.
_RL_DAS = {
    "envs": 128, "network": "rl-das", "hidden": (64, 16), "activation": "tanh",
    "steps": 300_000, "validations": 3, "validation_episodes": 100,
}  # fmt: skip

_RL_DAS_PPO = _RL_DAS | {"gae_lambda": 1.0, "fragment": 80, "entropy": 0.01}

_PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    "portfolio": {
        "ppo": _PPO | _PORTFOLIO_PPO,
        "recurrent-ppo": _RECURRENT | _PORTFOLIO_PPO,
        "dqn": _DQN | {"steps": 1_000_000},
    },
    "rl-das": {
        "ppo": _PPO | _RL_DAS_PPO,
        "recurrent-ppo": _RECURRENT | _RL_DAS_PPO,
        "dqn": _DQN | _RL_DAS | {"n_step": 10, "batch_size": 256, "steps": 200_000},
    },
    "operator": _PER_GENERATION,
    "parameter": _PER_GENERATION,
    "mixed": _PER_GENERATION,
}


def preset(env: str, settings: type[AgentSettings]) -> dict[str, Any]:
    """A user's agent gets the preset of the agent whose settings it extends, or a minimal one."""
    if env not in _PRESETS:
        return {}
    presets = {AGENTS[name].settings: each for name, each in _PRESETS[env].items()}
    minimal = {key: _PRESETS[env]["ppo"][key] for key in ("envs", "gamma", "steps")}
    return next((presets[kind] for kind in settings.__mro__ if kind in presets), minimal)
