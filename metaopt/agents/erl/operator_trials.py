"""Every operator, tried on a trained population."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from torch import Tensor

from metaopt.agents.erl import operators
from metaopt.agents.erl.networks import Lineup
from metaopt.agents.erl.operators import Individual
from metaopt.agents.erl.play import Played
from metaopt.agents.erl.settings import ERLSettings

MAGNITUDES = (0.0, 0.01, 0.05, 0.1, 0.2)  # of proximal mutation


class Trial(NamedTuple):
    """A member, or a child of the members at `parents`."""

    operator: str
    parents: tuple[int, ...]
    played: Played
    magnitude: float = np.nan


def try_operators(
    lineup: Lineup,
    settings: ERLSettings,
    play: Callable[[Tensor], Played],
    rng: np.random.Generator,
) -> Iterator[Trial]:
    """The members in order, then their mutants, then each one's children with the next."""
    members, returns = [], []
    for slot, head in enumerate(lineup.heads.detach()[: lineup.members]):
        played = play(head)
        members.append(Individual(head, played.states(0)[-operators.STATES_KEPT :]))
        returns.append(played.returns[0])
        yield Trial("member", (slot,), played)

    shares = settings.mutation_fraction, settings.large_mutation_probability
    for slot, member in enumerate(members):
        yield Trial("row-mutation", (slot,), play(operators.mutate_rows(member, *shares, rng).head))
        for magnitude in MAGNITUDES:
            mutant = operators.mutate_proximally(member, magnitude, lineup, rng)
            yield Trial("proximal-mutation", (slot,), play(mutant.head), magnitude)

    for slot in range(len(members) if len(members) > 2 else 1):
        pair = tuple(sorted((slot, (slot + 1) % len(members)), key=lambda k: -returns[k]))
        stronger, weaker = (members[k] for k in pair)
        for child in operators.cross_rows(stronger, weaker, rng):
            yield Trial("row-crossover", pair, play(child.head))
        if lineup.critic is not None:
            child = operators.distil(stronger, weaker, lineup, rng)
            yield Trial("distillation", pair, play(child.head))
