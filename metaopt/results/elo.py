"""Elo ratings from duels on the same problem and seed, and league.json, which holds them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from scipy.special import expit

from metaopt.files.formats import read_json, write_json
from metaopt.kernels.arrays import Flags, Floats
from metaopt.objectives.problem import TARGET_ERROR
from metaopt.results.aligned import AlignedResults
from metaopt.results.intervals import ALPHA, Interval, small_sample_factor, unseen_share
from metaopt.results.results import Results
from metaopt.solvers.method import About

FORMAT, LEAGUE_FILE = 1, "league.json"
MEAN_RATING = 1_000
_POINTS_PER_LOG_ODDS = 400 / math.log(10)
_RESAMPLES = 1_000
_KIND = "league file"
_BEST_SEEN = "Where the optimum is unknown the lower value wins, and values within rounding draw."


@dataclass(frozen=True)
class Rating:
    """An Elo rating within [low, high] at 95%. Checkpoints have steps and seconds of training."""

    method: str
    rating: float
    low: float
    high: float
    training: str = ""
    steps: int | None = None
    seconds: float | None = None


def rate_players(results: Results, trainings: Mapping[str, str]) -> list[Rating]:
    """Best first. `trainings` names the training of each player that is one of its checkpoints."""
    # Each checkpoint plays for itself, whatever recipe it shares with another.
    aligned = AlignedResults.of(replace(results, about={name: About() for name in results.methods}))
    figures, ratings = np.transpose(rate(aligned)).tolist(), []
    for name, (rating, low, high) in zip(aligned.groups, figures, strict=True):
        age = {key: results.about[name].training.get(key) for key in ("steps", "seconds")}
        ratings.append(Rating(name, rating, low, high, trainings.get(name, ""), **age))
    return sorted(ratings, key=lambda each: -each.rating)


def rate(aligned: AlignedResults) -> Interval:
    """Each method's rating, with a 95% interval from a stratified bootstrap of the cases."""
    spans = np.stack([aligned.run_spans(name)[0] for name in aligned.groups], axis=1)
    spent = np.column_stack([aligned.column(name, "evaluations")[0] for name in aligned.groups])
    duels = duel_points(spans, spent, ~aligned.best_seen[:, None])
    points = aligned.sampling.totals(duels)
    ratings = fit_ratings(points.sum(axis=0))
    if len(points) == 1:
        return Interval(ratings, ratings - np.inf, ratings + np.inf)
    weights = aligned.sampling.draw(np.random.default_rng(0), _RESAMPLES)
    resampled = fit_ratings(np.tensordot(weights, points, axes=1))
    shifts = np.quantile(resampled - ratings, [ALPHA / 2, 1 - ALPHA / 2], axis=0)
    factors = [small_sample_factor(row[None], aligned.sampling) for row in duels.mean(axis=2).T]
    down, up = np.hypot(shifts * factors, _unseen_shifts(duels, ratings))
    return Interval(ratings, ratings - down, ratings + up)


def duel_points(spans: Floats, evaluations: Floats, are_errors: Flags) -> Floats:
    """`[case, i, j]` is player i's points against j, from arrays by case and player.

    The lower figure wins, and two within rounding draw. If both errors reach the target the faster
    wins, and otherwise errors within 1e-8 draw: those two have found the same local optimum.
    """
    low, high = np.moveaxis(spans, -1, 0)
    solved = are_errors & (spans.mean(axis=-1) <= TARGET_ERROR * (1 + 1e-12))
    margin = TARGET_ERROR * (are_errors & ~solved)
    wins = (high + margin)[:, :, None] < low[:, None, :]
    is_faster = evaluations[:, :, None] < evaluations[:, None, :]
    wins = np.where(solved[:, :, None] & solved[:, None, :], is_faster, wins)
    return 0.5 + 0.5 * wins - 0.5 * wins.swapaxes(1, 2)


def fit_ratings(points: Floats) -> Floats:
    """The ratings that a further round of the same games would not move, for `points[..., i, j]`.

    Elo's update K(S − E) is zero there, so they depend on neither K nor the order of games. Each
    pair gets one extra draw, which keeps an unbeaten player's rating finite.
    """
    players = points.shape[-1]
    points = points + 0.5
    games, strengths = points + points.swapaxes(-1, -2), np.zeros(points.shape[:-1])
    for _ in range(100):  # Newton's method; the matrix of ones holds the mean at zero
        expected = expit(strengths[..., :, None] - strengths[..., None, :])
        weights = games * expected * (1 - expected)
        curvature = np.eye(players) * weights.sum(axis=-1, keepdims=True) - weights + 1
        surplus = (points - games * expected).sum(axis=-1, keepdims=True)
        step = np.linalg.solve(curvature, surplus)[..., 0]
        strengths += step.clip(-1, 1)
        if np.abs(step).max() < 1e-9:
            break
    return MEAN_RATING + _POINTS_PER_LOG_ODDS * (strengths - strengths.mean(-1, keepdims=True))


def _unseen_shifts(duels: Floats, ratings: Floats) -> Floats:
    """How far each rating would fall and rise, were a share of the cases all lost or all won.

    The bootstrap knows only the cases that it was given, so it would be certain of a player who
    won three out of three.
    """
    cases, players = duels.shape[:2]
    share, alone = unseen_share(cases), np.eye(players)
    beats_all = alone[:, :, None] - alone[:, None, :]  # by player, then as `points`
    points, shifts = duels.sum(axis=0), []
    for sign in (-1, 1):
        extreme = np.where(beats_all, cases * (sign * beats_all > 0), points)
        shifts.append(fit_ratings(points + share * (extreme - points)).diagonal() - ratings)
    return np.array(shifts)


def write_league(ratings: Sequence[Rating], results: Results, folder: Path) -> None:
    entries = [  # JSON has no infinity, which one run's interval is
        {key: None if value in (-math.inf, math.inf) else value for key, value in asdict(r).items()}
        for r in ratings
    ]
    notes = [_BEST_SEEN] * bool(results.best_seen.any()) + [*results.notes]
    document = {"ratings": entries, "notes": notes, "job": results.jobs[0]}
    write_json(folder / LEAGUE_FILE, _KIND, FORMAT, document)


def league_notes(folder: Path) -> list[str]:
    with read_json(folder / LEAGUE_FILE, _KIND, FORMAT) as stored:
        return stored["notes"]
