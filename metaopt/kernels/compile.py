"""How kernels are compiled and cached.

A `kernel` is called from Python. A `helper` or an `inline` function is called from kernels, and
stays an ordinary Python function otherwise. None of them may allocate an array: reference counting
is switched off, because its atomic operations would cost more than the arithmetic.
"""

import functools
import hashlib
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Fused multiply-add is allowed; the fast-math flags that assume no NaN or infinity are not.
_OPTIONS = {"fastmath": {"contract"}, "error_model": "numpy", "_nrt": False}
_OWN_IMPORT = re.compile(r"^from (metaopt[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@functools.cache
def _source(module: str) -> str:
    return Path(str(sys.modules[module].__file__)).read_text(encoding="utf-8")


@functools.cache
def source_digest(module: str) -> str:
    """A hash of a module and of every metaopt module that it imports, directly or not."""
    found, waiting = set(), [module]
    while waiting:
        name = waiting.pop()
        if name in found or name not in sys.modules:
            continue
        found.add(name)
        for parent, members in _OWN_IMPORT.findall(_source(name)):
            waiting += [parent, *(f"{parent}.{member}" for member in re.findall(r"\w+", members))]
    text = "".join(_source(name) for name in sorted(found)) + str(numba.config.BOUNDSCHECK)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


class _DigestNamedFiles(CompileResultCacheImpl):
    """Numba watches only a kernel's own file, so it would miss an edit to a helper elsewhere."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._digest = source_digest(function.__module__)
        super().__init__(function)

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return f"{super().get_filename_base(fullname, abiflags)}.{self._digest}"


class _DigestCache(FunctionCache):
    _impl_class = _DigestNamedFiles


def kernel(function: Function, **overrides: Any) -> Function:
    """Compile on first call, cache on disk, and release the GIL while running."""
    compiled = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS | overrides)(function)
    compiled._cache = _DigestCache(function)
    return cast(Function, compiled)


def unfused_kernel(function: Function) -> Function:
    """A kernel that rounds after every operation, to repeat a reference's results exactly."""
    return kernel(function, fastmath=False)


def helper(function: Function) -> Function:
    """Make a function callable from kernels."""
    return cast(Function, register_jitable(no_cfunc_wrapper=True, **_OPTIONS)(function))


def inline(function: Function) -> Function:
    """A helper so small or so hot that a call would cost more than its body."""
    register = register_jitable(no_cfunc_wrapper=True, forceinline=True, **_OPTIONS)
    return cast(Function, register(function))
