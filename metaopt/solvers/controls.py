"""Policies that cannot have learned from the state, in an agent's own environment."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from metaopt.agents.actions import ActionLayout
from metaopt.envs.episodes import Observations
from metaopt.envs.parts import ActionSet
from metaopt.kernels.arrays import Floats
from metaopt.solvers.steered import Chooser, ConstantActions, RandomActions, Steered

_MOST_CONSTANTS = 48
# Parameters are in percent of their range. DE's usual settings lie off an even grid.
_DE_GRID = list(itertools.product((30, 50, 70, 90), (10, 50, 90, 100)))
_DE_SETTINGS_PER_OPERATOR = [(50, 10), (50, 90), (80, 90)]


def _parameter_grid(names: Sequence[str], choices: int) -> Sequence[Sequence[int]]:
    if tuple(names) == ("f", "cr"):
        return _DE_GRID if choices == 1 else _DE_SETTINGS_PER_OPERATOR
    levels = max(n for n in range(1, 10) if n == 1 or choices * n ** len(names) <= _MOST_CONSTANTS)
    middles = [round(100 * (level + 0.5) / levels) for level in range(levels)]
    return list(itertools.product(middles, repeat=len(names)))


def constant_actions(actions: ActionSet) -> dict[str, ConstantActions]:
    """Every action, or a grid of at most 48 where there are more."""
    layout, constants = ActionLayout(actions.space), {}
    count = int(np.prod(layout.choices))
    numbers = np.linspace(0, count - 1, min(count, _MOST_CONSTANTS)).round().astype(int)
    parameters = actions.names[layout.logits :]
    for number, percents in itertools.product(numbers, _parameter_grid(parameters, len(numbers))):
        picks = np.unravel_index(number, layout.choices) if layout.choices else ()
        words = [actions.names[part][k] for part, k in zip(layout.slices, picks, strict=True)]
        words += [f"{name}{percent}" for name, percent in zip(parameters, percents, strict=True)]
        flat = *map(float, picks), *(percent / 50 - 1 for percent in percents)
        constants["-".join(words)] = ConstantActions(flat)
    return constants


def fixed_controls(actions: ActionSet) -> dict[str, Chooser]:
    """The controls that depend on the environment alone, by the ending of their names."""
    # With even odds, an untrained agent would beat random actions by its prior alone.
    random = RandomActions(ActionLayout(actions.space), actions.prior)
    constants = {f"constant-{name}": each for name, each in constant_actions(actions).items()}
    return {"random": random, **constants}


@dataclass(frozen=True)
class Blind(Steered):
    """At each step, repeats the action that the agent took at that step of a random run."""

    # By dimension, then step: the agent's flat actions, a row per run.
    schedule: Mapping[int, Sequence[Floats]] = field(default_factory=dict)

    def _choose(self, step: int, dim: int, observations: Observations, uniforms: Floats) -> Floats:
        if not (steps := self.schedule.get(dim)):  # every run ended on its starting points
            return super()._choose(step, dim, observations, uniforms)
        taken = steps[min(step, len(steps) - 1)]
        return taken[(uniforms[:, 0] * len(taken)).astype(np.int64)].astype(np.float64)
