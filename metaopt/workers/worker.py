"""One worker, and what travels between it and its caller: work, results and exceptions.

A worker holds callables under names, and calls them in the order asked. The pickles only ever pass
between a program and its workers. None is stored.
"""

import contextlib
import functools
import io
import pickle
import site
import sys
import sysconfig
import threading
import traceback
import types
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from metaopt.inputs.errors import InputError

_OURS = {"metaopt", "numpy", "torch", "gymnasium", "cloudpickle"}
_registry_lock = threading.RLock()  # cloudpickle's list of modules to copy is global
_copied_classes = weakref.WeakValueDictionary[tuple[str, str], type]()

Reply = Future[bytes]
_held: dict[str, Callable[..., Any]] = {}  # in the worker's process


class WorkerLost(OSError):
    """A worker's process ended, or could no longer be reached."""


class CannotShip(InputError):
    """The work holds something that cannot be copied to a worker."""


class WorkerTraceback(Exception):
    """Stands as the cause of an exception from a worker, to show where it was raised."""


class Worker(ABC):
    """The caller's handle on a process, here or on Ray."""

    def __init__(self) -> None:
        self.is_lost = False
        self._latest: Reply | None = None
        self._holding: dict[str, tuple[bytes, Reply]] = {}

    @property
    def is_idle(self) -> bool:
        return self._latest is None or self._latest.done()

    def hold(self, name: str, maker: bytes) -> Reply:
        """Have it keep what the packed function `maker` returns, unless it already does."""
        if name not in self._holding or self._holding[name][0] is not maker:
            self._holding[name] = maker, self._ask(_hold, name, maker)
        return self._holding[name][1]

    def call(self, name: str, *arguments: Any) -> Reply:
        return self._ask(_call, name, *arguments)

    def call_urgently(self, name: str, *arguments: Any) -> Reply:
        """For a short call with plain data, whose reply the same thread is about to `answer`."""
        self._latest = reply = self._send(pickle.dumps((_call, name, *arguments)), True)
        return reply

    def forget(self) -> None:
        self._holding.clear()
        self._ask(_forget)

    @abstractmethod
    def stop(self) -> None:
        """End its process now. Replies that are still due fail with `WorkerLost`."""

    @abstractmethod
    def _send(self, request: bytes, is_urgent: bool) -> Reply: ...

    def _ask(self, *request: Any) -> Reply:
        self._latest = reply = self._send(pack(request), False)
        return reply


def answer(reply: Reply) -> Any:
    """Wait for what the worker returned, or raise what it raised, or `WorkerLost`."""
    if isinstance(result := pickle.loads(reply.result()), Raised):
        raise result.rebuild()
    return result


def serve(request: bytes) -> bytes:
    """The worker's side of every exchange."""
    try:
        function, *arguments = pickle.loads(request)
        return cloudpickle.dumps(function(*arguments))
    except BaseException as error:
        return cloudpickle.dumps(Raised.of(error))


def _hold(name: str, maker: bytes) -> None:
    _held.pop(name, None)
    try:
        make = pickle.loads(maker)
    except Exception as error:
        raise CannotShip(f"a worker cannot load the work ({one_line(error)})") from None
    _held[name] = make()


def _call(name: str, *arguments: Any) -> Any:
    return _held[name](*arguments)


def _forget() -> None:
    _held.clear()


def pack(work: object) -> bytes:
    """With copies of the user's modules if possible."""
    # A module that cannot be copied, for a library handle in it, say, may still be imported there.
    for copies in (True, False):
        buffer = io.BytesIO()
        try:
            with _registry_lock, contextlib.ExitStack() as cleanup:
                _Copier(buffer, cleanup, copies).dump(work)
            return buffer.getvalue()
        except Exception as error:
            cause = one_line(error)
    raise CannotShip(f"the work cannot be copied to a worker ({cause})")


class _Copier(cloudpickle.Pickler):
    """Copies code from modules that are not installed, since a worker may lack their files."""

    def __init__(self, file: io.BytesIO, cleanup: contextlib.ExitStack, copies: bool) -> None:
        super().__init__(file)
        self._cleanup, self._copies = cleanup, copies
        self._seen = cloudpickle.list_registry_pickle_by_value()

    def reducer_override(self, thing: object) -> Any:
        home = _home(thing)
        if home.partition(".")[0] in _OURS:
            return super().reducer_override(thing)
        if isinstance(thing, type):
            _copied_classes[home, thing.__qualname__] = thing
        if self._copies and home not in self._seen:
            self._seen.add(home)
            module = sys.modules.get(home)
            file = getattr(module, "__file__", None) or ""
            if file.endswith(".py") and not _is_installed(file):
                cloudpickle.register_pickle_by_value(module)
                self._cleanup.callback(cloudpickle.unregister_pickle_by_value, module)
        return super().reducer_override(thing)


def holds_users_code(work: object) -> bool:
    """Whether it may have effects or state that we know nothing of."""
    try:
        _Scanner(io.BytesIO()).dump(work)
    except Exception:
        return True
    return False


class _Scanner(cloudpickle.Pickler):
    """Stops at the first thing from a package that we do not know."""

    def reducer_override(self, thing: object) -> Any:
        package = _home(thing).partition(".")[0]
        if package not in _OURS and package not in sys.stdlib_module_names:
            raise CannotShip(package)
        return super().reducer_override(thing)


def _home(thing: object) -> str:
    """The module that defines a function, a class, or an object's class."""
    if isinstance(thing, types.ModuleType):
        return thing.__name__
    is_code = isinstance(thing, type | types.FunctionType | types.BuiltinFunctionType)
    return getattr(thing if is_code else type(thing), "__module__", None) or "builtins"


@functools.cache
def _is_installed(file: str) -> bool:
    folders = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    return any(Path(file).resolve().is_relative_to(Path(each).resolve()) for each in folders)


class Raised(NamedTuple):
    """An exception in parts, because pickle garbles one whose constructor is its own."""

    name: tuple[str, str]
    kind: bytes
    arguments: tuple[Any, ...]
    attributes: dict[str, Any]
    trace: str

    @classmethod
    def of(cls, error: BaseException) -> "Raised":
        kind, base = type(error), _built_in_base(type(error))
        _, arguments, *state = base.__reduce__(error)
        attributes = dict(*state) | {
            name: getattr(error, name)
            for each in kind.__mro__
            for name in getattr(each, "__slots__", ())
            if hasattr(error, name)
        }
        return cls(
            (kind.__module__, kind.__qualname__),
            cloudpickle.dumps(kind if _travels(kind) else base),
            tuple(each if _travels(each) else repr(each) for each in arguments),
            {name: value for name, value in attributes.items() if _travels(value)},
            "".join(traceback.format_exception(error)),
        )

    def rebuild(self) -> BaseException:
        # Unpickling a class that was copied from here would overwrite the original's methods.
        kind = _copied_classes.get(self.name) or pickle.loads(self.kind)
        base = _built_in_base(kind)
        error = base.__new__(kind, *self.arguments)
        base.__init__(error, *self.arguments)
        for name, value in self.attributes.items():
            object.__setattr__(error, name, value)
        object.__setattr__(error, "__cause__", WorkerTraceback(f"\n{self.trace}"))
        return error


def _travels(thing: object) -> bool:
    try:
        pickle.loads(cloudpickle.dumps(thing))
    except Exception:
        return False
    return True


def _built_in_base(kind: type) -> Any:
    return next(base for base in kind.__mro__ if base.__module__ == "builtins")


def one_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())}"
