"""Episodes of many heads at once."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from metaopt.agents.erl.networks import ERLActor, act
from metaopt.agents.experience import Experience, Singles, Transition
from metaopt.agents.networks.actor import to_floats
from metaopt.kernels.arrays import Floats


class Rollouts(NamedTuple):
    steps: Transition  # by head, episode and time
    unfinished: bool  # whether any episode was cut short

    @property
    def frames(self) -> int:
        return int(self.steps.valid.sum())

    @property
    def returns(self) -> Floats:
        """Each head's mean."""
        return np.where(self.steps.valid, self.steps.rewards, 0).sum(axis=2).mean(axis=1)

    @property
    def episodes(self) -> Transition:
        """The steps by episode and time."""
        return Transition._make(part.reshape(-1, *part.shape[2:]) for part in self.steps)

    def states(self, head: int) -> Tensor:
        """Those that one head visited, an episode after another."""
        return torch.from_numpy(self.steps.observations[head][self.steps.valid[head]])


def play(
    experience: Experience,
    choose: Callable[[Singles], Floats],
    heads: int = 1,
    horizon: float = np.inf,
    frames: float = np.inf,
) -> Rollouts:
    """An episode in every environment, or its first `horizon` steps; `frames` in all at most.

    Each head has a block of the environments. The last step may overshoot `frames`.
    """
    goal, steps = experience.steps + frames, list[Transition]()
    while not steps or (
        experience.is_under_way and len(steps) < horizon and experience.steps < goal
    ):
        steps.append(experience.step(choose(experience.observations), together=True))
    stacked = (np.stack(part, axis=1) for part in zip(*steps, strict=True))
    by_head = Transition(*(part.reshape(heads, -1, *part.shape[1:]) for part in stacked))
    return Rollouts(by_head, experience.is_under_way)


@torch.no_grad()
def actions_of(actor: ERLActor, heads: Tensor, observations: Singles) -> Floats:
    """One forward pass for all heads, of which each has a block of the rows."""
    features = actor.encoder(actor.read(observations))
    blocks = features.unflatten(0, (len(heads), -1))
    return to_floats(act(heads, blocks, actor.layout).flatten(0, 1))


def play_heads(
    experience: Experience,
    actor: ERLActor,
    heads: Tensor,
    seeds: Sequence[int],
    horizon: float = np.inf,
    frames: float = np.inf,
    render_mode: str | None = None,
) -> tuple[Rollouts, Experience]:
    """Every head plays the same episodes, one for each seed, in spare environments.

    They share any noise too, so that their returns differ by their weights alone.
    """
    spare, rng = experience.spare([*seeds] * len(heads), render_mode), np.random.default_rng(seeds)

    def choose(observations: Singles) -> Floats:
        actions = actions_of(actor, heads, observations)
        if not actor.noise:
            return actions
        noise = rng.normal(0, actor.noise, (len(seeds), actions.shape[1]))
        return actor.layout.clip(actions + np.tile(noise, (len(heads), 1)))

    return play(spare, choose, len(heads), horizon, frames), spare


def surrogate_fitness(
    steps: Transition, horizon: int, gamma: float, values_of: Callable[[Singles], Floats]
) -> Floats:
    """Each head's mean of Σ γᵗrₜ + γᴴ·value(s_H), with H as `horizon`.

    The value is left out if the episode ends sooner, or terminates at H.
    """
    length = steps.rewards.shape[2]
    rewards = np.where(steps.valid, steps.rewards, 0) @ gamma ** np.arange(length)
    goes_on = (steps.valid.sum(axis=2) == horizon) & ~steps.terminated[:, :, -1]
    later = np.where(goes_on, values_of(steps.next_observations[:, :, -1]), 0)
    return (rewards + gamma**horizon * later).mean(axis=1)
