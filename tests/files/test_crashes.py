"""Real signals, a full disk, a second writer and a NaN loss: nothing that was saved is lost."""

import errno
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from interruptions import contents, killed_at_write

import metaopt
from metaopt.agents.checkpoint import load_checkpoint
from metaopt.agents.ppo.agent import PPO
from metaopt.cli.main import main
from metaopt.files.folders import output_folder, write_whole
from metaopt.training import trainer

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends signals and limits files")

CARTPOLE = {
    "env": "CartPole-v1", "hidden": 8, "envs": 2, "fragment": 8, "epochs": 1, "minibatches": 1,
    "steps": 96, "validations": 3, "validation_episodes": 2, "progress": False,
}  # fmt: skip
# It stops for good at its 700th call, where `stall` exists, and says so in a file.
OBJECTIVE = """
import itertools, pathlib, signal, time
import metaopt
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
calls = itertools.count(1)
def bowl(x):
    if next(calls) == 700 and pathlib.Path("stall").exists():
        pathlib.Path("stalled").touch()
        time.sleep(600)
    return float(x @ x)
BOWL = metaopt.function_problem(bowl, [(1, 2)] * 2)
"""


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_command_frees_its_folder_and_resumes(tmp_path, monkeypatch, capsys, ending):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr("metaopt.reports.figures.draw_figures", lambda study: ())
    module = f"bowl_{ending.name}"
    Path(f"{module}.py").write_text(OBJECTIVE)
    words = f"compare de --problems {module}:BOWL --budget 100 --runs 9 --no-progress --out".split()
    Path("stall").touch()
    command = [sys.executable, "-m", "metaopt", *words, "my results"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            while not Path("stalled").exists():
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.02)
            Path("stall").unlink()
            for second in (["resume", "my results"], [*words, "my results"]):
                assert main(second) == 2
                assert "another run is writing to my results" in capsys.readouterr().err
        finally:
            process.send_signal(ending)
        said = process.communicate()[1]
    if ending == signal.SIGINT:
        assert said == "metaopt: interrupted; to continue, run: metaopt resume 'my results'\n"
        assert process.returncode == 130
    assert Path("my results/resume/batch-0-0.npz").exists()
    assert main(["resume", "my results"]) == main([*words, "whole"]) == 0
    assert contents(Path("my results")) == contents(Path("whole"))


CALLED_BACK = """
import ctypes, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGINT))()
"""


def test_ctrl_c_in_a_callback_from_c_ends_the_command(tmp_path):
    (tmp_path / "called_back.py").write_text(CALLED_BACK)
    command = [sys.executable, "-m", "metaopt", "list", "--import", tmp_path / "called_back.py"]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (ended.returncode, ended.stdout, ended.stderr) == (130, "", "metaopt: interrupted\n")


def test_a_write_that_runs_out_of_room_leaves_the_old_file(tmp_path):
    import resource

    write_whole(file := tmp_path / "last.pt", b"old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"last\.pt"):
            write_whole(file, bytes(5000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (list(tmp_path.iterdir()), file.read_bytes()) == ([file], b"old")


def test_a_disk_that_fills_at_any_write_loses_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(trainer, "SECONDS_BETWEEN_SAVES", 0)
    whole, fsync, writes = metaopt.train("ppo", tmp_path / "whole", **CARTPOLE), os.fsync, []

    def filling(file):
        writes.append(file)
        if len(writes) > room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(file)

    for room in range(8, 19):  # from one validation's last file to the next one's
        folder, writes[:] = tmp_path / str(room), []
        with monkeypatch.context() as patch, pytest.raises(OSError, match="No space left"):
            patch.setattr(os, "fsync", filling)
            metaopt.train("ppo", folder, **CARTPOLE)
        assert not list(folder.rglob("*.partial"))
        assert {load_checkpoint(folder / name).steps for name in ("best.pt", "last.pt")} <= {0, 32}
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", filling)
        assert main(["resume", str(folder)]) == 2
    assert f"; to continue, run: metaopt resume {folder}" in capsys.readouterr().err
    for room in (8, 13, 18):
        assert contents(metaopt.resume(tmp_path / str(room), progress=False)) == contents(whole)


def test_a_kill_before_the_first_file_leaves_a_folder_that_counts_as_empty(tmp_path):
    (tmp_path / "resume").mkdir()
    for name in (".lock", "resume/.job.json.partial"):
        (tmp_path / name).touch()
    with pytest.raises(metaopt.InputError, match="start it again"):
        metaopt.resume(tmp_path)
    metaopt.train("ppo", tmp_path, **CARTPOLE)
    assert not list(tmp_path.rglob(".*"))


def test_what_a_kill_leaves_of_a_write_is_removed(tmp_path):
    with killed_at_write(9):
        metaopt.train("ppo", tmp_path, **CARTPOLE)
    (tmp_path / "checkpoints/.step-7.pt.partial").write_bytes(b"PK")
    assert not list(metaopt.resume(tmp_path).rglob(".*"))


def test_no_command_writes_into_a_folder_in_use(tmp_path):
    results = metaopt.compare(["de", "pso"], "bbob:f1:i1:d2", 100)
    commands = [
        lambda: metaopt.train("ppo", tmp_path, **CARTPOLE),
        lambda: metaopt.tune("pbt", tmp_path, env="CartPole-v1"),
        lambda: metaopt.league(["de", "pso"], "bbob:f1:d2", 100, out=tmp_path),
        lambda: metaopt.report(results, tmp_path),
    ]
    with output_folder(tmp_path):
        for command in commands:
            with pytest.raises(metaopt.InputError, match="another run is writing"):
                command()
        assert [path.name for path in tmp_path.iterdir()] == [".lock"]


class Spoilt(PPO):
    """After its first validation, one of its networks gets a NaN."""

    network = "critic"

    def learn(self):
        if self.experience.steps == 48:
            getattr(self, self.network).head.weight.data[0, 0] = np.nan
        return super().learn()


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:the KL divergence is NaN")
@pytest.mark.parametrize(
    ("network", "settings"),
    [
        ("critic", {}),
        ("actor", {"env": "parameter", "problems": "bbob:f1:d2", "budget": 500, "baselines": ()}),
    ],
)
def test_a_nan_stops_training_and_spoils_no_checkpoint(tmp_path, monkeypatch, network, settings):
    monkeypatch.setattr(Spoilt, "network", network)
    with pytest.raises(metaopt.InputError, match=r"not finite after .* last good .*last\.pt"):
        metaopt.train(Spoilt, tmp_path, **CARTPOLE | settings)
    assert load_checkpoint(tmp_path / "last.pt").steps == 32
    for file in tmp_path.glob("[!r]*.pt"), tmp_path.glob("checkpoints/*"):
        weights = [each for path in file for each in load_checkpoint(path).actor.values()]
        assert weights and all(torch.isfinite(each).all() for each in weights)


class Forgetful(metaopt.Agent):
    """Its count lies in an object that no state holds."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.counter = iter(range(10**6))

    def learn(self):
        self.experience.step(np.zeros((self.experience.count, self.layout.width)))
        self.actor.head.bias.data += next(self.counter)
        return {}


def test_the_checker_finds_an_incomplete_state():
    with pytest.raises(metaopt.InputError, match="its state is incomplete"):
        metaopt.check(Forgetful)
