"""What a Python function does and reads, whatever its file, its comments and its layout.

An *aside* is a statement that only prints, stops or keeps a record. It bears on no value unless
some name is used elsewhere: the list that it appends to, say, or the exception that it raises.
Those names are its *needs*.
"""

import ast
import bisect
import contextlib
import dis
import functools
import inspect
import linecache
import re
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType
from typing import Any

_PADDING = ("NOP", "EXTENDED_ARG", "RESUME", "PRECALL", "PUSH_NULL")
# Calls, as the source spells them, that make a statement an aside.
_TELLS = re.compile(
    r"print|(.+\.)?(debug|info|warn|warning|error|sleep|touch)|(?i:.*logg.*|wandb|mlflow)\.\w+"
)
_RECORDS = re.compile(r"(?!np|numpy|torch).+\.(append(left)?|extend|add|write(lines|rows?)?|flush)")
_SAVES = re.compile(r".+\.(save\w*|dump|to_(csv|json|pickle)|write\w*|flush)")
_STOPS = re.compile(r"(.+\.)?(exit|_exit|abort|kill|killpg|raise_signal)")
_OPENS_TO_WRITE = re.compile(r"(?:.+\.)?open\((?:.+, )?(?:mode=)?'([aw])[bt+]*'(?:, .+)?\)")
# Calls that an aside may hold, since they change nothing.
_HARMLESS = re.compile(
    r"(.+\.)?(time|perf_counter|monotonic|now|getpid|len|min|max|float|int|str|round|copy|array|"
    r"tolist|get|getenv)"
)
_NEVER_CAUGHT = ("KeyboardInterrupt", "SystemExit")

Needs = frozenset[str]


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


def _constant(value: Any) -> Any:
    if isinstance(value, CodeType):
        return outline(value)
    return sorted(map(repr, value)) if isinstance(value, frozenset) else value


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


def _numbers(value: Any) -> set[str]:
    parts = (value.start, value.stop, value.step) if isinstance(value, slice) else value
    if isinstance(parts, tuple):
        return set().union(*map(_numbers, parts))
    return {repr(value)} if type(value) in (int, float) else set()


def closure_of(function: FunctionType) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not assigned yet
            values[name] = cell.cell_contents
    return values


def defaults_of(function: FunctionType) -> dict[str, Any]:
    last_first = function.__code__.co_varnames[: function.__code__.co_argcount][::-1]
    positional = zip(last_first, (function.__defaults__ or ())[::-1], strict=False)
    return dict(positional) | (function.__kwdefaults__ or {})


def operands(code: CodeType) -> Iterator[tuple[str, Any, Needs | None]]:
    """Each operation with its name or constant, and for one in an aside, what that needs.

    So a flag such as `VERBOSE`, a counter or a log's name is set apart.
    """
    asides = _asides("".join(linecache.getlines(code.co_filename)))
    for each in dis.get_instructions(code):
        line, _, column, _ = each.positions or dis.Positions()
        place = line or 0, column or 0
        needs = next((needs for start, end, needs in asides if start <= place < end), None)
        if isinstance(each.argval, CodeType):
            yield from operands(each.argval)
        elif isinstance(each.argval, str):
            yield each.opname, each.argval, needs
        elif isinstance(each.argval, tuple) and each.opname == "LOAD_CONST":
            yield from ((each.opname, part, needs) for part in each.argval if isinstance(part, str))


@functools.lru_cache(maxsize=32)
def _asides(source: str) -> list[tuple[Any, Any, Needs]]:
    """An outer statement comes before those in it."""
    try:
        functions = [n for n in ast.walk(ast.parse(source)) if isinstance(n, ast.FunctionDef)]
    except SyntaxError:  # a notebook's cell, or a file that is being edited
        return []
    found: list[Any] = [item for each in functions for item in _Asides(each).needs.items()]
    spans = (((n.lineno, n.col_offset), (n.end_lineno, n.end_col_offset), k) for n, k in found)
    return sorted(spans, key=lambda span: span[0])


