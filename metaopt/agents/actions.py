"""Any action space as some categorical choices followed by some continuous values.

A *flat* action has one column per choice, holding its index, then one per continuous value, for
which [−1, 1] spans the space's bounds (see `boxes`). A network's *outputs* are each choice's
logits, then each continuous value's mean.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from metaopt.agents.boxes import BoxScale
from metaopt.errors import InputError
from metaopt.kernels.arrays import Floats

LEAST_MASS = 1e-8  # that a truncated normal keeps of its normal
_EPSILON = np.finfo(np.float64).eps


def _leaves(space: Space[Any]) -> Iterator[Space[Any]]:
    if isinstance(space, spaces.Tuple | spaces.Dict):
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            yield from _leaves(part)
    else:
        yield space


def _choice_sizes(leaf: Space[Any]) -> list[int]:
    if isinstance(leaf, spaces.Discrete):
        return [int(leaf.n)]
    if isinstance(leaf, spaces.MultiDiscrete):
        return leaf.nvec.ravel().tolist()
    if isinstance(leaf, spaces.MultiBinary):
        return [2] * spaces.flatdim(leaf)
    if isinstance(leaf, spaces.Box):
        return []
    raise InputError(f"agents cannot act in the space {leaf}")


class ActionLayout:
    def __init__(self, space: Space[Any]) -> None:
        self.space = space
        leaves = list(_leaves(space))
        self.choices = [size for leaf in leaves for size in _choice_sizes(leaf)]
        self.scale_boxes(opens=True)
        self.continuous = len(self.bounded)
        self.logits = sum(self.choices)
        self.outputs = self.logits + self.continuous
        self.width = len(self.choices) + self.continuous
        ends = np.cumsum(self.choices).tolist()
        self.slices = [slice(end - size, end) for end, size in zip(ends, self.choices, strict=True)]

    def scale_boxes(self, opens: bool) -> None:
        boxes = [each for each in _leaves(self.space) if isinstance(each, spaces.Box)]
        self._scales = [BoxScale(box, opens) for box in boxes]
        flags = [[each.bounded, each.open_below, each.open_above] for each in self._scales]
        self.bounded, below, above = np.hstack([np.zeros((3, 0), np.bool_), *flags])
        # By continuous value, the limits of a flat action.
        self.low, self.high = np.where(below, -np.inf, -1.0), np.where(above, np.inf, 1.0)
        self.is_open = bool((below | above).any())

    def clip(self, values: Floats) -> Floats:
        return values.clip(self.low, self.high)

    def likeliest(self, outputs: Floats, uniforms: Floats) -> Floats:
        """Flat actions at the highest outputs and the means. `uniforms` break ties."""
        peaks = outputs.copy()
        for part in self.slices:
            is_top = outputs[:, part] == outputs[:, part].max(axis=1, keepdims=True)
            peaks[:, part] = np.where(is_top, 0.0, -np.inf)
        return self.sample(peaks, np.zeros(self.continuous), uniforms)

    def sample(
        self,
        outputs: Floats,
        deviations: Floats,
        uniforms: Floats,
        truncated: NDArray[np.bool_] | None = None,
    ) -> Floats:
        """Flat actions, by inverting each column's distribution at `uniforms`.

        The continuous values are normal. Those that are `truncated` stay in [−1, 1].
        """
        flat = np.empty((len(outputs), self.width))
        for k, part in enumerate(self.slices):
            logits = outputs[:, part]
            ends = np.exp(logits - logits.max(axis=1, keepdims=True)).cumsum(axis=1)
            flat[:, k] = (ends[:, :-1] <= uniforms[:, k, None] * ends[:, -1:]).sum(axis=1)
        if self.continuous:
            means, levels = outputs[:, self.logits :], uniforms[:, len(self.choices) :]
            if truncated is not None and truncated.any():
                below, above = ndtr((-1 - means) / deviations), ndtr((1 - means) / deviations)
                inside = below + levels * np.maximum(above - below, LEAST_MASS)
                levels = np.where(truncated, inside, levels)
            noise = ndtri(levels.clip(_EPSILON, 1 - _EPSILON))
            flat[:, len(self.choices) :] = means + deviations * noise
        return flat

    def summary(self, flat: Floats) -> Floats:
        """For each output, the share of actions that chose it, or the mean of its value."""
        shares = [
            np.bincount(flat[:, k].astype(np.int64), minlength=size) / len(flat)
            for k, size in enumerate(self.choices)
        ]
        return np.concatenate([*shares, self.clip(flat[:, len(self.choices) :]).mean(axis=0)])

    def to_space(self, flat: Floats) -> Any:
        """Flat actions as a vector environment takes them."""
        picks, values = iter(flat.T[: len(self.choices)]), iter(flat.T[len(self.choices) :])
        scales = iter(self._scales)

        def build(space: Any) -> Any:
            if isinstance(space, spaces.Tuple):
                return tuple(build(part) for part in space)
            if isinstance(space, spaces.Dict):
                return {key: build(part) for key, part in space.items()}
            is_box = isinstance(space, spaces.Box)
            columns = [next(values if is_box else picks) for _ in range(int(np.prod(space.shape)))]
            if is_box:
                return next(scales)(np.column_stack(columns))
            shaped = np.column_stack(columns).reshape(len(flat), *space.shape)
            return shaped.astype(space.dtype) + getattr(space, "start", 0)

        return build(self.space)
