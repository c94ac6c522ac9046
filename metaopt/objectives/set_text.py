"""A problem set as the text that a training config stores."""

import os
from pathlib import Path

from metaopt.objectives.own_code import imported_name, names_own_code, references_in
from metaopt.objectives.parsing import ProblemsLike, set_file, terms
from metaopt.objectives.problem import Problem
from metaopt.objectives.set_tables import read_set_file
from metaopt.objectives.suites import is_built_in
from metaopt.references import reference_to, require_all_loaded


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
