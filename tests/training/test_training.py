"""The trainer's folder, its configs, and the trained agent as a method."""

import csv
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch
from interruptions import killed_at_write

import metaopt
from metaopt.agents.checkpoint import load_checkpoint
from metaopt.agents.config import make_config
from metaopt.cli.main import main

ROOT = Path(__file__).parents[2]
SMALL = {
    "problems": "bbob:d3", "budget": 600, "steps": 1_500, "envs": 8, "validations": 3,
    "validation_episodes": 24, "progress": False,
}  # fmt: skip


def table(path):
    with path.open() as file:
        return [{key: float(value) for key, value in row.items()} for row in csv.DictReader(file)]


def weights(folder):
    return torch.cat([each.ravel() for each in load_checkpoint(folder / "last.pt").actor.values()])


@pytest.fixture(scope="module", params=["ppo", "recurrent-ppo", "dqn"])
def folder(request, tmp_path_factory):
    return metaopt.train(request.param, tmp_path_factory.mktemp(request.param), **SMALL)


def test_the_logs_cover_the_run(folder):
    rows = table(folder / "metrics.csv")
    last = rows[-1]
    assert 1_500 <= last["steps"] < 1_508
    assert np.all(np.diff([row["steps"] for row in rows]) > 0)
    assert np.isfinite(list(last.values())).all()
    assert {"mean_return", "loss", "mean_descent", "mean_evaluations"} <= last.keys()
    assert sum(last[key] for key in last if key.startswith("action/")) == pytest.approx(1)
    assert sum(key.startswith(("probability/", "q_value/")) for key in last) == len(
        load_checkpoint(folder).actions
    )
    events = b"".join(path.read_bytes() for path in folder.glob("events.out.tfevents*"))
    assert b"mean_return" in events
    assert b"validation/score/l-shade" in events


def test_the_best_checkpoint_is_the_best_validated(folder):
    rows = table(folder / "validation.csv")
    best = min(reversed(rows), key=lambda row: (row["score"], row["evaluations"]))
    assert len(rows) == 4
    assert load_checkpoint(folder).steps == best["steps"]
    assert load_checkpoint(folder / "last.pt").steps == rows[-1]["steps"]
    with pytest.warns(metaopt.SeenInstancesWarning):
        again = metaopt.compare([folder, "l-shade"], "bbob:i1000:d3", 600, runs=1, controls=False)
    scores = again.scores()
    assert (scores[folder.name], scores["l-shade"]) == (best["score"], best["score/l-shade"])


def test_the_stored_config_repeats_the_run_and_another_seed_does_not(folder, tmp_path):
    config = folder / "config.toml"
    agent, state = tomllib.loads(config.read_text())["agent"], torch.get_rng_state()
    again = metaopt.train(agent, tmp_path / "again", config=config, progress=False)
    other = metaopt.train(agent, tmp_path / "other", config=config, seed=1, progress=False)
    assert torch.equal(weights(again), weights(folder))
    assert not torch.equal(weights(other), weights(folder))
    assert torch.equal(torch.get_rng_state(), state)


def test_an_agents_result_ignores_its_batch(folder):
    def errors(problems):
        runs = metaopt.compare([folder], problems, 1_003, runs=1, controls=False).runs
        own = runs[(runs["instance"] == 3) & (runs["dim"] == 5)]
        return own[own["function"] > 20]["error"].tolist()

    assert errors("bbob:i1-4:d2,5") == [errors(f"bbob:f{f}:i3:d5")[0] for f in range(21, 25)]


@pytest.mark.parametrize("budget", [3, 1_003])
def test_an_agent_spends_exactly_the_budget(folder, budget):
    seen = []
    result = metaopt.minimize(
        lambda x: seen.append(x @ x) or seen[-1], [(-1, 2)] * 4, budget=budget, method=folder
    )
    assert (len(seen), min(seen)) == (budget, result.fun)


