"""Runs `learned` in NumPy, since torch takes longer to import than a short search takes to run.

It reads the package's own checkpoints, and no others: ReLU networks with one categorical head.
"""

import functools
import io
import pickle
import zipfile
from collections import OrderedDict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metaopt.agents.config import stored_config
from metaopt.agents.networks.actions import ActionLayout
from metaopt.agents.networks.moments import Moments
from metaopt.kernels.arrays import Floats
from metaopt.solvers.policy_method import PolicyMethod, about_agent
from metaopt.solvers.shipped import LEARNED, earlier_file, shipped_file


class _ArrayUnpickler(pickle.Unpickler):
    """Reads what `torch.save` wrote, with arrays for tensors."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        super().__init__(io.BytesIO(archive.read("archive/data.pkl")))
        self._archive = archive

    def find_class(self, module: str, name: str) -> Any:
        return {
            "OrderedDict": OrderedDict,
            "FloatStorage": "<f4",
            "DoubleStorage": "<f8",
            "_rebuild_tensor_v2": lambda storage, _, shape, *more: storage.reshape(shape),
        }[name]

    def persistent_load(self, storage: Any) -> NDArray[Any]:
        return np.frombuffer(self._archive.read(f"archive/data/{storage[2]}"), storage[1])


class LearnedPolicy:
    """Like `Policy`, it computes in float64 and rounds to float32, so both act alike."""

    def __init__(self, weights: dict[str, NDArray[Any]], layout: ActionLayout) -> None:
        figures, *rest = (each.astype(np.float64) for each in weights.values())
        self.layout, self._moments = layout, Moments(figures)
        *self._hidden, self._head = zip(rest[::2], rest[1::2], strict=True)

    def act(self, observations: NDArray[Any], uniforms: Floats) -> Floats:
        return self.layout.sample(self.logits(observations), np.zeros(0), uniforms)

    def logits(self, observations: NDArray[Any]) -> Floats:
        return self._through(observations, [self._head])

    def embed(self, observations: NDArray[Any]) -> Floats:
        return self._through(observations, [])

    def _through(self, observations: NDArray[Any], head: list[tuple[Floats, Floats]]) -> Floats:
        x = self._moments.filtered(observations)[:, None]  # a product per row, whatever the batch
        for weight, bias in self._hidden:
            x = np.maximum(x @ weight.T + bias, 0.0)
        for weight, bias in head:
            x = x @ weight.T + bias
        return x[:, 0].astype(np.float32).astype(np.float64)


@functools.cache
def load_learned() -> PolicyMethod:
    return read_policy(shipped_file(LEARNED))


@functools.cache
def load_earlier(policy: str) -> PolicyMethod:
    return read_policy(earlier_file(policy))


def read_policy(file: Path) -> PolicyMethod:
    with zipfile.ZipFile(file) as archive:
        stored = _ArrayUnpickler(archive).load()
    config = stored_config(stored["config"], file)
    policy = LearnedPolicy(stored["actor"], ActionLayout.from_description(stored["action_space"]))
    about = about_agent(stored | {"config": config.table()}, stored["actor"].values())
    run = config.run
    # Without a recipe, it is never pooled with a user's own training of the same config.
    return PolicyMethod(LEARNED, run.env_id, run.action_options, policy, replace(about, recipe=""))
