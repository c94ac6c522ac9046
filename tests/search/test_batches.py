"""Batches of a fixed size, asking while points wait, and checkpoints."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import searches
from scipy.optimize import NonlinearConstraint, rosen
from searches import BOX, Recorder, assert_same, bowl

import metaopt
from metaopt import AskTell, InputError

method, trained = searches.method, searches.trained  # fixtures
pytestmark = pytest.mark.filterwarnings("error:.*no longer repeats")

BALL = NonlinearConstraint(lambda x: x @ x, 0, 2)
KINDS = {
    "plain": {"bounds": BOX},
    "batches": {"bounds": BOX, "batch_size": 7},
    "open": {"x0": [-40, 3, 9], "scale": 0.1},
    "design": {"bounds": BOX, "constraints": BALL, "integrality": [0, 1, 0], "budget": 1_600},
}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "search.npz"


def test_every_batch_has_the_size_whatever_the_method(method):
    shown, settings = [0], {"budget": 200, "method": method, "batch_size": 13}
    result = metaopt.minimize(bowl, BOX, callback=lambda r: shown.append(r.nfev), **settings)
    assert np.diff(shown).tolist() == [13] * 15 + [5]
    with ThreadPoolExecutor(2) as pool:
        assert_same(metaopt.minimize(bowl, BOX, workers=pool.map, **settings), result)


def test_fillers_are_of_use():
    settings = {"budget": 3_200, "batch_size": 32, "method": "nelder-mead"}
    assert metaopt.minimize(rosen, [(-2, 2)] * 6, **settings).fun < 1e-8  # in 100 of its steps


@pytest.mark.parametrize(("kind", "noise"), [("batches", 0.1), ("open", 0), ("design", 0)])
def test_workers_that_finish_in_any_order_stay_busy_through_saves(kind, noise, file):
    settings, rng = KINDS[kind] | {"budget": 400}, np.random.default_rng(0)
    search, running = AskTell(**settings), []
    while not search.done:
        running += list(search.ask(9 - len(running)))
        assert len(running) == 9 or len(search.values) > 360
        x = running.pop(rng.integers(len(running)))
        search.tell(x, bowl(x) + noise * rng.normal())
        if len(search.values) % 130 == 0:
            search.save(file)
            again = AskTell.load(file, constraints=settings.get("constraints"))
            assert_same(again.result(), search.result())
            assert sorted(map(tuple, again.waiting)) == sorted(map(tuple, running))
            running += list(points := search.ask(1))
            assert np.array_equal(again.ask(1), points)
            search.tell(x := running.pop(0), bowl(x) + noise * rng.normal())
    result = search.result()
    assert result.nfev == 400 and ("noisy" in result.message) == bool(noise)
    assert bowl(result.x) < (1_000 if kind == "open" else 0.5)


def test_with_a_batch_size_each_ask_is_new_until_the_budget_is_out():
    search = AskTell(BOX, budget=20, batch_size=8)
    batches = [search.ask() for _ in range(3)]
    assert [*map(len, batches)] == [8, 8, 4] and len(np.unique(np.vstack(batches), axis=0)) == 20
    assert np.array_equal(search.waiting, np.vstack(batches))
    assert len(search.ask()) == len(search.ask(3)) == 0


class Fragile(Recorder):
    def __init__(self, fun, lives):
        super().__init__(fun)
        self.lives = lives

    def __call__(self, x):
        if (lives := self.lives - 1) < 0:
            raise KeyboardInterrupt
        self.lives = lives
        return super().__call__(x)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("is_noisy", [False, True])
def test_the_same_call_goes_on_and_repeats_no_evaluation(kind, is_noisy, file):
    def objective():
        rng = np.random.default_rng(0)
        return lambda x: bowl(x) + is_noisy * rng.normal()

    settings, whole = {"budget": 500} | KINDS[kind], Recorder(objective())
    expected, fun = metaopt.minimize(whole, **settings), Fragile(objective(), 0)
    for fun.lives in 3, 90, 401:
        with pytest.raises(KeyboardInterrupt) as caught:
            metaopt.minimize(fun, checkpoint=file, **settings)
        assert caught.value.result.nfev == len(fun.values)
    fun.lives = 10**6
    for _ in range(2):
        assert_same(metaopt.minimize(fun, checkpoint=file, **settings), expected)
    assert np.array_equal(fun.points, whole.points) and list(file.parent.iterdir()) == [file]


SCRIPT = """
import os, signal, sys, metaopt
calls = open(sys.argv[1] + ".calls", "ab", buffering=0)
def fun(x):
    if calls.tell() == int(os.environ["LAST"]):
        os.kill(os.getpid(), signal.SIGKILL)
    calls.write(b".")
    return float(((x - 0.7) ** 2).sum())
