"""The trained policies that come with the package, by name. Each is an ordinary checkpoint."""

from pathlib import Path
from typing import Any

from metaopt.inputs.errors import fold
from metaopt.inputs.text_files import given_path

LEARNED = "learned"  # runs on any function
PUBLISHED_AGENTS = (
    "rl-das", "de-ddqn", "de-dqn", "lde", "rl-hpsde", "rlde-afl", "rlde-afl-no-optimum", "gleet",
    "gleet-no-optimum", "rlepso", "qlpso", "rl-pso", "nrlpso",
)  # fmt: skip
SHIPPED = (LEARNED, *PUBLISHED_AGENTS)


def shipped_file(name: str) -> Path:
    return Path(__file__).parent / ("" if name == LEARNED else "published") / f"{name}.pt"


def names_published(given: object, directory: Path = Path()) -> bool:
    """A user's own checkpoint or training folder of that name comes first."""
    if not isinstance(given, str) or fold(given) not in PUBLISHED_AGENTS:
        return False
    path = directory / given
    is_training = any((path / file).is_file() for file in ("config.toml", "best.pt"))
    return not (path.is_file() or is_training)


def agent_path(argument: str, given: Any) -> Path:
    """Where the training folder or the checkpoint that `given` names should be."""
    return shipped_file(fold(given)) if names_published(given) else given_path(argument, given)
