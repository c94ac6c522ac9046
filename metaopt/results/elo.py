"""Elo ratings from duels on the same problem and seed."""

import math

import numpy as np
from scipy.special import expit

from metaopt.kernels.arrays import Floats
from metaopt.objectives.problem import TARGET_ERROR
from metaopt.results.aligned import AlignedResults
from metaopt.results.intervals import ALPHA, Interval, small_sample_factor, unseen_share
from metaopt.results.runs_csv import Flags

MEAN_RATING = 1_000
_POINTS_PER_LOG_ODDS = 400 / math.log(10)
_RESAMPLES = 1_000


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
    share, own = unseen_share(cases), np.eye(players)
    beats_all = own[:, :, None] - own[:, None, :]  # by player, then as `points`
    points, shifts = duels.sum(axis=0), []
    for sign in (-1, 1):
        extreme = np.where(beats_all, cases * (sign * beats_all > 0), points)
        shifts.append(fit_ratings(points + share * (extreme - points)).diagonal() - ratings)
    return np.array(shifts)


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
    factors = [small_sample_factor(own[None], aligned.sampling) for own in duels.mean(axis=2).T]
    down, up = np.hypot(shifts * factors, _unseen_shifts(duels, ratings))
    return Interval(ratings, ratings - down, ratings + up)
