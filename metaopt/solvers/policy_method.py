"""A policy in an environment, as a method."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from metaopt.agents.config import recipe_of
from metaopt.agents.networks.actions import ActionLayout
from metaopt.engine.engine import Engine
from metaopt.envs.episodes import Episodes, Observations
from metaopt.envs.parts import ActionSet
from metaopt.envs.registry import find_entry
from metaopt.kernels.arrays import Floats, Ints
from metaopt.kernels.streams import fill_uniform, new_streams, seed_stream
from metaopt.solvers.method import About, Method, Run, most_constraints

# Is shown each step's number, the rows still running, their observations and their flat actions.
Watcher = Callable[[int, Ints, Observations, Floats], None]


class Chooser(Protocol):
    def act(self, observations: Observations, uniforms: Floats) -> Floats:
        """Flat actions (see `agents.actions`), given a uniform number for each entry.

        One with a `memory_size` above 0 also takes each row's memory, and updates it in place.
        """


@dataclass(frozen=True)
class ConstantActions:
    action: Sequence[float]

    def act(self, observations: Observations, uniforms: Floats) -> Floats:
        return np.tile(self.action, (*uniforms.shape[:-1], 1))


@dataclass(frozen=True)
class RandomActions:
    layout: ActionLayout
    odds: Sequence[float] | None = None  # of the discrete choices; even unless given

    def act(self, observations: Observations, uniforms: Floats) -> Floats:
        split = len(self.layout.choices)
        picks = np.floor(uniforms[..., :split] * self.layout.choices)
        if self.odds is not None:
            for column, part in enumerate(self.layout.slices):
                ends = np.cumsum(self.odds[part])
                picks[..., column] = np.searchsorted(
                    ends[:-1], uniforms[..., column] * ends[-1], "right"
                )
        return np.concatenate([picks, 2 * uniforms[..., split:] - 1], axis=-1)


@dataclass(frozen=True)
class PolicyMethod(Method):
    name: str
    env: str
    options: Mapping[str, Any]
    chooser: Chooser
    about: About = field(default_factory=lambda: About("agent"))
    folder: Path | None = None  # of its training, which has the logs

    @property
    def is_agent(self) -> bool:
        """Whether its actions can depend on what it observes."""
        return not isinstance(self.chooser, ConstantActions | RandomActions)

    def check(self, dims: Sequence[int], budget: int) -> None:
        for dim in dims:
            self._episodes(1, [dim], budget)

    def unstarted_run(self, dim: int, budget: int) -> Episodes:
        return Episodes(self.env, 1, [dim], budget, **self.options)

    def run(self, runs: Sequence[Run], budget: int, watch: Watcher | None = None) -> Engine:
        problems, seeds = zip(*runs, strict=True)
        dims = sorted({problem.dim for problem in problems})
        episodes = self._episodes(len(runs), dims, budget, most_constraints(runs))
        # A stored policy keeps the scale that it was trained on.
        layout = getattr(self.chooser, "layout", None) or ActionLayout.of(episodes)
        # The chooser has its own streams, so that its draws leave the optimizers' alone.
        streams = new_streams(len(runs))
        for row, (problem, seed) in enumerate(runs):
            seed_stream(streams, row, seed, str(problem), "actions")
        episodes.begin(np.arange(len(runs)), problems, seeds)
        step, memory = 0, np.zeros((len(runs), getattr(self.chooser, "memory_size", 0)))
        while len(rows := np.flatnonzero(~episodes.engine.finished)):
            observations = episodes.observations[rows]
            uniforms = np.empty(layout.shape(observations))
            fill_uniform(streams, rows, uniforms.reshape(len(rows), -1))
            if memory.size:
                held = memory[rows]
                flat = self.chooser.act(observations, uniforms, held)  # type: ignore[call-arg]
                memory[rows] = held
            else:
                flat = self._choose(step, episodes, rows, uniforms)
            if watch:
                watch(step, rows, observations, flat)
            episodes.step(rows, layout.to_space(flat))
            step += 1
        return episodes.engine

    def action_set(self, dim: int, budget: int) -> ActionSet:
        return self._episodes(1, [dim], budget).actions

    def _choose(self, step: int, episodes: Episodes, rows: Ints, uniforms: Floats) -> Floats:
        return self.chooser.act(episodes.observations[rows], uniforms)

    def _episodes(
        self, runs: int, dims: Sequence[int], budget: int, constraints: int = 0
    ) -> Episodes:
        episodes = Episodes(
            self.env, runs, dims, budget, max_constraints=constraints, **self.options
        )
        if check_fit := getattr(self.chooser, "check_fit", None):  # one from a checkpoint has it
            check_fit(f"{find_entry(self.env).name} at {max(dims)}-D", episodes)
        return episodes


def about_agent(checkpoint: Mapping[str, Any], weights: Iterable[NDArray[Any]]) -> About:
    """From a checkpoint's table."""
    config = json.loads(json.dumps(checkpoint["config"]))  # tuples become lists, as on disk
    kept = ("steps", "seconds", "kept_as", "trained_on", "validated_on")
    training = {"config": config} | {key: checkpoint[key] for key in kept}
    content = b"".join(each.tobytes() for each in weights)
    training["weights"] = hashlib.sha256(content).hexdigest()[:16]
    return About("agent", "", recipe_of(training), training)
