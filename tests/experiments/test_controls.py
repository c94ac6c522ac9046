"""Controls, recipes, seen and unseen labels, and leagues, on real agents."""

import json
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import cocoex
import ioh
import numpy as np
import pytest
from scipy import stats

import metaopt
from metaopt.agents.networks.actions import ActionLayout
from metaopt.cli.main import main
from metaopt.envs.episodes import make_actions
from metaopt.objectives.problem_set import TRAINING_INSTANCES, describe_problems, spell_problems
from metaopt.results.aligned import AlignedResults
from metaopt.results.overlap import LABELS, SeenInstancesWarning, measure_overlap
from metaopt.results.results import collect_results
from metaopt.solvers.controls import constant_actions, fixed_controls
from metaopt.solvers.lookup import find_method
from metaopt.solvers.method import About
from metaopt.solvers.policy_method import PolicyMethod
from metaopt.solvers.tester import run_methods

TINY = {"steps": 60, "budget": 400, "validations": 2, "validation_episodes": 2, "progress": False}
SPLITS = Path(__file__).parents[2] / "problems" / "splits"


def train(folder, **settings):
    return metaopt.train("ppo", folder, **TINY | {"problems": "bbob:f1-2:d3"} | settings)


@pytest.fixture(scope="module")
def agents(tmp_path_factory):
    folder = tmp_path_factory.mktemp("agents")
    return [train(folder / f"ppo-{seed}", seed=seed, workers=seed + 1) for seed in (0, 1)]


class Scripted:
    """A policy of the first feature, which is the share of the budget used, from −1 to 1."""

    def __init__(self, early, late):
        self.early, self.late = early, late

    def act(self, observations, uniforms):
        return np.where(observations[:, :1] < 0, self.early, self.late).astype(float)


def errors(results, method):
    return results.runs["error"][results.runs["method"] == method].tolist()


@pytest.mark.parametrize(
    ("env", "options", "count", "example", "flat"),
    [
        ("operator", {}, 16, "rand/1/exp", [1]),
        ("parameter", {}, 16, "f50-cr90", [0, 0.8]),
        ("parameter-v0", {"optimizer": "pso"}, 27, "inertia50-own_pull17-swarm_pull83",
         [0, -0.66, 0.66]),
        ("mixed", {}, 48, "rand/1/bin-f80-cr90", [0, 0.6, 0.8]),
    ],
)  # fmt: skip
def test_constant_grids(env, options, count, example, flat):
    constants = constant_actions(make_actions(env, options))
    assert len(constants) == count
    assert constants[example].action == pytest.approx(flat)


@pytest.mark.parametrize(
    ("env", "options", "early", "late"),
    [
        ("operator", {}, [2], [5]),
        ("parameter", {}, [0.25, 0.75], [-0.5, -0.5]),
        ("mixed", {}, [2, 0.25, 0.75], [5, -0.5, -0.5]),
    ],
)
def test_a_policy_of_the_clock_equals_its_blind_schedule(env, options, early, late):
    agent = PolicyMethod("a", f"{env}-v0", options, Scripted(early, late))
    results = metaopt.compare([agent, "de"], "bbob:f8,15:i1:d3,5", 500, runs=1)
    assert errors(results, "a/blind") == errors(results, "a") != errors(results, "a/random")
    plain_de = {"operator": "rand/1/bin", "parameter": "f50-cr90", "mixed": "rand/1/bin-f50-cr90"}
    assert errors(results, f"a/constant-{plain_de[env]}") == pytest.approx(
        errors(results, "de"), 1e-3
    )


def test_controls_in_rl_das():
    agent = PolicyMethod("a", "rl-das", {"period": 500}, Scripted([1], [1]))
    results = metaopt.compare([agent], "bbob:f8:i1:d3", 2_000, runs=2)
    assert errors(results, "a") == errors(results, "a/constant-madde") == errors(results, "a/blind")
    assert len(results.methods) == 6


def test_results_do_not_depend_on_workers_or_line_up(agents):
    together = metaopt.compare(["de", *agents], "bbob:f8,15:i1-2:d2,3", 400, workers=3)
    alone = metaopt.compare([agents[1]], "bbob:f8,15:i1-2:d2,3", 400)
    assert len(alone.methods) == 3 + len(make_actions("portfolio", {}).names)
    for method in alone.methods:
        assert errors(alone, method) == errors(together, method)
    assert errors(together, "ppo-0/blind") != errors(together, "ppo-1/blind")
    assert np.array_equal(alone.traces["ppo-1"]["shares"], together.traces["ppo-1"]["shares"])
    without = metaopt.compare([agents[1]], "bbob:f8,15:i1-2:d2,3", 400, controls=False)
    assert without.runs.tolist() == alone.runs[alone.runs["method"] == "ppo-1"].tolist()


