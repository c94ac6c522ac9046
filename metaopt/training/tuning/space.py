"""A search space: which settings are tuned, over what, and which combinations are possible."""

import dataclasses
import itertools
import math
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from metaopt.inputs.errors import InputError, choose, read_number
from metaopt.inputs.settings import Settings, convert

Values = dict[str, Any]
Repair = Callable[[Values], Values]

_SCALES = ("linear", "log", "integer", "list")
_FORMS = "linear:LOW:HIGH, log:LOW:HIGH, integer:LOW:HIGH or list:A,B,C"
_FACTORS = (0.8, 1.2)
_MOST_CORNERS = 1024


@dataclass(frozen=True)
class Range:
    """`points` are the two ends, or the listed values."""

    scale: str
    points: tuple[Any, ...]
    is_whole: bool = False

    def __str__(self) -> str:
        return f"{self.scale}:{(',' if self.scale == 'list' else ':').join(map(str, self.points))}"

    def from_unit(self, share: float) -> Any:
        """The value at `share` of the way; a uniform share gives a uniform draw."""
        if self.scale == "list":
            return self.points[min(int(share * len(self.points)), len(self.points) - 1)]
        low, high = self._ends()
        value = low + share * (high - low)
        return self._inside(math.exp(value) if self.scale == "log" else value)

    def to_unit(self, value: Any) -> float:
        if self.scale == "list":  # a repaired value may be unlisted
            is_listed = value in self.points
            return (self.points.index(value) + 0.5) / len(self.points) if is_listed else 0.5
        low, high = self._ends()
        place = math.log(max(value, 1e-300)) if self.scale == "log" else value
        return min(max((place - low) / (high - low), 0.0), 1.0)

    def perturb(self, value: Any, rng: np.random.Generator) -> Any:
        """PBT's step. It stops at the range's ends."""
        if self.scale != "list":
            moved = value * (factor := _FACTORS[rng.integers(2)])
            if self.is_whole and round(moved) == value:
                moved = value + math.copysign(1, factor - 1)
            elif value == 0:  # which no factor moves
                moved = (factor - 1) * (self.points[1] - self.points[0])
            return self._inside(moved)
        if value not in self.points:
            return self.from_unit(rng.random())
        place = self.points.index(value) + (-1, 1)[rng.integers(2)]
        return self.points[min(max(place, 0), len(self.points) - 1)]

    def _ends(self) -> tuple[float, float]:
        margin = 0.5 * self.is_whole  # so that the end values are as likely as their neighbours
        low, high = self.points[0] - margin, self.points[1] + margin
        return (math.log(low), math.log(high)) if self.scale == "log" else (low, high)

    def _inside(self, value: float) -> float:
        value = min(max(value, self.points[0]), self.points[1])
        return round(value) if self.is_whole else float(value)


@dataclass(frozen=True)
class SearchSpace:
    ranges: Mapping[str, Range]
    base: Settings  # gives the settings that are not tuned, and refuses what is impossible
    repair: Repair | None = None

    def from_unit(self, shares: Any) -> Values:
        pairs = zip(self.ranges.items(), shares, strict=True)
        return {name: each.from_unit(float(share)) for (name, each), share in pairs}

    def to_unit(self, values: Values) -> list[float]:
        return [each.to_unit(values[name]) for name, each in self.ranges.items()]

    def draw(self, rng: np.random.Generator) -> Values:
        return self.from_unit(rng.random(len(self.ranges)))

    def perturb(self, values: Values, resample: float, rng: np.random.Generator) -> Values:
        return {
            name: each.from_unit(rng.random())
            if rng.random() < resample
            else each.perturb(values[name], rng)
            for name, each in self.ranges.items()
        }

    def settle(self, values: Values) -> Values:
        """Repaired and converted; an InputError if they are still impossible."""
        values = repaired(values, dataclasses.asdict(self.base), self.repair)
        settings = dataclasses.replace(self.base, **values)
        return {name: getattr(settings, name) for name in values}

    def check(self) -> None:
        """Refuse a space with an impossible corner."""
        options = [each.points for each in self.ranges.values()]
        corners: Any = itertools.product(*options)
        if math.prod(map(len, options)) > _MOST_CORNERS:
            picks = np.random.default_rng(0).integers(2**30, size=(_MOST_CORNERS, len(options)))
            corners = ([o[k % len(o)] for o, k in zip(options, row, strict=True)] for row in picks)
        for corner in corners:
            values = dict(zip(self.ranges, corner, strict=True))
            try:
                self.settle(values)
            except InputError as error:
                shown = ", ".join(f"{name} = {value}" for name, value in values.items())
                raise InputError(f"the search space allows {shown}, but {error}") from None


