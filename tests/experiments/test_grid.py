"""Experiments: their grid, their cells and their report."""

import csv
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from report_data import made_up, seeds_of_a_recipe
from scipy import stats

import metaopt
from metaopt import InputError
from metaopt.cli.main import main
from metaopt.experiments import grid
from metaopt.reports.ablation import ablation_table
from metaopt.results.aligned import AlignedResults
from metaopt.training.learner import Learner

pytestmark = pytest.mark.filterwarnings("ignore:.*too few for a single update")

FILE = """
seeds = 2
runs = 2
baselines = ["pso"]
tuned = ["cma-es"]
trials = 2

[base]
env = "operator"
problems = "bbob:f1,2:d2"
budget = 300
steps = 80
envs = 2
batch_size = 20
minibatch_size = 20
epochs = 1
validations = 2
validation_episodes = 2
baselines = []

[vary]
reward = ["log-error", "grid_reward.py:paid"]

[tests]
"<b>held out</b>" = "bbob:f8:i1-2:d2"
larger = { problems = "bbob:f1:i1-2:d3", budget = 200 }
"""


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """The folder in which the experiment ran, left alone."""
    folder = tmp_path_factory.mktemp("grid")
    (folder / "grid.toml").write_text(FILE)
    (folder / "grid_reward.py").write_text("def paid(p):\n    return 1.0 * (p.after < p.before)\n")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(folder)
        monkeypatch.setattr(sys, "path", [*sys.path])
        monkeypatch.setattr("metaopt.reports.figures.draw_figures", lambda study: ())
        metaopt.experiment("grid.toml", "out", workers=1, progress=False)
        yield folder
    del sys.modules["grid_reward"]


@pytest.fixture
def made(first, monkeypatch):
    """The names of the cells that get made."""
    names, make = [], grid._make

    def noting(cells, *arguments):
        names.append(cells[arguments[-1]].name)
        make(cells, *arguments)

    monkeypatch.setattr(grid, "_make", noting)
    return names


