"""The networks that act."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from metaopt.agents.actions import ActionLayout
from metaopt.agents.distribution import Distribution
from metaopt.agents.moments import RunningMoments
from metaopt.agents.networks import Trunk, linear
from metaopt.kernels.arrays import Floats

_LEAST_TRUNCATED_DEVIATION, _LOG_DEVIATION_LIMIT = 0.01, 20.0


def to_floats(outputs: Tensor) -> Floats:
    """Rounded to float32 on the way, which hides the last bits' dependence on the batch."""
    return outputs.float().cpu().numpy().astype(np.float64)


class Actor(nn.Module):
    """`forward` maps filtered observations to `layout.outputs` numbers, and the likeliest is taken.

    `filter` changes nothing until the agent shows it observations.
    """

    memory_size = 0  # the numbers that an episode carries from step to step

    def __init__(self, inputs: int, layout: ActionLayout) -> None:
        super().__init__()
        self.inputs, self.layout, self.filter = inputs, layout, RunningMoments(inputs)

    def act(
        self, observations: Tensor, uniforms: Floats, memory: Tensor, samples: bool
    ) -> tuple[Floats, Tensor]:
        """Flat actions, and the memory for the next step."""
        return self.layout.likeliest(to_floats(self(observations)), uniforms), memory

    def embed(self, observations: Tensor) -> Tensor:
        """The last layer that depends on the observation alone, and not on a memory."""
        return self(observations)


class HeadedActor(Actor):
    """A trunk, then logits, means and deviations: PPO's policy, or DQN's advantages.

    With `log_std` the deviations ignore the state, and start there. With `truncates`, bounded
    values are truncated normals. With `conditional`, the later heads see the first choice.
    """

    truncated: Tensor | None

    def __init__(
        self,
        trunk: Trunk,
        layout: ActionLayout,
        generator: torch.Generator,
        log_std: float | None = 0.0,
        truncates: bool = False,
        conditional: bool = False,
    ) -> None:
        super().__init__(trunk.inputs, layout)
        self.trunk, self.memory_size = trunk, trunk.memory_size
        self._confined = layout.bounded & truncates
        mask = torch.tensor(self._confined) if self._confined.any() else None
        self.register_buffer("truncated", mask, persistent=False)
        width, self.log_std = layout.outputs, None
        if log_std is None:
            width += layout.continuous
        elif layout.continuous:
            self.log_std = nn.Parameter(torch.full((layout.continuous,), log_std))
        self.head = linear(trunk.width, width, 0.01, generator)
        # Appending the first choice's one-hot to the features adds one row of this to the outputs.
        self.given_first = None
        if conditional and layout.choices and layout.width > 1:
            first = layout.choices[0]
            self.given_first = nn.Parameter(torch.zeros(first, width - first))

    def forward(self, observations: Tensor) -> Tensor:
        return self.outputs(self.trunk(observations))

    def embed(self, observations: Tensor) -> Tensor:
        return self.trunk(observations)

    def outputs(self, features: Tensor, actions: Tensor | None = None) -> Tensor:
        """Logits, means and deviations, given the first column of `actions`."""
        layout = self.layout
        raw = self.head(nn.functional.leaky_relu(features) if self.memory_size else features)
        if self.given_first is not None and actions is not None:
            shifts = self.given_first[actions[:, 0].long()]
            raw = raw + nn.functional.pad(shifts, (layout.choices[0], 0))
        if not layout.continuous:
            return raw
        means = raw[:, layout.logits : layout.outputs]
        spreads = raw[:, layout.outputs :] if self.log_std is None else self.log_std
        deviations = spreads.clamp(-_LOG_DEVIATION_LIMIT, _LOG_DEVIATION_LIMIT).exp()
        if self.truncated is not None:
            means = torch.where(self.truncated, means.tanh(), means)
            bounded = spreads.sigmoid() + _LEAST_TRUNCATED_DEVIATION
            deviations = torch.where(self.truncated, bounded, deviations)
        return torch.cat([raw[:, : layout.logits], means, deviations.expand_as(means)], dim=1)

    def distribution(self, outputs: Tensor) -> Distribution:
        return Distribution(outputs, self.layout, self.truncated)

    def act(
        self, observations: Tensor, uniforms: Floats, memory: Tensor, samples: bool
    ) -> tuple[Floats, Tensor]:
        features, memory = self.trunk.step(observations, memory)

        def choose(given: Any) -> Floats:
            outputs, deviations = np.hsplit(
                to_floats(self.outputs(features, given)), [self.layout.outputs]
            )
            if samples:
                return self.layout.sample(outputs, deviations, uniforms, self._confined)
            return self.layout.likeliest(outputs, uniforms)

        flat = choose(None)
        if self.given_first is not None:  # the same uniforms make the same first choice again
            flat = choose(torch.as_tensor(flat[:, :1].astype(np.int64), device=features.device))
        return flat, memory
