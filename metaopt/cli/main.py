"""The `metaopt` command."""

import argparse
import io
import sys
import warnings
from collections.abc import Sequence

import metaopt
from metaopt.cli import compare, league, listing, report, train
from metaopt.cli.parser import Parser, pick
from metaopt.errors import InputError

_COMMANDS = {
    "train": train,
    "compare": compare,
    "report": report,
    "league": league,
    "list": listing,
}


def _run(words: Sequence[str]) -> None:
    if list(words) == ["--version"]:
        print(f"metaopt {metaopt.__version__}")
        return
    parser = Parser(
        "metaopt",
        str(metaopt.__doc__),
        usage="%(prog)s COMMAND ... | --version",
        epilog="commands:\n" + "\n".join(f"  {n:9}{c.SUMMARY}" for n, c in _COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    _COMMANDS[pick(parser, "command", _COMMANDS, words)].run(words[1:])


def _print_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"metaopt: warning: {message}", file=sys.stderr)


def main(words: Sequence[str] | None = None) -> int:
    """Run a command. What the user can put right is reported in one line, without a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a method's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _print_warning
            _run(sys.argv[1:] if words is None else words)
    except (InputError, OSError, MemoryError) as error:
        print(f"metaopt: error: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("metaopt: interrupted", file=sys.stderr)
        return 130
    return 0
