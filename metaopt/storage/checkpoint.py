"""Checkpoints: tensors and plain values only, so that loading one runs no code."""

import io
import pickle
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from metaopt.errors import InputError, check_format
from metaopt.storage.config import Config, make_config
from metaopt.storage.files import write_whole

FORMAT = 1
BEST, LAST = "best.pt", "last.pt"
PERIODIC_FOLDER = "checkpoints"


@dataclass(frozen=True)
class Checkpoint:
    config: Config
    steps: int
    features: list[str]  # the names of the actor's inputs
    actions: list[str]  # and of its outputs
    actor: dict[str, torch.Tensor]
    critic: dict[str, torch.Tensor]
    seconds: float = 0.0  # of training so far, without validation
    kept_as: str = ""  # the name it was saved under, which says how it was picked
    # From `provenance.describe_problems`; empty for other environments than ours.
    trained_on: list[dict[str, Any]] = field(default_factory=list)
    validated_on: list[dict[str, Any]] = field(default_factory=list)

    def save(self, path: Path) -> None:
        buffer = io.BytesIO()
        torch.save(vars(self) | {"format": FORMAT, "config": self.config.table()}, buffer)
        path.parent.mkdir(exist_ok=True)
        write_whole(path, buffer.getvalue())


def periodic_checkpoints(folder: Path) -> list[Path]:
    """A training folder's checkpoint from each validation, oldest first."""
    return sorted((folder / PERIODIC_FOLDER).glob("step-*.pt"), key=lambda p: (len(p.name), p.name))


def load_checkpoint(path: Path) -> Checkpoint:
    """Read a checkpoint file, or the best checkpoint of a training folder."""
    if path.is_dir():
        if not (path / BEST).is_file():
            raise InputError(f"{path} is not a training folder: it has no {BEST}")
        path /= BEST
    try:
        stored: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
        check_format(path, stored.pop("format"), FORMAT)
        table = stored.pop("config")
        return Checkpoint(config=make_config(table["agent"], table), **stored)
    except (PermissionError, FileNotFoundError) as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (
        OSError, EOFError, RuntimeError, pickle.UnpicklingError, LookupError, TypeError,
        AttributeError, UnicodeDecodeError,
    ):  # fmt: skip
        raise InputError(f"{path} is damaged, or is not a metaopt checkpoint") from None
