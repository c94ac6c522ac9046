"""`AskTell` against `minimize`, through saves, other processes and other releases."""

import copy
import math
import shutil
import subprocess
import sys
import threading
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
import searches
from scipy.optimize import NonlinearConstraint
from searches import BOX, Scatter, assert_same, bowl

import metaopt
from metaopt import AskTell, InputError
from metaopt.objectives.box import Box
from metaopt.optimizers.de import DE
from metaopt.search.search_file import load_search

method, trained = searches.method, searches.trained  # fixtures
pytestmark = pytest.mark.filterwarnings("error:.*no longer repeats")


def advance(search, batches=math.inf, fun=bowl):
    while batches > 0 and not search.done:
        points, batches = search.ask(), batches - 1
        search.tell(points, [fun(x) for x in points])
    return search


def holed(x):
    return math.nan if x[0] > 3 else bowl(x)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "search.npz"


def test_it_equals_minimize_through_saves_and_partial_tells(method, file):
    bounds = [*BOX, (2, 2)]
    keywords = {"budget": 500, "method": method, "seed": 3, "x0": [4, 0.1, 0, 2], "target": 1.7}
    expected = metaopt.minimize(holed, bounds, **keywords)
    assert_same(advance(AskTell(bounds, **keywords), fun=holed).result(), expected)

    def restored(search):
        search.save(file)
        again = AskTell.load(file, method=Scatter if method is Scatter else None)
        assert_same(again.result(), search.result())
        return again

    search = restored(AskTell(bounds, **keywords))
    while not search.done:
        points = search.ask()
        search = restored(search)
        assert np.array_equal(search.ask(), points)
        search.tell(points[::-2], [holed(x) for x in points[::-2]])
        search = advance(restored(search), 12, holed)
    assert_same(restored(search).result(), expected)
    np.testing.assert_equal(search.values, [holed(x) for x in search.points])
    assert len(search.values) == expected.nfev


