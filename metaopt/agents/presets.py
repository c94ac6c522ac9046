"""Defaults that depend on the environment. They were chosen on validation instances."""

from typing import Any

from metaopt.agents.catalogue import AGENTS
from metaopt.agents.erl.settings import ERLSettings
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

# Critics favour greedy steps here, which stall DE. So evolution leads, judging by whole episodes,
# and the encoder moves slowly. DE needs varied parameters, so every policy keeps its noise.
_ERL = {
    "steps": 12_000_000, "envs": 16, "test_episodes": 24, "normalize_observations": True,
    "hidden": (32,), "critic_hidden": (64, 64), "embedding_width": 32, "critic_sees_error": True,
    "sample_at_test": True, "exploration_noise": 0.75, "population_size": 32,
    "full_fitness_probability": 1.0, "mutation_fraction": 0.04, "large_mutation_probability": 0.12,
    "gamma": 1.0, "n_step": 400, "batch_size": 256, "updates_per_frame": 3e-4,
    "policy_learning_rate_share": 0.01, "sync_interval": 5,
}  # fmt: skip
_SYNCED_EACH_GENERATION = ("HalfCheetah", "Hopper", "Ant", "Walker2d", "Humanoid")  # as published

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

_STEPS_PER_ENV = 400  # about an episode
_ERL_STEPS_PER_MEMBER = 20 * _STEPS_PER_ENV  # for twenty generations
_ERL_FEWEST_MEMBERS, _ERL_FEWEST_UPDATES = 4, 300


def preset(env: str, settings: type[AgentSettings]) -> dict[str, Any]:
    """A user's agent gets the preset of the agent whose settings it extends, or a minimal one."""
    if issubclass(settings, ERLSettings):
        if env in _PRESETS:
            return _ERL
        return {"sync_interval": 1} if env.partition("-")[0] in _SYNCED_EACH_GENERATION else {}
    if env not in _PRESETS:
        return {}
    presets = {AGENTS[name].settings: each for name, each in _PRESETS[env].items()}
    minimal = {key: _PRESETS[env]["ppo"][key] for key in ("envs", "gamma", "steps")}
    return next((presets[kind] for kind in settings.__mro__ if kind in presets), minimal)


def scaled_down(usual: dict[str, Any], settings: type[AgentSettings], steps: int) -> dict[str, Any]:
    """A preset for a run of `steps`: a short one gets fewer environments, so that episodes end."""
    per_env = _STEPS_PER_ENV
    if issubclass(settings, ERLSettings):
        members = max(_ERL_FEWEST_MEMBERS, steps // _ERL_STEPS_PER_MEMBER)
        updates = min(1.0, _ERL_FEWEST_UPDATES / steps)
        per_env = usual["population_size"] * _ERL_STEPS_PER_MEMBER
        usual = usual | {
            "population_size": min(usual["population_size"], members),
            "updates_per_frame": max(usual["updates_per_frame"], updates),
        }
    return usual | {"envs": min(usual["envs"], max(1, steps // per_env))}
