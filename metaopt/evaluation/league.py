"""A league's players and their ratings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from metaopt.errors import InputError
from metaopt.evaluation.elo import rate
from metaopt.evaluation.study import Study
from metaopt.reading import given_path
from metaopt.solvers.lookup import (
    MethodLike,
    find_method,
    find_methods,
    listed_methods,
    method_kind,
)
from metaopt.solvers.method import Method
from metaopt.solvers.steered import Steered
from metaopt.storage.results import About, Results
from metaopt.storage.search_file import TRAINED


@dataclass(frozen=True)
class Player:
    method: Method
    training: str = ""  # the name of the folder that it is one checkpoint of

    @property
    def about(self) -> About:
        return self.method.about if isinstance(self.method, Steered) else About()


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


def _players_of(given: Any, method: Method) -> list[Player]:
    if method_kind(given) != TRAINED:
        return [Player(method)]
    from metaopt.storage.checkpoint import periodic_checkpoints  # torch takes seconds to import

    return [
        Player(find_method(path, f"{method.name}@{path.stem.removeprefix('step-')}"), method.name)
        for path in periodic_checkpoints(given_path("method", given))
    ] or [Player(method)]


def find_players(line_up: Sequence[MethodLike]) -> list[Player]:
    """A training folder enters the checkpoint of each validation, as `folder@steps`."""
    methods = find_methods(listed := listed_methods(line_up))
    players = [each for pair in zip(listed, methods, strict=True) for each in _players_of(*pair)]
    find_methods([player.method for player in players])  # refuses a name that occurs twice
    if len(players) < 2:
        raise InputError("a league needs at least two players")
    return players


def rate_players(players: Sequence[Player], results: Results) -> list[Rating]:
    """Best first."""
    # Each checkpoint plays for itself, whatever recipe it shares with another.
    study = Study.of(replace(results, about={name: About() for name in results.methods}))
    ratings = []
    for player, *figures in zip(players, *(each.tolist() for each in rate(study)), strict=True):
        age = {key: player.about.training.get(key) for key in ("steps", "seconds")}
        rating, low, high = figures
        ratings.append(Rating(player.method.name, rating, low, high, player.training, **age))
    return sorted(ratings, key=lambda each: -each.rating)
