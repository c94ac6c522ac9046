"""Any action space as some categorical choices followed by some continuous values.

A *flat* action has one column per choice, holding its index, then one per continuous value, for
which [−1, 1] spans the space's bounds (see `BoxScale`). A network's *outputs* are each choice's
logits, then each continuous value's mean. A *mask* has a flag for each logit, which is true where
that option is allowed.

With a *member axis*, all of this describes one member, and arrays are by run, member and column.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from metaopt.inputs.contracts import without_tensors
from metaopt.inputs.errors import InputError
from metaopt.kernels.arrays import Floats

Flags = NDArray[np.bool_]

KNEE = 5.0  # a lower one biases a normal's mean, by stretching one of its tails
# A bound stands for infinity if it is this many times the size of the Box's smallest value, or
# the last of a type of 32 bits or more, which is how Gymnasium stores an integer's infinity.
_FAR, _LARGEST_INT32 = 1e15, 2**31 - 1

LEAST_MASS = 1e-8  # that a truncated normal keeps of its normal
_EPSILON = np.finfo(np.float64).eps


class ActionLayout:
    """`members` is the length of the member axis, if there is one.

    It is `shared` if observations have that axis too. One network then serves any number of them.
    """

    def __init__(self, space: Space[Any], members: int = 0, shared: bool = False) -> None:
        self.space, self.members, self.shared = space, members, shared
        leaves = list(_leaves(space))
        self.choices = [size for leaf in leaves for size in _choice_sizes(leaf)]
        self.scale_boxes(opens=True)
        self.continuous = len(self.bounded)
        self.logits = sum(self.choices)
        self.outputs = self.logits + self.continuous
        self.width = len(self.choices) + self.continuous
        ends = np.cumsum(self.choices).tolist()
        self.slices = [slice(end - size, end) for end, size in zip(ends, self.choices, strict=True)]

    @classmethod
    def of(cls, episodes: Any) -> "ActionLayout":
        """For the `Episodes` of one of metaopt's environments."""
        actions = episodes.actions
        return cls(actions.space, actions.member_axis, episodes.features.member_axis > 0)

    @classmethod
    def from_description(cls, stored: dict[str, Any]) -> "ActionLayout":
        return cls(build_space(stored), stored.get("members", 0), stored.get("shared", False))

    def describe(self) -> dict[str, Any]:
        axis = {"members": self.members, "shared": self.shared} if self.members else {}
        return describe_space(self.space) | axis

    def __str__(self) -> str:
        return f"{self.space}{f' for each of {self.members} members' * bool(self.members)}"

    def shape(self, observations: NDArray[Any]) -> tuple[int, ...]:
        """Of the flat actions for these observations."""
        if self.shared:
            return *observations.shape[:2], self.width
        return len(observations), *[self.members] * bool(self.members), self.width

    def share(self, uniforms: Floats, share: float, rng: np.random.Generator) -> Floats:
        """Give this share of each run's members the first member's numbers.

        Their independent noise would average out, and the run's reward would hardly feel it.
        """
        if not (self.members and share):
            return uniforms
        return np.where(rng.random((*uniforms.shape[:2], 1)) < share, uniforms[:, :1], uniforms)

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

    def read_masks(self, given: Any, rows: Flags, acting: Flags) -> Flags:
        """From these rows of a vector environment's `info["action_mask"]`; the others allow all.

        So does a row that allows nothing, as a last state may, unless it is `acting`.
        """
        masks = np.ones((len(rows), self.logits), np.bool_)
        for row in np.flatnonzero(rows).tolist() if self.choices else ():
            try:
                masks[row] = _mask_of(self.space, _row_of(given, row))
            except (ValueError, TypeError, LookupError):
                raise InputError(
                    f"action_mask must hold a 0 or a 1 for each of the {self.logits} options of "
                    f"{self.space}"
                ) from None
            if not all(masks[row, part].any() for part in self.slices):
                if acting[row]:
                    raise InputError("action_mask rules out every action before the episode's end")
                masks[row] = True
        return masks

    def likeliest(self, outputs: Floats, uniforms: Floats) -> Floats:
        """Flat actions at the highest outputs and the means. `uniforms` break ties."""
        peaks = outputs.copy()
        for part in self.slices:
            is_top = outputs[..., part] == outputs[..., part].max(axis=-1, keepdims=True)
            peaks[..., part] = np.where(is_top, 0.0, -np.inf)
        return self.sample(peaks, np.zeros(self.continuous), uniforms)

    def sample(
        self,
        outputs: Floats,
        deviations: Floats,
        uniforms: Floats,
        truncated: Flags | None = None,
    ) -> Floats:
        """Flat actions, by inverting each column's distribution at `uniforms`.

        The continuous values are normal. Those that are `truncated` stay in [−1, 1].
        """
        flat = np.empty((*outputs.shape[:-1], self.width))
        for k, part in enumerate(self.slices):
            logits = outputs[..., part]
            ends = np.exp(logits - logits.max(axis=-1, keepdims=True)).cumsum(axis=-1)
            flat[..., k] = (ends[..., :-1] <= uniforms[..., k, None] * ends[..., -1:]).sum(axis=-1)
        if self.continuous:
            means, levels = outputs[..., self.logits :], uniforms[..., len(self.choices) :]
            if truncated is not None and truncated.any():
                below, above = ndtr((-1 - means) / deviations), ndtr((1 - means) / deviations)
                inside = below + levels * np.maximum(above - below, LEAST_MASS)
                levels = np.where(truncated, inside, levels)
            noise = ndtri(levels.clip(_EPSILON, 1 - _EPSILON))
            flat[..., len(self.choices) :] = means + deviations * noise
        return flat

    def summary(self, flat: Floats) -> Floats:
        """For each output, the share of actions that chose it, or the mean of its value."""
        flat = flat.reshape(-1, self.width)
        shares = [
            np.bincount(flat[:, k].astype(np.int64), minlength=size) / len(flat)
            for k, size in enumerate(self.choices)
        ]
        return np.concatenate([*shares, self.clip(flat[:, len(self.choices) :]).mean(axis=0)])

    def to_space(self, flat: Floats) -> Any:
        """Flat actions as a vector environment takes them. A run's only one goes to all."""
        if self.members and flat.ndim == 2:
            flat = flat[:, None].repeat(self.members, axis=1)
        first, flat = flat.shape[:-1], flat.reshape(-1, self.width)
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
                return next(scales)(np.column_stack(columns)).reshape(*first, *space.shape)
            shaped = np.column_stack(columns).reshape(*first, *space.shape)
            return shaped.astype(space.dtype) + getattr(space, "start", 0)

        return build(self.space)