def test_shared_controls_run_once(agents):
    calls = []
    bowl = metaopt.function_problem(lambda x: calls.append(x) or 1 + x @ x, [(-1, 1)] * 3, 0.0)
    results = metaopt.compare(agents, bowl, 100, runs=1)
    shared = sum(name.startswith(("ppo-1/random", "ppo-1/constant")) for name in results.methods)
    assert len(calls) == 100 * (len(results.methods) - shared)


def test_only_seeds_of_one_recipe_are_grouped(agents, tmp_path):
    copy = shutil.copytree(agents[0], tmp_path / "copy")
    other = train(tmp_path / "other", seed=2, entropy=0.1)
    line_up = [*agents, copy, other, agents[0] / "last.pt"]
    aligned = AlignedResults.of(metaopt.compare(line_up, "bbob:f1:i1:d3", 100, runs=2))
    assert aligned.with_role("agent") == ["ppo (2 seeds)", "copy", "other", "ppo-0-last"]
    assert aligned.groups["ppo/blind"].members == ("ppo-0/blind", "ppo-1/blind")
    assert aligned.groups["ppo/random"].members == ("ppo-0/random",)


def test_seeds_of_one_name_from_separate_jobs_are_told_apart_and_grouped(agents, tmp_path):
    def job(source, name, problems="bbob:f1:i1-2:d3"):
        folder = shutil.copytree(source, tmp_path / str(len(list(tmp_path.iterdir()))) / name)
        return metaopt.compare([folder], problems, 100, runs=1)

    jobs = [job(agent, "ppo") for agent in agents]
    aligned = AlignedResults.of(metaopt.load_results(*jobs))
    assert aligned.groups["ppo (2 seeds)"].members == ("ppo-seed0", "ppo-seed1")
    assert aligned.groups["ppo/blind"].members == ("ppo-seed0/blind", "ppo-seed1/blind")
    folds = metaopt.load_results(jobs[0], job(agents[1], "ppo", "bbob:f2:i1-2:d3"))
    assert AlignedResults.of(folds).with_role("agent") == ["ppo"]
    with pytest.raises(metaopt.InputError, match="pso stands for different methods"):
        metaopt.load_results(job(agents[0], "pso"), metaopt.compare(["pso"], "bbob:f3:d3", 100))


def test_a_function_without_shift_or_rotation_has_no_unseen_instances(tmp_path):
    agent = train(tmp_path / "ppo", problems="cec2021-000:f1:d3")
    with pytest.warns(UserWarning, match="was trained or validated on 5 of the 5"):
        metaopt.compare([agent], "cec2021-000:f1:d3", 100, runs=1, controls=False)


def test_an_untrained_checkpoint_is_pointed_out(agents):
    results = metaopt.compare([agents[0] / "checkpoints" / "step-0.pt"], "bbob:f1:d3", 100, runs=1)
    assert "is the untrained network" in " ".join(metaopt.summary(results).split())


def test_an_untrained_agent_rarely_beats_random_actions_and_a_planted_one_does(agents):
    stored = find_method(agents[0] / "checkpoints" / "step-0.pt").chooser

    class OtherDraws:
        """With the control's own random numbers it would mostly make the same runs."""

        def act(self, observations, uniforms):
            return stored.act(observations, uniforms * 2**20 % 1)

    untrained = PolicyMethod("untrained", "portfolio", {}, OtherDraws())
    actions = make_actions("portfolio", {})
    random, cma = fixed_controls(actions)["random"], [actions.names.index("newton-nearby")]
    others = {"planted": Scripted(cma, cma), "planted/random": random, "untrained/random": random}
    line_up = [
        untrained,
        *(PolicyMethod(name, "portfolio", {}, each) for name, each in others.items()),
    ]
    trials, counts = 40, Counter()
    for trial in range(trials):
        problems = metaopt.problem_set(f"bbob:f1,2,10,14:i{4 * trial + 1}-{4 * trial + 4}:d4")
        found = metaopt.verdict(collect_results(run_methods(line_up, problems, 600, seed=trial)))
        counts.update(each.method for each in found if each.outcome == "better")
    assert counts["untrained"] <= stats.binom.ppf(0.99, trials, 0.05)
    assert counts["planted"] >= 0.8 * trials


