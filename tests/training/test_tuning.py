"""Whole searches: their folders and their failures."""

import csv
import json
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from toy_tasks import Aim, Corridor

import metaopt
from metaopt.agents.checkpoint import load_checkpoint
from metaopt.agents.ppo.agent import PPO
from metaopt.cli.main import main
from metaopt.training.learner import open_learner
from metaopt.training.tuning import make_tuning_config, plots
from metaopt.training.tuning.member import MemberTrainer, RoundJob
from metaopt.workers.pool import Failure, Workers

ROOT = Path(__file__).parents[2]
ATTEMPT, SAVE_PLOTS = Workers.attempt, plots.save_plots
TINY = {
    "env": "Aim-v0", "envs": 4, "steps": 96, "interval": 32, "hidden": 8, "members": 3,
    "fragment": 8, "epochs": 1, "minibatches": 1, "validation_episodes": 8, "progress": False,
}  # fmt: skip


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    """Members run in this process and nothing is drawn, unless a test puts that back."""

    def attempt(_, work, jobs):
        for job in jobs:
            try:
                yield work(job)
            except Exception as error:
                yield Failure(error)

    monkeypatch.setattr(Workers, "attempt", attempt)
    monkeypatch.setattr(plots, "save_plots", lambda *_: None)
    for kind in (Aim, Corridor):
        spec = gymnasium.envs.registration.EnvSpec(
            f"{kind.__name__}-v0", kind, disable_env_checker=True
        )
        monkeypatch.setitem(gymnasium.registry, spec.id, spec)


def table(path):
    with path.open() as file:
        return [{key: float(value) for key, value in row.items()} for row in csv.DictReader(file)]


def document(folder, name):
    return json.loads((folder / f"{name}.json").read_text())


def findings(folder):
    files = [
        (folder / name).read_text() for name in ("metrics.csv", "lineage.json", "schedules.json")
    ]
    return files, [each.tolist() for each in load_checkpoint(folder).actor.values()]


def test_a_search_on_our_environment_gives_an_ordinary_agent(tmp_path, monkeypatch):
    monkeypatch.setattr(plots, "save_plots", SAVE_PLOTS)
    words = (
        f"tune pbt --out {tmp_path} --agent recurrent-ppo --lstm-width 8 --problems bbob:f3,8:d2 "
        "--budget 300 --period 100 --steps 60 --interval 20 --fragment 10 --minibatches 1 "
        "--validation-episodes 4 --members 2 --fitness duels --quantile 0.5"
    )
    assert main([*words.split(), "--space", "learning_rate=log:1e-4:1e-2 epochs=list:1,2"]) == 0
    assert {row["member"] for row in table(tmp_path / "metrics.csv")} == {0, 1}
    assert {"lineage.png", "schedules.png"} <= {path.name for path in tmp_path.iterdir()}
    schedules, validations = document(tmp_path, "schedules"), table(tmp_path / "validation.csv")
    assert max(validations[-2:], key=lambda row: row["fitness"])["member"] == schedules["best"]
    # The best member's logs are its ancestors', under the values that its schedule gives.
    schedule = schedules["members"][schedules["best"]]
    rows = table(tmp_path / "best/metrics.csv")
    assert [row["steps"] for row in rows] == [10, 20, 30, 40, 50, 60]
    for row in rows:
        values = [each["values"] for each in schedule if each["steps"] < row["steps"]][-1]
        fall = 1 - 0.95 * (row["steps"] - 10) / 60
        assert row["learning_rate"] == pytest.approx(values["learning_rate"] * fall)
    assert "score/random-actions" in table(tmp_path / "best/validation.csv")[0]
    ratings = metaopt.league([tmp_path / "best"], "bbob:f3:i1:d2", 300, runs=1, workers=1)
    assert {each.method for each in ratings} == {"best@0", "best@40", "best@60"}
    assert metaopt.minimize(lambda x: x @ x, [(-1, 1)] * 2, budget=50, method=tmp_path).nfev == 50


@pytest.mark.filterwarnings("ignore:where the optimum", "ignore:interval leaves")
def test_without_an_optimum_members_are_measured_against_the_baselines(tmp_path):
    problem = metaopt.function_problem(lambda x: float(np.sum((x - 0.3) ** 2)), [(-1, 1)] * 3)
    metaopt.tune(
        "pbt", tmp_path, problems=[problem], budget=200, period=100, steps=8, interval=8, members=2,
        validation_episodes=2, baselines=["cma-es"], progress=False, workers=1,
    )  # fmt: skip
    last = tmp_path / "best/last.pt"
    with open_learner(load_checkpoint(last).config) as learner:
        expected = learner.task.validate(metaopt.load_policy(last))["score"]
        assert not learner.task.outcomes[:, 2].any()
    assert table(tmp_path / "best/validation.csv")[-1]["score"] == expected


def test_a_copy_trains_from_its_donors_state_with_its_own_values():
    settings = {key: value for key, value in TINY.items() if key != "progress"}
    config = make_tuning_config("pbt", settings | {"final_learning_rate_share": 1})
    with open_learner(config.alone()) as model:
        coach = MemberTrainer(model)
    donor = coach(RoundJob({"learning_rate": 1e-2}, None, 64, (0,))).state["agent"]

    def moved(rate):
        state = {"agent": donor, "times": {"seconds": 0}}
        own = coach(RoundJob({"learning_rate": rate}, state, 96, (1,))).state["agent"]
        assert [each["descent"]["averages"][0]["step"] for each in (donor, own)] == [2, 3]
        assert own["actor"]["filter._extra_state"][0, 0] == 96
        return own["actor"]["head.weight"] - donor["actor"]["head.weight"]

    assert moved(1e-3).abs().max() > 1e-4
    torch.testing.assert_close(moved(1e-3), 10 * moved(1e-4), atol=1e-7, rtol=1e-3)


