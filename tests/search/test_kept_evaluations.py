"""No exception, Ctrl-C or save loses an evaluation, and tensors count as the numbers they hold."""

import itertools
import pickle
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from scipy.optimize import Bounds
from searches import BOX, Recorder, Scatter, assert_same, bowl

import metaopt
from metaopt import AskTell, InputError
from metaopt.search.result import BestSoFar

SETTINGS = {"budget": 1_000, "method": "de"}
SAMPLES = Path(__file__).parents[1] / "data" / "0.1.0"


def failing_after(count, error):
    def fun(x):
        if len(recorder.values) == count:
            raise error
        return bowl(x)

    return (recorder := Recorder(fun))


def assert_holds(result, points, values):
    assert (result.nfev, result.success) == (len(values), False)
    assert result.history.tolist() == np.minimum.accumulate(values).tolist()
    assert result.fun == min(values) and np.array_equal(result.x, points[np.argmin(values)])


@pytest.mark.parametrize("kind", [ZeroDivisionError, KeyboardInterrupt, SystemExit, StopIteration])
@pytest.mark.parametrize("workers", [1, map])
@pytest.mark.parametrize("count", [1, 900, 917])
def test_an_exception_carries_every_finished_evaluation(kind, workers, count):
    fun = failing_after(count, error := kind())
    with pytest.raises(kind) as caught:
        metaopt.minimize(fun, BOX, workers=workers, **SETTINGS)
    assert caught.value is error and kind.__name__ in error.result.message
    assert_holds(error.result, fun.points, fun.values)


def test_before_the_first_value_the_result_is_empty():
    with pytest.raises(KeyError) as caught:
        metaopt.minimize(failing_after(0, KeyError()), BOX, **SETTINGS)
    assert (caught.value.result.x, caught.value.result.nfev) == (None, 0)


def test_ctrl_c_while_the_method_loads_carries_an_empty_result(monkeypatch):
    monkeypatch.setattr(
        "metaopt.search.choice.find_method", lambda _: signal.raise_signal(signal.SIGINT)
    )
    with pytest.raises(KeyboardInterrupt) as caught:
        metaopt.minimize(bowl, BOX)
    assert (caught.value.result.x, caught.value.result.nfev) == (None, 0)


def test_the_callback_the_optimizer_and_a_bad_value_lose_nothing():
    class Tiring:
        def __init__(self, dim, budget, rng):
            self.batches = iter(rng.uniform(-1, 1, (3, 5, dim)))

        def ask(self):
            return next(self.batches)

        def tell(self, points, values):
            pass

    for settings, count in ({"callback": lambda so_far: 1 / 0}, 50), ({"method": Tiring}, 16):
        with pytest.raises((ZeroDivisionError, StopIteration)) as caught:
            metaopt.minimize(fun := Recorder(bowl), BOX, **SETTINGS | settings)
        assert len(fun.values) == count
        assert_holds(caught.value.result, fun.points, fun.values)
    fun = Recorder(lambda x: None if len(fun.values) == 70 else bowl(x))
    with pytest.raises(InputError) as caught:
        metaopt.minimize(fun, BOX, **SETTINGS)
    assert_holds(caught.value.result, fun.points, fun.values[:70])


def test_a_real_ctrl_c_in_a_vectorized_objective():
    def fun(points):
        if len(values) >= 100:
            signal.raise_signal(signal.SIGINT)
        asked.extend(points)
        values.extend(map(bowl, points))
        return values[-len(points) :]

    asked, values = [], []
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt) as caught:
            metaopt.minimize(fun, BOX, vectorized=True, **SETTINGS)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert_holds(caught.value.result, asked, values)


def test_ctrl_c_in_the_middle_of_counting(monkeypatch):
    add, turns = BestSoFar.add, itertools.count()

    def interrupted(self, *told):
        if next(turns) == 3:
            self.best = None
            raise KeyboardInterrupt
        add(self, *told)

    monkeypatch.setattr(BestSoFar, "add", interrupted)
    with pytest.raises(KeyboardInterrupt) as caught:
        metaopt.minimize(fun := Recorder(bowl), BOX, **SETTINGS)
    assert_holds(caught.value.result, fun.points, fun.values)


def all_then_raise(function, points):
    """As `multiprocessing.Pool.map`, which gives back nothing if one point fails."""
    with ThreadPoolExecutor(3) as pool:
        futures = [pool.submit(function, point) for point in points]
    return [each.result() for each in futures]


