"""The half that evolves: selection, crossover and mutation of the heads.

Each operator returns new heads, and leaves the parents as they are.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from metaopt.agents.erl import ERLSettings
from metaopt.agents.erl.networks import ERLActor, act, is_towards_open_end
from metaopt.agents.networks.actions import KNEE, ActionLayout
from metaopt.agents.networks.layers import SINGLES
from metaopt.kernels.arrays import Floats

STATES_KEPT = 8_000  # by each individual
_SMALL_NOISE, _LARGE_NOISE, _LARGEST_WEIGHT = 0.1, 10.0, 1e6
_STATES_SAMPLED, _LEAST_SENSITIVITY, _STATES_FOR_DISTANCE = 256, 0.01, 1_000
_EPOCHS, _BATCH, _LEARNING_RATE = 12, 128, 1e-4  # of distillation

_FATES = ("elite", "selected", "discarded")
_MEMBERS_PER_ELITE, _TOURNAMENT = 5, 3
_MUTATION_PROBABILITY, _ROW_MUTATION_GATE, _MAGNITUDE_DEVIATION = 0.9, 0.75, 0.02

_COLUMNS = (
    "cros_parent1_fit", "cros_parent2_fit", "cros_child_fit", "cros_child1_fit", "cros_child2_fit",
    "mut_parent_fit", "mut_child_fit",
)  # fmt: skip


class Individual(NamedTuple):
    head: Tensor
    states: Tensor  # the latest that it or its ancestors visited, unfiltered and on the CPU

    def having_seen(self, states: Tensor) -> "Individual":
        kept = torch.cat([self.states, states[-STATES_KEPT:]])[-STATES_KEPT:]
        return self._replace(states=kept)


class Selection(NamedTuple):
    """Slots, in the order of `_FATES`. An elite may be a winner too."""

    elites: list[int]  # the fittest first
    winners: list[int]
    discarded: list[int]


class Variation(NamedTuple):
    """One use of an operator. A mutation has one parent."""

    parents: tuple[Individual, ...]
    children: tuple[Individual, ...]


class HeadPopulation:
    """Elitism, tournaments, and which operator fills which slot."""

    def __init__(self, actor: ERLActor, columns: int, settings: ERLSettings) -> None:
        self._actor, self._settings = actor, settings
        heads = actor.heads.detach()[: actor.members].clone()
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

    def evolve(self, fitness: Floats, rng: np.random.Generator) -> list[Variation]:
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
        variations = cross(parents, selection, free, rng) if free else []
        for slot, parent in enumerate(self.members):
            if slot not in self.protected and (child := self._mutant(parent, rng)):
                self.members[slot] = child
                variations.append(Variation((parent,), (child,)))
        return variations

    def state_dict(self) -> dict[str, Any]:
        return {
            "members": [list(each) for each in self.members],
            "fitness": self.fitness.tolist(),
            "protected": self.protected,
            "newcomer": self.newcomer,
            "fates": self.fates.tolist(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        device = self._actor.heads.device
        self.members = [Individual(head.to(device), states) for head, states in state["members"]]
        self.fitness, self.fates = np.array(state["fitness"]), np.array(state["fates"])
        self.protected, self.newcomer = state["protected"], state["newcomer"]

    def _cross(
        self,
        parents: list[Individual],
        selection: Selection,
        free: list[int],
        rng: np.random.Generator,
    ) -> list[Variation]:
        variations, slots = [], _padded(free, rng)
        for first, second in zip(slots[::2], slots[1::2], strict=True):
            pair = parents[rng.choice(selection.elites)], parents[rng.choice(selection.winners)]
            children = cross_rows(*pair, rng)
            self.members[first], self.members[second] = children
            variations.append(Variation(pair, children))
        return variations

    def _distil(
        self,
        parents: list[Individual],
        selection: Selection,
        free: list[int],
        rng: np.random.Generator,
    ) -> list[Variation]:
        fitness, variations = self.fitness, []
        slots = sorted({*selection.elites, *selection.winners}, key=lambda slot: -fitness[slot])
        pairs = list(itertools.combinations(slots, 2)) or [(slots[0], slots[0])]

        def merit(pair: tuple[int, int]) -> float:
            if self._settings.distillation_pairs == "fitness":
                return fitness[pair[0]] + fitness[pair[1]]
            return distance(parents[pair[0]], parents[pair[1]], self._actor, rng)

        ranked = itertools.cycle(sorted(pairs, key=merit, reverse=True))
        for slot, (stronger, weaker) in zip(free, ranked, strict=False):
            pair = parents[stronger], parents[weaker]
            self.members[slot] = distil(*pair, self._actor, rng)
            variations.append(Variation(pair, (self.members[slot],)))
        return variations

    def _mutant(self, parent: Individual, rng: np.random.Generator) -> Individual | None:
        settings = self._settings
        if rng.random() >= _MUTATION_PROBABILITY:
            return None
        if settings.mutation == "proximal":
            magnitude = settings.mutation_magnitude
            if settings.vary_mutation_magnitude:
                magnitude = rng.normal(magnitude, _MAGNITUDE_DEVIATION)
            return mutate_proximally(parent, magnitude, self._actor, rng)
        if rng.random() >= _ROW_MUTATION_GATE:
            return None
        return mutate_rows(
            parent, settings.mutation_fraction, settings.large_mutation_probability, rng
        )


def select(fitness: Floats, rng: np.random.Generator) -> Selection:
    count, ranked = len(fitness), np.argsort(-fitness, kind="stable")
    elites = ranked[: _elites(count)].tolist()
    places = rng.integers(count, size=(count - len(elites), _TOURNAMENT)).min(axis=1)
    winners = _padded(list(dict.fromkeys(ranked[places].tolist())), rng)
    discarded = [slot for slot in rng.permutation(count).tolist() if slot not in elites + winners]
    return Selection(elites, winners, discarded)


def cross_rows(
    first: Individual, second: Individual, rng: np.random.Generator
) -> tuple[Individual, Individual]:
    """Behaviour-level crossover: some actions' rows, bias included, go from one to the other."""
    heads, actions = torch.stack([first.head, second.head]), len(first.head)
    for _ in range(rng.integers(2 * actions)):
        receiver, action = rng.integers(2), rng.integers(actions)
        heads[receiver, action] = heads[1 - receiver, action]
    return first._replace(head=heads[0]), second._replace(head=heads[1])


