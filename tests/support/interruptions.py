"""Cuts runs short, and reads all that a folder holds but for clock times."""

import contextlib
import csv
import json
import os
import struct

import numpy as np
import pytest
import torch
from tensorboardX.proto.event_pb2 import Event

import metaopt

_CLOCK_WORDS = ("seconds", "date", "workers")
_SHOWING_TIMES = ("report.html", "time.csv", "time.md", "time.tex", "all.tex")


class Killed(BaseException):
    pass


@contextlib.contextmanager
def killed_at_write(count):
    """Ends the block inside its `count`th write, just before that file would get its name."""
    writes, fsync = [], os.fsync

    def counted(file):
        writes.append(file)
        if len(writes) == count:
            raise Killed
        fsync(file)

    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(Killed):
        patch.setattr(os, "fsync", counted)
        yield


def finish_in_fits(start, folder, lives):
    """Each life lasts for so many writes, so only a run that keeps its progress can finish."""
    with killed_at_write(lives[0]):
        start(folder)
    for kills, life in enumerate(lives[1:], 1):
        if not (folder / "resume").exists():
            return kills - 1
        with killed_at_write(life):
            metaopt.resume(folder, progress=False)
    pytest.fail(f"the run in {folder} did not finish")


def _without_times(value):
    if isinstance(value, dict):
        kept = (key for key in value if not str(key).startswith(_CLOCK_WORDS))
        return {key: _without_times(value[key]) for key in kept}
    if isinstance(value, list | tuple):
        return [_without_times(each) for each in value]
    return np.asarray(value).tobytes() if isinstance(value, np.ndarray | torch.Tensor) else value


def _events(content):
    found = []
    while content:
        (size,) = struct.unpack("Q", content[:8])
        event, content = Event.FromString(content[12 : 12 + size]), content[16 + size :]
        found += [(each.tag, event.step, each.simple_value) for each in event.summary.value]
    return sorted(each for each in found if "seconds" not in each[0])


def _content(path):
    if path.suffix == ".state":  # its logs hold times, and its job the working folder
        state = torch.load(path, weights_only=True)["state"]
        return state["learner"]["agent"] if "learner" in state else state["population"]
    if path.suffix == ".pt":
        return torch.load(path, weights_only=True)
    if path.suffix == ".npz":
        with np.load(path) as arrays:
            return dict(arrays)
    if path.suffix == ".json":
        return json.loads(path.read_bytes())
    if path.name == "validation.csv":
        return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))
    return _events(path.read_bytes()) if "tfevents" in path.name else path.read_bytes()


def contents(folder):
    """By file, hidden ones included. Of a file that shows times, only that it is there."""
    found = {}
    for path in sorted(each for each in folder.rglob("*") if each.is_file()):
        name = str(path.relative_to(folder)).partition(".tfevents")[0]
        assert name not in found
        is_skipped = path.name in _SHOWING_TIMES or path.stem == "agents" or "time" in path.stem
        found[name] = is_skipped or _without_times(_content(path))
    return found
