"""Finds the methods that a user names."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from metaopt.inputs.contracts import name_of
from metaopt.inputs.errors import InputError, fold, is_name, unknown
from metaopt.inputs.references import is_reference, reference_to, resolve
from metaopt.inputs.text_files import given_path
from metaopt.optimizers.catalogue import OPTIMIZERS, names_optimizer, parse_optimizer
from metaopt.optimizers.user import as_optimizer
from metaopt.solvers.method import About, Baseline, Method
from metaopt.solvers.shipped import (
    EARLIER_POLICIES,
    LEARNED,
    PUBLISHED_AGENTS,
    SHIPPED,
    names_published,
    policy_digest,
)

MethodLike = str | os.PathLike[str] | Method | Callable[..., Any]

BUILT_IN, TRAINED, USER = "built-in", "trained", "own"  # as saved searches spell them


def methods() -> list[str]:
    """The names of the built-in methods that run on any function."""
    return [*OPTIMIZERS, LEARNED]


def method_kind(given: MethodLike) -> str:
    """What it names, without loading it."""
    if not isinstance(given, str):
        return TRAINED if isinstance(given, os.PathLike) else USER
    if names_optimizer(given) or fold(given) == LEARNED:
        return BUILT_IN
    return USER if is_reference(given) and not Path(given).exists() else TRAINED


def find_method(given: Any, name: str | None = None) -> Method:
    """A built-in method, a training folder or checkpoint file, or a user's optimizer.

    `name` replaces the usual name of the last two.
    """
    if (kind := method_kind(given)) == BUILT_IN:
        return _built_in_method(given)
    return _user_method(resolve(given), name) if kind == USER else _trained_method(given, name)


def learned_policy(method: Method) -> str:
    """The digest of its weights if it is `learned`, and otherwise empty."""
    about = getattr(method, "about", None)
    return policy_digest(method.name, about) if isinstance(about, About) else ""


def with_policy(method: Method, policy: str) -> Method:
    """`learned` as it was when its digest was `policy`. Any other method stays as it is."""
    if policy not in EARLIER_POLICIES or learned_policy(method) in ("", policy):
        return method
    from metaopt.solvers.learned import load_earlier

    return load_earlier(policy)


def listed_methods(line_up: MethodLike | Iterable[MethodLike]) -> list[Any]:
    if isinstance(line_up, Mapping):
        raise InputError("give the methods as a list; a class is named by its attribute name")
    is_many = isinstance(line_up, Iterable) and not isinstance(line_up, str)
    if not (listed := [*line_up] if is_many else [line_up]):  # type: ignore[misc]
        raise InputError("name at least one method")
    return listed


def find_methods(line_up: Iterable[MethodLike]) -> list[Method]:
    """An agent is named after its folder, or after its whole path if that name is taken."""
    line_up = listed_methods(line_up)
    short_names = [fold(_short_name(given)) for given in line_up]  # as merged results spell them
    found: dict[str, Method] = {}
    for given, short_name in zip(line_up, short_names, strict=True):
        is_shared = short_names.count(short_name) > 1 and isinstance(given, str | os.PathLike)
        method = find_method(given, _whole_name(given) if is_shared else None)
        if not is_name(method.name):
            raise InputError(
                f"the name {method.name!r} is empty, or has control characters or stray spaces"
            )
        if fold(method.name) in found:
            raise InputError(f"the method {method.name} is named twice")
        found[fold(method.name)] = method
    return [*found.values()]


def _built_in_method(text: str) -> Method:
    if os.path.isdir(text):  # noqa: PTH112 (Path's own fails on a long name)
        _warn_of_a_training_folder(text)
    if fold(text) != LEARNED:
        return Baseline(*parse_optimizer(text))
    from metaopt.solvers.learned import load_learned  # classical methods need no environment

    return load_learned()


def _warn_of_a_training_folder(text: str) -> None:
    from metaopt.agents.config import CONFIG_FILE

    if Path(text, CONFIG_FILE).is_file():
        advice = f"for the training folder, write ./{text}"
        warnings.warn(f"{fold(text)} is the built-in method; {advice}", stacklevel=4)


def _user_method(part: Any, name: str | None) -> Method:
    if isinstance(part, Method):
        return part
    optimizer, params = as_optimizer(part)
    return Baseline(name or name_of(part), optimizer, params)


def _trained_method(given: Any, name: str | None) -> Method:
    if names_published(given):
        from metaopt.solvers.trained import load_shipped

        return load_shipped(fold(given))
    path = given_path("method", given)
    if path.suffix == ".py":
        raise InputError(f"name the optimizer in {path}, as in {path}:MyOptimizer")
    if given == "" or not path.exists():
        raise _not_found(os.fspath(given), path)
    from metaopt.solvers.trained import load_agent  # torch takes seconds to import

    return load_agent(path, name or _short_name(given))


def _not_found(text: str, path: Path) -> InputError:
    name, colon, _ = text.partition("=")[0].rpartition(":")
    if "=" in text and colon and name.strip():
        if fold(name) in SHIPPED or is_reference(name) or Path(name).exists():
            return InputError(f"{name} has no parameters; only the classical methods have them")
        text, path = name, Path(name)
    if "=" in text and "/" not in text.partition("=")[0]:
        return InputError(f"unknown method {text!r}; parameters follow a colon, as in de:f=0.7")
    if len(path.parts) > 1:
        return InputError(f"there is no training folder {path}")
    from metaopt.envs.portfolio.environment import MEMBERS  # only for this message

    if fold(text) in MEMBERS:
        return InputError(f"{text} is a portfolio's member, not a method; train with it in `pool`")
    return unknown("method", text, [*methods(), *PUBLISHED_AGENTS])


def _short_name(given: Any) -> str:
    if (kind := method_kind(given)) != TRAINED:
        return fold(given) if kind == BUILT_IN else find_method(given).name
    if names_published(given):
        return fold(given)
    path = Path(os.path.abspath(given_path("method", given)))  # noqa: PTH100 (links keep names)
    if not path.is_file():
        return path.name
    folder = path.parent.parent if path.parent.name == "checkpoints" else path.parent
    return f"{folder.name}-{path.stem}"


def _whole_name(given: Any) -> str:
    return reference_to(given) if method_kind(given) == USER else str(given)
