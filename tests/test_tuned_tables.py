"""A search keeps the tables that its agent writes."""

import csv

import numpy as np

import metaopt
from metaopt.workers.pool import Workers


class Diarist(metaopt.Agent):
    def learn(self):
        self.experience.step(np.zeros((self.experience.count, 1)))
        self.new_rows = {"diary.csv": [{"steps": self.experience.steps, "mood": np.float32(0.5)}]}
        return {}


def test_a_members_folder_has_the_rows_of_every_round(tmp_path, monkeypatch):
    monkeypatch.setattr(Workers, "attempt", lambda _, work, jobs: map(work, jobs))
    monkeypatch.setattr("metaopt.training.tuning.plots.save_plots", lambda *_: None)
    metaopt.tune(
        "pbt", tmp_path, agent=Diarist, env="CartPole-v1", space={"gamma": "linear:0.9:1"},
        members=2, envs=1, steps=30, interval=15, validation_episodes=1, progress=False,
    )  # fmt: skip
    rows = csv.DictReader((tmp_path / "best/diary.csv").read_text().splitlines())
    assert [(row["steps"], row["mood"]) for row in rows] == [(f"{k}", "0.5") for k in range(1, 31)]
