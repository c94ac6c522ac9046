"""Checkpoints: a policy with what it was trained on, and their places in a training folder.

They and the journals' states hold only tensors and plain values, so loading one runs no code.
"""

import contextlib
import io
import pickle
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from metaopt.agents.config import Config, require_code_loaded, stored_config
from metaopt.files.folders import write_whole
from metaopt.files.formats import (
    Unfit,
    array_table,
    check_shape,
    checked_members,
    label,
    reading,
    without_label,
)
from metaopt.files.journal import is_unfinished
from metaopt.inputs.errors import InputError
from metaopt.inputs.references import is_unnamed
from metaopt.inputs.settings import as_list
from metaopt.objectives.problem_set import PROBLEMS_SHAPE

KIND, FORMAT = "checkpoint", 1
BEST, LAST = "best.pt", "last.pt"
PERIODIC_FOLDER = "checkpoints"
BEST_MEMBER = "best"  # the training folder inside a tuning's folder

_PARTS = ("agent", "network", "actions", "features", "pool")  # what it takes to minimise
_SHAPE = {
    "config": {"agent": str, "env": str}, "steps": int, "features": [str], "actions": [str],
    "action_space": dict, "actor": {str: torch.Tensor}, "seconds": float, "kept_as": str,
    "trained_on": PROBLEMS_SHAPE, "validated_on": PROBLEMS_SHAPE,
}  # fmt: skip


@dataclass(frozen=True)
class Checkpoint:
    config: Config
    steps: int
    features: list[str]  # the names of the actor's inputs
    actions: list[str]  # and of its outputs
    action_space: dict[str, Any]  # from `ActionLayout.describe`
    actor: dict[str, torch.Tensor]
    seconds: float = 0.0  # of training so far, without validation
    kept_as: str = ""  # the name it was saved under, which says how it was picked
    # From `describe_problems`; empty for other environments than ours.
    trained_on: list[dict[str, Any]] = field(default_factory=list)
    validated_on: list[dict[str, Any]] = field(default_factory=list)

    def table(self) -> dict[str, Any]:
        return vars(self) | {"config": self.config.table()}

    @classmethod
    def from_table(cls, table: dict[str, Any], source: object) -> "Checkpoint":
        return replace(cls(**table), config=stored_config(table["config"], source))

    def save(self, path: Path) -> None:
        table = replace(self, kept_as=path.stem).table()
        names = {key: as_list(table["config"].get(key)) for key in _PARTS}
        for key in (key for key in _PARTS if any(map(is_unnamed, names[key]))):
            warnings.warn(
                f"only this program can use the checkpoints, since what it gave as {key} has no "
                "name; assign that to a variable at the top of a module of its own",
                stacklevel=1,
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        write_tensor_file(path, KIND, FORMAT, table)


def load_checkpoint(path: Path, with_parts: bool = False) -> Checkpoint:
    """A user's agent must be imported already, and `with_parts`, the other parts too."""
    with read_tensor_file(file := checkpoint_file(path), KIND, FORMAT) as stored:
        check_shape(stored, _SHAPE)
        if with_parts:
            require_code_loaded({key: stored["config"].get(key) for key in _PARTS}, file)
        return Checkpoint.from_table(stored, file)


def checkpoint_file(path: Path) -> Path:
    """A training folder stands for its best checkpoint."""
    if not path.is_dir():
        return path
    if not (file := training_folder(path) / BEST).is_file():
        if is_unfinished(path):
            raise InputError(f"the run in {path} is unfinished; `metaopt resume` finishes it")
        raise InputError(f"{path} is not a training folder: it has no {BEST}")
    return file


def training_folder(folder: Path) -> Path:
    """A tuning's folder stands for its best member's."""
    return folder / BEST_MEMBER if (folder / BEST_MEMBER / PERIODIC_FOLDER).is_dir() else folder


def periodic_file(steps: int) -> str:
    return f"{PERIODIC_FOLDER}/step-{steps:d}.pt"


def periodic_checkpoints(folder: Path) -> list[Path]:
    """A training folder's checkpoint from each validation, oldest first."""
    found = (training_folder(folder) / PERIODIC_FOLDER).glob("step-*.pt")
    return sorted(found, key=lambda path: (len(path.name), path.name))


def write_tensor_file(path: Path, kind: str, version: int, table: Mapping[str, Any]) -> None:
    write_whole(path, to_bytes(label(kind, version) | dict(table)))


@contextlib.contextmanager
def read_tensor_file(path: Path, kind: str, newest: int) -> Iterator[dict[str, Any]]:
    """The table that was written. What the block cannot make sense of counts as damage."""
    with reading(path, kind) as content:
        yield without_label(_table(content, path), path, kind, newest)


def _table(content: bytes, path: Path) -> Any:
    members = [name.partition("/")[2] for name in checked_members(content, path)]
    if "data.pkl" not in members:
        return array_table(content)  # whose label may say what it is instead
    try:
        if "constants.pkl" not in members:  # a mark of TorchScript
            return from_bytes(content)
    except pickle.UnpicklingError:
        pass
    raise Unfit("it holds objects that would run code when loaded")


def to_bytes(table: Any) -> bytes:
    buffer = io.BytesIO()
    torch.save(table, buffer)
    return buffer.getvalue()


def from_bytes(content: bytes) -> Any:
    return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
