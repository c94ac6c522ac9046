"""`metaopt resume`."""

from collections.abc import Sequence

import metaopt
from metaopt.cli import options
from metaopt.files.folders import REPORT_FILE
from metaopt.files.journal import is_unfinished
from metaopt.inputs.text_files import given_path

SUMMARY = "finish a train, tune, compare or league that was interrupted"


def run(words: Sequence[str]) -> None:
    parser = options.command_parser("resume", SUMMARY)
    parser.add_argument("folder", metavar="DIR", help="the folder that was its --out")
    options.add_workers(parser, "as before")
    options.add_progress(parser)
    arguments = parser.read(words)
    had_work = is_unfinished(given_path("folder", arguments["folder"]))
    folder = metaopt.resume(**arguments)
    if had_work and (report := folder / REPORT_FILE).is_file():
        print(f"{metaopt.summary(folder)}\n\nThe report is {report}")
    else:
        print(f"The run in {folder} {'is finished' if had_work else 'had finished already'}")
