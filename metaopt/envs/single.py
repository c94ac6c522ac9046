"""The single Gymnasium environment: a batch of one."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode

from metaopt.envs.episodes import Observations
from metaopt.envs.vector import OptimizerVectorEnv


def _first_entries(info: dict[str, Any]) -> dict[str, Any]:
    return {key: values[0].item() for key, values in info.items() if not key.startswith("_")}


class OptimizerEnv(gymnasium.Env[Observations, Any]):
    """Takes the keywords of `OptimizerVectorEnv`.

    It renders nothing. `render_mode` is ignored, since Stable-Baselines3 always asks for one.
    """

    def __init__(self, render_mode: str | None = None, **keywords: Any) -> None:
        self.batch = OptimizerVectorEnv(1, autoreset_mode=AutoresetMode.DISABLED, **keywords)
        self.observation_space = self.batch.single_observation_space
        self.action_space = self.batch.single_action_space
        self.feature_names, self.action_names = self.batch.feature_names, self.batch.action_names

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observations, dict[str, Any]]:
        super().reset(seed=seed)
        self.batch.generators[0] = self.np_random
        if seed is not None:
            self.batch.best_seen.forget(0)
        observations, info = self.batch.reset(options=options)
        return observations[0], _first_entries(info)

    def step(self, action: Any) -> tuple[Observations, float, bool, bool, dict[str, Any]]:
        if isinstance(self.action_space, gymnasium.spaces.Tuple) and np.iterable(action):
            batched: Any = tuple([part] for part in action)
        else:
            batched = [action]
        observations, rewards, terminated, _, info = self.batch.step(batched)
        return observations[0], float(rewards[0]), bool(terminated[0]), False, _first_entries(info)

    def close(self) -> None:
        self.batch.close()
