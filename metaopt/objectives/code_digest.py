"""Digests of a user's code and of the data that it reads. Nothing of it is called.

They tell whether two functions of one name are the same, when results merge or a run resumes. So
what bears on a function's values must count, and what it only logs or counts must not. Each digest
is filed under a key such as `model.weights`, which names it in a message, and is stored.
"""

import argparse
import contextlib
import enum
import functools
import hashlib
import importlib.util
import inspect
import numbers
import os
import re
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from pathlib import Path
from types import FunctionType, MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from metaopt.inputs.contracts import class_of
from metaopt.inputs.references import is_library, is_users_file, is_users_module
from metaopt.objectives import bytecode
from metaopt.objectives.problem import Problem
from metaopt.objectives.user_function import FunctionSuite

_CODE = "its code"
_PYTHON = f"python{sys.version_info.major}.{sys.version_info.minor}:"
_MOST_BYTES, _MOST_ENTRIES = 2**28, 2**25  # that are read of one file, and of one array
_LONGEST_KEY, _MOST_KEYS, _DEEPEST_IN_A_LIBRARY = 80, 100, 24
_NAMESPACES = (SimpleNamespace, argparse.Namespace)
_SCALARS = (numbers.Number, np.bool_, bytes, range, slice, enum.Enum, type(None))
# Methods that set up an object, and those that Python or torch calls without their being named.
_MAKERS = ("__init__", "__post_init__")
_CALLED_UNNAMED = re.compile(r"forward|__(call|getitem|getattr|iter|len|r?(add|sub|(mat)?mul))__")
# Names through which chance, the clock or another program may enter a value.
_MAY_VARY = re.compile(
    r"(?i).*(rand|rng|nois).*|normal|uniform|gauss|rvs|sample|choice|shuffle|Generator|time|"
    r"perf_counter|now|next|subprocess|system|popen|socket|urllib|http|ctypes"
)
_STEADY_LIBRARIES = {"metaopt", "numpy", "scipy", "numba", "pandas", "ioh", "cocoex"}
_STEADY_LIBRARIES |= sys.stdlib_module_names
# The attribute that identifies a problem of these libraries, which are compiled and so opaque.
_KNOWN_BY = {"ioh": "meta_data", "cocoex": "id"}
_READS = re.compile(r"(read|load|\w*from(file|txt)).*|environ|getenv")
_WRITES = re.compile(r"[wa][bt+]*|(write|save|dump|to_csv|tofile|subprocess|system|popen)\w*")
READS_FILES, WRITES_FILES = "its reading of files", "its writing of files"


def digests(thing: Any) -> tuple[dict[str, str], bool]:
    """A digest of each part of a function, class or object, and whether it may be noisy.

    That of compiled code begins with Python's version and a colon.
    """
    walk = _Walk(thing)
    walk.follow_code()
    walk.note_files()
    return {
        key: _PYTHON * (key in walk.compiled) + found.hexdigest()[:16]
        for key, found in walk.hashes.items()
    }, walk.may_vary


