"""Policies that cannot have learned from the state, in an agent's own environment."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from metaopt.agents.networks.actions import ActionLayout
from metaopt.envs.episodes import Episodes
from metaopt.envs.parts import ActionSet
from metaopt.kernels.arrays import Floats, Ints
from metaopt.solvers.method import TUNED
from metaopt.solvers.policy_method import Chooser, ConstantActions, PolicyMethod, RandomActions

_MOST_CONSTANTS, _LONGEST_NAME = 48, 48
# Parameters are in percent of their range. DE's usual settings lie off an even grid.
_DE_GRID = list(itertools.product((30, 50, 70, 90), (10, 50, 90, 100)))
_DE_SETTINGS_PER_OPERATOR = [(50, 10), (50, 90), (80, 90)]


def _parameter_grid(names: Sequence[str], choices: int) -> Sequence[Sequence[int]]:
    if tuple(names) == ("f", "cr"):
        return _DE_GRID if choices == 1 else _DE_SETTINGS_PER_OPERATOR
    levels = max(n for n in range(1, 10) if n == 1 or choices * n ** len(names) <= _MOST_CONSTANTS)
    middles = [round(100 * (level + 0.5) / levels) for level in range(levels)]
    return list(itertools.product(middles, repeat=len(names)))


def spell_action(actions: ActionSet, flat: Sequence[float]) -> str:
    """Its choices, then its parameters in percent of their range."""
    layout = ActionLayout(actions.space)
    picks, values = flat[: len(layout.choices)], flat[len(layout.choices) :]
    words = [actions.names[part][int(k)] for part, k in zip(layout.slices, picks, strict=True)]
    parameters = zip(actions.names[layout.logits :], values, strict=True)
    return "-".join(words + [f"{name}{round(50 * value + 50, 1):g}" for name, value in parameters])


def is_grid_complete(actions: ActionSet) -> bool:
    layout = ActionLayout(actions.space)
    return not layout.continuous and math.prod(layout.choices) <= _MOST_CONSTANTS


def constant_actions(actions: ActionSet) -> dict[str, ConstantActions]:
    """Every action, or a grid of at most 48 where there are more."""
    layout, constants = ActionLayout(actions.space), dict[str, ConstantActions]()
    count = math.prod(layout.choices)  # may be far beyond int64
    size = min(count, _MOST_CONSTANTS)
    numbers = [round(Fraction(k * (count - 1), max(1, size - 1))) for k in range(size)]
    parameters = actions.names[layout.logits :]
    for number, percents in itertools.product(numbers, _parameter_grid(parameters, size)):
        picks, rest = [], number
        for options in reversed(layout.choices):
            rest, pick = divmod(rest, options)
            picks.append(float(pick))
        flat = *reversed(picks), *(percent / 50 - 1 for percent in percents)
        name = spell_action(actions, flat)
        is_short = len(name) <= _LONGEST_NAME and f"constant-{name}" != TUNED
        constants[name if is_short else f"grid-{len(constants) + 1}"] = ConstantActions(flat)
    return constants


def random_actions(actions: ActionSet, layout: ActionLayout | None = None) -> RandomActions:
    # With even odds, an untrained agent would beat random actions by its prior alone.
    return RandomActions(layout or ActionLayout(actions.space, actions.member_axis), actions.prior)


def fixed_controls(actions: ActionSet) -> dict[str, Chooser]:
    """The controls that depend on the environment alone, by the ending of their names."""
    constants = {f"constant-{name}": each for name, each in constant_actions(actions).items()}
    return {"random": random_actions(actions), **constants}


@dataclass(frozen=True)
class Blind(PolicyMethod):
    """At each step, repeats the action that the agent took at that step of a random run."""

    # By dimension, then step: the agent's flat actions, a row per run.
    schedule: Mapping[int, Sequence[Floats]] = field(default_factory=dict)

    def _choose(self, step: int, episodes: Episodes, rows: Ints, uniforms: Floats) -> Floats:
        if not (steps := self.schedule.get(episodes.engine.max_dim)):  # no run got to a step
            return super()._choose(step, episodes, rows, uniforms)
        taken = steps[min(step, len(steps) - 1)]
        return taken[(uniforms.reshape(len(rows), -1)[:, 0] * len(taken)).astype(np.int64)].astype(
            np.float64
        )