def test_random_actions_follow_the_prior():
    actions = make_actions("portfolio", {})
    uniforms = np.linspace(0, 1, 10_000, endpoint=False)[:, None]
    flat = fixed_controls(actions)["random"].act(uniforms, uniforms)
    shares = ActionLayout(actions.space).summary(flat)
    assert shares == pytest.approx(np.divide(actions.prior, sum(actions.prior)), abs=2e-4)


def test_labels_outlive_the_problem_file(tmp_path):
    file = tmp_path / "set.toml"
    file.write_text(
        '[[problems]]\nsuite = "bbob"\nfunctions = [1]\ninstances = [2, 4]\ndims = [3]\n'
    )
    agent = train(tmp_path / "agent", problems=file)
    file.unlink()
    expected = {
        ("bbob", 1, 2): "seen instances", ("bbob", 1, 1000): "seen instances",
        ("bbob", 1, 3): "unseen instances", ("bbob", 2, 2): "unseen functions",
        ("cec2021", 1, 2): "unseen suite",
    }  # fmt: skip
    problems = [metaopt.problem(*key, dim=3) for key in expected]
    with pytest.warns(SeenInstancesWarning, match="2 of the 5 test problems"):
        results = metaopt.compare([agent, "de"], problems, 100, runs=1, controls=False)
    assert [LABELS[code] for code in results.exposure[:5]] == list(expected.values())
    assert "trained or validated on the problems of 2 of its 5 runs" in metaopt.summary(results)


@pytest.mark.parametrize(
    ("split", "label"),
    [("instance", "unseen instances"), ("suite", "unseen suite")]
    + [(f"function-{fold}", "unseen functions") for fold in (1, 2, 3)],
)
def test_split_files(split, label):
    trained_on, tested_on = (
        metaopt.problem_set(SPLITS / f"{split}-{p}.toml") for p in ("train", "test")
    )
    about = About(training={"trained_on": describe_problems(trained_on, TRAINING_INSTANCES)})
    assert {LABELS[code] for code in measure_overlap("a", about, tested_on.problems())} == {label}


@pytest.mark.parametrize(
    ("suite", "labels"),
    [
        ("ma-bbob", ["unseen instances", "unseen instances", "unseen suite"]),
        ("kinked-bbob", ["unseen instances", "unseen functions", "unseen suite"]),
    ],
)
def test_suites_built_on_bbob_are_not_new_to_it(suite, labels):
    seen = {"suite": suite, "functions": [[1, 1]], "instances": [[1, 1]], "dims": [[10, 10]]}
    problems = [metaopt.problem(*key) for key in [("bbob", 1), ("bbob", 2), ("cec2022", 1)]]
    codes = measure_overlap("a", About(training={"trained_on": [seen]}), problems)
    assert [LABELS[code] for code in codes] == labels


def test_other_libraries_bbob_is_not_new_either():
    seen = {"suite": "bbob", "functions": [[1, 1]], "instances": [[1, 1]], "dims": [[2, 2]]}
    expected = [
        (ioh.get_problem(1, 1, 2), "seen instances"),
        (cocoex.BareProblem("bbob", 1, 2, 1), "seen instances"),
        (ioh.get_problem(1, 2, 2), "unseen instances"),
        (ioh.get_problem(1, 1, 2, ioh.ProblemClass.SBOX), "unseen instances"),
        (ioh.get_problem(2, 1, 2), "unseen functions"),
    ]
    problems = [metaopt.function_problem(each) for each, _ in expected]
    with pytest.warns(SeenInstancesWarning, match="2 of the 5"):
        codes = measure_overlap("a", About(training={"trained_on": [seen]}), problems)
    assert [LABELS[code] for code in codes] == [label for _, label in expected]


def test_a_report_spells_problems_as_they_are_typed():
    text = "bbob:f1-2,5:i1-3:d2 + applied:f5:i1:d3"
    assert spell_problems(describe_problems(metaopt.problem_set(text), range(1))) == text


