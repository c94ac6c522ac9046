"""Who replaces whom, and with which values (Jaderberg et al., arXiv:1711.09846).

This knows members only by their fitness, which is higher for the better.
"""

import contextlib
import copy
import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from metaopt.inputs.errors import InputError
from metaopt.training.tuning import TuningSettings
from metaopt.training.tuning.pb2 import MOST_GAINS, Bandit
from metaopt.training.tuning.space import SearchSpace, Values

_TRIES = 20  # at values that are possible together


@dataclass
class PopulationMember:
    schedule: list[dict[str, Any]]  # its values and its ancestors', each from some `steps` on
    steps: int = 0
    fitness: float = math.nan
    replaced_in: int = 0  # the round

    @property
    def values(self) -> Values:
        return self.schedule[-1]["values"]


@dataclass
class AgentPopulation:
    strategy: str
    settings: TuningSettings
    space: SearchSpace
    members: list[PopulationMember] = field(default_factory=list)
    lineage: list[dict[str, Any]] = field(default_factory=list)  # every replacement and failure
    gains: list[tuple[int, list[float]]] = field(default_factory=list)  # members and `Bandit` rows

    def start(self, rng: np.random.Generator) -> None:
        self.members = [
            PopulationMember([{"steps": 0, "values": self._drawn(rng)}])
            for _ in range(self.settings.members)
        ]

    def report(self, number: int, steps: int, fitness: float) -> None:
        member = self.members[number]
        if steps > member.steps and math.isfinite(member.fitness):
            self._note_gain(number, steps, (fitness - member.fitness) / (steps - member.steps))
        member.steps, member.fitness = steps, fitness

    def ranking(self, failures: Mapping[int, str]) -> list[int]:
        """The members that have not failed, fittest first."""
        healthy = [k for k in range(len(self.members)) if k not in failures]
        return sorted(healthy, key=lambda k: -self.members[k].fitness)

    def review(
        self,
        round_number: int,
        failures: Mapping[int, str],
        rng: np.random.Generator,
        is_last: bool = False,
    ) -> dict[int, int]:
        """Replace the failed and the least fit. Returns the donor of each that has one.

        Without a donor, a failed member goes on from its last state, with newly drawn values.
        """
        for number in failures if self.gains else ():  # so that PB2 avoids what failed
            if math.isfinite(self.members[number].fitness):
                steps = max(member.steps for member in self.members)
                self._note_gain(number, steps, min(row[-1] for _, row in self.gains))
        top, bottom = ([], []) if is_last else self._extremes(round_number, failures)
        bandit = functools.cache(lambda: Bandit([row for _, row in self.gains]))
        donors = {}
        for number in sorted([*failures, *bottom]):
            event: dict[str, Any] = {
                "round": round_number, "member": number, "failure": failures.get(number),
                "before": self._describe(number), "donor": None, "values": None,
            }  # fmt: skip
            self.lineage.append(event)
            if is_last:
                continue
            if top:
                donors[number] = donor = top[rng.integers(len(top))]
                event["donor"] = {"member": donor} | self._describe(donor)
                self.members[number] = copy.deepcopy(self.members[donor])
            member = self.members[number]
            values = self._explored(donor, bandit, rng) if top else self._drawn(rng)
            member.schedule.append({"steps": member.steps, "values": values})
            member.replaced_in, event["values"] = round_number, values
        return donors

    def _extremes(
        self, round_number: int, failures: Mapping[int, str]
    ) -> tuple[list[int], list[int]]:
        """The members to copy, and the healthy ones to replace."""
        if self.strategy == "random":
            return [], []
        settings, ranking = self.settings, self.ranking(failures)
        share = round(settings.quantile * len(ranking), 9)  # 0.1 × 30 is just above 3
        count = min(math.ceil(share), len(ranking) // 2)
        worst = ranking[len(ranking) - (int(share) if settings.fitness == "duels" else count) :]
        ready = [
            number
            for number in worst
            if self.members[number].steps >= settings.burn_in
            and round_number - self.members[number].replaced_in >= settings.cooldown
        ]
        return ranking[: max(count, 1)], ready

    def _explored(
        self, donor: int, bandit: Callable[[], Bandit], rng: np.random.Generator
    ) -> Values:
        space, values = self.space, self.members[donor].values
        own_rows = [row for row, (number, _) in enumerate(self.gains) if number == donor]
        for _ in range(_TRIES if self.strategy == "pbt" or own_rows else 0):
            with contextlib.suppress(InputError):
                if self.strategy == "pb2":
                    return space.settle(space.from_unit(bandit().choose(own_rows[-1], rng)))
                return space.settle(space.perturb(values, self.settings.resample_probability, rng))
        return dict(values)

    def _drawn(self, rng: np.random.Generator) -> Values:
        for _ in range(_TRIES):
            with contextlib.suppress(InputError):
                return self.space.settle(self.space.draw(rng))
        return self.space.settle(self.space.draw(rng))

    def _note_gain(self, number: int, steps: int, gain: float) -> None:
        member = self.members[number]
        row = [steps, member.fitness, *self.space.to_unit(member.values), gain]
        self.gains = [*self.gains, (number, row)][-MOST_GAINS:]

    def _describe(self, number: int) -> dict[str, Any]:
        member = self.members[number]
        fitness = member.fitness if math.isfinite(member.fitness) else None  # JSON has no NaN
        return {"steps": member.steps, "fitness": fitness, "values": member.values}