class _Asides:
    """Finds the asides of a function, and keeps the `needs` of each."""

    def __init__(self, function: ast.FunctionDef) -> None:
        nodes = [*ast.walk(function)]
        names = [n for n in nodes if isinstance(n, ast.Name)]
        self._locals = {n.id for n in names if isinstance(n.ctx, ast.Store)}
        self._locals |= {n.arg for n in nodes if isinstance(n, ast.arg)} - {"self"} | {""}
        self._locals -= {
            name for n in nodes if isinstance(n, ast.Global | ast.Nonlocal) for name in n.names
        }
        self.needs = {n: needs for n in nodes if (needs := self._of(n)) is not None}
        assignments = (n for n in nodes if isinstance(n, ast.Assign) and _only_computes(n.value))
        for node in sorted(assignments, key=lambda n: -n.lineno):  # of locals that only they read
            if (targets := {*map(ast.unparse, node.targets)}) <= self._locals:
                inside = {n: needs for each, needs in self.needs.items() for n in ast.walk(each)}
                reads = [n for n in names if n.id in targets and n not in node.targets]
                if reads and (needs := _union(map(inside.get, reads))) is not None:
                    self.needs[node] = needs

    def _of(self, node: ast.AST, is_occasional: bool = False) -> Needs | None:
        """None unless it is an aside. A file that is written each time may be a program's input."""
        match node:
            case ast.If(body=[*_, last] as body, orelse=rest):
                stops = isinstance(last, ast.Raise) or _calls(last, _STOPS)
                return _union(self._of(each, True) for each in ([last] if stops else body) + rest)
            case ast.With(items=[item], body=body):
                mode = _OPENS_TO_WRITE.fullmatch(ast.unparse(item.context_expr))
                if mode and (is_occasional or mode[1] == "a"):
                    return _union(self._of(each, True) for each in body)
            case ast.Assert():
                return frozenset({"AssertionError", "Exception"})
            case ast.Raise(exc=error) if error:
                name = _path(error.func if isinstance(error, ast.Call) else error)[-1]
                return frozenset({name, "Exception"} if name not in _NEVER_CAUGHT else ())
            case ast.AugAssign(target=place, value=value) if _only_computes(value):
                return self._keeping(place, whole=False)
            case ast.Assign(targets=places, value=value) if _only_computes(value):
                return _union(self._keeping(place, whole=True) for place in places)
            case ast.Expr(value=ast.Call(func=func, keywords=keywords)):
                files = {ast.unparse(each.value) for each in keywords if each.arg == "file"}
                is_told = _calls(node, _TELLS) and (is_occasional or not files & self._locals)
                if is_told or _calls(node, _STOPS) or (is_occasional and _calls(node, _SAVES)):
                    return frozenset()
                if isinstance(func, ast.Attribute) and _calls(node, _RECORDS):
                    return self._keeping(func.value, whole=False)
        return None

    def _keeping(self, place: ast.expr, whole: bool) -> Needs | None:
        """With `whole`, as for `model.depth = k`, it may matter to any use of its holders."""
        if (
            (path := _path(place))[0] in self._locals
            or path == ["self"]
            or {"stdin", "environ"} & {*path}
        ):
            return None
        return frozenset(path if whole else path[-1:]) - {"self"}


def _calls(node: ast.AST, names: re.Pattern[str]) -> bool:
    call = node.value if isinstance(node, ast.Expr) else None
    return isinstance(call, ast.Call) and bool(names.fullmatch(ast.unparse(call.func)))


def _only_computes(value: ast.AST) -> bool:
    calls = (node for node in ast.walk(value) if isinstance(node, ast.Call))
    return all(_HARMLESS.fullmatch(ast.unparse(call.func)) for call in calls)


def _path(place: ast.expr) -> list[str]:
    """The names and text keys of `a.b["c"][k]`. Of any other expression the first is empty."""
    if isinstance(place, ast.Attribute):
        return [*_path(place.value), place.attr]
    if isinstance(place, ast.Subscript):
        key = place.slice.value if isinstance(place.slice, ast.Constant) else None
        return _path(place.value) + ([key] if isinstance(key, str) else [])
    return [place.id if isinstance(place, ast.Name) else ""]


def _union(found: Iterable[Needs | None]) -> Needs | None:
    parts = [*found]
    return None if None in parts else frozenset().union(*filter(None, parts))
