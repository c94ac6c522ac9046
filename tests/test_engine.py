"""The engine's accounts, against what the objective itself saw."""

import _thread
import threading
import weakref

import numpy as np
import pytest

import metaopt
from metaopt.agents.networks.actions import ActionLayout
from metaopt.engine import engine
from metaopt.engine.ledger import TARGETS
from metaopt.envs.episodes import Episodes
from metaopt.envs.registry import VERSIONS
from metaopt.inputs.collector import no_collections
from metaopt.objectives.bbob.suite import BBOB, BBOBEvaluator
from metaopt.objectives.problem import Problem
from metaopt.solvers.lookup import find_method
from metaopt.solvers.method import Run
from metaopt.solvers.policy_method import PolicyMethod, RandomActions


def watched(inner, seen):
    def fun(x):
        seen.append(inner(x))
        return seen[-1]

    return metaopt.function_problem(fun, inner.bounds, inner.optimum)


@pytest.mark.parametrize("method", ["de", "l-shade", "ipop-cma-es"])
@pytest.mark.parametrize(("function", "solved"), [(1, True), (24, False)])
def test_curves_and_hits_sit_at_true_evaluation_counts(method, function, solved):
    inner, seen = metaopt.problem("bbob", function, 1, 3), []
    results = metaopt.compare([method], watched(inner, seen), budget=6_003, runs=1)
    errors = np.minimum.accumulate(seen) - inner.optimum
    (run,) = results.runs
    assert run["evaluations"] == len(seen)
    assert (run["best"], run["error"]) == (min(seen), errors[-1])
    assert (errors[-1] <= 1e-8 < errors[-2]) if solved else len(seen) == 6_003
    assert results.marks[[0, -1]].tolist() == [1, 6_003]
    assert results.curves[0].tolist() == errors[np.minimum(results.marks, len(seen)) - 1].tolist()
    first_hits = [np.argmax(errors <= t) + 1 if errors[-1] <= t else 0 for t in TARGETS]
    assert results.hits[0].tolist() == first_hits


def test_results_ignore_the_line_up_the_batch_and_the_workers():
    everything = metaopt.compare(["de", "cma-es", "pso"], "bbob:i1-3:d2,5", 700, runs=2, workers=2)
    alone = metaopt.compare(["cma-es"], "bbob:f17:i2:d5", 700, runs=1, seed=1)
    (row,) = np.flatnonzero(everything.runs == alone.runs[0].astype(everything.runs.dtype))
    assert everything.curves[row].tolist() == alone.curves[0].tolist()


def test_suites_mix_in_one_batch():
    problems = [metaopt.problem("cec2022", 4, 1, 5), metaopt.problem("bbob", 3, 1, 4)]
    problems.append(metaopt.function_problem(lambda x: x @ x, [(-1, 2)] * 2, 0.0))
    runs, method = [Run(problem, 0) for problem in problems], find_method("l-shade")
    alone = [method.run([run], 500).errors[0] for run in runs]
    assert method.run(runs, 500).errors.tolist() == alone


def test_global_random_state_is_left_alone():
    before = np.random.get_state()[1].tolist(), np.random.get_state()[2]  # noqa: NPY002
    metaopt.compare(["de"], "bbob:f1:d2", 100)
    assert (np.random.get_state()[1].tolist(), np.random.get_state()[2]) == before  # noqa: NPY002


def test_runs_that_queue_up_end_as_they_would_alone():
    """More runs than go together, with two evaluators, and budgets that end at different times."""
    listed = [metaopt.problem_set(f"{suite}:f1-10:i1-2:d10,20") for suite in ("bbob", "cec2022")]
    problems = [each for pair in zip(*(s.problems() for s in listed), strict=True) for each in pair]

    def finish(numbers):
        engine, optimizer = find_method("l-shade").allocate(len(numbers), 20, 3_000)
        rows = np.arange(len(numbers))
        for row, number in enumerate(numbers):
            engine.load(row, problems[number], 0, 3_000 - 31 * number)
        engine.start(optimizer, rows)
        engine.advance(optimizer, rows, 1_000)
        assert ((engine.used >= 1_000) | engine.finished).all()
        engine.advance(optimizer, rows, 3_000)
        assert engine.finished.all()
        return engine.board.status.tolist()

    numbers = range(len(problems))
    assert finish(numbers) == [finish([number])[0] for number in numbers]


@pytest.mark.parametrize("method", ["de", "ipop-cma-es", "learned"])
def test_the_compiled_loop_equals_the_one_in_python(method, monkeypatch):
    listed = metaopt.problem_set("bbob:f1-24:i1:d3").problems()
    runs = [Run(each, 0) for each in [*listed, metaopt.problem("cec2022", 4, 1, 3)]]

    def finish(change):
        with monkeypatch.context() as patch:
            change(patch)
            ended = find_method(method).run(runs, 1_500)
        return ended.board.status.tolist(), ended.ledger.curves.tolist(), ended.ledger.hits.tolist()

    def only_starts(self, ask, tell, queue, drive=engine.Engine._drive_in_python):
        is_opening = method == "learned" and not self.ledger.accounts["pause_at"][queue].any()
        assert ask.__name__ == "ask_first" or is_opening
        drive(self, ask, tell, queue)

    compiled = finish(lambda patch: patch.setattr(engine.Engine, "_drive_in_python", only_starts))
    assert compiled == finish(lambda patch: patch.setattr(engine, "is_in_kernels", lambda _: False))


def test_the_compiled_loop_lets_ctrl_c_through():
    run, method, budget = Run(metaopt.problem("bbob", 24, 1, 40), 0), find_method("de"), 10**8
    method.run([run], 200)  # compiles
    (driven, optimizer), rows = method.allocate(1, 40, budget), np.arange(1)
    driven.load(0, *run)
    driven.start(optimizer, rows)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, _thread.interrupt_main).start()
        driven.advance(optimizer, rows, budget)
    assert not driven.finished[0]


def test_an_evaluator_that_extends_a_compiled_one_is_called_in_every_generation():
    class Raised(BBOBEvaluator):
        def evaluate(self, slots, points, counts, values, unit_box):
            super().evaluate(slots, points, counts, values, unit_box)
            values[slots] += 1_000

    suite = type("Suite", (BBOB,), {"evaluator": Raised})()
    assert 1_000 <= find_method("de").run([Run(Problem(suite, 1, 1, 2), 0)], 500).errors[0] < 1_001


@pytest.mark.parametrize("env", [each.id for each in VERSIONS])
def test_a_finished_batch_frees_its_memory_at_once(env):
    chooser = RandomActions(ActionLayout.of(Episodes(env, 1, [3], 400)))
    method, runs = PolicyMethod("", env, {}, chooser), [Run(metaopt.problem("bbob", 24, 1, 3), 0)]
    method.run(runs, 400)  # the compiler keeps its first arguments for a while
    with no_collections():
        status = weakref.ref(method.run(runs, 400).board.status)
        assert status() is None