@pytest.mark.parametrize("workers", [all_then_raise, 2])
def test_a_failing_worker_loses_no_finished_evaluation(workers):
    metaopt.minimize(whole := Recorder(bowl), BOX, **SETTINGS)
    fatal = whole.points[97]

    def fun(x):
        return 1 / 0 if np.array_equal(x, fatal) else bowl(x)

    with pytest.raises(ZeroDivisionError) as caught:
        metaopt.minimize(fun, BOX, workers=workers, **SETTINGS)
    result = caught.value.result
    if callable(workers):
        points, values = (np.delete(each[:101], 97, 0) for each in (whole.points, whole.values))
        assert_holds(result, points, values)
    else:  # the other process may be within one of the eight shares
        assert 90 <= result.nfev <= 100 and result.fun == bowl(result.x) <= min(whole.values[:50])


@pytest.mark.parametrize("pack", [list, np.array])
def test_a_map_may_give_values_back_in_any_order(pack):
    def backwards(function, points):
        return pack(pickle.loads(pickle.dumps([function(point) for point in points[::-1]])))

    expected = metaopt.minimize(bowl, BOX, **SETTINGS)
    assert_same(metaopt.minimize(bowl, BOX, workers=backwards, **SETTINGS), expected)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("stand_in", [np.nan, 1e10])
def test_a_map_may_stand_in_for_points_that_fail(order, stand_in):
    def guarded(function, points):
        return [function(x) if x[0] < 2 else stand_in for x in points[::order]]

    expected = metaopt.minimize(lambda x: bowl(x) if x[0] < 2 else stand_in, BOX, **SETTINGS)
    assert_same(metaopt.minimize(bowl, BOX, workers=guarded, **SETTINGS), expected)


def test_a_map_that_changes_the_values_has_the_last_word():
    def negating(function, points):
        return [-function(x) for x in points]

    expected = metaopt.minimize(lambda x: -bowl(x), BOX, **SETTINGS)
    assert_same(metaopt.minimize(bowl, BOX, workers=negating, **SETTINGS), expected)


def test_an_exceptions_own_result_stays_and_an_inner_searchs_does_not():
    (error := RuntimeError()).result = "mine"
    with pytest.raises(RuntimeError):
        metaopt.minimize(failing_after(7, error), BOX, **SETTINGS)
    assert (error.result, error.metaopt_result.nfev) == ("mine", 7)
    with pytest.raises(KeyError) as caught:
        inner = failing_after(25, KeyError())
        metaopt.minimize(
            lambda x: metaopt.minimize(inner, BOX, budget=10, method="de").fun, BOX, **SETTINGS
        )
    assert caught.value.result.nfev == 2


def test_a_comparison_without_a_folder_carries_its_finished_runs():
    def compared(methods, fun):
        return metaopt.compare(methods, metaopt.function_problem(fun, BOX, 0, "bowl"), 100)

    with pytest.raises(KeyboardInterrupt) as caught:
        compared(["de", "pso"], failing_after(450, KeyboardInterrupt()))
    assert caught.value.result.runs.tolist() == compared(["de"], bowl).runs.tolist()
    with pytest.raises(InputError, match="bowl:f1:i1:d3"):
        metaopt.load_results(caught.value.result, compared(["pso"], lambda x: 2 * bowl(x)))
    assert "after 3 of 6 runs" in " ".join(metaopt.summary(caught.value.result).split())


def told(search, batches, fun=bowl):
    for _ in range(batches):
        search.tell(points := search.ask(), [fun(x) for x in points])
    return search


@pytest.mark.parametrize(
    "other",
    [
        lambda: AskTell(BOX, **SETTINGS),
        lambda: told(AskTell(BOX, **SETTINGS), 1),
        lambda: told(AskTell(BOX, **SETTINGS), 3, lambda x: 2 * bowl(x)),
        lambda: told(AskTell(BOX, seed=1, **SETTINGS), 3),
        lambda: told(AskTell(BOX * 2, **SETTINGS), 3),
    ],
)
def test_a_save_replaces_no_evaluation_that_it_lacks(other, tmp_path):
    told(AskTell(BOX, **SETTINGS), 2).save(file := tmp_path / "search.npz")
    content, search = file.read_bytes(), other()
    with pytest.raises(InputError, match=r"holds \d+ evaluations .* overwrite=True"):
        search.save(file)
    assert file.read_bytes() == content and list(tmp_path.iterdir()) == [file]
    search.save(file, overwrite=True)
    assert_same(AskTell.load(file).result(), search.result())


def test_a_search_that_holds_them_all_replaces_the_file(tmp_path):
    file = tmp_path / "search.npz"
    file.touch()
    for batches in 0, 1, 1, 3:
        told(AskTell(BOX, **SETTINGS), batches, lambda x: np.nan if x[0] > 0 else 1).save(file)
    assert len(AskTell.load(file).values) == 151  # with a check for noise


