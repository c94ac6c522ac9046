"""The half that evolves: elitism, tournaments, and which operator fills which slot."""

import itertools
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from metaopt.agents.erl import operators
from metaopt.agents.erl.networks import Lineup
from metaopt.agents.erl.operators import Individual
from metaopt.agents.erl.settings import ERLSettings
from metaopt.agents.networks.layers import SINGLES
from metaopt.kernels.arrays import Floats

_FATES = ("elite", "selected", "discarded")
_MEMBERS_PER_ELITE, _TOURNAMENT = 5, 3
_MUTATION_PROBABILITY, _ROW_MUTATION_GATE, _MAGNITUDE_DEVIATION = 0.9, 0.75, 0.02


class Selection(NamedTuple):
    """Slots, in the order of `_FATES`. An elite may be a winner too."""

    elites: list[int]  # the fittest first
    winners: list[int]
    discarded: list[int]


class Birth(NamedTuple):
    """One use of an operator. A mutation has one parent."""

    parents: tuple[Individual, ...]
    children: tuple[Individual, ...]


def _padded(slots: list[int], rng: np.random.Generator) -> list[int]:
    """Of even length."""
    return [*slots, int(rng.choice(slots))] if len(slots) % 2 else slots


def _elites(members: int) -> int:
    return max(1, members // _MEMBERS_PER_ELITE)


def select(fitness: Floats, rng: np.random.Generator) -> Selection:
    count, ranked = len(fitness), np.argsort(-fitness, kind="stable")
    elites = ranked[: _elites(count)].tolist()
    places = rng.integers(count, size=(count - len(elites), _TOURNAMENT)).min(axis=1)
    winners = _padded(list(dict.fromkeys(ranked[places].tolist())), rng)
    discarded = [slot for slot in rng.permutation(count).tolist() if slot not in elites + winners]
    return Selection(elites, winners, discarded)


class Population:
    def __init__(self, lineup: Lineup, columns: int, settings: ERLSettings) -> None:
        self._lineup, self._settings = lineup, settings
        heads = lineup.heads.detach()[: lineup.members].clone()
        self.members = [Individual(head, torch.zeros(0, columns, **SINGLES)) for head in heads]
        self.fitness = np.zeros(len(heads))  # of the slots, before the latest variation
        self.protected = list(range(_elites(len(heads))))  # the slots of the elites' copies
        self.newcomer = -1  # the slot of an RL policy that has not met selection yet
        self.fates = np.zeros(len(_FATES), np.int64)  # of the RL policies that have

    @property
    def heads(self) -> Tensor:
        return torch.stack([each.head for each in self.members])

    def rates(self) -> dict[str, float]:
        """The share of the admitted RL policies that met each fate; empty before the first."""
        total = self.fates.sum()
        return dict(zip(_FATES, self.fates / total, strict=True)) if total else {}

    def admit(self, policy: Individual) -> None:
        """Put the RL policy into the slot of lowest fitness, or the next that is not protected."""
        slot = int(self.fitness.argmin())
        while slot in self.protected:
            slot = (slot + 1) % len(self.members)
        self.members[slot], self.newcomer = policy, slot

    def evolve(self, fitness: Floats, rng: np.random.Generator) -> list[Birth]:
        self.fitness, selection = fitness, select(fitness, rng)
        if self.newcomer >= 0:
            self.fates[[self.newcomer in slots for slots in selection].index(True)] += 1
            self.newcomer = -1
        elites, winners, discarded = selection
        parents = [*self.members]
        spare = discarded + [slot for slot in dict.fromkeys(winners) if slot not in elites]
        self.protected, free = spare[: len(elites)], discarded[len(elites) :]
        for elite, slot in zip(elites, self.protected, strict=True):
            self.members[slot] = parents[elite]
        cross = self._cross if self._settings.crossover == "rows" else self._distil
        births = cross(parents, selection, free, rng) if free else []
        for slot, parent in enumerate(self.members):
            if slot not in self.protected and (child := self._mutant(parent, rng)):
                self.members[slot] = child
                births.append(Birth((parent,), (child,)))
        return births

    def state_dict(self) -> dict[str, Any]:
        return {
            "members": [list(each) for each in self.members],
            "fitness": self.fitness.tolist(),
            "protected": self.protected,
            "newcomer": self.newcomer,
            "fates": self.fates.tolist(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        device = self._lineup.heads.device
        self.members = [Individual(head.to(device), states) for head, states in state["members"]]
        self.fitness, self.fates = np.array(state["fitness"]), np.array(state["fates"])
        self.protected, self.newcomer = state["protected"], state["newcomer"]

    def _cross(
        self,
        parents: list[Individual],
        selection: Selection,
        free: list[int],
        rng: np.random.Generator,
    ) -> list[Birth]:
        births, slots = [], _padded(free, rng)
        for first, second in zip(slots[::2], slots[1::2], strict=True):
            pair = parents[rng.choice(selection.elites)], parents[rng.choice(selection.winners)]
            children = operators.cross_rows(*pair, rng)
            self.members[first], self.members[second] = children
            births.append(Birth(pair, children))
        return births

    def _distil(
        self,
        parents: list[Individual],
        selection: Selection,
        free: list[int],
        rng: np.random.Generator,
    ) -> list[Birth]:
        fitness, births = self.fitness, []
        slots = sorted({*selection.elites, *selection.winners}, key=lambda slot: -fitness[slot])
        pairs = list(itertools.combinations(slots, 2)) or [(slots[0], slots[0])]

        def merit(pair: tuple[int, int]) -> float:
            if self._settings.distillation_pairs == "fitness":
                return fitness[pair[0]] + fitness[pair[1]]
            return operators.distance(parents[pair[0]], parents[pair[1]], self._lineup, rng)

        ranked = itertools.cycle(sorted(pairs, key=merit, reverse=True))
        for slot, (stronger, weaker) in zip(free, ranked, strict=False):
            pair = parents[stronger], parents[weaker]
            self.members[slot] = operators.distil(*pair, self._lineup, rng)
            births.append(Birth(pair, (self.members[slot],)))
        return births

    def _mutant(self, parent: Individual, rng: np.random.Generator) -> Individual | None:
        settings = self._settings
        if rng.random() >= _MUTATION_PROBABILITY:
            return None
        if settings.mutation == "proximal":
            magnitude = settings.mutation_magnitude
            if settings.vary_mutation_magnitude:
                magnitude = rng.normal(magnitude, _MAGNITUDE_DEVIATION)
            return operators.mutate_proximally(parent, magnitude, self._lineup, rng)
        if rng.random() >= _ROW_MUTATION_GATE:
            return None
        return operators.mutate_rows(
            parent, settings.mutation_fraction, settings.large_mutation_probability, rng
        )
