"""The networks that act, and the distributions of their actions."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from metaopt.agents.networks.actions import LEAST_MASS, ActionLayout
from metaopt.agents.networks.layers import SINGLES, Heads, RunningMoments, Trunk, linear
from metaopt.kernels.arrays import Floats

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
_FAR = 30.0  # deviations; a bound this far away cuts nothing off

_LEAST_TRUNCATED_DEVIATION, _LEAST_DEVIATION, _LOG_DEVIATION_LIMIT = 0.01, 1e-6, 20.0

RULED_OUT = -1e30  # as a logit. Its probability is 0, and unlike −∞ it gives no NaN in an entropy


def masked(outputs: Tensor, masks: Any) -> Tensor:
    """With `RULED_OUT` for each logit that `masks`, if there are any, do not allow."""
    if masks is None:
        return outputs
    is_out = torch.as_tensor(masks, device=outputs.device) == 0
    rest = outputs.shape[1] - is_out.shape[1]
    return outputs.masked_fill(nn.functional.pad(is_out, (0, rest)), RULED_OUT)


class Actor(nn.Module):
    """`forward` maps filtered observations to `layout.outputs` numbers: logits, then means.

    The deviations are 1, unless it has a number or a tensor called `log_std`. `filter` changes
    nothing until the agent shows it observations.
    """

    memory_size = 0  # the numbers that an episode carries from step to step
    fits_any_dim = False  # whether an observation may have more or fewer coordinates at its end

    def __init__(self, inputs: int, layout: ActionLayout) -> None:
        super().__init__()
        self.inputs, self.layout, self.filter = inputs, layout, RunningMoments(inputs)
        if layout.is_open:  # marks the weights, which mean other actions on another scale
            self.register_buffer("open_ends", torch.ones((), **SINGLES))

    def distribution(self, outputs: Tensor) -> "Distribution":
        """Of the actions that `act` samples, from what `forward` gave."""
        return Distribution(torch.cat([outputs, self._deviations(outputs)], -1), self.layout, None)

    def act(
        self,
        observations: Tensor,
        uniforms: Floats,
        memory: Tensor,
        samples: bool,
        masks: Any = None,
    ) -> tuple[Floats, Tensor]:
        """Flat actions, and the memory for the next step."""
        outputs = masked(self(observations), masks)
        if not samples:
            return self.layout.likeliest(to_floats(outputs), uniforms), memory
        deviations = to_floats(self._deviations(outputs))
        return self.layout.sample(to_floats(outputs), deviations, uniforms), memory

    def embed(self, observations: Tensor) -> Tensor:
        """The last layer that depends on the observation alone, and not on a memory."""
        return self(observations)

    def _deviations(self, outputs: Tensor) -> Tensor:
        logs = outputs.new_zeros(*outputs.shape[:-1], self.layout.continuous)
        if isinstance(log_std := getattr(self, "log_std", None), Tensor | float | int):
            logs = logs + log_std
        return logs.exp()

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *more: Any) -> None:
        """A whole state without the mark is from release 0.1.0, and keeps its scale."""
        is_whole = f"{prefix}filter._extra_state" in state_dict
        if is_whole and "open_ends" in self._buffers and f"{prefix}open_ends" not in state_dict:
            del self.open_ends
            self.layout.scale_boxes(opens=False)
        super()._load_from_state_dict(state_dict, prefix, *more)


class HeadedActor(Actor):
    """A trunk, then logits, means and deviations: PPO's policy, or DQN's advantages.

    With `log_std` the deviations ignore the state, and start there. With `truncates`, bounded
    values are truncated normals. With `conditional`, the later heads see the first choice.
    With `tanh_means` the means stay in range, and `deviation_range` confines the deviations to
    shares of that range. With `hidden`, each choice, the means and the deviations have layers of
    their own. Members that have no observations of their own get heads of their own.
    """

    def __init__(
        self,
        trunk: Trunk,
        layout: ActionLayout,
        generator: torch.Generator,
        log_std: float | None = 0.0,
        truncates: bool = False,
        conditional: bool = False,
        *,
        tanh_means: bool = False,
        deviation_range: Sequence[float] = (),
        hidden: Sequence[int] = (),
        activation: str = "relu",
    ) -> None:
        super().__init__(trunk.inputs, layout)
        self.trunk, self.memory_size = trunk, trunk.memory_size
        self.fits_any_dim, self._truncates = trunk.fits_any_dim, truncates
        self._tanh_means, self._deviation_range = tanh_means, deviation_range
        self._copies = 0 if layout.shared else layout.members
        width, self.log_std = layout.outputs, None
        if log_std is None:
            width += layout.continuous
        elif layout.continuous:
            self.log_std = nn.Parameter(torch.full((layout.continuous,), log_std, **SINGLES))
        self.head: nn.Linear | Heads
        if hidden:
            parts = [*filter(None, [*layout.choices, layout.continuous, width - layout.outputs])]
            self.head = Heads(
                [trunk.width, *hidden], parts, self._copies or 1, activation, generator
            )
        else:
            self.head = linear(trunk.width, width * (self._copies or 1), 0.01, generator)
        # Appending the first choice's one-hot to the features adds one row of this to the outputs.
        self.given_first = None
        if conditional and layout.choices and layout.width > 1:
            first = layout.choices[0]
            self.given_first = nn.Parameter(torch.zeros(first, width - first, **SINGLES))

    @property
    def truncated(self) -> Tensor | None:
        if not (self._truncates and self.layout.bounded.any()):
            return None
        return torch.as_tensor(self.layout.bounded, device=self.head.bias.device)

    def favour(self, logits: Tensor) -> None:
        """Start from these odds of the choices."""
        self.head.bias.data.view(self._copies or 1, -1)[:, : len(logits)] = logits

    def forward(self, observations: Tensor) -> Tensor:
        return self.outputs(self.trunk(observations))

    def embed(self, observations: Tensor) -> Tensor:
        return self.trunk(observations)

    def outputs(self, features: Tensor, actions: Tensor | None = None) -> Tensor:
        """Logits, means and deviations, given the first column of `actions`."""
        layout = self.layout
        raw = self.head(nn.functional.leaky_relu(features) if self.memory_size else features)
        if self._copies:
            raw = raw.unflatten(-1, (self._copies, -1))
        if self.given_first is not None and actions is not None:
            shifts = self.given_first[actions[..., 0].long()]
            raw = raw + nn.functional.pad(shifts, (layout.choices[0], 0))
        if not layout.continuous:
            return raw
        means = raw[..., layout.logits : layout.outputs]
        spreads = raw[..., layout.outputs :] if self.log_std is None else self.log_std
        deviations = spreads.clamp(-_LOG_DEVIATION_LIMIT, _LOG_DEVIATION_LIMIT).exp()
        if self._deviation_range:  # an action's range is 2 wide
            low, high = self._deviation_range
            deviations = 2 * low + (high - low) * (spreads.tanh() + 1) + _LEAST_DEVIATION
        if self._tanh_means:
            means = means.tanh()
        if (truncated := self.truncated) is not None:
            means = torch.where(truncated, means.tanh(), means)
            bounded = spreads.sigmoid() + _LEAST_TRUNCATED_DEVIATION
            deviations = torch.where(truncated, bounded, deviations)
        return torch.cat([raw[..., : layout.logits], means, deviations.expand_as(means)], dim=-1)

    def distribution(self, outputs: Tensor) -> "Distribution":
        return Distribution(outputs, self.layout, self.truncated)

    def act(
        self,
        observations: Tensor,
        uniforms: Floats,
        memory: Tensor,
        samples: bool,
        masks: Any = None,
    ) -> tuple[Floats, Tensor]:
        features, memory = self.trunk.step(observations, memory)

        def choose(given: Any) -> Floats:
            both = to_floats(masked(self.outputs(features, given), masks))
            outputs, deviations = both[..., : self.layout.outputs], both[..., self.layout.outputs :]
            if samples:
                confined = self.layout.bounded & self._truncates
                return self.layout.sample(outputs, deviations, uniforms, confined)
            return self.layout.likeliest(outputs, uniforms)

        flat = choose(None)
        if self.given_first is not None:  # the same uniforms make the same first choice again
            flat = choose(torch.as_tensor(flat[..., :1].astype(np.int64), device=features.device))
        return flat, memory


class Distribution:
    """Categorical, Gaussian and truncated-normal heads, from logits, means and deviations.

    Each result has a column per head.
    """

    def __init__(self, outputs: Tensor, layout: ActionLayout, truncated: Tensor | None) -> None:
        self._logs = [outputs[..., part].log_softmax(dim=-1) for part in layout.slices]
        self._normals = []
        if layout.continuous:
            means, deviations = outputs[..., layout.logits :].chunk(2, dim=-1)
            self._normals = [_Normal(means, deviations, truncated)]

    def log_probabilities(self, actions: Tensor) -> Tensor:
        picks = [logs.gather(-1, actions[..., k, None].long()) for k, logs in enumerate(self._logs)]
        values = [each.log_density(actions[..., len(picks) :]) for each in self._normals]
        return _side_by_side(picks + values)

    def entropies(self) -> Tensor:
        picks = [-(logs.exp() * logs).sum(dim=-1, keepdim=True) for logs in self._logs]
        return _side_by_side(picks + [each.entropy() for each in self._normals])

    def divergences(self, other: "Distribution") -> Tensor:
        """KL(self ‖ other)."""
        picks = [
            (ours.exp() * (ours - theirs)).sum(dim=-1, keepdim=True)
            for ours, theirs in zip(self._logs, other._logs, strict=True)
        ]
        pairs = zip(self._normals, other._normals, strict=True)
        return _side_by_side(picks + [ours.divergence(theirs) for ours, theirs in pairs])


class _Normal:
    """Normal values, of which the `truncated` columns are confined to [−1, 1]."""

    def __init__(self, means: Tensor, deviations: Tensor, truncated: Tensor | None) -> None:
        self.means, self.deviations = means, deviations
        self.log_scale = deviations.log() + _LOG_ROOT_TWO_PI  # of the density's divisor
        # The first two moments of (x − μ) / σ.
        self.first: Tensor | float = 0.0
        self.second: Tensor | float = 1.0
        if truncated is not None:
            a = torch.where(truncated, (-1 - means) / deviations, -_FAR)
            b = torch.where(truncated, (1 - means) / deviations, _FAR)
            mass = (torch.special.ndtr(b) - torch.special.ndtr(a)).clamp(min=LEAST_MASS)
            self.log_scale = self.log_scale + mass.log()
            at_a, at_b = _density(a), _density(b)
            self.first, self.second = (at_a - at_b) / mass, 1 + (a * at_a - b * at_b) / mass

    def log_density(self, values: Tensor) -> Tensor:
        return -0.5 * ((values - self.means) / self.deviations) ** 2 - self.log_scale

    def entropy(self) -> Tensor:
        return self.log_scale + 0.5 * self.second

    def divergence(self, other: "_Normal") -> Tensor:
        shift, sigma = self.means - other.means, self.deviations
        square = shift**2 + 2 * shift * sigma * self.first + sigma**2 * self.second
        return other.log_scale + 0.5 * square / other.deviations**2 - self.entropy()


def _density(z: Tensor) -> Tensor:
    return (-0.5 * z**2 - _LOG_ROOT_TWO_PI).exp()


def _side_by_side(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim=-1)


def to_floats(outputs: Tensor) -> Floats:
    """Rounded to float32 on the way, which hides the last bits' dependence on the batch."""
    return outputs.detach().float().cpu().numpy().astype(np.float64)
