"""Pauses Python's garbage collector, for work that makes many objects and drops few."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def no_collections() -> Iterator[None]:
    """They would take a tenth of the time of importing and of compiling."""
    if was_collecting := gc.isenabled():  # else it may be another thread's pause, and end any time
        gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()
