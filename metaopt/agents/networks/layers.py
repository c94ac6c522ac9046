"""The parts of the agents' networks: trunks, the critic, and the mean/std filter."""

import copy
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from metaopt.agents.networks.actions import ActionLayout
from metaopt.agents.networks.attention import BODIES
from metaopt.agents.networks.moments import Moments
from metaopt.agents.settings import AgentSettings
from metaopt.inputs.contracts import check_contract
from metaopt.inputs.errors import InputError
from metaopt.inputs.references import resolve

_RL_DAS_SCALARS = 9
# How weights are made, whatever the program's default dtype and device.
SINGLES: dict[str, Any] = {"dtype": torch.float32, "device": "cpu"}

Activation = Callable[[], nn.Module]
ACTIVATIONS: dict[str, Activation] = {
    "tanh": nn.Tanh, "relu": nn.ReLU, "leaky-relu": functools.partial(nn.LeakyReLU, 0.3),
}  # fmt: skip


def present(observations: Any) -> Any:
    """By run and member, from observations that may have been filtered."""
    return observations[..., 0] > -0.5


def over_members(x: Tensor, observations: Tensor) -> Tensor:
    """The mean over the second axis, of the members that are present."""
    if observations.ndim == 2:  # all are
        return x.mean(dim=1)
    flags = present(observations).reshape(*x.shape[:2], *[1] * (x.ndim - 2))
    return torch.where(flags, x, 0.0).sum(dim=1) / flags.sum(dim=1)


class Trunk(nn.Module):
    """Hidden layers on the first `inputs + hints` columns, and an LSTM if `lstm_width` is above 0.

    Before them may come a *body*: a user's network, or one of attention.py. With a member axis,
    each layer serves every member. Calling it applies all but the LSTM.

    A *memory* is the LSTM's output, then its cells.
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
        elif settings.network != "mlp":
            first = [body := _Body(settings.network, inputs, layout, generator)]
            inputs = body.width
        if lstm_width and layout.shared:
            raise InputError("recurrent-ppo takes no observations by member; use ppo")
        self.fits_any_dim = settings.network == "rlde-afl"
        kind = ACTIVATIONS[settings.activation]
        widths = [inputs + hints, *settings.hidden]
        self.layers = nn.Sequential(*first, *_layers(widths, kind, generator))
        self.width, self.memory_size = lstm_width or widths[-1], 2 * lstm_width
        if lstm_width:
            self.lstm = _lstm(widths[-1], lstm_width, generator)

    def forward(self, observations: Tensor) -> Tensor:
        return self.layers(observations if self.fits_any_dim else observations[..., : self.inputs])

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

    def __init__(
        self,
        trunk: Trunk | None,
        generator: torch.Generator,
        width: int = 0,
        hidden: Sequence[int] = (),
        activation: str = "relu",
    ) -> None:
        super().__init__()
        self.trunk, widths = trunk, [width if trunk is None else trunk.width, *hidden]
        self.layers = nn.Sequential(*_layers(widths, ACTIVATIONS[activation], generator))
        self.head = linear(widths[-1], 1, 0.01, generator)

    def forward(self, x: Tensor) -> Tensor:
        return self.value(x if self.trunk is None else self.trunk(x))

    def value(self, features: Tensor) -> Tensor:
        return self.head(self.layers(features))


class Heads(nn.Module):
    """A small network for each part of the outputs. Each gives that part for `copies` members."""

    def __init__(
        self,
        widths: Sequence[int],
        parts: Sequence[int],
        copies: int,
        activation: str,
        generator: torch.Generator,
    ) -> None:
        super().__init__()
        self.copies, kind = copies, ACTIVATIONS[activation]
        self.parts = nn.ModuleList(
            nn.Sequential(
                *_layers(widths, kind, generator),
                linear(widths[-1], copies * size, 0.01, generator),
            )
            for size in parts
        )
        self.bias = nn.Parameter(torch.zeros(copies * sum(parts), **SINGLES))

    def forward(self, x: Tensor) -> Tensor:
        outputs = [part(x).unflatten(-1, (self.copies, -1)) for part in self.parts]
        return torch.cat(outputs, dim=-1).flatten(-2) + self.bias


class RunningMoments(nn.Module, Moments):
    """The figures stay in NumPy and float64 wherever the network moves, but are saved with it."""

    def __init__(self, size: int) -> None:
        nn.Module.__init__(self)
        Moments.__init__(self, np.zeros((3, size)))

    def forward(self, rows: NDArray[Any]) -> NDArray[Any]:
        return self.filtered(rows)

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


def _layers(widths: Sequence[int], kind: Activation, generator: torch.Generator) -> list[nn.Module]:
    return [
        module
        for inputs, outputs in itertools.pairwise(widths)
        for module in (linear(inputs, outputs, math.sqrt(2), generator), kind())
    ]


class _Body(nn.Module):
    """A network on the visible features, without the one that says who is present.

    The hints pass by it. Its first weights follow from `generator`, whatever it draws them with.
    """

    def __init__(
        self, name: str, inputs: int, layout: ActionLayout, generator: torch.Generator
    ) -> None:
        super().__init__()
        if name in BODIES and not layout.shared:
            raise InputError(f"the {name} network needs observations by member, as in members")
        kind, features = BODIES.get(name) or resolve(name), inputs - layout.shared
        arguments = ("x", "present") if layout.shared else ("x",)
        check_contract("a network", kind, {"__init__": ("features",), "forward": arguments})
        seed = int(torch.randint(2**62, (), generator=generator, device="cpu"))
        with torch.random.fork_rng(devices=[]), torch.device("cpu"):
            torch.default_generator.manual_seed(seed)
            self.network = kind(features).float()
        self.end = None if name == "rlde-afl" else inputs
        first = (2, layout.members) if layout.shared else (2,)
        with torch.no_grad():
            tried = self.eval()._of_visible(x := torch.ones(*first, inputs, **SINGLES))
            try:
                copy.deepcopy(self).double()._of_visible(x.double())
            except RuntimeError as error:
                raise InputError(
                    f"{name} must also work in float64, in which policies are tested; write "
                    f".to(x.dtype) for .float(): {error}"
                ) from None
        if not isinstance(tried, Tensor) or tried.shape[:-1] != first:
            raise InputError(
                f"{name} must turn a tensor of shape {(*first, features)} into one that differs "
                f"only in its last axis, not into {tuple(getattr(tried, 'shape', ())) or tried!r}"
            )
        self.width = tried.shape[-1]

    def train(self, mode: bool = True) -> "_Body":
        """Dropout would draw global random numbers, and batch statistics would mix the runs."""
        return super().train(False)

    def forward(self, x: Tensor) -> Tensor:
        features = self._of_visible(x[..., : self.end])
        if self.end in (None, x.shape[-1]):
            return features
        return torch.cat([features, x[..., self.end :]], dim=-1)

    def _of_visible(self, x: Tensor) -> Tensor:
        return self.network(x) if x.ndim == 2 else self.network(x[..., 1:], present(x))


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
