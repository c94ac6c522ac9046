"""The `metaopt` program: picks the command, and turns errors and interruptions into one line."""

import argparse
import contextlib
import gc
import io
import os
import sys
import warnings
from collections.abc import Iterator, Sequence

import metaopt
from metaopt.cli.commands import COMMANDS
from metaopt.cli.parser import Parser, pick
from metaopt.files.journal import resume_hint
from metaopt.inputs.errors import InputError, fold
from metaopt.inputs.references import ask_for

_INTERRUPTED, _INTERRUPTED_STATUS = "metaopt: interrupted", 130
_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000
_IMPORT_HELP = """

every command takes:
  --import MODULE,...  your modules, for a checkpoint or a stopped run that needs them"""


def main(words: Sequence[str] | None = None) -> int:
    """Run a command. What the user can put right is reported in one line, without a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a method's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    if words is None:  # the process is ours, and most of what it allocates lasts to the end
        gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    try:
        with warnings.catch_warnings(), _no_ctrl_c_lost():
            warnings.showwarning = _print_warning
            _run(sys.argv[1:] if words is None else words)
    except (InputError, OSError, MemoryError) as error:
        line = " ".join(str(error).splitlines()) or type(error).__name__
        print(f"metaopt: error: {line}{resume_hint(error)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt as error:
        if words is None:  # the process ends, and objects left half made would complain then
            sys.unraisablehook = lambda _: None
        print(_INTERRUPTED + resume_hint(error), file=sys.stderr)
        return _INTERRUPTED_STATUS
    return 0


def _run(words: Sequence[str]) -> None:
    if [*map(fold, words)] == ["--version"]:
        print(f"metaopt {metaopt.__version__}")
        return
    words = _after_imports(words)
    listed = "\n".join(f"  {name:19}{summary}" for name, (_, summary) in COMMANDS.items())
    parser = Parser(
        "metaopt",
        str(metaopt.__doc__),
        usage="%(prog)s COMMAND ... | --version",
        epilog=f"commands:\n{listed}{_IMPORT_HELP}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    name = pick(parser, "command", COMMANDS, words)
    command, summary = COMMANDS[name]
    command(Parser(f"metaopt {name}", f"{summary[0].upper()}{summary[1:]}."), words[1:])


def _after_imports(words: Sequence[str]) -> list[str]:
    """Import the modules that `--import` names, and return the other words."""
    parser = Parser("metaopt", "", add_help=False)
    parser.add_argument("--import", dest="modules", action="append", default=[])
    found, others = parser.parse_known_args(words)
    for module in filter(None, ",".join(found.modules).split(",")):
        ask_for(module.strip())
    return others


def _print_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"metaopt: warning: {message}", file=sys.stderr)


@contextlib.contextmanager
def _no_ctrl_c_lost() -> Iterator[None]:
    """Python drops one that comes in a callback from C, as Numba's compiler makes them.

    Nothing can be raised from there, so the process just ends, which every folder survives.
    """
    previous = sys.unraisablehook

    def hook(dropped: "sys.UnraisableHookArgs") -> None:
        if issubclass(dropped.exc_type, KeyboardInterrupt):
            print(_INTERRUPTED, file=sys.stderr, flush=True)
            os._exit(_INTERRUPTED_STATUS)
        previous(dropped)

    sys.unraisablehook = hook
    try:
        yield
    finally:
        sys.unraisablehook = previous
