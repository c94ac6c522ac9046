"""A frozen actor, for testing and use."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from numpy.typing import NDArray

from metaopt.agents.actions import ActionLayout
from metaopt.agents.networks import Actor
from metaopt.kernels.arrays import Floats

_CHUNK = 64


class Policy:
    """Maps observations to flat actions, each row alone.

    A matrix product's rounding depends on its shape. Every product here has the same shape, is
    taken in float64 and is then rounded to float32, so the batch does not change an action.
    """

    def __init__(self, actor: Actor, layout: ActionLayout, samples: bool) -> None:
        self.actor = copy.deepcopy(actor).cpu().double().requires_grad_(False)
        self.layout, self.samples = layout, samples

    def act(self, observations: NDArray[Any], uniforms: Floats) -> Floats:
        """`uniforms` holds `layout.width` numbers in [0, 1) per row."""
        outputs = self._in_chunks(self.actor, observations)
        if not self.samples:
            return self.layout.likeliest(outputs, uniforms)
        return self.layout.sample(outputs, self.actor.log_deviation.exp().numpy(), uniforms)

    def embed(self, observations: NDArray[Any]) -> Floats:
        """The last hidden layer."""
        return self._in_chunks(self.actor.embed, observations)

    def _in_chunks(
        self, function: Callable[[torch.Tensor], torch.Tensor], observations: NDArray[Any]
    ) -> Floats:
        count, width = observations.shape
        inputs = torch.zeros(count + -count % _CHUNK, width, dtype=torch.float64)
        inputs.numpy()[:count] = observations
        outputs = torch.cat([function(chunk) for chunk in inputs.split(_CHUNK)])
        return outputs[:count].float().double().numpy()
