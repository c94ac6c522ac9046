"""Users' code, named as `module:attribute`.

A name that the user gives is imported. A name read from a stored file never is, and it reaches
only code that the user asked for.
"""

import functools
import importlib
import importlib.util
import inspect
import re
import secrets
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from metaopt.inputs.errors import InputError, unknown

_REFERENCE = re.compile(r"(.+\.py|[^\W\d][\w.-]*):([^\W\d][\w.]*)")

# Objects given in this process that no import would find, such as lambdas and local classes.
_UNNAMED: dict[str, Any] = {}
_UNNAMED_FORM = re.compile(r"[\w.-]+:[\w.<>]+#[0-9]+")

# The modules given to --import, and the names of what was given as an argument.
_ASKED_FOR: set[str] = set()
# Any program may import these, so that doing so asks for nothing in them.
_LIBRARIES = {
    "metaopt", "charset_normalizer", "cloudpickle", "filelock", "gymnasium", "jinja2", "llvmlite",
    "matplotlib", "numba", "numpy", "pandas", "psutil", "ray", "scipy", "tensorboardX", "torch",
    "tqdm", *sys.stdlib_module_names,
}  # fmt: skip
# Our own parts, which a user may have named. They only compute.
_OUR_PARTS = tuple(
    f"metaopt.{each}"
    for each in ("envs.steering", "envs.portfolio", "envs.rl_das", "envs.rewards", "optimizers")
)


class NotAskedFor(InputError):
    """A stored name leads to code that is loaded, but that the user did not ask for."""


def is_reference(given: object) -> bool:
    """Whether `given` is text of the form `module:attribute` or `file.py:attribute`."""
    return is_unnamed(given) or (isinstance(given, str) and bool(_REFERENCE.fullmatch(given)))


def is_unnamed(given: object) -> bool:
    """Whether `given` is what `reference_to` gives for an object that no import would find."""
    return isinstance(given, str) and (given in _UNNAMED or bool(_UNNAMED_FORM.fullmatch(given)))


def resolve(given: Any) -> Any:
    """The object that `module:attribute` names. Anything but text is handed back as it is."""
    if not isinstance(given, str):
        return given
    if is_unnamed(given):
        require_loaded(given, "the job")
        return _UNNAMED[given]
    if not (match := _REFERENCE.fullmatch(given)):
        raise InputError(f"expected module:attribute, not {given!r}")
    found = module = import_module(match[1])
    for name in match[2].split("."):
        if not hasattr(found, name):
            public = [each for each in dir(found) if not each.startswith("_")]
            place = getattr(module, "__file__", match[1])
            raise InputError(f"{place}: {unknown('attribute', name, public)}")
        found = getattr(found, name)
    _ASKED_FOR.add(f"{module.__name__}:{match[2]}")
    return found


def resolve_near(reference: str, folder: Path) -> Any:
    """As `resolve`, but looking in `folder` first."""
    if is_unnamed(reference):
        return resolve(reference)
    package, dot, _ = reference.partition(":")[0].partition(".")
    is_new = package not in sys.modules and str(folder.absolute()) not in sys.path
    if dot and is_new and (folder / package).is_dir():
        sys.path.append(str(folder.absolute()))
    return resolve(_with_path(reference, folder))


def _with_path(reference: str, folder: Path) -> str:
    """The reference with its module as a path, if that module lies in `folder`."""
    module, _, attribute = reference.rpartition(":")
    file = folder / (module if module.endswith(".py") else f"{module}.py")
    return f"{file}:{attribute}" if file.is_file() else reference


def import_module(name: str) -> ModuleType:
    """Import a module that is installed or lies in the current folder, or a `.py` file."""
    file = Path(name).absolute() if name.endswith(".py") else None
    if file and not file.is_file():
        raise InputError(f"there is no file {name}")
    module_name, folder = (file.stem, file.parent) if file else (name, Path.cwd())
    top = module_name.partition(".")[0]
    importlib.invalidate_caches()
    try:
        if top not in sys.modules and not importlib.util.find_spec(top):
            if not ((folder / f"{top}.py").is_file() or (folder / top).is_dir()):
                raise InputError(f"no module {top} is installed or in the current folder")
            sys.path.append(str(folder))  # for good, since worker processes import it again
        module = importlib.import_module(module_name)
    except (ImportError, SyntaxError) as error:
        raise InputError(f"cannot import {name}: {error}") from None
    if file and Path(getattr(module, "__file__", None) or "").resolve() != file.resolve():
        raise InputError(f"{name} has the name of another module, {module!r}; rename it")
    return module


def ask_for(name: str) -> None:
    """Import a module, and let stored names reach what it defines."""
    _ASKED_FOR.add(import_module(name).__name__)


def reference_to(given: Any) -> str:
    """The text to store for an object or a reference. `resolve` turns it back in this process."""
    part = resolve(given)
    if isinstance(given, str) and (match := _REFERENCE.fullmatch(given)):
        return f"{Path(match[1]).stem}:{match[2]}" if match[1].endswith(".py") else given
    owners: list[Any] = [part, getattr(part, "func", None), type(part)]  # a partial has `func`
    owner = next(each for each in owners if hasattr(each, "__qualname__"))
    reference = f"{getattr(owner, '__module__', None)}:{owner.__qualname__}"
    if _already_loaded(reference) is part:
        _ASKED_FOR.add(reference)
        return reference
    if name := next((key for key, each in _UNNAMED.items() if each is part), None):
        return name
    if name := _variable_holding(part):
        _ASKED_FOR.add(name)
        return name
    # A random number, so that another process never takes an object of its own for this one.
    _UNNAMED[name := f"{reference}#{secrets.randbits(40)}"] = part
    return name