def test_workers_get_an_environment_registered_here_and_change_nothing(tmp_path, monkeypatch):
    here = metaopt.tune("pbt", tmp_path / "here", **TINY)
    monkeypatch.setattr(Workers, "attempt", ATTEMPT)
    assert findings(metaopt.tune("pbt", tmp_path / "there", workers=2, **TINY)) == findings(here)


class Fragile(PPO):
    """With a large clip it fails in its second round: by NaN weights, or by an exception."""

    def learn(self):
        if self.experience.steps == 32 and self.settings.clip > 0.3:
            if not self.settings.shuffle:
                raise RuntimeError("out of luck")
            self.critic.head.weight.data.fill_(np.nan)
        return super().learn()


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:member")
@pytest.mark.parametrize(
    ("strategy", "shuffle", "cause"),
    [
        ("pbt", True, "loss is not finite"),
        ("pb2", False, "RuntimeError: out of luck"),
        ("random", False, "luck"),
    ],
)
def test_a_failed_member_is_reported_and_replaced(tmp_path, strategy, shuffle, cause):
    settings = TINY | {"members": 4, "quantile": 0.01, "burn_in": 64, "shuffle": shuffle}
    with pytest.warns(UserWarning, match=f"failed in round 2 and goes on with .*{cause}"):
        metaopt.tune(strategy, tmp_path, agent=Fragile, space={"clip": [0.1, 0.4]}, **settings)
    events = [each for each in document(tmp_path, "lineage")["events"] if each["failure"]]
    assert {each["before"]["values"]["clip"] for each in events} == {0.4}
    assert (events[0]["donor"] is None) == (strategy == "random")
    finished = {row["member"] for row in table(tmp_path / "metrics.csv") if row["steps"] == 96}
    assert finished == {0, 1, 2, 3} - {each["member"] for each in events if each["round"] == 3}
    assert load_checkpoint(tmp_path / "best/last.pt").steps == 96


@pytest.mark.filterwarnings("ignore:member")
def test_a_search_stops_when_every_member_keeps_failing(tmp_path):
    with pytest.raises(metaopt.InputError, match=r"every member failed 3 times.*out of luck"):
        metaopt.tune("pbt", tmp_path, agent=Fragile, clip=0.4, shuffle=False, **TINY)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"space": "clip=linear:0.5:0.1"}, "must rise"),
        ({"space": "entropy=log:0:1"}, "above 0"),
        ({"space": "gamma=linear:0.5:1.5"}, "gamma must be from 0 to 1"),
        ({"space": "clip=linear:0.1:nan"}, "must be finite"),
        ({"space": "epochs=linear:1.5:3"}, "whole number"),
        ({"space": "clip=integer:0.5:3"}, "whole ends"),
        ({"space": "clip=list:0.1"}, "two or more"),
        ({"space": "clip=normal:0:1"}, "unknown scale"),
        ({"space": "shuffle=linear:0:1"}, "must be list:A,B"),
        ({"space": {"clip": 0.1}}, "must be linear:LOW:HIGH"),
        ({"space": {}}, "is empty"),
        ({"space": "clp=linear:0.1:1"}, "did you mean 'clip'"),
        ({"space": "hidden=list:8,16"}, "cannot be tuned"),
        ({"space": "minibatch_size=integer:8:1e5"}, "allows minibatch_size = 100000, but"),
        ({"space": "fragment=list:8,16", "whole_episodes": True}, "fragment does not apply"),
        ({"space": "kl_target=log:0.001:0.1"}, "kl_target does not apply"),
        ({"space": "clip=linear:0.1:1", "clip": 0.2}, "in the search space too"),
        ({"repair": lambda values: None}, "must return a dict"),
        ({"repair": lambda values: values | {"epochs": 3}}, "changed epochs"),
        ({"repair": "math:pi"}, "must be a function"),
        ({"members": 1}, "members must be from 2"),
        ({"quantile": 0.6}, "quantile must be from 0 to 0.5"),
        ({"membrs": 3}, "did you mean 'members'"),
        ({"validations": 3}, "does not apply"),
        ({"agent": "dqn"}, "needs one discrete action"),
    ],
)
def test_an_impossible_search_is_refused_before_anything_is_written(tmp_path, settings, message):
    with pytest.raises(metaopt.InputError, match=message):
        metaopt.tune("pbt", tmp_path / "out", env="Aim-v0", **settings)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env": "Pendulum-v1", "validation_episodes": 1}, "no episode ended within a round"),
        ({"fitness": "duels"}, "quantile is too small"),
    ],
)
def test_a_futile_search_says_so(tmp_path, settings, message):
    with pytest.warns(UserWarning, match=message):
        metaopt.tune("pbt", tmp_path, **TINY | {"members": 2, "steps": 64} | settings)


def test_a_missing_box2d_is_named(tmp_path, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("gymnasium.envs.box2d")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "Box2D", None)
    with pytest.raises(metaopt.InputError, match=r"Box2D is not installed.*gymnasium\[box2d\]"):
        metaopt.tune("pb2", tmp_path / "out", env="BipedalWalker-v3")
    assert not list(tmp_path.iterdir())
