"""The flags that the scripts in this folder share."""

import argparse
import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import metaopt


@contextlib.contextmanager
def command_line(summary: str | None, out: str, agents: Sequence[str] = ()) -> Iterator[Any]:
    """Gives keywords for `metaopt.train` or `metaopt.tune`, and reports bad input in one line."""
    parser = argparse.ArgumentParser(description=summary, argument_default=argparse.SUPPRESS)
    if agents:
        parser.add_argument("agent", nargs="?", choices=agents, default=agents[0])
    parser.add_argument("--out", default=out, help=f"a new or empty folder [{out}]")
    parser.add_argument("--config", help="a TOML file of settings")
    parser.add_argument("--steps", help="environment steps to train for")
    parser.add_argument("--seed", help="of the training")
    try:
        yield vars(parser.parse_args())
    except metaopt.InputError as error:
        parser.exit(2, f"{parser.prog}: error: {error}\n")
