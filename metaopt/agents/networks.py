"""The networks of PPO and DQN."""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from metaopt.agents.actions import ActionLayout
from metaopt.agents.settings import AgentSettings
from metaopt.errors import InputError

_RL_DAS_SCALARS = 9


def _linear(inputs: int, outputs: int, gain: float, generator: torch.Generator) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, device="meta")  # its own start would draw global numbers
    weight = nn.init.orthogonal_(torch.empty(outputs, inputs), gain, generator=generator)
    layer.weight, layer.bias = nn.Parameter(weight), nn.Parameter(torch.zeros(outputs))
    return layer


def _layers(
    widths: Sequence[int], kind: type[nn.Module], generator: torch.Generator
) -> list[nn.Module]:
    return [
        module
        for inputs, outputs in itertools.pairwise(widths)
        for module in (_linear(inputs, outputs, math.sqrt(2), generator), kind())
    ]


class RunningMoments(nn.Module):
    """The mean and deviation of all it has been shown; 0 and 1 until then."""

    count: Tensor
    mean: Tensor
    deviation: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros(()))
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("deviation", torch.ones(size))

    def include(self, batch: Tensor) -> None:
        """Pool the moments as Chan, Golub and LeVeque do."""
        self.count += len(batch)
        share, shift = len(batch) / self.count, batch.mean(0) - self.mean
        variance = (1 - share) * (self.deviation**2 + share * shift**2)
        self.deviation = (variance + share * batch.var(0, correction=0)).sqrt()
        self.mean = self.mean + share * shift

    @property
    def scale(self) -> Tensor:
        """The deviation, or 1 for an input that has never varied."""
        return torch.where(self.deviation > 1e-6, self.deviation, 1.0)

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) / self.scale


class _Displacements(nn.Module):
    """RL-DAS's first stage: each displacement vector has a network that makes it one number."""

    def __init__(self, inputs: int, vectors: int, generator: torch.Generator) -> None:
        super().__init__()
        self.dim, rest = divmod(inputs - _RL_DAS_SCALARS, max(vectors, 1))
        if vectors == 0 or self.dim < 1 or rest:
            raise InputError("the rl-das network needs the rl-das environment's observations")
        self.end = inputs
        self.readers = nn.ModuleList(
            nn.Sequential(
                *_layers([self.dim, 64], nn.ReLU, generator),
                _linear(64, 1, 1, generator),
                nn.ReLU(),
            )
            for _ in range(vectors)
        )

    def forward(self, x: Tensor) -> Tensor:
        vectors = x[:, _RL_DAS_SCALARS : self.end].split(self.dim, dim=1)
        numbers = [read(vector) for read, vector in zip(self.readers, vectors, strict=True)]
        return torch.cat([x[:, :_RL_DAS_SCALARS], *numbers, x[:, self.end :]], dim=1)


class Network(nn.Module):
    """Standardises and embeds the first `inputs + hints` columns, and maps that to outputs."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        layout: ActionLayout,
        settings: AgentSettings,
        generator: torch.Generator,
        hints: int = 0,
    ) -> None:
        super().__init__()
        self.inputs = inputs + hints
        self.moments = RunningMoments(self.inputs)
        first: list[nn.Module] = []
        if settings.network == "rl-das":
            first = [_Displacements(inputs, 2 * layout.logits, generator)]
            inputs = _RL_DAS_SCALARS + 2 * layout.logits
        kind = nn.ReLU if settings.activation == "relu" else nn.Tanh
        widths = [inputs + hints, *settings.hidden]
        self.body = nn.Sequential(*first, *_layers(widths, kind, generator))
        self.head = _linear(widths[-1], outputs, 0.01, generator)

    def embed(self, observations: Tensor) -> Tensor:
        return self.body(self.moments(observations[:, : self.inputs]))

    def forward(self, observations: Tensor) -> Tensor:
        return self.head(self.embed(observations))


class Actor(Network):
    """The network that acts: PPO's policy, or DQN's advantages."""

    def __init__(
        self, inputs: int, layout: ActionLayout, settings: AgentSettings, generator: torch.Generator
    ) -> None:
        super().__init__(inputs, layout.outputs, layout, settings, generator)
        self.log_deviation = nn.Parameter(torch.full((layout.continuous,), -0.5))
