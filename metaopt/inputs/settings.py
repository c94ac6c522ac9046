"""Settings as frozen dataclasses, read alike from Python keywords, TOML and the command line."""

import dataclasses
import itertools
import math
import os
import re
import types
import typing
from collections.abc import Mapping
from typing import Any

from metaopt.inputs.errors import (
    InputError,
    check_range,
    choose,
    read_number,
    true_or_false,
    whole_number,
)
from metaopt.inputs.limits import MAX_SETTING

# A number, or (step, value) pairs to interpolate between.
Schedule = float | tuple[tuple[int, float], ...]


@dataclasses.dataclass(frozen=True)
class Settings:
    """Converts and checks every field on construction."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = convert(field, getattr(self, field.name))
            object.__setattr__(self, field.name, value)

    @classmethod
    def names(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls)]


def setting(
    default: Any,
    help: str,
    low: float = 0,
    high: float = math.inf,
    *,
    positive: bool = False,
    choices: tuple[str, ...] = (),
    fixed: bool = False,
) -> Any:
    """A dataclass field with its documentation and its allowed values.

    A `fixed` one shapes what is learned, so it cannot change during training.
    """
    rules = {"help": help, "low": low, "high": high, "positive": positive, "choices": choices}
    return dataclasses.field(default=default, metadata=rules | {"fixed": fixed})


def convert(field: dataclasses.Field[Any], given: Any) -> Any:
    """`given` as a checked value of the field's type."""
    return _convert(field.name, field.type, field.metadata, given)


def _convert(name: str, kind: Any, rules: Mapping[str, Any], given: Any) -> Any:
    if isinstance(kind, types.UnionType):
        if given is None and types.NoneType in typing.get_args(kind):
            return None
        if kind in (Schedule, Schedule | None):
            return _read_schedule(name, rules, given)
        return _convert(name, typing.get_args(kind)[0], rules, given)
    if typing.get_origin(kind) is tuple:
        return tuple(_convert(name, typing.get_args(kind)[0], rules, x) for x in as_list(given))
    if kind is bool:
        return true_or_false(name, given)
    if kind is str:
        if not isinstance(given, str | os.PathLike):
            raise InputError(f"{name} must be text, not {given!r}")
        if re.search(r"[\ud800-\udfff]", os.fspath(given)):  # which no config could store
            raise InputError(f"{name} is not text in this locale: {given!r}; try PYTHONUTF8=1")
        return choose(name, given, rules["choices"]) if rules["choices"] else os.fspath(given)
    number = whole_number(name, given, -math.inf) if kind is int else read_number(name, given)
    if rules["high"] == math.inf and MAX_SETTING < number < math.inf:
        raise InputError(f"{name} must be at most {MAX_SETTING:,}, not {given}")
    if not -math.inf < number < math.inf or (rules["positive"] and number <= 0):
        raise InputError(f"{name} must be finite{' and above 0' * rules['positive']}, not {given}")
    check_range(name, number, rules["low"], rules["high"])
    return number if kind is int else float(number)


def _read_schedule(name: str, rules: Mapping[str, Any], given: Any) -> Schedule:
    if isinstance(given, str) and ":" in given:
        given = [pair.split(":") for pair in given.split(",")]
    if not isinstance(given, list | tuple):
        return _convert(name, float, rules, given)
    if len(given) < 2 or any(not isinstance(p, list | tuple) or len(p) != 2 for p in given):
        raise InputError(
            f"a schedule for {name} needs two or more (step, value) pairs, as in 0:1e-3,1e6:1e-4"
        )
    label = f"a step in the schedule for {name}"
    steps = [whole_number(label, step, 0, MAX_SETTING) for step, _ in given]
    if steps[0] != 0 or steps != sorted(set(steps)):
        raise InputError(f"the steps in the schedule for {name} must rise from 0, unlike {steps}")
    values = [_convert(name, float, {**rules, "positive": False}, value) for _, value in given]
    return tuple(zip(steps, values, strict=True))


def scheduled(schedule: Schedule, steps: int) -> float:
    """The value after `steps` steps: linear between the pairs, and constant after the last."""
    if not isinstance(schedule, tuple):
        return schedule
    for (start, first), (end, last) in itertools.pairwise(schedule):
        if steps < end:
            return first + (last - first) * (steps - start) / (end - start)
    return schedule[-1][1]


def as_list(given: Any) -> list[Any]:
    """Several values, which text separates with commas, or one."""
    if isinstance(given, str):
        return [part.strip() for part in given.split(",")] if given.strip() else []
    return [*given] if isinstance(given, list | tuple) else [given]
