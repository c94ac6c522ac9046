"""The error for bad input, and the checks that raise it."""

import difflib
import math
import numbers
from collections.abc import Iterable

_MOST_LISTED = 20


class InputError(ValueError):
    """Something the user gave cannot be used. The message is one line that names the cause."""


def unknown(kind: str, name: object, valid: Iterable[str]) -> InputError:
    """The error for a name outside `valid`, pointing at the nearest name inside it."""
    names = {fold(option): option for option in valid}
    if nearest := difflib.get_close_matches(fold(str(name)), names, n=1, cutoff=0.5):
        return InputError(f"unknown {kind} {name!r}; did you mean {names[nearest[0]]!r}?")
    listed = ", ".join(list(names.values())[:_MOST_LISTED]) + ", …" * (len(names) > _MOST_LISTED)
    return InputError(f"unknown {kind} {name!r}; choose from {listed}")


def fold(name: str) -> str:
    """A name's spelling with letter case and the choice of `-` or `_` taken out."""
    return name.strip().lower().replace("_", "-")


def choose(kind: str, name: object, valid: Iterable[str]) -> str:
    """The entry of `valid` that `name` spells."""
    names = {fold(option): option for option in valid}
    if isinstance(name, str) and fold(name) in names:
        return names[fold(name)]
    raise unknown(kind, name, names.values())


def whole_number(name: str, value: object, low: float = 0, high: float = math.inf) -> int:
    """`value` as an int in [low, high]. A float such as 2e4 passes if it is whole."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise InputError(f"{name} must be a whole number, not {value!r}")
    check_range(name, int(value), low, high)
    return int(value)


def check_range(name: str, value: float, low: float, high: float) -> None:
    """Refuse a value outside [low, high], and NaN."""
    if not low <= value <= high:
        allowed = f"at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
        raise InputError(f"{name} must be {allowed}, not {value}")


def check_format(source: object, version: object, newest: int) -> None:
    """Refuse a stored file that a later release wrote."""
    if type(version) is not int:
        raise InputError(f"{source}: format must be a whole number, not {version!r}")
    if version not in range(1, newest + 1):
        raise InputError(
            f"{source} has format {version!r}, but this release reads formats up to {newest}"
        )
