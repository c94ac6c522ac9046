"""Takes any Gymnasium environment back to where it was, by playing its episode again."""

import copy
from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium import spaces


class Replayable(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Notes how the episode under way began, and its actions.

    That fixes the episode if the environment draws only from `np_random` and `reset` forgets the
    episodes before, as Gymnasium asks of it.
    """

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env)
        self._seed: int | None = None
        self._generator: Any = None  # its state before a reset without a seed
        self._actions: list[Any] = []
        self._observation: Any = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._seed, self._actions = seed, []
        self._generator = self.np_random.bit_generator.state if seed is None else None
        self._observation, info = self.env.reset(seed=seed, options=options)
        return self._observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        self._actions.append(action if np.isscalar(action) else copy.deepcopy(action))
        result = self.env.step(action)
        self._observation = result[0]
        return result

    def snapshot(self) -> dict[str, Any]:
        return {
            "seed": self._seed,
            "generator": self._generator,
            "actions": self.action_space.to_jsonable(self._actions),
            "observation": self._seen(),
        }

    def restore(self, snapshot: dict[str, Any]) -> bool:
        """Returns whether the episode came out as it was."""
        if snapshot["generator"] is not None:
            self.np_random.bit_generator.state = snapshot["generator"]
        self.reset(seed=snapshot["seed"])
        for action in self.action_space.from_jsonable(snapshot["actions"]):
            if any(self.step(action)[2:4]):
                return False
        return np.array_equal(self._seen(), snapshot["observation"], equal_nan=True)

    def _seen(self) -> Any:
        return np.array(spaces.flatten(self.observation_space, self._observation), np.float64)
