"""A frozen actor, for testing and use."""

import copy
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

_CHUNK = 64


def _chunks(*arrays: NDArray[Any]) -> Iterator[tuple[Floats, ...]]:
    """The arrays' rows, in parts that zeros fill up to one size."""
    count = len(arrays[0])
    for start in range(0, max(count, 1), _CHUNK):
        parts = tuple(np.zeros((_CHUNK, array.shape[1])) for array in arrays)
        for part, array in zip(parts, arrays, strict=True):
            part[: count - start] = array[start : start + _CHUNK]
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
        """`uniforms` holds `layout.width` numbers in [0, 1) per row.

        A recurrent policy needs `memory`, and updates it in place. It takes no action that
        `masks` rule out.
        """
        count = len(observations)
        if memory is None:
            if self.memory_size:
                raise InputError("a recurrent policy needs its memory; see Policy.new_memory")
            memory = self.new_memory(count)
        actions, memories, uniforms = [], [], np.asarray(without_tensors(uniforms))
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
        return to_floats(torch.cat(parts))[: len(observations)]

    def _filtered(self, observations: NDArray[Any]) -> NDArray[Any]:
        return self.actor.filter(np.asarray(without_tensors(observations))[:, : self.actor.inputs])
