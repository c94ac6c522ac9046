"""Reads the suites that a problem-set file defines for itself."""

import hashlib
import re
from pathlib import Path
from typing import Any

from metaopt.inputs.errors import (
    InputError,
    by_proper_name,
    check_range,
    choose,
    fold,
    located,
    read_number,
    true_or_false,
)
from metaopt.inputs.text_files import at_key
from metaopt.objectives.cec.definitions import BASICS, MAX_PARTS, Definition, Part
from metaopt.objectives.cec.suite import CECSuite

_KINDS = ("simple", "hybrid", "composition")
_MAX_BIAS = 1e6  # beyond this, float64 has too few digits left for an error of 1e-8


def _number(table: dict[str, Any], key: str, default: float, low: float, high: float) -> float:
    value = read_number(key, table.get(key, default))
    check_range(key, value, low, high)
    return float(value)


def _basic(table: dict[str, Any]) -> str:
    if "basic" not in table:
        raise InputError('each part needs a basic function, as in { basic = "rastrigin" }')
    return choose("basic function", table["basic"], BASICS)


def _hybrid_part(table: dict[str, Any]) -> Part:
    table = by_proper_name("key", table, ("basic", "share"))
    basic = _basic(table)
    if basic == "lunacek":
        raise InputError("lunacek needs all coordinates, so it cannot be part of a hybrid")
    return Part(basic, share=_number(table, "share", 1, 0.001, 1000))


def _composition_part(table: dict[str, Any], index: int) -> Part:
    table = by_proper_name("key", table, ("basic", "sigma", "lambda", "offset", "rotation"))
    part = Part(
        _basic(table),
        sigma=_number(table, "sigma", 10 * (index + 1), 0.001, 10**6),
        factor=_number(table, "lambda", 1, 0, 10**12),
        offset=_number(table, "offset", 100 * index, 0, 10**12),
        rotated=true_or_false("rotation", table.get("rotation", True)),
    )
    if index == 0 and part.offset != 0:
        raise InputError("the first part holds the optimum, so its offset must be 0")
    return part


def _definition(table: dict[str, Any]) -> Definition:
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


def custom_suite(name: str, tables: object, file: Path) -> CECSuite:
    """The suite whose functions are the `[[suites.NAME]]` tables, numbered from 1."""
    if not re.fullmatch(r"[a-z][a-z0-9-]*", name := fold(name)):
        raise InputError(f"the suite name {name!r} must be a letter, then letters, digits, - or _")
    if not isinstance(tables, list) or not tables or not all(isinstance(t, dict) for t in tables):
        raise InputError(f"expected one [[suites.{name}]] table for each function")
    definitions = []
    for number, table in enumerate(tables, 1):
        with at_key(file, f"suites.{name}", number - 1), located(f"function {number} of {name}"):
            definitions.append(_definition(table))
    return CECSuite(name, tuple(definitions), _fingerprint(definitions))
