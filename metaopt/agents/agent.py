"""What PPO and DQN have in common."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from metaopt.agents.experience import Experience
from metaopt.agents.networks import Actor, Network
from metaopt.agents.policy import Policy
from metaopt.agents.settings import AgentSettings
from metaopt.errors import InputError
from metaopt.kernels.arrays import Floats

EPOCH = 1024  # episodes; the unit of RL-DAS's decays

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
    """An actor and a state-value network that learn from `experience` for `steps` steps."""

    samples_at_test = False

    def __init__(
        self,
        experience: Experience,
        settings: AgentSettings,
        steps: int,
        seed: int,
        device: str = "cpu",
    ) -> None:
        self.experience, self.settings, self.total_steps = experience, settings, steps
        self.layout, self.device = experience.layout, find_device(device)
        self.rng = np.random.default_rng(seed)
        generator = torch.Generator().manual_seed(int(self.rng.integers(2**62)))
        self.actor = Actor(experience.visible, self.layout, settings, generator)
        self.critic = Network(
            experience.visible, 1, self.layout, settings, generator, experience.hints
        )
        self.networks = nn.ModuleDict({"actor": self.actor, "critic": self.critic}).to(self.device)
        self.optimizer = torch.optim.Adam(self.networks.parameters(), eps=1e-5, fused=True)

    @abstractmethod
    def learn(self) -> Metrics:
        """Collect some experience and learn from it."""

    @property
    def progress(self) -> float:
        return min(self.experience.steps / self.total_steps, 1.0)

    def policy(self) -> Policy:
        return Policy(self.actor, self.layout, self.samples_at_test)

    def _tensor(self, array: NDArray[Any]) -> torch.Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self.device)

    def _schedule_learning_rate(self) -> float:
        settings = self.settings
        rate = settings.learning_rate * (
            1 - self.progress * (1 - settings.final_learning_rate_share)
        )
        rate *= settings.learning_rate_decay ** (self.experience.episodes // EPOCH)
        self.optimizer.param_groups[0]["lr"] = rate
        return rate

    def _descend(self, loss: torch.Tensor) -> dict[str, torch.Tensor]:
        """One step of Adam. Each network is clipped alone, so that neither drowns the other."""
        self.optimizer.zero_grad()
        loss.backward()
        norms = {
            f"gradient_norm/{name}": nn.utils.clip_grad_norm_(
                network.parameters(), self.settings.max_gradient_norm, foreach=True
            )
            for name, network in self.networks.items()
        }
        self.optimizer.step()
        return norms


def mean_of_each(records: list[dict[str, torch.Tensor]]) -> Metrics:
    keys = records[0] if records else ()
    return {key: torch.stack([r[key].detach() for r in records]).mean().item() for key in keys}
