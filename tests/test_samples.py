"""What release 0.1.0 stored opens whole. `facts.json` holds what that release read from it."""

import csv
import json
import re
import shutil
import tomllib
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from make_samples import DATA, checkpoint_facts, results_facts, resumed_facts
from searches import BOX, bowl

import metaopt
from metaopt.agents.config import make_config
from metaopt.files.formats import read_arrays
from metaopt.results.aligned import AlignedResults
from metaopt.results.elo import rate
from metaopt.training.operator_comparison import STATES_KIND
from metaopt.training.tuning import make_tuning_config

SAMPLES = DATA / "0.1.0"
FACTS = json.loads((SAMPLES / "facts.json").read_bytes())
AGENTS = ["ppo", "dqn", "recurrent-ppo", "erl-re2"]


@pytest.fixture(autouse=True)
def _among_copies(tmp_path, monkeypatch):
    """Nothing is drawn, to save time."""
    monkeypatch.chdir(shutil.copytree(SAMPLES, tmp_path / "samples"))
    monkeypatch.setattr("metaopt.reports.figures.draw_figures", lambda aligned: ())
    monkeypatch.setattr("metaopt.training.tuning.plots.save_plots", lambda *_: None)


def rows(path):
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8").splitlines()))


def assert_holds(config, file):
    stored = tomllib.loads(Path(file).read_text(encoding="utf-8"))
    assert stored.pop("format") == 1
    assert {
        key: each for key, each in json.loads(json.dumps(config)).items() if key in stored
    } == stored


@pytest.mark.parametrize("file", [name for name in FACTS if name.endswith(".pt")])
def test_a_checkpoint_acts_as_it_did(file):
    for key, found in checkpoint_facts(file).items():
        assert found == pytest.approx(FACTS[file][key], rel=1e-5, abs=1e-5)


@pytest.mark.parametrize("name", [*AGENTS, "rl-das", "pendulum"])
def test_a_training_folder(name):
    policy = metaopt.load_policy(f"{name}/last.pt")
    assert_holds(policy.config, file := f"{name}/config.toml")
    assert make_config(policy.config["agent"], {}, file).table() == policy.config
    assert [int(row["steps"]) for row in rows(f"{name}/validation.csv")] == [0, policy.steps]
    if name == "pendulum":
        metaopt.load_policy("pendulum/last.pt", env=gymnasium.make("Pendulum-v1"))
        return
    results = metaopt.compare(f"{name}/last.pt", "bbob:f1:i1:d2", 200, runs=1, controls=False)
    assert results.exposure.tolist() == [2 if name == "rl-das" else 1]
    (trace,) = results.traces.values()
    assert trace["score"][:, 1].tolist() == [
        float(r["score"]) for r in rows(f"{name}/validation.csv")
    ]
    assert trace["mean_return"][-1, 1] == float(rows(f"{name}/metrics.csv")[-1]["mean_return"])


def test_a_tuning_folder():
    config = make_tuning_config("pbt", {}, "tuning/config.toml")
    assert_holds(config.table(), "tuning/config.toml")
    (event,) = json.loads(Path("tuning/lineage.json").read_bytes())["events"]
    schedules = json.loads(Path("tuning/schedules.json").read_bytes())
    assert schedules["members"][event["member"]][-1]["values"] == event["values"]
    tuned = schedules["members"][schedules["best"]][-1]["values"]
    last = metaopt.load_policy("tuning/best/checkpoints/step-48.pt")
    assert tuned and tuned.items() <= last.config.items()
    assert metaopt.minimize(bowl, BOX, budget=70, method="tuning").nfev == 70


def test_a_saved_population():
    stored, again = (
        rows("operators/operators.csv"),
        metaopt.compare_operators("erl-re2/last.pt", "again", episodes=1),
    )
    assert [row["operator"] for row in rows(again / "operators.csv")] == [
        row["operator"] for row in stored
    ]
    with read_arrays(Path("operators/states.npz"), STATES_KIND, 1) as states:
        assert [*states] == [f"policy_{row['policy']}" for row in stored]
        # An episode's first observation comes before any action.
        assert states["policy_0"][0] == pytest.approx(np.load(again / "states.npz")["policy_0"][0])


