"""Stored files keep their meaning when defaults change, and an environment needs no preset."""

import dataclasses
import json
import shutil
import tomllib
from pathlib import Path

import gymnasium
import pytest
import torch
from make_samples import DATA, OURS, TRAININGS, checkpoint_facts, members_in_this_process

import metaopt
from metaopt.agents.catalogue import AGENTS
from metaopt.agents.config import RunSettings, make_config
from metaopt.envs import registry
from metaopt.envs.steering import ParameterActions
from metaopt.training.tuning import TuningSettings, make_tuning_config

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SAMPLES = DATA / "0.1.0"
LATER_DEFAULTS = {
    "budget_per_dim": (50,), "period": 7, "best_by": "descent", "baselines": ("pso",), "seed": 3,
    "minibatch_size": 2, "continuous_entropy": 0.5, "fitness_episodes": 3, "kl_target": 0.5,
    "hidden": (5,), "gamma": 0.5, "clip": 0.9, "tau": 0.5, "n_step": 3, "members": 3,
}  # fmt: skip


@pytest.fixture(autouse=True)
def _among_copies(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAMPLES, tmp_path / "samples"))
    monkeypatch.setattr("metaopt.training.tuning.plots.save_plots", lambda *_: None)


@pytest.fixture
def change_defaults(monkeypatch):
    """Changes the settings' defaults, the presets, and the default of an environment's option."""

    def change():
        for kind in RunSettings, TuningSettings, *(each.settings for each in AGENTS.values()):
            values = [LATER_DEFAULTS.get(f.name, f.default) for f in dataclasses.fields(kind)]
            monkeypatch.setattr(kind.__init__, "__defaults__", tuple(values))
        later = {"period": 9, "best_by": "descent", "gamma": 0.25, "steps": 64}
        for kind in AGENTS.values():
            presets = {env: each | later for env, each in kind.settings.presets.items()}
            monkeypatch.setattr(kind.settings, "presets", presets)
        monkeypatch.setattr(ParameterActions.__init__, "__defaults__", ("pso", None))
        assert make_config("ppo", {}).table().items() >= {("period", 9), ("minibatch_size", 2)}

    return change


def weights(folder):
    actor = torch.load(Path(folder, "last.pt"), weights_only=True)["actor"]
    return {name: tensor.tolist() for name, tensor in actor.items()}


@pytest.mark.parametrize("name", TRAININGS)
def test_a_checkpoint_and_its_config_keep_their_meaning(name, change_defaults):
    def meaning():
        agent, file = TRAININGS[name][0], f"{name}/last.pt"
        table = make_config(agent, {}, f"{name}/config.toml").table()
        found = [table, metaopt.load_policy(file).config, checkpoint_facts(file)]
        if name != "pendulum":
            results = metaopt.compare(file, "bbob:f3:i1:d2", 300, runs=1, controls=False)
            found.append(results.runs["best"].tolist())
        return found

    before = meaning()
    change_defaults()
    assert meaning() == before


def test_a_tuning_config_keeps_its_meaning(change_defaults):
    change_defaults()
    stored = tomllib.loads(Path("tuning/config.toml").read_text("utf-8"))
    table = make_tuning_config("pbt", {}, "tuning/config.toml").table()
    added_since = {
        "joint_ratio": False, "normalize_advantages": True, "refresh_targets": False,
        "tanh_means": False, "deviation_range": [], "head_hidden": [], "value_hidden": [],
        "shared_noise": 0.0,
    }  # fmt: skip
    assert json.loads(json.dumps(table)) | {"format": 1} == stored | added_since


@pytest.mark.parametrize(("name", "result"), [("ppo", ""), ("erl-re2", ""), ("tuning", "best")])
def test_a_journal_keeps_its_meaning(name, result, change_defaults):
    shutil.copytree(f"unfinished/{name}", "again")
    with members_in_this_process():
        before = metaopt.resume(f"unfinished/{name}")
        change_defaults()
        after = metaopt.resume("again")
    assert weights(after / result) == weights(before / result)


@pytest.mark.parametrize("half", ["rl", "evolution"])
def test_a_config_that_leaves_idle_settings_out_trains_the_same_weights(half, change_defaults):
    small = OURS | {"test_episodes": 1, half: False}
    small = {key: value for key, value in small.items() if key != "learning_rate"}
    metaopt.train("erl-re2", "first", **small)
    change_defaults()
    metaopt.train("erl-re2", "second", config="first/config.toml", workers=1)
    assert weights("second") == weights("first")


def test_a_new_seed_joins_those_in_stored_results(change_defaults):
    # As if the setting had been added since these results were stored.
    document = json.loads((file := Path("results/results.json")).read_bytes())
    del document["methods"]["ppo"]["training"]["config"]["value_clip"]
    file.write_text(json.dumps(document))
    change_defaults()
    metaopt.train("ppo", "ppo-1", config="ppo/config.toml", seed=1, workers=1)
    metaopt.train("ppo", "other", config="ppo/config.toml", seed=2, clip=0.3, workers=1)
    new = metaopt.compare(["ppo-1", "other"], "problems.toml", 120, runs=1, controls=False)
    findings = metaopt.verdict(metaopt.load_results("results", new))
    assert {each.method for each in findings} == {"ppo (2 seeds)", "other"}


class Idler(metaopt.Agent):
    def learn(self):
        self.experience.step(self.rng.integers(2, size=(self.experience.count, 1)).astype(float))
        return {}


@pytest.mark.parametrize("agent", [*AGENTS, Idler])
def test_a_new_environment_trains_with_general_defaults(agent, monkeypatch):
    like = registry.ENVIRONMENTS[
        {"erl-re2": "parameter", "q-learning": "qlpso"}.get(agent, "operator")
    ]
    new = dataclasses.replace(like, name="new", id="metaopt/New-v0")
    monkeypatch.setitem(registry.ENVIRONMENTS, "new", new)
    monkeypatch.setattr(registry, "VERSIONS", (*registry.VERSIONS, new))
    monkeypatch.setitem(gymnasium.registry, "metaopt/New-v0", None)  # so that it is removed again
    del gymnasium.registry["metaopt/New-v0"]
    registry.register()
    general = make_config(agent, {"env": "new"})
    assert general.learning == type(general.learning)() and general.run.steps == RunSettings().steps
    small = {"env": "new", "problems": "bbob:f1:d2", "budget": 200, "steps": 8, "envs": 2}
    small |= {"hidden": 4, "validation_episodes": 1, "workers": 1}
    small |= {"critic_hidden": 4} if agent == "erl-re2" else {}
    metaopt.train(agent, "trained", validations=1, **small)
    space = {"space": "gamma=linear:0.9:1"} if agent is Idler else {}
    with members_in_this_process():
        metaopt.tune("pbt", "tuned", agent=agent, members=2, interval=8, **small, **space)
    for folder in "trained", "tuned":
        assert metaopt.minimize(sum, [(0, 1)] * 2, budget=200, method=folder).nfev == 200
