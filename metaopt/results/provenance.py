"""Records what produced a result or a checkpoint."""

import datetime
import importlib.metadata
import itertools
import platform
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from metaopt.objectives.problem_set import ProblemSet

_LIBRARIES = ("numpy", "scipy", "numba", "torch", "gymnasium", "matplotlib")

# For `labels.check_shape`.
PROBLEMS_SHAPE = [{"suite": str} | {key: [[int]] for key in ("functions", "instances", "dims")}]


def _commit() -> str | None:
    """metaopt's own commit, if it runs from a clone."""
    root = Path(__file__).parents[2]
    if not (root / ".git").exists():
        return None
    command = ["git", "-C", str(root), "describe", "--always", "--dirty", "--abbrev=40"]
    try:
        return subprocess.check_output(command, stderr=subprocess.DEVNULL, encoding="utf-8").strip()
    except (OSError, subprocess.CalledProcessError):
        return None


def describe_job(**settings: Any) -> dict[str, Any]:
    versions = {"metaopt": sys.modules["metaopt"].__version__, "python": platform.python_version()}
    return {
        "date": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "commit": _commit(),
        "versions": versions | {name: importlib.metadata.version(name) for name in _LIBRARIES},
        "platform": platform.platform(),
        "settings": settings,
    }


def _spans(numbers: Sequence[int]) -> list[list[int]]:
    if isinstance(numbers, range) and numbers.step == 1:
        return [[numbers[0], numbers[-1]]]
    stretches = itertools.groupby(enumerate(sorted(numbers)), key=lambda pair: pair[1] - pair[0])
    return [[part[0][1], part[-1][1]] for part in (list(each) for _, each in stretches)]


def describe_problems(problems: ProblemSet, open_instances: range) -> list[dict[str, Any]]:
    """Each group with its numbers as [first, last] spans, so that no file is needed to read it."""
    return [
        {
            "suite": group.suite.name,
            "functions": _spans(group.functions),
            "instances": _spans(group.instances or open_instances),
            "dims": _spans(group.dims),
        }
        for group in problems.groups
    ]


def spell_problems(groups: Sequence[dict[str, Any]]) -> str:
    """As on the command line."""

    def spell(spans: list[list[int]]) -> str:
        return ",".join(f"{a}-{b}" if b > a else str(a) for a, b in spans)

    return " + ".join(
        ":".join(
            [g["suite"], *(key[0] + spell(g[key]) for key in ("functions", "instances", "dims"))]
        )
        for g in groups
    )