def test_learned_is_a_baseline_to_other_agents(agents):
    results = metaopt.compare([agents[0], "learned"], "bbob:f8:i1:d3", 100, controls=False)
    assert [(each.method, each.kind, each.rival) for each in metaopt.verdict(results)] == [
        ("ppo-0", "baseline", "learned")
    ]
    assert "ppo-0 has no controls" in metaopt.summary(results)
    assert "learned has no controls" in metaopt.summary(results)


def test_learned_gets_its_controls_without_torch(tmp_path):
    script = (
        "import sys, metaopt\n"
        "metaopt.compare(['learned', 'de'], 'bbob:f8:i1:d2', 100, workers=1).save(Path.cwd())\n"
        "assert 'torch' not in sys.modules"
    )
    command = [sys.executable, "-c", f"from pathlib import Path\n{script}"]
    subprocess.run(command, check=True, cwd=tmp_path)
    findings = metaopt.verdict(results := metaopt.load_results(tmp_path))
    assert {each.method for each in findings} == {"learned"}
    assert [each.kind for each in findings] == ["random", "constant", "blind", "baseline"]
    assert "no controls" not in metaopt.summary(results)


def test_a_folder_does_not_pass_for_the_built_in_method_of_its_name(agents, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(agents[0], "learned")
    with pytest.warns(UserWarning, match=r"built-in method; .* write \./learned"):
        ratings = metaopt.league(["learned", "de"], "bbob:f8:i1:d3", 100)
    assert {each.method for each in ratings} == {"learned", "de"}
    own = metaopt.compare(["./learned"], "bbob:f8:i1:d3", 100, controls=False)
    assert own.about["learned"].training["steps"] < 1_000


@pytest.mark.parametrize("kind", [iter, np.array, set])
def test_a_line_up_may_be_any_iterable(kind):
    assert {*metaopt.compare(kind(["de", "pso"]), "bbob:f1:i1:d2", 10).methods} == {"de", "pso"}
    assert len(metaopt.league(kind(["de", "pso"]), "bbob:f1:i1:d2", 10)) == 2


@pytest.mark.parametrize(
    ("line_up", "message"),
    [
        ({"mine": "de"}, "as a list"),
        ("mine.py", "mine.py:MyOptimizer"),
        (3, "a method must be"),
        (iter([]), "at least one"),
    ],
)
def test_a_bad_line_up_is_refused(line_up, message):
    for run in metaopt.compare, metaopt.league:
        with pytest.raises(metaopt.InputError, match=message):
            run(line_up, "bbob:f1:i1:d2", 10)


def test_the_folds_cover_each_function_once():
    groups = [metaopt.problem_set(path).groups[0] for path in SPLITS.glob("function-*-test.toml")]
    assert sorted(function for group in groups for function in group.functions) == [*range(1, 25)]


def test_league(agents, tmp_path, capsys):
    options = ["--problems", "bbob:f1,2,8:i1-3:d3", "--budget", "400", "--out", str(tmp_path)]
    assert main(["league", str(agents[0]), "random-search", "cma-es", *options]) == 0
    ratings = json.loads((tmp_path / "league.json").read_text())["ratings"]
    assert ratings[-1]["method"] == "random-search" in capsys.readouterr().out
    assert ratings[-1]["high"] < ratings[0]["low"] < ratings[0]["rating"] < ratings[0]["high"]
    assert np.mean([each["rating"] for each in ratings]) == pytest.approx(1000)
    ages = sorted((each["steps"], each["seconds"]) for each in ratings if each["training"])
    assert len(ages) == len(list(agents[0].glob("checkpoints/*.pt"))) > 1
    assert ages[0] == (0, 0) and (np.diff(ages, axis=0) > 0).all()
    assert (tmp_path / "rating-over-time.pdf").exists()


def test_a_league_takes_any_number_from_two():
    line_up = ["de", "pso", "random-search"]
    forward, backward = (
        {each.method: each.rating for each in metaopt.league(order, "bbob:f1,8:i1:d3", 400)}
        for order in (line_up, line_up[::-1])
    )
    assert forward == pytest.approx(backward)
    with pytest.raises(metaopt.InputError, match="at least two players"):
        metaopt.league(["de"], "bbob:f1", 100)


def test_a_comparison_of_baselines_loads_neither_torch_nor_matplotlib():
    code = "import metaopt, sys; metaopt.compare(['de'], 'bbob:f1:i1:d2', 9); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], encoding="utf-8").split()
    assert "numba" in loaded and not {"torch", "matplotlib"} & {*loaded}