metaopt.minimize(fun, [(-5, 5)] * 3, budget=400, method="de", checkpoint=sys.argv[1])
"""


def test_a_kill_in_the_middle_of_a_batch_loses_nothing(file, monkeypatch):
    for last, code in (177, -signal.SIGKILL), (-1, 0):
        monkeypatch.setenv("LAST", str(last))
        assert subprocess.run([sys.executable, "-c", SCRIPT, file], check=False).returncode == code
        count = len(Path(f"{file}.calls").read_bytes())
        assert len(AskTell.load(file).values) == count == (400 if code == 0 else last)
    assert_same(AskTell.load(file).result(), metaopt.minimize(bowl, BOX, budget=400, method="de"))


def test_a_finished_search_goes_on_with_a_larger_budget(file):
    first = metaopt.minimize(fun := Recorder(rosen), BOX, budget=300, method="de", checkpoint=file)
    search = AskTell.load(file, budget=900)
    later = metaopt.minimize(fun, BOX, budget=900, method="de", checkpoint=file)
    assert later.nfev == len(fun.values) == 900 and later.fun < first.fun / 2
    assert later.history[:300].tolist() == first.history.tolist()
    while not search.done:
        search.tell(points := search.ask(), [*map(rosen, points)])
    assert_same(search.result(), later)
    with pytest.raises(InputError, match="holds 900 points, more than the budget of 300"):
        AskTell.load(file, budget=300)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"bounds": [(-5, 6)] * 3}, "other bounds"),
        ({"bounds": BOX * 2}, "3 coordinates"),
        ({"integrality": True}, "other integer coordinates"),
        ({"constraints": ()}, "other constraints"),
        ({"constraints": NonlinearConstraint(lambda x: x @ x, 0, 3)}, "other constraints"),
        ({"seed": 1}, "the seed 0"),
        ({"method": "pso"}, "the method de"),
        ({"fun": rosen}, "another objective"),
        ({"args": (2,)}, "another objective"),
    ],
)
def test_a_checkpoint_of_another_problem_is_refused_and_kept(change, cause, file):
    settings = {"fun": lambda x, k=1: k * bowl(x), "bounds": BOX, "constraints": BALL}
    settings |= {"budget": 120, "method": "de", "checkpoint": file}
    metaopt.minimize(**settings)
    content = file.read_bytes()
    with pytest.raises(InputError, match=f"is of another search, with {cause}"):
        metaopt.minimize(**settings | change)
    assert file.read_bytes() == content


def test_a_checkpoint_is_for_one_search_at_a_time_and_replaces_no_other_file(file):
    def nested(x):
        return metaopt.minimize(bowl, BOX, budget=9, method="de", checkpoint=file).fun

    with pytest.raises(InputError, match="another search is running"):
        metaopt.minimize(nested, BOX, budget=9, method="de", checkpoint=file)
    file.write_text("my notes")
    with pytest.raises(InputError, match="is not a metaopt ask/tell search"):
        nested(None)
    assert file.read_text() == "my notes"


def test_ask_tell_keeps_its_checkpoint_and_wants_its_constraints_back(file):
    settings = {"budget": 60, "constraints": BALL}
    while not (search := AskTell(BOX, checkpoint=file, **settings)).done:
        search.tell(x := search.ask()[:2], [*map(bowl, x)])
    assert_same(search.result(), metaopt.minimize(bowl, BOX, **settings))
    with pytest.raises(InputError, match=r"give them to AskTell\.load"):
        AskTell.load(file, budget=90).ask()
    with pytest.raises(InputError, match="other constraints"):
        AskTell.load(file, constraints=[BALL, BALL])


@pytest.mark.parametrize("is_loaded", [False, True])
def test_points_that_waited_in_a_file_are_handed_out_once_more(tmp_path, is_loaded):
    path = tmp_path / "search.npz"
    settings = {"budget": 20, "batch_size": 4, "checkpoint": path}
    lost = AskTell(BOX, **settings).ask()
    search = AskTell.load(path) if is_loaded else AskTell(BOX, **settings)
    for _ in range(5):
        search.tell(points := search.ask(None if is_loaded else 4), [bowl(x) for x in points])
    assert search.done and (search.points[:4] == lost).all()


def test_a_checkpoint_notices_a_change_under_noise_or_at_its_best_point(tmp_path):
    rng = np.random.default_rng(0)
    changes = {
        "noisy.npz": lambda x, size: bowl(x) + rng.normal() + size,
        "narrow.npz": lambda x, size: bowl(x) + size * (bowl(x) < 1e-3),
    }
    for name, fun in changes.items():
        metaopt.minimize(fun, BOX, args=(0,), budget=200, checkpoint=tmp_path / name)
        with pytest.raises(InputError, match="another objective"):
            metaopt.minimize(fun, BOX, args=(10,), budget=200, checkpoint=tmp_path / name)