def test_a_problem_set():
    problems = metaopt.problem_set("problems.toml")
    names = ["bbob:f1:i1:d2", "bbob:f8:i1:d2", "cec2021-101:f2:i1:d2", "applied:f5:i1:d3"]
    assert [*map(str, problems.problems())] == names
    assert problems.shares == pytest.approx([0.6, 0.2, 0.2])


@pytest.mark.parametrize("folder", ["results", "league"])
def test_results(folder):
    results, written = metaopt.report(folder, "again"), rows(f"{folder}/runs.csv")
    # That release scored log errors even where an optimum was unknown.
    logs, names = np.log10(results.runs["error"].clip(1e-8)), results.runs["method"]
    scores = {name: logs[names == name].mean() for name in results.methods}
    facts = results_facts(folder) | (scores if results.best_seen.any() else {})
    assert facts == pytest.approx(FACTS[folder])
    assert results.curves[:, -1].tolist() == [float(row["error"]) for row in written]
    assert results.about[results.methods[0]].training["config"]["period"] == 100
    assert "metaopt 0.1.0" in Path("again/report.html").read_text(encoding="utf-8")
    assert metaopt.load_results(f"{folder}/runs.csv").runs.tolist() == results.runs.tolist()


def test_old_results_merge_with_new_ones():
    new = metaopt.compare("pso", "problems.toml", 120, runs=1)
    merged = metaopt.load_results("results", new)
    assert np.array_equal(merged.curves[-len(new.runs) :][:3], new.curves[:3])
    assert {each.kind for each in metaopt.verdict(merged)} >= {"random", "constant", "blind"}


def test_a_checkpoint_is_still_the_one_that_its_results_describe():
    now = metaopt.compare("ppo", "bbob:f1:i1:d2", 10, runs=1, controls=False).about["ppo"]
    then = metaopt.load_results("results").about["ppo"]
    assert (now.recipe, now.training["weights"]) == (then.recipe, then.training["weights"])


def test_a_leagues_ratings_follow_from_its_runs():
    stored = json.loads(Path("league/league.json").read_bytes())["ratings"]
    assert {each["method"]: each["steps"] for each in stored} == {
        "ppo@0": 0,
        "ppo@48": 48,
        "de": None,
    }
    again = rate(AlignedResults.of(metaopt.load_results("league/runs.csv")))[0]
    assert sorted(again, reverse=True) == pytest.approx([each["rating"] for each in stored])


@pytest.mark.filterwarnings("ignore:.*no longer repeats")
@pytest.mark.parametrize("file", ["ask-tell.npz", "ask-tell-trained.npz"])
def test_an_ask_tell_search(file):
    shutil.rmtree("ppo")
    search, stored = metaopt.AskTell.load(file), np.load(file)
    assert search.points[0].tolist() == [4, 0.1, 2]
    assert search.values == pytest.approx([bowl(x) for x in stored["points"][stored["told"]]])
    assert np.array_equal(search.ask(), stored["points"][~stored["told"]])
    while not search.done:
        search.tell(points := search.ask(), [bowl(x) for x in points])
    assert search.result().nfev == 150


@pytest.mark.filterwarnings("ignore::UserWarning")  # another processor may not repeat an episode
@pytest.mark.parametrize("name", [*AGENTS, "tuning"])
def test_an_unfinished_training_goes_on_from_its_state(name):
    found = resumed_facts(f"unfinished/{name}")
    assert found == FACTS[f"unfinished/{name}"] and 0 < found["from"] < 48 <= found["to"]


def test_an_unfinished_comparison_keeps_its_runs():
    stored = dict(np.load("unfinished/comparison/resume/batch-0-0.npz"))
    results = metaopt.load_results(metaopt.resume("unfinished/comparison"))
    assert results.methods == ["de", "pso"]
    assert results.runs["best"][stored["runs"]].tolist() == stored["best"].tolist()
    # A time does not repeat, so this one can only have come from the file.
    assert results.seconds[stored["runs"]].sum() == pytest.approx(stored["seconds"], rel=1e-9)


def test_no_sample_names_a_place_on_a_machine():
    for file in (path for path in SAMPLES.rglob("*") if path.is_file()):
        assert not re.search(rb"/(home|Users|tmp|work|root)/|[A-Z]:\\\\\w", file.read_bytes()), file
