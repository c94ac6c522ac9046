"""Runs a league and writes its folder."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from metaopt.experiments.journal import open_journal
from metaopt.experiments.plan import Plan
from metaopt.experiments.run import run_plan
from metaopt.files.formats import read_json, write_json
from metaopt.files.journal import Journal
from metaopt.inputs.errors import true_or_false
from metaopt.inputs.text_files import PathLike
from metaopt.objectives.parsing import ProblemsLike
from metaopt.results.league import Rating, find_players, rate_players
from metaopt.results.results import Results
from metaopt.solvers.lookup import MethodLike, listed_methods
from metaopt.workers.pool import Workers

KIND, FORMAT = "league file", 1
LEAGUE_FILE = "league.json"
_BEST_SEEN = "Where the optimum is unknown the lower value wins, and values within rounding draw."


def league_notes(folder: Path) -> list[str]:
    with read_json(folder / LEAGUE_FILE, KIND, FORMAT) as stored:
        return stored["notes"]


def _write(ratings: Sequence[Rating], results: Results, folder: Path) -> None:
    entries = [  # JSON has no infinity, which one run's interval is
        {key: None if value in (-math.inf, math.inf) else value for key, value in asdict(r).items()}
        for r in ratings
    ]
    notes = [_BEST_SEEN] * bool(results.best_seen.any()) + [*results.notes]
    document = {"ratings": entries, "notes": notes, "job": results.jobs[0]}
    write_json(folder / LEAGUE_FILE, KIND, FORMAT, document)
    from metaopt.reports.figures import write_league_figures  # matplotlib is slow to import

    write_league_figures(ratings, folder)


def league(
    methods: Sequence[MethodLike],
    problems: ProblemsLike,
    budget: int,
    *,
    runs: int = 3,
    seed: int = 0,
    workers: int | None = None,
    ray: str | None = None,
    out: PathLike | Journal | None = None,
    cec_data: PathLike | None = None,
    progress: bool = True,
) -> list[Rating]:
    """Elo ratings, best first, from duels between every two players on every problem and seed.

    A training folder enters all its periodic checkpoints. With `out`, a new or empty folder, the
    runs, league.json and the plots are written there.
    """
    pool, progress = Workers(workers, ray), true_or_false("progress", progress)
    players, trainings = find_players(methods := listed_methods(methods))
    plan = Plan(methods, problems, budget, runs, seed, cec_data, players=players)
    with open_journal(out, "league", plan, pool) as journal:
        results = run_plan(plan, pool, journal, progress)
        if journal:
            results.save(journal.folder)
        ratings = rate_players(results, trainings)
        if journal:
            _write(ratings, results, journal.folder)
    return ratings
