"""The trained policies that come with the package, by name. Each is an ordinary checkpoint."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from metaopt.inputs.errors import fold
from metaopt.inputs.text_files import given_path

if TYPE_CHECKING:
    from metaopt.solvers.method import About

LEARNED = "learned"  # runs on any function
FIRST_POLICY = "2e54f0982b272c14"  # what `learned` means in a file that records no policy
# What `learned` has been, so that stored work goes on with it: by the digest of the weights, the
# first release that had them. Each is kept as learned-RELEASE.pt.
EARLIER_POLICIES = {FIRST_POLICY: "0.1.0"}
POLICY_INPUT = f"the agent {LEARNED}"  # where a journal has that digest
PUBLISHED_AGENTS = (
    "rl-das", "de-ddqn", "de-dqn", "lde", "rl-hpsde", "rlde-afl", "rlde-afl-no-optimum", "gleet",
    "gleet-no-optimum", "rlepso", "qlpso", "rl-pso", "nrlpso",
)  # fmt: skip
SHIPPED = (LEARNED, *PUBLISHED_AGENTS)


def shipped_file(name: str) -> Path:
    return Path(__file__).parent / ("" if name == LEARNED else "published") / f"{name}.pt"


def earlier_file(policy: str) -> Path:
    return Path(__file__).parent / f"{LEARNED}-{EARLIER_POLICIES[policy]}.pt"


def policy_digest(name: str, about: "About") -> str:
    """Empty unless it is the shipped `learned`. A user's training of that name has a recipe."""
    return about.training.get("weights", "") if name == LEARNED and not about.recipe else ""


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
