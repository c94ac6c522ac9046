"""Lets one kernel call others that it was not compiled with, so that a loop needs no Python.

A *call* is a kernel with all its arguments but the last, which is `rows`. `Chain` writes a call out
as machine words: a trampoline's address, the kernel's address, and the arguments as Numba flattens
them. `run_chain` jumps to the trampoline, which unpacks the words. So the loop is compiled once,
and not for each pair of optimizer and suite.
"""

import ctypes
import functools
import struct
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

from metaopt.kernels.arrays import Ints
from metaopt.kernels.compile import inline, types_of

Call = tuple[Any, ...]
Calls = Iterable[Call]
Step = Callable[[Ints], None]

_WORD, _ROWS = ir.IntType(64), types.int64[::1]
_TRAMPOLINE = ir.FunctionType(ir.IntType(32), [_WORD] * 3)  # the words, the rows, their number
_TRAMPOLINES: dict[str, tuple[int, Any]] = {}  # by the kernel's type: the address, and its keeper


def in_kernels(list_calls: Callable[[Any], Calls]) -> Callable[[Any, Ints], None]:
    """Turn a method that lists calls into one that makes them on `rows`.

    The engine may then make them itself, without Python. The object needs `_call`, a `DirectCalls`.
    """

    def step(self: Any, rows: Ints) -> None:
        rows = np.ascontiguousarray(rows, np.int64)
        for call in list_calls(self):
            self._call(*call, rows)

    step.__name__, step.__doc__ = list_calls.__name__, list_calls.__doc__
    step.list_calls = list_calls  # type: ignore[attr-defined]
    return step


def is_in_kernels(step: Step) -> bool:
    return hasattr(step, "list_calls") and hasattr(step, "__self__")


def calls_of(step: Any) -> Calls:
    """Of a method that is `in_kernels`."""
    return step.list_calls(step.__self__)


def _words(value: Any) -> Iterator[int]:
    if isinstance(value, np.ndarray):  # the two zeros are for reference counting, which is off
        yield from (0, 0, value.size, value.itemsize, value.ctypes.data)
        yield from value.shape + value.strides
    elif isinstance(value, tuple):
        for part in value:
            yield from _words(part)
    elif isinstance(value, float):
        yield from struct.unpack("q", struct.pack("d", value))
    else:
        yield int(value)


def _trampoline(context: Any, kernel_type: Any) -> int:
    if (key := str(kernel_type)) not in _TRAMPOLINES:
        name = f"metaopt_trampoline_{len(_TRAMPOLINES)}"
        library = context.codegen().create_library(name)
        function = ir.Function(module := library.create_ir_module(name), _TRAMPOLINE, name)
        builder = ir.IRBuilder(function.append_basic_block())
        start, rows, count = function.args
        first = builder.inttoptr(start, _WORD.as_pointer())
        size, zero = _WORD(np.dtype(np.int64).itemsize), _WORD(0)
        last = [zero, zero, count, size, rows, count, size]
        result, error, *kinds = kernel_type.args
        places = range(1, 2 + len(kinds) - len(last))
        address, *words = (builder.load(builder.gep(first, [_WORD(k)])) for k in places)

        def convert(word: Any, kind: Any) -> Any:
            if isinstance(kind, ir.PointerType):
                return builder.inttoptr(word, kind)
            return (builder.trunc if isinstance(kind, ir.IntType) else builder.bitcast)(word, kind)

        arguments = [convert(*pair) for pair in zip(words + last, kinds, strict=True)]
        unused = [builder.alloca(each.pointee) for each in (result, error)]
        target = builder.inttoptr(address, kernel_type.as_pointer())
        builder.ret(builder.call(target, unused + arguments))
        library.add_ir_module(module)
        _TRAMPOLINES[key] = library.get_pointer_to_function(name), library
    return _TRAMPOLINES[key][0]


@functools.cache
def _addresses(kernel: Any, signature: tuple[Any, ...]) -> tuple[int, int]:
    """Of the trampoline and of the kernel."""
    kernel.compile(signature)
    compiled = kernel.overloads[signature]
    context, described = compiled.target_context, compiled.fndesc
    with global_compiler_lock:
        kernel_type = context.call_conv.get_function_type(described.restype, described.argtypes)
        address = compiled.library.get_pointer_to_function(described.llvm_func_name)
        return _trampoline(context, kernel_type), address


class _WrittenCall:
    """It holds on to the arguments, since the words point into them."""

    def __init__(self, kernel: Any, *arguments: Any) -> None:
        self._arguments = [*arguments]
        parts = [_addresses(kernel, (*types_of(arguments), _ROWS))]
        parts += [(*_words(each),) for each in arguments]  # type: ignore[misc]
        self._ends = np.cumsum([*map(len, parts)]).tolist()
        self._words = (ctypes.c_int64 * self._ends[-1])(*(word for part in parts for word in part))

    def address(self, _: Any, *arguments: Any) -> int:
        for k, each in enumerate(arguments):
            if each is not self._arguments[k]:
                self._arguments[k] = each
                self._words[self._ends[k] : self._ends[k + 1]] = [*_words(each)]
        return ctypes.addressof(self._words)


class Chain:
    """Writes calls out for an owner that gives each kernel the same types every time."""

    def __init__(self) -> None:
        self._written: dict[tuple[Any, ...], _WrittenCall] = {}

    def __call__(self, source: Any, calls: Calls) -> Ints:
        """What `run_chain` takes. It holds until this `source` is written out again."""
        # Weakly, since an owner may hold the engine, whose memory would then wait for a collection.
        owner = weakref.ref(getattr(source, "__self__", source))
        method, addresses = getattr(source, "__func__", None), []
        for place, call in enumerate(calls):
            if (key := (owner, method, place, call[0])) not in self._written:
                self._written[key] = _WrittenCall(*call)
            addresses.append(self._written[key].address(*call))
        return np.array(addresses, np.int64)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Chain, ()  # addresses are of no use to a copy


@intrinsic
def _jump(_: Any, address: Any, rows: Any, count: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.load(builder.inttoptr(values[0], _WORD.as_pointer()))
        data = context.make_array(_ROWS)(context, builder, values[1]).data
        arguments = values[0], builder.ptrtoint(data, _WORD), values[2]
        return builder.call(builder.inttoptr(first, _TRAMPOLINE.as_pointer()), arguments)

    return types.int32(types.int64, _ROWS, types.int64), emit


@inline
def run_chain(chain: Ints, rows: Ints, count: int) -> None:
    """Make the calls on the first `count` rows."""
    for address in chain:
        if _jump(address, rows, count) > 0:  # only under NUMBA_BOUNDSCHECK can a kernel raise
            raise IndexError("index is out of bounds in a chained kernel")
