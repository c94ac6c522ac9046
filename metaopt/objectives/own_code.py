"""Finds the users' code that a problem set names as `module:attribute`."""

import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from metaopt.objectives.suites import is_built_in
from metaopt.references import is_reference, is_unnamed, not_imported, resolve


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
