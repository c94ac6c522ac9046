"""Reads a problem set from `SUITE[:fLIST][:iLIST][:dLIST]`, a TOML file, or objects.

Selects a group of problems from a suite, by a table or by `SUITE[:fLIST][:iLIST][:dLIST]`.

Reads and checks a problem-set file. Nothing that it names is imported here.

A problem set as the text that a training config stores.

Finds the users' code that a problem set names as `module:attribute`.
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

from metaopt.inputs.errors import (
    InputError,
    brief,
    by_proper_name,
    choose,
    fold,
    located,
    read_number,
    whole_number,
)
from metaopt.inputs.limits import MAX_DIM, MAX_INSTANCE, MAX_PROBLEMS
from metaopt.inputs.references import (
    is_reference,
    is_unnamed,
    not_imported,
    reference_to,
    require_all_loaded,
    resolve,
)
from metaopt.inputs.text_files import PathLike, at_key, checked_table, given_path, read_toml
from metaopt.objectives.adapters import members
from metaopt.objectives.set_files import custom_suite
from metaopt.objectives.cec.suite import SWITCHES, CECSuite
from metaopt.objectives.problem import Problem, Suite
from metaopt.objectives.problem_set import DEFAULT_DIM, Group, ProblemSet, own_dim
from metaopt.objectives.suites import SUITES, find_suite, is_built_in, split_label
from metaopt.objectives.user_function import function_problem


def names_own_code(text: str) -> bool:
    """Whether `text` is `module:attribute`, which `bbob:f1` and the misspelt `bbbo:f1` are not."""
    module, _, attribute = text.rpartition(":")
    if is_unnamed(text):
        return True
    if not is_reference(text) or is_built_in(module):
        return False
    is_there = module.endswith(".py") or module in sys.modules or Path(f"{module}.py").is_file()
    return is_there or not re.fullmatch(r"[fid][0-9]+", attribute, re.IGNORECASE)


def references_in(table: Mapping[str, Any]) -> list[str]:
    """What a [[problems]] table would import."""
    return [table[key] for key in ("objective", "bounds") if isinstance(table.get(key), str)]


def _located(reference: str, folder: Path) -> str:
    """The reference with its module as a path, if that module lies in `folder`."""
    module, _, attribute = reference.rpartition(":")
    file = folder / (module if module.endswith(".py") else f"{module}.py")
    return f"{file}:{attribute}" if file.is_file() else reference


def find_own_code(reference: str, folder: Path) -> Any:
    """Import what `reference` names, looking in `folder` first."""
    if is_unnamed(reference):
        return resolve(reference)
    package, dot, _ = reference.partition(":")[0].partition(".")
    is_new = package not in sys.modules and str(folder.absolute()) not in sys.path
    if dot and is_new and (folder / package).is_dir():
        sys.path.append(str(folder.absolute()))
    return resolve(_located(reference, folder))


def imported_name(reference: str, folder: Path, source: object) -> str:
    """A stored reference without its file's path. A file that is not imported yet is refused."""
    module, _, attribute = _located(reference, folder).rpartition(":")
    if module.endswith(".py") and Path(module).stem not in sys.modules:
        raise not_imported(reference, module, source)
    return f"{Path(module).stem if module.endswith('.py') else module}:{attribute}"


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


FORMAT = 1
OWN_SETTINGS = ("bounds", "optimum", "name")


def _checked_group(table: dict[str, Any]) -> dict[str, Any]:
    own_keys = ("objective", *OWN_SETTINGS)
    table = by_proper_name("key", table, (*SUITE_KEYS, *own_keys, "weight"))
    if ("suite" in table) == ("objective" in table):
        raise InputError("each [[problems]] table needs a suite or an objective, and not both")
    kind, *keys = SUITE_KEYS if "suite" in table else own_keys
    for key in sorted(table.keys() - {kind, *keys, "weight"}):
        raise InputError(f"{key} does not go with {kind}")
    if "weight" in table:
        table["weight"] = read_number("weight", table["weight"], "a positive number")
        if not 0 < table["weight"] <= sys.float_info.max:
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


def suites_in_file(file: Path, defined: object) -> dict[str, Suite]:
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


def problems_text(given: ProblemsLike) -> str:
    """Text that `problem_set` reads as the same set. An unnamed object lasts for this process."""
    if isinstance(given, str | os.PathLike):
        return os.fspath(given)
    if isinstance(given, list | tuple) and given:
        return " + ".join(map(problems_text, given))
    # An official CEC instance carries its data, which its name does not.
    if isinstance(given, Problem) and is_built_in(given.suite.name) and given.instance:
        return str(given)
    return reference_to(given)


def require_problems_loaded(text: str, source: object) -> None:
    """Refuse a set stored in `source` if reading it would import anything."""
    named: list[tuple[str, Path]] = []
    for term in terms(text):
        if file := set_file(term):
            tables = read_set_file(file)[0]
            named += [(each, file.parent) for table in tables for each in references_in(table)]
        elif names_own_code(term):
            named.append((term, Path()))
    require_all_loaded([imported_name(*each, source) for each in named], source)
