"""A policy that tries every action on a copy of the run, and takes the one that did best."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from metaopt.agents.networks.actions import ActionLayout
from metaopt.engine.engine import Engine
from metaopt.envs.episodes import Episodes
from metaopt.inputs.limits import parts_of
from metaopt.kernels.arrays import Floats, Ints
from metaopt.kernels.streams import seed_stream
from metaopt.optimizers.user import UserOptimizer, UserParams
from metaopt.solvers.policy_method import PolicyMethod


@dataclass(frozen=True)
class LookAhead(PolicyMethod):
    """Greedy over one step, among the flat `candidates`. Its tries cost it no evaluations.

    The copies draw other random numbers than the run will. Otherwise it would keep the luckiest
    try, and gain even where all actions are the same.
    """

    candidates: Sequence[Sequence[float]] = ()

    def _choose(self, step: int, episodes: Episodes, rows: Ints, uniforms: Floats) -> Floats:
        layout, engine = ActionLayout.of(episodes), episodes.engine
        candidates, reached = np.array(self.candidates), []
        for flat in candidates:
            with on_copies(episodes, rows):
                episodes.actions.apply(rows, layout.to_space(np.tile(flat, (len(rows), 1))))
                reached.append(engine.board.status["best"][rows])
        is_best = np.transpose(reached == np.min(reached, axis=0))
        luck = uniforms.reshape(len(rows), -1)[:, :1]
        place = np.floor(luck * is_best.sum(axis=1, keepdims=True))  # among the tied
        return candidates[(is_best.cumsum(axis=1) > place).argmax(axis=1)]


@contextlib.contextmanager
def on_copies(episodes: Episodes, rows: Ints) -> Iterator[None]:
    """Whatever the actions do to these runs in the block is undone afterwards.

    Built-in optimizers keep all their state in arrays, which are put back in place. The random
    numbers in the block follow from each run's own, so they are the same for every try.
    """
    engine = episodes.engine
    state = [episodes.actions, engine.board, engine.ledger]
    parts = [*parts_of(state, but=(Engine, UserParams, UserOptimizer))]
    arrays = [p for p in parts if isinstance(p, np.ndarray) and p.base is None]
    saved = [(each, each.copy()) for each in arrays if each.flags.writeable]
    users = [p for p in parts_of(state, but=(Engine, UserParams)) if isinstance(p, UserOptimizer)]
    for row in rows.tolist():
        seed_stream(engine.board.streams, row, str(engine.board.streams[row]), "copy")
        seed_stream(engine.ledger.noise, row, str(engine.ledger.noise[row]), "copy")
    try:
        with contextlib.ExitStack() as stack:
            for each in users:
                stack.enter_context(each.on_copies(rows))
            yield
    finally:
        for array, before in saved:
            array[...] = before
