"""Reads and checks a problem-set file: its [[problems]], and the [[suites]] that it defines.

Nothing that the file names is imported here.
"""

import hashlib
import re
import sys
from pathlib import Path
from typing import Any

from metaopt.inputs import errors
from metaopt.inputs.errors import InputError, by_proper_name, choose, fold, located, read_number
from metaopt.inputs.text_files import at_key, checked_table, read_toml
from metaopt.objectives.cec.definitions import BASICS, MAX_PARTS, Definition, Part
from metaopt.objectives.cec.suite import SWITCHES, CECSuite
from metaopt.objectives.problem import Suite
from metaopt.objectives.suites import SUITES, split_label

FORMAT = 1
Table = dict[str, Any]

# A [[problems]] table has a suite or an objective, and with it these keys.
OBJECTIVE_KEYS = ("bounds", "optimum", "name")
_SUITE_KEYS = ("functions", "instances", "dims", *SWITCHES)

_KINDS = ("simple", "hybrid", "composition")
_MAX_BIAS = 1e6  # beyond this, float64 has too few digits left for an error of 1e-8


def read_set_file(file: Path) -> tuple[list[Table], Table]:
    """Its [[problems]] tables, with their keys spelt properly, and its [suites] as they are."""
    document = checked_table(
        file, read_toml(file, FORMAT), lambda key, _: choose("key", key, ("problems", "suites"))
    )
    with located(file):
        suites = document.get("suites", {})
        if not isinstance(suites, dict) or not all(isinstance(x, list) for x in suites.values()):
            raise InputError("expected one [[suites.NAME]] table for each function of a suite")
        tables = _tables(document.get("problems"), "one or more [[problems]] tables")
        for number, table in enumerate(tables):
            with at_key(file, "problems", number):
                tables[number] = _checked_problems(table)
    return tables, suites


def _tables(given: object, expected: str) -> list[Table]:
    if not (given and isinstance(given, list) and all(isinstance(each, dict) for each in given)):
        raise InputError(f"expected {expected}")
    return given


def _checked_problems(table: Table) -> Table:
    keys = ("suite", *_SUITE_KEYS, "objective", *OBJECTIVE_KEYS, "weight")
    table = by_proper_name("key", table, keys)
    if ("suite" in table) == ("objective" in table):
        raise InputError("each [[problems]] table needs a suite or an objective, and not both")
    kind, foreign = ("suite", OBJECTIVE_KEYS) if "suite" in table else ("objective", _SUITE_KEYS)
    if misplaced := table.keys() & foreign:
        raise InputError(f"{min(misplaced)} does not go with {kind}")
    if "weight" in table:
        table["weight"] = read_number("weight", table["weight"], "a positive number")
        if not 0 < table["weight"] <= sys.float_info.max:
            raise InputError(f"weight must be a positive number, not {table['weight']}")
    return table


def suites_in_file(file: Path, defined: Table) -> dict[str, Suite]:
    """The built-in suites and the file's, whose functions are numbered from 1."""
    suites = dict(SUITES)
    for spelt, given in defined.items():
        name, definitions = fold(spelt), []
        with at_key(file, f"suites.{name}", 0):
            if name in suites:
                raise InputError(f"the suite name {spelt!r} is taken")
            if split_label(name)[1]:
                raise InputError(f"the suite name {spelt!r} ends like a label of switches")
            if not re.fullmatch(r"[a-z][a-z0-9-]*", name):
                raise InputError(
                    f"the suite name {name!r} must be a letter, then letters, digits, - or _"
                )
            tables = _tables(given, f"one [[suites.{name}]] table for each function")
        for index, table in enumerate(tables):
            with at_key(file, f"suites.{name}", index), located(f"function {index + 1} of {name}"):
                definitions.append(_definition(table))
        suites[name] = CECSuite(name, tuple(definitions), _fingerprint(definitions))
    return suites


def _definition(table: Table) -> Definition:
    table = by_proper_name("key", table, (*_KINDS, "optimum"))
    kinds = [kind for kind in _KINDS if kind in table]
    if len(kinds) != 1:
        raise InputError("expected exactly one of the keys simple, hybrid and composition")
    bias, given = _number(table, "optimum", 0, -_MAX_BIAS, _MAX_BIAS), table[kinds[0]]
    if kinds == ["simple"]:
        return Definition("simple", bias, (Part(_basic({"basic": given})),))
    if not isinstance(given, list) or not 2 <= len(given) <= MAX_PARTS:
        raise InputError(f"a {kinds[0]} must be a list of 2 to {MAX_PARTS} parts")
    parts = [part if isinstance(part, dict) else {"basic": part} for part in given]
    if kinds == ["hybrid"]:
        return Definition("hybrid", bias, tuple(map(_hybrid_part, parts)))
    blended = (_composition_part(part, index) for index, part in enumerate(parts))
    return Definition("composition", bias, tuple(blended))


def _hybrid_part(table: Table) -> Part:
    table = by_proper_name("key", table, ("basic", "share"))
    basic = _basic(table)
    if basic == "lunacek":
        raise InputError("lunacek needs all coordinates, so it cannot be part of a hybrid")
    return Part(basic, share=_number(table, "share", 1, 0.001, 1000))


def _composition_part(table: Table, index: int) -> Part:
    table = by_proper_name("key", table, ("basic", "sigma", "lambda", "offset", "rotation"))
    part = Part(
        _basic(table),
        sigma=_number(table, "sigma", 10 * (index + 1), 0.001, 10**6),
        factor=_number(table, "lambda", 1, 0, 10**12),
        offset=_number(table, "offset", 100 * index, 0, 10**12),
        rotated=errors.true_or_false("rotation", table.get("rotation", True)),
    )
    if index == 0 and part.offset != 0:
        raise InputError("the first part holds the optimum, so its offset must be 0")
    return part


def _basic(table: Table) -> str:
    if "basic" not in table:
        raise InputError('each part needs a basic function, as in { basic = "rastrigin" }')
    return choose("basic function", table["basic"], BASICS)


def _number(table: Table, key: str, default: float, low: float, high: float) -> float:
    value = read_number(key, table.get(key, default))
    errors.check_range(key, value, low, high)
    return float(value)


def _fingerprint(definitions: list[Definition]) -> str:
    """Six characters that depend on what the functions are, not on how the file spells them."""
    facts = [
        (
            d.kind,
            d.bias,
            [(p.basic, p.share, p.sigma, p.factor, p.offset, p.rotated) for p in d.parts],
        )
        for d in definitions
    ]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:6]
