"""Finds the method that a user names."""

import os

from metaopt.errors import choose
from metaopt.optimizers.catalogue import OPTIMIZERS
from metaopt.solvers.method import Baseline, Method

MethodLike = str | os.PathLike[str] | Method


def methods() -> list[str]:
    """The names of the built-in methods."""
    return list(OPTIMIZERS)


def find_method(given: MethodLike) -> Method:
    if isinstance(given, Method):
        return given
    name = choose("method", given, OPTIMIZERS)
    return Baseline(name, OPTIMIZERS[name])
