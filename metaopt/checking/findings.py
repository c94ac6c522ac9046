"""Collects what goes wrong while a user's code runs."""

import pickle
import random
import sys
import sysconfig
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from metaopt.envs.user_checks import ClippedFeatureWarning
from metaopt.inputs.errors import InputError

Result = TypeVar("Result")

_NOT_THE_USERS = (str(Path(__file__).parents[1]), sysconfig.get_path("purelib"), "<")


def _global_generators() -> dict[str, tuple[Callable[[], Any], Callable[[Any], Any]]]:
    """How to read and how to set the state of each."""
    found: dict[str, tuple[Callable[[], Any], Callable[[Any], Any]]] = {
        "numpy.random": (np.random.get_state, np.random.set_state),
        "random": (random.getstate, random.setstate),
    }
    if torch := sys.modules.get("torch"):
        found["torch"] = (
            lambda: torch.get_rng_state().numpy(),
            lambda state: torch.set_rng_state(torch.from_numpy(state)),
        )
    return found


def _describe(error: Exception) -> str:
    text = " ".join(str(error).split())
    if isinstance(error, InputError):
        return text
    frames = traceback.extract_tb(error.__traceback__)
    users = [frame for frame in frames if not frame.filename.startswith(_NOT_THE_USERS)]
    last = (users or frames)[-1]
    place = f"{Path(last.filename).name}:{last.lineno}"
    return f"it raises {type(error).__name__} at {place}: {text}"


class Findings:
    def __init__(self) -> None:
        self.faults: list[str] = []
        self.has_crashed = False

    def add(self, fault: str) -> None:
        if fault not in self.faults:
            self.faults.append(fault)

    def attempt(self, work: Callable[[], Result], circumstance: str = "") -> Result | None:
        """What `work` returns, or None if it raises. Global random state is put back."""
        generators = _global_generators()
        originals = {name: read() for name, (read, _) in generators.items()}
        # One draw each, so that code which sets the same seed as before shows up as well.
        np.random.random(), random.random()  # noqa: NPY002
        before = {name: pickle.dumps(read()) for name, (read, _) in generators.items()}
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", ClippedFeatureWarning)
                return work()
        except Exception as error:
            self.add(f"{_describe(error)}{f' ({circumstance})' if circumstance else ''}")
            self.has_crashed = True
            return None
        finally:
            for warning in caught:
                if warning.category is ClippedFeatureWarning:
                    self.add(str(warning.message))
            for name, (read, put) in generators.items():
                if pickle.dumps(read()) != before[name]:
                    self.add(f"it uses the global random state of {name}")
                put(originals[name])
