"""Makes a problem set from what a user gives, and the text that a config stores for one.

A set is given as `SUITE[:fLIST][:iLIST][:dLIST]`, a TOML file, `module:attribute`, several of these
joined by ` + `, or as problems and functions themselves.
"""

import itertools
import os
import re
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from metaopt.inputs import references
from metaopt.inputs.errors import InputError, brief, fold, located, whole_number
from metaopt.inputs.limits import MAX_DIM, MAX_INSTANCE, MAX_PROBLEMS
from metaopt.inputs.text_files import PathLike, at_key, given_path
from metaopt.objectives.adapters import suite_members
from metaopt.objectives.cec.suite import SWITCHES, CECSuite
from metaopt.objectives.problem import Problem, Suite
from metaopt.objectives.problem_set import DEFAULT_DIM, Group, ProblemSet
from metaopt.objectives.set_files import OBJECTIVE_KEYS, Table, read_set_file, suites_in_file
from metaopt.objectives.suites import SUITES, find_suite, is_built_in
from metaopt.objectives.user_function import function_problem

ProblemsLike = PathLike | ProblemSet | Callable[..., Any] | Sequence["ProblemsLike"]

_LISTS = {"f": "functions", "i": "instances", "d": "dims"}
_NUMBER = r"\s*([0-9][0-9_.eE]*)\s*"
_SPAN = re.compile(rf"{_NUMBER}(?:[-–]{_NUMBER})?")
_MOST_PIECES_OF_A_PATH = 9


def problem_set(problems: ProblemsLike, cec_data: PathLike | None = None) -> ProblemSet:
    """The set that `problems` describes. `cec_data` is the folder of official CEC files."""
    if fault := _unread_data(found := read_set(problems, cec_data), cec_data):
        warnings.warn(fault, stacklevel=2)  # a stored config may name it, and must still open
    return found


def read_set(problems: ProblemsLike, cec_data: PathLike | None) -> ProblemSet:
    return problems if isinstance(problems, ProblemSet) else ProblemSet(_groups(problems, cec_data))


def read_set_strictly(problems: ProblemsLike, cec_data: PathLike | None) -> ProblemSet:
    """For a new job, which refuses CEC data that it would not read."""
    if fault := _unread_data(found := read_set(problems, cec_data), cec_data):
        raise InputError(fault)
    return found


def _unread_data(problems: ProblemSet, cec_data: PathLike | None) -> str | None:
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


def set_file(term: str) -> Path | None:
    """The file that a term names, if it names one."""
    return given_path("problems", term) if fold(term).endswith(".toml") else None


def _groups(given: Any, cec_data: PathLike | None) -> list[Group]:
    if isinstance(given, ProblemSet):
        return list(given.groups)
    if isinstance(given, str | os.PathLike):
        return [g for term in terms(os.fspath(given)) for g in _groups_in_term(term, cec_data)]
    if (listed := given if isinstance(given, list | tuple) else suite_members(given)) is not None:
        return [group for each in listed for group in _groups(each, cec_data)]
    if not callable(given):
        raise InputError(f"problems must be a set's name, a file or problems, not {brief(given)}")
    one = given if isinstance(given, Problem) else function_problem(given)
    return [Group(one.suite, [one.function], [one.instance], [one.dim])]


def _groups_in_term(term: str, cec_data: PathLike | None) -> list[Group]:
    if file := set_file(term):
        return _groups_in_file(file, cec_data)
    with located(term):
        if _names_code(term):
            return _groups(references.resolve_near(term, Path()), cec_data)
        return [_suite_group(_table_in_term(term), SUITES, cec_data)]


def _groups_in_file(file: Path, cec_data: PathLike | None) -> list[Group]:
    (tables, defined), groups = read_set_file(file), []
    is_weighted = any("weight" in table for table in tables)
    with located(file):
        suites = suites_in_file(file, defined)
        for number, table in enumerate(tables):
            with at_key(file, "problems", number):
                if "suite" in table:
                    found = [_suite_group(table, suites, cec_data)]
                else:
                    found = _groups(_objective(table, file.parent), cec_data)
                shares = zip(found, ProblemSet(found).shares, strict=True)
            if is_weighted:
                weight = table.get("weight", 1.0)
                found = [replace(group, weight=weight * share) for group, share in shares]
            groups += found
    return groups