def mutate_rows(
    parent: Individual, fraction: float, large_probability: float, rng: np.random.Generator
) -> Individual:
    """Behaviour-level mutation: each action's row on its own. Biases stay."""
    head = parent.head.cpu().numpy().copy()
    for row in head:
        mutate_row(row[:-1], fraction, large_probability, rng)
    return parent._replace(head=parent.head.new_tensor(head))


def mutate_row(
    weights: np.ndarray, fraction: float, large_probability: float, rng: np.random.Generator
) -> None:
    """Change ⌊fraction · size⌋ of one action's weights in place, all in the same way."""
    count = int(round(fraction * len(weights), 6))  # 0.29 · 100 falls just short of 29
    chosen = rng.choice(len(weights), count, replace=False)
    mode, noise = rng.random(), rng.standard_normal(count)
    if large_probability <= mode < 2 * large_probability:
        changed = noise
    else:
        strength = _LARGE_NOISE if mode < large_probability else _SMALL_NOISE
        changed = weights[chosen] + strength * np.abs(weights[chosen]) * noise
    weights[chosen] = changed.clip(-_LARGEST_WEIGHT, _LARGEST_WEIGHT)


@torch.no_grad()
def mutate_proximally(
    parent: Individual, magnitude: float, actor: ERLActor, rng: np.random.Generator
) -> Individual:
    """PDERL's (arXiv:1906.09807): less noise on the weights that move the actions more."""
    head = parent.head.clone()
    features = actor.encoder(actor.read(_sample(parent.states, rng)))
    noise = head.new_tensor(magnitude * rng.standard_normal(head[:, :-1].shape))
    head[:, :-1] += noise / sensitivity(parent.head, features, actor.layout)
    return parent._replace(head=head)


