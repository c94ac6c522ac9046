"""Reads and checks a problem-set file. Nothing that it names is imported here."""

import sys
from pathlib import Path
from typing import Any

from metaopt.errors import InputError, by_proper_name, choose, fold, located, read_number
from metaopt.objectives.cec.custom import custom_suite
from metaopt.objectives.problem import Suite
from metaopt.objectives.selection import SUITE_KEYS
from metaopt.objectives.suites import SUITES, split_label
from metaopt.toml_files import at_key, checked_table, read_toml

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
