"""The scripts and configs in runs/."""

import sys

import numpy as np
import pytest
from manual_pages import ROOT, read_any_toml, run_script
from small_jobs import shrink_jobs

import metaopt

RUNS = ROOT / "runs"

pytestmark = pytest.mark.filterwarnings("ignore:.*too few for a single update")


@pytest.fixture(autouse=True)
def _in_the_clone(monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(sys, "path", [*sys.path])


@pytest.mark.parametrize("script", sorted(RUNS.glob("t*_*.py")), ids=lambda script: script.stem)
def test_a_script_trains_and_compares(script, tmp_path, monkeypatch, capsys):
    shrink_jobs(monkeypatch)
    run_script(script, ["--out", str(tmp_path), "--steps", "50", "--seed", "7"])
    assert {"steps = 50", "seed = 7"} <= set((tmp_path / "config.toml").read_text().splitlines())
    assert tmp_path.name in metaopt.load_results(tmp_path / "comparison").methods
    assert tmp_path.name in capsys.readouterr().out


def test_a_script_refuses_bad_input_in_one_line(tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        run_script(RUNS / "train_ppo.py", ["--out", str(tmp_path), "--steps", "many"])
    (line,) = capsys.readouterr().err.splitlines()
    assert "steps" in line


@pytest.mark.parametrize("file", sorted(RUNS.glob("*.toml")), ids=lambda file: file.stem)
def test_a_config_loads(file):
    settings = read_any_toml(file).table()
    assert "problems" not in settings or metaopt.problem_set(settings["problems"]).dims


def test_the_repair_hook_keeps_two_minibatches():
    space = read_any_toml(RUNS / "tune-bipedal-walker.toml").space
    values = space.draw(np.random.default_rng(0)) | {"batch_size": 200}
    assert space.settle(values)["batch_size"] == 256
