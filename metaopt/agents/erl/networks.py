"""The shared encoder, the linear policies on it, and the twin value networks."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn.functional import layer_norm, leaky_relu

from metaopt.agents.erl import ERLSettings
from metaopt.agents.networks.actions import KNEE, ActionLayout
from metaopt.agents.networks.actor import Actor, to_floats
from metaopt.agents.networks.layers import SINGLES
from metaopt.kernels.arrays import Floats

SMALL_START = 0.1  # scales the first weights of the RL head and of the values' output layers


class ERLActor(Actor):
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
        self,
        observations: Tensor,
        uniforms: Floats,
        memory: Tensor,
        samples: bool,
        masks: Any = None,
    ) -> tuple[Floats, Tensor]:
        deviations = np.full(self.layout.continuous, self.noise * samples)
        flat = self.layout.sample(to_floats(self(observations)), deviations, uniforms)
        return self.layout.clip(flat), memory

    def embed(self, observations: Tensor) -> Tensor:
        return self.encoder(observations)


class Encoder(nn.Module):
    """z(s), from the first `inputs` columns."""

    def __init__(self, inputs: int, settings: ERLSettings, generator: torch.Generator) -> None:
        super().__init__()
        widths = [inputs, *settings.hidden]
        self.inputs, self.width, self.layers = inputs, widths[-1], nn.Sequential()
        activation = nn.ReLU if settings.activation == "relu" else nn.Tanh
        for before, after in itertools.pairwise(widths):
            linear = nn.Linear(before, after, device="meta")  # so that it draws no global numbers
            linear.weight = _uniform((after, before), before, generator)
            linear.bias = _uniform((after,), before, generator)
            self.layers.extend([linear, nn.LayerNorm(after, **SINGLES), activation()])

    def forward(self, observations: Tensor) -> Tensor:
        return self.layers(observations[..., : self.inputs])


def act(heads: Tensor, features: Tensor, layout: ActionLayout | None = None) -> Tensor:
    """tanh(Wz + b). Many heads may share their features, or have a block of rows each.

    Towards an open end, the Box's value is linear in Wz + b, so that no mutation overflows it.
    """
    sums = features @ heads[..., :-1].mT + heads[..., None, :, -1]
    if layout is None or not layout.is_open:
        return sums.tanh()
    unbent = sums.clamp(-KNEE, KNEE) * (1 + (sums.abs() / KNEE).clamp(min=1).log())
    return torch.where(is_towards_open_end(sums, layout), unbent, sums.tanh())


def is_towards_open_end(values: Tensor, layout: ActionLayout) -> Tensor:
    low, high = values.new_tensor(layout.low), values.new_tensor(layout.high)
    return torch.where(values > 0, high, low).isinf()


def random_heads(count: int, actions: int, features: int, generator: torch.Generator) -> Tensor:
    return _uniform((count, actions, features + 1), features, generator).detach()


class TwinCritic(nn.Module):
    """Q₁ and Q₂, along the first axis. With `first`, Q₁ alone, whose weights get no gradient."""

    def __init__(
        self, inputs: int, settings: ERLSettings, generator: torch.Generator, beside: int = 0
    ) -> None:
        super().__init__()
        widths = [*settings.critic_hidden, 1]
        self.entry = _TwinLinear(inputs, widths[0], generator, beside)
        blocks = [_TwinBlock(*pair, generator) for pair in itertools.pairwise(widths)]
        for weights in blocks[-1].linear.parameters():
            weights.data *= SMALL_START
        self.blocks = nn.ModuleList(blocks)

    def forward(self, observations: Tensor, actions: Tensor, first: bool = False) -> Tensor:
        return self.finish(self.entry(torch.cat([observations, actions], dim=1), first), first)

    def finish(self, x: Tensor, first: bool) -> Tensor:
        """The values, from the first layer's output."""
        for block in self.blocks:
            x = block(x, first)
        return x.squeeze(-1)


class PolicyValue(nn.Module):
    """The policy-extended value function (PeVFA): twin critics that also read a head."""

    def __init__(
        self, inputs: int, features: int, settings: ERLSettings, generator: torch.Generator
    ) -> None:
        super().__init__()
        width = settings.embedding_width
        self.embedding = nn.ModuleList(
            _TwinLinear(before, width, generator) for before in (features + 1, width, width)
        )
        self.twins = TwinCritic(inputs, settings, generator, beside=width)
        # The first layer's weights on the embedding, apart so that they act once for each head.
        self.mixer = _uniform((2, width, settings.critic_hidden[0]), inputs + width, generator)

    def forward(self, inputs: Tensor, heads: Tensor, first: bool = False) -> Tensor:
        """Values by twin, head and row, from a block of rows for each head."""
        count, rows, _ = inputs.shape
        x = heads.flatten(0, 1)
        for k, layer in enumerate(self.embedding):
            x = layer(leaky_relu(x) if k else x, first)
        shifts = x.unflatten(1, (count, -1)).mean(dim=2).bmm(_of_twins(self.mixer, first))
        x = self.twins.entry(inputs.flatten(0, 1), first).unflatten(1, (count, rows))
        values = self.twins.finish((x + shifts[:, :, None]).flatten(1, 2), first)
        return values.unflatten(1, (count, rows))


def _uniform(shape: Sequence[int], fan_in: int, generator: torch.Generator) -> nn.Parameter:
    """A layer's first weights or biases, distributed as torch's own."""
    limit = fan_in**-0.5
    return nn.Parameter(torch.empty(*shape, **SINGLES).uniform_(-limit, limit, generator=generator))


def _of_twins(weights: Tensor, first: bool) -> Tensor:
    return weights.detach()[:1] if first else weights


class _TwinLinear(nn.Module):
    """A layer of both twins, as one batched product. `beside` more inputs enter elsewhere."""

    def __init__(
        self, inputs: int, outputs: int, generator: torch.Generator, beside: int = 0
    ) -> None:
        super().__init__()
        self.weight = _uniform((2, inputs, outputs), inputs + beside, generator)
        self.bias = _uniform((2, 1, outputs), inputs + beside, generator)

    def forward(self, x: Tensor, first: bool) -> Tensor:
        weight = _of_twins(self.weight, first)
        return torch.baddbmm(_of_twins(self.bias, first), x.expand(len(weight), -1, -1), weight)


class _TwinBlock(nn.Module):
    """Layer norm, leaky ReLU, and the next linear layer."""

    def __init__(self, inputs: int, outputs: int, generator: torch.Generator) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.ones(2, 1, inputs, **SINGLES))
        self.shift = nn.Parameter(torch.zeros(2, 1, inputs, **SINGLES))
        self.linear = _TwinLinear(inputs, outputs, generator)

    def forward(self, x: Tensor, first: bool) -> Tensor:
        scale, shift = _of_twins(self.scale, first), _of_twins(self.shift, first)
        normed = torch.addcmul(shift, layer_norm(x, x.shape[-1:]), scale)
        return self.linear(leaky_relu(normed), first)
