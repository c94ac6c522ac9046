"""Tiny environments with known answers, and a way to train on them."""

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from metaopt.agents.experience import Experience

torch.set_num_threads(1)  # as in the trainer


class Corridor(gymnasium.Env):
    """Four steps right pay 1. A step left pays 0.2 at once, and ends the episode."""

    observation_space, action_space = spaces.Discrete(5), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.position = 0
        return 0, {}

    def step(self, action):
        if action == 0:
            return self.position, 0.2, True, False, {}
        self.position += 1
        return self.position, float(self.position == 4), self.position == 4, False, {}


class Endless(gymnasium.Env):
    """Pays 1 a step, and stops after five: by a time limit, or else for good."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def __init__(self, terminates=False):
        self.terminates = terminates

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.ones(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        return np.ones(1, np.float32), 1.0, self.terminates, self.steps == 5, {}


class Aim(gymnasium.Env):
    """Pays for naming the sign of the observation, and for a value near 10 + 5 times it."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Tuple((spaces.Discrete(2), spaces.Box(0, 20, (1,))))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.x, {}

    def step(self, action):
        reward = float(action[0] == (self.x[0] > 0)) - abs(action[1][0] - 10 - 5 * self.x[0]) / 5
        return self.x, reward, True, False, {}


class Recall(gymnasium.Env):
    """Shows a sign once, and asks for it 2 to 5 steps later. Guessing pays 0.5."""

    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sign, self.left = self.np_random.integers(2), self.np_random.integers(2, 6)
        return np.array([2 * self.sign - 1, 0], np.float32), {}

    def step(self, action):
        asked, self.left = self.left == 0, self.left - 1
        observation = np.array([0, self.left == 0], np.float32)
        return observation, float(asked and action == self.sign), asked, False, {}


class Wage(gymnasium.Env):
    """Pays 1 plus the first action, and stops after `length` steps: by a time limit or for good."""

    observation_space, action_space = spaces.Box(0, 9, (1,)), spaces.Box(-1, 1, (2,))

    def __init__(self, length=4, terminates=False, has_clock=True):
        self.length, self.terminates, self.has_clock = length, terminates, has_clock

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        ends, seen = self.steps == self.length, np.float32([self.steps * self.has_clock])
        return seen, 1.0 + action[0], ends and self.terminates, ends and not self.terminates, {}


def experience_of(makers):
    def vector(makers):
        return SyncVectorEnv(makers, autoreset_mode=AutoresetMode.DISABLED)

    return Experience(vector(makers), seed=0, make_envs=lambda count, _: vector(makers[:1] * count))


def untrained(kind, settings, make, steps=10**9, seed=0):
    return kind(experience_of([make] * settings.envs), settings, steps, seed)


def trained(kind, settings, make, steps):
    agent = untrained(kind, settings, make, steps)
    while agent.progress < 1:
        agent.learn()
    return agent
