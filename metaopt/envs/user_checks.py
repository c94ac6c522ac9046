"""What users' action sets must declare, and what their features may return."""

import warnings
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from metaopt.inputs.contracts import checked_names, without_tensors
from metaopt.inputs.errors import InputError
from metaopt.kernels.arrays import Floats


class ClippedFeatureWarning(UserWarning):
    """A feature left [−1, 1]. That should not end a long training."""


def _is_supported(space: object) -> bool:
    if isinstance(space, spaces.Tuple):
        return all(map(_is_supported, space))
    return isinstance(space, spaces.Box) or (isinstance(space, spaces.Discrete) and not space.start)


def names_and_space(kind: type) -> tuple[tuple[str, ...], Space[Any]]:
    names = checked_names(kind)
    space = getattr(kind, "space", spaces.Discrete(len(names)))
    if not _is_supported(space) or spaces.flatdim(space) != len(names):
        raise InputError(
            f"{kind.__name__}.space must be a Discrete, a Box or a Tuple of them, with one "
            f"name for each choice and each number, not {space}"
        )
    return names, space


def checked_features(
    observer: object,
    returned: Any,
    names: tuple[str, ...],
    present: NDArray[np.bool_] | None = None,
) -> Floats:
    """What a user's `observe` has returned, as a number in [−1, 1] for each name.

    From `observe_members` it is that for each run and member, and 0 where none is `present`.
    """
    owner, method = type(observer).__name__, "observe" if present is None else "observe_members"
    shape = (*np.shape(present), len(names))  # type: ignore[arg-type]
    demand = f"{owner}.{method} must return a number for each name, shape {shape}"
    try:
        features = np.atleast_1d(np.array(without_tensors(returned), np.float64))
    except (TypeError, ValueError):
        raise InputError(f"{demand}, not this {type(returned).__name__}") from None
    if features.shape != shape or returned is None:
        raise InputError(f"{demand}, not {'None' if returned is None else features.shape}")
    if present is not None:
        features[~present] = 0.0
    if (is_within := np.abs(features) <= 1.0).all():
        return features
    for k in np.unique(np.nonzero(~is_within)[-1]):
        if np.isnan(features[..., k]).any():
            raise InputError(f"{owner}'s feature {names[k]} is NaN")
        message = f"{owner}'s feature {names[k]} leaves [-1, 1], and is clipped"
        warnings.warn(message, ClippedFeatureWarning, stacklevel=1)
    return features.clip(-1.0, 1.0)
