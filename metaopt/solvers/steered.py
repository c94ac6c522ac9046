"""A policy in an environment, as a method."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from metaopt.agents.actions import ActionLayout
from metaopt.engine.engine import Engine
from metaopt.envs.episodes import Episodes, Observations
from metaopt.errors import InputError
from metaopt.kernels.arrays import Floats
from metaopt.kernels.streams import fill_uniform, new_streams, seed_stream
from metaopt.solvers.method import Method, Run


class Chooser(Protocol):
    def act(self, observations: Observations, uniforms: Floats) -> Floats:
        """Flat actions (see `agents.actions`), given a uniform number for each entry."""


@dataclass(frozen=True)
class ConstantActions:
    action: Sequence[float]

    def act(self, observations: Observations, uniforms: Floats) -> Floats:
        return np.tile(self.action, (len(observations), 1))


@dataclass(frozen=True)
class RandomActions:
    layout: ActionLayout

    def act(self, observations: Observations, uniforms: Floats) -> Floats:
        split = len(self.layout.choices)
        picks = np.floor(uniforms[:, :split] * self.layout.choices)
        return np.column_stack([picks, 2 * uniforms[:, split:] - 1])


@dataclass(frozen=True)
class Steered(Method):
    """`features` and `actions` are the names that the chooser expects, where it has any."""

    name: str
    env: str
    options: Mapping[str, Any]
    chooser: Chooser
    features: Sequence[str] | None = None
    actions: Sequence[str] | None = None

    def check(self, dims: Sequence[int], budget: int) -> None:
        for dim in dims:
            self._episodes(1, [dim], budget)

    def run(self, runs: Sequence[Run], budget: int) -> Engine:
        problems, seeds = zip(*runs, strict=True)
        episodes = self._episodes(len(runs), sorted({problem.dim for problem in problems}), budget)
        layout = ActionLayout(episodes.actions.space)
        # The chooser has its own streams, so that its draws leave the optimizers' alone.
        streams = new_streams(len(runs))
        for row, (problem, seed) in enumerate(runs):
            seed_stream(streams, row, seed, str(problem), "actions")
        episodes.begin(np.arange(len(runs)), problems, seeds)
        while len(rows := np.flatnonzero(~episodes.engine.finished)):
            uniforms = np.empty((len(rows), layout.width))
            fill_uniform(streams, rows, uniforms)
            flat = self.chooser.act(episodes.observations[rows], uniforms)
            episodes.step(rows, layout.to_space(flat))
        return episodes.engine

    def _episodes(self, runs: int, dims: Sequence[int], budget: int) -> Episodes:
        episodes = Episodes(self.env, runs, dims, budget, **self.options)
        for kind, expected, found in (
            ("features", self.features, episodes.features.names),
            ("actions", self.actions, episodes.actions.names),
        ):
            if expected is not None and tuple(expected) != found:
                raise InputError(
                    f"{self.name} was trained with other {kind} than {self.env} has at "
                    f"{max(dims)}-D ({len(expected)} against {len(found)})"
                )
        return episodes
