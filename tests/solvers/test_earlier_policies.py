"""What was stored with `learned` goes on with its policy, after the package has got another."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from interruptions import contents, killed_at_write
from scipy.optimize import rosen
from searches import BOX, assert_same

import metaopt
from metaopt import AskTell
from metaopt.results.aligned import AlignedResults
from metaopt.search.choice import Choice
from metaopt.search.search_file import load_search
from metaopt.solvers import learned
from metaopt.solvers.lookup import find_method, learned_policy, with_policy
from metaopt.solvers.shipped import FIRST_POLICY, POLICY_INPUT, earlier_file

DATA = Path(__file__).parents[1] / "data"
# What `learned` has been, and lastly the present one.
EVERY_POLICY = [FIRST_POLICY, "88a4efdf8ffa07c1"]
QUIET = {"workers": 1, "progress": False}

pytestmark = pytest.mark.filterwarnings("error:.*no longer repeats")


@pytest.fixture
def upgrade(monkeypatch, tmp_path_factory):
    """`learned` is the first policy until this is called, and then has its weights reversed."""
    first, later = earlier_file(FIRST_POLICY), tmp_path_factory.mktemp("later") / "learned.pt"
    with zipfile.ZipFile(first) as old, zipfile.ZipFile(later, "w") as new:
        for name in old.namelist():
            content = old.read(name)
            if name.startswith("archive/data/") and name != "archive/data/0":  # not the moments
                content = np.frombuffer(content, "<f4")[::-1].tobytes()
            new.writestr(name, content)

    def ship(file):
        monkeypatch.setattr(learned, "shipped_file", lambda _: file)
        learned.load_learned.cache_clear()

    ship(first)
    yield lambda: ship(later)
    learned.load_learned.cache_clear()


def advance(search, until=np.inf):
    while not search.done and len(search.values) < until:
        points = search.ask()
        search.tell(points, [rosen(x) for x in points])
    return search


def as_format_3(file):
    with np.load(file) as stored:
        arrays = dict(stored)
    header = json.loads(arrays["header"].item())
    del header["policy"]
    np.savez(file, **arrays | {"header": json.dumps(header), "format": 3})


def test_every_policy_that_was_shipped_is_kept():
    present = find_method("learned")
    assert learned_policy(present) == EVERY_POLICY[-1]
    assert [learned_policy(with_policy(present, each)) for each in EVERY_POLICY] == EVERY_POLICY


def test_a_file_of_format_4_goes_on_with_its_policy():
    search = AskTell.load(DATA / "search-format-4.npz")
    assert search.values == pytest.approx([rosen(x) for x in search.points])
    assert len(search.values) >= 150 and len(search.waiting)
    assert advance(search).result().nfev == 600


@pytest.mark.parametrize("is_recorded", [True, False])
@pytest.mark.parametrize("method", ["learned", "auto"])
def test_a_saved_search_keeps_its_policy(method, is_recorded, upgrade, tmp_path):
    file, settings = tmp_path / "search.npz", {"budget": 600, "method": method}
    expected = advance(AskTell(BOX, **settings))
    advance(AskTell(BOX, **settings), 200).save(file)
    if not is_recorded:
        as_format_3(file)
    saved = file.read_bytes()
    upgrade()
    assert not np.array_equal(advance(AskTell(BOX, **settings)).points, expected.points)

    def stops(so_far):
        return so_far.nfev > 300

    for go_on in (
        lambda: advance(AskTell.load(file), 300).save(file),
        lambda: advance(AskTell.load(file, method=method, budget=600), 300).save(file),
        lambda: advance(AskTell(BOX, checkpoint=file, **settings), 300),
        lambda: metaopt.minimize(rosen, BOX, checkpoint=file, callback=stops, **settings),
    ):
        file.write_bytes(saved)
        go_on()
        assert load_search(file).policy == FIRST_POLICY
        search = advance(AskTell.load(file))
        assert np.array_equal(search.points, expected.points)
        assert_same(search.result(), expected.result())


def test_a_new_search_records_the_present_policy(upgrade, tmp_path):
    upgrade()
    advance(AskTell(BOX, budget=300), 100).save(file := tmp_path / "search.npz")
    assert load_search(file).policy == learned_policy(find_method("learned")) != FIRST_POLICY
    assert_same(advance(AskTell.load(file)).result(), advance(AskTell(BOX, budget=300)).result())


def test_auto_turns_to_the_present_policy_if_it_ran_only_baselines(upgrade, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Choice, "_automatic", lambda _: [("de", 1.0)])
        (before := advance(AskTell(BOX, budget=300), 100)).save(file := tmp_path / "search.npz")
    as_format_3(file)
    upgrade()
    assert load_search(file).policy == learned_policy(find_method("learned"))
    with pytest.warns(UserWarning, match="no longer repeats"):
        after = advance(AskTell.load(file))
    assert np.array_equal(after.points[: len(before.points)], before.points)
    assert after.result().nfev == 300


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("metaopt.reports.figures.draw_figures", lambda _: ())


@pytest.mark.parametrize("command", ["compare", "league"])
def test_an_unfinished_job_keeps_its_policy(command, upgrade, tmp_path, no_figures):
    def start(out):
        getattr(metaopt, command)(["de", "learned"], "bbob:f8:i1:d2", 200, out=out, **QUIET)

    start(tmp_path / "whole")
    with killed_at_write(4):
        start(tmp_path / "cut")
    assert [*tmp_path.glob("cut/resume/batch-*")]
    upgrade()
    metaopt.resume(tmp_path / "cut", progress=False)
    assert contents(tmp_path / "cut") == contents(tmp_path / "whole")


def test_a_job_that_began_without_controls_for_learned_ends_so(upgrade, tmp_path, no_figures):
    arguments = ["learned", "de"], "bbob:f8:i1:d2", 200
    expected = metaopt.compare(*arguments, controls=False, **QUIET).runs
    with killed_at_write(4):
        metaopt.compare(*arguments, controls=False, out=tmp_path, **QUIET)
    job = tmp_path / "resume" / "job.json"
    job.write_text(job.read_text().replace('"controls": false', '"controls": true'))
    upgrade()
    results = metaopt.load_results(metaopt.resume(tmp_path, progress=False))
    assert results.runs.tolist() == expected.tolist()


@pytest.mark.filterwarnings("ignore:.*too few for a single update")
@pytest.mark.parametrize("is_recorded", [True, False])
def test_a_training_validates_against_the_policy_that_it_began_with(is_recorded, upgrade, tmp_path):
    def start(out):
        metaopt.train(
            "ppo", out, problems="bbob:f8:d3", budget=400, steps=40, envs=2, validations=1,
            validation_episodes=2, baselines=["learned"], **QUIET,
        )  # fmt: skip

    start(tmp_path / "whole")
    with killed_at_write(4):
        start(tmp_path / "cut")
    table = json.loads((job := tmp_path / "cut/resume/job.json").read_text())
    assert table["inputs"][POLICY_INPUT] == FIRST_POLICY
    if not is_recorded:
        del table["inputs"][POLICY_INPUT]
        job.write_text(json.dumps(table))
    upgrade()
    metaopt.resume(tmp_path / "cut", progress=False)
    cut, whole = (contents(tmp_path / each)["validation.csv"] for each in ("cut", "whole"))
    assert cut == whole


@pytest.mark.parametrize("file", ["", "runs.csv"])
@pytest.mark.parametrize("problems", ["bbob:f8:i1:d2", "bbob:f9:i1:d2"])
def test_the_results_of_two_policies_are_not_pooled(problems, file, upgrade, tmp_path):
    old = metaopt.compare("learned", "bbob:f8:i1:d2", 200, controls=False, **QUIET)
    old.save(tmp_path)
    upgrade()
    new = metaopt.compare("learned", problems, 200, controls=False, **QUIET)
    assert metaopt.load_results(tmp_path / file).methods == ["learned"]
    merged = metaopt.load_results(tmp_path / file, new)
    assert merged.methods == ["learned (0.1.0)", "learned"]
    assert merged.runs["best"].tolist() == [*old.runs["best"], *new.runs["best"]]
    assert metaopt.load_results(merged, old).methods == merged.methods
    if "f8" in problems and not file:
        assert AlignedResults.of(merged).is_shipped("learned (0.1.0)")
        assert "learned (0.1.0) is the policy" in metaopt.summary(merged)
