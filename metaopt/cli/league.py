"""`metaopt league`."""

from collections.abc import Sequence

import metaopt
from metaopt.cli.compare import line_up_parser
from metaopt.inputs.text_files import given_path

SUMMARY = "give checkpoints and baselines Elo ratings from duels on the same problems"


def run(words: Sequence[str]) -> None:
    arguments = line_up_parser("league", SUMMARY).read(words)
    # Imported here, so that `metaopt --help` does not wait for Numba.
    from metaopt.reports.table_formats import as_text
    from metaopt.reports.tables import rating_table
    from metaopt.results.elo import league_notes

    print(as_text(rating_table(metaopt.league(**arguments))))
    for note in league_notes(given_path("out", arguments["out"])):
        print(f"\nNote: {note}")
    print(f"\nThe ratings and their plots are in {arguments['out']}")