@pytest.mark.parametrize(
    ("agent", "settings"),
    [
        ("dqn", {"env": "operator", "batch_size": 32, "n_step": 3}),
        ("ppo", {"env": "parameter", "optimizer": "pso", "reward": "improved"}),
        ("ppo", {"env": "metaopt/Mixed-v0"}),
        ("recurrent-ppo", {"config": ROOT / "runs/recurrent-ppo-moba.toml", "lstm_width": 8}),
        ("ppo", {"config": ROOT / "runs/ppo-rllib.toml", "env": "parameter", "epochs": 1}),
        ("ppo", {"config": ROOT / "runs/rl-das-ppo.toml", "budget": 3_000, "period": 500}),
        ("dqn", {"config": ROOT / "runs/rl-das-dqn.toml", "budget": 3_000, "batch_size": 50}),
    ],
)
def test_agents_train_in_the_other_environments(tmp_path, agent, settings):
    folder = metaopt.train(agent, tmp_path, **SMALL | {"steps": 200, "validations": 1} | settings)
    assert np.isfinite(table(folder / "metrics.csv")[-1]["loss"])
    runs = metaopt.compare([folder], "bbob:f24:i1:d3", 2_000, runs=1).runs
    assert runs["evaluations"][0] == 2_000


@pytest.mark.parametrize(
    ("agent", "env"), [("ppo", "Pendulum-v1"), ("ppo", "Blackjack-v1"), ("dqn", "CartPole-v1")]
)
def test_agents_train_on_any_gymnasium_id(tmp_path, agent, env):
    metaopt.train(agent, tmp_path, env=env, steps=900, envs=4, validations=1, progress=False)
    last = table(tmp_path / "metrics.csv")[-1]
    assert np.isfinite([last["mean_return"], last["loss"]]).all()
    policy = metaopt.load_policy(tmp_path)
    flat = policy.act(np.zeros((1, policy.actor.inputs)), np.zeros((1, 1)))
    assert policy.layout.to_space(flat)[0] in policy.layout.space
    with pytest.raises(metaopt.InputError, match=f"trained on {env}"):
        metaopt.compare([tmp_path], "bbob", 10)


def test_a_run_without_an_update_says_so(tmp_path):
    with pytest.warns(UserWarning, match="too few for a single update"):
        metaopt.train("dqn", tmp_path, **SMALL | {"steps": 8, "validations": 1})


def test_flags_override_the_file_which_overrides_the_defaults(tmp_path):
    path = tmp_path / "config.toml"
    path.write_text('\ufeffLearning-Rate = 0.5\r\nbudget = 2e3\r\nseed = 4\r\nenv = "Operator"\r\n')
    config = make_config("ppo", {"seed": 0, "hidden": "8,4"}, path)
    assert (config.run.seed, config.run.budget, config.run.env) == (0, 2_000, "operator")
    assert (config.learning.learning_rate, config.learning.hidden) == (0.5, (8, 4))
    assert config.learning.gamma == 1.0


def test_a_baseline_may_be_an_object_and_the_shipped_policy_has_a_name():
    from metaopt.optimizers.l_shade import LShade

    baselines = make_config("ppo", {"baselines": ["de", LShade]}).run.baselines
    assert baselines == ("de", "metaopt.optimizers.l_shade:LShade")
    assert metaopt.load_policy("learned").layout.choices


def test_the_example_objective_is_fitted():
    script = ROOT / "problems/own_objective.py"
    assert "[2.  0.4 6.  1. ]" in subprocess.check_output([sys.executable, script], text=True)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_baselines_take_parameters_however_they_are_given(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    methods = ["de:f=0.7,cr=0.3", "de", "de:population=9,mutation=best/1"]
    Path("list.toml").write_text(f"baselines = {methods}")
    Path("text.toml").write_text(f"baselines = {', '.join(methods)!r}")
    for settings, file in ({"baselines": methods}, None), ({}, "list.toml"), ({}, "text.toml"):
        assert make_config("ppo", settings, file).run.baselines == tuple(methods)

    command = "train ppo --problems bbob:f3:d2 --budget 400 --steps 8 --validation-episodes 1"
    command += f" --validations 1 --workers 1 --baselines {','.join(methods)} --out"
    assert main([*command.split(), "whole"]) == 0
    with killed_at_write(4):
        main([*command.split(), "cut"])
    assert not Path("cut/last.pt").exists()
    monkeypatch.chdir("whole")  # stored names must not be taken for paths
    metaopt.resume("../cut", baselines=",".join(methods))
    expected = metaopt.compare([*methods, "."], "bbob:f3:i1000:d2", 400, runs=1, controls=False)
    assert len({expected.scores()[name] for name in methods}) == 3
    for row in table(Path("validation.csv")) + table(Path("../cut/validation.csv")):
        for name in methods:
            assert row[f"score/{name}"] == pytest.approx(expected.scores()[name])
    assert len(expected.traces["whole"]["score"]) == 2  # the log is read back
