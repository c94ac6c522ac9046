"""`metaopt list`."""

from collections.abc import Sequence

from metaopt.cli import options

SUMMARY = "list the built-in methods, agents, environments, rewards and suites"


def run(words: Sequence[str]) -> None:
    options.command_parser("list", SUMMARY).read(words)
    # Imported here, so that `metaopt --help` does not wait for Numba.
    from metaopt.agents.catalogue import AGENTS
    from metaopt.envs.registry import ENVIRONMENTS
    from metaopt.envs.rewards import REWARDS
    from metaopt.objectives.suites import SUITES
    from metaopt.solvers.lookup import methods

    for title, names in (
        ("methods", methods()),
        ("agents", AGENTS),
        ("environments", ENVIRONMENTS),
        ("rewards", REWARDS),
        ("suites", SUITES),
    ):
        print(f"{title}: {' '.join(names)}")
