"""Records what produced a result or a checkpoint."""

import datetime
import importlib.metadata
import platform
import subprocess
import sys
from pathlib import Path
from typing import Any

_LIBRARIES = ("numpy", "scipy", "numba", "torch", "gymnasium", "matplotlib")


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
