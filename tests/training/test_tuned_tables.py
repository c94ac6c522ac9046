"""What a search keeps for each member: its agent's tables, and its best checkpoint."""

import csv

import numpy as np
import pytest
import torch

import metaopt
from metaopt.training.tuning.record import TuningRecord
from metaopt.workers.pool import Workers


class Diarist(metaopt.Agent):
    def learn(self):
        self.experience.step(np.zeros((self.experience.count, 1)))
        self.new_rows = {"diary.csv": [{"steps": self.experience.steps, "mood": np.float32(0.5)}]}
        return {"loss": torch.ones((), requires_grad=True) / 4}


@pytest.fixture(autouse=True)
def _in_this_process_without_figures(monkeypatch):
    monkeypatch.setattr(Workers, "attempt", lambda _, work, jobs: map(work, jobs))
    monkeypatch.setattr("metaopt.training.tuning.plots.save_plots", lambda *_: None)


def test_a_members_folder_has_the_rows_of_every_round(tmp_path):
    metaopt.tune(
        "pbt", tmp_path, agent=Diarist, env="CartPole-v1", space={"gamma": "linear:0.9:1"},
        members=2, envs=1, steps=30, interval=15, validation_episodes=1, progress=False,
    )  # fmt: skip
    rows = csv.DictReader((tmp_path / "best/diary.csv").read_text().splitlines())
    assert [(row["steps"], row["mood"]) for row in rows] == [(f"{k}", "0.5") for k in range(1, 31)]
    rows = csv.DictReader((tmp_path / "best/metrics.csv").read_text().splitlines())
    assert {row["loss"] for row in rows} == {"0.25"}


@pytest.mark.filterwarnings("ignore:where the optimum is unknown")
def test_a_released_searchs_scores_are_put_on_the_scale_of_ranks(tmp_path, monkeypatch):
    def save_and_stop(record, journal, save=TuningRecord.save):
        save(record, journal)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(TuningRecord, "save", save_and_stop)
        metaopt.tune(
            "pbt", tmp_path, agent=Diarist, env="operator", problems="applied:f4", budget=100,
            space={"gamma": "linear:0.9:1"}, members=2, envs=1, steps=4, interval=2, baselines=(),
            validation_episodes=2, progress=False,
        )  # fmt: skip
    state = torch.load(file := tmp_path / "resume/state.pt")
    del state["has_ranks"]
    for history in state["careers"]:
        history["lowest_badness"] = (-8.0, 100.0)
    torch.save(state, file)
    metaopt.resume(tmp_path, progress=False)
    assert metaopt.load_policy(tmp_path / "best/best.pt").steps == 4  # the latest of equals
