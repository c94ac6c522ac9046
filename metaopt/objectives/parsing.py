"""Reads a problem set from `SUITE[:fLIST][:iLIST][:dLIST]`, a TOML file, or objects."""

import os
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from metaopt.errors import InputError, brief, fold, located
from metaopt.objectives.adapters import members
from metaopt.objectives.cec.suite import CECSuite
from metaopt.objectives.function import function_problem
from metaopt.objectives.own_code import find_own_code, names_own_code
from metaopt.objectives.problem import Problem
from metaopt.objectives.problem_set import Group, ProblemSet
from metaopt.objectives.selection import select_group, table_in_text
from metaopt.objectives.set_tables import OWN_SETTINGS, read_set_file, suites_in_file
from metaopt.objectives.suites import SUITES
from metaopt.reading import PathLike, given_path
from metaopt.toml_files import at_key

ProblemsLike = PathLike | ProblemSet | Callable[..., Any] | Sequence["ProblemsLike"]

_MOST_PIECES_OF_A_PATH = 9


def _own_groups(table: dict[str, Any], folder: Path, cec_data: PathLike | None) -> list[Group]:
    if not isinstance(table["objective"], str):
        raise InputError(f"objective must be module:attribute, not {table['objective']!r}")
    found = find_own_code(table["objective"], folder)
    settings = {key: table[key] for key in OWN_SETTINGS if key in table}
    if isinstance(settings.get("bounds"), str):
        settings["bounds"] = find_own_code(settings["bounds"], folder)
    return _groups(function_problem(found, **settings) if settings else found, cec_data)


def _groups_in_file(file: Path, cec_data: PathLike | None) -> list[Group]:
    (tables, defined), groups = read_set_file(file), []
    is_weighted = any("weight" in table for table in tables)
    with located(file):
        suites = suites_in_file(file, defined)
        if not tables:
            raise InputError("expected one or more [[problems]] tables")
        for number, table in enumerate(tables):
            with at_key(file, "problems", number):
                found = (
                    [select_group(table, suites, cec_data)]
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


def _groups_in_text(text: str, cec_data: PathLike | None) -> list[Group]:
    if file := set_file(text):
        return _groups_in_file(file, cec_data)
    with located(text):
        if names_own_code(text):
            return _groups(find_own_code(text, Path()), cec_data)
        return [select_group(table_in_text(text), SUITES, cec_data)]


def _groups(given: Any, cec_data: PathLike | None) -> list[Group]:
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


def unread_data(problems: ProblemSet, cec_data: PathLike | None) -> str | None:
    """What is wrong, if no problem reads that folder."""
    if cec_data is None:
        return None
    folder = given_path("the CEC data", cec_data)
    for suite in (group.suite for group in problems.groups if 0 in (group.instances or ())):
        if isinstance(suite, CECSuite) and suite.data and suite.data.resolve() == folder.resolve():
            return None
    if not folder.is_dir():
        raise InputError(f"there is no folder {cec_data} of CEC data")
    return "the CEC data is not used: only instance 0 is official, as in cec2022:i0"


def read_set(problems: ProblemsLike, cec_data: PathLike | None) -> ProblemSet:
    return problems if isinstance(problems, ProblemSet) else ProblemSet(_groups(problems, cec_data))


def problem_set(problems: ProblemsLike, cec_data: PathLike | None = None) -> ProblemSet:
    """The set that `problems` describes. `cec_data` is the folder of official CEC files."""
    if fault := unread_data(found := read_set(problems, cec_data), cec_data):
        warnings.warn(fault, stacklevel=2)  # a stored config may name it, and must still open
    return found
