"""`metaopt compare-operators`."""

from collections.abc import Sequence

import metaopt
from metaopt.cli import options

SUMMARY = "try each crossover and mutation on the population of an erl-re2 training"


def run(words: Sequence[str]) -> None:
    parser = options.command_parser("compare-operators", SUMMARY)
    parser.add_argument("path", metavar="PATH", help="a training folder or a checkpoint file")
    options.add_out(parser)
    parser.add_number("--episodes", "of each parent and child [10]")
    parser.add_number("--seed", "of the episodes and the operators [0]")
    options.add_progress(parser)
    folder = metaopt.compare_operators(**parser.read(words))
    print(f"The returns and the visited states are in {folder}")
