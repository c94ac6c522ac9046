"""Finds the methods that a user names."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from metaopt.errors import InputError, fold, unknown
from metaopt.optimizers.catalogue import OPTIMIZERS
from metaopt.solvers.method import Baseline, Method
from metaopt.storage.runs_csv import is_name

MethodLike = str | os.PathLike[str] | Method


def methods() -> list[str]:
    """The names of the built-in methods."""
    return list(OPTIMIZERS)


def _short_name(given: MethodLike) -> str:
    if isinstance(given, Method):
        return given.name
    if isinstance(given, str) and fold(given) in OPTIMIZERS:
        return fold(given)
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"a method must be a name or a training folder, not {given!r}")
    path = Path(os.path.abspath(given))  # noqa: PTH100 (a link keeps its own name)
    if not path.is_file():
        return path.name
    folder = path.parent.parent if path.parent.name == "checkpoints" else path.parent
    return f"{folder.name}-{path.stem}"


def find_method(given: MethodLike, name: str | None = None) -> Method:
    """A built-in method by its name, or an agent by its training folder or checkpoint file."""
    name = name or _short_name(given)
    if isinstance(given, Method):
        return given
    if isinstance(given, str) and fold(given) in OPTIMIZERS:
        return Baseline(fold(given), OPTIMIZERS[fold(given)])
    path = Path(given)
    if given == "" or not path.exists():
        if len(path.parts) > 1:
            raise InputError(f"there is no training folder {path}")
        raise unknown("method", os.fspath(given), OPTIMIZERS)
    from metaopt.solvers.trained import load_agent  # torch takes seconds to import

    return load_agent(path, name)


def find_methods(line_up: Sequence[MethodLike]) -> list[Method]:
    """An agent is named after its folder, or after its whole path if that name is taken."""
    if isinstance(line_up, str | os.PathLike | Method):
        line_up = [line_up]
    if not line_up:
        raise InputError("name at least one method")
    short_names = Counter(map(_short_name, line_up))
    found = []
    for given in line_up:
        is_shared = short_names[_short_name(given)] > 1 and not isinstance(given, Method)
        found.append(find_method(given, str(given) if is_shared else None))
    for name, count in Counter(method.name for method in found).items():
        if count > 1:
            raise InputError(f"the method {name} is named twice")
        if not is_name(name):
            raise InputError(
                f"the name {name!r} is empty, or has control characters or stray spaces"
            )
    return found