class BoxScale:
    """How an agent's continuous values become those of a Box.

    [−1, 1] spans a *window* of each value: its bounds, if it has both. Past an *open* end of the
    window the scale goes on, and from `KNEE` on it grows exponentially, to reach any size. Without
    `opens`, it is the scale of 0.1.0's checkpoints: linear, with [−1, 1] where a bound lacks.
    """

    @np.errstate(over="ignore", invalid="ignore")
    def __init__(self, box: spaces.Box, opens: bool = True) -> None:
        self._box, self._opens = box, opens
        low, high = (each.astype(np.float64).ravel() for each in (box.low, box.high))
        largest = _largest(box.dtype)
        self._limits = np.maximum(low, -largest - 1), np.minimum(high, largest)
        size = np.maximum(np.abs(np.clip(0, low, high)), 1)
        far = np.minimum(_FAR * size, max(largest, _LARGEST_INT32))
        self.open_below, self.open_above = (low <= -far) & opens, (high >= far) & opens
        is_plain = self.open_below & self.open_above
        if not opens:
            is_plain = ~(box.bounded_below & box.bounded_above).ravel()
        self.bounded = ~(is_plain | self.open_below | self.open_above)
        start = np.where(self.open_below, -_other_end(-high), low)
        end = np.where(self.open_above, _other_end(low), high)
        self._start = np.where(is_plain, -1.0, start.clip(*self._limits))
        width = np.where(is_plain, 1.0, end.clip(*self._limits)) - self._start
        # Rounded as the Box's own type subtracts, which is what stored policies were trained on.
        rounded = width.astype(box.dtype) if box.dtype.kind == "f" else width
        self._width = np.where(np.isfinite(rounded), rounded, width)

    @np.errstate(over="ignore")
    def __call__(self, units: Floats) -> Any:
        """From a row of values for each action."""
        box = self._box
        if self._opens and not self.bounded.all():
            beyond = np.sign(units) * KNEE * np.exp(np.abs(units) / KNEE - 1)
            units = np.where(~self.bounded & (np.abs(units) > KNEE), beyond, units)
        values = (self._start + (units + 1) / 2 * self._width).clip(*self._limits)
        values = values.reshape(len(units), *box.shape)
        if box.dtype.kind == "f":
            return values.astype(box.dtype)
        return np.rint(values).astype(box.dtype).clip(box.low, box.high)  # floats miss large ones