def _variable_holding(part: Any) -> str | None:
    """A module's name for it. A script's or notebook's own may hold something else later."""
    holders = (
        f"{home}:{name}"
        for home, module in list(sys.modules.items())
        if type(module) is ModuleType and home not in ("__main__", "__mp_main__", "builtins")
        for name, value in list(vars(module).items())
        if value is part
    )
    return next(filter(_REFERENCE.fullmatch, holders), None)


def require_loaded(reference: str, source: object) -> None:
    require_all_loaded([reference], source)


def require_all_loaded(references: Iterable[str], source: object) -> None:
    """Refuse references stored in `source`, unless the user has asked for their code already."""
    references = list(references)
    missing = {each: each.partition(":")[0] for each in references if _already_loaded(each) is None}
    for reference, module in missing.items():
        if is_unnamed(reference):
            advice = "which had no name in any module, and so ended with the program that made it"
        elif module == "__main__":
            name = reference.partition(":")[2]
            advice = f"which a script or notebook defined; define or import {name} in yours first"
        elif module in sys.modules:
            advice = f"which the module {module} does not define"
        else:
            continue
        raise InputError(f"{source} needs {reference}, {advice}")
    if missing:
        raise not_imported(", ".join(missing), ",".join(dict.fromkeys(missing.values())), source)
    for reference in references:
        if homes := _not_asked_for(reference):
            raise NotAskedFor(
                f"{source} names {reference}, but a stored name must be a name of your own code; "
                f"if you do want that called, pass --import {','.join(homes)}"
            )


def loaded_name(reference: str, folder: Path, source: object) -> str:
    """A stored reference without its file's path. A file that is not imported yet is refused."""
    module, _, attribute = _with_path(reference, folder).rpartition(":")
    if module.endswith(".py") and Path(module).stem not in sys.modules:
        raise not_imported(reference, module, source)
    return f"{Path(module).stem if module.endswith('.py') else module}:{attribute}"


def not_imported(needs: str, modules: str, source: object) -> InputError:
    """`modules` is as `--import` takes them."""
    return InputError(
        f"{source} needs {needs}, and loading runs no code; import {modules} first, "
        f"or pass --import {modules}"
    )


def _already_loaded(reference: str) -> Any:
    """What a reference names, or None. Reads dictionaries only, so that no code runs."""
    if reference in _UNNAMED:
        return _UNNAMED[reference]
    module, _, path = reference.partition(":")
    found: Any = None if module.endswith(".py") else sys.modules.get(module)
    for name in path.split("."):
        found = getattr(found, "__dict__", {}).get(name)
    return found


def _not_asked_for(reference: str) -> list[str]:
    """Such modules that a loaded name leads into, as `mine:os.system` does into os."""
    module, _, path = reference.partition(":")
    is_our_part = module.startswith(_OUR_PARTS) and (_home(_already_loaded(reference)) == module)
    if reference in _ASKED_FOR or reference in _UNNAMED or is_our_part:
        return []
    names = path.split(".")
    steps = (_already_loaded(f"{module}:{'.'.join(names[: k + 1])}") for k in range(len(names)))
    homes = dict.fromkeys(filter(None, (module, *map(_home, steps))))
    found = [home for home in homes if not _is_asked_for(home)]
    return [home for home in found if not home.startswith(tuple(f"{each}." for each in found))]


def _is_asked_for(module: str) -> bool:
    """Whether it is the user's own, was given to --import, or is one that their code imports."""
    top = module.partition(".")[0]
    if is_users_module(module) or any(f"{module}.".startswith(f"{each}.") for each in _ASKED_FOR):
        return True
    if is_library(top) or top == "__main__":
        return False
    frames, frame = [], inspect.currentframe()
    while frame := frame and frame.f_back:
        frames.append(frame)
    # A program that is installed, as in `python -m package`, is the one that calls metaopt.
    packages = (str(each.f_globals.get("__package__") or "").partition(".")[0] for each in frames)
    if top == next((each for each in packages if not is_library(each)), None):
        return True
    scopes = [each.f_locals for each in frames if is_users_file(each.f_code.co_filename)]
    scopes += [
        getattr(each, "__dict__", {})
        for name, each in [*sys.modules.items()]
        if is_users_module(name)
    ]
    homes = (_home(each) or "" for scope in scopes for each in [*scope.values()])
    return any(home.partition(".")[0] == top for home in homes)


def _home(thing: Any) -> str | None:
    """The module that a module, a function or a class belongs to. Other objects have none."""
    if issubclass(kind := type(thing), ModuleType):
        return vars(thing).get("__name__")
    if issubclass(kind, type) or inspect.isroutine(thing):
        home = getattr(thing, "__module__", None)  # of some compiled classes, a descriptor
        return home if home and isinstance(home, str) else "builtins"
    return None


def is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES


@functools.cache
def is_users_file(file: str) -> bool:
    """Whether it is neither Python's, nor metaopt's, nor an installed package's."""
    if file.startswith("<"):
        return not file.startswith("<frozen")
    path, folders = Path(file).resolve(), (sysconfig.get_path("stdlib"), Path(__file__).parents[1])
    is_installed = {"site-packages", "dist-packages"} & {*path.parts, *Path(file).parts}
    return not (is_installed or any(path.is_relative_to(Path(f).resolve()) for f in folders))


def is_users_module(name: str) -> bool:
    members = getattr(sys.modules.get(top := name.partition(".")[0]), "__dict__", {})
    if file := members.get("__file__") or next(iter(members.get("__path__", ())), None):
        return is_users_file(file)
    return top == "__main__" or not is_library(top)
