"""`metaopt check`."""

from collections.abc import Sequence

from metaopt.cli import options
from metaopt.inputs.references import resolve

SUMMARY = "try out your own optimizer, action set, features, reward or agent"


def run(words: Sequence[str]) -> None:
    parser = options.command_parser("check", SUMMARY)
    parser.add_argument("part", metavar="MODULE:ATTRIBUTE")
    parser.add_argument("--env", metavar="NAME", help="for features or an agent [portfolio]")
    parser.add_argument("--actions", metavar="MODULE:ATTRIBUTE", help="your own, to go with them")
    parser.add_argument("--features", metavar="MODULE:ATTRIBUTE", help="for an agent or actions")
    parser.add_argument("--reward", metavar="NAME", help="for an agent; or MODULE:ATTRIBUTE")
    arguments = parser.read(words)
    # Imported here, so that `metaopt --help` does not wait for Numba.
    from metaopt.checking.check import check, role_of

    check(**arguments)
    print(f"{arguments['part']} passes as {role_of(resolve(arguments['part']))}")
