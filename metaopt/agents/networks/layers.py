"""The parts of the agents' networks: trunks, the critic, and the mean/std filter."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from metaopt.agents.networks.actions import ActionLayout
from metaopt.agents.settings import AgentSettings
from metaopt.inputs.errors import InputError
from metaopt.kernels.arrays import Floats

_RL_DAS_SCALARS = 9
# How weights are made, whatever the program's default dtype and device.
SINGLES: dict[str, Any] = {"dtype": torch.float32, "device": "cpu"}

_FLOOR, _LIMIT = 1e-6, 10.0


class Trunk(nn.Module):
    """Hidden layers on the first `inputs + hints` columns, and an LSTM if `lstm_width` is above 0.

    Calling it applies the hidden layers alone. A *memory* is the LSTM's output, then its cells.
    """

    def __init__(
        self,
        inputs: int,
        layout: ActionLayout,
        settings: AgentSettings,
        generator: torch.Generator,
        hints: int = 0,
        lstm_width: int = 0,
    ) -> None:
        super().__init__()
        self.inputs = inputs + hints
        first: list[nn.Module] = []
        if settings.network == "rl-das":
            first = [_Displacements(inputs, 2 * layout.logits, generator)]
            inputs = _RL_DAS_SCALARS + 2 * layout.logits
        kind = nn.ReLU if settings.activation == "relu" else nn.Tanh
        widths = [inputs + hints, *settings.hidden]
        self.layers = nn.Sequential(*first, *_layers(widths, kind, generator))
        self.width, self.memory_size = lstm_width or widths[-1], 2 * lstm_width
        if lstm_width:
            self.lstm = _lstm(widths[-1], lstm_width, generator)

    def forward(self, observations: Tensor) -> Tensor:
        return self.layers(observations[:, : self.inputs])

    def step(self, observations: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """The features, and the memory for the next step."""
        if not self.memory_size:
            return self(observations), memory
        memory = self.remember(self(observations), memory)
        return memory[:, : self.width], memory

    def remember(self, hidden: Tensor, memory: Tensor) -> Tensor:
        """The memory after one step, from the hidden layers' output."""
        after = torch.lstm_cell(hidden, memory.chunk(2, dim=1), *self.lstm.parameters())
        return torch.cat(after, dim=1)

    def unroll(self, hidden: Tensor, memory: Tensor) -> Tensor:
        """The features of many steps, with time as the first axis."""
        return self.lstm(hidden, tuple(part[None].contiguous() for part in memory.chunk(2, 1)))[0]


class Critic(nn.Module):
    """The state value, from a trunk of its own or else from `width` features."""

    def __init__(self, trunk: Trunk | None, generator: torch.Generator, width: int = 0) -> None:
        super().__init__()
        self.trunk = trunk
        self.head = linear(width if trunk is None else trunk.width, 1, 0.01, generator)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(x if self.trunk is None else self.trunk(x))


class RunningMoments(nn.Module):
    """The mean and deviation of all rows that it has been shown. It is frozen between showings.

    The figures stay in NumPy and in float64 wherever the network moves, but are saved with it.
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self._figures = np.zeros((3, size))  # the count, the mean, the sum of squared deviations

    def include(self, rows: NDArray[Any]) -> None:
        """Welford's update, for many rows at once."""
        count, mean, squares = self._figures
        count += len(rows)
        before = rows - mean
        mean += before.sum(axis=0) / count
        squares += (before * (rows - mean)).sum(axis=0)

    @property
    def mean(self) -> Floats:
        return self._figures[1]

    @property
    def scale(self) -> Floats:
        """1 for an input that has never varied, such as the dimension: it may vary in use."""
        count, _, squares = self._figures
        deviation = np.sqrt(np.maximum(squares, 0) / np.maximum(count - 1, 1))
        return np.where(deviation > _FLOOR, deviation + _FLOOR, 1.0)

    def standardise(self, rows: NDArray[Any]) -> Floats:
        return (rows - self.mean) / self.scale

    def forward(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Standardised and clipped; unchanged by a filter that was never shown anything."""
        return self.standardise(rows).clip(-_LIMIT, _LIMIT) if self._figures[0].any() else rows

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self._figures, device="cpu")

    def set_extra_state(self, state: Tensor) -> None:
        self._figures[:] = state.numpy()


def linear(inputs: int, outputs: int, gain: float, generator: torch.Generator) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, device="meta")  # its own start would draw global numbers
    weight = nn.init.orthogonal_(torch.empty(outputs, inputs, **SINGLES), gain, generator=generator)
    layer.weight, layer.bias = nn.Parameter(weight), nn.Parameter(torch.zeros(outputs, **SINGLES))
    return layer


def _lstm(inputs: int, width: int, generator: torch.Generator) -> nn.LSTM:
    lstm = nn.LSTM(inputs, width, device="meta", dtype=torch.float32).to_empty(device="cpu")
    for name, weights in lstm.named_parameters():
        if name.startswith("weight"):
            nn.init.orthogonal_(weights, generator=generator)
        else:
            nn.init.zeros_(weights)
    lstm.get_parameter("bias_hh_l0").data[width : 2 * width] = 1.0  # forget little at first
    return lstm


def _layers(
    widths: Sequence[int], kind: type[nn.Module], generator: torch.Generator
) -> list[nn.Module]:
    return [
        module
        for inputs, outputs in itertools.pairwise(widths)
        for module in (linear(inputs, outputs, math.sqrt(2), generator), kind())
    ]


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
                linear(64, 1, 1, generator),
                nn.ReLU(),
            )
            for _ in range(vectors)
        )

    def forward(self, x: Tensor) -> Tensor:
        vectors = x[:, _RL_DAS_SCALARS : self.end].split(self.dim, dim=1)
        numbers = [read(vector) for read, vector in zip(self.readers, vectors, strict=True)]
        return torch.cat([x[:, :_RL_DAS_SCALARS], *numbers, x[:, self.end :]], dim=1)
