"""The trained published agents, by name."""

import shutil

import pytest

import metaopt
from metaopt.agents.checkpoint import load_checkpoint
from metaopt.agents.config import make_config
from metaopt.agents.recipes import RECIPES
from metaopt.results.overlap import LABELS
from metaopt.solvers.lookup import find_method
from metaopt.solvers.shipped import PUBLISHED_AGENTS, shipped_file


def test_every_recipe_is_shipped_as_it_trains_today():
    assert {*PUBLISHED_AGENTS} == RECIPES.keys() and not RECIPES.keys() & {*metaopt.methods()}
    assert sum(shipped_file(name).stat().st_size for name in PUBLISHED_AGENTS) < 3e6
    for name in PUBLISHED_AGENTS:
        given = {"problems": "bbob:f1-3,5,15-17,21:d10", "budget": 20_000, "baselines": []}
        assert (
            load_checkpoint(shipped_file(name)).config.table() == make_config(name, given).table()
        )


def test_they_are_compared_by_name_without_controls():
    results = metaopt.compare(["LDE", "gleet", "de"], "bbob:f1,4:i1:d10", 300, runs=2, workers=1)
    assert [*results.methods] == ["lde", "gleet", "de"]
    assert results.notes == ("gleet reads the optimum, which a real problem does not give.",)
    assert [LABELS[k] for k in results.exposure[:4:2]] == ["unseen instances", "unseen functions"]
    assert "no controls" not in metaopt.summary(results)


@pytest.mark.parametrize(
    ("name", "cause"), [("rl-pso", "at 3-D"), ("rl-das", "at 3-D"), ("gleet", "need the optimum")]
)
def test_a_problem_that_one_cannot_take_is_refused_in_one_line(name, cause):
    with pytest.raises(metaopt.InputError, match=cause) as refusal:
        metaopt.minimize(pytest.fail, [(0, 1)] * 3, budget=300, method=name)
    assert "\n" not in str(refusal.value)


def test_a_users_training_of_that_name_comes_first(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lde").mkdir()
    assert find_method("lde").env == "metaopt/LDE-v0"
    shutil.copy(shipped_file("qlpso"), "lde/best.pt")
    assert find_method("lde").env == "metaopt/QLPSO-v0"


def test_a_saved_search_holds_the_policy(tmp_path):
    search = metaopt.AskTell([(0, 1)] * 2, budget=300, method="lde")
    search.tell(points := search.ask(), points.sum(axis=1))
    search.save(tmp_path / "search.npz")
    assert (metaopt.AskTell.load(tmp_path / "search.npz").ask() == search.ask()).all()
