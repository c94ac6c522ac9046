"""`metaopt compare`."""

from collections.abc import Sequence
from pathlib import Path

import metaopt
from metaopt.cli import options
from metaopt.cli.parser import Parser
from metaopt.files.folders import REPORT_FILE

SUMMARY = "run agents and baselines on the same problems, and write a report"


def line_up_parser(command: str, summary: str) -> Parser:
    """The arguments that `compare` and `league` share."""
    parser = options.command_parser(command, summary)
    parser.add_argument(
        "methods",
        nargs="+",
        metavar="METHOD",
        help="a name, a training folder, a checkpoint or module:attribute",
    )
    parser.add_argument(
        "--problems",
        metavar="SET",
        required=True,
        help="SUITE[:fLIST][:iLIST][:dLIST], a TOML file or module:attribute; join with ' + '",
    )
    parser.add_number("--budget", "evaluations per run", required=True)
    options.add_out(parser)
    parser.add_number("--runs", "runs per problem [3]")
    parser.add_number("--seed", "the first run's seed [0]")
    options.add_workers(parser)
    parser.add_argument("--cec-data", metavar="FOLDER", help="official CEC files, for instance 0")
    options.add_progress(parser)
    return parser


def run(words: Sequence[str]) -> None:
    parser = line_up_parser("compare", SUMMARY)
    parser.add_argument(
        "--no-controls",
        dest="controls",
        action="store_false",
        help="leave out each agent's random actions, constant actions and blind schedule",
    )
    arguments = parser.read(words)
    print(metaopt.summary(metaopt.compare(**arguments)))
    print(f"\nThe report is {Path(arguments['out']) / REPORT_FILE}")
