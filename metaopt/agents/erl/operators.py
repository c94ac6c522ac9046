"""Crossover and mutation. Each returns new heads, and leaves the parents as they are."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from metaopt.agents.erl.networks import Lineup, act, is_towards_open_end
from metaopt.agents.networks.actions import KNEE, ActionLayout

STATES_KEPT = 8_000  # by each individual
_SMALL_NOISE, _LARGE_NOISE, _LARGEST_WEIGHT = 0.1, 10.0, 1e6
_STATES_SAMPLED, _LEAST_SENSITIVITY, _STATES_FOR_DISTANCE = 256, 0.01, 1_000
_EPOCHS, _BATCH, _LEARNING_RATE = 12, 128, 1e-4  # of distillation


class Individual(NamedTuple):
    head: Tensor
    states: Tensor  # the latest that it or its ancestors visited, unfiltered and on the CPU

    def having_seen(self, states: Tensor) -> "Individual":
        kept = torch.cat([self.states, states[-STATES_KEPT:]])[-STATES_KEPT:]
        return self._replace(states=kept)


def cross_rows(
    first: Individual, second: Individual, rng: np.random.Generator
) -> tuple[Individual, Individual]:
    """Behaviour-level crossover: some actions' rows, bias included, go from one to the other."""
    heads, actions = torch.stack([first.head, second.head]), len(first.head)
    for _ in range(rng.integers(2 * actions)):
        receiver, action = rng.integers(2), rng.integers(actions)
        heads[receiver, action] = heads[1 - receiver, action]
    return first._replace(head=heads[0]), second._replace(head=heads[1])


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


def mutate_rows(
    parent: Individual, fraction: float, large_probability: float, rng: np.random.Generator
) -> Individual:
    """Behaviour-level mutation: each action's row on its own. Biases stay."""
    head = parent.head.cpu().numpy().copy()
    for row in head:
        mutate_row(row[:-1], fraction, large_probability, rng)
    return parent._replace(head=parent.head.new_tensor(head))


def _sample(states: Tensor, rng: np.random.Generator) -> Tensor:
    return states[rng.choice(len(states), min(len(states), _STATES_SAMPLED), replace=False)]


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


@torch.no_grad()
def mutate_proximally(
    parent: Individual, magnitude: float, lineup: Lineup, rng: np.random.Generator
) -> Individual:
    """PDERL's (arXiv:1906.09807): less noise on the weights that move the actions more."""
    head = parent.head.clone()
    features = lineup.encoder(lineup.read(_sample(parent.states, rng)))
    noise = head.new_tensor(magnitude * rng.standard_normal(head[:, :-1].shape))
    head[:, :-1] += noise / sensitivity(parent.head, features, lineup.layout)
    return parent._replace(head=head)


@torch.no_grad()
def distance(
    first: Individual, second: Individual, lineup: Lineup, rng: np.random.Generator
) -> float:
    """The squared disagreement of their actions: its mean on each one's recent states, summed."""
    total = 0.0
    for each in (first, second):
        states = lineup.read(_sample(each.states[-_STATES_FOR_DISTANCE:], rng))
        features = lineup.encoder(states)
        gaps = act(first.head, features, lineup.layout) - act(second.head, features, lineup.layout)
        total += gaps.square().sum(dim=1).mean().item()
    return total


def distil(
    stronger: Individual, weaker: Individual, lineup: Lineup, rng: np.random.Generator
) -> Individual:
    """PDERL's crossover: from the weaker parent on, imitate whichever Q₁ prefers in each state."""
    assert lineup.critic is not None
    states = torch.cat([each.states[-STATES_KEPT // 2 :] for each in (stronger, weaker)])
    states = states[rng.permutation(len(states))]
    with torch.no_grad():
        seen = lineup.read(states)
        features = lineup.encoder(seen)
        actions = [act(each.head, features, lineup.layout) for each in (stronger, weaker)]
        values = [lineup.critic(seen, each, first=True)[0] for each in actions]
        wanted = torch.where((values[0] > values[1])[:, None], *actions)
    head = weaker.head.clone().requires_grad_()
    optimizer = torch.optim.Adam([head], _LEARNING_RATE, fused=True)
    size = min(_BATCH, len(states))
    for _ in range(_EPOCHS):
        order = rng.permutation(len(states))[: len(states) // size * size]
        for rows in order.reshape(-1, size):
            own = act(head, features[rows], lineup.layout)
            optimizer.zero_grad()
            ((own - wanted[rows]).square().sum() + own.square().mean()).backward()
            optimizer.step()
    return Individual(head.detach(), states)