def array_content(array: Any) -> bytes:
    """To nine digits, since another processor computes the last few differently."""
    array = np.asarray(array)
    flat = np.asarray(array.flat[:: 1 + array.size // _MOST_ENTRIES])
    if flat.dtype.kind == "f":
        with np.errstate(all="ignore"):
            fraction, exponent = np.frexp(flat.astype(np.float64))
            flat = np.ldexp(np.round(fraction * 2**30), exponent - 30) + 0.0
    return repr(array.shape).encode() + flat.tobytes()


class _Holder(NamedTuple):
    """A module, class, object or dictionary, whose entries count once the code names them."""

    key: str  # with NUL in the place of an entry's name
    entries: dict[str, Any]
    is_state: bool  # whether an entry that the code assigns to is left out


class _Walk:
    """Follows the variables, attributes, keys and files that the code names.

    In a library's objects, where `depth` is above 0, only arrays and the user's things count:
    the rest may be clock times, handles and counters.
    """

    def __init__(self, root: Any) -> None:
        self.hashes: dict[str, Any] = defaultdict(hashlib.sha256)
        self.compiled: set[str] = set()  # the keys of bytecode
        self.may_vary = False
        self._queue: deque[tuple[str, Any, int]] = deque([("", root, 0)])  # key, thing, depth
        self._visited: dict[int, Any] = {}
        self._words: set[str] = set()  # every attribute and text in the code so far
        self._assigned: set[str] = set()  # the attributes that it sets
        self._holders: list[_Holder] = []
        self._asides: list[tuple[bytecode.Needs, Callable[[], None]]] = []  # not read yet
        self._texts: set[str] = set()  # those in the code, which may name files
        self._folders = {Path(): None}  # where to look for them
        # The module that defines it counts as the user's even if it is installed.
        home = getattr(kind := class_of(root), "__module__", None) or "builtins"
        file = getattr(sys.modules.get(home), "__file__", None) or ""
        self._home = (home, file) if file.endswith(".py") and not is_library(home) else ()
        if isinstance(kind, type):  # metaopt may use any of its members
            self._words |= {name for name in dir(kind) if not name.startswith("__")}
        # Or a function and an object would have no part in common, and so never differ.
        self._note("its form", inspect.isroutine(kind))

    def follow_code(self) -> None:
        """Until the words that were met open nothing more."""
        while self._queue:
            while self._queue:
                key, thing, depth = self._queue.popleft()
                with contextlib.suppress(Exception):  # such as a closed file; it is left out
                    self._visit(key[:_LONGEST_KEY], thing, depth)
            self._open_asides()
            self._open_holders()
        self.may_vary |= any(map(_MAY_VARY.fullmatch, self._words))

    def note_files(self) -> None:
        """Whether the code reads or writes any, and what those hold that its texts may name."""
        for key, names in ((READS_FILES, _READS), (WRITES_FILES, _WRITES)):
            if any(map(names.fullmatch, self._words)):
                self._note(key, True)
        folders, texts = [*self._folders][:_MOST_KEYS], sorted(self._texts)
        inner = (each / text for each in folders for text in texts)
        folders += [*filter(os.path.isdir, inner)][:_MOST_KEYS]
        for text in texts:
            any(self._file(f"the file {text}", each / text) for each in folders)

    def _note(self, key: str, content: Any) -> None:
        content = content if isinstance(content, bytes) else ascii(content).encode()
        self.hashes[key.lstrip(".") or _CODE].update(content + b"\0")

    def _follow(self, key: str, things: Any, depth: int = 0) -> None:
        self._queue.extend((key, each, depth) for each in things)

    def _open_asides(self) -> None:
        while due := [each for each in self._asides if each[0] & self._words]:
            self._asides = [each for each in self._asides if each not in due]
            for _, read in due:
                read()

    def _open_holders(self) -> None:
        for key, entries, is_state in self._holders:
            for name in sorted(entries):
                if name in self._words or _CALLED_UNNAMED.fullmatch(name):
                    thing = entries.pop(name)
                    if not (is_state and name in self._assigned):
                        self._follow(key.replace("\0", name), [thing])

    def _is_users(self, module: str) -> bool:
        """Also notes a library that is not known to give the same values each time."""
        is_users = module in self._home or is_users_module(module)
        self.may_vary |= not (is_users or module.partition(".")[0] in _STEADY_LIBRARIES)
        return is_users

    def _visit(self, key: str, thing: Any, depth: int) -> None:
        if isinstance(thing, str | Path):
            if not depth:
                self._text(key, thing)
        elif isinstance(thing, _SCALARS):
            if not depth:
                self._note(key, f"{thing:.12g}" if isinstance(thing, numbers.Real) else repr(thing))
        elif isinstance(thing, np.ndarray) and thing.dtype.hasobject:
            self._follow(key, thing.ravel().tolist(), depth)
        elif isinstance(thing, np.ndarray):
            self._note(key, array_content(thing))
        elif isinstance(thing, tuple | set | frozenset) or id(thing) not in self._visited:
            self._visited[id(thing)] = thing
            if depth <= _DEEPEST_IN_A_LIBRARY:
                self._compound(key, thing, depth)

    def _compound(self, key: str, thing: Any, depth: int) -> None:
        # A short tuple's items get keys of their own, so that one may be state and the rest count.
        if isinstance(thing, tuple) and len(thing) <= _MOST_KEYS and not (depth or "[" in key):
            self._note(key, len(thing))
            for number, each in enumerate(thing):
                self._follow(f"{key}[{number}]", [each])
        elif isinstance(thing, list | tuple | deque | set | frozenset):
            items = sorted(thing, key=repr) if isinstance(thing, set | frozenset) else thing
            self._follow(f"{key}[]", [len(thing), *items], depth and depth + 1)
        elif isinstance(thing, dict | np.lib.npyio.NpzFile):
            self._table(key, thing, depth)
        elif isinstance(thing, FunctionType):
            self._function(key, thing, depth)
        elif isinstance(thing, functools.partial):
            self._follow(key, [thing.func], depth)
            self._follow(f"{key}.args", [thing.args], depth)
            for name, each in thing.keywords.items():
                self._follow(f"{key}.{name}", [each], depth)
        elif isinstance(thing, staticmethod | classmethod | property | functools.cached_property):
            self._follow(key, [getattr(thing, n, None) for n in ("__func__", "fget", "func")])
        elif inspect.ismethod(thing):
            self._follow(key, [thing.__func__, thing.__self__], depth)
        elif inspect.isbuiltin(thing) or isinstance(thing, np.ufunc):
            self._follow(key, [thing.__name__, getattr(thing, "__self__", None)], depth)
        elif isinstance(thing, ModuleType):
            if self._is_users(thing.__name__):
                self._holders.append(_Holder(f"{key}.\0", dict(vars(thing)), True))
        elif isinstance(thing, type):
            self._members(key, thing)
            if self._is_users(thing.__module__):
                self._follow(f"{key}.__init__", [getattr(thing, n, None) for n in _MAKERS])
            else:
                self._follow(key, [thing.__name__], depth)
        elif isinstance(thing, Problem):
            self._note(key, (thing.function, thing.instance, thing.dim))
            is_wrapped = isinstance(thing.suite, FunctionSuite)
            self._follow(key, [getattr(thing.suite, "fun" if is_wrapped else "name")], depth)
        else:
            self._object(key, thing, depth)

    def _table(self, key: str, table: Mapping[Any, Any], depth: int) -> None:
        is_small = len(table) <= _MOST_KEYS
        if depth or not is_small or not all(isinstance(name, str) for name in table):
            items = sorted(table.items(), key=lambda item: repr(item[0]))
            self._follow(f"{key}[]", [len(table), *items], depth and depth + 1)
        elif self._words.isdisjoint(table):
            self._note(key, sorted(table))
            for name in sorted(table):
                self._follow(f"{key}['{name}']", [table[name]])
        else:  # of a config, say, only the keys that the code names
            self._holders.append(_Holder(f"{key}['\0']", dict(table), False))

    def _members(self, key: str, kind: type) -> None:
        for each in (each for each in kind.__mro__ if self._is_users(each.__module__)):
            members = {name: vars(each)[name] for name in vars(each).keys() - _MAKERS}
            self._holders.append(_Holder(f"{key}.\0", members, False))

    def _object(self, key: str, thing: Any, depth: int) -> None:
        """The user's, a tensor, a library's problem, a table of pandas, a wrapper, or another."""
        kind = type(thing)
        self.may_vary |= bool(_MAY_VARY.fullmatch(kind.__name__))
        if self._is_users(kind.__module__) or isinstance(thing, _NAMESPACES):
            self._members(key, kind)
            self._holders.append(_Holder(f"{key}.\0", attributes := _attributes(thing), True))
            # Where a base class keeps a torch module's weights.
            self._follow(key, map(attributes.get, ("_parameters", "_buffers", "_modules")), 1)
        elif hasattr(kind, "detach") and hasattr(kind, "cpu"):
            self._note(key, array_content(thing.detach().cpu().double().numpy()))
        elif (library := kind.__module__.partition(".")[0]) in _KNOWN_BY:
            self._note(key, str(getattr(thing, _KNOWN_BY[library])))
        elif hasattr(kind, "to_numpy"):
            self._follow(key, [thing.to_numpy()], depth)
        elif "__wrapped__" in (attributes := _attributes(thing)):  # cached or compiled
            self._follow(key, [attributes["__wrapped__"]], depth)
        elif library not in sys.stdlib_module_names:
            self._follow(key, [attributes], depth + 1)

    def _function(self, key: str, function: FunctionType, depth: int) -> None:
        code, cells = function.__code__, bytecode.closure_of(function)
        if not (is_users_file(code.co_filename) or code.co_filename in self._home):
            self._is_users(function.__module__ or "builtins")
            self._follow(key, [function.__name__], depth)
            self._follow(key, cells.values(), depth + 1)
            return
        self._note(key, bytecode.outline(code))
        self.compiled.add(title := key.lstrip(".") or _CODE)
        self._note(f"the arithmetic of {title}", sorted(bytecode.arithmetic(code)))
        every = [*dict.fromkeys(bytecode.operands(code))]
        assigned = {name for op, name, _ in every if op == "STORE_GLOBAL"}
        assigned |= {name for op, name, _ in every if op == "STORE_DEREF"} & cells.keys()
        if code.co_name in _MAKERS:  # a library may read what they set
            every = [(op, name, None if needs else needs) for op, name, needs in every]
        else:
            self._assigned |= {name for op, name, _ in every if op == "STORE_ATTR"}
        # The main statements are read at once, and each aside when what it needs is met.
        for part in dict.fromkeys([None, *(needs for *_, needs in every if needs)]):
            found = [(op, name) for op, name, needs in every if needs == part]
            read = functools.partial(self._operands, key, function, found, assigned)
            if part is None:
                read()
            else:
                self._asides.append((part, read))
        self._holders.append(_Holder(f"{key}.\0", dict(vars(function)), True))

    def _operands(
        self, key: str, function: FunctionType, found: list[tuple[str, str]], assigned: set[str]
    ) -> None:
        """Follows what some statements name. A variable that the function assigns is state."""
        scopes = {"LOAD_GLOBAL": function.__globals__, "LOAD_DEREF": bytecode.closure_of(function)}
        self._words |= (words := {name for op, name in found if "FAST" not in op})
        for operation, name in found:
            if name in (scope := scopes.get(operation, {})) and name not in assigned:
                self._follow(f"{key}.{name}", [scope[name]])
            elif operation == "IMPORT_NAME":
                self._imported(name)
            elif operation == "LOAD_CONST":
                self._texts.add(name)
                self._folders[Path(function.__code__.co_filename).parent] = None
                if name in os.environ and words & {"environ", "getenv"}:
                    self._text(f"the environment variable {name}", os.environ[name])
        defaults = bytecode.defaults_of(function)
        for name in sorted(defaults.keys() & {name for _, name in found}):
            self._follow(f"{key}.{name}", [defaults[name]])

    def _imported(self, module: str) -> None:
        """One that a function imports may not be loaded yet, so its file stands for it."""
        with contextlib.suppress(ImportError, ValueError):
            spec = importlib.util.find_spec(top := module.partition(".")[0])
            if spec and spec.has_location and is_users_file(file := str(spec.origin)):
                inner = Path(file).parent.joinpath(*module.split(".")[1:])
                self._file(f"the module {module}", Path(f"{inner}.py" if "." in module else file))
            else:
                self.may_vary |= top not in _STEADY_LIBRARIES

    def _text(self, key: str, text: str | Path) -> None:
        """A path counts by what its file holds, so that a project may move."""
        path, is_path = Path(text), isinstance(text, Path) or Path(text).is_absolute()
        if os.path.isdir(path):  # noqa: PTH112 (takes text too long for a name)
            self._folders[path] = None
        if not self._file(f"the file in {key.lstrip('.')}", path) and not is_path:
            self._note(key, str(text))

    def _file(self, key: str, path: Path) -> bool:
        with contextlib.suppress(OSError):
            if path.is_file():
                with path.open("rb") as file:
                    self._note(key, b"%d" % path.stat().st_size + file.read(_MOST_BYTES))
                return True
        return False


def _attributes(thing: Any) -> dict[str, Any]:
    slots = {
        name: getattr(thing, name, None)
        for kind in type(thing).__mro__
        if "__slots__" in vars(kind)
        for name, member in vars(kind).items()
        if isinstance(member, MemberDescriptorType)
    }
    return slots | (dict(vars(thing)) if type(thing).__dictoffset__ else {})