def test_another_process_finishes_it_without_the_training_folder(trained, tmp_path, file):
    folder = shutil.copytree(trained, tmp_path / "agent")
    search = advance(AskTell(BOX, budget=400, method=folder), 5)
    search.ask()
    search.save(file)
    shutil.rmtree(folder)
    script = f"""
import metaopt
search = metaopt.AskTell.load({str(file)!r})
unfinished = metaopt.AskTell([(0, 1)], method="de")  # must not keep the program from ending
unfinished.ask()
while not search.done:
    points = search.ask()
    search.tell(points, [((x - 0.7) ** 2).sum() for x in points])
search.save({str(file)!r})
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=300)
    expected = metaopt.minimize(bowl, BOX, budget=400, method=trained)
    assert_same(AskTell.load(file).result(), expected | {"method": "agent"})


@pytest.mark.parametrize("name", ["de", "pso", "l-shade", "ipop-cma-es"])
def test_other_rounding_does_not_derail_a_replay(name, file, monkeypatch):
    def rugged(x):
        return bowl(x) - 10 * np.cos(6 * x).sum()

    bounds = [(-5, 5)] * 8
    search = advance(AskTell(bounds, budget=30_000, method=name), 200, rugged)
    search.save(file)
    exact = Box.from_unit

    def rounds_otherwise(self, unit_points):
        unit_points *= 1 - 1e-13
        return exact(self, unit_points)

    expected = search.ask()
    monkeypatch.setattr(Box, "from_unit", rounds_otherwise)
    points = AskTell.load(file).ask()
    assert not np.array_equal(points, expected)
    assert points == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("successor", ["jade", "cma-es"])
def test_a_changed_method_keeps_everything_and_goes_on(successor, file):
    search = advance(AskTell(BOX, budget=3_000, method="de"), 4)
    waiting = search.ask()
    search.save(file)
    replace(load_search(file), optimizer=successor).save(file)
    later = AskTell.load(file)
    assert np.array_equal(later.ask(), waiting)
    with pytest.warns(UserWarning, match="de no longer repeats"):
        advance(later, 4)
    later.save(file)
    result = advance(later).result()
    assert np.array_equal(
        later.points[: len(search.points) + len(waiting)], np.vstack([search.points, waiting])
    )
    assert len(np.unique(later.points[:400], axis=0)) >= 397  # but for the checks for noise
    assert result.nfev == len(later.values) == 3_000
    assert result.fun == later.values.min() < 1e-2 * search.result().fun
    assert_same(advance(AskTell.load(file)).result(), result)  # and now without a warning


def test_a_saved_search_keeps_its_parameters_when_defaults_change(file, monkeypatch):
    released = Path(__file__).parents[1] / "data" / "0.1.0" / "ask-tell.npz"
    method = "de:cr=0.3,population=20"
    advance(AskTell(BOX, budget=300, method=method), 3).save(file)
    expected = {
        file: advance(AskTell(BOX, budget=300, method=method)).points,
        released: advance(AskTell.load(released)).points,
    }

    @dataclass(frozen=True)
    class LaterParams(DE.Params):
        f: float = metaopt.setting(0.8, "")
        population: int = metaopt.setting(9, "")

    monkeypatch.setattr(DE, "Params", LaterParams)
    assert len(AskTell(BOX, method="de").ask()) == 9
    for path, points in expected.items():
        assert np.array_equal(advance(AskTell.load(path)).points, points)


@pytest.mark.filterwarnings("ignore:.*no longer repeats")
def test_a_file_of_format_1_opens_whole():
    search = AskTell.load(Path(__file__).parents[1] / "data" / "search-format-1.npz")
    np.testing.assert_equal(search.values, [holed(x) for x in search.points])
    assert (search.result().nfev, len(search.ask())) == (60, 40)
    assert search.points[0].tolist() == [4.0, 0.1, 2.0]
    assert advance(search, fun=holed).result().nfev == 300


def test_a_file_of_format_2_goes_on_with_its_parameters():
    search = AskTell.load(Path(__file__).parents[1] / "data" / "search-format-2.npz")
    np.testing.assert_equal(search.values, [bowl(x) for x in search.points])
    assert (search.result().nfev, len(search.ask())) == (36, 12)
    assert advance(search).result().nfev == 300


def test_a_file_of_format_3_opens_whole():
    ball = NonlinearConstraint(lambda x: x @ x, 0, 4)
    search = AskTell.load(Path(__file__).parents[1] / "data/search-format-3.npz", constraints=ball)
    np.testing.assert_equal(search.values, [bowl(x) for x in search.points])
    assert (search.result().nfev, len(search.waiting)) == (27, 5)
    with pytest.warns(UserWarning, match="no longer repeats"):  # its default was another method
        result = advance(search).result()
    assert result.nfev == 200 and result.x[0] == 1 and result.maxcv == 0


def test_it_opens_without_its_method_and_imports_nothing(file, tmp_path, monkeypatch):
    search = advance(AskTell(BOX, budget=90, method=Scatter), 2)
    search.ask()
    search.save(file)
    monkeypatch.chdir(tmp_path)
    Path("marker.py").write_text("open('imported', 'w').close()")
    for kind in "own", "built-in":
        replace(load_search(file), method="marker:Scatter", method_kind=kind).save(file)
        again = advance(AskTell.load(file), 1)
        assert again.result().nfev == 28
        with pytest.raises(InputError, match=r"marker:Scatter.*give AskTell.load a method"):
            again.ask()
    assert not Path("imported").exists()


def test_misuse_is_refused_and_loses_nothing():
    search = AskTell(BOX, budget=60, method="de")
    assert search.result().x is None
    with pytest.raises(InputError, match=r"call ask\(\) first"):
        search.tell([0, 0, 0], 1.0)
    points = search.ask()
    search.tell(points[0], bowl(points[0]))
    for given, values, message in [
        (points[:2], [1, 2], "row 0 of points does not wait"),
        (points[[1, 1]], [1, 2], "row 1 of points does not wait"),
        (points[1:].round(6), np.ones(49), "every digit"),
        (points[1:], np.ones(48), r"shape \(49,\), not shape \(48,\)"),
        (points[1:3], [1, None], "real number, not None"),
        (points.T, np.ones(50), r"not \(3, 50\)"),
    ]:
        with pytest.raises(InputError, match=message):
            search.tell(given, values)
    search.ask()[:] = 0
    assert (search.result().nfev, search.result().status) == (1, -1)
    assert_same(advance(search).result(), metaopt.minimize(bowl, BOX, budget=60, method="de"))
    with pytest.raises(InputError, match="nothing more to ask: The budget is spent"):
        search.ask()
    with pytest.raises(InputError, match="the search is over"):
        search.tell(points[0], 1.0)


def test_an_interrupted_ask_loses_nothing():
    interrupts = [KeyboardInterrupt()]

    class Interrupted(Scatter):
        def tell(self, points, values):
            if interrupts:
                raise interrupts.pop()
            super().tell(points, values)

    search = advance(AskTell(BOX, budget=90, method=Interrupted), 1)
    with pytest.raises(KeyboardInterrupt):
        search.ask()
    expected = metaopt.minimize(bowl, BOX, budget=90, method=Interrupted)
    assert_same(advance(search).result(), expected)


def test_copies_go_their_own_ways_and_leave_no_thread():
    before = set(threading.enumerate())
    search = advance(AskTell(BOX, budget=300, method="de"), 2)
    twin = advance(copy.deepcopy(search))
    assert_same(advance(copy.deepcopy(search), 1).result(), advance(search, 1).result())
    assert_same(twin.result(), metaopt.minimize(bowl, BOX, budget=300, method="de"))
    del search
    assert set(threading.enumerate()) <= before


def test_a_failed_save_leaves_the_old_file(file, monkeypatch):
    search = advance(AskTell(BOX, method="de"), 1)
    search.save(file)
    with pytest.raises(InputError, match="cannot write"):
        search.save(file / "search.npz")  # a missing folder would be made, but this is a file
    resource = pytest.importorskip("resource")
    advance(search, 20)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        with pytest.raises(InputError, match="cannot write"):
            search.save(file)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert AskTell.load(file).result().nfev == 50


def test_damaged_and_later_files_are_refused(file):
    with pytest.raises(InputError, match="cannot read"):
        AskTell.load(file)
    advance(AskTell(BOX, method="de"), 1).save(file)
    whole, arrays = file.read_bytes(), dict(np.load(file))
    flipped = bytearray(whole)
    flipped[whole.index(arrays["values"].tobytes())] ^= 1
    for content in b"", b"x,y\n1,2\n", whole[:-40], flipped:
        file.write_bytes(content)
        with pytest.raises(InputError, match="damaged"):
            AskTell.load(file)
    for change, message in [
        ({"values": arrays["values"][1:]}, "damaged"),
        ({"values": arrays["values"].astype(object)}, "damaged"),
        ({"format": 5}, "has format 5, but this release reads formats up to 4"),
    ]:
        np.savez(file, **arrays | change)
        with pytest.raises(InputError, match=message):
            AskTell.load(file)