def _objective(table: Table, folder: Path) -> Any:
    if not isinstance(table["objective"], str):
        raise InputError(f"objective must be module:attribute, not {table['objective']!r}")
    found = references.resolve_near(table["objective"], folder)
    settings = {key: table[key] for key in OBJECTIVE_KEYS if key in table}
    if isinstance(settings.get("bounds"), str):
        settings["bounds"] = references.resolve_near(settings["bounds"], folder)
    return function_problem(found, **settings) if settings else found


def _names_code(term: str) -> bool:
    """Whether it is `module:attribute`, which `bbob:f1` and the misspelt `bbbo:f1` are not."""
    module, _, attribute = term.rpartition(":")
    if references.is_unnamed(term):
        return True
    if not references.is_reference(term) or is_built_in(module):
        return False
    is_there = module.endswith(".py") or module in sys.modules or Path(f"{module}.py").is_file()
    return is_there or not re.fullmatch(r"[fid][0-9]+", attribute, re.IGNORECASE)


def _table_in_term(term: str) -> Table:
    """The [[problems]] table that says the same as `bbob:f1-24:i1-5:d10`."""
    if term.endswith(".py"):
        raise InputError(f"name the problems in it, as in {term}:PROBLEMS")
    if "+" in term:
        raise InputError("to join sets, put a space on each side of the +")
    suite, *parts = (part.strip() for part in term.split(":"))
    table = {"suite": suite}
    for part in parts:
        name = _LISTS.get(part[:1].lower())
        if name is None:
            raise InputError(f"{part!r} must start with f, i or d, as in bbob:f1-24:i1-5:d10")
        if name in table:
            raise InputError(f"{name} are given twice")
        table[name] = part[1:]
    return table


def _suite_group(table: Table, suites: Mapping[str, Suite], cec_data: PathLike | None) -> Group:
    switches = {switch: table[switch] for switch in SWITCHES if switch in table}
    suite = find_suite(table["suite"], switches, cec_data, suites)
    lists = {name: _numbers(name, table[name]) for name in _LISTS.values() if name in table}
    functions = lists.get("functions", suite.functions)
    # A function beyond the suite's last fails below, so no more than that need looking at.
    first_ones = functions[: len(suite.functions) + 1]
    dims = lists.get("dims") or sorted({suite.fixed_dim(f) or DEFAULT_DIM for f in first_ones})
    if "functions" not in lists:
        functions = [each for each in functions if (suite.fixed_dim(each) or dims[0]) in dims]
        if not functions:
            raise InputError(f"no {suite.name} function has dimension {table['dims']}")
    instances = lists.get("instances", None if suite.has_instances else (1,))
    return Group(suite, functions, instances, dims)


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


def problems_text(given: ProblemsLike) -> str:
    """Text that `problem_set` reads as the same set. An unnamed object lasts for this process."""
    if isinstance(given, str | os.PathLike):
        return os.fspath(given)
    if isinstance(given, list | tuple) and given:
        return " + ".join(map(problems_text, given))
    # An official CEC instance carries its data, which its name does not.
    if isinstance(given, Problem) and is_built_in(given.suite.name) and given.instance:
        return str(given)
    return references.reference_to(given)


def require_problems_loaded(text: str, source: object) -> None:
    """Refuse a set stored in `source` if reading it would import anything."""
    named = []
    for term in terms(text):
        if file := set_file(term):
            tables = read_set_file(file)[0]
            values = (table.get(key) for table in tables for key in ("objective", "bounds"))
            named += [(each, file.parent) for each in values if isinstance(each, str)]
        elif _names_code(term):
            named.append((term, Path()))
    references.require_all_loaded([references.loaded_name(*each, source) for each in named], source)
