"""A job's methods and problems as text for its journal, and from another working directory."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from metaopt.files.journal import digest
from metaopt.inputs.errors import fold
from metaopt.inputs.references import is_reference, is_unnamed, reference_to
from metaopt.objectives.parsing import problems_text, set_file, terms
from metaopt.objectives.set_files import read_set_file
from metaopt.optimizers.catalogue import imported_methods, split_methods
from metaopt.solvers.lookup import BUILT_IN, TRAINED, USER, listed_methods, method_kind
from metaopt.solvers.shipped import names_published

_LINE_UPS = ("methods", "baselines")
_PARTS = ("reward", "actions", "features", "network", "repair")
NAMING_THINGS = (*_LINE_UPS, "pool", "problems", "cec_data", *_PARTS)
_MOST_NAMED_ONE_BY_ONE = 100


@dataclass(frozen=True)
class _Elsewhere(os.PathLike[str]):
    """A relative path that keeps its spelling, which may be a method's name."""

    directory: Path
    text: str

    def __fspath__(self) -> str:
        return os.fspath(self.directory / self.text)

    def __str__(self) -> str:
        return self.text


def _method_text(given: Any) -> str:
    if (kind := method_kind(given)) == USER:
        return reference_to(given)
    text = os.fspath(given)
    is_misread = kind != method_kind(text) or is_reference(text)  # the folders pso and ppo:v1
    return f"./{text}" if kind == TRAINED and is_misread else text


def as_text(key: str, given: Any) -> Any:
    """An argument in `NAMING_THINGS`, with objects as `module:attribute`."""
    if given is None:
        return None
    if key in _LINE_UPS:
        given = split_methods(given) if key == "baselines" and isinstance(given, str) else given
        return [*map(_method_text, listed_methods(given))]
    if key == "pool":
        members = imported_methods(given)
        return [fold(each) if isinstance(each, str) else reference_to(each) for each in members]
    if key == "problems":
        is_long = isinstance(given, list | tuple) and len(given) > _MOST_NAMED_ONE_BY_ONE
        return reference_to(given) if is_long else problems_text(given)
    if key in ("reward", "network") and isinstance(given, str) and not is_reference(given):
        return fold(given)
    return reference_to(given) if key in _PARTS else os.fspath(given)


def holds_unnamed(stored: object) -> bool:
    """Whether what `as_text` gave stands for any object that no module holds."""
    listed = terms(stored) if isinstance(stored, str) else stored
    return isinstance(listed, list) and any(map(is_unnamed, listed))


def _exists(directory: Path, text: str) -> bool:
    return os.path.exists(directory / text)  # noqa: PTH110 (takes text too long for a name)


def _problems_from(directory: Path, text: str) -> str:
    def found(term: str) -> str:
        file = term if set_file(term) else term.rpartition(":")[0]
        is_there = file.lower().endswith((".toml", ".py")) and _exists(directory, file)
        return os.fspath(directory / term) if is_there else term

    return " + ".join(map(found, [text] if _exists(directory, text) else terms(text)))


def paths_from(directory: Path, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that may hold paths, with those that exist in `directory` leading there."""
    given = {key: arguments[key] for key in NAMING_THINGS if arguments.get(key)}
    found: dict[str, Any] = {}
    if directory == Path.cwd():
        return found
    for key in given.keys() & _LINE_UPS:
        found[key] = [
            _Elsewhere(directory, each)
            if method_kind(each) != BUILT_IN
            and _exists(directory, each)
            and not names_published(each, directory)
            else each
            for each in given[key]
        ]
    if "problems" in given:
        found["problems"] = _problems_from(directory, given["problems"])
    if "cec_data" in given and _exists(directory, given["cec_data"]):
        found["cec_data"] = os.fspath(directory / given["cec_data"])
    return found


def problem_digests(text: str, described: object) -> dict[str, str]:
    """For `Journal.hold_to`. `described` is what `describe_problems` makes of the set `text`."""
    files = [read_set_file(file) for file in map(set_file, terms(text)) if file]
    return {"the problem set": digest([described, files])}
