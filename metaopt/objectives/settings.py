"""Checks on the settings in a problem-set file."""

from collections.abc import Iterable, Sequence

import numpy as np

from metaopt.errors import InputError, unknown


def check_keys(keys: Iterable[str], valid: Sequence[str]) -> None:
    for key in keys:
        if key not in valid:
            raise unknown("key", key, valid)


def true_or_false(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be true or false, not {value!r}")
    return bool(value)
