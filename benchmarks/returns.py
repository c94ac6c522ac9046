"""Tests a policy without any of the trainer's code."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

Act = Callable[[Any], Any]


def mean_return(env: str, act: Act, episodes: int, seed: int = 12_345) -> float:
    """Over fresh episodes, in a plain Gymnasium loop."""
    envs = gymnasium.make_vec(env, episodes, "sync")
    observations, _ = envs.reset(seed=seed)
    returns, going = np.zeros(episodes), np.ones(episodes, bool)
    while going.any():
        observations, rewards, terminated, truncated, _ = envs.step(act(observations))
        returns += rewards * going
        going &= ~(terminated | truncated)
    return returns.mean()
