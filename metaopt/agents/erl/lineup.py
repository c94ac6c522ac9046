"""What a checkpoint of ERL-Re² holds."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from metaopt.agents.actions import ActionLayout
from metaopt.agents.actor import Actor, to_floats
from metaopt.agents.erl.networks import SMALL_START, Encoder, TwinCritic, act, random_heads
from metaopt.agents.erl.settings import ERLSettings
from metaopt.kernels.arrays import Floats


class Lineup(Actor):
    """The encoder and all heads as they were last tested: the population's, then the RL policy's.

    It acts with the `chosen` head. `champion` is the fittest member. The critic is here for the
    operator test, whose distillation needs it.
    """

    chosen: Tensor
    champion: Tensor

    def __init__(
        self, inputs: int, layout: ActionLayout, settings: ERLSettings, generator: torch.Generator
    ) -> None:
        super().__init__(inputs, layout)
        self.encoder = Encoder(inputs, settings, generator)
        self.noise = settings.exploration_noise if settings.sample_at_test else 0.0
        self.members = settings.population_size if settings.evolution else 0
        count, actions = self.members + settings.rl, layout.continuous
        heads = random_heads(count, actions, self.encoder.width, generator)
        heads[self.members :] *= SMALL_START
        self.heads = nn.Parameter(heads)
        self.critic = None
        if settings.rl:
            seen = inputs + settings.critic_sees_error
            self.critic = TwinCritic(seen + actions, settings, generator)
        self.register_buffer("champion", torch.tensor(0, device="cpu"))
        self.register_buffer("chosen", torch.tensor(count - 1, device="cpu"))

    def read(self, observations: ArrayLike) -> Tensor:
        """Observations as the networks take them: on the device, and filtered but for hints."""
        seen = np.asarray(observations).astype(np.float32)
        seen[..., : self.inputs] = self.filter(seen[..., : self.inputs])
        return torch.as_tensor(seen, device=self.heads.device)

    def forward(self, observations: Tensor) -> Tensor:
        return act(self.heads[self.chosen], self.encoder(observations), self.layout)

    def act(
        self, observations: Tensor, uniforms: Floats, memory: Tensor, samples: bool
    ) -> tuple[Floats, Tensor]:
        deviations = np.full(self.layout.continuous, self.noise * samples)
        flat = self.layout.sample(to_floats(self(observations)), deviations, uniforms)
        return self.layout.clip(flat), memory

    def embed(self, observations: Tensor) -> Tensor:
        return self.encoder(observations)
