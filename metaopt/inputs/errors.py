"""The error for bad input, and the checks of names and numbers that raise it."""

import contextlib
import difflib
import functools
import math
import numbers
import re
import reprlib
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, cast

_MOST_LISTED = 20
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_GROUPED = re.compile(r"\s*[1-9][0-9]{0,2}([.,' ][0-9]{3})+\s*")
_TRUTH = {"true": True, "false": False}


class InputError(ValueError):
    """Something the user gave cannot be used. The message is one line that names the cause."""


@contextlib.contextmanager
def located(place: object) -> Iterator[None]:
    """Begin the message of any InputError with where its cause lies."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def brief(value: object) -> str:
    """A value for a message: on one line, and cut short if it is long."""
    return " ".join(reprlib.repr(value).split())


def first_few(names: Sequence[str], most: int = 4) -> str:
    return ", ".join(names[:most]) + ", …" * (len(names) > most)


def fold(name: str) -> str:
    """A name's spelling with letter case and the choice of `-` or `_` taken out."""
    return name.strip().lower().replace("_", "-")


@functools.lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """Is the same for all spellings of a name, those of its accents included."""
    return fold(unicodedata.normalize("NFKC", name))


def choose(kind: str, name: object, valid: Iterable[str]) -> str:
    """The entry of `valid` that `name` spells."""
    names = {fold(option): option for option in valid}
    if isinstance(name, str) and fold(name) in names:
        return names[fold(name)]
    raise unknown(kind, name, names.values())


def by_proper_name(kind: str, table: Mapping[str, Any], valid: Iterable[str]) -> dict[str, Any]:
    """`table`, with each key spelt as in `valid`."""
    names, found = list(valid), {}
    for key, value in table.items():
        if (name := choose(kind, key, names)) in found:
            raise InputError(f"{name} is given twice")
        found[name] = value
    return found


def unknown(kind: str, name: object, valid: Iterable[str]) -> InputError:
    """The error for a name outside `valid`, pointing at the nearest name inside it."""
    names = {fold(option): option for option in valid}
    if nearest := difflib.get_close_matches(fold(str(name)), names, n=1, cutoff=0.5):
        return InputError(f"unknown {kind} {name!r}; did you mean {names[nearest[0]]!r}?")
    listed = first_few([*names.values()], _MOST_LISTED)
    return InputError(f"unknown {kind} {name!r}; choose from {listed}")


def is_name(text: str) -> bool:
    """Whether it survives a table: not empty, and without control characters or stray spaces."""
    return text == " ".join(text.split()) != "" and not _CONTROL.search(text)


def true_or_false(name: str, given: object) -> bool:
    if (truth := _TRUTH.get(fold(str(given)))) is None:
        raise InputError(f"{name} must be true or false, not {brief(given)}")
    return truth


def read_number(name: str, given: object, expected: str = "a number") -> float:
    """A number, which text may spell as 20000, 20_000 or 2e4."""
    if isinstance(given, str):
        for kind in (int, float):
            with contextlib.suppress(ValueError):
                return kind(given)
    elif isinstance(given, Decimal):
        return float(given)
    elif isinstance(given, numbers.Real) and not isinstance(given, bool):
        return cast(float, given)
    raise InputError(f"{name} must be {expected}, not {brief(given)}")


def whole_number(name: str, given: object, low: float = 0, high: float = math.inf) -> int:
    """`given` as an int in [low, high]. A float such as 2e4 passes if it is whole, as does text."""
    # 20.000 and 20,000 are each twenty in some countries and 20000 in others.
    if isinstance(given, str | Decimal) and _GROUPED.fullmatch(str(given)):
        raise InputError(
            f"{name} must be a whole number without separators, such as 20000, not '{given}'"
        )
    value = read_number(name, given, "a whole number")
    if not -math.inf < value < math.inf or value != int(value):
        raise InputError(f"{name} must be a whole number, not {brief(given)}")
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


def attach_result(error: BaseException, result: object) -> None:
    """Let an exception carry the work so far. A `result` of the exception's own stays."""
    carried = vars(error)  # also of an exception that forbids setting attributes
    was_ours = "metaopt_result" in carried and carried["metaopt_result"] is carried.get("result")
    if was_ours or not hasattr(error, "result"):
        carried["result"] = result
    carried["metaopt_result"] = result
