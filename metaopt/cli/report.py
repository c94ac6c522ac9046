"""`metaopt report`."""

from collections.abc import Sequence
from pathlib import Path

import metaopt
from metaopt.cli import options
from metaopt.files.folders import REPORT_FILE

SUMMARY = "merge stored results and write their report, without running anything"


def run(words: Sequence[str]) -> None:
    parser = options.command_parser("report", SUMMARY)
    parser.add_argument(
        "results", nargs="+", metavar="RESULTS", help="a folder written by compare, or a runs.csv"
    )
    options.add_out(parser)
    arguments = parser.read(words)
    print(metaopt.summary(metaopt.report(**arguments)))
    print(f"\nThe report is {Path(arguments['out']) / REPORT_FILE}")
