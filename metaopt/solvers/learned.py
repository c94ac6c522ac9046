"""The policy that comes with the package, as an ordinary checkpoint."""

import functools
from contextlib import AbstractContextManager
from dataclasses import replace
from importlib import resources
from pathlib import Path

from metaopt.solvers.method import LEARNED
from metaopt.solvers.policy_method import PolicyMethod


class Shipped(PolicyMethod):
    """A comparison adds no controls for it."""


def learned_file() -> AbstractContextManager[Path]:
    return resources.as_file(resources.files("metaopt.solvers") / "learned.pt")


@functools.cache
def load_learned() -> Shipped:
    from metaopt.solvers.trained import load_agent  # torch takes seconds to import

    with learned_file() as path:
        agent = load_agent(path, LEARNED)
    # Without a recipe, it is never pooled with a user's own training of the same config.
    return replace(Shipped(**vars(agent)), about=replace(agent.about, recipe=""))
