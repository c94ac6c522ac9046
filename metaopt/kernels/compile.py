"""How kernels are compiled.

A `kernel` is called from Python. A `helper` or an `inline` function is called from kernels, and
stays an ordinary Python function otherwise. None of them may allocate an array: reference counting
is switched off, because its atomic operations would cost more than the arithmetic.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import register_jitable

from metaopt.inputs.collector import no_collections
from metaopt.kernels.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Fused multiply-add is allowed; the fast-math flags that assume no NaN or infinity are not.
_OPTIONS = {
    "fastmath": {"contract"},
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
}
_SUBROUTINES: dict[Any, Any] = {}
_TYPES: dict[Any, Any] = {}


class _KernelCompiler(Compiler):
    """Gives the same machine code whatever the process has compiled before.

    Numba compiles a subroutine such as that of `x**2` once, with the fast-math flags of the first
    function to need it. Kernels get their own, which are never fused.
    """

    def compile_extra(self, function: Any) -> Any:
        context = self.state.targetctx
        unfused = context.subtarget(fastmath=False, cached_internal_func=_SUBROUTINES)
        context.compile_subroutine = unfused.compile_subroutine
        with no_collections():
            return super().compile_extra(function)


class _LinkOnlyLibrary(JITCodeLibrary):
    """Code that is optimised, and turned into instructions, only within the kernels that use it."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _HelperCompiler(_KernelCompiler):
    """Stops at LLVM's intermediate code, which saves a quarter of the time to compile."""

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _LinkOnlyLibrary(self.state.targetctx.codegen(), function.__name__)
        self.state.flags.no_compile = True
        result = super().compile_extra(function)
        result.library.finalize()
        # Numba files code under its entry point, which must be a built-in function of its own.
        entry_point = object().__sizeof__
        result.target_context.insert_user_function(entry_point, result.fndesc, [result.library])
        return result._replace(entry_point=entry_point)


def kernel(function: Function, **overrides: Any) -> Function:
    """Compile on first call, cache on disk, and release the GIL while running."""
    compiled = numba.njit(nogil=True, pipeline_class=_KernelCompiler, **_OPTIONS | overrides)(
        function
    )
    compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def unfused_kernel(function: Function) -> Function:
    """A kernel that rounds after every operation, to repeat a reference's results exactly."""
    return kernel(function, fastmath=False)


def helper(function: Function, forceinline: bool = False) -> Function:
    """Make a function callable from kernels."""
    register = register_jitable(pipeline_class=_HelperCompiler, forceinline=forceinline, **_OPTIONS)
    return cast(Function, register(function))


def inline(function: Function) -> Function:
    """A helper so small or so hot that a call would cost more than its body."""
    return helper(function, forceinline=True)


def _kind(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.num
    return (type(value), *map(_kind, value)) if isinstance(value, tuple) else type(value)


def types_of(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """Numba's, remembered: it takes half a millisecond to work out those of a board."""
    if (kind := _kind(arguments)) not in _TYPES:
        _TYPES[kind] = tuple(map(numba.typeof, arguments))
    return _TYPES[kind]


class DirectCalls:
    """Calls kernels for an owner that gives each of them the same types every time.

    A plain call works out the type of every array anew, which takes ten times as long as the rest
    of the call. Here only the first does.
    """

    def __init__(self) -> None:
        self._entry_points: dict[Any, Callable[..., Any]] = {}

    def __call__(self, kernel: Any, *arguments: Any) -> Any:
        if kernel not in self._entry_points:
            self._entry_points[kernel] = kernel.compile(types_of(arguments))
        return self._entry_points[kernel](*arguments)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return DirectCalls, ()  # an entry point is of no use to another process