def describe_space(space: Space[Any]) -> dict[str, Any]:
    """An action space as plain values, so that a policy loads without its environment."""
    if isinstance(space, spaces.Tuple):
        return {"kind": "tuple", "parts": [describe_space(part) for part in space]}
    if isinstance(space, spaces.Dict):
        return {"kind": "dict", "parts": [[key, describe_space(p)] for key, p in space.items()]}
    fields: dict[str, Any]
    if isinstance(space, spaces.Box):
        kind, fields = "box", {"low": space.low, "high": space.high}
    elif isinstance(space, spaces.Discrete):
        kind, fields = "discrete", {"n": space.n, "start": space.start}
    elif isinstance(space, spaces.MultiDiscrete):
        kind, fields = "multi-discrete", {"nvec": space.nvec, "start": space.start}
    else:
        kind, fields = "multi-binary", {"n": space.n}  # type: ignore[attr-defined]
    plain = {key: np.asarray(value).tolist() for key, value in fields.items()}
    return {"kind": kind, "dtype": str(space.dtype)} | plain


def build_space(stored: dict[str, Any]) -> Space[Any]:
    match stored["kind"]:
        case "tuple":
            return spaces.Tuple([build_space(part) for part in stored["parts"]])
        case "dict":
            return spaces.Dict([(key, build_space(part)) for key, part in stored["parts"]])
        case "box":
            low, high = (np.array(stored[key], stored["dtype"]) for key in ("low", "high"))
            return spaces.Box(low, high, dtype=stored["dtype"])
        case "discrete":
            return spaces.Discrete(stored["n"], start=stored["start"])
        case "multi-discrete":
            return spaces.MultiDiscrete(stored["nvec"], stored["dtype"], start=stored["start"])
    return spaces.MultiBinary(stored["n"])


def _largest(dtype: Any) -> float:
    if dtype.kind == "f":
        return float(min(np.finfo(dtype).max, np.finfo(np.float64).max))
    top = 1 if dtype.kind == "b" else np.iinfo(dtype).max
    return float(top) if float(top) == top else math.nextafter(top, 0)  # 64 bits round upwards


def _other_end(low: Floats) -> Floats:
    """Of a window that is open above: about 0 if there is room, and else close to the bound."""
    return low + 2 * np.maximum(np.maximum(-low, low / 10), 1)


def _row_of(batch: Any, row: int) -> Any:
    if not isinstance(batch, Mapping):
        return batch[row]
    # Gymnasium marks under _key which rows gave the key.
    return {key: _row_of(batch[key], row) for key in batch if batch.get(f"_{key}", {row: 1})[row]}


def _mask_of(space: Space[Any], given: Any) -> Flags:
    """One environment's: flat, or nested as `space.sample` takes it, where None allows all."""
    size = sum(sum(_choice_sizes(leaf)) for leaf in _leaves(space))
    if given is None or size == 0:
        return np.ones(size, np.bool_)
    if isinstance(space, spaces.Dict) and isinstance(given, Mapping):
        return np.hstack([_mask_of(part, given.get(key)) for key, part in space.items()])
    given = without_tensors(given)
    if isinstance(space, spaces.Tuple) and not np.isscalar(given[0]):
        return np.hstack([_mask_of(*pair) for pair in zip(space, given, strict=True)])
    flags = np.hstack(given)
    if isinstance(space, spaces.MultiBinary) and 2 * len(flags) == size:  # 0, 1, or 2 for either
        return np.column_stack([flags != 1, flags != 0]).ravel()
    if flags.shape != (size,) or not np.isin(flags, (0, 1)).all():
        raise ValueError
    return flags.astype(np.bool_)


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
