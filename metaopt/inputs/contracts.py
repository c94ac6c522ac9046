"""What users' code must have for its role, and what it may return."""

import functools
import inspect
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from metaopt.inputs.errors import InputError

# Each method's name, and the arguments that it is called with.
Contract = Mapping[str, Sequence[str]]


def check_contract(role: str, part: Any, contract: Contract) -> None:
    """Looks at signatures only, and calls nothing. `role` is as in "an optimizer"."""
    kind, needed = class_of(part), [name for name in contract if name != "__init__"]
    if not isinstance(kind, type):
        if all(hasattr(part, name) for name in needed):
            raise InputError(f"give the class {type(part).__name__} itself; each run makes its own")
        raise InputError(f"{role} must be a class with {' and '.join(needed)}, not {part!r}")
    for name, arguments in contract.items():
        wanted = f"{name}({', '.join(['self', *arguments])})"
        if not callable(method := getattr(kind, name, None)):
            raise InputError(f"{kind.__name__} has no method {wanted}, which {role} needs")
        takes_self = inspect.isfunction(inspect.getattr_static(kind, name)) and name != "__init__"
        if not accepts(
            part if name == "__init__" else method, [*["self"] * takes_self, *arguments]
        ):
            raise InputError(f"{kind.__name__} must have the signature {wanted}")


def derives_from(part: Any, base: type) -> bool:
    return isinstance(kind := class_of(part), type) and issubclass(kind, base)


def name_of(part: Any) -> str:
    """Its `name`, or else its class's, with any arguments that `functools.partial` has set."""
    if isinstance(part, functools.partial):
        settings = ", ".join(f"{key}={value}" for key, value in part.keywords.items())
        return f"{name_of(part.func)}({settings})"
    return name if isinstance(name := getattr(part, "name", None), str) else part.__name__


def accepts(function: Any, arguments: Sequence[str]) -> bool:
    """Whether it can be called with so many positional arguments."""
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        return False
    except ValueError:  # compiled code may not tell its signature
        pass
    return True


def checked_names(kind: type, attribute: str = "names") -> tuple[str, ...]:
    names = getattr(kind, attribute, None)
    if (
        not isinstance(names, tuple | list)
        or not all(isinstance(name, str) for name in names)
        or not 0 < len(set(names)) == len(names)
    ):
        raise InputError(
            f"{kind.__name__}.{attribute} must be a tuple of distinct names, not {names!r}"
        )
    return tuple(names)


def class_of(part: Any) -> Any:
    """The class itself, where `functools.partial` has set some of its arguments."""
    return part.func if isinstance(part, functools.partial) else part


def without_tensors(given: Any) -> Any:
    """With lists in place of tensors, which NumPy cannot read with a gradient or from a GPU."""
    if hasattr(given, "detach") and hasattr(given, "tolist"):
        return given.tolist()
    if type(given) is np.ndarray and given.dtype == object:
        return without_tensors(given.tolist())
    is_list = isinstance(given, list | tuple | deque)
    return [without_tensors(each) for each in given] if is_list else given