def test_a_save_keeps_waiting_points_and_other_files(tmp_path):
    search, file = AskTell(BOX, **SETTINGS), tmp_path / "search.npz"
    search.ask()
    search.save(file)
    with pytest.raises(InputError, match="holds 50 waiting points"):
        AskTell(BOX, seed=None, **SETTINGS).save(file)
    AskTell(BOX, **SETTINGS).save(file)  # it will ask for the same
    np.savez(file, evaluations=[1.0])
    with pytest.raises(InputError, match="overwrite=True"):
        search.save(file)
    assert np.load(file)["evaluations"] == [1.0]


def test_jobs_that_share_a_file_lose_no_value(tmp_path):
    search, file, start = AskTell(BOX, **SETTINGS), tmp_path / "search.npz", threading.Barrier(4)
    points = search.ask()[:4]
    search.save(file)

    def report(point):
        mine = AskTell.load(file)
        start.wait()
        while True:
            mine.tell(point, bowl(point))
            try:
                return mine.save(file)
            except InputError:
                mine = AskTell.load(file)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(report, points))
    assert np.array_equal(AskTell.load(file).points, points)


@pytest.mark.filterwarnings("ignore:.*no longer repeats")
@pytest.mark.parametrize("name", ["ask-tell.npz", "ask-tell-trained.npz"])
def test_a_released_search_goes_on_in_its_own_file(name, tmp_path):
    stored = dict(np.load(file := shutil.copy(SAMPLES / name, tmp_path)))
    with pytest.raises(InputError, match="evaluations that this search lacks"):
        AskTell(stored["bounds"], method="de").save(file)
    while not (search := AskTell.load(file)).done:
        told(search, 1).save(file)
    count, is_told = len(stored["told"]), stored["told"]
    assert np.array_equal(search.points[:count], stored["points"]) and len(search.values) == 150
    assert np.array_equal(search.values[:count][is_told], stored["values"][is_told])


def with_gradient(numbers):
    return torch.tensor(np.array(numbers, float), requires_grad=True)


def loss(x):
    return with_gradient(bowl(x))


@pytest.mark.parametrize("pack", [list, tuple, torch.stack, lambda each: [[one] for one in each]])
def test_tell_takes_tensors_with_gradients(pack):
    search = AskTell(BOX, budget=100, method="de")
    while not search.done:
        points = search.ask()
        search.tell(list(with_gradient(points)), pack([loss(x) for x in points]))
    assert_same(search.result(), metaopt.minimize(bowl, BOX, budget=100, method="de"))


def test_a_failure_may_stand_among_tensors_of_one_number():
    points = (search := AskTell(BOX, budget=100, method="de")).ask()[:2]
    search.tell(points, [np.nan, loss(points[1])[None]])
    np.testing.assert_array_equal(search.values, [np.nan, bowl(points[1])])


def test_tensors_stand_wherever_numbers_do():
    plain = {"x0": [1, 2, 3], "target": 0.5}
    expected = metaopt.minimize(bowl, BOX, **SETTINGS, **plain)
    given = SETTINGS | {key: with_gradient(each) for key, each in plain.items()}
    box, limits = with_gradient(BOX), Bounds(0, 0)
    limits.lb, limits.ub = box.T
    for bounds in box, [tuple(pair) for pair in box], limits:
        assert_same(metaopt.minimize(loss, bounds, **given), expected)
    assert_same(metaopt.minimize(lambda x: [loss(x)], box, workers=map, **given), expected)
    rows = metaopt.minimize(lambda xs: [loss(x) for x in xs], box, vectorized=True, **given)
    assert_same(rows, expected)
    problem = metaopt.function_problem(loss, box, with_gradient(0))
    assert problem(with_gradient([1, 2, 3])) == bowl(np.array([1, 2, 3]))
    assert metaopt.minimize(lambda x: loss(x).bfloat16(), BOX, **SETTINGS).fun < 0.1


def test_parts_and_actions_may_be_tensors_with_gradients():
    class Tracked(Scatter):
        def ask(self):
            return with_gradient(super().ask())

    found = [metaopt.minimize(bowl, BOX, budget=50, method=each).fun for each in (Tracked, Scatter)]
    assert found[0] == found[1]

    def best(form):
        env = gymnasium.make("metaopt/Parameter-v0", problems="bbob:f1:d2").unwrapped
        env.reset(seed=0)
        return env.step(form([0.25, 0.5]))[4]["best"]

    assert best(with_gradient) == best(np.array)
