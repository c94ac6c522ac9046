"""Settings as frozen dataclasses, read alike from Python keywords, TOML and the command line."""

import dataclasses
import math
import numbers
import os
import types
import typing
from collections.abc import Mapping
from typing import Any

from metaopt.errors import InputError, check_range, choose, whole_number

_LARGEST = 10**12  # for a setting without a limit of its own
_TRUTH = {"true": True, "false": False}


def setting(
    default: Any,
    help: str,
    low: float = 0,
    high: float = math.inf,
    *,
    positive: bool = False,
    choices: tuple[str, ...] = (),
) -> Any:
    """A dataclass field with its documentation and its allowed values."""
    rules = {"help": help, "low": low, "high": high, "positive": positive, "choices": choices}
    return dataclasses.field(default=default, metadata=rules)


def read_number(name: str, given: object) -> float:
    """A number, which text may spell as 20000, 20_000 or 2e4."""
    if isinstance(given, str):
        for kind in (int, float):
            try:
                return kind(given)
            except ValueError:
                continue
    elif isinstance(given, numbers.Real) and not isinstance(given, bool):
        return typing.cast(float, given)
    raise InputError(f"{name} must be a number, not {given!r}")


def _convert(name: str, kind: Any, rules: Mapping[str, Any], given: Any) -> Any:
    if isinstance(kind, types.UnionType):  # X | None
        return None if given is None else _convert(name, typing.get_args(kind)[0], rules, given)
    if typing.get_origin(kind) is tuple:
        parts = given.split(",") if isinstance(given, str) else given
        parts = parts if isinstance(parts, list | tuple) else [parts]
        return tuple(_convert(name, typing.get_args(kind)[0], rules, part) for part in parts)
    if kind is bool:
        if (truth := _TRUTH.get(str(given).lower())) is None:
            raise InputError(f"{name} must be true or false, not {given!r}")
        return truth
    if kind is str:
        if not isinstance(given, str | os.PathLike):
            raise InputError(f"{name} must be text, not {given!r}")
        return choose(name, given, rules["choices"]) if rules["choices"] else os.fspath(given)
    number = read_number(name, given)
    if rules["high"] == math.inf and _LARGEST < number < math.inf:
        raise InputError(f"{name} must be at most {_LARGEST:,}, not {given}")
    if kind is int:
        return whole_number(name, number, rules["low"], rules["high"])
    if not math.isfinite(number) or (rules["positive"] and number <= 0):
        raise InputError(f"{name} must be finite{' and above 0' * rules['positive']}, not {given}")
    check_range(name, number, rules["low"], rules["high"])
    return float(number)


@dataclasses.dataclass(frozen=True)
class Settings:
    """Converts and checks every field on construction."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = _convert(field.name, field.type, field.metadata, getattr(self, field.name))
            object.__setattr__(self, field.name, value)

    @classmethod
    def names(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls)]
