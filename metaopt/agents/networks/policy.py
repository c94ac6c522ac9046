"""A frozen actor, for testing and use."""

import copy
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from metaopt.agents.networks.actor import Actor, to_floats
from metaopt.inputs.contracts import without_tensors
from metaopt.inputs.errors import InputError
from metaopt.kernels.arrays import Floats
from metaopt.workers.local import one_torch_thread, torch_defaults

_CHUNK = 64  # runs, or members


def _chunks(*arrays: NDArray[Any]) -> Iterator[tuple[Floats, ...]]:
    """The arrays' rows, in parts that zeros fill up to one size."""
    count, size = len(arrays[0]), max(1, _CHUNK // math.prod(arrays[0].shape[1:-1]))
    for start in range(0, max(count, 1), size):
        parts = tuple(np.zeros((size, *array.shape[1:])) for array in arrays)
        for part, array in zip(parts, arrays, strict=True):
            part[: count - start] = array[start : start + size]
        yield parts


class Policy:
    """Maps observations to flat actions, each row alone.

    A matrix product's rounding depends on its shape. Every product here has the same shape, is
    taken in float64 and is then rounded to float32, so the batch does not change an action.
    """

    def __init__(self, actor: Actor, samples: bool) -> None:
        self.actor = copy.deepcopy(actor).cpu().double().requires_grad_(False).eval()
        self.layout, self.samples, self.memory_size = actor.layout, samples, actor.memory_size

    def new_memory(self, episodes: int) -> Floats:
        """What a policy remembers at an episode's start: zeros, in a row per episode."""
        return np.zeros((episodes, self.memory_size))

    @one_torch_thread()
    @torch_defaults(device="cpu")
    def act(
        self,
        observations: NDArray[Any],
        uniforms: Floats,
        memory: Floats | None = None,
        masks: NDArray[np.bool_] | None = None,
    ) -> Floats:
        """`uniforms` holds a number in [0, 1) for each entry of the flat actions.

        A recurrent policy needs `memory`, and updates it in place. It takes no action that
        `masks` rule out.
        """
        count = len(observations)
        if memory is None:
            if self.memory_size:
                raise InputError("a recurrent policy needs its memory; see Policy.new_memory")
            memory = self.new_memory(count)
        actions, memories, uniforms = [], [], np.asarray(without_tensors(uniforms))
        if self.layout.members and uniforms.shape != (shape := self.layout.shape(observations)):
            raise InputError(f"with a member axis, uniforms must have shape {shape}")
        arrays = self._filtered(observations), uniforms, memory, *[masks] * (masks is not None)
        for seen, drawn, held, *allowed in _chunks(*arrays):  # type: ignore[arg-type]
            flat, after = self.actor.act(
                torch.from_numpy(seen), drawn, torch.from_numpy(held), self.samples, *allowed
            )
            actions.append(flat)
            memories.append(to_floats(after))
        memory[:] = np.concatenate(memories)[:count]
        return np.concatenate(actions)[:count]

    @torch_defaults(device="cpu")
    def embed(self, observations: NDArray[Any]) -> Floats:
        chunks = _chunks(self._filtered(observations))
        parts = [self.actor.embed(torch.from_numpy(x)) for (x,) in chunks]
        hidden = to_floats(torch.cat(parts))[: len(observations)]
        return hidden[:, 0] if self.layout.shared else hidden  # the first member stands for all

    def _filtered(self, observations: NDArray[Any]) -> NDArray[Any]:
        given = np.asarray(without_tensors(observations))
        return self.actor.filter(
            given if self.actor.fits_any_dim else given[..., : self.actor.inputs]
        )
