"""What a saved search holds of its method, and how that becomes a method again."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from metaopt.inputs.errors import InputError
from metaopt.optimizers.catalogue import parse_optimizer, spell
from metaopt.search.choice import AUTO, Choice
from metaopt.search.search import Search
from metaopt.solvers.lookup import (
    BUILT_IN,
    TRAINED,
    MethodLike,
    find_method,
    learned_policy,
    method_kind,
    with_policy,
)
from metaopt.solvers.method import Baseline
from metaopt.solvers.shipped import LEARNED, agent_path


class StoredMethod(NamedTuple):
    name: str  # in messages
    kind: str
    optimizer: str  # a built-in one with all its parameters, so that no default matters; else empty
    checkpoint: NDArray[np.uint8]  # a trained method's file, so that its folder need not travel
    policy: str  # which `learned` it runs, or `auto` may turn to; else empty

    @classmethod
    def of(cls, given: MethodLike, choice: Choice) -> "StoredMethod":
        if choice.is_automatic:
            from metaopt.solvers.learned import load_learned  # baselines need no environment

            policy = learned_policy(with_policy(load_learned(), choice.policy))
            return cls(AUTO, BUILT_IN, "", np.zeros(0, np.uint8), policy)
        method, kind, optimizer, checkpoint = choice.first, method_kind(given), "", b""
        if kind == BUILT_IN and isinstance(method, Baseline):
            optimizer = spell(method.name.partition(":")[0], method.parameters)
        elif kind == TRAINED:
            from metaopt.agents.checkpoint import checkpoint_file  # it loads torch

            checkpoint = checkpoint_file(agent_path("method", given)).read_bytes()
        file = np.frombuffer(checkpoint, np.uint8)
        return cls(method.name, kind, optimizer, file, learned_policy(method))

    def load(self, search: Search) -> Choice:
        """Never imports a user's code, whatever the file names."""
        try:
            (choice := Choice(search, self._method())).keep_policy(self.policy)
            choice.check()
        except InputError as error:
            raise InputError(f"{error}; give AskTell.load a method to go on with") from None
        return choice

    def _method(self) -> Any:
        if self.optimizer:
            return replace(Baseline(*parse_optimizer(self.optimizer)), name=self.name)
        if self.kind == BUILT_IN and self.name in (LEARNED, AUTO):
            return self.name
        if self.kind != TRAINED:
            raise InputError(f"this search used {self.name}, which is not built in")
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, "agent.pt")).write_bytes(self.checkpoint.tobytes())
            try:
                return find_method(file, self.name)
            except InputError as error:
                cause = str(error).replace(str(file), f"the saved agent {self.name}")
                raise InputError(cause) from None
