"""Reads a problem set from `SUITE[:fLIST][:iLIST][:dLIST]`, a TOML file, or objects."""

import itertools
import math
import os
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from metaopt.errors import (
    InputError,
    brief,
    by_proper_name,
    choose,
    fold,
    located,
    read_number,
    whole_number,
)
from metaopt.limits import MAX_DIM, MAX_INSTANCE, MAX_PROBLEMS
from metaopt.objectives.adapters import members
from metaopt.objectives.cec.custom import custom_suite
from metaopt.objectives.cec.suite import SWITCHES
from metaopt.objectives.function import function_problem
from metaopt.objectives.own_code import find_own_code, names_own_code
from metaopt.objectives.problem import Problem, Suite
from metaopt.objectives.problem_set import DEFAULT_DIM, Group, ProblemSet, own_dim
from metaopt.objectives.suites import SUITES, Folder, find_suite, split_label
from metaopt.reading import given_path
from metaopt.toml_files import at_key, checked_table, read_toml

ProblemsLike = str | os.PathLike[str] | ProblemSet | Callable[..., Any] | Sequence["ProblemsLike"]

FORMAT = 1
_LISTS = {"f": "functions", "i": "instances", "d": "dims"}
_SUITE_KEYS = ("suite", *_LISTS.values(), *SWITCHES)
_OWN_SETTINGS = ("bounds", "optimum", "name")
_MOST_PIECES_OF_A_PATH = 9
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


def _group(table: dict[str, Any], suites: Mapping[str, Suite], cec_data: Folder | None) -> Group:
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


def _table_in_text(text: str) -> dict[str, str]:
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


def _suites_in_file(file: Path, defined: object) -> dict[str, Suite]:
    """The built-in suites and the file's own."""
    suites = dict(SUITES)
    if not isinstance(defined, dict):
        raise InputError("expected one [[suites.NAME]] table for each function of a suite")
    for name, tables in defined.items():
        with at_key(file, f"suites.{name}", 0):
            if fold(name) in suites:
                raise InputError(f"the suite name {name!r} is taken")
            if split_label(name)[1]:
                raise InputError(f"the suite name {name!r} ends like a label of switches")
        suites[fold(name)] = custom_suite(name, tables, file)
    return suites


def _own_groups(table: dict[str, Any], folder: Path, cec_data: Folder | None) -> list[Group]:
    if not isinstance(table["objective"], str):
        raise InputError(f"objective must be module:attribute, not {table['objective']!r}")
    found = find_own_code(table["objective"], folder)
    settings = {key: table[key] for key in _OWN_SETTINGS if key in table}
    if isinstance(settings.get("bounds"), str):
        settings["bounds"] = find_own_code(settings["bounds"], folder)
    return _groups(function_problem(found, **settings) if settings else found, cec_data)


def _checked_group(table: dict[str, Any]) -> dict[str, Any]:
    own_keys = ("objective", *_OWN_SETTINGS)
    table = by_proper_name("key", table, (*_SUITE_KEYS, *own_keys, "weight"))
    if ("suite" in table) == ("objective" in table):
        raise InputError("each [[problems]] table needs a suite or an objective, and not both")
    kind, *keys = _SUITE_KEYS if "suite" in table else own_keys
    for key in sorted(table.keys() - {kind, *keys, "weight"}):
        raise InputError(f"{key} does not go with {kind}")
    if "weight" in table:
        table["weight"] = read_number("weight", table["weight"], "a positive number")
        if not 0 < table["weight"] < math.inf:
            raise InputError(f"weight must be a positive number, not {table['weight']}")
    return table


def read_set_file(file: Path) -> tuple[list[dict[str, Any]], object]:
    """Its [[problems]] tables, with their keys spelt properly, and its [suites]."""
    document = checked_table(
        file, read_toml(file, FORMAT), lambda key, _: choose("key", key, ("problems", "suites"))
    )
    with located(file):
        suites, tables = document.get("suites", {}), document.get("problems", [])
        if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
            raise InputError("expected one or more [[problems]] tables")
        for number, table in enumerate(tables):
            with at_key(file, "problems", number):
                tables[number] = _checked_group(table)
    return tables, suites


def _groups_in_file(file: Path, cec_data: Folder | None) -> list[Group]:
    (tables, defined), groups = read_set_file(file), []
    is_weighted = any("weight" in table for table in tables)
    with located(file):
        suites = _suites_in_file(file, defined)
        if not tables:
            raise InputError("expected one or more [[problems]] tables")
        for number, table in enumerate(tables):
            with at_key(file, "problems", number):
                found = (
                    [_group(table, suites, cec_data)]
                    if "suite" in table
                    else _own_groups(table, file.parent, cec_data)
                )
                shares = zip(found, ProblemSet(found).shares, strict=True)
            if is_weighted:
                weight = table.get("weight", 1.0)
                found = [replace(group, weight=weight * share) for group, share in shares]
            groups += found
    return groups


def set_file(term: str) -> Path | None:
    """The file that a term names, if it names one."""
    return given_path("problems", term) if fold(term).endswith(".toml") else None


def terms(text: str) -> list[str]:
    """The sets that `text` joins with ` + `. A path that holds ` + ` itself stays whole."""
    pieces, found = re.split(r"(?<!\s)(\s+\+\s+)", text.strip()), list[str]()
    while pieces:
        # Unlike Path.is_file, this takes text that is too long for a file's name.
        ends = range(3, min(len(pieces), _MOST_PIECES_OF_A_PATH) + 1, 2)
        end = max((k for k in ends if os.path.isfile("".join(pieces[:k]))), default=1)  # noqa: PTH113
        found.append("".join(pieces[:end]))
        del pieces[: end + 1]
    return found


def _groups_in_text(text: str, cec_data: Folder | None) -> list[Group]:
    if file := set_file(text):
        return _groups_in_file(file, cec_data)
    with located(text):
        if names_own_code(text):
            return _groups(find_own_code(text, Path()), cec_data)
        return [_group(_table_in_text(text), SUITES, cec_data)]


def _groups(given: Any, cec_data: Folder | None) -> list[Group]:
    if isinstance(given, ProblemSet):
        return list(given.groups)
    if isinstance(given, str | os.PathLike):
        return [g for term in terms(os.fspath(given)) for g in _groups_in_text(term, cec_data)]
    if (listed := given if isinstance(given, list | tuple) else members(given)) is not None:
        return [group for each in listed for group in _groups(each, cec_data)]
    if not callable(given):
        raise InputError(f"problems must be a set's name, a file or problems, not {brief(given)}")
    one = given if isinstance(given, Problem) else function_problem(given)
    return [Group(one.suite, [one.function], [one.instance], [one.dim])]


def problem_set(problems: ProblemsLike, cec_data: Folder | None = None) -> ProblemSet:
    """The set that `problems` describes. `cec_data` is the folder of official CEC files."""
    if not isinstance(problems, ProblemSet):
        problems = ProblemSet(_groups(problems, cec_data))
    if cec_data is not None and not any(0 in (g.instances or ()) for g in problems.groups):
        if not given_path("the CEC data", cec_data).is_dir():
            raise InputError(f"there is no folder {cec_data} of CEC data")
        warnings.warn(
            "the CEC data is not used: only instance 0 is official, as in cec2022:i0", stacklevel=2
        )
    return problems
