"""What a Python function does and reads, whatever its file, its comments and its layout."""

import ast
import bisect
import dis
import functools
import inspect
import linecache
import re
from collections.abc import Iterator
from types import CodeType
from typing import Any

_PADDING = ("NOP", "EXTENDED_ARG", "RESUME", "PRECALL", "PUSH_NULL")
_TELLS = re.compile(r"print|(.+\.)?(debug|info|warn|warning|error|sleep|touch)")
_STOPS = re.compile(r"(.+\.)?(exit|_exit|abort|kill|killpg|raise_signal)")


def _constant(value: Any) -> Any:
    if isinstance(value, CodeType):
        return outline(value)
    return sorted(map(repr, value)) if isinstance(value, frozenset) else value


def outline(code: CodeType) -> list[Any]:
    """Its instructions, without the names of local variables. They vary with Python's version."""
    steps = [each for each in dis.get_instructions(code) if each.opname not in _PADDING]
    offsets, found = [each.offset for each in steps], list[Any]()
    for each in steps:
        argument = each.argval
        if each.opcode in dis.hasconst:
            argument = _constant(code.co_consts[each.arg or 0])
        elif each.opcode in dis.haslocal:
            argument = each.arg
        elif each.opcode in dis.hasjrel:
            argument = bisect.bisect_left(offsets, argument)
        if argument == "__firstlineno__":
            found.pop()
        # Which of the two np.sum(x) gets depends on whether the same file or cell imports np.
        found.append((each.opname.replace("LOAD_METHOD", "LOAD_ATTR"), argument))
    return found


def _numbers(value: Any) -> set[str]:
    parts = (value.start, value.stop, value.step) if isinstance(value, slice) else value
    if isinstance(parts, tuple):
        return set().union(*map(_numbers, parts))
    return {repr(value)} if type(value) in (int, float) else set()


def arithmetic(code: CodeType) -> set[str]:
    """Its operators and numbers, which every version of Python keeps alike."""
    found = set()
    for each in dis.get_instructions(code):
        if each.opname == "BINARY_OP":
            found.add(each.argrepr)
        elif isinstance(value := each.argval, CodeType):
            # Later versions put line numbers into classes, and make functions of annotations.
            if value.co_flags & inspect.CO_OPTIMIZED and value.co_name != "__annotate__":
                found |= arithmetic(value)
        elif each.opcode in dis.hasconst or each.opname == "LOAD_SMALL_INT":
            found |= _numbers(value)
    return found - {"[]", "|", "0"}  # which some versions add, for indices and annotations


def _calls(node: ast.AST, names: re.Pattern[str]) -> bool:
    call = node.value if isinstance(node, ast.Expr) else None
    return isinstance(call, ast.Call) and bool(names.fullmatch(ast.unparse(call.func)))


def _is_aside(node: ast.AST) -> bool:
    if isinstance(node, ast.If):
        stops = isinstance(node.body[-1], ast.Raise) or _calls(node.body[-1], _STOPS)
        return all(map(_is_aside, node.orelse if stops else node.body + node.orelse))
    return isinstance(node, ast.Raise | ast.Assert) or _calls(node, _TELLS) or _calls(node, _STOPS)


def _asides_in(function: ast.FunctionDef) -> list[Any]:
    """With the assignments to local variables that nothing else reads."""
    nodes = [*ast.walk(function)]
    found = [*filter(_is_aside, nodes)]
    others = {*nodes}.difference(*map(ast.walk, found))
    read = {n.id for n in others if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}
    read.update(*(n.names for n in nodes if isinstance(n, ast.Global | ast.Nonlocal)))
    only_there = {n.id for n in {*nodes} - others if isinstance(n, ast.Name)} - read
    assignments = (n for n in nodes if isinstance(n, ast.Assign))
    return found + [n for n in assignments if {*map(ast.unparse, n.targets)} <= only_there]


@functools.lru_cache(maxsize=32)
def _asides(source: str) -> list[tuple[Any, Any]]:
    try:
        functions = [n for n in ast.walk(ast.parse(source)) if isinstance(n, ast.FunctionDef)]
    except SyntaxError:  # a notebook's cell, or a file that is being edited
        return []
    nodes = (node for each in functions for node in _asides_in(each))
    return [((n.lineno, n.col_offset), (n.end_lineno, n.end_col_offset)) for n in nodes]


def operands(code: CodeType) -> Iterator[tuple[str, Any]]:
    """Each operation with its name or constant, but for statements that only print or stop.

    So a flag such as `VERBOSE` is not among them.
    """
    asides = _asides("".join(linecache.getlines(code.co_filename)))
    for each in dis.get_instructions(code):
        line, _, column, _ = each.positions or dis.Positions()
        if any(start <= (line or 0, column or 0) < end for start, end in asides):
            continue
        if isinstance(each.argval, CodeType):
            yield from operands(each.argval)
        elif isinstance(each.argval, str):
            yield each.opname, each.argval
        elif isinstance(each.argval, tuple) and each.opname == "LOAD_CONST":
            yield from ((each.opname, part) for part in each.argval if isinstance(part, str))
