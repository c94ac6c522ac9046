"""The contract between an agent, built in or a user's, and the trainer."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray

from metaopt.agents.experience import Experience
from metaopt.agents.networks.actions import ActionLayout
from metaopt.agents.networks.actor import Actor, HeadedActor
from metaopt.agents.networks.layers import Trunk
from metaopt.agents.networks.policy import Policy
from metaopt.agents.settings import AgentSettings
from metaopt.agents.state import State, restore, state_of
from metaopt.inputs.errors import InputError
from metaopt.kernels.arrays import Floats

# Numbers to log. An array has one entry per output of the actor.
Metrics = dict[str, float | Floats]


def find_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0].split(". ")[0]
        raise InputError(f"device {name!r} cannot be used: {cause}") from None
    return device


class Agent(ABC):
    """Trains `actor` on `experience` for `steps` steps.

    A subclass writes `learn`. It may name its own `settings_type`, and build another network in
    `make_actor`. It draws its random numbers from `rng` and `generator`.
    """

    settings_type: ClassVar[type[AgentSettings]] = AgentSettings

    def __init__(
        self, experience: Experience, settings: Any, steps: int, seed: int, device: str = "cpu"
    ) -> None:
        self.experience, self.settings, self.total_steps = experience, settings, steps
        self.layout, self.device = experience.layout, find_device(device)
        self.rng = np.random.default_rng(seed)
        self.generator = torch.Generator().manual_seed(int(self.rng.integers(2**62)))
        actor = self.make_actor(experience.visible, self.layout, settings, self.generator)
        self.actor: Any = actor.to(self.device)
        # By file name, the rows that the latest `learn` adds to further tables. Each has `steps`.
        self.new_rows: dict[str, list[dict[str, float]]] = {}

    @classmethod
    def make_actor(
        cls, inputs: int, layout: ActionLayout, settings: Any, generator: torch.Generator
    ) -> Actor:
        """The untrained network that acts. A checkpoint's weights are loaded into one."""
        return HeadedActor(Trunk(inputs, layout, settings, generator), layout, generator)

    @abstractmethod
    def learn(self) -> Metrics:
        """Collect some experience and learn from it."""

    @property
    def progress(self) -> float:
        return min(self.experience.steps / self.total_steps, 1.0)

    def policy(self) -> Policy:
        return Policy(self.actor, self.settings.samples)

    def state(self) -> State:
        """All that it has learned and counted, without its settings and its environments.

        That is every attribute that has a `state_dict`, or is a generator, a tensor, or numbers,
        text, arrays and transitions in any of Python's containers.
        """
        return state_of(self, but=["total_steps"])

    def restore(self, state: State) -> None:
        """Go on from `state`. In a search, the settings may have changed since."""
        restore(self, state)

    def abandon_episodes(self) -> None:  # noqa: B027
        """Forget the episodes under way, after a `restore` into environments that start afresh."""

    def tensor(self, array: NDArray[Any]) -> torch.Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self.device)
