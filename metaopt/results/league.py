"""A league's players and their ratings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from metaopt.inputs.errors import InputError
from metaopt.inputs.text_files import given_path
from metaopt.results.aligned import AlignedResults
from metaopt.results.elo import rate
from metaopt.results.results import Results
from metaopt.solvers.lookup import (
    TRAINED,
    MethodLike,
    find_method,
    find_methods,
    method_kind,
)
from metaopt.solvers.method import About, Method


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


def find_players(methods: Sequence[MethodLike]) -> tuple[list[Method], dict[str, str]]:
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


def rate_players(results: Results, trainings: Mapping[str, str]) -> list[Rating]:
    """Best first. `trainings` names the training of each player that is one of its checkpoints."""
    # Each checkpoint plays for itself, whatever recipe it shares with another.
    aligned = AlignedResults.of(replace(results, about={name: About() for name in results.methods}))
    figures, ratings = np.transpose(rate(aligned)).tolist(), []
    for name, (rating, low, high) in zip(aligned.groups, figures, strict=True):
        age = {key: results.about[name].training.get(key) for key in ("steps", "seconds")}
        ratings.append(Rating(name, rating, low, high, trainings.get(name, ""), **age))
    return sorted(ratings, key=lambda each: -each.rating)
