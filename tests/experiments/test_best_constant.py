"""The search for the best constant action."""

import json

import numpy as np
import pytest
from gymnasium import spaces
from interruptions import killed_at_write

import metaopt
from metaopt.agents.networks.actions import ActionLayout
from metaopt.envs.episodes import Episodes, make_actions
from metaopt.experiments import best_constant
from metaopt.objectives.problem_set import VALIDATION_INSTANCES
from metaopt.results.results import collect_results
from metaopt.solvers.policy_method import ConstantActions, PolicyMethod
from metaopt.solvers.run_list import RunList
from metaopt.solvers.tester import run_methods


class Midpoint:
    def __init__(self, width):
        self.width = width

    def act(self, observations, uniforms):
        return np.zeros((len(observations), self.width))


class Aim:
    """Its action is the point that it evaluates, so the best constant is the optimum."""

    space, names = spaces.Box(-1, 1, (100,)), [f"coordinate{k}" for k in range(100)]

    def __init__(self, dim, budget, rng):
        self.point = np.full(dim, -1.0)

    def act(self, action):
        self.point = np.array(action, float)

    def ask(self):
        return self.point[None]

    def tell(self, points, values):
        pass


class Switches(Aim):
    space = spaces.Tuple([spaces.Discrete(3)] * 100)
    names = tuple(f"switch{k}-{state}" for k in range(100) for state in ("low", "off", "high"))

    def act(self, action):
        self.point = np.array(action) - 1.0


def test_it_beats_a_well_set_de_and_never_sees_a_test_run(monkeypatch):
    searched, play = [], best_constant._play
    monkeypatch.setattr(
        best_constant, "_play", lambda *given: searched.extend(given[-1]) or play(*given)
    )
    problems, agent = "bbob:f2,8,10:i1,1000:d5", PolicyMethod("a", "mixed", {}, Midpoint(3))
    results = metaopt.compare([agent], problems, 2_500, runs=1, workers=1)
    instances = {trial.run.problem.instance for trial in searched}
    assert 1000 not in instances and instances <= {*VALIDATION_INSTANCES}
    pbest = make_actions("mixed", {}).names.index("current-to-pbest/1/bin")
    actions = {"found": results.traces["a/constant-tuned"]["action"], "known": (pbest, 0.4, 0.8)}
    line_up = [
        PolicyMethod(name, "mixed", {}, ConstantActions(each)) for name, each in actions.items()
    ]
    again = collect_results(run_methods(line_up, metaopt.problem_set(problems), 2_500)).scores()
    assert again["found"] == results.scores()["a/constant-tuned"] < again["known"]
    assert "a/constant-tuned is " in metaopt.summary(results)


@pytest.mark.filterwarnings("ignore:.*given optimum")
@pytest.mark.parametrize(
    ("actions", "centre", "optimum", "bound"),
    [
        (Aim, 0.6, 0, 0.1),
        (Aim, 0.6, None, 0.1),
        (Aim, 0.6, 20, 0.1),  # only the search undercuts this optimum
        (Aim, 0.6, 300, 0.1),  # every run would end on its first point
        (Switches, np.repeat([1, -1], [90, 10]), 0, 40),
    ],
)
def test_a_hundred_actions_are_searched_under_short_names(actions, centre, optimum, bound):
    def distance(x):
        return np.sum((x - centre) ** 2)

    problem = metaopt.function_problem(distance, [(-1, 1)] * 100, optimum)
    agent = PolicyMethod("a", "parameter", {"actions": actions}, Midpoint(100))
    results = metaopt.compare([agent], problem, 2, runs=1)
    best = dict(results.runs[["method", "best"]].tolist())
    assert best["a/constant-tuned"] == min(best.values()) < bound
    assert max(map(len, best)) <= 20 and max(map(len, results.notes)) < 200


def test_a_complete_grid_needs_no_search():
    results = metaopt.compare([PolicyMethod("a", "operator", {}, Midpoint(1))], "bbob:f1:i1:d2", 60)
    assert "a/constant-tuned" not in results.methods and not results.notes


def test_validation_runs_keep_the_proportions_of_the_test():
    plan = RunList(metaopt.problem_set("bbob:f1-2:i1-3:d2 + bbob:f3:i1-6:d3"), 100)
    runs = best_constant.validation_runs(plan, 8)
    assert [(run.problem.function, run.problem.dim) for run in runs] == [
        *[(1, 2)] * 2, *[(2, 2)] * 2, *[(3, 3)] * 4
    ]  # fmt: skip
    assert len({run.seed for run in runs} - {*plan.seeds}) == 8


def test_agents_share_a_search_that_survives_a_kill(tmp_path, monkeypatch):
    monkeypatch.setattr("metaopt.reports.figures.draw_figures", lambda _: ())
    agents = [PolicyMethod(name, "parameter", {}, Midpoint(2)) for name in "ab"]
    played, begin = [], Episodes.begin

    def counted(self, rows, problems, seeds):
        played.extend(each for each in problems if each.instance >= 1000)
        begin(self, rows, problems, seeds)

    monkeypatch.setattr(Episodes, "begin", counted)
    expected = metaopt.compare(agents, "bbob:f8:i1:d2", 200)
    whole, played[:] = len(played), []
    with killed_at_write(32):
        metaopt.compare(agents, "bbob:f8:i1:d2", 200, out=tmp_path)
    assert 0.2 * whole < len(played) < 0.8 * whole
    metaopt.resume(tmp_path)
    assert whole <= len(played) < 1.1 * whole  # the kill costs one batch
    runs = metaopt.load_results(tmp_path).runs
    assert runs.tolist() == expected.runs.tolist()
    assert len({*runs["error"][np.char.endswith(runs["method"], "-tuned")]}) == 3


def test_a_journal_lists_and_numbers_the_methods_as_the_release_did(tmp_path):
    """The digest and the files' names are those that 0.1.0 writes for this job."""
    aiming = PolicyMethod("b", "parameter", {"actions": Aim}, Midpoint(100))
    line_up = [PolicyMethod("a", "mixed", {}, Midpoint(3)), aiming, "de"]
    with killed_at_write(12):
        metaopt.compare(line_up, "bbob:f1:i1:d100", 2, runs=1, out=tmp_path)
    inputs = json.loads((tmp_path / "resume" / "job.json").read_bytes())["inputs"]
    assert inputs["the list of methods"] == "771f561498b52a4c"
    assert all((tmp_path / "resume" / f"batch-{k}-0.npz").exists() for k in (0, 51, 55))


def test_controls_in_a_box_without_an_upper_bound():
    class Open(Aim):
        space, names = spaces.Box(10, np.inf, (1,)), ("size",)

        def act(self, action):
            self.point = np.tanh(np.array(action, float) / 100)

    released = Midpoint(1)
    released.layout = ActionLayout(Open.space)
    released.layout.scale_boxes(opens=False)
    problem = metaopt.function_problem(lambda x: abs(x[0] - np.tanh(0.7)), [(-1, 1)], 0, "seventy")
    agent = PolicyMethod("a", "parameter", {"actions": Open}, released)
    best = dict(metaopt.compare([agent], problem, 2, runs=1).runs[["method", "best"]].tolist())
    assert best["a/blind"] == best["a"] and best["a/constant-tuned"] < 0.01
