"""Selects a group of problems from a suite, by a table or by `SUITE[:fLIST][:iLIST][:dLIST]`."""

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any

from metaopt.errors import InputError, brief, whole_number
from metaopt.limits import MAX_DIM, MAX_INSTANCE, MAX_PROBLEMS
from metaopt.objectives.cec.suite import SWITCHES
from metaopt.objectives.problem import Suite
from metaopt.objectives.problem_set import DEFAULT_DIM, Group, own_dim
from metaopt.objectives.suites import find_suite
from metaopt.reading import PathLike

_LISTS = {"f": "functions", "i": "instances", "d": "dims"}
SUITE_KEYS = ("suite", *_LISTS.values(), *SWITCHES)
_NUMBER = r"\s*([0-9][0-9_.eE]*)\s*"
_SPAN = re.compile(rf"{_NUMBER}(?:[-–]{_NUMBER})?")


def _numbers(name: str, given: object) -> Sequence[int]:
    """The numbers in `3`, `"1-5,8"` or `[1, "3-5"]`, without repeats."""
    text = ",".join(map(str, given)) if isinstance(given, list) else str(given)
    highest, spans = MAX_DIM if name == "dims" else MAX_INSTANCE, []
    for part in text.split(","):
        if not (found := _SPAN.fullmatch(part)):
            raise InputError(
                f"{name} must be whole numbers or ranges as in 1-5,8, not {brief(text)}"
            )
        first, last = (whole_number(name, end or found[1], 0, highest) for end in found.groups())
        if last < first:
            raise InputError(f"the range {part.strip()} of {name} runs backwards")
        spans.append(range(first, last + 1))
    if sum(map(len, spans)) > MAX_PROBLEMS:
        raise InputError(f"{name} may list at most {MAX_PROBLEMS:,} numbers")
    return spans[0] if len(spans) == 1 else tuple(dict.fromkeys(itertools.chain(*spans)))


def select_group(
    table: dict[str, Any], suites: Mapping[str, Suite], cec_data: PathLike | None
) -> Group:
    switches = {switch: table[switch] for switch in SWITCHES if switch in table}
    suite = find_suite(table["suite"], switches, cec_data, suites)
    lists = {name: _numbers(name, table[name]) for name in _LISTS.values() if name in table}
    functions = lists.get("functions", suite.functions)
    # A function beyond the suite's last fails below, so no more than that need looking at.
    first_ones = functions[: len(suite.functions) + 1]
    dims = lists.get("dims") or sorted({own_dim(suite, f) or DEFAULT_DIM for f in first_ones})
    if "functions" not in lists:
        functions = [each for each in functions if (own_dim(suite, each) or dims[0]) in dims]
        if not functions:
            raise InputError(f"no {suite.name} function has dimension {table['dims']}")
    instances = lists.get("instances", None if suite.has_instances else (1,))
    return Group(suite, functions, instances, dims)


def table_in_text(text: str) -> dict[str, str]:
    if text.endswith(".py"):
        raise InputError(f"name the problems in it, as in {text}:PROBLEMS")
    if "+" in text:
        raise InputError("to join sets, put a space on each side of the +")
    suite, *parts = (part.strip() for part in text.split(":"))
    table = {"suite": suite}
    for part in parts:
        name = _LISTS.get(part[:1].lower())
        if name is None:
            raise InputError(f"{part!r} must start with f, i or d, as in bbob:f1-24:i1-5:d10")
        if name in table:
            raise InputError(f"{name} are given twice")
        table[name] = part[1:]
    return table