def table(folder, name):
    with (folder / f"tables/{name}.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_the_report_has_what_compare_gives_for_the_same_trainings(first):
    out = first / "out"
    rows, places = table(out, "ablation"), table(out, "trainings")
    assert [row["reward"] for row in rows] == ["log-error", "paid"] * 2
    folders = [folder for row in places for folder in sorted(out.glob(row["folders"]))]
    scores = metaopt.compare(folders, "bbob:f1:i1-2:d3", 200, runs=2, controls=False).scores()
    base, other = np.reshape([*scores.values()], (2, 2)).mean(axis=1)
    assert [float(rows[3][key]) for key in ("score", "gain")] == pytest.approx(
        [other, base - other]
    )
    crossed = table(out, "training-against-test")
    assert [row["method"] for row in crossed[2:]] == ["pso", "cma-es-tuned"]
    assert (crossed[0]["trained on"], float(crossed[0]["larger"])) == (
        "bbob:f1-2:d2",
        pytest.approx(base),
    )
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "<b>" not in page and "&lt;b&gt;held out" in page
    assert "reward=log-error/random" in metaopt.summary(out / "tests/02-larger")


def test_the_gap_is_from_the_tested_checkpoints_validation(first):
    out, own, random = first / "out", [], []
    for folder in out.glob(table(out, "trainings")[0]["folders"]):
        with (folder / "validation.csv").open() as file:
            rows = list(csv.DictReader(file))
        own.append(min(float(row["score"]) for row in rows))
        random.append(float(rows[0]["score/random-actions"]))
    row = table(out, "generalisation")[0]
    tested = metaopt.load_results(out / "tests/01-b-held-out-b").scores()
    gap = float(table(out, "ablation")[0]["score"]) - np.mean(own)
    beyond = gap - tested["reward=log-error-seed0/random"] + np.mean(random)
    assert row["tested on"] == "unseen functions"
    assert [float(row["gap"]), float(row["beyond random"])] == pytest.approx([gap, beyond])


def test_an_interrupted_experiment_ends_with_the_same_report(first, made, tmp_path, monkeypatch):
    learn, calls = Learner.learn, iter(range(10**6))

    def until_halfway(learner):
        if len(made) == 4 and next(calls) == 2:
            raise KeyboardInterrupt
        return learn(learner)

    monkeypatch.setattr("metaopt.training.trainer.SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(Learner, "learn", until_halfway)
    assert main(["experiment", "grid.toml", "--out", str(tmp_path), "--workers", "1"]) == 130
    assert len([*tmp_path.glob("trainings/*/resume/state.pt")]) == 1
    monkeypatch.chdir(tmp_path)
    made.clear()
    assert main(["resume", ".", "--workers", "1"]) == 0
    assert [name for name in made if " on " not in name] == [
        f"reward=paid, seed {k}" for k in (0, 1)
    ]
    assert (tmp_path / "report.html").read_bytes() == (first / "out/report.html").read_bytes()


def test_a_second_call_makes_only_what_was_added_or_changed(first, made, tmp_path, monkeypatch):
    out, file = shutil.copytree(first / "out", tmp_path / "out"), tmp_path / "more.toml"
    more = FILE.replace('["pso"]', '["de", "PSO"]').replace("[vary]", "[vary]\nepochs = [1]")
    file.write_text(more.replace('"<b>held out</b>" = "bbob:f8:i1-2:d2"', ""))
    metaopt.experiment(file, out, workers=1, progress=False)
    assert made == ["de on larger"]
    assert [path.name for path in out.glob("tests/*")] == ["01-larger"]
    made.clear()
    module = sys.modules["grid_reward"]
    monkeypatch.setattr(module.paid, "__code__", (lambda p: 2.0 * (p.after < p.before)).__code__)
    metaopt.experiment(file, out, workers=1, progress=False)
    assert len(made) == 4 and all("paid" in name for name in made)


def test_a_baseline_that_was_tuned_otherwise_is_not_merged_as_the_same(first, tmp_path):
    out = shutil.copytree(first / "out", tmp_path / "out")
    (file,) = out.glob("tuned/*.json")
    file.write_text(re.sub('cma-es:[^"]*', "cma-es:sigma=0.321", file.read_text()))
    metaopt.experiment("grid.toml", out, workers=1, progress=False)
    with pytest.raises(InputError, match="cma-es-tuned is not the same"):
        metaopt.load_results(first / "out/tests/02-larger", out / "tests/01-b-held-out-b")


def test_resuming_imports_nothing_that_the_file_names(first, tmp_path, monkeypatch):
    monkeypatch.setattr(grid, "_run", lambda *_: 1 / 0)
    (file := tmp_path / "grid.toml").write_text(FILE)
    with pytest.raises(ZeroDivisionError):
        metaopt.experiment(file, tmp_path / "out")
    for old, new in (
        ('"grid_reward.py:paid"', '"unasked:paid"'),
        ('"bbob:f8:i1-2:d2"', '"unasked:problems"'),
        ('["pso"]', '["unasked:Method"]'),
    ):
        file.write_text(FILE.replace(old, new))
        with pytest.raises(InputError, match="--import unasked"):
            metaopt.resume(tmp_path / "out")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("seeds = 2", "sedes = 2", "line 2: unknown key 'sedes'; did you mean 'seeds'"),
        ("seeds = 2", "seeds = [1, 1]", "different seeds"),
        ("seeds = 2", "seeds = 60_000", "120,000 trainings"),
        ("envs = 2", "seed = 2", "list the seeds at the top"),
        ("envs = 2", "env_count = 2", "unknown ppo setting"),
        ('"grid_reward.py:paid"', '"decsent"', "reward=decsent: .*did you mean 'descent'"),
        ('"grid_reward.py:paid"', '"default"', "are the same training"),
        ('["log-error", "grid_reward.py:paid"]', '"descent"', "must be a list"),
        ("[vary]", "[vary]\nsize = { a = { reward = 'descent' } }", "two factors set reward"),
        ('["cma-es"]', '["learned"]', "only a built-in baseline"),
        ("f8:i1-2", "f88:i1-2", "line 25: the test <b>held out</b>: "),
        ("budget = 200", "budjet = 200", "did you mean 'budget'"),
        (FILE[FILE.index("[tests]") :], "", "names no test set"),
    ],
)
def test_a_wrong_file_is_refused_before_any_work(first, old, new, cause, tmp_path):
    (file := tmp_path / "wrong.toml").write_text(FILE.replace(old, new))
    with pytest.raises(InputError, match=f"wrong.toml.*{cause}"):
        metaopt.experiment(file, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_another_folder_is_left_alone(first, tmp_path):
    (tmp_path / "tables").mkdir()
    with pytest.raises(InputError, match="already holds files"):
        metaopt.experiment(Path("grid.toml"), tmp_path)


def ablation(base, variant):
    """From log errors by training seed, function, instance and run."""
    sides = {"a": base, "b": variant}
    logs = {f"{name}-seed{k}": each for name in sides for k, each in enumerate(sides[name])}
    about = {}
    for name in sides:
        about |= seeds_of_a_recipe(*(key for key in logs if key[0] == name), recipe=name)
    aligned = AlignedResults.of(made_up(logs, about))
    found = ablation_table({"test": aligned}, {name: {} for name in aligned.groups})
    return dict(zip(found.headings, found.rows[1], strict=True))


def test_where_only_the_seeds_differ_the_test_is_students():
    base, variant = np.array([[0.0, 0.4, 0.1, 0.3], [-1.0, -0.2, -1.3, -0.5]])
    row = ablation(*(np.tile(each[:, None, None, None], (1, 2, 5, 1)) for each in (base, variant)))
    theirs = stats.ttest_rel(base, variant)
    assert row["Holm's p"] == pytest.approx(theirs.pvalue, rel=0.01) and row["verdict"] == "better"
    assert [row["gain low"], row["gain high"]] == pytest.approx(theirs.confidence_interval())


def test_lucky_training_seeds_are_no_effect():
    rng = np.random.default_rng(0)
    draws = rng.normal(size=(100, 2, 3, 1, 1, 1)) + rng.normal(0, 0.1, (100, 2, 3, 2, 4, 1))
    assert sum(ablation(*each)["Holm's p"] < 0.05 for each in draws) <= 8
    assert ablation(draws[0, 0, :1], draws[0, 0, :1] - 3)["verdict"] == "needs more seeds"
