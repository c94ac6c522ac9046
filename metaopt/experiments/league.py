"""`league`: a comparison in which a training's checkpoints play too, and which ends in ratings."""

from collections.abc import Sequence
from typing import Any

from metaopt.experiments.journal import open_journal
from metaopt.experiments.plan import Plan
from metaopt.experiments.run import run_plan
from metaopt.files.journal import Journal
from metaopt.inputs.errors import InputError, true_or_false
from metaopt.inputs.text_files import PathLike, given_path
from metaopt.objectives.parsing import ProblemsLike
from metaopt.results.elo import Rating, rate_players, write_league
from metaopt.solvers.lookup import (
    TRAINED,
    MethodLike,
    find_method,
    find_methods,
    listed_methods,
    method_kind,
)
from metaopt.solvers.method import Method
from metaopt.workers.pool import Workers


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
    processes, progress = Workers(workers, ray), true_or_false("progress", progress)
    players, trainings = _find_players(methods := listed_methods(methods))
    plan = Plan(methods, problems, budget, runs, seed, cec_data, players=players, out=out)
    with open_journal(out, "league", plan, processes) as journal:
        results = run_plan(plan, processes, journal, progress)
        if journal:
            results.save(journal.folder)
        ratings = rate_players(results, trainings)
        if journal:
            from metaopt.reports.figures import write_league_figures  # matplotlib is slow to import

            write_league(ratings, results, journal.folder)
            write_league_figures(ratings, journal.folder)
    return ratings


def _find_players(methods: Sequence[MethodLike]) -> tuple[list[Method], dict[str, str]]:
    """The players, and the training of each that is one of its checkpoints.

    A training folder enters the checkpoint of each validation, as `folder@steps`.
    """
    players, trainings = list[Method](), dict[str, str]()
    for given, method in zip(methods, find_methods(methods), strict=True):
        checkpoints = _checkpoints(given, method.name) if method_kind(given) == TRAINED else []
        players += checkpoints or [method]
        trainings |= {each.name: method.name for each in checkpoints}
    if len(players) < 2:
        raise InputError("a league needs at least two players")
    return players, trainings


def _checkpoints(folder: Any, name: str) -> list[Method]:
    from metaopt.agents.checkpoint import periodic_checkpoints  # torch takes seconds to import

    paths = periodic_checkpoints(given_path("method", folder))
    return [find_method(path, f"{name}@{path.stem.removeprefix('step-')}") for path in paths]