def read_ranges(given: Any, kind: type[Settings]) -> dict[str, Range]:
    """From a table, or from text such as "clip=linear:0.1:0.5 epochs=list:2,4"."""
    pairs: Any
    if isinstance(given, Mapping):
        pairs = given.items()
    elif isinstance(given, str) and all("=" in word for word in given.split()):
        pairs = [word.split("=", 1) for word in given.split()]
    else:
        raise InputError(f"space must give NAME=RANGE for each setting, not {given!r}")
    fields, ranges = {field.name: field for field in dataclasses.fields(kind)}, {}
    for key, each in pairs:
        if (name := choose("setting to tune", key, fields)) in ranges:
            raise InputError(f"the space has {name} twice")
        ranges[name] = _read_range(fields[name], each)
    if not ranges:
        raise InputError("the search space is empty")
    return dict(sorted(ranges.items()))


def _read_range(field: dataclasses.Field[Any], given: Any) -> Range:
    name, rules = field.name, field.metadata
    if rules.get("fixed"):
        raise InputError(f"{name} cannot be tuned: members could not take over each other's state")
    if isinstance(given, list | tuple):
        scale, parts = "list", list(given)
    elif isinstance(given, str) and ":" in given:
        scale, rest = given.split(":", 1)
        scale = choose(f"scale for {name}", scale, _SCALES)
        parts = [part.strip() for part in rest.split("," if scale == "list" else ":")]
    else:
        raise InputError(f"the range of {name} must be {_FORMS}, not {given!r}")
    kinds = {field.type, *typing.get_args(field.type)}
    if scale != "list" and (len(parts) != 2 or not kinds & {int, float}):
        allowed = _FORMS if kinds & {int, float} else "list:A,B"
        raise InputError(f"the range of {name} must be {allowed}, not {given!r}")
    points = tuple(convert(field, part) for part in parts)
    if not all(isinstance(point, int | float | str) for point in points):
        raise InputError(f"the values listed for {name} must be single values, not {given!r}")
    if scale == "list":
        if len(points) < 2 or len(set(points)) < len(points):
            raise InputError(f"list two or more different values for {name}, not {given!r}")
        return Range(scale, points)
    if points[0] >= points[1]:
        raise InputError(f"the range of {name} must rise, unlike {given!r}")
    if scale == "log" and points[0] <= 0:
        raise InputError(f"a log range must lie above 0, unlike {given!r} for {name}")
    if scale == "integer" and any(read_number(name, part) % 1 for part in parts):
        raise InputError(f"an integer range needs whole ends, unlike {given!r} for {name}")
    return Range(scale, points, scale == "integer" or int in kinds)


def repaired(values: Values, others: Mapping[str, Any], repair: Repair | None) -> Values:
    """`values` after the hook, which may read the `others` too."""
    if repair is None:
        return values
    result = repair({**others, **values})
    if not isinstance(result, Mapping) or not values.keys() <= result.keys():
        raise InputError(f"repair must return a dict with every tuned setting, not {result!r}")
    for name in result.keys() - values.keys():
        if name not in others or result[name] != others[name]:
            raise InputError(f"repair changed {name}, which is not in the search space")
    return {name: result[name] for name in values}