@torch.no_grad()
def sensitivity(head: Tensor, features: Tensor, layout: ActionLayout | None = None) -> Tensor:
    """√Σ_actions (∂Σ_states a/∂w)², for each weight. Only its own row's action depends on it."""
    actions = act(head, features, layout)
    inner = 1 - actions**2
    if layout is not None:
        open_slopes = (1 - actions.abs() / KNEE).exp().clamp(max=1)
        inner = torch.where(is_towards_open_end(actions, layout), open_slopes, inner)
    slopes = (inner.T @ features).abs()
    return torch.where(slopes == 0, 1.0, slopes.clamp(min=_LEAST_SENSITIVITY))


def distil(
    stronger: Individual, weaker: Individual, actor: ERLActor, rng: np.random.Generator
) -> Individual:
    """PDERL's crossover: from the weaker parent on, imitate whichever Q₁ prefers in each state."""
    assert actor.critic is not None
    states = torch.cat([each.states[-STATES_KEPT // 2 :] for each in (stronger, weaker)])
    states = states[rng.permutation(len(states))]
    with torch.no_grad():
        seen = actor.read(states)
        features = actor.encoder(seen)
        actions = [act(each.head, features, actor.layout) for each in (stronger, weaker)]
        values = [actor.critic(seen, each, first=True)[0] for each in actions]
        wanted = torch.where((values[0] > values[1])[:, None], *actions)
    head = weaker.head.clone().requires_grad_()
    optimizer = torch.optim.Adam([head], _LEARNING_RATE, fused=True)
    size = min(_BATCH, len(states))
    for _ in range(_EPOCHS):
        order = rng.permutation(len(states))[: len(states) // size * size]
        for rows in order.reshape(-1, size):
            imitated = act(head, features[rows], actor.layout)
            optimizer.zero_grad()
            ((imitated - wanted[rows]).square().sum() + imitated.square().mean()).backward()
            optimizer.step()
    return Individual(head.detach(), states)


@torch.no_grad()
def distance(
    first: Individual, second: Individual, actor: ERLActor, rng: np.random.Generator
) -> float:
    """The squared disagreement of their actions: its mean on each one's recent states, summed."""
    total = 0.0
    for each in (first, second):
        states = actor.read(_sample(each.states[-_STATES_FOR_DISTANCE:], rng))
        features = actor.encoder(states)
        gaps = act(first.head, features, actor.layout) - act(second.head, features, actor.layout)
        total += gaps.square().sum(dim=1).mean().item()
    return total


def operator_statistics(
    variations: Sequence[Variation], mean_return: Callable[[Tensor], float]
) -> dict[str, float]:
    """How one generation's children do against their parents, under the authors' column names.

    These are mean returns, or NaN where there was no variation of the kind.
    """
    found: dict[str, list[float]] = {column: [] for column in _COLUMNS}
    for variation in variations:
        parents, children = ([mean_return(each.head) for each in side] for side in variation)
        if len(parents) == 1:
            returns = {"mut_parent_fit": parents[0], "mut_child_fit": children[0]}
        else:
            returns = {"cros_parent1_fit": parents[0], "cros_parent2_fit": parents[1]}
            returns["cros_child_fit"] = float(np.mean(children))
            if len(children) == 2:
                returns |= {"cros_child1_fit": children[0], "cros_child2_fit": children[1]}
        for column, value in returns.items():
            found[column].append(value)
    return {column: float(np.mean(each)) if each else math.nan for column, each in found.items()}


def _sample(states: Tensor, rng: np.random.Generator) -> Tensor:
    return states[rng.choice(len(states), min(len(states), _STATES_SAMPLED), replace=False)]


def _padded(slots: list[int], rng: np.random.Generator) -> list[int]:
    """Of even length."""
    return [*slots, int(rng.choice(slots))] if len(slots) % 2 else slots


def _elites(members: int) -> int:
    return max(1, members // _MEMBERS_PER_ELITE)
