"""Tabular Q-learning (Watkins, 1989), for observations that are one of a few states.

This module holds its settings, and loads no torch. agent.py holds the learning rule.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from metaopt.agents.settings import AgentSettings, Presets
from metaopt.inputs.settings import setting


@dataclass(frozen=True)
class QLearningSettings(AgentSettings):
    default_env: ClassVar[str] = "qlpso"
    presets: ClassVar[Presets] = {}
    default_space: ClassVar[Mapping[str, str]] = {"learning_rate": "log:0.01:1"}

    learning_rate: float = setting(0.1, "the first step size (α)", high=1, positive=True)
    final_learning_rate_share: float = setting(
        1.0, "the learning rate falls linearly to this share of itself", high=1
    )
    action_is_state: bool = setting(
        False, "members take turns, and a member's next state is its own last action"
    )
    sample_at_test: bool = setting(False, "draw from softmax Q when tested, as in training")

    @property
    def samples(self) -> bool:
        return self.sample_at_test
