"""`metaopt compare`."""

from collections.abc import Sequence
from pathlib import Path

import metaopt
from metaopt.cli.parser import Parser

SUMMARY = "run agents and baselines on the same problems, and write a report"


def run(words: Sequence[str]) -> None:
    parser = Parser("metaopt compare", f"{SUMMARY.capitalize()}.")
    parser.add_argument(
        "methods", nargs="+", metavar="METHOD", help="a name, a training folder or a checkpoint"
    )
    parser.add_argument(
        "--problems", metavar="SET", required=True, help="SUITE[:fLIST][:iLIST][:dLIST] or a file"
    )
    parser.add_number("--budget", "evaluations per run", required=True)
    parser.add_argument("--out", metavar="DIR", required=True, help="a new or empty folder")
    parser.add_number("--runs", "runs per problem [3]")
    parser.add_number("--seed", "the first run's seed [0]")
    parser.add_number("--workers", "threads; results do not depend on it [1]")
    parser.add_argument("--cec-data", metavar="FOLDER", help="official CEC files, for instance 0")
    arguments = parser.read(words)
    results = metaopt.compare(**arguments, progress=True)
    print(f"{'method':30} {'score':>6}")
    for method, score in sorted(results.scores().items(), key=lambda pair: pair[1]):
        print(f"{method:30} {score:6.2f}")
    print(f"The report is {Path(arguments['out']) / 'report.html'}")
